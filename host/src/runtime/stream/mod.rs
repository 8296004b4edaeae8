//! Queues of work.

mod event;
mod reports;
mod workspace;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

pub use event::Event;
pub(crate) use reports::{Board, Watch};

pub(crate) use self::reports::Watches;
use self::workspace::Workspace;
use super::backend::{Backend, Handle, PerOperand, Region};
use super::graph::Recording;
use super::tensor::Buffer;
use crate::base::{DType, Element, Error, Result, TensorDesc};
use crate::runtime::{Device, Tensor};

/// A back end's stream. The buffers that it used last keep it alive.
pub(crate) struct Queue {
    pub backend: Arc<dyn Backend>,
    pub handle: Handle,
}

impl Queue {
    fn new(device: &Device) -> Result<Arc<Self>> {
        let backend = device.backend.clone();
        Ok(Arc::new(Self { handle: backend.create_stream()?, backend }))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.backend.destroy_stream(self.handle);
    }
}

/// A queue of work on one device. Work on a stream runs in order, and work on different streams is
/// ordered wherever it shares a buffer.
pub struct Stream {
    device: Device,
    pub(crate) target: Target,
    workspace: Mutex<Workspace>,
    pub(crate) watches: Watches,
}

pub(crate) enum Target {
    Queue(Arc<Queue>),
    /// A caller's stream, and a queue that stands in for it: see [`Buffer::use_on`].
    Borrowed(Handle, Arc<Queue>),
    Graph(Mutex<Recording>),
}

impl Stream {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        Ok(Self::with_target(device, Target::Queue(Queue::new(device)?)))
    }

    pub(crate) fn borrowing(device: &Device, stream: Handle) -> Result<Self> {
        Ok(Self::with_target(device, Target::Borrowed(stream, Queue::new(device)?)))
    }

    pub(crate) fn recording(device: &Device) -> Self {
        Self::with_target(device, Target::Graph(Mutex::default()))
    }

    fn with_target(device: &Device, target: Target) -> Self {
        Self {
            device: device.clone(),
            target,
            workspace: Mutex::default(),
            watches: Watches::default(),
        }
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until all that is queued has run.
    ///
    /// If some of that was given a bad index on the device, it fails with one such, once. So does a download.
    pub fn synchronize(&self) -> Result<()> {
        let stream = self.running("wait")?.0;
        self.reporting(|| self.device.backend.synchronize(stream))
    }

    /// A new row-major tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.zeros_of(T::DTYPE, shape)
    }

    /// As [`zeros`](Self::zeros), for a type that is known only at run time.
    pub fn zeros_of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.allocate(TensorDesc::new(dtype, shape)?, true)
    }

    /// A new row-major tensor whose elements may hold anything, for an operation to overwrite. It
    /// queues no work. On the emulator every bit is set, which is NaN.
    pub fn empty<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.empty_of(T::DTYPE, shape)
    }

    /// As [`empty`](Self::empty), for a type that is known only at run time.
    pub fn empty_of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.allocate(TensorDesc::new(dtype, shape)?, false)
    }

    fn allocate(&self, desc: TensorDesc, is_zeroed: bool) -> Result<Tensor> {
        Ok(Tensor::new(Buffer::new(self.running("allocate")?.1, desc.bytes(), is_zeroed)?, desc))
    }

    /// Has `work` queue its launches, in order with the other uses of `tensors`, or records it. Each
    /// tensor comes with whether it is written.
    pub(crate) fn enqueue(
        &self,
        tensors: &[(&Tensor, bool)],
        work: impl Fn(&dyn Backend, Handle, &[Region]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let (mut regions, mut buffers) = (PerOperand::new(), PerOperand::new());
        for &(tensor, is_written) in tensors {
            regions.push(tensor.region(is_written)?);
            buffers.push(tensor.buffer());
        }
        if let Target::Graph(recording) = &self.target {
            let mut recording = recording.lock().unwrap_or_else(PoisonError::into_inner);
            recording.add(Box::new(work), regions, &buffers);
            return Ok(());
        }
        let (stream, queue) = self.queue("launch")?;
        Buffer::use_on((stream, queue), &mut buffers, || work(&*queue.backend, stream, &regions))
    }

    /// Where its work goes, and the queue that buffers remember for it.
    pub(crate) fn queue(&self, action: &'static str) -> Result<(Handle, &Arc<Queue>)> {
        match &self.target {
            Target::Queue(queue) => Ok((queue.handle, queue)),
            Target::Borrowed(stream, queue) => Ok((*stream, queue)),
            Target::Graph(_) => Err(Error::Recording { action }),
        }
    }

    /// The same, for an `action` that would spoil a caller's capture.
    pub(crate) fn running(&self, action: &'static str) -> Result<(Handle, &Arc<Queue>)> {
        match self.target {
            Target::Borrowed(stream, _) if self.device.backend.capture(stream)?.is_some() => {
                Err(Error::Recording { action })
            }
            _ => self.queue(action),
        }
    }

    /// Fails unless `backend`, which `what` belongs to, is this stream's.
    pub(crate) fn owns(&self, what: &'static str, backend: &Arc<dyn Backend>) -> Result<()> {
        if Arc::ptr_eq(backend, &self.device.backend) {
            Ok(())
        } else {
            Err(Error::WrongDevice { what })
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a stream on {}", self.device)
    }
}
