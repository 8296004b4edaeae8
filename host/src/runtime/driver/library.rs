//! Finding a vendor's driver library.

use std::cmp::Reverse;
use std::env;
use std::error::Error as _;
use std::path::{Path, PathBuf};

use libloading::Library;
use tilekit_kernels::arch::Vendor;

/// The names of a vendor's library, the newest first.
const fn names(vendor: Vendor) -> &'static [&'static str] {
    match (vendor, cfg!(windows)) {
        (Vendor::Nvidia, true) => &["nvcuda.dll"],
        (Vendor::Nvidia, false) => &["libcuda.so.1"],
        (Vendor::Amd, true) => &["amdhip64_7.dll", "amdhip64_6.dll"],
        (Vendor::Amd, false) => &["libamdhip64.so.7", "libamdhip64.so.6"],
    }
}

/// The library, or why there is none.
pub fn open(vendor: Vendor) -> Result<Library, String> {
    // A second copy of HIP would know none of the first one's streams or memory.
    if let Some(library) = names(vendor).iter().find_map(|name| already_loaded(name)) {
        return Ok(library);
    }
    let folders = match vendor {
        Vendor::Nvidia => vec![PathBuf::new()],
        Vendor::Amd => hip_folders(Path::new("/opt/rocm")),
    };
    let mut reasons = Vec::new();
    for path in folders.iter().flat_map(|folder| names(vendor).iter().map(|name| folder.join(name)))
    {
        // SAFETY: the driver's initialisers are sound to run.
        match unsafe { Library::new(&path) } {
            Ok(library) => return Ok(library),
            Err(error) => reasons.push(error.source().unwrap_or(&error).to_string()),
        }
    }
    Err(reasons.join("; "))
}

#[cfg(unix)]
fn already_loaded(name: &str) -> Option<Library> {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(name), flags) }.ok().map(Library::from)
}

#[cfg(windows)]
fn already_loaded(name: &str) -> Option<Library> {
    libloading::os::windows::Library::open_already_loaded(name).ok().map(Library::from)
}

/// Where to look for HIP, in order. The empty path leaves it to the system's loader, to whose
/// search path ROCm's packages under `root` do not add themselves.
fn hip_folders(root: &Path) -> Vec<PathBuf> {
    let within = |prefix: &Path| prefix.join(if cfg!(windows) { "bin" } else { "lib" });
    let named = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(env::var_os);
    let mut folders: Vec<_> =
        named.filter(|prefix| !prefix.is_empty()).map(|prefix| within(prefix.as_ref())).collect();
    folders.push(PathBuf::new());
    if cfg!(unix) {
        folders.extend([root.into()].into_iter().chain(cores(root)).map(|prefix| within(&prefix)));
    }
    folders
}

/// The folders `core-VERSION` in `root`, the newest first.
fn cores(root: &Path) -> impl Iterator<Item = PathBuf> {
    let versioned = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let numbers = name.strip_prefix("core-")?.split('.').map(|part| part.parse::<u32>().ok());
        Some((Reverse(numbers.collect::<Vec<_>>()), entry.path()))
    };
    let mut cores: Vec<_> =
        root.read_dir().into_iter().flatten().flatten().filter_map(versioned).collect();
    cores.sort();
    cores.into_iter().map(|(_, path)| path)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_newest_core_folder_comes_first_after_the_plain_one() {
        let root = tempfile::tempdir().unwrap();
        for name in ["core-7.9", "core-7.11", "core-7.10.1", "share"] {
            std::fs::create_dir(root.path().join(name)).unwrap();
        }
        let folders = hip_folders(root.path());
        let own: Vec<_> = folders.iter().filter_map(|path| path.strip_prefix(&root).ok()).collect();
        assert_eq!(own, ["lib", "core-7.11/lib", "core-7.10.1/lib", "core-7.9/lib"].map(Path::new));
    }
}
