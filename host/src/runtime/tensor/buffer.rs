//! Device memory, and the order of its uses.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::base::{Error, Result};
use crate::runtime::backend::{Allocation, Backend, Handle, PerOperand};
use crate::runtime::stream::Queue;

/// A stretch of device memory.
pub(crate) struct Buffer {
    pub backend: Arc<dyn Backend>,
    pub address: u64,
    pub bytes: usize,
    pub is_writable: bool,
    /// What to free, if it is ours and not empty.
    allocation: Option<Allocation>,
    ownership: Mutex<Ownership>,
}

/// Whose a buffer is, and so who orders its uses.
pub(crate) enum Ownership {
    /// An allocation of ours. A borrow of it ends when work is queued, not when that work has run,
    /// so it remembers its last queue: another waits for that one, and so does freeing.
    Owned(Arc<Queue>),
    /// The caller vouches for it.
    Raw,
    /// Another library orders it with one stream.
    #[cfg_attr(not(any(test, feature = "cudarc", feature = "cust")), expect(dead_code))]
    Lent(Handle),
    /// That library has it back.
    Returned,
}

impl Buffer {
    pub fn new(queue: &Arc<Queue>, bytes: usize, is_zeroed: bool) -> Result<Arc<Self>> {
        let allocate = || queue.backend.allocate(queue.handle, bytes, is_zeroed);
        let allocation = (bytes > 0).then(allocate).transpose()?;
        Ok(Arc::new(Self {
            backend: queue.backend.clone(),
            address: allocation.map_or(0, |allocation| allocation.address),
            bytes,
            is_writable: true,
            allocation,
            ownership: Mutex::new(Ownership::Owned(queue.clone())),
        }))
    }

    /// Memory that is not ours.
    pub fn at(
        backend: &Arc<dyn Backend>,
        (address, bytes): (u64, usize),
        is_writable: bool,
        ownership: Ownership,
    ) -> Arc<Self> {
        let (backend, ownership) = (backend.clone(), Mutex::new(ownership));
        Arc::new(Self { backend, address, bytes, is_writable, allocation: None, ownership })
    }

    pub fn ownership(&self) -> MutexGuard<'_, Ownership> {
        self.ownership.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `enqueue`, which queues work on `stream`, ordered with every other use of `buffers`.
    ///
    /// If `stream` is not that of `queue`, it is the caller's. No buffer may remember that one: it
    /// can be destroyed, and the per-thread stream is another on each thread. So `queue` stands in
    /// for it, and the two meet before and after the work.
    pub fn use_on<T>(
        (stream, queue): (Handle, &Arc<Queue>),
        buffers: &mut [&Arc<Self>],
        enqueue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // The locks are held until the work is queued, or another thread could wait for too little.
        // Taking them in one order rules out deadlock. An operation's few need no allocation.
        buffers.sort_unstable_by_key(|buffer| Arc::as_ptr(buffer));
        let (mut locks, mut has_owned) = (PerOperand::new(), false);
        for same in buffers.chunk_by(|a, b| Arc::ptr_eq(a, b)) {
            let ownership = same[0].claim(stream, queue)?;
            has_owned |= matches!(*ownership, Ownership::Owned(_));
            locks.push(ownership);
        }
        let backend = &queue.backend;
        // What a capture records runs later, in an order that its maker vouches for.
        if stream == queue.handle || !has_owned || backend.capture(stream)?.is_some() {
            return enqueue();
        }
        backend.order(queue.handle, stream)?;
        let result = enqueue();
        backend.order(stream, queue.handle).and(result)
    }

    fn claim(&self, stream: Handle, queue: &Arc<Queue>) -> Result<MutexGuard<'_, Ownership>> {
        let mut ownership = self.ownership();
        match &mut *ownership {
            Ownership::Owned(last) if !Arc::ptr_eq(last, queue) => {
                self.backend.order(last.handle, queue.handle)?;
                *last = queue.clone();
            }
            Ownership::Lent(lender) if *lender != stream => {
                return Err(Error::Loan { problem: "was lent for another stream" });
            }
            Ownership::Returned => return Err(Error::Loan { problem: "has outlived its scope" }),
            _ => {}
        }
        Ok(ownership)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let (Ownership::Owned(last), Some(allocation)) = (&*self.ownership(), self.allocation) {
            self.backend.free(last.handle, allocation);
        }
    }
}
