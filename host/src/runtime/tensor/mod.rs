//! Tensors on a device, and views of them.

mod buffer;
pub(crate) mod overlap;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use buffer::{Buffer, Ownership};

use crate::base::{DType, Error, Result, TensorDesc};
use crate::runtime::backend::Region;

/// A strided view of a buffer on a device.
///
/// Views and clones share the buffer, which is freed after the last of them is dropped and the work
/// queued on it has run. An operation refuses an output that overlaps itself or an input.
#[derive(Clone)]
pub struct Tensor {
    buffer: Arc<Buffer>,
    /// From the start of the buffer to the first element, in elements.
    offset: i64,
    desc: TensorDesc,
}

impl Tensor {
    pub(crate) fn new(buffer: Arc<Buffer>, desc: TensorDesc) -> Self {
        Self { buffer, offset: 0, desc }
    }

    /// What a plan needs to know of it.
    pub fn desc(&self) -> &TensorDesc {
        &self.desc
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.desc.dtype()
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.desc.shape()
    }

    /// How far its first element is from the start of its buffer, in elements, as
    /// [`strided`](Self::strided) takes it. It is 0 for an empty view.
    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    /// Any view of the same buffer. `offset` counts elements from the buffer's start.
    #[inline]
    pub fn strided(
        &self,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
        offset: usize,
    ) -> Result<Self> {
        self.view(TensorDesc::new(self.dtype(), shape)?.with_strides(strides)?, offset as i128)
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.view(self.desc.permuted(order.as_ref())?, self.offset.into())
    }

    /// The view of `range` along `axis`.
    pub fn slice(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let (length, stride) = self.axis(axis)?;
        if range.start > range.end || range.end > length as usize {
            let found = [range.start as i128, range.end as i128];
            return Err(self.desc.refuse("the range", found, "it must lie within its axis"));
        }
        let mut shape = self.shape().to_vec();
        shape[axis] = range.len();
        self.moved(&shape, self.desc.strides(), range.start as i128 * i128::from(stride))
    }

    /// The view with `axis` reversed.
    pub fn flip(&self, axis: usize) -> Result<Self> {
        let (length, stride) = self.axis(axis)?;
        let mut strides = self.desc.strides().to_vec();
        strides[axis] = -stride as isize;
        self.moved(self.shape(), &strides, ((length - 1) * stride).into())
    }

    /// The view that repeats axes of length 1, and adds leading axes, to reach `shape`.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.view(self.desc.broadcast(shape.as_ref())?, self.offset.into())
    }

    /// The view of the same elements, in row-major order, in another shape. It never copies: as with
    /// PyTorch's `view`, any axis can be split, and axes can be merged where their strides nest.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.view(self.desc.reshaped(shape.as_ref())?, self.offset.into())
    }

    /// The same bits as another type of the same size. The fp8 types can be borrowed so, as `u8`.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        if dtype.bytes() != self.dtype().bytes() {
            return Err(Error::Reinterpret { from: self.dtype(), to: dtype });
        }
        let desc = TensorDesc::new(dtype, self.shape())?.with_strides(self.desc.strides())?;
        self.view(desc, self.offset.into())
    }

    /// Where its first element is on the device, for the arguments of a
    /// [`Function`](crate::Function).
    pub fn address(&self) -> u64 {
        self.address_of(0)
    }

    fn axis(&self, axis: usize) -> Result<(i64, i64)> {
        let missing = || self.desc.refuse("the axis", [axis as i128], "axes count from 0");
        self.desc.axes().nth(axis).ok_or_else(missing)
    }

    /// A view that starts `distance` elements from this one.
    fn moved(&self, shape: &[usize], strides: &[isize], distance: i128) -> Result<Self> {
        let desc = TensorDesc::new(self.dtype(), shape)?.with_strides(strides)?;
        self.view(desc, i128::from(self.offset) + distance)
    }

    #[inline]
    fn view(&self, desc: TensorDesc, offset: i128) -> Result<Self> {
        let (span, size) = (desc.span(), self.dtype().bytes());
        let offset = if desc.is_empty() { 0 } else { offset };
        let (first, last) = (offset + i128::from(span.start), offset + i128::from(span.end) - 1);
        let length = self.buffer.bytes / size;
        if first < 0 || last >= length as i128 {
            return Err(Error::OutOfBounds { first, last, length });
        }
        let desc = desc.with_alignment(self.buffer.address as usize + offset as usize * size);
        Ok(Self { buffer: self.buffer.clone(), offset: offset as i64, desc })
    }

    pub(crate) fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    fn address_of(&self, offset: i64) -> u64 {
        self.buffer.address + (self.offset + offset) as u64 * self.dtype().bytes() as u64
    }

    /// From its lowest byte to past its highest.
    fn span(&self) -> Range<u64> {
        let span = self.desc.span();
        self.address_of(span.start)..self.address_of(span.end)
    }

    pub(crate) fn region(&self, writable: bool) -> Result<Region> {
        if writable && !self.buffer.is_writable {
            return Err(Error::Loan { problem: "was lent only for reading" });
        }
        Ok(Region { span: self.span(), writable })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at offset {}", self.desc, self.offset)
    }
}
