//! How the implicit GEMM kernels take a correlation. The constants are fitted to an H100.

use std::array::from_fn;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::block::product::Factor;
use tilekit_kernels::block::squares::SIDE;
use tilekit_kernels::grid::{conv_async, conv_hopper, conv_vector, product};
use tilekit_kernels::layout::{Batched, Flattened, Frame, Index, Merged, Shift, Unfolded};
use tilekit_kernels::view::{Awaited, View};

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, Placement, coalesced, stretches, strided, volume};
use super::output::Room;
use crate::Instance;
use crate::backend::{Launch, Machine};
use crate::ops::choose::require;
use crate::ops::gemm::cost::{self, Pace};
use crate::ops::gemm::launches::{Bind, binder};
use crate::ops::gemm::persistent;
use crate::ops::gemm::size::{Division, MOST_SPLITS, Size};

type Args<I, O> = product::Args<(), I, Unfolded<I>, O>;
type Bound<I, O> = Box<dyn Bind<Args<I, O>>>;

/// An instance's way with a correlation.
pub struct Implicit {
    /// The tensors of the left and the right factor.
    sides: [usize; 2],
    division: Division,
    /// Whether the output's positions are the image's rows.
    is_turned: bool,
    pub microseconds: f64,
}

impl Implicit {
    pub fn new(
        all: &Correlation,
        instance: &Instance,
        room: Room,
        machine: &Machine,
    ) -> Result<Self, &'static str> {
        require(all.spreads == [1; 3], "the stride has too many phases")?;
        let is_straight = instance.kernel() == "conv_vector";
        let in_a_ring = |tiling: &conv_hopper::Tiling| (tiling.tile, if is_straight { conv_vector::VECTOR } else { 1 });
        let staged = |tiling: &conv_async::Tiling| (tiling.tile, tiling.vector);
        let in_slabs = instance.tiling_as().map(in_a_ring).or(instance.tiling_as().map(staged));
        // In slabs, the left factor's rows are the output's lines.
        let swaps = in_slabs.is_some() && all.is_turned();
        let sides = if swaps { [FILTER, IMAGE] } else { [IMAGE, FILTER] };
        let vector = in_slabs.map_or(1, |(_, vector)| vector);
        let [left, right] = sides.map(|tensor| all.lying(tensor, vector));
        let [(left, left_sectors), (right, right_sectors)] = [left?, right?];
        let sectors = [left_sectors, right_sectors];

        let (tile, pace) = match (in_slabs, instance.tiling_as::<product::Tiling>()) {
            (Some(([rows, columns], _)), _) => {
                let stores_boxes = all.outlet_map(all.lines_and_positions(all.is_turned()), 1).is_some();
                let pace = slab_pace(instance, [rows, columns], vector, (sectors, [left, right]), stores_boxes);
                ([rows, columns, SIDE], pace)
            }
            (_, Some(tiling)) => (tiling.tile, tiled_pace(instance, tiling, sectors, machine)),
            _ => return Err("it is no convolution kernel"),
        };
        let size = sized(all, sides);
        // The positions of a split's parts are always one axis.
        let [_, positions] = all.lines_and_positions(all.is_turned());
        let must_split = is_straight && coalesced::<1>(&positions, &[OUTPUT, OUTPUT + 1, OUTPUT + 2]).is_none();
        let chunks = (1..=all.most_splits(tile[2], room).min(MOST_SPLITS)).map(|splits| size.chunk(tile[2], splits));
        let priced = chunks.filter(|&chunk| !must_split || size.splits(chunk) > 1).map(|chunk| {
            let division = Division { tile, along_depth: [left, right], cluster: [1, 1], chunk };
            (cost::microseconds(&size, &division, &pace, machine), division)
        });
        let (microseconds, division) = priced.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or("the output's positions are not evenly spaced")?;
        Ok(Self { sides, division, is_turned: all.is_turned(), microseconds })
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
            let map = all.outlet_map(axes, splits);
            let maps = [None, None, map.map(|map| (map, all.placement(OUTPUT).operand))];
            Ok(match instance.kernel() {
                "conv_vector" => persistent::launch(instance, self.arguments::<I, _>(all, straight)?, maps, [1, 1], machine),
                "conv_gather" => persistent::launch(instance, self.arguments::<I, _>(all, any)?, maps, [1, 1], machine),
                _ => {
                    let (args, bind) = self.arguments::<I, _>(all, any)?;
                    Launch::new(instance, args.parts.tiles.grid, args, bind)
                }
            })
        })
    }

    /// `written` describes the output or an addend.
    fn arguments<I: Index, O: Copy + 'static>(
        &self,
        all: &Correlation,
        written: impl Fn(usize) -> O,
    ) -> Result<(Args<I, O>, Bound<I, O>), &'static str> {
        let (epilogue, written) = all.epilogue([Axis::ONE, all.groups, Axis::ONE], written);
        let [left, right] = self.sides.map(|tensor| all.unfolded(tensor));
        let (sources, along_depth) = ([left?, right?], self.division.along_depth);
        let args = Args {
            parts: sized(all, self.sides).parts(self.division)?,
            factors: from_fn(|side| Factor { source: sources[side], along_depth: along_depth[side] }),
            is_turned: self.is_turned && self.sides[0] == IMAGE,
            epilogue,
        };
        Ok((args, Box::new(binder(self.sides.map(|tensor| all.placement(tensor).operand), written))))
    }
}

