//! Borrowing by handle and by address.

use std::ffi::c_void;

use crate::base::{DType, Error, Result, TensorDesc};
use crate::runtime::backend::Handle;
use crate::runtime::tensor::{Buffer, Ownership};
use crate::runtime::{Device, Selector, Stream, Tensor, driver};

impl Device {
    /// The GPU of a `CUcontext`. A primary context is retained, and gives what [`open`](Self::open)
    /// does. The context is never destroyed, and is current only during each call.
    ///
    /// # Safety
    /// `context` is live. Unless it is primary, it outlives all that is made from this device.
    pub unsafe fn borrow_cuda_context(context: *mut c_void) -> Result<Self> {
        // SAFETY: by the caller.
        unsafe { Self::in_context(Handle(context.addr()), ()) }
    }

    /// # Safety
    /// As above, where `keeper` is dropped last of all.
    pub(super) unsafe fn in_context(
        context: Handle,
        keeper: impl Send + Sync + 'static,
    ) -> Result<Self> {
        // SAFETY: by the caller.
        let (backend, number) = unsafe { driver::borrow(context, Box::new(keeper)) }?;
        Ok(Self::new(backend, Selector::Cuda(number)))
    }

    /// A stream that queues its work on a `CUstream` or a `hipStream_t`, and never destroys it.
    /// Null and 1 are the legacy default stream, and 2 is the per-thread one. The emulator ignores
    /// the handle.
    ///
    /// NVIDIA's driver 580 can deadlock when a thread exits that has used tilekit's own tensors on the
    /// per-thread stream. Keep such threads alive, or set `TILEKIT_POOL=0`.
    ///
    /// # Safety
    /// `stream` belongs to this device's context, and outlives the result. A graph that is captured
    /// from it runs only while the tensors that it uses are alive and no other work has them.
    pub unsafe fn borrow_stream(&self, stream: *mut c_void) -> Result<Stream> {
        Stream::borrowing(self, Handle(stream.addr()))
    }

    /// The `length` elements at `address` as a tensor of rank 1, which is never freed. Take views
    /// of it with [`Tensor::reshape`] or [`Tensor::strided`]. The emulator's addresses are the
    /// host's.
    ///
    /// # Safety
    /// The memory is this device's, and stays allocated until the work that is queued on it has
    /// run. The caller orders that work with the memory's other uses.
    pub unsafe fn borrow_memory(
        &self,
        address: u64,
        dtype: DType,
        length: usize,
    ) -> Result<Tensor> {
        self.adopt(address, dtype, length, true, Ownership::Raw)
    }

    pub(super) fn adopt(
        &self,
        address: u64,
        dtype: DType,
        length: usize,
        is_writable: bool,
        ownership: Ownership,
    ) -> Result<Tensor> {
        let desc = TensorDesc::new(dtype, [length])?.with_alignment(address as usize);
        let is_usable = address != 0
            && address.is_multiple_of(dtype.bytes() as u64)
            && address.checked_add(desc.bytes() as u64).is_some();
        if !is_usable && length > 0 {
            return Err(Error::Address { address, dtype, length });
        }
        let buffer = Buffer::at(&self.backend, (address, desc.bytes()), is_writable, ownership);
        Ok(Tensor::new(buffer, desc))
    }
}
