//! Max and average pooling.

pub(super) mod reference;

use std::array::from_fn;

use tilekit_kernels::grid::pool_windows::{self, Args};
use tilekit_kernels::layout::Slide;

use super::rows;
pub(super) use super::thread_tiles::ELEMENTWISE as KERNELS;
use super::thread_tiles::{Planes, bind};
use super::window::{Sweep, Window};
use crate::base::{DType, Error, Result};
use crate::plan::fields::structures;
use crate::plan::search::INDEX_32_LIMIT;
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal,
    Search, Tolerance,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// The maximum or the average of each [`Window`] of an image `[N, C, spatial...]`, in f16, bf16, f32 or f64.
///
/// Its operands are the image, the output, and for a maximum optionally its indices. An index is i64, and
/// counts the pixels of a plane in row-major order. It is the first of equals, and the last NaN. Padding is
/// never a maximum, so a window with no pixel gives negative infinity at index -1.
///
/// ```
/// use tilekit::{Device, Pool, Window, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let image = stream.upload(&array![[[1f32, 2.0, 3.0, 4.0, 5.0]]])?;
/// let pool = Pool::average(Window::new([2]).stride([2])).ceil(true);
/// let mut output = stream.empty::<f32>(pool.output_shape(image.shape())?)?;
/// pool.run(&stream, &image, &mut output, None)?;
/// assert_eq!(stream.download::<f32>(&output)?, array![[[1.5, 3.5, 5.0]]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    window: Window,
    is_max: bool,
    is_ceil: bool,
    counts_pad: bool,
    tiling: Tiling,
}

impl Pool {
    /// The maximum, which is NaN if any pixel is.
    pub fn max(window: Window) -> Self {
        Self { window, is_max: true, is_ceil: false, counts_pad: false, tiling: Tiling::new() }
    }

    /// The average of the window's pixels that are in the image.
    pub fn average(window: Window) -> Self {
        Self { is_max: false, ..Self::max(window) }
    }

    /// Whether a last window may overhang the padded image, if it starts before the image ends.
    #[must_use]
    pub fn ceil(self, is_ceil: bool) -> Self {
        Self { is_ceil, ..self }
    }

    /// Whether an average counts the padding as zeros. It never counts an overhang.
    #[must_use]
    pub fn count_pad(self, counts_pad: bool) -> Self {
        Self { counts_pad, ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// The shape of the output, for an image of that shape.
    pub fn output_shape(&self, image: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let (image, sweeps) = (image.as_ref(), self.sweeps(image.as_ref())?);
        Ok(image[..2].iter().copied().chain(sweeps.iter().map(|sweep| sweep.windows)).collect())
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(
        &self,
        stream: &Stream,
        image: &Tensor,
        output: &mut Tensor,
        indices: Option<&mut Tensor>,
    ) -> Result<()> {
        stream.run(self, [Some(image), Some(output), indices.as_deref()], ())
    }

    fn sweeps(&self, image: &[usize]) -> Result<Vec<Sweep>> {
        self.window.sweeps_rounding(image, self.is_ceil)
    }
}

/// A valid pooling.
#[doc(hidden)]
pub struct PoolProblem {
    planes: Planes,
    sweeps: [Sweep; 3],
    dtype: DType,
    is_max: bool,
    counts_pad: bool,
}

impl Operation for Pool {
    const NAME: &'static str = "pooling";
    type Problem = PoolProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const INDICES: Operand = Operand::output("indices").called("the indices").optional();
        const {
            &[
                Operand::input("image").called("its image"),
                Operand::output("output").called("its output"),
                INDICES,
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<PoolProblem> {
        let ([image, output], indices) = (operands.first(), operands.get(2));
        Error::check_shape("output", &self.output_shape(image.shape())?, output.shape())?;
        if let Some(indices) = indices {
            if !self.is_max {
                return Err(Error::invalid("an average has no indices"));
            }
            Error::check_type("indices", DType::I64, indices.dtype())?;
            Error::check_shape("indices", output.shape(), indices.shape())?;
        }
        let (planes, sweeps) =
            (Planes::new(image, output, indices)?, Sweep::three(&self.sweeps(image.shape())?));
        Ok(PoolProblem {
            planes,
            sweeps,
            dtype: image.dtype(),
            is_max: self.is_max,
            counts_pad: self.counts_pad,
        })
    }

    fn search(_: &PoolProblem, search: &mut Search<'_, Self>) {
        search.kernel::<pool_windows::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let key = Key::new("pool").flag(if self.is_max { "max" } else { "average" }, true);
        self.window.add_to(key).flag("ceil", self.is_ceil).flag("count-pad", self.counts_pad)
    }
}

impl Problem for PoolProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        let fits = |sweep: &Sweep| {
            sweep.padded.max((sweep.filter - 1) * sweep.dilation) as i64 <= INDEX_32_LIMIT / 2
        };
        self.planes.fits_32_bits() && self.sweeps.iter().all(fits)
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        if self.is_max { Tolerance::EXACT } else { rows::tolerance(self.dtype, 8.0) }
    }
}

structures!([I: Index] Args<I> { tiles, is_max, taps, slides, counted, image, y, indices });

// SAFETY: the tensors are the operands, the kernel keeps to the image's sizes, and `arrange` has checked the
// vectors.
unsafe impl Implements<Pool> for pool_windows::Instance {
    type Tiling = pool_windows::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &PoolProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (PoolProblem { planes, sweeps, .. }, own) =
            (problem, problem.planes.arrange::<I>(tiling)?);
        let counted = |i: usize| match problem.counts_pad {
            true => [-I::count(sweeps[i].pad), I::count(sweeps[i].padded)],
            false => [I::ZERO, I::of(planes.pixels[i].0)],
        };
        let slide = |Sweep { stride, dilation, pad, .. }| Slide {
            stride: I::count(stride),
            dilation: I::count(dilation),
            pad: I::count(pad),
        };
        let args = Args {
            tiles: own.tiles,
            is_max: problem.is_max,
            taps: sweeps.map(|sweep| I::count(sweep.filter)),
            slides: sweeps.map(slide),
            counted: from_fn(counted),
            image: own.image,
            y: own.matrix.spaced(0, tiling),
            indices: own.matrix.spaced(2, tiling),
        };
        let launch = context.launch_listed(args.tiles.blocks.grid, args, |args, binding| {
            bind(
                [
                    (&mut args.image.tensor, 0),
                    (&mut args.y.tensor, 1),
                    (&mut args.indices.tensor, 2),
                ],
                binding,
            );
        });
        Ok(Candidate::new(own.cost, [launch]))
    }
}
