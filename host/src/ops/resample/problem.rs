//! A valid resizing or padding, and its launch.

use std::array::from_fn;

use tilekit_kernels::grid::pixel_source::Ratio;
use tilekit_kernels::grid::resample_bilinear;
use tilekit_kernels::grid::resample_pixels::{self, Rule};
use tilekit_kernels::grid::thread_tile::Tiling;
use tilekit_kernels::instance::Template;
use tilekit_kernels::layout::Divisor;

use super::{Pad, Resize, UNIT};
use crate::base::{DType, Result, TensorDesc};
use crate::ops::rows;
use crate::ops::thread_tiles::{Planes, bind};
use crate::plan::fields::{dense, structures};
use crate::plan::search::INDEX_32_LIMIT;
use crate::plan::{Candidate, Card, Context, Implements, Index, Problem, Refusal, Tolerance};
use crate::runtime::Instance;

#[derive(Clone, Copy)]
pub enum Method {
    /// With the pads at the start of z, y and x.
    Pixels(Rule, [usize; 3]),
    Bilinear {
        aligns_corners: bool,
        /// Along z, y and x, if they are not those of the sizes.
        scales: Option<[i64; 3]>,
    },
}

pub struct ResampleProblem {
    method: Method,
    planes: Planes,
    dtype: DType,
    /// The stride of the output along y.
    pitch: i64,
}

impl ResampleProblem {
    pub(super) fn new(method: Method, image: &TensorDesc, output: &TensorDesc) -> Result<Self> {
        let pitch =
            output.axes().nth(2).filter(|_| output.shape().len() == 4).map_or(0, |axis| axis.1);
        Ok(Self { method, planes: Planes::new(image, output, None)?, dtype: image.dtype(), pitch })
    }

    /// From a coordinate of the output to one of the image: what multiplies it, is added, and divides the sum.
    fn ratio(&self, i: usize) -> [i64; 3] {
        let (from, to) = (self.planes.pixels[i].0, self.planes.sizes[i]);
        match self.method {
            Method::Pixels(Rule::Ratio, _) => [from, 0, to],
            Method::Pixels(..) => [0, 0, 1],
            Method::Bilinear { scales: Some(scales), .. } => {
                let [from, to] =
                    [UNIT, scales[i]].map(|it| it >> (UNIT | scales[i]).trailing_zeros());
                [2 * from, from - to, 2 * to]
            }
            Method::Bilinear { aligns_corners: true, .. } => [from - 1, 0, (to - 1).max(1)],
            Method::Bilinear { .. } => [2 * from, from - to, 2 * to],
        }
    }

    fn ratio_as<I: Index>(&self, i: usize) -> Ratio<I> {
        let [times, plus, over] = self.ratio(i);
        Ratio { times: I::of(times), plus: I::of(plus), over: Divisor::new(over) }
    }

    fn copy_pixels<I: Index>(
        &self,
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (Method::Pixels(rule, pads), planes) = (self.method, &self.planes) else {
            return Err("it does not interpolate");
        };
        let own = planes.arrange::<I>(tiling)?;
        let args = resample_pixels::Args {
            tiles: own.tiles,
            rule,
            pads: pads.map(I::count),
            scales: from_fn(|i| planes.pixels[i].0 as f32 / planes.sizes[i] as f32),
            ratios: from_fn(|i| self.ratio_as(i)),
            image: own.image,
            y: own.matrix.spaced(0, tiling),
        };
        let launch = context.launch_listed(args.tiles.blocks.grid, args, |args, binding| {
            bind([(&mut args.image.tensor, 0), (&mut args.y.tensor, 1)], binding);
        });
        Ok(Candidate::new(own.cost, [launch]))
    }
}

impl Problem for ResampleProblem {
    fn takes(&self, instance: &Instance) -> bool {
        let interpolates = instance.template == Template::of::<resample_bilinear::Instance>();
        instance.serves(self.dtype, self.dtype)
            && interpolates == matches!(self.method, Method::Bilinear { .. })
    }

    fn fits_32_bits(&self) -> bool {
        let fits = |i: usize| {
            let [times, _, over] = self.ratio(i);
            over.max((times + 2) * self.planes.sizes[i]) <= INDEX_32_LIMIT
        };
        self.planes.fits_32_bits() && (0..3).all(fits)
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        match self.method {
            Method::Pixels(..) => Tolerance::EXACT,
            Method::Bilinear { .. } => rows::tolerance(self.dtype, 8.0),
        }
    }
}

dense!([] Rule);
structures! {
    [I: Index] resample_pixels::Args<I> { tiles, rule, pads, scales, ratios, image, y }
    [I: Index] resample_bilinear::Args<I> { tiles, ratios, reciprocals, image, heights, pitch, y }
}

// SAFETY: the tensors are the operands, the kernel keeps to the image's sizes, and `arrange` has checked the
// vectors.
unsafe impl Implements<Pad> for resample_pixels::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        tiling: &Tiling,
        problem: &ResampleProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        problem.copy_pixels::<I>(tiling, context)
    }
}

// SAFETY: the same.
unsafe impl Implements<Resize> for resample_pixels::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        tiling: &Tiling,
        problem: &ResampleProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        problem.copy_pixels::<I>(tiling, context)
    }
}

// SAFETY: the same, and the ratios take each pixel of the output to one of the image, which has some.
unsafe impl Implements<Resize> for resample_bilinear::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        tiling: &Tiling,
        problem: &ResampleProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (own, strip) = problem.planes.arrange_in_strips::<I>(tiling, &context.card)?;
        let args = resample_bilinear::Args {
            tiles: own.tiles,
            ratios: [1, 2].map(|i| problem.ratio_as(i)),
            reciprocals: [1, 2].map(|i| 1.0 / problem.ratio(i)[2] as f64),
            image: own.image,
            heights: [strip, problem.planes.sizes[1]].map(I::of),
            pitch: I::of(problem.pitch),
            y: own.matrix.tensor(0),
        };
        let launch = context.launch_listed(args.tiles.blocks.grid, args, |args, binding| {
            bind([(&mut args.image.tensor, 0), (&mut args.y, 1)], binding);
        });
        Ok(Candidate::new(own.cost, [launch]))
    }
}
