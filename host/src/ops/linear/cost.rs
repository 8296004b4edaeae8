//! The time of a linear layer, in microseconds. The rates follow from an H100's datasheet and from the kernels' instructions, and
//! are not fitted.

use tilekit_kernels::layout::KTile;

use super::*;
use crate::base::Arch;
use crate::ops::quantised::{LAUNCH, moving};
use crate::plan::Card;

/// An SM's 16-bit products in a microsecond, by `wgmma`.
const PRODUCTS: f64 = 2.9e6;
/// The bytes that an SM gets from L2 in that time.
const L2_BYTES: f64 = 8e4;
/// What a step of `linear_mma` waits for memory.
const LATENCY: f64 = 1.0;

impl LinearProblem {
    /// The groups that have rows, at most.
    fn active_groups(&self) -> usize {
        self.groups.clamp(1, self.size[0].max(1))
    }

    /// The rows of tiles of that `height`. A group's last one is expected to be half empty.
    fn row_tiles(&self, height: usize) -> f64 {
        let (rows, groups) = (self.size[0] as f64, self.active_groups() as f64);
        match self.sizes {
            Some(_) => {
                groups * (rows / groups / height as f64 + 0.5 - 0.5 / height as f64).max(1.0)
            }
            None => (rows / height as f64).ceil(),
        }
    }

    /// With `work` on the SMs beside the reading of `weights` bytes. The lesser hides behind the greater, but for its ends.
    fn beside_memory(&self, work: f64, weights: usize, card: &Card) -> f64 {
        let bytes = weights / self.groups.max(1) * self.active_groups()
            + self.x.desc.bytes()
            + self.y.desc.bytes();
        LAUNCH + work.max(moving(bytes, card)) + 0.1 * work.min(moving(bytes, card))
    }

    /// For `linear_tma` on elements of that `size`, with the `tile` of a block and the shape of a `cluster`.
    pub(super) fn on_tma(
        &self,
        size: usize,
        tile: [usize; 2],
        cluster: [usize; 2],
        card: &Card,
    ) -> f64 {
        let [_, n, k] = self.size;
        let blocks = self.row_tiles(tile[0] * cluster[0])
            * (n.div_ceil(tile[1] * cluster[1]) * cluster[0] * cluster[1]) as f64;
        let area = (tile[0] * tile[1]) as f64;
        // A lone warpgroup leaves the tensor cores idle between its instructions.
        let multiplying = area * 64.0 / PRODUCTS * if tile[0] == 64 { 1.5 } else { 1.0 };
        let loading =
            ((tile[0] / cluster[1] + tile[1] / cluster[0]) * KTile::ROW_BYTES) as f64 / L2_BYTES;
        let each = (k * size).div_ceil(KTile::ROW_BYTES) as f64
            * (multiplying.max(loading) + 0.1 * loading)
            + 0.5
            + area / 3e4;
        self.beside_memory(
            (blocks / card.multiprocessors as f64).ceil() * each,
            self.groups * n * k * size,
            card,
        )
    }

    /// For `linear_mma` with that many `splits`. `is_general` says that the instance takes any format.
    pub(super) fn on_mma(
        &self,
        tiling: &linear_mma::Tiling,
        is_general: bool,
        splits: usize,
        card: &Card,
    ) -> f64 {
        let ([m, n, k], [tokens, rows, depth]) = (self.size, tiling.tile);
        let blocks = self.row_tiles(tokens) * (n.div_ceil(rows) * splits) as f64;
        let (steps, on_an_sm) =
            (k.div_ceil(depth * splits) as f64, (blocks / card.multiprocessors as f64).ceil());
        // For each weight: turning it into 16 bits, and reading the tokens from shared memory.
        let picoseconds = if is_general { 36.0 } else { 18.0 } + 0.3 * tokens as f64;
        let issuing = on_an_sm * (steps + 1.0) * (rows * depth) as f64 * picoseconds / 1e6;
        let waiting = (on_an_sm / tiling.resident as f64).ceil() * (steps + 1.0) * LATENCY;
        let adding = if splits > 1 { 1.5 * LAUNCH + moving(8 * splits * m * n, card) } else { 0.0 };
        self.beside_memory(issuing.hypot(waiting), self.w.desc.bytes(), card) + adding
    }

    /// For dequantising all the weights, and then multiplying in 16 bits.
    pub(super) fn dequantised(&self, card: &Card) -> f64 {
        let [_, n, k] = self.size;
        let halves = 2usize.saturating_mul(self.groups).saturating_mul(n * k);
        let rate = PRODUCTS * if card.arch == Arch::Sm90a { 1.0 } else { 0.5 };
        let multiplying =
            self.row_tiles(64) * 64.0 * (n * k) as f64 / rate / card.multiprocessors as f64;
        LAUNCH
            + moving(self.w.desc.bytes().saturating_add(halves), card)
            + self.beside_memory(multiplying, halves, card)
    }
}
