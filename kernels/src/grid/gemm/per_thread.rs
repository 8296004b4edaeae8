//! A thread's own product, straight from global memory, for problems that have no use for a block.

use core::marker::PhantomData;

use super::product::Args;
use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::element::{Element, Float, Real};
use crate::epilogue::Epilogue;
use crate::layout::Index;
use crate::view::Source;

/// The rows of the output that a thread takes, in one column.
pub const ROWS: usize = 8;

/// Multiplies and writes [`ROWS`] entries, from the corner of `work` down. K is not split.
#[inline]
pub fn multiply<T: Float, I: Index>(
    gpu: impl Gpu,
    args: &Args<T, I>,
    epilogue: PhantomData<impl Epilogue>,
    work: WorkTile<I>,
) {
    let WorkTile { batch, corner: [row, column], k_range } = work;
    let entry = |ab: usize, row, k| {
        let (operand, mut entry) = (&args.operands[ab], [T::zero()]);
        operand.source.member(batch).read(gpu, operand.at(row, k), &mut entry);
        entry[0].widen(gpu)
    };
    let mut acc = [T::Sum::zero(); ROWS];
    for k in k_range.end.steps_of(1) {
        let b = entry(1, column, k);
        for i in 0..ROWS {
            acc[i] = acc[i].plus_product(gpu, entry(0, row + Index::count(i), k), b);
        }
    }
    args.epilogue.with(epilogue).write(gpu, batch, [row, column], &mut acc);
}
