//! What turns a line of a catalog into a type.

mod extent;
mod listing;
mod signature;

use core::any::TypeId;
use core::fmt;
use core::marker::PhantomData;

pub use extent::{Const, Extent};
#[doc(hidden)]
pub use extent::{Extents, Max, Over, Times, extents};
pub use listing::Catalog;
#[doc(hidden)]
pub use listing::{Line, Visitor, is_defined_here};
pub use signature::Call;
#[doc(hidden)]
pub use signature::{Arguments, AxisSignature, Signature, TensorArgument, TensorSignature};

use crate::arch::{Arch, Format, Gpu};
use crate::element::Element;
use crate::epilogue::{Epilogue, Linear};
use crate::layout::{I32, I64, Index};
use crate::thread::Registers;

/// A kernel with its types and tiling fixed.
///
/// Whoever launches it promises that the element at every in-bounds coordinate of each view in the
/// arguments exists, that outputs overlap nothing, and that the problem meets what the kernel's
/// tiling asks for.
pub trait Kernel {
    /// Its `#[repr(C)]` arguments, which host and device share.
    type Args: Copy;
    /// Threads in a block.
    const THREADS: usize;
    /// Shared memory for a block.
    const SHARED_BYTES: usize = 0;
    /// Its occupancy: the blocks per SM or CU that the tiling counts on. On NVIDIA it caps the
    /// registers. On AMD the build fails unless the registers and the LDS allow it.
    #[doc(alias = "occupancy")]
    const RESIDENT: Option<usize> = None;
    /// The architectures on which [`RESIDENT`](Self::RESIDENT) binds. Elsewhere it is an estimate.
    #[doc(hidden)]
    const RESIDENT_ARCHS: &'static [Arch] = Arch::ALL;
    /// The blocks of a Hopper thread block cluster, which reach each other's shared memory.
    const CLUSTER: usize = 1;
    /// Whether it uses programmatic dependent launch on Hopper: its blocks may start while the
    /// launch before is still ending.
    #[doc(alias = "PDL")]
    const STARTS_EARLY: bool = false;
    /// The architectures that it is built for.
    const ARCHS: &'static [Arch] = Arch::ALL;
    /// The kernel that this is an instance of. Only a kernel that names one can serve an operation.
    const TEMPLATE: Template = Template::NONE;
    /// How it multiplies and adds, which decides its speed and its rounding.
    #[doc(hidden)]
    const MATH: Math = Math::Fma;
    /// That of a `#[kernel]`. The host believes it only of a type of this crate's.
    #[doc(hidden)]
    const SIGNATURE: Option<Signature> = None;

    /// One thread's work.
    fn run(gpu: impl Gpu, args: &Self::Args);
}

/// A kernel, whatever its element types and its tiling.
///
/// Any type of the kernel's own can stand for it. By convention that is its `Instance` with `()` for
/// each parameter, which is their default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Template(Option<TypeId>);

impl Template {
    /// That of a kernel that no operation plans for.
    pub const NONE: Self = Self(None);

    /// The one that `K` stands for.
    pub const fn of<K: 'static>() -> Self {
        Self(Some(TypeId::of::<K>()))
    }
}

/// The instructions that a kernel accumulates with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Math {
    /// Plain IEEE arithmetic.
    Fma,
    /// Atomic adds, which may flush subnormals.
    Atomic,
    /// NVIDIA's `mma.sync` or `wgmma`.
    TensorCores(Format),
    /// The same, on f32 that is split into three bf16 terms.
    SplitBf16,
    /// The matrix cores of AMD's CDNA.
    Mfma,
    /// Those of AMD's RDNA.
    Wmma,
}

/// A tiling of type `P` as a type, which [`instance!`](crate::instance!) writes.
pub trait Tiled<P> {
    /// The tiling.
    const TILING: P;
    /// The index type that its `index` field names.
    type Index: Index;
    /// An array of as many elements as its `registers()`.
    type Registers<T: Element>: Registers<T>;

    /// The epilogue that its line names.
    #[doc(hidden)]
    fn epilogue() -> PhantomData<impl Epilogue> {
        PhantomData::<Linear>
    }
}

/// An index width, in bits.
#[doc(hidden)]
pub struct Bits<const N: usize>;

/// The [`Index`] of a width.
#[diagnostic::on_unimplemented(message = "a tiling's index is 32 or 64 bits wide")]
#[doc(hidden)]
pub trait Width {
    /// That type.
    type Index: Index;
}

impl Width for Bits<32> {
    type Index = I32;
}

impl Width for Bits<64> {
    type Index = I64;
}

/// The value of one field of a tiling: a number, or a list written with `x`.
#[doc(hidden)]
pub trait Value: Sync {
    /// Its numbers.
    fn numbers(&self) -> &[usize];
}

impl Value for usize {
    fn numbers(&self) -> &[usize] {
        core::slice::from_ref(self)
    }
}

