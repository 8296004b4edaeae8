//! Joins the partial results of attention whose keys are split, in the order of the splits.

use core::array::from_fn;
use core::marker::PhantomData;

use super::attention_args::{HeadTensor, Results, STATISTICS};
use super::attention_store::log_sum_exp;
use crate::arch::{Access, Gpu, Space};
use crate::element::{Float, cast, pack};
use crate::grid::Tiles;
use crate::grid::indexing::index_table::IndexTable;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{I32, Index, Radix};
use crate::math::{fast, fma};

tiling! {
    /// Four neighbouring lanes share the splits of four columns of a row.
    pub struct Tiling {
        /// Those of a block.
        threads: usize = 64,
    }
}

impl Tiling {
    /// A thread's registers for its output.
    pub const fn registers(&self) -> usize {
        4
    }

    /// Any tiling works.
    pub const fn check(&self) {}
}

/// The splits that four lanes load together.
pub const TOGETHER: usize = 40;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args {
    pub results: Results,
    /// Those of packed sequences, and how many sequences there are. Queries outside them have no results.
    pub query_offsets: IndexTable,
    pub sequences: i32,
    pub splits: i32,
    /// A thread's batch, head, query and column. The columns are rounded up to a multiple of 4.
    pub threads: Radix<I32, 4>,
    pub blocks: Tiles<I32, 1>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Args) {
        let Args { results, query_offsets: offsets, .. } = args;
        let number =
            args.blocks.number(gpu) * I32::count(Self::THREADS) + I32::of(gpu.thread().into());
        let [batch, head, query, column] = args.threads.split(number).map(|index| index.0);
        let row = results.partials.at([batch, head, query, 0]);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        let is_packed = || {
            (offsets.read(gpu, 0, 0)..offsets.read(gpu, args.sequences, 0)).contains(&query.into())
        };
        let is_inside = number < args.threads.total() && (!offsets.is_given() || is_packed());

        let load = |split: i32, column: i32, bytes| {
            let past = i64::from(split) * results.split_stride + 4 * i64::from(column);
            let (address, wanted) =
                (row.wrapping_add_signed(past), is_inside & (split < args.splits));
            // SAFETY: the launch has that many splits.
            unsafe {
                gpu.load_or(
                    Access { space: Space::Output, address, bytes, wanted },
                    pack(&[f32::MIN, 0.0]),
                )
            }
            .map(f32::from_bits)
        };
        let (mut total, mut first) = (Partial { max: f32::MIN, sum: 0.0, acc: [0.0; 4] }, 0);
        while first < args.splits {
            let parts: [_; TOGETHER / 4] = from_fn(|nth| {
                let split = first + 4 * nth as i32 + (column & 3);
                let [max, sum, ..] = load(split, 0, 8);
                Partial { max, sum, acc: load(split, STATISTICS as i32 + (column & !3), 16) }
            });
            (total, first) = (total.plus(&parts), first + TOGETHER as i32);
        }
        for bit in 0..2 {
            let other = |value: f32| f32::from_bits(gpu.shuffle_xor(value.to_bits(), 1 << bit));
            total = total.plus(&[Partial {
                max: other(total.max),
                sum: other(total.sum),
                acc: total.acc.map(other),
            }]);
        }

        let Partial { max, sum, acc: [a, b, c, d] } = total;
        let [low, high] = if column & 2 == 0 { [a, b] } else { [c, d] };
        let output =
            if sum == 0.0 { 0.0 } else { fast::div(if column & 1 == 0 { low } else { high }, sum) };
        let store = |tensor: &HeadTensor, bytes, wanted: bool, words| {
            let (address, wanted) = (tensor.at([batch, head, query, column]), wanted & is_inside);
            // SAFETY: the launch has each element that is wanted.
            unsafe { gpu.store(Access { space: Space::Output, address, bytes, wanted }, words) }
        };
        store(
            &results.output,
            size_of::<T>(),
            column < results.columns,
            pack(&[cast::<T>(output)]),
        );
        if results.lse.is_given() {
            store(&results.lse, 4, column == 0, pack(&[log_sum_exp(max, sum)]));
        }
    }
}

/// Four columns of a row's result from some of its keys.
#[derive(Clone, Copy)]
struct Partial {
    max: f32,
    sum: f32,
    acc: [f32; 4],
}

impl Partial {
    /// A part that saw no key adds nothing, whatever its accumulator holds.
    #[inline]
    fn plus<const N: usize>(self, parts: &[Self; N]) -> Self {
        let max = (0..N).fold(self.max, |max, nth| max.max(parts[nth].max));
        let correction = fast::exp2(self.max - max);
        let (mut sum, mut acc) = (self.sum * correction, self.acc.map(|value| value * correction));
        for nth in 0..N {
            let (part, weight) = (parts[nth], fast::exp2(parts[nth].max - max));
            sum = fma(part.sum, weight, sum);
            acc = from_fn(|i| fma(if part.sum == 0.0 { 0.0 } else { part.acc[i] }, weight, acc[i]));
        }
        Self { max, sum, acc }
    }
}
