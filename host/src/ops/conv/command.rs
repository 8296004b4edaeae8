//! `tilekit conv` and `tilekit conv-transpose`.

use clap::{Args, Subcommand};
use tilekit::reference::ConvTerms;
use tilekit::{Conv, ConvAlgorithm, ConvPass, DType, EpilogueScalars, TensorDesc, Tiling};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Convolves, or gives a gradient. Inputs: image, weights [, bias]
    Conv(ConvArgs),
    /// As conv, transposed. The weights are [C, K/groups, filter]
    ConvTranspose {
        #[command(flatten)]
        conv: ConvArgs,
        /// Pixels added at the end of each axis of the output
        #[arg(long, value_parser = list, default_value = "0")]
        output_pad: List,
    },
}

#[derive(Clone, Args)]
pub struct ConvArgs {
    #[command(flatten)]
    window: WindowArgs,
    /// The output's channels
    #[arg(long, value_name = "K")]
    out_channels: Option<usize>,
    /// Groups of channels that do not meet
    #[arg(long, value_name = "G", default_value = "1")]
    groups: usize,
    /// forward, data (inputs: dy, weights) or weights (inputs: image, dy)
    #[arg(long, value_parser = pass, default_value = "forward")]
    pass: ConvPass,
    /// The type of the weights' gradient, which may be f32 beside 16 bits [default: that of the inputs]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    to: Option<DType>,
}

fn pass(text: &str) -> Result<ConvPass, String> {
    let passes =
        [("forward", ConvPass::Forward), ("data", ConvPass::Data), ("weights", ConvPass::Weights)];
    one_of(text, &passes)
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[
        "precision",
        "bias",
        "residual",
        "activation",
        "relu",
        "workspace",
        "layout",
        "algorithm",
    ];
    const ALGORITHMS: &[&str] = &["direct", "implicit", "im2col"];

    fn most_inputs(&self) -> usize {
        let (Self::Conv(conv) | Self::ConvTranspose { conv, .. }) = self;
        2 + usize::from(conv.pass == ConvPass::Forward)
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        match self {
            Self::Conv(conv) => conv.job(None, given),
            Self::ConvTranspose { conv, output_pad } => conv.job(Some(output_pad), given),
        }
    }

    fn draw(draw: &mut Draw<'_>) {
        let (is_transposed, many) = (draw.rng.one_in(6), draw.length(0.3).max(1));
        // TMA takes few of the other layers, and some of its routes need a stride.
        let is_usual = draw.instance.kernel().starts_with("gemm") && draw.rng.one_in(2);
        let (groups, [channels, out_channels]) = match draw.rng.below(4) {
            _ if is_usual => (1, [0.4, 0.3].map(|share| draw.length(share).next_multiple_of(8))),
            // An instance that tiles the groups is for depthwise layers.
            0 | 1 if draw.instance.tiling().get("groups").is_some() => {
                (many, [1, draw.rng.pick(&[1, 1, 1, 2])])
            }
            _ if draw.instance.kernel() == "conv_grouped" => {
                (many, [draw.rng.pick(&[4, 8, 16]); 2])
            }
            0 => (2 + draw.rng.below(3), [draw.length(0.2), draw.length(0.3)]),
            _ => (1, [draw.length(0.3), draw.length(0.45)]),
        };
        draw.word(if is_transposed { "conv-transpose" } else { "conv" });
        let stride =
            if is_usual { usual_window(draw, channels) } else { draw.window(groups * channels) };
        draw.option("out-channels", groups * out_channels);
        draw.option("groups", groups);
        let pass = draw.rng.pick(&["forward", "forward", "data", "weights"]);
        draw.option("pass", pass);
        if pass == "weights" && draw.dtype.bytes() == 2 {
            draw.sometimes(3, "to", "f32");
        }
        draw.sometimes(6, "algorithm", "im2col");
        if is_transposed {
            let pad: Vec<_> = stride.iter().map(|&stride| draw.rng.below(stride)).collect();
            draw.option("output-pad", joined(&pad));
        }
        draw.workspace();
        Fusion::draw(draw);
    }
}

/// Gives a channels-last image and a window that is common in models, and returns the strides.
fn usual_window(draw: &mut Draw<'_>, channels: usize) -> Vec<usize> {
    let [filter, stride] = draw.rng.pick(&[[3, 1], [3, 2], [3, 2], [4, 2], [5, 2]]);
    let (images, [height, width]) = (1 + draw.rng.below(3), [(); 2].map(|()| 2 + draw.length(0.2)));
    let image = joined(&[images, channels, height, width]);
    let pad = (filter - 1) / 2;
    draw.word(format!(
        "--image {image} --filter {filter} --stride {stride} --pad {pad} --layout nhwc"
    ));
    vec![stride; 2]
}