impl<const N: usize> Value for [usize; N] {
    fn numbers(&self) -> &[usize] {
        self
    }
}

impl fmt::Display for dyn Value + '_ {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (i, number) in self.numbers().iter().enumerate() {
            write!(f, "{}{number}", if i == 0 { "" } else { "x" })?;
        }
        Ok(())
    }
}

/// A kernel's tiling, as the host sees it.
#[doc(hidden)]
pub trait Parameters: core::any::Any + Sync {
    /// Calls `visit` with the name and value of each field.
    fn each(&self, visit: &mut dyn FnMut(&'static str, &dyn Value));
}

/// Declares a kernel's `Tiling`, with the value of each field that a catalog line leaves out.
///
/// Each field is a `usize` or an array of them, and `index` is added. The kernel's module also
/// gives its tiling a `const fn registers(&self) -> usize`, the length of [`Tiled::Registers`], and
/// a `const fn check(&self)` that panics if it cannot work.
#[macro_export]
macro_rules! tiling {
    (
        $(#[$doc:meta])*
        pub struct Tiling { $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr,)* }
        $(extents($($extent:ident $(.$rounding:ident())?),*);)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct Tiling {
            $($(#[$field_doc])* pub $field: $type,)*
            /// The width of coordinates and offsets: 32, or 64 for problems of any size.
            pub index: usize,
        }

        impl Tiling {
            /// The values that a catalog line may leave out.
            pub const DEFAULT: Self = Self { $($field: $default,)* index: 32 };

            #[doc(hidden)]
            pub const fn extents(&self) -> [usize; 10] {
                $crate::instance::extents(&[$($(self.$extent $(.$rounding())?),*)?])
            }
        }

        impl $crate::instance::Parameters for Tiling {
            fn each(&self, visit: &mut dyn FnMut(&'static str, &dyn $crate::instance::Value)) {
                $(visit(stringify!($field), &self.$field);)*
                visit("index", &self.index);
            }
        }
    };
}
pub use tiling;

/// Defines a module with a [`Kernel`] and its `TILING`, from a line in the syntax of
/// [`catalog!`](crate::catalog!). A tiling that cannot work fails to compile.
///
/// ```
/// tilekit_kernels::instance! {
///     classic = col2im_scatter::<f32> { tile: [128, 128], slice: [8, 8], cluster: [16, 16] }
/// }
/// use tilekit_kernels::instance::Kernel;
/// assert_eq!(classic::Kernel::THREADS, 256);
/// ```
#[macro_export]
macro_rules! instance {
    (
        $name:ident = $kernel:ident::<$($type:ident),*> { $($field:ident: $value:expr),* $(,)? }
        $(=> $epilogue:ident)?
    ) => {
        #[allow(clippy::needless_update)]
        mod $name {
            pub use $crate::element::*;
            use $crate::instance::{Bits, Const, Extents, Tiled, Width};

            pub struct Line;
            pub trait Named {
                type Tiling;
                type Kernel;
            }

            // Two glob imports of one name are ambiguous in a module, but an inner block's hides an
            // outer one's. So the caller's kernel wins, whatever a later release adds.
            #[allow(unused_imports)]
            const _: () = {
                use $crate::grid::*;
                {
                    use super::*;
                    {
                        use $crate::element::*;
                        impl self::Named for self::Line {
                            type Tiling = $kernel::Tiling;
                            type Kernel = $kernel::Instance<$($type,)* self::Line>;
                        }
                    }
                }
            };
            type Tiling = <Line as Named>::Tiling;
            pub type Kernel = <Line as Named>::Kernel;

            pub const TILING: Tiling = Tiling { $($field: $value,)* ..Tiling::DEFAULT };
            const _: () = TILING.check();
            // A kernel checks its types where it gives this constant.
            const _: usize = <Kernel as $crate::instance::Kernel>::THREADS;

            impl Tiled<Tiling> for Line {
                const TILING: Tiling = TILING;
                type Index = <Bits<{ TILING.index }> as Width>::Index;
                type Registers<T: Element> = [T; TILING.registers()];

                $(fn epilogue() -> ::core::marker::PhantomData<impl $crate::epilogue::Epilogue> {
                    ::core::marker::PhantomData::<super::$epilogue>
                })?
            }

            impl Extents for Line {
                type E0 = Const<{ TILING.extents()[0] }>;
                type E1 = Const<{ TILING.extents()[1] }>;
                type E2 = Const<{ TILING.extents()[2] }>;
                type E3 = Const<{ TILING.extents()[3] }>;
                type E4 = Const<{ TILING.extents()[4] }>;
                type E5 = Const<{ TILING.extents()[5] }>;
                type E6 = Const<{ TILING.extents()[6] }>;
                type E7 = Const<{ TILING.extents()[7] }>;
                type E8 = Const<{ TILING.extents()[8] }>;
                type E9 = Const<{ TILING.extents()[9] }>;
            }
        }
    };
}
