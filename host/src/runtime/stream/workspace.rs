//! The workspace of the one-call forms.

use std::sync::{Arc, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};

use super::{Queue, Target};
use crate::base::{DType, Result, TensorDesc};
use crate::runtime::backend::Capture;
use crate::runtime::tensor::Buffer;
use crate::runtime::{Stream, Tensor};

#[derive(Default)]
pub(super) struct Workspace {
    own: Option<Tensor>,
    /// What the latest of a caller's graphs holds, with that capture's id. The thread is there
    /// because the per-thread default stream is another stream on each.
    captured: Option<((u64, ThreadId), Weak<Tensor>)>,
}

impl Stream {
    /// The most workspace that a stream keeps for the one-call forms.
    pub const WORKSPACE_BYTES: usize = 32 << 20;

    /// Calls `work` with at least `bytes` of workspace.
    pub(crate) fn with_workspace(
        &self,
        bytes: usize,
        work: impl FnOnce(&Tensor) -> Result<()>,
    ) -> Result<()> {
        let Target::Borrowed(stream, ref queue) = self.target else {
            return work(&self.own_workspace(bytes)?);
        };
        // Memory in the order of a caller's stream is right on every thread, and in a capture.
        let backend = &self.device.backend;
        if let Some(address) = backend.allocate_from_pool(stream, bytes)? {
            // SAFETY: it is freed in the same order, after the work.
            let workspace = unsafe { self.device.borrow_memory(address, DType::U8, bytes) };
            let result = workspace.and_then(|workspace| work(&workspace));
            backend.free_to_pool(stream, address);
            return result;
        }
        match backend.capture(stream)? {
            Some(capture) => work(&*self.captured_workspace(queue, capture, bytes)?),
            None => work(&self.own_workspace(bytes)?),
        }
    }

    fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The stream's own workspace, grown to `bytes`. Threads may share it, because a call holds its
    /// buffers until all its launches are queued. More than it keeps is for the one call, except in a
    /// graph, which would hold each call's.
    fn own_workspace(&self, bytes: usize) -> Result<Tensor> {
        if bytes > Self::WORKSPACE_BYTES && !matches!(self.target, Target::Graph(_)) {
            return self.empty::<u8>([bytes]);
        }
        let own = &mut self.workspace().own;
        if let Some(enough) = own.as_ref().filter(|workspace| workspace.desc().len() >= bytes) {
            return Ok(enough.clone());
        }
        let shape = [bytes.next_power_of_two()];
        let grown = match self.target {
            Target::Graph(_) => self.device.stream()?.empty::<u8>(shape),
            _ => self.empty::<u8>(shape),
        };
        Ok(own.insert(grown?).clone())
    }

    /// Workspace that lives as long as a caller's graph, and that nothing outside it uses.
    fn captured_workspace(
        &self,
        queue: &Arc<Queue>,
        capture: Capture,
        bytes: usize,
    ) -> Result<Arc<Tensor>> {
        let (captured, key) =
            (&mut self.workspace().captured, (capture.id, thread::current().id()));
        let held = captured.as_ref().filter(|held| held.0 == key).and_then(|held| held.1.upgrade());
        if let Some(enough) = held.filter(|workspace| workspace.desc().len() >= bytes) {
            return Ok(enough);
        }
        let desc = TensorDesc::new(DType::U8, [bytes.next_power_of_two()])?;
        let workspace = Arc::new(Tensor::new(Buffer::new(queue, desc.bytes(), false)?, desc));
        // A cached block may still have work queued on it, which the graph would not wait for.
        queue.backend.synchronize(queue.handle)?;
        queue.backend.keep_with(capture, Box::new(workspace.clone()))?;
        *captured = Some((key, Arc::downgrade(&workspace)));
        Ok(workspace)
    }
}
