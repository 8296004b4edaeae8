//! What the threads of a wave or a block do together, for waves of 32 or 64.
//!
//! Every thread of the wave or the block makes each call, and a block is a power of two of threads.
//! Values are combined in a fixed order, so a result is the same on every run. The functions across
//! a block use the first [`scratch_bytes`] of shared memory, and contain barriers.

use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS};
use crate::element::{Element, pack, unpack};

/// The shared memory that a block of that many threads needs for [`reduce_block`] and [`scan_block`].
pub const fn scratch_bytes(threads: usize) -> usize {
    threads * WIDEST_ACCESS
}

/// This thread's number in its wave.
#[inline]
pub fn lane(gpu: impl Gpu) -> u32 {
    gpu.thread() & (gpu.lanes() - 1)
}

/// The `value` that `lane` passed.
#[inline]
#[track_caller]
pub fn shuffle<T: Element>(gpu: impl Gpu, value: T, lane: u32) -> T {
    let bits = value.to_bits();
    let high = if size_of::<T>() == 8 { gpu.shuffle((bits >> 32) as u32, lane) } else { 0 };
    T::from_bits(u64::from(high) << 32 | u64::from(gpu.shuffle(bits as u32, lane)))
}

/// Every lane's `value`, combined. `combine` is commutative.
#[inline]
#[track_caller]
pub fn reduce_wave<T: Element>(gpu: impl Gpu, value: T, combine: impl Fn(T, T) -> T) -> T {
    let mut values = [value];
    butterfly(gpu, &mut values, gpu.lanes() - 1, &combine);
    values[0]
}

/// The `value` of each of a block's `threads`, combined. `combine` is commutative.
#[inline]
#[track_caller]
pub fn reduce_block<T: Element>(
    gpu: impl Gpu,
    threads: usize,
    value: T,
    combine: impl Fn(T, T) -> T,
) -> T {
    let mut values = [value];
    reduce(gpu, threads, &mut values, threads as u32 - 1, &combine);
    values[0]
}

/// The `value`s of this lane and of those before it, combined in order.
#[inline]
#[track_caller]
pub fn scan_wave<T: Element>(gpu: impl Gpu, mut value: T, combine: impl Fn(T, T) -> T) -> T {
    for step in 0..LANE_BITS {
        if 1 << step < gpu.lanes() {
            let earlier = shuffle(gpu, value, lane(gpu).saturating_sub(1 << step));
            value = if lane(gpu) >= 1 << step { combine(earlier, value) } else { value };
        }
    }
    value
}

/// The `value`s of this thread and of those before it in a block of `threads`, combined in order.
#[inline]
#[track_caller]
pub fn scan_block<T: Element>(
    gpu: impl Gpu,
    threads: usize,
    value: T,
    combine: impl Fn(T, T) -> T,
) -> T {
    let (mut value, scratch) = (scan_wave(gpu, value, &combine), Scratch { gpu, threads });
    scratch.write(0, value);
    gpu.barrier();
    // The last lane of each earlier wave has that wave's total.
    let mut first = gpu.thread() - lane(gpu);
    while first > 0 {
        value = combine(scratch.read(0, first - 1), value);
        first -= gpu.lanes();
    }
    gpu.barrier();
    value
}

/// The bits of a lane's number in the widest wave.
const LANE_BITS: u32 = 6;

/// Combines each of `values` across the lanes whose numbers differ only in the bits of `mask`.
#[inline(always)]
#[track_caller]
fn butterfly<T: Element>(gpu: impl Gpu, values: &mut [T], mask: u32, combine: &impl Fn(T, T) -> T) {
    for bit in 0..LANE_BITS {
        if mask & (gpu.lanes() - 1) & 1 << bit != 0 {
            for i in 0..values.len() {
                values[i] = combine(values[i], shuffle(gpu, values[i], lane(gpu) ^ 1 << bit));
            }
        }
    }
}

/// Combines each of `values` across the threads whose numbers differ only in the bits of `mask`.
#[inline(always)]
#[track_caller]
pub(crate) fn reduce<T: Element>(
    gpu: impl Gpu,
    threads: usize,
    values: &mut [T],
    mask: u32,
    combine: &impl Fn(T, T) -> T,
) {
    butterfly(gpu, values, mask, combine);
    let (waves, scratch) = (mask & !(gpu.lanes() - 1), Scratch { gpu, threads });
    if waves == 0 {
        return;
    }
    let (first, batch) = (gpu.thread() & !waves, WIDEST_ACCESS / slot_bytes::<T>());
    // Where whole waves agree, each lane fetches one wave's value, and the lanes then combine those.
    let is_of_whole_waves = mask & (mask + 1) == 0;
    let start = if is_of_whole_waves { (lane(gpu) * gpu.lanes()) & waves } else { 0 };
    for round in 0..values.len().div_ceil(batch) {
        let own = round * batch..values.len().min((round + 1) * batch);
        for i in own.clone() {
            scratch.write(i % batch, values[i]);
        }
        gpu.barrier();
        for i in own.clone() {
            values[i] = scratch.read(i % batch, first | start);
        }
        // This steps through every subset of the bits of `waves`.
        let mut other = if is_of_whole_waves { 0 } else { waves };
        while other != 0 {
            for i in own.clone() {
                values[i] = combine(values[i], scratch.read(i % batch, first | other));
            }
            other = (other - 1) & waves;
        }
        gpu.barrier();
    }
    if is_of_whole_waves {
        butterfly(gpu, values, waves >> gpu.lanes().trailing_zeros(), combine);
    }
}

const fn slot_bytes<T>() -> usize {
    if size_of::<T>() == 8 { 8 } else { 4 }
}

/// A few slots of shared memory for each thread.
#[derive(Clone, Copy)]
struct Scratch<G> {
    gpu: G,
    threads: usize,
}

impl<G: Gpu> Scratch<G> {
    #[inline]
    fn access<T>(self, slot: usize, thread: u32) -> Access {
        let address = ((slot * self.threads) as u32 + thread) * slot_bytes::<T>() as u32;
        Access {
            space: Space::Shared,
            address: address.into(),
            bytes: slot_bytes::<T>(),
            wanted: true,
        }
    }

    #[inline]
    #[track_caller]
    fn write<T: Element>(self, slot: usize, value: T) {
        // SAFETY: the launch has that shared memory, and the slot is this thread's.
        unsafe { self.gpu.store(self.access::<T>(slot, self.gpu.thread()), pack(&[value])) }
    }

    #[inline]
    #[track_caller]
    fn read<T: Element>(self, slot: usize, thread: u32) -> T {
        let mut value = [T::zero()];
        // SAFETY: as in `write`, and barriers keep reads and writes apart.
        unpack(unsafe { self.gpu.load(self.access::<T>(slot, thread)) }, &mut value);
        value[0]
    }
}
