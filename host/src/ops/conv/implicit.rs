//! How the implicit GEMM kernels take a correlation.

use std::array::from_fn;

use tilekit_kernels::block::product::Factor;
use tilekit_kernels::block::squares::SIDE;
use tilekit_kernels::grid::{conv_async, conv_hopper, conv_vector, product};
use tilekit_kernels::layout::{Flattened, Unfolded};

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, coalesced, strided};
use super::factor::{Reading, flattened, merged};
use super::output::Room;
use super::pace::{slab_pace, tiled_pace};
use super::phase::Phase;
use crate::Instance;
use crate::backend::{Launch, Machine};
use crate::fields::Index;
use crate::ops::choose::{cheapest, require};
use crate::ops::gemm::cost;
use crate::ops::gemm::launches::{self, Places};
use crate::ops::gemm::persistent;
use crate::ops::gemm::size::{Division, MOST_SPLITS, Size};

type Args<I, O> = product::Args<(), I, Unfolded<I>, O>;

/// An instance's way with a correlation.
pub struct Implicit {
    /// The tensors of the left and the right factor.
    sides: [usize; 2],
    /// Whether the copy engine reads each.
    is_mapped: [bool; 2],
    division: Division,
    /// Whether the output's positions are the image's rows.
    is_turned: bool,
    pub microseconds: f64,
}

impl Implicit {
    pub fn new(
        all: &Phase,
        instance: &Instance,
        room: Room,
        machine: &Machine,
        limit: f64,
    ) -> Result<Self, &'static str> {
        require(all.spreads == [1; 3], "the stride has too many phases")?;
        let is_straight = instance.kernel() == "conv_vector";
        let in_a_ring = |tiling: &conv_hopper::Tiling| {
            (tiling.tile, if is_straight { conv_vector::VECTOR } else { 1 })
        };
        let staged = |tiling: &conv_async::Tiling| (tiling.tile, tiling.vector);
        let in_slabs = instance.tiling_as().map(in_a_ring).or(instance.tiling_as().map(staged));
        // In slabs, the left factor's rows are the output's lines.
        let output = all.output();
        let swaps = in_slabs.is_some() && output.is_turned;
        let sides = if swaps { [FILTER, IMAGE] } else { [IMAGE, FILTER] };
        let tiled = instance.tiling_as::<product::Tiling>();
        let vector = in_slabs.map(|(_, vector)| vector);
        let vector = vector.or(tiled.map(|tiling| tiling.vector[0])).unwrap_or(1);
        let can_box =
            instance.tiling_as::<conv_hopper::Tiling>().is_some() && all.dtype.bytes() == 2;
        let tile = in_slabs.map(|([rows, columns], _)| [rows, columns, SIDE]);
        let tile = tile.or(tiled.map(|tiling| tiling.tile)).ok_or("it is no convolution kernel")?;
        let paced = |filter: Result<Reading, _>| {
            let image = all.reading(IMAGE, vector)?;
            let readings = if swaps { [filter?, image] } else { [image, filter?] };
            Ok((
                readings,
                match tiled {
                    Some(tiling) => tiled_pace(instance, tiling, &readings, machine),
                    None => {
                        slab_pace(instance, [tile[0], tile[1]], vector, &readings, output.has_map)
                    }
                },
            ))
        };
        let boxed = can_box.then(|| all.mapped_reading(tile[usize::from(!swaps)])).flatten();
        let (readings, pace) = cheapest(
            [Some(all.reading(FILTER, vector)), boxed.map(Ok)].into_iter().flatten().map(paced),
            |(_, pace)| pace.slab,
        )?;
        let (along_depth, is_mapped) =
            (readings.map(|one| one.along_depth), readings.map(|one| one.is_mapped));

        let size = sized(all.size, sides);
        // The positions of a split's parts are always one axis.
        let must_split = is_straight && !output.is_straight;
        let chunks = size.chunks(tile[2], 1..=all.most_splits(tile[2], room).min(MOST_SPLITS));
        let chunks = chunks.filter(|&chunk| !must_split || size.splits(chunk) > 1);
        let division = Division { tile, along_depth, cluster: [1, 1], chunk: 0 };
        let (microseconds, division) =
            cost::best_split(&size, (division, &pace), chunks, machine, limit)
                .ok_or("the output's positions are not evenly spaced")?;
        Ok(Self { sides, is_mapped, division, is_turned: output.is_turned, microseconds })
    }

    pub fn launches<I: Index>(
        &self,
        all: &Correlation,
        instance: &'static Instance,
        room: Room,
        machine: &Machine,
    ) -> Result<Vec<Launch>, &'static str> {
        let splits = all.size().splits(self.division.chunk);
        all.launches(splits, room, machine, |all| {
            let axes @ [lines, positions] = all.lines_and_positions(self.is_turned);
            let any = |tensor| flattened::<I>(axes, tensor, [0; 3]);
            let straight = |tensor: usize| {
                let [position] = coalesced(&positions, &[tensor]).expect("it was planned so");
                Flattened(merged::<I>(lines, tensor, [0; 3]), strided::<I, 1>([position], tensor))
            };
            let read = |side: usize| {
                self.is_mapped[side].then(|| Some(all.filter_map(self.division.tile[side])?.0))?
            };
            let maps = [read(0), read(1), all.outlet_map(axes, splits)];
            let tensors = [self.sides[0], self.sides[1], OUTPUT];
            let maps = from_fn(|nth| Some((maps[nth]?, all.placement(tensors[nth]).operand)));
            Ok(match instance.kernel() {
                "conv_vector" => persistent::launch(
                    instance,
                    self.arguments::<I, _>(all, straight)?,
                    maps,
                    [1, 1],
                    machine,
                ),
                "conv_gather" => persistent::launch(
                    instance,
                    self.arguments::<I, _>(all, any)?,
                    maps,
                    [1, 1],
                    machine,
                ),
                _ => launches::launch(instance, self.arguments::<I, _>(all, any)?),
            })
        })
    }

    /// `written` describes the output or an addend.
    fn arguments<I: Index, O: Copy>(
        &self,
        all: &Correlation,
        written: impl Fn(usize) -> O,
    ) -> Result<(Args<I, O>, Places), &'static str> {
        let matrix = Some(all.lines_and_positions(self.is_turned));
        let (epilogue, written) = all.epilogue([Axis::ONE, all.groups, Axis::ONE], matrix, written);
        let [left, right] = self.sides.map(|tensor| all.unfolded(tensor));
        let (sources, along_depth) = ([left?, right?], self.division.along_depth);
        let args = Args {
            parts: sized(all.size(), self.sides).parts(self.division)?,
            factors: from_fn(|side| Factor {
                source: sources[side],
                along_depth: along_depth[side],
            }),
            is_turned: self.is_turned && self.sides[0] == IMAGE,
            epilogue,
        };
        let factors = self.sides.map(|tensor| all.placement(tensor).operand);
        Ok((args, Places { factors, written }))
    }
}

fn sized(size: Size, sides: [usize; 2]) -> Size {
    Size { rows: sides.map(|tensor| size.rows[tensor]), ..size }
}
