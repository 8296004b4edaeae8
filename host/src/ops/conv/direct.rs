//! The direct kernel: its schedules, and its launches. The constants are fitted to an H100 on the cases
//! in `bench/cases`.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::conv_direct::{self, Args, Tiling};
use tilekit_kernels::layout::{Divisor, Radix};
use tilekit_kernels::view::View;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, stretches, strided};
use super::phase::Phase;
use super::problem::ConvKernel;
use crate::ops::axes::volume;
use crate::ops::cost::tiles;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::cost;
use crate::ops::gemm::size::{GemmSize, MOST_SPLITS};
use crate::plan::fields::structures;
use crate::plan::search::{COSTS_MORE, TOO_MANY_BLOCKS, require};
use crate::plan::{Binding, Context, Index, Launch, Refusal};

/// How an instance takes a correlation.
#[derive(Clone, Copy)]
pub struct Direct {
    tiling: &'static Tiling,
    units: [i64; 2],
    /// Whether neighbouring threads have neighbouring channels, rather than pixels.
    channels_last: bool,
    splits: i64,
}

/// An axis in pieces of `length`.
fn pieces(axis: Axis, length: usize) -> Axis {
    let strides = axis.strides.map(|stride| stride.wrapping_mul(length as i64));
    Axis { length: tiles(axis.length, length), strides, ..axis }
}

impl<const RAGGED: bool> ConvKernel for conv_direct::Instance<(), (), RAGGED> {
    type Tiling = Tiling;
    type Schedule = Direct;

    fn schedule<I: Index>(
        tiling: &'static Tiling,
        all: &Phase,
        context: &Context,
    ) -> Result<(f64, Direct), Refusal> {
        require(tiling.spreads == 1 || all.spreads == [1; 3], "the stride has too many phases")?;
        let divides = |axis: usize| all.k_axes[2 + axis].length % tiling.taps[axis] as i64 == 0;
        require(
            RAGGED || tiling.sharers > 1 || (0..2).all(divides),
            "its taps do not divide the filter",
        )?;
        require(
            !all.is_wide() || tiling.sharers > 1 || tiling.spreads == 1,
            "it writes only its own type",
        )?;
        let unit = |axis| all.unit(axis, [tiling.tile[axis], tiling.taps[axis]], tiling.stride);
        let units = [unit(0)?, unit(1)?];
        require(
            has_vectors(all, tiling, units[1]),
            "its vectors need elements that are contiguous and aligned, in whole vectors",
        )?;
        let one = Direct { tiling, units, channels_last: false, splits: 1 };
        let most = match tiling.sharers {
            1 => 1,
            sharers => all.most_splits(1).min(tiles(volume(&one.steps(all)), sharers)),
        };
        let splits = std::iter::successors(Some(1), |splits| Some(splits + 1 + splits / 8));
        let splits = splits.take_while(|&splits| splits <= most.clamp(1, MOST_SPLITS));
        let (tiles, steps) = (volume(&one.tiles(all)), volume(&one.steps(all)));
        let time = |splits, step| time(tiling, (&all.size, tiles, steps), splits, step, context);
        // A step takes at least its instructions' time, whatever its loads touch.
        let branches =
            if RAGGED && tiling.groups == 1 { tiling.taps[0] * tiling.taps[1] } else { 0 };
        let issuing = one.clocks_to_issue(all) + 8.0 * branches as f64;
        require(splits.clone().any(|splits| time(splits, issuing) <= context.limit), COSTS_MORE)?;
        let schedules = [false, true].into_iter().flat_map(|channels_last| {
            let direct = Direct { channels_last, ..one };
            let step = issuing.max(direct.clocks_to_load(all));
            splits.clone().map(move |splits| (time(splits, step), Direct { splits, ..direct }))
        });
        Ok(schedules.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is one split"))
    }

    fn launch<I: Index>(
        direct: &Direct,
        all: &Phase,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let (tiling, steps) = (direct.tiling, direct.steps(all));
        let [n, slow, slow_channel, z, y, x, fast, fast_channel] =
            direct.tiles(all).map(|axis| axis.length);
        let tiles = [n, slow * slow_channel, z, y, x, fast * fast_channel];
        let blocks = Tiles::new([direct.splits, tiles.iter().product()], [1, tiling.tiles()]);
        let blocks = blocks.ok_or(TOO_MANY_BLOCKS)?;

        all.launches(direct.splits, context, |all| {
            let Correlation {
                groups,
                channels,
                rows: [n, z, y, x],
                k_axes: [c, deep, down, across],
                ..
            } = *all;
            let [d, h, w] = all.pixel_axes();
            let (epilogue, targets) = all.epilogue([n, z, Axis::ONE], None, |tensor| {
                strided([channels, y, x, groups], tensor)
            });
            let [image, filter] = [IMAGE, FILTER].map(|tensor| all.placement(tensor));
            let args = Args::<(), I> {
                blocks,
                tiles: Radix::new(tiles),
                teams: Divisor::new(slow_channel * fast_channel),
                steps: Radix::new(steps.map(|axis| axis.length.max(1))),
                taken: I::of(volume(&steps)),
                leap: I::of(direct.splits * tiling.sharers as i64),
                ahead: I::of(ahead(n, image.element_bytes)),
                slides: all.slides(),
                units: direct.units.map(I::of),
                spreads: all.spreads.map(Divisor::new),
                image: View::new(image.start, strided([n, c, d, h, w, groups], IMAGE)),
                filter: View::new(
                    filter.start,
                    strided([channels, c, deep, down, across, groups], FILTER),
                ),
                epilogue,
            };
            Ok(context.launch_listed(
                blocks.grid,
                args,
                move |args, binding: &Binding<'_, EpilogueScalars>| {
                    args.image.bind(binding.address(image.operand));
                    args.filter.bind(binding.address(filter.operand));
                    targets.bind(&mut args.epilogue, binding);
                    // With nothing to add up, neither the inputs nor alpha may reach the result.
                    if binding.scalars().0.alpha == 0.0 || args.taken == I::ZERO {
                        (args.taken, args.epilogue.scaling.alpha) = (I::ZERO, 0.0);
                    }
                },
            ))
        })
    }
}

