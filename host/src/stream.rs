//! Queues of work, and moving data through them.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use arrayvec::ArrayVec;
use ndarray::{ArrayD, AsArray, Dimension};
use tilekit_kernels::thread::Scaling;

use crate::backend::{Backend, Binding, Handle, Loaded, MOST_OPERANDS};
use crate::graph::Recording;
use crate::tensor::Buffer;
use crate::{DType, Device, Element, Error, Result, Tensor, TensorDesc};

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
    scratch: Mutex<Option<Tensor>>,
}

pub(crate) enum Target {
    Queue(Arc<Queue>),
    /// A caller's stream, and a queue that stands in for it: see [`Buffer::use_on`].
    Borrowed(Handle, Arc<Queue>),
    Graph(Mutex<Recording>),
}

impl Stream {
    /// The most workspace that a stream keeps for the one-call forms.
    pub(crate) const SCRATCH_BYTES: usize = 32 << 20;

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
        Self { device: device.clone(), target, scratch: Mutex::default() }
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits until all that is queued has run.
    pub fn synchronize(&self) -> Result<()> {
        self.device.backend.synchronize(self.running("wait")?.0)
    }

    /// A new row-major tensor of zeros.
    pub fn zeros<T: Element>(&self, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        self.zeros_of(T::DTYPE, shape)
    }

    /// As [`zeros`](Self::zeros), for a type that is known only at run time.
    pub fn zeros_of(&self, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let desc = TensorDesc::new(dtype, shape)?;
        Ok(Tensor::new(Buffer::new(self.running("allocate")?.1, desc.bytes())?, desc))
    }

    /// A new buffer of zeros, and a view in it with the strides of `desc`, whose first element is
    /// `offset` elements past a multiple of 256 bytes. Some bytes lie before and after the view.
    pub(crate) fn zeros_at(&self, desc: &TensorDesc, offset: usize) -> Result<(Tensor, Tensor)> {
        let (guard, span) = (256 / desc.dtype().bytes(), desc.span());
        let first = guard + (-span.start as usize).next_multiple_of(guard) + offset;
        let whole = self.zeros_of(desc.dtype(), [first + span.end as usize + guard])?;
        whole.strided(desc.shape(), desc.strides(), first).map(|view| (whole, view))
    }

