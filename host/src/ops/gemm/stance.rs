//! The ways in which each kernel can take a product, with its factors on the sides that they are
//! on.

use tilekit_kernels::block::squares::SIDE;
use tilekit_kernels::grid::{gemm_async, gemm_outer, gemm_split, gemm_tma, gemm_vector, product};
use tilekit_kernels::layout::Slab;

use super::cost::{Pace, SLOW_F64};
use super::product::Product;
use super::size::Division;
use crate::backend::Machine;
use crate::ops::choose::require;
use crate::{DType, Instance};

type Stances = Result<Vec<(Division, Pace)>, &'static str>;

impl Product {
    /// Each division that `instance` allows, with its depth not yet split.
    pub fn stances(&self, instance: &Instance, machine: &Machine) -> Stances {
        let along_depth = self.factors.map(|factor| !factor.is_column_major());
        let of = |tile| Division { tile, along_depth, cluster: [1, 1], chunk: 0 };
        // The kernels that are otherwise bound by memory.
        let streaming = |division: Division, pace: Pace| {
            let is_slow = self.dtype == DType::F64 && !machine.has_fast_f64;
            let products = if is_slow { division.tile.iter().product() } else { 0usize };
            Ok(vec![(division, Pace { slab: pace.slab + products as f64 / SLOW_F64, ..pace })])
        };

        if let Some(tiling) = instance.tiling_as::<product::Tiling>() {
            self.reads_in(tiling.vector, along_depth)?;
            return Ok(vec![(of(tiling.tile), Pace::tiled(instance, tiling, machine))]);
        } else if let Some(tiling) = instance.tiling_as::<gemm_vector::Tiling>() {
            let ([rows, slab], own) = (tiling.tile(), [tiling.along_depth == 1, true]);
            self.reads_in([tiling.vector, 1], own)?;
            let pace = Pace::vector(tiling, self.dtype.bytes(), own[0] == along_depth[0]);
            return streaming(Division { along_depth: own, ..of([rows, 1, slab]) }, pace);
        }

        require(
            !self.output.is_column_major(),
            "its left factor's rows are not the output's lines",
        )?;
        if let Some(tiling) = instance.tiling_as::<gemm_tma::Tiling>() {
            let ([rows, columns], slab) = (tiling.tile, Slab::LINE_BYTES / self.dtype.bytes());
            self.in_boxes(tiling, of([rows, columns, slab]))
        } else if let Some(tiling) = instance.tiling_as::<gemm_async::Tiling>() {
            self.reads_in([tiling.vector; 2], along_depth)?;
            Ok(vec![(of([tiling.tile[0], tiling.tile[1], SIDE]), Pace::asynchronous(tiling))])
        } else if let Some(tiling) = instance.tiling_as::<gemm_split::Tiling>() {
            self.reads_in([tiling.vector; 2], along_depth)?;
            Ok(vec![(of([gemm_split::ROWS, gemm_split::ROWS, SIDE]), Pace::split(tiling))])
        } else {
            let tiling: &gemm_outer::Tiling = instance.tiling_as().ok_or("it is no GEMM kernel")?;
            let [lines, positions] = tiling.block().tile;
            streaming(of([lines, positions, 1]), Pace::outer(tiling))
        }
    }

    fn reads_in(&self, vectors: [usize; 2], along_depth: [bool; 2]) -> Result<(), &'static str> {
        let fits = |side: usize| {
            self.factors[side].transposed_if(!along_depth[side]).vectorises(vectors[side])
        };
        require(
            fits(0) && fits(1),
            "its vectors need lines that are contiguous and aligned, in whole vectors",
        )
    }

    /// A division for each way that a cluster can stand.
    fn in_boxes(&self, tiling: &gemm_tma::Tiling, alone: Division) -> Stances {
        require(
            (0..2).all(|side| self.factor_map(&alone, side).is_some()),
            "the copy engine needs contiguous lines, aligned to 16 bytes and in rising order",
        )?;
        require(
            self.dtype.bytes() == 2 || alone.along_depth == [true; 2],
            "in tf32 it needs factors that are both contiguous along k",
        )?;
        let stand = |down: usize| {
            let division = Division { cluster: [down, tiling.cluster / down], ..alone };
            (division, Pace::boxes(self, &division))
        };
        Ok((0..=tiling.cluster.ilog2()).map(|log2| stand(1 << log2)).collect())
    }
}