impl Direct {
    /// The kernel's tiles, with each team as its groups and its channels.
    fn tiles(&self, all: &Correlation) -> [Axis; 8] {
        let (tiling, [n, z, y, x]) = (self.tiling, all.rows);
        let (group, channel) =
            (pieces(all.groups, tiling.groups), pieces(all.channels, tiling.channels));
        let (y, x, none) = (pieces(y, tiling.tile[0]), pieces(x, tiling.tile[1]), Axis::ONE);
        match self.channels_last {
            true => [n, none, none, z, y, x, group, channel],
            false => [n, group, channel, z, y, x, none, none],
        }
    }

    fn steps(&self, all: &Correlation) -> [Axis; 4] {
        let ([c, z, y, x], [down, across]) = (all.k_axes, self.tiling.taps);
        [c, z, pieces(y, down), pieces(x, across)]
    }

    /// A thread's loads of the image and of the filter in one step.
    fn loads(&self) -> [f64; 2] {
        let (tiling, stencil) = (self.tiling, self.tiling.stencil());
        let weights = tiling.channels * tiling.taps[0] * tiling.taps[1] * tiling.groups;
        let image = stencil.span(0) * (tiling.lead + stencil.span(1)).div_ceil(tiling.vector);
        [image as f64, (weights / stencil.weights.vector) as f64]
    }

    /// How long a warp keeps its multiprocessor busy with the instructions of one step.
    fn clocks_to_issue(&self, all: &Correlation) -> f64 {
        let (tiling, [image_loads, filter_loads], bytes) =
            (self.tiling, self.loads(), all.dtype.bytes());
        let for_a_load = 5.0 + if bytes == 2 { tiling.groups as f64 } else { 0.0 };
        let products = tiling.registers() * tiling.taps[0] * tiling.taps[1] * bytes.div_ceil(4);
        (60.0 + products as f64 + (image_loads + filter_loads) * for_a_load) / 3.2
    }

