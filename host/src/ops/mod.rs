//! The operations. Each has a folder, which `list.rs` names:
//!
//! | File | Holds |
//! |---|---|
//! | `mod.rs` | its options, as an [`Operation`](crate::plan::Operation), and the `KERNELS` that it owns |
//! | `reference.rs` | its plain version on host arrays |
//! | `command.rs` | its flags, expected values and random cases. This is part of the command, not of the library |
//! | `check.txt` | its cases for `tilekit check` |

/// The launch over `tiles` with `args`, whose named views are the first and the second operand.
macro_rules! launch {
    ($context:expr, $tiles:expr, $args:ident: $input:ident, $output:ident) => {
        $context.launch_listed($tiles.grid, $args, |args, binding| {
            args.$input.bind(binding.address(0));
            args.$output.bind(binding.address(1));
        })
    };
}

/// The [`Kernels`] of a family, with the images of its data crate.
macro_rules! family {
    ($family:ident, $images:ident) => {
        // SAFETY: `cargo xtask build-kernels --check` proves that the images are current.
        unsafe {
            Kernels::with_bodies::<tilekit_kernels::grid::$family::Catalog>(
                $images::ARCHIVES,
                #[cfg(feature = "emulator")]
                tilekit_emulator::bodies::$family,
            )
        }
    };
}

mod activation;
mod axes;
mod cost;
mod epilogue;
mod precision;
mod quantised;
mod rows;
mod tables;
mod thread_tiles;
mod unary;
mod window;

use std::sync::LazyLock;

pub use activation::Activation;
pub use epilogue::{Epilogue, EpilogueScalars};
pub use precision::Precision;
pub use tilekit_kernels::grid::BlockFormat;
pub use unary::Plan;
pub use window::{Columns, Window};

use crate::runtime::{Instance, Kernels};

macro_rules! operations {
    ($($name:ident),*) => {
        $(
            mod $name;
            pub use $name::*;
        )*

        /// Plain versions of the operations on host arrays, to check results against. They are slow,
        /// and share no index or rounding code with the kernels.
        ///
        /// Those of attention, indexing, pooling, resizing, padding, RoPE and random numbers work an element
        /// at a time, and are for the `tilekit` command, which checks any operation on your tensor files.
        pub mod reference {
            $(pub use super::$name::reference::*;)*
        }

        /// A program that never reads this carries only the images of the operations that it uses.
        static FAMILIES: &[&Kernels] = &[$(&$name::KERNELS),*];
    };
}
include!("list.rs");

/// Every instance that tilekit ships. The list, and so the names, may differ between releases.
pub fn instances() -> &'static [Instance] {
    static ALL: LazyLock<Vec<Instance>> = LazyLock::new(|| {
        let is_first = |&(nth, family): &(usize, &&Kernels)| {
            !FAMILIES[..nth].iter().any(|earlier| std::ptr::eq(*earlier, *family))
        };
        let families = FAMILIES.iter().enumerate().filter(is_first);
        families.flat_map(|(_, family)| family.instances()).cloned().collect()
    });
    &ALL
}
