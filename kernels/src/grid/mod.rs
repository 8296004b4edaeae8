//! Whole kernels, in a folder for each family.
//!
//! Each kernel's module has its `Tiling` and its `Instance`, and is also exported here. Kernels
//! build on the layers and on their families' shared parts, and not on each other, so an edit to
//! one rebuilds only its images.

mod tiles;

pub use tiles::{Grid, Tiles};

/// Declares the families, and the catalog that is all of theirs.
macro_rules! families {
    ($($family:ident),*) => {
        $(
            pub mod $family;
            pub use $family::*;
        )*

        /// Every instance that tilekit ships.
        pub struct Catalog;

        #[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
        impl crate::instance::Catalog for Catalog {
            const PACKAGE: &'static str = env!("CARGO_PKG_NAME");
            const FOLDER: &'static str = env!("CARGO_MANIFEST_DIR");

            fn visit(visitor: &mut impl crate::instance::Visitor) {$(
                visitor.family(stringify!($family));
                <$family::Catalog as crate::instance::Catalog>::visit(visitor);
            )*}
        }
    };
}

families!(movement, gemm, conv, rows, elementwise, indexing, attention, quantised);
