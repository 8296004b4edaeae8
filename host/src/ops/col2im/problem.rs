//! A validated col2im, and each kernel's candidate for it.

use std::array::from_fn;

use tilekit_kernels::grid::{Tiles, col2im_gather as gather, col2im_scatter as scatter};
use tilekit_kernels::layout::{Cover, Radix};
use tilekit_kernels::view::View;

use super::{Col2Im, Col2ImAlgorithm};
use crate::base::TensorDesc;
use crate::ops::copy::problem::Transfer;
use crate::ops::cost::{overlapped, tiles, waste};
use crate::ops::precision::tolerance_of_sum;
use crate::ops::window::geometry::Geometry;
use crate::plan::fields::structures;
use crate::plan::search::{ONLY_ON_REQUEST, TOO_LARGE, TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Card, Context, Implements, Index, Problem, Refusal, Tolerance};
use crate::runtime::Instance;

#[derive(Clone)]
pub struct Col2ImProblem {
    pub(super) geometry: Geometry,
    pub(super) image: TensorDesc,
    pub(super) accumulate: bool,
    pub(super) algorithm: Option<Col2ImAlgorithm>,
    /// The same as a copy, if the windows are patches that only change places.
    pub(super) patches: Option<Transfer>,
}

impl Problem for Col2ImProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.geometry.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.geometry.fits_32_bits || self.geometry.pieces().is_some()
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        tolerance_of_sum(self.geometry.dtype, instance, card)
    }
}

// SAFETY: the views are those of the geometry, whose vectors are checked.
unsafe impl Implements<Col2Im> for gather::Instance {
    type Tiling = gather::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &Col2ImProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        problem.geometry.in_pieces::<I>(([problem.geometry.dtype.bytes(); 2], 0), |&geometry| {
            Col2ImProblem { geometry, ..problem.clone() }.gather::<I>(tiling, context)
        })
    }
}

// SAFETY: likewise.
unsafe impl Implements<Col2Im> for scatter::Instance {
    type Tiling = scatter::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &Col2ImProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        require(I::BITS == 64 || problem.geometry.fits_32_bits, TOO_LARGE)?;
        problem.scatter::<I>(tiling, context)
    }
}

impl Col2ImProblem {
    fn gather<I: Index>(
        &self,
        tiling: &gather::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let channels_last = tiling.channels_last == 1;
        let geometry @ Geometry { image, columns, .. } = self.geometry.in_planes(channels_last);
        require(
            match channels_last {
                true => geometry.vectorises_channels(tiling.vector),
                false => image.vectorises(&[4], tiling.vector),
            },
            "its vectors need rows or channels that are contiguous and aligned, in whole vectors",
        )?;

        let slides = geometry.slides();
        let covers =
            from_fn(|axis| Cover::<I>::new(columns.strided([2 + axis, 5 + axis]), slides[axis]));
        let planes = image.axes[1].0;
        let teams = tiles(planes, tiling.planes);
        let pixels = tiling.order().map(|axis| if axis == 1 { teams } else { image.axes[axis].0 });
        let tile = [tiling.threads * tiling.vector];
        let args = gather::Args::<(), I> {
            columns: View::new(0, columns.strided([0, 1])),
            image: View::new(0, image.whole()),
            covers,
            pixels: Radix::new(pixels),
            tiles: Tiles::new([pixels.iter().product()], tile).ok_or(TOO_MANY_BLOCKS)?,
            accumulate: self.accumulate,
        };
        let launch = launch!(context, args.tiles, args: columns, image);

        let cost = self.gather_cost(tiling, planes, covers.map(|cover| cover.most_pairs.get()));
        Ok(Candidate::new(cost, [launch]))
    }

    /// Gathering is bound by memory if its threads have enough bytes in flight, and few enough
    /// instructions for each byte. The constants are counted from the sm_90 code.
    fn gather_cost(&self, tiling: &gather::Tiling, planes: i64, pairs: [i64; 3]) -> f64 {
        const SETUP: f64 = 200.0;
        const PER_BATCH: f64 = 30.0;
        const PER_LOAD: f64 = 6.0;
        let Geometry { image, columns, dtype, .. } = self.geometry;
        let (size, is_last) = (dtype.bytes() as f64, tiling.channels_last == 1);
        let width = if is_last { tiling.vector } else { 1 } as f64;
        let batches = pairs[0] as f64
            * (pairs[1] as f64 / tiling.taps[0] as f64).ceil()
            * (pairs[2] as f64 / tiling.taps[1] as f64).ceil();
        let pixels = (tiling.planes * tiling.vector) as f64 / waste(planes, tiling.planes);
        let read = pixels * size * columns.len() as f64 / image.len() as f64;

        let loads = batches * tiling.registers() as f64 / width;
        let instructions =
            (SETUP + PER_BATCH * batches + PER_LOAD * (loads + pixels)) / (read + pixels * size);
        // A thread waits out the memory's latency once for each batch.
        let starved = 3.0 * batches / (read + pixels * size);
        // Each plane or pixel is another stream of addresses, and DRAM does best with few.
        let streams = 0.008 * tiling.planes as f64
            + if is_last { 0.0 } else { 0.03 * (tiling.vector - 1) as f64 };
        let uncoalesced = if is_last == self.geometry.is_channels_last() { 0.0 } else { 4.0 };
        overlapped(1.0 + starved + streams + uncoalesced, instructions)
    }

    fn scatter<I: Index>(
        &self,
        tiling: &scatter::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let Geometry { image, columns, .. } = self.geometry;
        let (matrix, cost) = self.geometry.matrix(tiling, 1)?;
        let args = scatter::Args::<(), I> {
            columns: View::new(0, columns.whole()),
            image: View::new(0, image.whole()),
            matrix,
        };
        let mut launches =
            if self.accumulate { Vec::new() } else { Transfer::clear(&self.image, context)? };
        launches.push(launch!(context, matrix.tiles, args: columns, image));
        // A gather's results repeat, so it always comes first.
        Ok(Candidate::new(ONLY_ON_REQUEST * cost, launches))
    }
}

structures! {
    [I: Index] gather::Args<(), I> { columns, image, covers, pixels, tiles, accumulate }
    [I: Index] scatter::Args<(), I> { columns, image, matrix }
}