    /// A new row-major tensor with the elements of any array. It returns once they are copied.
    pub fn upload<'a, T: Element, D: Dimension>(
        &self,
        array: impl AsArray<'a, T, D>,
    ) -> Result<Tensor> {
        let array = array.into();
        let mut gathered = Vec::new();
        if !array.is_standard_layout() {
            gathered = host_zeros(array.len())?;
            gathered.iter_mut().zip(&array).for_each(|(to, from)| *to = *from);
        }
        let elements = array.as_slice().unwrap_or(&gathered);
        self.upload_bytes(T::DTYPE, array.shape(), bytemuck::cast_slice(elements))
    }

    /// As [`upload`](Self::upload), from the little-endian bytes of row-major elements.
    pub fn upload_bytes(
        &self,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        bytes: &[u8],
    ) -> Result<Tensor> {
        Error::check_shape("bytes", &[TensorDesc::new(dtype, &shape)?.bytes()], &[bytes.len()])?;
        let ((_, queue), tensor) = (self.running("upload")?, self.zeros_of(dtype, shape)?);
        if !bytes.is_empty() {
            queue.backend.write(queue.handle, tensor.address(), bytes)?;
        }
        Ok(tensor)
    }

    /// The elements of any view, once the work before has run.
    pub fn download<T: Element>(&self, tensor: &Tensor) -> Result<ArrayD<T>> {
        Error::check_type("downloaded tensor", T::DTYPE, tensor.dtype())?;
        let mut elements = host_zeros(tensor.desc().len())?;
        self.read(tensor, bytemuck::cast_slice_mut(&mut elements))?;
        Ok(ArrayD::from_shape_vec(tensor.shape(), elements).expect("one element for each index"))
    }

    /// As [`download`](Self::download), as the little-endian bytes of row-major elements.
    pub fn download_bytes(&self, tensor: &Tensor) -> Result<Vec<u8>> {
        let mut bytes = host_zeros(tensor.desc().bytes())?;
        self.read(tensor, &mut bytes)?;
        Ok(bytes)
    }

    fn read(&self, tensor: &Tensor, bytes: &mut [u8]) -> Result<()> {
        let (stream, queue) = self.running("download")?;
        self.owns("tensor", &tensor.buffer().backend)?;
        if bytes.is_empty() {
            Ok(())
        } else if tensor.desc().is_row_major() {
            let read = || queue.backend.read(stream, tensor.address(), bytes);
            Buffer::use_on((stream, queue), &mut [tensor.buffer()], read)
        } else {
            let mut packed = self.zeros_of(tensor.dtype(), tensor.shape())?;
            self.copy(tensor, &mut packed)?;
            self.read(&packed, bytes)
        }
    }

    /// Calls `work` with at least `bytes` of workspace.
    pub(crate) fn with_scratch(
        &self,
        bytes: usize,
        work: impl FnOnce(&Tensor) -> Result<()>,
    ) -> Result<()> {
        let Target::Borrowed(stream, _) = self.target else { return work(&self.scratch(bytes)?) };
        // Memory in the order of a caller's stream is right on every thread, and in a capture.
        let backend = &self.device.backend;
        let address = backend.allocate_dirty(stream, bytes)?;
        // SAFETY: it is freed in the same order, after the work.
        let scratch = unsafe { self.device.borrow_memory(address, DType::U8, bytes) };
        let result = scratch.and_then(|scratch| work(&scratch));
        backend.free(stream, address, bytes);
        result
    }

    /// The stream's own workspace, grown to `bytes`. Threads may share it, because a call holds its
    /// buffers until all its launches are queued.
    fn scratch(&self, bytes: usize) -> Result<Tensor> {
        let mut scratch = self.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(enough) = scratch.as_ref().filter(|scratch| scratch.desc().len() >= bytes) {
            return Ok(enough.clone());
        }
        let shape = [bytes.next_power_of_two()];
        let grown = match self.target {
            Target::Graph(_) => self.device.stream()?.zeros::<u8>(shape),
            _ => self.zeros::<u8>(shape),
        };
        Ok(scratch.insert(grown?).clone())
    }

    /// Queues `launches` on `tensors`, which are in the order of a [`Binding`].
    pub(crate) fn enqueue(
        &self,
        launches: &[Loaded],
        tensors: &[Option<&Tensor>],
        is_written: impl Fn(usize) -> bool,
        scaling: Scaling,
    ) -> Result<()> {
        let mut binding = Binding { operands: ArrayVec::new(), scaling };
        for (place, tensor) in tensors.iter().enumerate() {
            let operand = tensor.map(|tensor| tensor.operand(is_written(place)));
            binding.operands.push(operand.transpose()?.unwrap_or_default());
        }
        let mut buffers: ArrayVec<_, MOST_OPERANDS> =
            tensors.iter().flatten().map(|tensor| tensor.buffer()).collect();
        if let Target::Graph(recording) = &self.target {
            let mut recording = recording.lock().unwrap_or_else(PoisonError::into_inner);
            recording.add(launches, &binding, &buffers);
            return Ok(());
        }
        let (stream, queue) = self.queue("launch")?;
        Buffer::use_on((stream, queue), &mut buffers, || {
            launches.iter().try_for_each(|one| queue.backend.launch(stream, one, &binding))
        })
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
            Target::Borrowed(stream, _) if self.device.backend.is_capturing(stream)? => {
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

/// Host memory whose size comes from the user, so that too much is an error and not an abort.
pub(crate) fn host_zeros<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::OutOfMemory { device: "the host".into(), bytes })
}
