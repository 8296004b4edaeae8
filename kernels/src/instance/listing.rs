//! Tables of instances, which the host, the emulator and the builder all read.

use core::fmt;

use super::{Kernel, Parameters, Template, Value};
use crate::arch::Arch;

/// The instances that are built together, as [`catalog!`](crate::catalog!) lists them.
pub trait Catalog {
    /// The package that holds the table.
    const PACKAGE: &'static str;
    /// Where that package was when it was compiled.
    const FOLDER: &'static str;

    /// Calls `visitor` for each instance, in the table's order.
    #[doc(hidden)]
    fn visit(visitor: &mut impl Visitor);
}

/// Something done for each instance.
pub trait Visitor {
    /// Called before the instances of each family, by the catalog of all that tilekit ships.
    fn family(&mut self, _name: &'static str) {}

    /// Called with the instance's type and its line.
    fn visit<K: Kernel>(&mut self, line: Line);

    /// Called after that, for each architecture on which the line declares another occupancy.
    fn resident_on(&mut self, _arch: Arch, _blocks: usize) {}

    /// Called after that if the line names an epilogue, with its name and its type.
    fn epilogue(&mut self, _name: &'static str, _type: Template) {}
}

/// Whether `K` is a type of this crate's. A kernel's name does not say so, because another crate
/// may give one of its own the same name.
pub fn is_defined_here<K: Kernel>() -> bool {
    core::any::type_name::<K>().starts_with("tilekit_kernels::")
}

/// One line of a catalog. It displays as the instance's name.
#[derive(Clone, Copy)]
pub struct Line {
    /// The kernel's module.
    pub kernel: &'static str,
    /// The names of its element types.
    pub types: &'static [&'static str],
    /// The fields that the line sets.
    pub fields: &'static [&'static str],
    /// The whole tiling.
    pub tiling: &'static dyn Parameters,
}

impl Line {
    /// Calls `write` for each field that the line sets, in the line's order.
    fn written(&self, mut write: impl FnMut(&str, &dyn Value) -> fmt::Result) -> fmt::Result {
        let mut result = Ok(());
        for field in self.fields {
            self.tiling.each(&mut |name, value| {
                if name == *field {
                    result = result.and_then(|()| write(name, value));
                }
            });
        }
        result
    }

    /// The line as Rust, for [`instance!`](crate::instance!).
    pub fn source(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{}::<", self.kernel)?;
            for (i, name) in self.types.iter().enumerate() {
                write!(f, "{}{name}", if i == 0 { "" } else { ", " })?;
            }
            write!(f, "> {{")?;
            self.written(|name, value| match value.numbers() {
                [number] => write!(f, " {name}: {number},"),
                list => write!(f, " {name}: {list:?},"),
            })?;
            write!(f, " }}")
        })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernel)?;
        self.types.iter().try_for_each(|name| write!(f, "_{name}"))?;
        self.written(|name, value| {
            f.write_str("_")?;
            name.split('_').try_for_each(|word| f.write_str(&word[..1]))?;
            write!(f, "{value}")
        })
    }
}

/// Defines `Catalog`, a [`Catalog`] with an instance for each line.
///
/// A line names a module beside the table, or else one of this crate's [kernels](crate::grid). A
/// table with kernels of its own stands at the root of a `no_std` library, and their modules are
/// public.
///
/// A GEMM's line may end in `=> Type`, an [`Epilogue`](crate::epilogue::Epilogue) beside the table.
///
/// Where an AMD compute unit holds fewer blocks than a line declares, `#[resident]` says how many.
///
/// ```
/// tilekit_kernels::catalog! {
///     col2im_gather::<f32> { planes: 2, taps: [5, 5] }
///     copy_vector::<f32, f16> { vector: 2, runs: 4 }
///     #[resident(Gfx90a = 1, Gfx942 = 1)]
///     gemm_fma::<f32> { tile: [128, 128, 16], waves: [2, 4], resident: 2 }
/// }
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! catalog {
    ($(
        $(#[resident($($arch:ident = $blocks:literal),+)])?
        $kernel:ident::<$($type:ident),*> { $($field:ident: $value:expr),* $(,)? }
        $(=> $epilogue:ident)?
    )*) => {
        // The builder reaches the layers through this, so that it gets the same copy of them.
        #[doc(hidden)]
        #[allow(unused_imports)]
        pub use $crate as __tilekit_kernels;

        /// The table of instances.
        pub struct Catalog;

        #[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
        impl $crate::instance::Catalog for Catalog {
            const PACKAGE: &'static str = env!("CARGO_PKG_NAME");
            const FOLDER: &'static str = env!("CARGO_MANIFEST_DIR");

            fn visit(visitor: &mut impl $crate::instance::Visitor) {$({
                $crate::instance!(this = $kernel::<$($type),*> { $($field: $value),* } $(=> $epilogue)?);
                visitor.visit::<this::Kernel>($crate::instance::Line {
                    kernel: stringify!($kernel),
                    types: &[$(stringify!($type)),*],
                    fields: &[$(stringify!($field)),*],
                    tiling: &this::TILING,
                });
                $($(visitor.resident_on($crate::arch::Arch::$arch, $blocks);)+)?
                $(visitor.epilogue(stringify!($epilogue), $crate::instance::Template::of::<$epilogue>());)?
            })*}
        }
    };
}
