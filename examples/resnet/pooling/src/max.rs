//! Max pooling.

use pooling_kernels::max_pool::{self, Args, Tiling};
use tilekit::kernels::grid::Tiles;
use tilekit::kernels::layout::{Radix, Slide};
use tilekit::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Place, Refusal, Search,
    Tolerance, WORKSPACE,
};
use tilekit::{CopyOp, Error, Result, TensorDesc};

use crate::{KERNELS, OPERANDS, Pooling, TOO_MANY_BLOCKS, lengths, view};

/// The largest pixel under each 3x3 window, with a padding of 1. The image and the output are
/// `[N, C, H, W]`, and the output is channels-last in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MaxPool {
    /// From one window to the next, along both axes.
    pub stride: u8,
}

impl Operation for MaxPool {
    const NAME: &'static str = "max pooling";
    type Problem = Pooling<Self>;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<Self::Problem> {
        let ([image, output], stride) = (operands.first(), usize::from(self.stride));
        let [n, c, h, w] = lengths(image)?;
        if stride == 0 {
            return Err(Error::invalid("the stride is 0"));
        }
        Error::check_type("output", image.dtype(), output.dtype())?;
        let expected = [n, c, h.div_ceil(stride), w.div_ceil(stride)];
        Error::check_shape("output", &expected, output.shape())?;
        let (image, output) = (image.permuted(&[0, 2, 3, 1])?, output.permuted(&[0, 2, 3, 1])?);
        Ok(Pooling { image, output, options: *self, tolerance: Tolerance::EXACT })
    }

    fn search(_: &Self::Problem, search: &mut Search<'_, Self>) {
        search.kernel::<max_pool::Instance>(&KERNELS);
    }

    fn key(&self) -> Key {
        Key::new("max-pool").with("stride", self.stride)
    }
}

// SAFETY: the views are those of the two operands, or of the image's copy, in whole and aligned vectors.
unsafe impl Implements<MaxPool> for max_pool::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        &Tiling { threads, vector, .. }: &Tiling,
        Pooling { image, output, options, .. }: &Pooling<MaxPool>,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let slide = Slide { stride: I::of(options.stride.into()), dilation: I::ONE, pad: I::ONE };
        // An image that is not channels-last is first copied into the workspace.
        let packed = TensorDesc::new(image.dtype(), image.shape()).or(Err("it is too large"))?;
        let packed = packed.with_alignment(16);
        let (image, source, mut launches) = if image.strides()[3] == 1 {
            (image, 0, Vec::new())
        } else {
            let places = [Place::new(image, 0, 0), Place::new(&packed, WORKSPACE, 0)];
            (&packed, WORKSPACE, context.chain(&CopyOp::new(), places, (), 0)?)
        };
        let args = Args::<(), I> {
            image: view(image, vector)?,
            output: view(output, vector)?,
            slides: [slide; 2],
            outputs: Radix::new(std::array::from_fn(|axis| output.shape()[axis] as i64)),
            tiles: Tiles::new([output.len() as i64], [threads * vector]).ok_or(TOO_MANY_BLOCKS)?,
        };
        launches.push(context.launch(args.tiles.grid, args, move |args, binding| {
            args.image.bind(binding.address(source));
            args.output.bind(binding.address(1));
        }));
        // The fewest accesses win.
        Ok(Candidate::new(1.0 / vector as f64, launches))
    }
}
