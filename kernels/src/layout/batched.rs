//! Many tensors of one arrangement.

/// Which member of a [`Batched`]: three batch axes, and the split of a split-K.
pub type Batch = [i64; 4];

/// Evenly spaced tensors. The distances between them are always 64 bits wide, so only the size of
/// one member decides the index width.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Batched<D> {
    /// In bytes.
    pub strides: Batch,
    /// The descriptor of each member.
    pub member: D,
}

impl<D> Batched<D> {
    /// The byte at which a member starts.
    #[inline]
    pub fn offset(&self, batch: Batch) -> i64 {
        (0..batch.len()).fold(0, |offset, axis| offset + batch[axis] * self.strides[axis])
    }
}
