//! The kernel for groups of 4, 8 or 16 channels: its cost, and its launch.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::conv_grouped::{
    self, Args, CHANNELS, QUADS, RESIDENT, TAPS, Tiling, VECTOR, WARPS,
};
use tilekit_kernels::layout::{Radix, Strided};
use tilekit_kernels::view::View;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, coalesced, strided};
use super::phase::Phase;
use super::problem::ConvKernel;
use crate::ops::axes::volume;
use crate::ops::cost::tiles;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::cost;
use crate::plan::fields::structures;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Binding, Context, Index, Launch, Refusal};

/// The most rounds of tiles for which a warp keeps its weights. With more, the last blocks end late.
const MOST_ROUNDS: i64 = 4;

/// How an instance takes a correlation.
pub struct Grouped {
    /// The channels of all groups, in the image and in the other tensors.
    channels: [Axis; 2],
    units: [i64; 2],
    tiles: [i64; 4],
    /// A warp's rounds, each with a tile for every quad.
    rounds: i64,
}

/// The channels of all groups, if each lane's are an aligned vector of one group.
fn channels(all: &Correlation) -> Result<[Axis; 2], Refusal> {
    let Correlation { groups, channels, rows, k_axes: [c, deep, down, across], .. } = all;
    require(
        c.length == channels.length && matches!(c.length, 4 | 8 | 16),
        "it is for groups of 4, 8 or 16 channels, in and out",
    )?;
    require(
        deep.length == 1 && [down, across].iter().all(|it| (1..=TAPS as i64).contains(&it.length)),
        "it is for filters of up to 1x3x3",
    )?;
    const UNALIGNED: Refusal = "its vectors need channels that are contiguous and aligned";
    let [inputs] = coalesced(&[*groups, *c], &[IMAGE]).ok_or(UNALIGNED)?;
    let [outputs] = coalesced(&[*groups, *channels], &[FILTER, OUTPUT, OUTPUT + 1, OUTPUT + 2])
        .ok_or(UNALIGNED)?;
    let has_vectors = all.vectorises(IMAGE, &[inputs], all.pixel_axes().iter().chain(rows), VECTOR)
        && all.vectorises(FILTER, &[*c], [&outputs, down, across], VECTOR)
        && all.vectorises(OUTPUT, &[outputs], rows, VECTOR);
    require(has_vectors, UNALIGNED).map(|()| [inputs, outputs])
}

impl ConvKernel for conv_grouped::Instance {
    type Tiling = Tiling;
    type Schedule = Grouped;

    fn schedule<I: Index>(
        tiling: &'static Tiling,
        all: &Phase,
        Context { card, limit, .. }: &Context,
    ) -> Result<(f64, Grouped), Refusal> {
        let (channels, [height, width, _]) = (channels(all)?, tiling.tile());
        require(all.has_window(), "it reads an image, and not a column matrix")?;
        require(all.spreads == [1; 3], "the stride has too many phases")?;
        require(!all.is_wide(), "it writes only its own type")?;
        let unit = |axis, length| all.unit(axis, [length, TAPS], tiling.stride);
        let (units, [n, z, y, x]) = ([unit(0, height)?, unit(1, width)?], all.rows);
        let counts = [n.length, z.length, tiles(y.length, height), tiles(x.length, width)];

        let work = tiles(counts.iter().product(), QUADS) * tiles(channels[0].length, CHANNELS);
        let per_sm = work as f64 / card.multiprocessors as f64;
        let waves = per_sm / (RESIDENT * WARPS) as f64;
        let rounds = ((waves / 2.0) as i64).clamp(1, MOST_ROUNDS);
        // Each access of a warp touches a cache line for each quad, and those take a clock each.
        let weights = (2 * volume(&all.k_axes[1..])) as f64 / rounds as f64;
        let accesses = (tiling.span(0) * tiling.span(1) + height * width) as f64 + weights;
        let clocks = [per_sm * accesses * QUADS as f64, waves.ceil() * 3000.0];
        let time = cost::overall(&all.size, 1, clocks, card, *limit);
        Ok((time, Grouped { channels, units, tiles: counts, rounds }))
    }

    fn launch<I: Index>(
        &Grouped { channels: [inputs, outputs], units, tiles: counts, rounds }: &Grouped,
        all: &Phase,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let Correlation { rows: [n, z, y, x], k_axes: [c, _, down, across], .. } = **all;
        let ([image, filter], [d, h, w]) =
            ([IMAGE, FILTER].map(|it| all.placement(it)), all.pixel_axes());
        let (epilogue, targets) =
            all.epilogue([n, z, Axis::ONE], None, |tensor| strided([y, x, outputs], tensor));
        let run = rounds as usize * QUADS;
        let warps = [tiles(counts.iter().product(), run), tiles(inputs.length, CHANNELS)];
        let args = Args::<(), I> {
            blocks: Tiles::new([warps.iter().product()], [WARPS]).ok_or(TOO_MANY_BLOCKS)?,
            warps: Radix::new(warps),
            run: I::count(run),
            tiles: Radix::new(counts),
            slides: all.slides(),
            units: units.map(I::of),
            image: View::new(image.start, strided([n, d, h, w, inputs], IMAGE)),
            filter: View::new(filter.start, strided([outputs, down, across, c], FILTER)),
            epilogue,
        };
        let bind = move |args: &mut Args<(), I>, binding: &Binding<'_, EpilogueScalars>| {
            targets.bind(&mut args.epilogue, binding);
            // With an alpha of 0, the inputs may not reach the result, so they are read as empty.
            if args.epilogue.scaling.alpha == 0.0 {
                args.image = View::new(0, Strided::new([0; 5], [0; 5]));
                args.filter = View::new(0, Strided::new([0; 4], [0; 4]));
            }
            args.image.bind(binding.address(image.operand));
            args.filter.bind(binding.address(filter.operand));
        };
        Ok(vec![context.launch_listed(args.blocks.grid, args, bind)])
    }
}

structures!([I: Index] Args<(), I> { blocks, warps, run, tiles, slides, units, image, filter, epilogue });
