//! Moving elements between the host and a device, and between devices. A view that is not packed
//! goes through a copy.

mod peer;
mod pinned;

use std::borrow::Cow;

use ndarray::{ArrayD, ArrayView, AsArray, Dimension};

pub use pinned::PinnedBuffer;

use crate::base::host_zeros;
use crate::base::{DType, Element, Error, Result, TensorDesc};
use crate::runtime::backend::Handle;
use crate::runtime::tensor::Buffer;
use crate::runtime::{Stream, Tensor};

impl Stream {
    /// A new row-major tensor with the elements of any array. It returns once they are copied.
    pub fn upload<'a, T: Element, D: Dimension>(
        &self,
        array: impl AsArray<'a, T, D>,
    ) -> Result<Tensor> {
        let array = array.into();
        self.upload_bytes(T::DTYPE, array.shape(), bytemuck::cast_slice(&row_major(&array)?))
    }

    /// As [`upload`](Self::upload), from the little-endian bytes of row-major elements.
    pub fn upload_bytes(
        &self,
        dtype: DType,
        shape: impl AsRef<[usize]>,
        bytes: &[u8],
    ) -> Result<Tensor> {
        Error::check_shape("bytes", &[TensorDesc::new(dtype, &shape)?.bytes()], &[bytes.len()])?;
        let ((_, queue), tensor) = (self.running("upload")?, self.empty_of(dtype, shape)?);
        // Nothing else has the tensor yet, so this need not wait for a borrowed stream.
        if !bytes.is_empty() {
            self.write_and_wait(queue.handle, tensor.address(), bytes)?;
        }
        Ok(tensor)
    }

    /// Overwrites any view with an array of its type and shape, after the work before. It returns
    /// once the elements are copied.
    pub fn upload_into<'a, T: Element, D: Dimension>(
        &self,
        array: impl AsArray<'a, T, D>,
        tensor: &mut Tensor,
    ) -> Result<()> {
        let array = array.into();
        Error::check_type("array", tensor.dtype(), T::DTYPE)?;
        Error::check_shape("array", tensor.shape(), array.shape())?;
        self.upload_bytes_into(bytemuck::cast_slice(&row_major(&array)?), tensor)
    }

    /// As [`upload_into`](Self::upload_into), from the little-endian bytes of row-major elements.
    pub fn upload_bytes_into(&self, bytes: &[u8], tensor: &mut Tensor) -> Result<()> {
        Error::check_shape("bytes", &[tensor.desc().bytes()], &[bytes.len()])?;
        self.write_packed(tensor, |stream, address| self.write_and_wait(stream, address, bytes))
    }

    /// The elements of any view, once the work before has run.
    pub fn download<T: Element>(&self, tensor: &Tensor) -> Result<ArrayD<T>> {
        Error::check_type("downloaded tensor", T::DTYPE, tensor.dtype())?;
        let mut elements = host_zeros(tensor.desc().len())?;
        self.read_and_wait(tensor, bytemuck::cast_slice_mut(&mut elements))?;
        Ok(ArrayD::from_shape_vec(tensor.shape(), elements).expect("one element for each index"))
    }

    /// As [`download`](Self::download), as the little-endian bytes of row-major elements.
    pub fn download_bytes(&self, tensor: &Tensor) -> Result<Vec<u8>> {
        let mut bytes = host_zeros(tensor.desc().bytes())?;
        self.read_and_wait(tensor, &mut bytes)?;
        Ok(bytes)
    }

    fn write_and_wait(&self, stream: Handle, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: they are borrowed until the wait has ended.
        unsafe { self.device().backend.write(stream, address, bytes) }?;
        self.device().backend.synchronize(stream)
    }

    fn read_and_wait(&self, tensor: &Tensor, bytes: &mut [u8]) -> Result<()> {
        self.read_packed(tensor, |stream, address| {
            // SAFETY: they are borrowed until the wait has ended.
            unsafe { self.device().backend.read(stream, address, bytes) }?;
            self.reporting(|| self.device().backend.synchronize(stream))
        })
    }

    /// Unless `tensor` is empty, calls `read` with the stream and the address of its elements in
    /// row-major order.
    pub(super) fn read_packed(
        &self,
        tensor: &Tensor,
        read: impl FnOnce(Handle, u64) -> Result<()>,
    ) -> Result<()> {
        let (stream, queue) = self.running("download")?;
        let packed = self.packed(tensor)?;
        if packed.desc().is_empty() {
            return Ok(());
        }
        Buffer::use_on((stream, queue), &mut [packed.buffer()], || read(stream, packed.address()))
    }

    /// The same for `write`, whose elements end up in `tensor`.
    pub(super) fn write_packed(
        &self,
        tensor: &mut Tensor,
        write: impl FnOnce(Handle, u64) -> Result<()>,
    ) -> Result<()> {
        let (stream, queue) = self.running("upload")?;
        self.fill_packed(tensor.dtype(), tensor, |packed| {
            Buffer::use_on((stream, queue), &mut [packed.buffer()], || {
                write(stream, packed.address())
            })
        })
    }

    /// `tensor` if it is row-major, and otherwise a copy that is.
    pub(super) fn packed<'a>(&self, tensor: &'a Tensor) -> Result<Cow<'a, Tensor>> {
        self.owns("tensor", &tensor.buffer().backend)?;
        if tensor.desc().is_row_major() {
            return Ok(Cow::Borrowed(tensor));
        }
        let mut packed = self.empty_of(tensor.dtype(), tensor.shape())?;
        self.copy(tensor, &mut packed).map(|()| Cow::Owned(packed))
    }

    /// Unless `tensor` is empty, has `fill` write its elements as a row-major tensor of `dtype`:
    /// itself if it is one, and otherwise a new one that is then copied into it.
    pub(super) fn fill_packed(
        &self,
        dtype: DType,
        tensor: &mut Tensor,
        fill: impl FnOnce(&Tensor) -> Result<()>,
    ) -> Result<()> {
        self.owns("tensor", &tensor.buffer().backend)?;
        tensor.region(true)?;
        if tensor.desc().is_empty() {
            Ok(())
        } else if tensor.desc().is_row_major() && tensor.dtype() == dtype {
            fill(tensor)
        } else {
            let packed = self.empty_of(dtype, tensor.shape())?;
            fill(&packed).and_then(|()| self.copy(&packed, tensor))
        }
    }
}

fn row_major<'a, T: Element, D: Dimension>(array: &ArrayView<'a, T, D>) -> Result<Cow<'a, [T]>> {
    if let Some(elements) = array.to_slice() {
        return Ok(elements.into());
    }
    let mut gathered = host_zeros(array.len())?;
    gathered.iter_mut().zip(array).for_each(|(to, from)| *to = *from);
    Ok(gathered.into())
}
