//! cudarc's streams and slices.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice};

use super::{BorrowedStream, Scope};
use crate::base::{Element, Error, Result};
use crate::runtime::backend::Handle;
use crate::runtime::{Device, Tensor};

impl BorrowedStream<Arc<CudaStream>> {
    /// Queues work on a stream of cudarc's, which may be a default one.
    ///
    /// ```no_run
    /// use cudarc::driver::CudaContext;
    /// use tilekit::{Epilogue, interop::BorrowedStream};
    ///
    /// let theirs = CudaContext::new(0)?.new_stream()?;
    /// let a = theirs.clone_htod(&[1.0f32; 6])?;
    /// let mut c = theirs.alloc_zeros::<f32>(4)?;
    ///
    /// let stream = BorrowedStream::from_cudarc(theirs.clone())?;
    /// stream.scope(|scope| {
    ///     let a = scope.input(&a)?.reshape([2, 3])?;
    ///     let mut c = scope.output(&mut c)?.reshape([2, 2])?;
    ///     stream.gemm(&a, &a.permute([1, 0])?, &mut c, &Epilogue::new())
    /// })?;
    /// assert_eq!(theirs.clone_dtoh(&c)?, [3.0; 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_cudarc(lender: Arc<CudaStream>) -> Result<Self> {
        let context = lender.context();
        // SAFETY: the device keeps the context alive, and the result keeps the stream.
        let stream = unsafe {
            let device = Device::in_context(Handle(context.cu_ctx().addr()), context.clone())?;
            device.borrow_stream(lender.cu_stream().cast())?
        };
        Ok(Self { stream, lender })
    }
}

/// The stream waits for a slice's earlier uses as cudarc tracks them. Its guard is held until the
/// scope ends, so later uses wait for the work that is queued.
impl<'a> Scope<'a, Arc<CudaStream>> {
    /// A slice or a view, as a tensor of rank 1 that cannot be written.
    pub fn input<T: Element>(&mut self, slice: &'a impl DevicePtr<T>) -> Result<Tensor> {
        let (length, stream) = (self.length(slice)?, self.stream);
        // SAFETY: it is borrowed for `'a`, and the guard orders what follows.
        unsafe { self.lend(slice.device_ptr(&stream.lender), T::DTYPE, length, false) }
    }

    /// A slice or a view, as a tensor of rank 1.
    pub fn output<T: Element>(&mut self, slice: &'a mut impl DevicePtrMut<T>) -> Result<Tensor> {
        let (length, stream) = (self.length(slice)?, self.stream);
        // SAFETY: as in `input`.
        unsafe { self.lend(slice.device_ptr_mut(&stream.lender), T::DTYPE, length, true) }
    }

    fn length<T>(&self, slice: &impl DeviceSlice<T>) -> Result<usize> {
        let is_ours = slice.stream().context().cu_ctx() == self.stream.lender.context().cu_ctx();
        is_ours.then(|| slice.len()).ok_or(Error::WrongDevice { what: "slice" })
    }
}
