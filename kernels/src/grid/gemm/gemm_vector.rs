//! GEMV, whose time goes to reading the matrix. Each element goes straight from global memory to
//! the thread that multiplies it, and the block reduces the threads' accumulators at the end.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::product::Args;
use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::block;
use crate::element::{Element, Float, Real};
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, Pitched};
use crate::thread::{self, Registers, Walk};
use crate::view::{Destination, Shared, Source, View};

tiling! {
    /// A block's tile of the matrix, with its axes in the order of their memory.
    pub struct Tiling {
        /// Threads along each axis.
        cluster: [usize; 2] = [1, 256],
        /// The rows of memory that a thread reads at a time.
        lines: usize = 8,
        /// Elements in each read of the matrix.
        vector: usize = 1,
        /// 1 if the matrix is `[row, k]`, and 0 if it is `[k, row]`.
        along_depth: usize = 1,
    }
}

impl Tiling {
    const fn block(&self) -> block::Tiling<2> {
        block::Tiling::rows(self.cluster, [self.lines, self.vector], self.vector)
    }

    /// `[row, k]` from the matrix's order, or the other way.
    const fn transpose<T: Copy>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.along_depth == 1 { [first, second] } else { [second, first] }
    }

    /// The tile's rows and K.
    pub const fn tile(&self) -> [usize; 2] {
        self.transpose(self.block().tile)
    }

    /// Elements of the matrix that a thread holds.
    pub const fn registers(&self) -> usize {
        self.lines * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.block().check();
        assert!(self.along_depth < 2, "along_depth is not 0 or 1");
        assert!(
            self.block().threads.is_multiple_of(self.tile()[0]),
            "the tile's rows do not divide the thread count"
        );
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.block().threads;
    const SHARED_BYTES: usize =
        Self::THREADS * C::TILING.transpose(C::TILING.block().slice)[0] * size_of::<T::Sum>();
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (tiling, block, [height, k_tile]) = (C::TILING, C::TILING.block(), C::TILING.tile());
        let Some(WorkTile { batch, corner, k_range }) = args.scheduler.own(gpu, [height, 1]) else {
            return;
        };
        let (matrix, vector) =
            (args.operands[0].source.member(batch), args.operands[1].source.member(batch));
        let (start, [rows, terms]) = ([Index::ZERO; 2], tiling.transpose(block.slice));
        let [row, first] =
            tiling.transpose(block.own_slice(gpu, tiling.transpose([corner[0], k_range.start])));

        gpu.await_earlier_launches();
        let mut acc = C::Registers::<T::Sum>::zeros();
        for k in (k_range.end - k_range.start).steps_of(k_tile).map(|k| first + k) {
            let (mut a, mut b) = (C::Registers::<T>::zeros(), C::Registers::<T>::zeros());
            let at = tiling.transpose([row, k]);
            let matrix = matrix.map(|all| (*all).starting_at(at).contiguous::<1>());
            let vector = vector.map(|all| (*all).starting_at([corner[1], k]));
            thread::load(gpu, &matrix, start, block.slice, block.source, a.as_mut());
            thread::load(gpu, &vector, start, [1, terms], Walk::rows(1), b.as_mut());
            for i in 0..tiling.registers() {
                let [row, term] = tiling.transpose([i / tiling.vector, i % tiling.vector]);
                let (a, b) = (a.as_ref()[i].widen(gpu), b.as_ref()[term].widen(gpu));
                acc.as_mut()[row] = acc.as_ref()[row].plus_product(gpu, a, b);
            }
        }

        gpu.admit_next_launch();
        if let Some(sum) = Self::reduce(gpu, &acc.as_ref()[..rows]) {
            let row = corner[0] + Index::of(gpu.thread().into());
            let at = if args.is_transposed { [corner[1], row] } else { [row, corner[1]] };
            args.epilogue.with(C::epilogue()).write(gpu, batch, at, &mut [sum]);
        }
    }
}

impl<T: Float, C: Tiled<Tiling>> Instance<T, C> {
    /// Adds up every thread's `acc` in a fixed order, and gives each row's to the thread of its
    /// number.
    #[inline]
    fn reduce(gpu: impl Gpu, acc: &[T::Sum]) -> Option<T::Sum> {
        let (tiling, [height, _]) = (C::TILING, C::TILING.tile());
        let shared = |pitch| View::<T::Sum, Shared, _>::new(0, Pitched(pitch));
        let thread = I32::of(gpu.thread().into());
        let column = |pitch, count| {
            (0..count).fold(T::Sum::zero(), |sum, i| {
                let mut term = [T::Sum::zero()];
                shared(pitch).read(gpu, [I32::count(i), thread], &mut term);
                sum + term[0]
            })
        };

        let coord = thread::coordinate(gpu.thread() as usize, tiling.cluster, [0, 1]);
        let [row, k] = tiling.transpose(coord);
        let at = [k, row * acc.len()].map(I32::count);
        thread::store(gpu, &shared(height), at, [1, acc.len()], Walk::rows(1), acc);
        gpu.barrier();
        shared(0).write(gpu, [I32::ZERO, thread], &[column(Self::THREADS, acc.len())]);
        gpu.barrier();
        (thread < I32::count(height)).then(|| column(height, Self::THREADS / height))
    }
}