fn sized(all: &Correlation, sides: [usize; 2]) -> Size {
    let size = all.size();
    Size { rows: sides.map(|tensor| size.rows[tensor]), ..size }
}

/// `units` are those of the image's frame.
fn merged<I: Index>(axes: [Axis; 4], tensor: usize, units: [i64; 3]) -> Merged<I> {
    let step = |axis: Axis| Shift { offset: I::of(axis.strides[tensor]), pixel: I::of(dot(axis.moves, units)) };
    Merged::new(axes.map(|axis| axis.length), axes.map(step))
}

fn flattened<I: Index>([rows, columns]: [[Axis; 4]; 2], tensor: usize, units: [i64; 3]) -> Flattened<Merged<I>> {
    Flattened(merged(rows, tensor, units), merged(columns, tensor, units))
}

fn dot(a: [i64; 3], b: [i64; 3]) -> i64 {
    (0..3).fold(0, |sum: i64, i| sum.wrapping_add(a[i].wrapping_mul(b[i])))
}

impl Correlation {
    /// `[row, depth]` of the image or the filter.
    fn factor_axes(&self, tensor: usize) -> [[Axis; 4]; 2] {
        let [rows, depths] = self.merged();
        [if tensor == IMAGE { rows } else { [Axis::ONE, Axis::ONE, Axis::ONE, self.channels] }, depths]
    }

    fn lines_and_positions(&self, is_turned: bool) -> [[Axis; 4]; 2] {
        let [rows, channels] = [IMAGE, FILTER].map(|tensor| self.factor_axes(tensor)[0]);
        if is_turned { [channels, rows] } else { [rows, channels] }
    }