/// A pass whose inputs are its two tensors, and then the bias and the residual if it has them.
struct Convolution {
    op: Conv,
    fusion: Fusion,
    terms: ConvTerms,
    products: u128,
}

impl ConvArgs {
    /// It is transposed if it has an `output_pad`.
    fn job(&self, output_pad: Option<&[usize]>, mut given: Given<'_>) -> Outcome<Job> {
        let options = given.options;
        let bias = match options.input.get(2) {
            Some(_) if options.bias.is_some() => {
                return Err(Failure::input("the bias is given twice, by --input and by --bias"));
            }
            Some(name) => Some(Some(name.clone())),
            None => options.bias.clone(),
        };
        given.files.truncate(2);
        // Which of the image, the weights and the output each tensor is. Each order is its own inverse.
        let order = match self.pass {
            ConvPass::Data => [2, 1, 0],
            ConvPass::Weights => [0, 2, 1],
            _ => [0, 1, 2],
        };
        let [image, weights, output] = order.map(|nth| Some(&given.files.get(nth)?.shape[..]));

        let filter = weights.and_then(|shape| shape.get(2..));
        let op = Conv::new(self.window.window(filter)?).groups(self.groups).pass(self.pass);
        let op = output_pad.into_iter().fold(op, Conv::transposed);
        let op = match options.algorithm {
            Some("direct") => op.algorithm(ConvAlgorithm::Direct),
            Some("implicit") => op.algorithm(ConvAlgorithm::Implicit),
            Some(_) => op.algorithm(ConvAlgorithm::Im2Col),
            None => op,
        };
        let image = needed("--image", self.window.image.as_deref().or(image))?;
        let known = weights.map(|shape| op.out_channels(shape));
        let known = known.or_else(|| output?.get(1).copied());
        let channels = needed("--out-channels", self.out_channels.or(known))?;
        let shapes =
            [image.into(), op.weights_shape(image, channels)?, op.output_shape(image, channels)?];
        let len = |shape: &[usize]| shape.iter().map(|&length| length as u128).product::<u128>();
        // Each window meets one filter. A transposed convolution's windows are its image's pixels.
        let products =
            len(&shapes[if output_pad.is_some() { 0 } else { 2 }]) * len(&shapes[1][1..]);
        let shapes = order.map(|nth| &shapes[nth][..]);

        let mut files = given.take_files();
        let describe = |shape: &[usize]| given.laid_out(shape);
        let [first, second] = [0, 1].map(|nth| Operand::new(describe(shapes[nth])?, files.next()));
        let describe = |shape: &[usize]| {
            let desc = describe(shape)?;
            TensorDesc::new(self.to.unwrap_or(desc.dtype()), shape)?.with_strides(desc.strides())
        };
        let (mut inputs, output) =
            (vec![first?, second?], Operand::new(describe(shapes[2])?, None)?);
        let names = [&bias, &options.residual];
        let fusion = Fusion::new(names, (shapes[2], 1), describe, &mut inputs, options)?;

        let terms = ConvTerms::new(&op, shapes)?;
        let op = op.precision(options.precision.unwrap_or_default()).ample_workspace();
        let op = options.workspace.into_iter().fold(op, Conv::workspace);
        let task = Box::new(Convolution { op, fusion, terms, products });
        Ok(Job { task, inputs, output })
    }
}

impl Task for Convolution {
    type Operation = Conv;

    fn operation(&self, tiling: Tiling) -> Conv {
        self.op.clone().tiling(tiling)
    }

    fn scalars(&self) -> EpilogueScalars {
        self.fusion.epilogue().scalars()
    }
}

impl Reference for Convolution {
    fn expected(&self, index: &[usize], &Inputs { sources: inputs, .. }: &Inputs<'_>) -> Expected {
        let (mut sum, mut count, mut may_be_nan) = (Sum::default(), 0, false);
        self.terms.each(index, |positions| {
            let factors = [0, 1].map(|nth| positions[nth].map_or(0.0, |at| inputs[nth].number(at)));
            let is_padding = positions.contains(&None);
            if is_padding && self.terms.may_skip_padding() {
                may_be_nan |= (factors[0] * factors[1]).is_nan();
            } else {
                sum = sum.plus_product(factors, inputs[0].dtype);
                count += usize::from(!is_padding);
            }
        });
        let sum = self.fusion.finish(sum, index, inputs);
        if may_be_nan { Expected::SumOrNan(sum, count) } else { Expected::Sum(sum, count) }
    }

    fn products(&self) -> u128 {
        self.products
    }
}
