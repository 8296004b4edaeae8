//! GEMM and implicit GEMM on any [`Atom`], with one block for each tile.

use core::marker::PhantomData;

use super::product::{self, Tiling};
use super::scheduler::WorkTile;
use crate::arch::{Arch, Format, Gpu};
use crate::element::{Element, Float};
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::{Index, MatrixLayout, Strided};
use crate::mma::{Atom, is_native};
use crate::pipeline::registers::{self, Accumulator, Product, VectorLoader, multiply};

/// The kernel for elements `T` on atom `U` with tiling `C`, which reads its operands as `F` does.
pub struct Instance<F, T = (), U = (), C = ()>(PhantomData<(F, T, U, C)>);

impl<F, T: Float, U: Atom, C: Tiled<Tiling>> Product for Instance<F, T, U, C> {
    type Element = T;
    type Atom = U;
    const TILING: registers::Tiling =
        registers::Tiling::new::<T, U>(C::TILING.tile, C::TILING.waves, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<F: Operands, T: Float, U: Atom, C: Tiled<Tiling>> Kernel for Instance<F, T, U, C> {
    type Args = Args<F, T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<F>>();
    const MATH: Math = U::MATH;
    const THREADS: usize = {
        let is_taken = match U::MATH {
            // Operands of these are widened in registers.
            Math::TensorCores(Format::F64) => true,
            Math::TensorCores(Format::Tf32) => size_of::<T>() <= size_of::<f32>(),
            Math::TensorCores(format) => is_native::<T>(format),
            _ => true,
        };
        assert!(is_taken, "the elements cannot be multiplied as the second type");
        Self::TILING.threads()
    };
    const SHARED_BYTES: usize = Self::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    /// Only Hopper's f64 tensor cores are fast enough to stand in for f32.
    const ARCHS: &'static [Arch] =
        if size_of::<T::Sum>() == size_of::<U::Sum>() { U::ARCHS } else { &[Arch::Sm90a] };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let [rows, columns, _] = C::TILING.tile;
        let Some(work) = args.scheduler.own(gpu, [rows, columns]) else { return };
        gpu.await_earlier_launches();
        let acc = F::multiply::<Self, _>(gpu, args, &work);
        gpu.admit_next_launch();
        acc.finish(
            gpu,
            args.epilogue.with(C::epilogue()),
            (work.batch, work.corner),
            args.is_transposed,
        );
    }
}

type Args<F, T, I> = product::Args<T, I, <F as Operands>::Read<I>, <F as Operands>::Written<I>>;

/// What the operands of a product are.
pub trait Operands: Sized + 'static {
    /// The descriptor of an operand.
    type Read<I: Index>: Copy;
    /// That of the output.
    type Written<I: Index>: MatrixLayout<Index = I>;

    /// The accumulator of one work tile.
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &Args<Self, P::Element, I>,
        work: &WorkTile<I>,
    ) -> Accumulator<P>;
}

/// Two matrices.
pub enum Matrices {}

impl Operands for Matrices {
    type Read<I: Index> = Strided<I, 2>;
    type Written<I: Index> = Strided<I, 2>;

    #[inline]
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &product::Args<P::Element, I>,
        WorkTile { batch, corner, k_range }: &WorkTile<I>,
    ) -> Accumulator<P> {
        let operand = |ab: usize| args.operands[ab].map(|all| all.member(*batch));
        let a = VectorLoader::<P, _, 0>::new(gpu, operand(0), corner[0], k_range.start);
        let b = VectorLoader::<P, _, 1>::new(gpu, operand(1), corner[1], k_range.start);
        multiply(gpu, a, b, k_range.end - k_range.start)
    }
}
