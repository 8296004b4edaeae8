//! The launches of Hopper's persistent kernels, and the tensor maps of their TMA loads and stores.

use std::array::from_fn;
use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::Grid;
use tilekit_kernels::grid::gemm::persistent::{Overlap, Persistent};
use tilekit_kernels::grid::gemm::product::Args;
use tilekit_kernels::layout::{Divisor, I32, Index as _, KTile, Radix, Slide};
use tilekit_kernels::pipeline::{SUBTILE_ROWS, Unfolding};

use super::launches::Sources;
use super::product::{BatchedMatrix, Product};
use super::size::Schedule;
use crate::ops::epilogue::EpilogueScalars;
use crate::plan::fields::{Fields, dense, structures};
use crate::plan::search::INDEX_32_LIMIT;
use crate::plan::{Card, Context, Index, Launch, Refusal};

/// How many clusters of `blocks` run at once. A cluster lies within one GPC, whose SMs come in
/// pairs but not in fours: an H100 fits clusters of four on 120 of its 132.
pub fn clusters(card: &Card, blocks: usize) -> usize {
    let usable = if blocks > 2 { card.multiprocessors * 10 / 11 } else { card.multiprocessors };
    (usable / blocks).max(1)
}

/// The tensors that TMA loads for a product whose operands are not plain matrices.
pub struct Implicit {
    /// The image's number among the plan's operands.
    pub operand: usize,
    /// Its map, which lacks only the rows of a box.
    pub image: TensorMap,
    pub unfolding: Unfolding,
    /// The other operand, and the lengths of its batch axes.
    pub other: (BatchedMatrix, [i64; 3]),
    /// If the output's rows are scattered: its map in im2col mode, and its operand. The product's own
    /// output is then a copy, which is only read.
    pub scattered: Option<(TensorMap, usize)>,
}

impl BatchedMatrix {
    /// Its map, if its second axis is contiguous and TMA can reach it.
    fn map(&self, batch: [i64; 3], box_rows: usize) -> Option<TensorMap> {
        let [outer, middle, inner] = from_fn(|axis| (batch[axis], self.batch_strides[axis]));
        let axes = [(self.lengths[0], self.strides[0]), inner, middle, outer];
        let bytes = |stride: i64| stride * self.placement.element_bytes as i64;
        let fits = |length| (1..=INDEX_32_LIMIT).contains(&length);
        let applies = self.is_aligned(WIDEST_ACCESS / self.placement.element_bytes)
            && fits(self.lengths[1])
            && (self.lengths[0] == 1 || self.strides[0] != 0)
            && axes
                .iter()
                .all(|&(length, stride)| fits(length) && (0..1 << 40).contains(&bytes(stride)));
        let length = |(length, stride): (i64, i64)| if stride == 0 { 1 } else { length as u64 };
        applies.then(|| TensorMap {
            address: self.placement.start as u64,
            lengths: from_fn(|axis| {
                axis.checked_sub(1).map_or(self.lengths[1] as u64, |i| length(axes[i]))
            }),
            strides: axes.map(|(_, stride)| (bytes(stride) as u64).max(WIDEST_ACCESS as u64)),
            box_rows: box_rows as u32,
            element_bytes: self.placement.element_bytes as u32,
            ..TensorMap::default()
        })
    }

    /// The map that loads its K tiles, as `[row, k]`, each block of a `multicast` group taking a
    /// share.
    pub fn k_tile_map(
        &self,
        batch: [i64; 3],
        rows: usize,
        k_major: bool,
        multicast: usize,
    ) -> Option<TensorMap> {
        let k_tile = KTile { rows, bytes: self.placement.element_bytes, k_major };
        self.transposed_if(!k_major).map(batch, k_tile.box_rows() / multicast)
    }

    /// The map of its TMA stores. Rows that end within a vector are left to plain stores, which are
    /// sure to keep the gap after them.
    pub fn store_map(&self, batch: [i64; 3]) -> Option<TensorMap> {
        self.map(batch, SUBTILE_ROWS)
            .filter(|_| self.vectorises(WIDEST_ACCESS / self.placement.element_bytes))
    }
}

impl Product {
    /// The map that stores the output, or the splits of a split-K in place of its last batch axis.
    pub fn output_map(&self, splits: i64) -> Option<TensorMap> {
        let (mut matrix, mut batch) = (self.written(splits), self.batch);
        if splits > 1 {
            (batch[2], matrix.batch_strides[2]) = (splits, self.rows()[0] * self.rows()[1]);
        }
        matrix.store_map(batch).filter(|_| splits == 1 || self.batch[2] == 1)
    }