    /// Whether a factor is best read along the depth, and the sectors that 16 of its elements then
    /// touch.
    fn lying(&self, tensor: usize, vector: usize) -> Result<(bool, f64), &'static str> {
        let axes = self.factor_axes(tensor);
        let fits = |&axis: &usize| {
            let (along, fastest) = (&axes[axis], axes[axis][3]);
            let mut across = [&axes[1 - axis][..], &[self.groups]].concat();
            // A vector of the image stays within one pixel.
            let is_whole = tensor != IMAGE || {
                across.extend(self.pixel_axes());
                fastest.moves == [0; 3] && fastest.length % vector as i64 == 0
            };
            vector == 1 || volume(&axes[1]) == 0 || (is_whole && self.vectorises(tensor, along, &across, vector))
        };
        let sectors = |axis: usize| {
            let count = volume(&axes[axis]).clamp(1, 16);
            stretches(&axes[axis], tensor, count, self.dtype.bytes(), 32) * 16.0 / count as f64
        };
        let ways = [1, 0].into_iter().filter(fits).map(|axis| (axis == 1, sectors(axis)));
        ways.min_by(|a, b| a.1.total_cmp(&b.1))
            .ok_or("its vectors need channels that are contiguous and aligned, in whole vectors")
    }

    fn unfolded<I: Index>(&self, tensor: usize) -> Result<View<(), Awaited, Batched<Unfolded<I>>>, &'static str> {
        let (sizes, lasts) = (self.pixels.map(|(length, _)| length), self.lasts());
        let reaches = from_fn(|i| sizes[i].max(self.pads[i].abs() + 1).max(lasts[i] + 1));
        let frame = if tensor == IMAGE { Frame::new(sizes, reaches) } else { Frame::new([1; 3], [1; 3]) };
        let (frame, units) = frame.ok_or("the image's coordinates need more than 30 bits")?;
        let strides = self.pixels.map(|(_, stride)| if tensor == IMAGE { stride } else { 0 });
        let [offset, pixel] = [strides, units].map(|steps| -I::of(dot(self.pads, steps)));
        let matrix = flattened(self.factor_axes(tensor), tensor, units);
        let Placement { start, element_bytes, .. } = self.placement(tensor);
        Ok(View::new(start, Batched {
            strides: [0, self.groups.strides[tensor] * element_bytes as i64, 0, 0],
            member: Unfolded { matrix, origin: Shift { offset, pixel }, frame },
        }))
    }

    /// The map that stores the output or its `splits`, if that is a plain matrix.
    fn outlet_map(&self, [lines, positions]: [[Axis; 4]; 2], splits: i64) -> Option<TensorMap> {
        let ([line], [position]) = (coalesced(&lines, &[OUTPUT])?, coalesced(&positions, &[OUTPUT])?);
        let split = Axis { length: splits, strides: [if splits > 1 { self.size().len() } else { 0 }; 5], moves: [0; 3] };
        let (batch, start) = ([Axis::ONE, self.groups, split], self.placement(OUTPUT).start);
        let map = self.matrix(OUTPUT, batch, [line, position])?.outlet_map(batch.map(|axis| axis.length))?;
        Some(TensorMap { address: start as u64, ..map })
    }
}

fn tiled_pace(instance: &Instance, tiling: &product::Tiling, sectors: [f64; 2], machine: &Machine) -> Pace {
    let (plain, [rows, columns, slab]) = (Pace::tiled(instance, tiling, machine), tiling.tile.map(|n| n as f64));
    let gathering = slab * (rows * (0.05 + 0.012 * sectors[0]) + columns * (0.02 + 0.012 * sectors[1]));
    Pace { slab: plain.slab + gathering, finish: 1.3 * plain.finish, ..plain }
}

fn slab_pace(
    instance: &Instance,
    tile: [usize; 2],
    vector: usize,
    (sectors, along_depth): ([f64; 2], [bool; 2]),
    stores_boxes: bool,
) -> Pace {
    let (lines, entries) = (tile.map(|n| n as f64), (tile[0] * tile[1]) as f64);
    let for_a_line = |side: usize| match vector {
        1 => 7.0 + 1.5 * sectors[side],
        _ => if along_depth[side] { 2.6 } else { 3.2 },
    };
    let loading = lines[0] * for_a_line(0) + lines[1] * for_a_line(1);
    let ring = instance.kernel() != "conv_async";
    let slab = match instance.types() {
        _ if !ring => entries / 22.0 + loading,
        ["f32", _] => (entries / 4.0).max(2.2 * loading),
        _ => (entries / 28.0).max(loading),
    };
    let finish = entries * if stores_boxes && ring { 0.08 } else { 0.3 };
    Pace { slab, finish, ahead: if ring { 16.0 } else { 3.0 }, ..Pace::ALONE }
}
