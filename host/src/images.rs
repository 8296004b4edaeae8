//! The embedded images.

use std::fmt;
use std::io::Read;

use lzma_rust2::XzReader;

use crate::{Arch, Error, Instance, Result};

/// Architecture, kernel, and a `.tar.xz` of that kernel's images. An architecture's manifest is
/// there too, as if it were a kernel.
#[derive(Clone, Copy)]
pub struct Archives(pub &'static [(&'static str, &'static str, &'static [u8])]);

impl Archives {
    fn get(&self, arch: Arch, name: &str) -> Option<&'static [u8]> {
        self.0.iter().find(|row| row.0 == arch.name() && row.1 == name).map(|row| row.2)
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
        let find = || {
            let mut archive =
                tar::Archive::new(XzReader::new(self.archives.get(arch, self.kernel())?, false));
            let mut file = (archive.entries().ok()?.map_while(Result::ok)).find(|file| {
                file.path().is_ok_and(|path| path.file_stem() == Some(self.name().as_ref()))
            })?;
            let mut image = Vec::new();
            file.read_to_end(&mut image).ok().map(|_| image)
        };
        find().ok_or_else(|| Error::NoImage { instance: self.name().into(), arch })
    }

    pub(crate) fn has_image(&self, arch: Arch) -> bool {
        self.is_built_for(arch) && self.archives.get(arch, self.kernel()).is_some()
    }

    /// Those that a thread has in its image for `arch`, as the build found them. On NVIDIA the
    /// driver compiles the image again, and may differ a little.
    pub fn registers(&self, arch: Arch) -> Option<usize> {
        let manifest = str::from_utf8(self.archives.get(arch, "manifest.tsv")?).ok()?;
        let mut rows = manifest.lines().map(|line| line.split('\t'));
        rows.find(|row| row.clone().next() == Some(self.name()))?.next_back()?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_architecture_has_an_image_of_each_of_its_kernels() {
        for same_kernel in crate::instances().chunk_by(|a, b| a.kernel() == b.kernel()) {
            for &arch in Arch::ALL {
                let Some(instance) = same_kernel.iter().rfind(|one| one.is_built_for(arch)) else {
                    continue;
                };
                let (image, name) = (instance.image(arch).unwrap(), instance.name().as_bytes());
                assert!(
                    image.windows(name.len()).any(|text| text == name),
                    "{instance} for {arch}"
                );
                assert!(instance.registers(arch).is_some_and(|count| (8..=512).contains(&count)));
            }
        }
    }
}
