//! The product of two tiles, over any depth.
//!
//! The factors are read through descriptors, so the same loop serves a matrix in any order, or an
//! image seen as its columns. Each slab of the depth goes from global memory to registers, to one
//! of two stages of shared memory, and on to a [`Unit`].

mod feed;
mod fragments;
mod gather;
mod sums;
mod tiling;

use core::mem::replace;

pub use feed::{Factor, Feed, Lines};
pub use gather::Gather;
pub use sums::Sums;
pub use tiling::Tiling;

use self::fragments::Fragments;
use crate::arch::Gpu;
use crate::element::{Element, Float};
use crate::layout::Index;
use crate::thread::Registers;
use crate::wave::Unit;

/// A [`Tiling`] as a type, with what it multiplies and what multiplies it.
pub trait Product {
    /// What the factors hold.
    type Element: Float;
    /// What multiplies them.
    type Unit: Unit;
    /// The tiling.
    const TILING: Tiling;
    /// An array that holds one thread's sums.
    type Registers<T: Element>: Registers<T>;
}

/// Sums the products of the two factors over a depth of `length`, which is whole slabs or ends
/// where the factors do. Every thread of the block calls it.
#[inline]
pub fn multiply<P: Product, I: Index>(
    gpu: impl Gpu,
    mut left: impl Feed,
    mut right: impl Feed,
    length: I,
) -> Sums<P> {
    const { P::TILING.check() };
    let slab = P::TILING.tile[2];
    let steps = slab / P::Unit::SHAPE.depth;
    let mut sources = [Fragments::<P>::source(gpu, 0), Fragments::<P>::source(gpu, 1)];
    let (mut sums, mut other_stage) = (Sums::zeros(), P::TILING.stage_length() as i64);
    let mut fragments = Fragments::<P>::zeros();
    let has_slab = |nth: usize, depth: I| depth + I::count(nth * slab) < length;

    left.fetch(gpu);
    right.fetch(gpu);
    // The slab `nth` on from `depth` goes to shared memory, and the one after it sets out. Both
    // factors are stashed first, because a wait for one load is a wait for all that have begun.
    let mut feed = |nth: usize, depth: I, other_stage: i64| {
        left.stash(gpu, other_stage);
        right.stash(gpu, other_stage);
        if has_slab(nth + 1, depth) {
            left.fetch(gpu);
            right.fetch(gpu);
        }
    };
    feed(0, I::ZERO, other_stage);
    // A matrix unit idles if all its waves feed at once, so where one block has it to itself, half
    // of them feed later. Plain units cannot wait: LLVM sinks their arithmetic past the branch, and
    // all that it reads then stays in registers.
    let takes_turns = P::Unit::SHAPE.depth > 1 && P::TILING.threads() > 128;
    let is_late = takes_turns && gpu.thread() >= P::TILING.threads() as u32 / 2;

    for depth in length.steps_of(slab) {
        gpu.barrier();
        other_stage = -other_stage;
        for step in 0..steps {
            // Reading a step ahead hides shared memory's latency, across the barrier too.
            let last = replace(&mut fragments, Fragments::read(gpu, &sources, step));
            last.multiply(gpu, &mut sums);
            let is_turn = if is_late { step == steps / 2 } else { step == 0 };
            if is_turn && has_slab(1, depth) {
                feed(1, depth, other_stage);
            }
        }
        sources = sources.map(|source| source.advanced(-other_stage));
    }
    fragments.multiply(gpu, &mut sums);
    sums
}
