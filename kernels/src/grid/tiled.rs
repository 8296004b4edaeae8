//! GEMM and implicit GEMM on any [`Unit`], with one block for each tile.

use core::marker::PhantomData;

use super::conv::{self, lying};
use super::product::{self, Part, Tiling, oriented};
use crate::arch::{Arch, Format, Gpu};
use crate::block::product::{self as main_loop, Gather, Lines, Product, Sums, multiply};
use crate::element::{Element, Float};
use crate::instance::{Kernel, Tiled};
use crate::layout::{Flattened, Index, Matrix, Merged, Strided, Unfolded};
use crate::wave::{Unit, is_native};

/// The kernel for elements `T` on unit `U` with tiling `C`, which reads its factors as `F` does.
pub struct Instance<F, T, U, C>(PhantomData<(F, T, U, C)>);

impl<F, T: Float, U: Unit, C: Tiled<Tiling>> Product for Instance<F, T, U, C> {
    type Element = T;
    type Unit = U;
    const TILING: main_loop::Tiling =
        main_loop::Tiling::new::<T, U>(C::TILING.tile, C::TILING.waves, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<F: Factors, T: Float, U: Unit, C: Tiled<Tiling>> Kernel for Instance<F, T, U, C> {
    type Args = Args<F, T, C::Index>;
    const THREADS: usize = {
        let is_taken = match U::FORMAT {
            // Operands of these are widened in registers.
            None | Some(Format::F64) => true,
            Some(Format::Tf32) => size_of::<T>() <= size_of::<f32>(),
            Some(format) => is_native::<T>(format),
        };
        assert!(is_taken, "the elements cannot be multiplied as the second type");
        Self::TILING.threads()
    };
    const SHARED_BYTES: usize = Self::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    /// Only Hopper's f64 unit is fast enough to stand in for f32.
    const ARCHS: &'static [Arch] =
        if size_of::<T::Sum>() == size_of::<U::Sum>() { U::ARCHS } else { &[Arch::Sm90a] };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let [rows, columns, _] = C::TILING.tile;
        let Some(part) = args.parts.own(gpu, [rows, columns]) else { return };
        gpu.await_earlier_launches();
        let sums = F::multiply::<Self, _>(gpu, args, &part);
        gpu.admit_next_launch();
        sums.finish(gpu, &args.epilogue, (part.batch, part.corner), args.is_turned);
    }
}

type Args<F, T, I> = product::Args<T, I, <F as Factors>::Read<I>, <F as Factors>::Written<I>>;

/// What the factors of a product are.
pub trait Factors: Sized {
    /// The descriptor of a factor.
    type Read<I: Index>: Copy;
    /// That of the output.
    type Written<I: Index>: Matrix<Index = I>;

    /// The sums of one part.
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &Args<Self, P::Element, I>,
        part: &Part<I>,
    ) -> Sums<P>;
}

/// Two matrices.
pub enum Matrices {}

impl Factors for Matrices {
    type Read<I: Index> = Strided<I, 2>;
    type Written<I: Index> = Strided<I, 2>;

    #[inline]
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &product::Args<P::Element, I>,
        Part { batch, corner, depths }: &Part<I>,
    ) -> Sums<P> {
        let factor = |side: usize| args.factors[side].map(|all| all.member(*batch));
        let left = Lines::<P, _, 0>::new(gpu, factor(0), corner[0], depths.start);
        let right = Lines::<P, _, 1>::new(gpu, factor(1), corner[1], depths.start);
        multiply(gpu, left, right, depths.end - depths.start)
    }
}

/// An image seen as its columns, and a filter, which has no padding and whose rows are one axis.
pub enum Windows {}

impl Factors for Windows {
    type Read<I: Index> = Unfolded<I>;
    type Written<I: Index> = Flattened<Merged<I>>;

    #[inline]
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &conv::Args<P::Element, I>,
        part @ Part { batch, corner, depths }: &Part<I>,
    ) -> Sums<P> {
        const { assert!(P::TILING.vector[0] == P::TILING.vector[1], "its two vectors differ") };
        if const { P::TILING.vector[0] > 1 } {
            return oriented!(args, in_vectors < P, I > (gpu, args, part));
        }
        let image = args.factors[0].map(|all| all.member(*batch));
        let plain = |all: &Unfolded<I>| Flattened(all.matrix.0.last(), all.matrix.1);
        let filter = args.factors[1].map(|all| all.member(*batch).map(plain));
        let left = Gather::<P, _, 0>::new(gpu, image, corner[0], depths.start);
        let right = Gather::<P, _, 1>::new(gpu, filter, corner[1], depths.start);
        multiply(gpu, left, right, depths.end - depths.start)
    }
}

/// The same, for channels that are contiguous.
#[inline]
fn in_vectors<P: Product, I: Index, const LEFT: bool, const RIGHT: bool>(
    gpu: impl Gpu,
    args: &conv::Args<P::Element, I>,
    Part { batch, corner, depths }: &Part<I>,
) -> Sums<P> {
    let left = Lines::<P, _, 0>::new(gpu, lying(args, *batch, 0, LEFT), corner[0], depths.start);
    let right = Lines::<P, _, 1>::new(gpu, lying(args, *batch, 1, RIGHT), corner[1], depths.start);
    multiply(gpu, left, right, depths.end - depths.start)
}
