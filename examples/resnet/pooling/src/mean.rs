//! Global average pooling.

use pooling_kernels::mean_pool::{self, Args, Tiling};
use tilekit::kernels::grid::Tiles;
use tilekit::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Refusal, Search,
    Tolerance,
};
use tilekit::{Error, Result, TensorDesc};

use crate::{KERNELS, OPERANDS, Pooling, TOO_MANY_BLOCKS, lengths, view};

/// The output `[N, C]` is the mean over the pixels of the image `[N, C, H, W]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MeanPool;

impl Operation for MeanPool {
    const NAME: &'static str = "mean pooling";
    type Problem = Pooling;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<Pooling> {
        let [image, output] = operands.first();
        let [n, c, h, w] = lengths(image)?;
        Error::check_type("output", image.dtype(), output.dtype())?;
        Error::check_shape("output", &[n, c], output.shape())?;
        let [member, channel, row, column] = std::array::from_fn(|axis| image.strides()[axis]);
        if h > 1 && w > 1 && row != column * w as isize {
            return Err(Error::invalid(format!("the rows of {image} are not packed")));
        }
        let pixels = TensorDesc::new(image.dtype(), [n, h * w, c])?
            .with_strides([member, if w > 1 { column } else { row }, channel])?
            .with_alignment(image.alignment());
        // Instances add the pixels in different orders, and each addition rounds in f32.
        let tolerance = Tolerance::relative((h * w) as f64 * f64::from(f32::EPSILON));
        Ok(Pooling { image: pixels, output: output.clone(), options: (), tolerance })
    }

    fn search(_: &Pooling, search: &mut Search<'_, Self>) {
        search.kernel::<mean_pool::Instance>(&KERNELS);
    }

    fn key(&self) -> Key {
        Key::new("mean-pool")
    }
}

// SAFETY: the views are those of the two operands, in whole and aligned vectors.
unsafe impl Implements<MeanPool> for mean_pool::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        tiling: &Tiling,
        Pooling { image, output, .. }: &Pooling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let lengths = std::array::from_fn(|axis| output.shape()[axis] as i64);
        let args = Args::<(), I> {
            image: view(image, tiling.vector)?,
            output: view(output, 1)?,
            tiles: Tiles::new(lengths, [1, tiling.channels()]).ok_or(TOO_MANY_BLOCKS)?,
        };
        let launch = context.launch(args.tiles.grid, args, |args, binding| {
            args.image.bind(binding.address(0));
            args.output.bind(binding.address(1));
        });
        Ok(Candidate::new(1.0 / tiling.vector as f64, [launch]))
    }
}
