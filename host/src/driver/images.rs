//! The embedded images.

use std::io::Read;

use lzma_rust2::XzReader;

use crate::{Arch, Error, Instance, Result};

/// Architecture, kernel, and a `.tar.xz` of that kernel's images.
static ARCHIVES: &[(&str, &str, &[u8])] = include!("../../compiled/archives.rs");

/// The PTX or the code object of `instance`.
pub fn image(instance: &Instance, arch: Arch) -> Result<Vec<u8>> {
    let find = || {
        let row = ARCHIVES.iter().find(|row| row.0 == arch.name() && row.1 == instance.kernel())?;
        let mut archive = tar::Archive::new(XzReader::new(row.2, false));
        let mut file = (archive.entries().ok()?.map_while(Result::ok)).find(|file| {
            file.path().is_ok_and(|path| path.file_stem() == Some(instance.name().as_ref()))
        })?;
        let mut image = Vec::new();
        file.read_to_end(&mut image).ok().map(|_| image)
    };
    find().ok_or_else(|| Error::NoImage { instance: instance.name().into(), arch })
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
                let (image, name) = (image(instance, arch).unwrap(), instance.name().as_bytes());
                assert!(
                    image.windows(name.len()).any(|text| text == name),
                    "{instance} for {arch}"
                );
            }
        }
    }
}
