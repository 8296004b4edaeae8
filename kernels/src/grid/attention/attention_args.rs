//! The arguments that attention's kernels share.

use super::kv_sequence::Sequences;
use super::query_order::QueryOrder;
use crate::layout::{Divisor, I32};

/// The most rows of queries, and the most keys, in a sequence. Twice this fits an `i32`.
pub const LONGEST: i32 = 1_000_000_000;

/// A tensor of `[batch, head, position, column]`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct HeadTensor {
    /// Of its first element, or 0 if it is left out.
    pub address: u64,
    /// In bytes.
    pub strides: [i64; 4],
}

impl HeadTensor {
    #[inline]
    pub(super) fn is_given(&self) -> bool {
        self.address != 0
    }

    /// The address of an element, which need not be in bounds.
    #[inline]
    pub(super) fn at(&self, index: [i32; 4]) -> u64 {
        let past = |axis: usize| i64::from(index[axis]).wrapping_mul(self.strides[axis]);
        (0..4).fold(self.address, |address, axis| address.wrapping_add_signed(past(axis)))
    }
}

/// What turns the product of a query and a key into a score.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scoring {
    /// The additive mask, whose columns are the keys. Kernels that use the matrix cores need them contiguous.
    pub mask: HeadTensor,
    /// ALiBi's slope for each batch and head, in f32.
    pub slopes: HeadTensor,
    /// How many keys a query sees before its own position, and how many after.
    pub window: [i32; 2],
    /// Whether a score is the product times a positive scale, and no more.
    pub is_plain: bool,
    /// For one that is not: the scale, over the soft cap if there is one.
    pub scale: f32,
    /// 0 for none.
    pub softcap: f32,
    /// What is left to multiply a score by, to make it an exponent of 2: the scale times log2(e) if it is
    /// plain, and otherwise 1.
    pub factor: f32,
}

/// Where the results go.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Results {
    pub output: HeadTensor,
    /// The log-sum-exp of each row's scores, in f32.
    pub lse: HeadTensor,
    /// If the keys are split, a block writes here instead. A row is [`STATISTICS`] f32 that start with its
    /// maximum and its sum, and then its accumulator.
    pub partials: HeadTensor,
    /// The bytes from one split's partial results to the next one's.
    pub split_stride: i64,
    /// The size of a head of V and of the output.
    pub columns: i32,
}

/// The f32 before the accumulator in a row of partial results: one vector.
pub const STATISTICS: usize = 4;

/// One attention.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AttentionArgs {
    pub q: HeadTensor,
    pub k: HeadTensor,
    pub v: HeadTensor,
    /// The size of a head of Q and K.
    pub head_size: i32,
    /// The query heads of each KV head.
    pub group: Divisor<I32>,
    /// The heads that share a tile: 1, or a whole group. Their rows alternate.
    pub packed_heads: Divisor<I32>,
    pub order: QueryOrder,
    pub sequences: Sequences,
    pub scoring: Scoring,
    pub results: Results,
}
