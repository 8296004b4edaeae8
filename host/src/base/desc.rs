//! What a plan needs to know of a tensor.

use std::fmt;
use std::ops::Range;

use arrayvec::ArrayVec;
use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::layout::MAX_RANK;

use crate::base::{DType, Error, Result};

/// Sizes and spans in bytes stay under this, which leaves room for sums of them in an `i64`.
pub const SIZE_LIMIT: u128 = 1 << 62;

/// A tensor's type, shape, strides and alignment, without its memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorDesc {
    dtype: DType,
    shape: ArrayVec<usize, MAX_RANK>,
    strides: ArrayVec<isize, MAX_RANK>,
    alignment: usize,
}

impl TensorDesc {
    /// Row-major and fully aligned, as a new tensor is. The rank is at most 8.
    #[inline]
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        let rank_error = |_| Error::Rank { rank: shape.len(), limit: MAX_RANK };
        let shape = ArrayVec::try_from(shape).map_err(rank_error)?;
        let mut strides: ArrayVec<_, _> = shape.iter().map(|_| 0).collect();
        let mut size = 1;
        for (stride, &length) in strides.iter_mut().zip(&shape).rev() {
            *stride = size as isize;
            size *= length.max(1) as u128;
            if size >= SIZE_LIMIT / dtype.bytes() as u128 {
                return Err(Error::TooLarge { what: format!("shape {shape:?}") });
            }
        }
        Ok(Self { dtype, shape, strides, alignment: SECTOR_BYTES })
    }

    /// With these strides, in elements. They may be negative, and 0 broadcasts an input.
    #[inline]
    pub fn with_strides(mut self, strides: impl AsRef<[isize]>) -> Result<Self> {
        let strides = strides.as_ref();
        if strides.len() != self.shape.len() {
            let found = strides.iter().map(|&stride| stride as i128);
            return Err(self.refuse("the stride list", found, "each axis has one stride"));
        }
        self.strides.copy_from_slice(strides);
        let reach =
            |(length, stride): (i64, i64)| (length - 1) as u128 * u128::from(stride.unsigned_abs());
        let span: u128 = if self.is_empty() { 0 } else { self.axes().map(reach).sum() };
        if span >= SIZE_LIMIT / self.dtype.bytes() as u128 {
            return Err(Error::TooLarge { what: format!("the span of {self}") });
        }
        Ok(self)
    }

    /// With a first element whose address is only known to be a multiple of `bytes`.
    #[must_use]
    #[inline]
    pub fn with_alignment(self, bytes: usize) -> Self {
        let alignment = 1 << (bytes | SECTOR_BYTES).trailing_zeros();
        Self { alignment: alignment.max(self.dtype.bytes()), ..self }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The stride of each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The power of two, as far as kernels care, that divides the first element's address.
    pub fn alignment(&self) -> usize {
        self.alignment
    }

    /// How far into a sector a tensor starts that has this alignment and no more.
    pub(crate) fn bytes_into_sector(&self) -> usize {
        self.alignment % SECTOR_BYTES
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// With axis `order[i]` as axis `i`.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        if order.len() != self.shape.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            let found = order.iter().map(|&axis| axis as i128);
            return Err(self.refuse(
                "the permutation",
                found,
                "it must name each axis once, from 0",
            ));
        }
        let shape = order.iter().map(|&axis| self.shape[axis]).collect();
        let strides = order.iter().map(|&axis| self.strides[axis]).collect();
        Ok(Self { shape, strides, ..*self })
    }

    pub(crate) fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut own = self.shape.iter().rev().zip(shape.iter().rev());
        shape.len() >= self.shape.len() && own.all(|(&own, &new)| own == new || own == 1)
    }

    /// With axes of length 1 repeated, and leading axes added, to reach `shape`.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if !self.broadcasts_to(shape) {
            let found = shape.iter().map(|&length| length as i128);
            return Err(self.refuse("the broadcast", found, "only axes of length 1 can grow"));
        }
        let mut strides = vec![0; shape.len() - self.shape.len()];
        strides.extend(self.axes().map(|(_, stride)| stride as isize));
        Ok(Self::new(self.dtype, shape)?.with_strides(strides)?.with_alignment(self.alignment))
    }

    /// With its elements, in row-major order, in another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let mut new = Self::new(self.dtype, shape)?.with_alignment(self.alignment);
        let refuse = |rule| self.refuse("the new shape", shape.iter().map(|&n| n as i128), rule);
        if new.len() != self.len() {
            return Err(refuse("a reshape keeps the number of elements"));
        } else if self.is_row_major() {
            return Ok(new);
        }
        // From the fastest on, each new axis takes its length from the front of a run of old axes
        // whose strides nest. `left` is the length of what remains of that run.
        let mut old = self.axes().rev().filter(|&(length, _)| length > 1);
        let (mut left, mut stride) = (1, 1);
        for (&length, new_stride) in shape.iter().zip(&mut new.strides).rev() {
            let length = length as i64;
            while left % length != 0 {
                let (next_length, next_stride) = old.next().expect("there are as many elements");
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left {
                    return Err(refuse(
                        "a reshape cannot merge axes whose strides do not nest; copy the view first",
                    ));
                }
                left *= next_length;
            }
            *new_stride = stride as isize;
            (left, stride) = (left / length, stride * length);
        }
        Ok(new)
    }

    /// The size of its elements when packed.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.bytes()
    }

    /// Each axis's length and stride. A stride that never matters is 0.
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> + Clone {
        let empty = self.is_empty();
        self.shape.iter().zip(&self.strides).map(move |(&length, &stride)| {
            (length as i64, if length > 1 && !empty { stride as i64 } else { 0 })
        })
    }

    /// The offsets of its lowest element and past its highest, in elements from its first.
    pub fn span(&self) -> Range<i64> {
        if self.is_empty() {
            return 0..0;
        }
        let reaches = self.axes().map(|(length, stride)| (length - 1) * stride);
        reaches.fold(0..1, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }

    pub(crate) fn is_row_major(&self) -> bool {
        let next =
            |size, (length, stride)| (length == 1 || stride == size).then_some(size * length);
        self.is_empty() || self.axes().rev().try_fold(1, next).is_some()
    }

    /// Whether a plan made for `self` can run on `other`.
    pub(crate) fn admits(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && self.axes().eq(other.axes())
            && (self.alignment <= other.alignment || self.is_empty())
    }

    pub(crate) fn refuse(
        &self,
        what: &'static str,
        found: impl IntoIterator<Item = i128>,
        rule: &'static str,
    ) -> Error {
        Error::View { what, found: found.into_iter().collect(), shape: self.shape.to_vec(), rule }
    }
}

impl fmt::Display for TensorDesc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dtype, shape, strides, alignment } = self;
        write!(f, "{dtype} {shape:?} with strides {strides:?}, aligned to {alignment} bytes")
    }
}
