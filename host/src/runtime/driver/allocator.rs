//! Device memory, through a stream-ordered cache.
//!
//! A freed block waits here for the next allocation of about its size on the same stream, which
//! needs no driver call: work on one stream runs in order. Blocks come from the driver's pool or,
//! where that is missing or unsafe, from plain allocations, whose release waits for the device.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::context::Context;
use super::properties::Properties;
use super::table::OUT_OF_MEMORY;
use super::{EVENT_UNTIMED, is_complete, out};
use crate::base::{Error, Result};
use crate::runtime::backend::{Allocation, Handle};

/// The driver maps memory in pages of this size.
const PAGE_BYTES: usize = 2 << 20;
/// With a pool, the cache holds at most this fraction of the card. The pool reuses the rest almost
/// as quickly, and shares it with the other libraries of the process.
const CACHED_SHARE: usize = 16;

pub struct Allocator {
    context: Arc<Context>,
    /// The most bytes to cache, if blocks come from the pool.
    pool_limit: Option<usize>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// A block with no stream serves any, once its event is complete.
    blocks: BTreeMap<Block, Option<Arc<Event>>>,
    bytes: usize,
}

/// Its stream, its size and its address.
type Block = (Option<Handle>, usize, u64);

/// Follows the last work on some blocks.
struct Event(Arc<Context>, Handle);

impl Drop for Event {
    fn drop(&mut self) {
        _ = driver!(self.0, |table| table.destroy_event(self.1));
    }
}

impl Cache {
    fn insert(&mut self, block: Block, event: Option<Arc<Event>>) {
        self.bytes += block.1;
        self.blocks.insert(block, event);
    }

    /// Takes the smallest block of `stream` that is ready, and wastes at most an eighth of `bytes`.
    fn take(&mut self, stream: Option<Handle>, bytes: usize) -> Option<Block> {
        let is_ready = |event: &Arc<Event>| is_complete(&event.0, event.1).unwrap_or(false);
        let mut fitting = self.blocks.range((stream, bytes, 0)..=(stream, bytes + bytes / 8, !0));
        let (&block, _) = fitting.find(|(_, event)| event.as_ref().is_none_or(is_ready))?;
        self.blocks.remove(&block);
        self.bytes -= block.1;
        Some(block)
    }

    /// Takes the size and the address of every block of `stream`.
    fn take_all(&mut self, stream: Handle) -> Vec<(usize, u64)> {
        let own = (Some(stream), 0, 0)..=(Some(stream), !0, !0);
        let taken = self.blocks.extract_if(own, |_, _| true);
        let taken: Vec<_> = taken.map(|((_, bytes, address), _)| (bytes, address)).collect();
        self.bytes -= taken.iter().map(|block| block.0).sum::<usize>();
        taken
    }

    fn streams(&self) -> BTreeSet<Handle> {
        self.blocks.keys().filter_map(|block| block.0).collect()
    }
}

/// Sizes come in eight steps for each doubling, so that a tensor that grows a little, as a KV cache
/// does, finds its last block again. No step is larger than a page.
fn rounded(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(256, PAGE_BYTES))
}

impl Allocator {
    pub fn new(context: Arc<Context>, properties: &Properties) -> Self {
        let pool_limit = properties.uses_pool.then_some(properties.memory_bytes / CACHED_SHARE);
        Self { context, pool_limit, cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cached_bytes(&self) -> usize {
        self.cache().bytes
    }

    pub fn allocate(&self, stream: Handle, bytes: usize) -> Result<Allocation> {
        let bytes = rounded(bytes);
        let mut cache = self.cache();
        if let Some((_, bytes, address)) =
            cache.take(Some(stream), bytes).or_else(|| cache.take(None, bytes))
        {
            return Ok(Allocation { address, bytes, stream });
        }
        drop(cache);
        let address = self.retrying(|| {
            driver!(self.context, |table| out(|address| match self.pool_limit {
                Some(_) => table.allocate_from_pool(address, bytes, stream),
                None => table.allocate(address, bytes),
            }))
        })?;
        Ok(Allocation { address, bytes, stream })
    }

    /// Calls `work`, and if the card is out of memory, empties the cache and calls it again.
    pub fn retrying<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::Driver { code: OUT_OF_MEMORY, .. }) => self.empty().and_then(|()| work()),
            result => result,
        }
    }

    /// `last` is the stream that has the last work on it.
    pub fn free(&self, last: Handle, Allocation { address, bytes, stream }: Allocation) {
        let (mut cache, limit) = (self.cache(), self.pool_limit.unwrap_or(usize::MAX));
        // A stream that only consumes tensors would hoard their blocks.
        if last != stream || bytes > limit {
            return self.share(&mut cache, last, &[(bytes, address)]);
        } else if cache.bytes + bytes > limit {
            for stream in cache.streams() {
                self.disown(&mut cache, stream);
            }
        }
        cache.insert((Some(stream), bytes, address), None);
    }

    /// Gives up the blocks of a stream that is about to be destroyed.
    pub fn forget(&self, stream: Handle) {
        self.disown(&mut self.cache(), stream);
    }

    fn disown(&self, cache: &mut Cache, stream: Handle) {
        let blocks = cache.take_all(stream);
        if !blocks.is_empty() {
            self.share(cache, stream, &blocks);
        }
    }

    /// Lets any stream have `blocks` once `stream` gets this far. A call fails here only if the
    /// context is lost, which the next call reports.
    fn share(&self, cache: &mut Cache, stream: Handle, blocks: &[(usize, u64)]) {
        _ = driver!(self.context, |table| {
            if self.pool_limit.is_some() {
                return blocks.iter().try_for_each(|block| table.free_to_pool(block.1, stream));
            }
            let event = out(|event| table.create_event(event, EVENT_UNTIMED))?;
            let event = Arc::new(Event(self.context.clone(), event));
            table.record_event(event.1, stream)?;
            for &(bytes, address) in blocks {
                cache.insert((None, bytes, address), Some(event.clone()));
            }
            Ok(())
        });
    }

    /// Gives every cached block back to the driver, once the work on it has run.
    pub fn empty(&self) -> Result<()> {
        // The lock keeps the streams from being destroyed.
        let mut cache = self.cache();
        for stream in cache.streams() {
            self.disown(&mut cache, stream);
            // It is at a wait that the pool unmaps its free memory.
            driver!(self.context, |table| table.synchronize_stream(stream))?;
        }
        while let Some(((_, bytes, address), event)) = cache.blocks.pop_first() {
            cache.bytes -= bytes;
            driver!(self.context, |table| {
                event.iter().try_for_each(|event| table.synchronize_event(event.1))?;
                table.free(address)
            })?;
        }
        Ok(())
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        _ = self.empty();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_wastes_at_most_an_eighth_or_a_page() {
        for bytes in (0..40).flat_map(|log2| [1usize << log2, (1 << log2) + 1, 3 << log2]) {
            let waste = rounded(bytes) - bytes;
            assert!(waste < (bytes / 8).clamp(256, PAGE_BYTES), "{bytes}");
            assert_eq!(rounded(bytes) % 256, 0);
        }
    }
}