    /// The launch that multiplies, with no more blocks than run at once. `loaded` are the operands
    /// that TMA loads: none, A and B, or those and the gated form's second B.
    pub fn persistent_launch<I: Index>(
        &self,
        schedule: Schedule,
        (loaded, implicit): (&[BatchedMatrix], Option<&Implicit>),
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        let splits = self.size().splits(schedule.split_length);
        let is_image = |matrix: &BatchedMatrix| {
            implicit.is_some_and(|implicit| implicit.operand == matrix.placement.operand)
        };
        let [a, b, up] = from_fn(|nth| {
            let (operand, ab) = (loaded.get(nth)?, nth.min(1));
            let (matrix, batch) = match implicit {
                Some(implicit) if !is_image(operand) => implicit.other,
                _ => (*operand, self.batch),
            };
            let (k_major, multicast) = (schedule.k_major[ab], schedule.cluster[1 - ab]);
            let tiled = matrix.k_tile_map(batch, schedule.tile[ab], k_major, multicast)?;
            let map = implicit.filter(|_| is_image(operand)).map_or(tiled, |it| it.image);
            Some((TensorMap { box_rows: tiled.box_rows, ..map }, operand.placement.operand))
        });
        let stored = self.output_map(splits).zip(Some(self.written(splits).placement.operand));
        let stored = implicit.and_then(|implicit| implicit.scattered).or(stored);
        let operand = is_image(&self.operands[1]).into();
        let unfolding = implicit.map(|implicit| Unfolding { operand, ..implicit.unfolding });
        Ok(launch(
            self.arguments::<I>(schedule)?,
            ([a, b, stored, up], unfolding),
            schedule,
            context,
        ))
    }
}

/// The launch of a persistent kernel. Each map comes with the number of its operand.
pub fn launch<I: Index, F: Fields, O: Fields>(
    (product, sources): (Args<(), I, F, O>, Sources),
    (maps, unfolding): ([Option<(TensorMap, usize)>; 4], Option<Unfolding>),
    schedule: Schedule,
    context: &Context,
) -> Launch<EpilogueScalars> {
    let (Context { instance, card, .. }, Grid { width, height }) =
        (context, product.scheduler.tiles.grid);
    let work_tiles = width as usize * height as usize;
    let most = (card.most_blocks / instance.cluster).max(1);
    let resident = card.blocks_that_fit(instance.shared_bytes);
    let clusters = (resident * clusters(card, instance.cluster)).min(most).min(work_tiles);
    let args = Persistent {
        maps: maps.map(|map| map.unwrap_or_default().0),
        uses_tma: maps.map(|map| map.is_some()),
        clusters: clusters as u32,
        cluster_shape: schedule.cluster.map(usize::ilog2),
        rows: if schedule.has_any_rows { schedule.tile[0] as u32 } else { 0 },
        overlap: schedule.overlap,
        unfolding: unfolding.unwrap_or_else(no_unfolding),
        product,
    };

    let grid = Grid { width: (clusters * instance.cluster) as u32, height: 1 };
    let operands = maps.map(|map| map.map_or(0, |(_, operand)| operand));
    let mut launch = context.launch_listed(grid, args, move |args, binding| {
        sources.bind(&mut args.product, binding);
        for (map, operand) in args.maps.iter_mut().zip(operands) {
            // It holds an offset, which may be negative.
            map.address = map.address.wrapping_add(binding.address(operand));
        }
    });
    let offset = |nth| offset_of!(Persistent<(), I, F, O>, maps) + nth * size_of::<TensorMap>();
    launch.dispatch.maps = (0..maps.len()).filter(|&nth| maps[nth].is_some()).map(offset).collect();
    launch
}

pub fn no_unfolding() -> Unfolding {
    Unfolding {
        spatial_axes: 0,
        operand: 0,
        entries: Divisor::new(i32::MAX.into()),
        k_of_tap: Divisor::new(i32::MAX.into()),
        tap_strides: [I32::ZERO; 3],
        scatters: 0,
        windows: Radix::new([1; 4]),
        taps: Radix::new([1; 3]),
        channels: I32::ZERO,
        slides: [Slide { stride: I32::ZERO, dilation: I32::ZERO, pad: I32::ZERO }; 3],
        first_tap: [I32::ZERO; 3],
    }
}

dense!([] Overlap);

structures! {
    [I: Index, F: Fields, O: Fields] Persistent<(), I, F, O> { maps, uses_tma, clusters, cluster_shape, rows, overlap, unfolding, product }
}
