//! The main loop that loads through registers, for any MMA atom.
//!
//! The operands are read through descriptors, so the same loop serves a matrix in any order, or an
//! image seen as its columns. Each K tile of K goes from global memory to registers, to one
//! of two stages of shared memory, and on to an [`Atom`].

mod accumulator;
mod fragments;
mod gather;
mod loader;
mod tiling;

use core::mem::replace;

pub use accumulator::Accumulator;
pub use gather::GatherLoader;
pub use loader::{Loader, Operand, VectorLoader};
pub use tiling::Tiling;

use self::fragments::Fragments;
use crate::arch::Gpu;
use crate::element::{Element, Float};
use crate::layout::Index;
use crate::mma::Atom;
use crate::thread::Registers;

/// A [`Tiling`] as a type, with what it multiplies and what multiplies it.
pub trait Product {
    /// What the operands hold.
    type Element: Float;
    /// What multiplies them.
    type Atom: Atom;
    /// The tiling.
    const TILING: Tiling;
    /// An array that holds one thread's accumulator.
    type Registers<T: Element>: Registers<T>;
}

/// Multiplies A by B over a K of `length`, which is whole K tiles or ends where the operands do.
/// Every thread of the block calls it.
#[inline]
pub fn multiply<P: Product, I: Index>(
    gpu: impl Gpu,
    mut a: impl Loader,
    mut b: impl Loader,
    length: I,
) -> Accumulator<P> {
    const { P::TILING.check() };
    let k_tile = P::TILING.tile[2];
    let steps = k_tile / P::Atom::SHAPE.k;
    let mut sources = [Fragments::<P>::source(gpu, 0), Fragments::<P>::source(gpu, 1)];
    let (mut acc, mut other_stage) = (Accumulator::zeros(), P::TILING.stage_length() as i64);
    let mut fragments = Fragments::<P>::zeros();
    let has_k_tile = |nth: usize, k: I| k + I::count(nth * k_tile) < length;

    a.load_global(gpu);
    b.load_global(gpu);
    // Stores the `nth` K tile from `k` to shared memory, and starts loading the one after it. Both
    // operands are stored first, because a wait for one load is a wait for all that have begun.
    let mut load_stage = |nth: usize, k: I, other_stage: i64| {
        a.store_shared(gpu, other_stage);
        b.store_shared(gpu, other_stage);
        if has_k_tile(nth + 1, k) {
            a.load_global(gpu);
            b.load_global(gpu);
        }
    };
    load_stage(0, I::ZERO, other_stage);
    // The matrix cores idle if all their waves load at once, so where one block has them to itself,
    // half of its waves load later. FMA cannot be staggered so: LLVM sinks the arithmetic past the
    // branch, and all that it reads then stays in registers.
    let is_staggered = P::Atom::SHAPE.k > 1 && P::TILING.threads() > 128;
    let is_late = is_staggered && gpu.thread() >= P::TILING.threads() as u32 / 2;

    for k in length.steps_of(k_tile) {
        gpu.barrier();
        other_stage = -other_stage;
        for step in 0..steps {
            // Reading a step ahead hides shared memory's latency, across the barrier too.
            let last = replace(&mut fragments, Fragments::read(gpu, &sources, step));
            last.multiply(gpu, &mut acc);
            let is_due = if is_late { step == steps / 2 } else { step == 0 };
            if is_due && has_k_tile(1, k) {
                load_stage(1, k, other_stage);
            }
        }
        sources = sources.map(|source| source.advanced(-other_stage));
    }
    fragments.multiply(gpu, &mut acc);
    acc
}
