//! The kernels of tests/kernels.

use tilekit::Kernels;

// SAFETY: `cargo xtask build-kernels --check` proves that the images are current.
pub static KERNELS: Kernels = unsafe {
    Kernels::new::<test_kernels::Catalog>(include!("../../../kernels/compiled/archives.rs"))
};
