//! Device memory, and the order of its uses.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrayvec::ArrayVec;

use crate::Result;
use crate::backend::Backend;
use crate::stream::Queue;

/// An allocation. A borrow of it ends when work is queued, not when that work has run, so it
/// remembers its last stream: another stream waits for that one, and so does freeing.
pub(crate) struct Buffer {
    pub backend: Arc<dyn Backend>,
    pub address: u64,
    pub bytes: usize,
    last_use: Mutex<Arc<Queue>>,
}

impl Buffer {
    pub fn new(queue: &Arc<Queue>, bytes: usize) -> Result<Arc<Self>> {
        let address = if bytes == 0 { 0 } else { queue.backend.allocate(queue.handle, bytes)? };
        let (backend, last_use) = (queue.backend.clone(), Mutex::new(queue.clone()));
        Ok(Arc::new(Self { backend, address, bytes, last_use }))
    }

    /// Calls `enqueue`, with `queue` ordered after every earlier use of `buffers`.
    pub fn use_on<T>(
        queue: &Arc<Queue>,
        buffers: &mut [&Arc<Self>],
        enqueue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // The locks are held until the work is queued, or another thread could wait for too little.
        // Taking them in one order rules out deadlock. An operation's few need no allocation.
        buffers.sort_unstable_by_key(|buffer| Arc::as_ptr(buffer));
        let (mut few, mut more) = (ArrayVec::<_, 8>::new(), Vec::new());
        for same in buffers.chunk_by(|a, b| Arc::ptr_eq(a, b)) {
            if let Err(full) = few.try_push(same[0].claim(queue)?) {
                more.push(full.element());
            }
        }
        enqueue()
    }

    fn claim(&self, queue: &Arc<Queue>) -> Result<MutexGuard<'_, Arc<Queue>>> {
        let mut last = self.last_use.lock().unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&last, queue) {
            self.backend.order(last.handle, queue.handle)?;
            *last = queue.clone();
        }
        Ok(last)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let last = self.last_use.get_mut().unwrap_or_else(PoisonError::into_inner);
            self.backend.free(last.handle, self.address, self.bytes);
        }
    }
}
