//! What the tuner and the command time with. Launches cycle through sets of operands, so that they
//! find them in memory and not in the cache.

use std::time::Duration;

use crate::base::{Result, TensorDesc};
use crate::runtime::{Device, Graph, Stream, Tensor};

/// Timed replays, after one to warm up.
const REPLAYS: usize = 7;

/// How many sets of operands of that size total four times the cache, if the device is real.
#[doc(hidden)]
pub fn operand_sets(device: &Device, bytes: usize) -> Option<usize> {
    let cache = device.backend.cache_bytes()?;
    // Small problems stop at a set for each MiB of cache, and are bound by their launch anyway.
    Some((4 * cache).div_ceil(bytes.max(1)).clamp(1, (cache >> 20).max(64)))
}

/// The launches of a timed graph over that many sets. Short ones need more to hide its start.
#[doc(hidden)]
pub fn launches(sets: usize, is_long: bool) -> u32 {
    (if is_long { 1u32 } else { 8 }).next_multiple_of(sets.max(1) as u32)
}

/// The median time of each graph. They take turns, because a card's speed drifts.
pub fn medians(stream: &Stream, graphs: &[Graph]) -> Result<Vec<Option<Duration>>> {
    let mut times = vec![Vec::new(); graphs.len()];
    for _ in 0..=REPLAYS {
        for (graph, times) in graphs.iter().zip(&mut times) {
            times.push(graph.time(stream)?);
        }
    }
    Ok(times.iter_mut().map(|times| *times[1..].select_nth_unstable(REPLAYS / 2).1).collect())
}

/// A new buffer of zeros, and a view in it with the strides of `desc`, whose first element is
/// `offset` elements past a multiple of 256 bytes. Some bytes lie before and after the view.
#[doc(hidden)]
pub fn allocate(stream: &Stream, desc: &TensorDesc, offset: usize) -> Result<(Tensor, Tensor)> {
    let (guard, span) = (256 / desc.dtype().bytes(), desc.span());
    let first = guard + (-span.start as usize).next_multiple_of(guard) + offset;
    let whole = stream.zeros_of(desc.dtype(), [first + span.end as usize + guard])?;
    whole.strided(desc.shape(), desc.strides(), first).map(|view| (whole, view))
}

/// Fills `whole` with `block` over and over. Both have one axis, and `block` is not the longer.
#[doc(hidden)]
pub fn fill(stream: &Stream, block: &Tensor, whole: &Tensor) -> Result<()> {
    let (period, length) = (block.desc().len(), whole.desc().len());
    let shape = [length / period.max(1), period];
    let mut repeats = whole.slice(0, 0..shape[0] * period)?.reshape(shape)?;
    stream.copy(&block.broadcast(shape)?, &mut repeats)?;
    stream.copy(block, &mut whole.slice(0, length.saturating_sub(period)..length)?)
}
