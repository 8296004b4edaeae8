//! Implicit GEMM on Hopper's tensor cores, for any view. Elements pass through registers one by
//! one, so the depth is packed densely and three channels waste nothing. On the way, f32 is split
//! into bf16 parts.

use core::marker::PhantomData;

use super::Persistent;
pub use super::conv_hopper::Tiling;
use super::conv_hopper::{self, Filler};
use crate::arch::{Arch, Format, Gpu, WARPGROUP};
use crate::block::RingLayout;
use crate::block::product::Factor;
use crate::block::squares::{SIDE, Squares};
use crate::block::warpgroup::{self, SPLIT_WIDTH as WIDTH};
use crate::element::Float;
use crate::instance::{Kernel, Tiled};
use crate::layout::{Descriptor, Flattened, I32, Index, Merged, Unfolded};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};
use crate::wave::{Multiplicand, is_native};

/// The arguments.
#[doc(hidden)]
pub type Args<T, I> = Persistent<T, I, Unfolded<I>, Flattened<Merged<I>>>;

/// The kernel for elements `T` multiplied as `M`, with tiling `C`.
pub struct Instance<T, M, C>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: Multiplicand, C: Tiled<Tiling>> Kernel for Instance<T, M, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = {
        let is_taken = match size_of::<T>() {
            2 => is_native::<T>(M::FORMAT),
            _ => matches!(M::FORMAT, Format::Bf16),
        };
        assert!(is_taken, "the elements cannot be multiplied as the second type");
        C::TILING.threads()
    };
    const SHARED_BYTES: usize = Self::RING.end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        const { assert!(C::TILING.tile[1] <= 128, "its tile is wider than 128") };
        conv_hopper::run::<Self, _>(gpu, args);
    }
}

impl<T: Float<Sum = f32>, M: Multiplicand, C: Tiled<Tiling>> Filler for Instance<T, M, C> {
    type Element = T;
    type Multiplicand = M;
    const TILING: Tiling = C::TILING;
    /// What the stages leave of the memory is the cache, in which neighbouring taps meet.
    const RING: RingLayout = C::TILING.ring(Self::PARTS, 3, false);

    #[inline]
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        factor: &Factor<View<T, Awaited, D>>,
        [row, depth]: [D::Index; 2],
        (address, rows): (u32, usize),
    ) {
        let squares = Squares::new(gpu, C::TILING.loaders * WARPGROUP, WIDTH);
        let (slice, mut elements) =
            ([squares.pieces(), WIDTH], [T::zero(); SIDE * SIDE / WARPGROUP]);
        for nth in 0..rows / SIDE {
            let from = squares.source(factor, [row + Index::count(nth * SIDE), depth], true);
            thread::load(gpu, &from, [Index::ZERO; 2], slice, Walk::rows(1), &mut elements);
            if Self::PARTS > 1 {
                let elements = elements.map(|element| element.widen(gpu));
                warpgroup::write_parts(gpu, &squares, (address, rows), nth, &elements);
            } else {
                let to = squares.destination::<T>(address, nth);
                thread::store(gpu, &to, [I32::ZERO; 2], slice, Walk::rows(WIDTH), &elements);
            }
        }
    }
}