    /// And with the cache lines that its loads touch.
    fn clocks_to_load(&self, all: &Correlation) -> f64 {
        let (tiles, steps, bytes) = (self.tiles(all), self.steps(all), all.dtype.bytes());
        let tiles_of_warp = self.tiling.tiles().min(32) as i64;
        let lines = |tensor| {
            stretches(&tiles, tensor, tiles_of_warp, bytes, 128)
                * stretches(&steps, tensor, 32 / tiles_of_warp, bytes, 128)
        };
        let [image_loads, filter_loads] = self.loads();
        image_loads * lines(IMAGE) + filter_loads * lines(FILTER)
    }
}

/// The microseconds for that many tiles of that many steps, each of which takes `step` clocks.
fn time(
    tiling: &Tiling,
    (size, all_tiles, steps): (&GemmSize, i64, i64),
    splits: i64,
    step: f64,
    Context { card, limit, .. }: &Context,
) -> f64 {
    const LATENCY: f64 = 1400.0;
    let acc = tiling.registers() as f64;
    let blocks = tiles(all_tiles, tiling.tiles()) as f64 * splits as f64;
    let warps = (blocks / card.multiprocessors as f64).ceil() * (tiling.threads / 32) as f64;
    let steps = tiles(steps, splits as usize * tiling.sharers) as f64;
    let epilogue = match tiling.sharers {
        1 => 30.0 + 2.0 * acc / tiling.vector.max(tiling.groups) as f64,
        _ => 100.0 + 3.0 * acc,
    };
    let row = tiling.stencil().span(1) * tiling.groups;
    let weights = tiling.channels * tiling.taps[0] * tiling.taps[1] * tiling.groups;
    let warps_per_sm = 4 * (512 / (56 + tiling.registers() + weights + row)).max(1);
    let waiting = (warps / warps_per_sm as f64).ceil() * (steps + 0.5) * (LATENCY + 7.0 * step);
    cost::overall(size, splits, [warps * (steps * step + epilogue), waiting], card, *limit)
}

/// The images that make up about what memory delivers while one load is under way.
fn ahead(images: Axis, element_bytes: usize) -> i64 {
    const BYTES_IN_FLIGHT: i64 = 2 << 20;
    let each = (images.strides[IMAGE].abs() * element_bytes as i64).max(1);
    (BYTES_IN_FLIGHT / each).min(images.length / 4)
}

fn has_vectors(all: &Correlation, tiling: &Tiling, unit: i64) -> bool {
    let Correlation {
        groups, channels, rows: [n, z, y, x], k_axes: [c, deep, down, across], ..
    } = all;
    let [d, h, w] = &all.pixel_axes();
    let fits = |tensor, mut axes: [&Axis; 6], width: usize| {
        // The last two are x and the group.
        axes.swap(4, if tiling.vector > 1 { 5 } else { 4 });
        let [across @ .., along] = axes;
        width == 1 || all.vectorises(tensor, std::slice::from_ref(along), across, width)
    };
    let (stencil, vector) = (tiling.stencil(), tiling.vector as i64);
    let stays_aligned = |axis: &Axis, length: usize| {
        axis.length <= length as i64 || (length as i64 * axis.moves[2]) % vector == 0
    };
    let starts_aligned = (all.pads[2] + tiling.lead as i64) % vector == 0
        && stays_aligned(x, tiling.tile[1])
        && stays_aligned(across, tiling.taps[1]);
    (vector == 1
        || (unit == 1 && starts_aligned && (across.length == 1 || across.strides[FILTER] == 1)))
        && fits(IMAGE, [n, c, d, h, w, groups], stencil.input.vector)
        && fits(FILTER, [channels, c, deep, down, across, groups], stencil.weights.vector)
        && (tiling.sharers > 1
            || fits(OUTPUT, [n, channels, z, y, x, groups], stencil.input.vector))
}

structures! {
    [I: Index] Args<(), I> {
        blocks, tiles, teams, steps, taken, leap, ahead, slides, units, spreads, image, filter,
        epilogue
    }
}
