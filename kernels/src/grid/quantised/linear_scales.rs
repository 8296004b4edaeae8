//! The scales of the 8-bit operands of [`linear_tma`](super::linear_tma), as one consumer thread needs them.

use core::array::from_fn;

use super::linear_args::{LinearArgs, SCALE_BLOCK, ScaleKind};
use crate::arch::Gpu;
use crate::element::Float;
use crate::layout::{I32, Index};

/// Those of a thread's two rows, and those of its first 128 columns and of the next.
pub type Factors = [[f32; 2]; 2];

/// Those of a thread's part of a work tile.
pub struct Scales<'a, G, T> {
    pub gpu: G,
    pub layer: &'a LinearArgs<T, I32>,
    pub group: i32,
    /// The thread's first row and column.
    pub corner: [i32; 2],
    /// The columns of the tile.
    pub width: usize,
}

impl<G: Gpu, T: Float<Sum = f32>> Scales<'_, G, T> {
    /// Starts bringing them into L2, from that `block` of K on. Each load would otherwise wait for DRAM.
    #[inline]
    pub fn prefetch(&self, block: i32) {
        let (lane, [row, column]) = (self.gpu.thread() as i32 % 32, self.corner);
        let (column, block) = match self.layer.scale_kind {
            ScaleKind::None => return,
            ScaleKind::Rows => (column - lane % 4 * 2 + lane * (self.width / 32) as i32, 0),
            // The four lanes of a row each take a cache line.
            ScaleKind::Blocks => (self.column_block(lane as usize / 4), block + lane % 4 * 32),
        };
        let prefetch = |ab: usize, row| {
            self.layer.scales[ab].warm(self.gpu, [self.group, row, block].map(|at| at as usize));
        };
        prefetch(0, row);
        prefetch(0, row + 8);
        prefetch(1, column);
    }

    /// All but those of single columns, for one `block` of K.
    #[inline]
    pub fn factors(&self, block: i32) -> Factors {
        match self.layer.scale_kind {
            ScaleKind::None => [[1.0; 2]; 2],
            ScaleKind::Rows if self.has_columns() => [self.of_rows(0), [1.0; 2]],
            ScaleKind::Rows => [self.of_rows(0), [self.get(1, 0, 0); 2]],
            ScaleKind::Blocks => self.of_blocks(block),
        }
    }

    /// The same, if they are of blocks.
    #[inline]
    pub fn of_blocks(&self, block: i32) -> Factors {
        [self.of_rows(block), from_fn(|nth| self.get(1, self.column_block(nth), block))]
    }

    /// Multiplies `acc` by those of single columns, if there are any.
    #[inline]
    pub fn scale_columns(&self, acc: &mut [f32]) {
        if self.has_columns() {
            for first in (0..acc.len() / 4).map(|nth| 4 * nth) {
                let both =
                    [0, 1].map(|past| self.get(1, self.corner[1] + 2 * first as i32 + past, 0));
                (0..4).for_each(|i| acc[first + i] *= both[i % 2]);
            }
        }
    }

    #[inline]
    fn has_columns(&self) -> bool {
        let stride = self.layer.scales[1].descriptor().strides[1];
        self.layer.scale_kind == ScaleKind::Rows && stride != I32::ZERO
    }

    #[inline]
    fn of_rows(&self, block: i32) -> [f32; 2] {
        [0, 8].map(|down| self.get(0, self.corner[0] + down, block))
    }

    /// The `nth` block of the tile's columns, going round.
    #[inline]
    fn column_block(&self, nth: usize) -> i32 {
        (self.corner[1] as u32 / SCALE_BLOCK as u32
            + (nth % self.width.div_ceil(SCALE_BLOCK)) as u32) as i32
    }

    #[inline]
    fn get(&self, ab: usize, row: i32, block: i32) -> f32 {
        self.layer.scale(self.gpu, ab, [self.group, row, block])
    }
}
