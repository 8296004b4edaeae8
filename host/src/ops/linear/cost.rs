//! The time of a linear layer, in microseconds. The rates of the SMs are fitted to an H200, on seed 100 of `bench/products.py`,
//! and adjusted on an H100.

use tilekit_kernels::grid::linear_args::ScaleKind;
use tilekit_kernels::layout::KTile;

use super::*;
use crate::base::Arch;
use crate::ops::quantised::{LAUNCH, moving};
use crate::plan::Card;

/// An SM's 16-bit products in a microsecond, by `wgmma`.
const PRODUCTS: f64 = 3.3e6;
/// The bytes that an SM gets from L2 in that time.
const L2_BYTES: f64 = 1e5;
/// The share of the lesser of loading and multiplying that a deep pipeline does not hide.
const EXPOSED: f64 = 0.1;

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

    /// The most work tiles that fall to an SM, where each has that many rows of the activations and of the weights.
    fn on_an_sm(&self, tile: [usize; 2], splits: usize, sms: usize) -> f64 {
        (self.row_tiles(tile[0]) * (self.size[1].div_ceil(tile[1]) * splits) as f64 / sms as f64)
            .ceil()
    }

    /// With `work` on the SMs beside the reading of `weights` bytes, and then the reduction of any `splits`. The lesser of the
    /// first two hides behind the greater, but for the share that is `exposed`.
    fn beside_memory(
        &self,
        (work, exposed): (f64, f64),
        weights: usize,
        splits: usize,
        card: &Card,
    ) -> f64 {
        let bytes = weights / self.groups.max(1) * self.active_groups()
            + self.x.desc.bytes()
            + self.y.desc.bytes();
        let (reading, partials) = (moving(bytes, card), 4 * splits * self.y.desc.len());
        let reducing = if splits > 1 { 1.15 * LAUNCH + moving(partials, card) } else { 0.0 };
        LAUNCH + work.max(reading) + exposed * work.min(reading) + reducing
    }

    /// For `linear_tma` on elements of that `size`, with the `tile` of a block and the shape of a `cluster`.
    pub(super) fn on_tma(
        &self,
        size: usize,
        tile: [usize; 2],
        cluster: [usize; 2],
        splits: usize,
        card: &Card,
    ) -> f64 {
        let ([_, n, k], area) = (self.size, (tile[0] * tile[1]) as f64);
        let loading =
            ((tile[0] / cluster[1] + tile[1] / cluster[0]) * KTile::ROW_BYTES) as f64 / L2_BYTES;
        let scaling = if self.scale_kind == ScaleKind::Blocks { 0.06 } else { 0.0 };
        let step = (area * 64.0 / PRODUCTS).max(loading) + 0.1 * loading + scaling;
        let each =
            (k * size).div_ceil(KTile::ROW_BYTES * splits) as f64 * step + 0.3 + area / 1.5e4;
        let clusters = (card.multiprocessors / (cluster[0] * cluster[1])).max(1);
        let tiles = self.on_an_sm([tile[0] * cluster[0], tile[1] * cluster[1]], splits, clusters);
        // The widest tile leaves room for only four stages.
        let exposed = if tile[1] == 256 { 2.0 * EXPOSED } else { EXPOSED };
        self.beside_memory((tiles * each, exposed), self.groups * n * k * size, splits, card)
    }

    /// For `linear_mma`. `is_general` says that the instance takes any format.
    pub(super) fn on_mma(
        &self,
        tiling: &linear_mma::Tiling,
        is_general: bool,
        splits: usize,
        card: &Card,
    ) -> f64 {
        let [tokens, rows, tile_k] = tiling.tile;
        let blocks = self.on_an_sm([tokens, rows], splits, card.multiprocessors);
        // For each weight: turning it into 16 bits, and reading the tokens from shared memory.
        let picoseconds = if is_general { 45.0 } else { 21.0 } + 0.62 * tokens as f64;
        let step = blocks * (rows * tile_k) as f64 * picoseconds / 1e6
            + 0.5 * (blocks / tiling.resident as f64).ceil();
        let work = self.size[2].div_ceil(tile_k * splits) as f64 * step + 0.5;
        self.beside_memory((work, EXPOSED), self.w.desc.bytes(), splits, card)
    }

    /// For `linear_blocks`, with tiles of that many `tokens`.
    pub(super) fn on_blocks(&self, tokens: usize, splits: usize, card: &Card) -> f64 {
        use linear_blocks::{ROWS, TILE_K};
        let [m, _, k] = self.size;
        // Converting a stage's weights takes about a microsecond, beside their products.
        let step = ((tokens * ROWS * TILE_K) as f64 / PRODUCTS).hypot(0.95);
        let writing = 0.3 + 0.015 * tokens.min(m.div_ceil(self.active_groups())) as f64;
        let each = k.div_ceil(TILE_K * splits) as f64 * step + writing;
        let tiles = self.on_an_sm([tokens, ROWS], splits, card.multiprocessors);
        self.beside_memory((tiles * each + 1.2, EXPOSED), self.w.desc.bytes(), splits, card)
    }

    /// For dequantising all the weights, and then multiplying in 16 bits.
    pub(super) fn dequantised(&self, card: &Card) -> f64 {
        let [_, n, k] = self.size;
        let halves = 2usize.saturating_mul(self.groups).saturating_mul(n * k);
        let rate = PRODUCTS * if card.arch == Arch::Sm90a { 0.92 } else { 0.45 };
        let multiplying =
            self.row_tiles(64) * 64.0 * (n * k) as f64 / rate / card.multiprocessors as f64;
        LAUNCH
            + moving(self.w.desc.bytes().saturating_add(halves), card)
            + self.beside_memory((multiplying, EXPOSED), halves, 1, card)
    }
}
