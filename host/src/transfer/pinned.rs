//! Page-locked host memory, and transfers that do not wait.

use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::base::{DType, Element, Error, Result, TensorDesc};
use crate::runtime::backend::{Backend, Handle};
use crate::runtime::{Device, Event, Stream, Tensor};

/// Page-locked host memory, which a device reads and writes by DMA while the host goes on.
///
/// Looking at its elements waits for the transfers that are queued on it, and so does dropping it.
/// Making one is slow, so keep it: it serves any tensor that is no larger.
///
/// ```
/// let device = tilekit::Device::auto()?;
/// let (stream, mut staging) = (device.stream()?, device.pinned(1 << 10)?);
/// let mut tensor = stream.empty::<f32>([2, 2])?;
///
/// staging.as_mut_slice()?[..4].copy_from_slice(&[1f32, 2.0, 3.0, 4.0]);
/// stream.upload_async(&staging, &mut tensor)?;
/// stream.download_async(&tensor.permute([1, 0])?, &mut staging)?;
/// assert_eq!(staging.as_slice::<f32>()?[..4], [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), tilekit::Error>(())
/// ```
pub struct PinnedBuffer {
    backend: Arc<dyn Backend>,
    start: NonNull<u8>,
    bytes: usize,
    /// Follows every transfer so far.
    last: Mutex<Option<Event>>,
}

// SAFETY: it owns its memory, and lends it by the usual rules of borrowing.
unsafe impl Send for PinnedBuffer {}
// SAFETY: all that a shared reference can start is reading.
unsafe impl Sync for PinnedBuffer {}

impl Device {
    /// That many bytes of page-locked host memory, all zero, for this device's streams.
    pub fn pinned(&self, bytes: usize) -> Result<PinnedBuffer> {
        TensorDesc::new(DType::U8, [bytes])?;
        let start = self.backend.allocate_pinned(bytes.max(1))?;
        Ok(PinnedBuffer { backend: self.backend.clone(), start, bytes, last: Mutex::default() })
    }
}

impl Stream {
    /// Queues a copy of row-major elements from the start of `source` into any view, and does not
    /// wait.
    pub fn upload_async(&self, source: &PinnedBuffer, tensor: &mut Tensor) -> Result<()> {
        let bytes = source.front(self, tensor)?;
        self.write_packed(tensor, |stream, address| {
            // SAFETY: the buffer waits for this before it is changed or freed.
            source
                .transfer(stream, || unsafe { self.device().backend.write(stream, address, bytes) })
        })
    }

    /// Queues a copy of any view's elements, in row-major order, to the start of `destination`, and
    /// does not wait.
    pub fn download_async(&self, tensor: &Tensor, destination: &mut PinnedBuffer) -> Result<()> {
        let bytes = destination.front(self, tensor)?;
        self.read_packed(tensor, |stream, address| {
            // SAFETY: no slice of the buffer is lent, and it waits for this before it lends one.
            destination
                .transfer(stream, || unsafe { self.device().backend.read(stream, address, bytes) })
        })
    }
}

impl PinnedBuffer {
    /// Its size in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// As many elements as fit, once its transfers have run.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: nothing is writing it, and a download would need it borrowed mutably.
        self.elements().map(|elements| unsafe { elements.as_ref() })
    }

    /// The same, to change them.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: no transfer is left, and another would need it borrowed.
        self.elements().map(|mut elements| unsafe { elements.as_mut() })
    }

    /// Waits for its transfers. The memory is aligned, and any bytes are an element.
    fn elements<T: Element>(&self) -> Result<NonNull<[T]>> {
        let mut last = self.last();
        last.iter().try_for_each(Event::synchronize)?;
        *last = None;
        Ok(NonNull::slice_from_raw_parts(self.start.cast(), self.bytes / size_of::<T>()))
    }

    fn last(&self) -> MutexGuard<'_, Option<Event>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes that hold the elements of `tensor`.
    fn front(&self, stream: &Stream, tensor: &Tensor) -> Result<*mut [u8]> {
        stream.owns("pinned buffer", &self.backend)?;
        let (needed, bytes) = (tensor.desc().bytes(), self.bytes);
        if needed > bytes {
            return Err(Error::PinnedTooSmall { needed, bytes });
        }
        Ok(NonNull::slice_from_raw_parts(self.start, needed).as_ptr())
    }

    /// Calls `enqueue`, which queues a transfer on `stream`, after those before.
    fn transfer(&self, stream: Handle, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut last = self.last();
        last.iter().try_for_each(|event| event.precede(&*self.backend, stream))?;
        enqueue()?;
        // Without an event, nothing would keep the host off the memory.
        let event = Event::record(&self.backend, stream, false);
        *last = Some(event.inspect_err(|_| _ = self.backend.synchronize(stream))?);
        Ok(())
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        // A wait fails only once the context is lost, and its transfers with it.
        _ = self.elements::<u8>();
        self.backend.free_pinned(self.start, self.bytes.max(1));
    }
}

impl fmt::Debug for PinnedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} pinned bytes for {}", self.bytes, self.backend.name())
    }
}
