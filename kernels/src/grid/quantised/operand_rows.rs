//! An operand of a kernel that loads it without TMA.

/// Evenly spaced rows in global memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RowsOf {
    pub address: u64,
    /// The bytes from one group's rows to the next one's, and from one row to the next.
    pub group_stride: i64,
    pub stride: i64,
    pub count: i32,
}

impl RowsOf {
    /// The address of one, which need not be in bounds.
    #[inline]
    pub(super) fn row(&self, nth: u32) -> u64 {
        self.address.wrapping_add_signed(i64::from(nth).wrapping_mul(self.stride))
    }

    #[inline]
    pub(super) fn between(&self, first: i32, end: i32) -> Self {
        Self { address: self.row(first as u32), count: end - first, ..*self }
    }

    /// Those of a `group`, from its `first` on.
    #[inline]
    pub(super) fn of_group(&self, group: i32, first: i32) -> Self {
        let address = self.address.wrapping_add_signed(i64::from(group) * self.group_stride);
        Self { address, ..*self }.between(first, self.count)
    }
}
