//! The embedded images.

use std::fmt;
use std::io::Read;

use lzma_rust2::XzReader;

use crate::base::{Arch, Error, Result};
use crate::runtime::Instance;

/// The architecture, the name and the bytes of each file that `tilekit-build` has written: a
/// `.tar.xz` of each kernel's images, one of its cubins for each target, and a manifest.
#[derive(Clone, Copy)]
pub struct Archives(pub &'static [(&'static str, &'static str, &'static [u8])]);

impl Archives {
    fn get(&self, arch: Arch, name: &str) -> Option<&'static [u8]> {
        self.0.iter().find(|row| row.0 == arch.name() && row.1 == name).map(|row| row.2)
    }

    /// The file of an instance in an archive.
    fn extract(&self, arch: Arch, archive: &str, instance: &str) -> Option<Vec<u8>> {
        let mut archive = tar::Archive::new(XzReader::new(self.get(arch, archive)?, false));
        let mut file = (archive.entries().ok()?.map_while(Result::ok)).find(|file| {
            file.path().is_ok_and(|path| path.file_stem() == Some(instance.as_ref()))
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok().map(|_| bytes)
    }
}

impl fmt::Debug for Archives {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} archives", self.0.len())
    }
}

impl Instance {
    /// Its PTX or its code object, for another loader. The entry point has the instance's name, and
    /// takes the kernel's `Args` as its one parameter.
    pub fn image(&self, arch: Arch) -> Result<Vec<u8>> {
        let extract = |arch| self.archives.extract(arch, self.kernel(), self.name());
        let whole = |image: Vec<u8>| {
            // PTX that an older architecture has too is a header, and an `#include` of that file.
            let text = str::from_utf8(&image).unwrap_or_default();
            let Some((header, path)) = text.split_once("#include \"../") else {
                return Some(image);
            };
            let older = String::from_utf8(extract(Arch::named(path.split('/').next()?)?)?).ok()?;
            let body = older.split_inclusive('\n').skip(header.lines().count());
            Some(String::from_iter([header].into_iter().chain(body)).into())
        };
        let missing = || Error::NoImage { instance: self.name().into(), arch };
        extract(arch).and_then(whole).ok_or_else(missing)
    }

    /// What `ptxas` made of its image for `target`, if the build kept that.
    pub(crate) fn cubin(&self, arch: Arch, target: &str) -> Option<Vec<u8>> {
        self.archives.extract(arch, &format!("{}.{target}", self.kernel()), self.name())
    }

    pub(crate) fn has_image(&self, arch: Arch) -> bool {
        self.is_built_for(arch) && self.archives.get(arch, self.kernel()).is_some()
    }

    /// Those that a thread has in its image for `arch`, as the build found them. Where NVIDIA's
    /// driver compiles the PTX, it may use a few more or fewer.
    pub fn registers(&self, arch: Arch) -> Option<usize> {
        let manifest = str::from_utf8(self.archives.get(arch, "manifest.tsv")?).ok()?;
        let mut rows = manifest.lines().map(|line| line.split('\t'));
        rows.find(|row| row.clone().next() == Some(self.name()))?.next_back()?.parse().ok()
    }
}
