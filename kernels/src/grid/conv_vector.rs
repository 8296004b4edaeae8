//! 16-bit implicit GEMM on Hopper, for channels-last tensors. Vectors of channels go straight from
//! the image to shared memory, and the output's positions are one axis.

use core::marker::PhantomData;

use super::Persistent;
pub use super::conv_hopper::Tiling;
use super::conv_hopper::{self, Filler};
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::block::RingLayout;
use crate::block::product::Factor;
use crate::block::squares::{SIDE, Squares};
use crate::element::Float;
use crate::instance::{Kernel, Tiled};
use crate::layout::{Descriptor, Flattened, Index, Merged, Strided, Unfolded};
use crate::view::{Awaited, View};
use crate::wave::Multiplicand;

/// The elements in each read.
pub const VECTOR: usize = 8;

/// The arguments.
#[doc(hidden)]
pub type Args<T, I> = Persistent<T, I, Unfolded<I>, Flattened<Merged<I>, Strided<I, 1>>>;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Float<Sum = f32> + Multiplicand, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = Self::RING.end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        conv_hopper::run::<Self, _>(gpu, args);
    }
}

impl<T: Float<Sum = f32> + Multiplicand, C: Tiled<Tiling>> Filler for Instance<T, C> {
    type Element = T;
    type Multiplicand = T;
    const TILING: Tiling = C::TILING;
    const RING: RingLayout = C::TILING.ring(1, usize::MAX, true);

    #[inline]
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        factor: &Factor<View<T, Awaited, D>>,
        [row, depth]: [D::Index; 2],
        (address, rows): (u32, usize),
    ) {
        let squares = Squares::new(gpu, C::TILING.loaders * WARPGROUP, VECTOR);
        for nth in 0..rows / SIDE {
            let from = squares.source(factor, [row + Index::count(nth * SIDE), depth], true);
            let to = squares.destination::<T>(address, nth);
            (0..squares.pieces()).for_each(|piece| from.start_copy(gpu, [piece, 0], &to));
        }
    }
}
