//! Joins the partial results of attention whose keys are split, in the order of the splits.

use core::array::from_fn;
use core::marker::PhantomData;

use super::attention_args::{Results, STATISTICS};
use super::attention_store::log_sum_exp;
use super::kv_sequence::IndexTable;
use crate::arch::{Access, Gpu, Space, Words};
use crate::element::{Float, cast, pack};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{I32, Index, Radix};
use crate::math::{fast, fma};

tiling! {
    /// A thread has four columns of a row.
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

/// The splits that a thread loads together.
pub const TOGETHER: usize = 16;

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
    /// A thread's batch, head, query, and vector of the row.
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
        let [batch, head, query, vector] = args.threads.split(number).map(|index| index.0);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        let is_outside = || {
            !(offsets.read(gpu, 0, 0)..offsets.read(gpu, args.sequences, 0)).contains(&query.into())
        };
        if number >= args.threads.total() || (offsets.is_given() && is_outside()) {
            return;
        }

        let row = results.partials.at([batch, head, query, 0]);
        let load = |split: i32, column: i32, bytes| {
            let address =
                row + (i64::from(split) * results.split_stride + 4 * i64::from(column)) as u64;
            let access =
                Access { space: Space::Output, address, bytes, wanted: split < args.splits };
            let nothing: Words = pack(&[f32::MIN, 0.0]);
            // SAFETY: the launch has that many splits.
            unsafe { gpu.load_or(access, nothing) }.map(f32::from_bits)
        };
        let (mut max, mut sum, mut acc, mut first) = (f32::MIN, 0.0, [0.0; 4], 0);
        while first < args.splits {
            let parts: [_; TOGETHER] = from_fn(|nth| {
                let split = first + nth as i32;
                (load(split, 0, 8), load(split, STATISTICS as i32 + 4 * vector, 16))
            });
            let new_max = (0..parts.len()).fold(max, |max, nth| max.max(parts[nth].0[0]));
            let correction = fast::exp2(max - new_max);
            (max, sum, acc) = (new_max, sum * correction, acc.map(|value| value * correction));
            for nth in 0..parts.len() {
                let ([own_max, own_sum, ..], values) = parts[nth];
                let weight = fast::exp2(own_max - max);
                sum = fma(own_sum, weight, sum);
                acc = from_fn(
                    |i| if own_sum == 0.0 { acc[i] } else { fma(values[i], weight, acc[i]) },
                );
            }
            first += parts.len() as i32;
        }

        // SAFETY: the launch has each element that is wanted.
        let store = |address, bytes, wanted, words| unsafe {
            gpu.store(Access { space: Space::Output, address, bytes, wanted }, words)
        };
        let scale = if sum == 0.0 { 0.0 } else { fast::recip(sum) };
        for i in 0..4 {
            let (column, value) = (4 * vector + i as i32, cast::<T>(acc[i] * scale));
            store(
                results.output.at([batch, head, query, column]),
                size_of::<T>(),
                column < results.columns,
                pack(&[value]),
            );
        }
        if results.lse.is_given() {
            store(
                results.lse.at([batch, head, query, 0]),
                4,
                vector == 0,
                pack(&[log_sum_exp(max, sum)]),
            );
        }
    }
}
