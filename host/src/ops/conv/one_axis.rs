//! The depthwise kernel for one contiguous axis: its cost, and its launch.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::conv_1d::{self, Args, Tiling};
use tilekit_kernels::layout::Radix;
use tilekit_kernels::view::View;

use super::correlation::{Correlation, FILTER, IMAGE, OUTPUT, strided};
use super::phase::Phase;
use super::problem::ConvKernel;
use crate::ops::axes::volume;
use crate::ops::cost::tiles;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::cost;
use crate::ops::rows::LEAD_BYTES;
use crate::plan::fields::structures;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, require};
use crate::plan::{Binding, Context, Index, Launch, Refusal};

/// The threads of a launch. An unaligned row meets one more vector.
fn vectors(tiling: &Tiling, all: &Correlation) -> [i64; 4] {
    let of_row = tiles(all.rows[3].length + tiling.vector as i64 - 1, tiling.runs * tiling.vector);
    [all.rows[0].length, all.groups.length, all.channels.length, of_row]
}

impl ConvKernel for conv_1d::Instance {
    type Tiling = Tiling;
    type Schedule = &'static Tiling;

    fn schedule<I: Index>(
        tiling: &'static Tiling,
        all: &Phase,
        Context { card, limit, .. }: &Context,
    ) -> Result<(f64, Self::Schedule), Refusal> {
        let ([_, planes @ .., x], [others @ .., taps]) = (all.rows, all.k_axes);
        let is_one_row = |i: usize| all.pixels[i].0 == 1 && all.pads[i] == 0;
        let is_depthwise = volume(&planes) * volume(&others) == 1 && (0..2).all(is_one_row);
        require(is_depthwise && !all.is_wide(), "it is for depthwise layers of one axis")?;
        let is_dense = (x.moves[2], x.strides[IMAGE], x.strides[OUTPUT]) == (1, 1, 1);
        require(
            is_dense && taps.moves[2] <= 1 && all.spreads == [1; 3],
            "it needs contiguous rows, and a stride and a dilation of 1",
        )?;
        let threads: f64 = vectors(tiling, all).iter().map(|&length| length as f64).product();
        require(I::BITS == 64 || threads <= INDEX_32_LIMIT as f64, TOO_MANY_BLOCKS)?;

        let warps = threads / 32.0 / card.multiprocessors as f64;
        let steps = tiles(taps.length + i64::from(all.dtype.bytes() == 2), tiling.taps);
        // Each load of a warp touches four cache lines, which take a clock each.
        let loads = (tiling.runs * (tiling.vector + tiling.taps) * all.dtype.bytes() / 4) as f64;
        let products = (tiling.registers() * tiling.taps) as f64;
        let busy = warps * (30.0 + steps as f64 * (10.0 + 4.0 * loads + products / 4.0));
        let warps_per_sm = 640.0 / tiling.registers().max(16) as f64;
        let waiting = (warps / warps_per_sm).ceil() * (1200.0 + 200.0 * steps as f64);
        Ok((cost::overall(&all.size, 1, [busy, waiting], card, *limit), tiling))
    }

    fn launch<I: Index>(
        tiling: &Self::Schedule,
        all: &Phase,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let Correlation { groups, channels, rows: [n, .., x], k_axes: [.., taps], .. } = **all;
        let (vectors, [image, filter]) =
            (vectors(tiling, all), [IMAGE, FILTER].map(|it| all.placement(it)));
        let (epilogue, targets) =
            all.epilogue([n, groups, channels], None, |tensor| strided([x], tensor));
        let row_stride = groups.strides[IMAGE];
        let rows_ahead = LEAD_BYTES / (row_stride.abs() * image.element_bytes as i64).max(1);
        let args = Args::<(), I> {
            blocks: Tiles::new([vectors.iter().product()], [tiling.threads])
                .ok_or(TOO_MANY_BLOCKS)?,
            vectors: Radix::new(vectors),
            leap: I::of(vectors[3] * tiling.vector as i64),
            taps: I::of(taps.length),
            prefetching: I::of(
                (n.length * groups.length - rows_ahead).max(0) * vectors[2] * vectors[3],
            ),
            ahead: rows_ahead * row_stride,
            pad: I::of(all.pads[2]),
            image: View::new(image.start, strided([n, groups, all.pixel_axes()[2]], IMAGE)),
            filter: View::new(filter.start, strided([channels, groups, taps], FILTER)),
            epilogue,
        };
        let bind = move |args: &mut Args<(), I>, binding: &Binding<'_, EpilogueScalars>| {
            args.image.bind(binding.address(image.operand));
            args.filter.bind(binding.address(filter.operand));
            targets.bind(&mut args.epilogue, binding);
            // With nothing to add up, neither the inputs nor alpha may reach the result.
            if args.epilogue.scaling.alpha == 0.0 || args.taps == I::ZERO {
                (args.taps, args.epilogue.scaling.alpha) = (I::ZERO, 0.0);
            }
        };
        Ok(vec![context.launch_listed(args.blocks.grid, args, bind)])
    }
}

structures!([I: Index] Args<(), I> { blocks, vectors, leap, taps, prefetching, ahead, pad, image, filter, epilogue });
