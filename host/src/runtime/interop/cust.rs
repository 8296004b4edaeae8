//! cust's streams and buffers.

use bytemuck::Pod;
use cust::memory::{DeviceCopy, DeviceSlice};
use cust::stream::Stream;

use super::{BorrowedStream, Scope};
use crate::base::{DType, Element, Result};
use crate::runtime::backend::Handle;
use crate::runtime::{Device, Tensor, driver};

impl<'s> BorrowedStream<&'s Stream> {
    /// Queues work on a stream of cust's, in that stream's context.
    ///
    /// ```no_run
    /// use cust::prelude::*;
    /// use tilekit::interop::BorrowedStream;
    ///
    /// let _context = cust::quick_init()?;
    /// let theirs = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    /// let source = DeviceBuffer::from_slice(&[1.0f32, 2.0, 3.0, 4.0])?;
    /// let mut transposed = DeviceBuffer::from_slice(&[0i32; 4])?;
    ///
    /// let stream = BorrowedStream::from_cust(&theirs)?;
    /// stream.scope(|scope| {
    ///     let source = scope.input(&source)?.reshape([2, 2])?.permute([1, 0])?;
    ///     stream.copy(&source, &mut scope.output(&mut transposed)?.reshape([2, 2])?)
    /// })?;
    /// theirs.synchronize()?;
    /// assert_eq!(transposed.as_host_vec()?, [1, 3, 2, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_cust(lender: &'s Stream) -> Result<Self> {
        let handle = lender.as_inner();
        // SAFETY: the stream is borrowed for `'s`. A primary context is retained, and one of cust's
        // legacy contexts must outlive its streams, here as in cust itself.
        let stream = unsafe {
            let device = Device::in_context(driver::context_of(Handle(handle.addr()))?, ())?;
            device.borrow_stream(handle.cast())?
        };
        Ok(Self { stream, lender })
    }
}

/// cust tracks no uses, so order other streams with this one as you would for its own launches.
impl<'a> Scope<'a, &Stream> {
    /// A buffer or a slice, as a tensor of rank 1 that cannot be written.
    pub fn input<T: Element + DeviceCopy>(&mut self, slice: &'a DeviceSlice<T>) -> Result<Tensor> {
        self.input_as(T::DTYPE, slice)
    }

    /// A buffer or a slice, as a tensor of rank 1.
    pub fn output<T: Element + DeviceCopy>(
        &mut self,
        slice: &'a mut DeviceSlice<T>,
    ) -> Result<Tensor> {
        self.output_as(T::DTYPE, slice)
    }

    /// As [`input`](Self::input), with its bytes as elements of `dtype`. cust cannot hold this
    /// crate's f16 and bf16, so keep those as `u16`.
    pub fn input_as<T: Pod + DeviceCopy>(
        &mut self,
        dtype: DType,
        slice: &'a DeviceSlice<T>,
    ) -> Result<Tensor> {
        self.lend_slice(dtype, slice, false)
    }

    /// As [`output`](Self::output), with its bytes as elements of `dtype`.
    pub fn output_as<T: Pod + DeviceCopy>(
        &mut self,
        dtype: DType,
        slice: &'a mut DeviceSlice<T>,
    ) -> Result<Tensor> {
        self.lend_slice(dtype, slice, true)
    }

    fn lend_slice<T: DeviceCopy>(
        &mut self,
        dtype: DType,
        slice: &'a DeviceSlice<T>,
        is_writable: bool,
    ) -> Result<Tensor> {
        let length = slice.len() * size_of::<T>() / dtype.bytes();
        // SAFETY: it is borrowed for `'a`, and dropping a buffer waits for the work on it.
        unsafe { self.lend((slice.as_device_ptr().as_raw(), ()), dtype, length, is_writable) }
    }
}
