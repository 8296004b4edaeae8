//! Indices that a kernel reads one at a time.

use crate::arch::{Access, Gpu, Space};
use crate::element::DType;

/// A matrix of indices, or a list as its one column.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IndexTable {
    /// Of its first element, or 0 if it is left out.
    pub address: u64,
    /// In bytes.
    pub strides: [i64; 2],
    /// u8, u32, i32 or i64.
    pub dtype: DType,
}

impl IndexTable {
    #[inline]
    pub(crate) fn is_given(&self) -> bool {
        self.address != 0
    }

    #[inline]
    pub(crate) fn at(&self, row: i32, column: i32) -> u64 {
        let past = i64::from(row).wrapping_mul(self.strides[0]);
        self.address
            .wrapping_add_signed(past.wrapping_add(i64::from(column).wrapping_mul(self.strides[1])))
    }

    /// An element that is in bounds.
    #[inline]
    #[track_caller]
    pub(crate) fn read(&self, gpu: impl Gpu, row: i32, column: i32) -> i64 {
        let address = self.at(row, column);
        // SAFETY: by the caller and the launch.
        let load = |bytes| unsafe {
            gpu.load(Access { space: Space::Output, address, bytes, wanted: true })
        };
        match self.dtype {
            DType::U32 => load(4)[0].into(),
            DType::I32 => (load(4)[0] as i32).into(),
            DType::U8 => load(1)[0].into(),
            _ => {
                let [low, high, ..] = load(8);
                i64::from(high as i32) << 32 | i64::from(low)
            }
        }
    }
}
