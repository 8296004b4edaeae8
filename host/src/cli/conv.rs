//! `tilekit conv` and `tilekit conv-transpose`: their flags, their operands, and what each entry of
//! a result should be.

use clap::Args;

use super::args::WindowArgs;
use super::case::{Job, Operand, Operation, laid_out, needed};
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::fusion::Fusion;
use super::options::Options;
use super::sum::Sum;
use super::values::{Algorithm, one_of};
use crate::ops::Role;
use crate::reference::Terms;
use crate::{Conv, ConvPass, DType};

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
    pub pass: ConvPass,
}

fn pass(text: &str) -> Result<ConvPass, String> {
    let passes =
        [("forward", ConvPass::Forward), ("data", ConvPass::Data), ("weights", ConvPass::Weights)];
    one_of(text, &passes)
}

/// A pass whose inputs are its two tensors, and then the bias and the residual if it has them.
pub struct Convolution {
    op: Conv,
    pub fusion: Fusion,
    terms: Terms,
    pub products: u128,
}

impl ConvArgs {
    /// It is transposed if it has an `output_pad`.
    pub fn job(
        &self,
        output_pad: Option<&[usize]>,
        mut files: Vec<Data>,
        dtype: DType,
        options: &Options,
    ) -> Outcome<Job> {
        let bias = match options.input.get(2) {
            Some(_) if options.bias.is_some() => {
                return Err(Failure::input("the bias is given twice, by --input and by --bias"));
            }
            Some(name) => Some(Some(name.clone())),
            None => options.bias.clone(),
        };
        files.truncate(2);
        let order = Conv::order(self.pass);
        let [image, weights, output] = order.map(|nth| files.get(nth).map(|file| &file.shape[..]));

        let filter = weights.and_then(|shape| shape.get(2..));
        let op = Conv::new(self.window.window(filter)?).groups(self.groups).pass(self.pass);
        let mut op = output_pad.into_iter().fold(op, Conv::transposed);
        if let Some(Algorithm::Conv(algorithm)) = options.algorithm {
            op = op.algorithm(algorithm);
        }
        let image = needed("--image", self.window.image.as_deref().or(image))?;
        let given = weights.map(|shape| op.out_channels(shape));
        let given = given.or_else(|| output?.get(1).copied());
        let channels = needed("--out-channels", self.out_channels.or(given))?;
        let shapes =
            [image.into(), op.weights_shape(image, channels)?, op.output_shape(image, channels)?];
        let shapes = order.map(|nth| &shapes[nth][..]);

        let mut files = files.into_iter().zip(&options.input);
        let describe = |shape: &[usize]| laid_out(dtype, shape, options);
        let [first, second, output] =
            shapes.map(|shape| Operand::new(describe(shape)?, files.next()));
        let (mut inputs, output) = (vec![first?, second?], output?);
        let names = [&bias, &options.residual];
        let fusion = Fusion::new(names, (shapes[2], 1), describe, &mut inputs, options)?;

        let terms = Terms::new(&op, shapes)?;
        let len = |shape: &[usize]| shape.iter().product::<usize>() as u128;
        let products = len(terms.shape(Role::Windows)) * len(&terms.shape(Role::Taps)[1..]);
        let op = op.precision(options.precision.unwrap_or_default());
        let convolution = Box::new(Convolution { op, fusion, terms, products });
        Ok(Job { operation: Operation::Conv(convolution), inputs, output })
    }
}

impl Convolution {
    pub fn options(&self, inputs: &[Operand]) -> Conv {
        self.fusion.planned(self.op.clone(), inputs, [Conv::bias, Conv::residual])
    }

    /// The result's entry at `index`, and how many products it has.
    pub fn entry(&self, index: &[usize], inputs: &[Data]) -> (Sum, usize) {
        let (mut sum, mut count) = (Sum::default(), 0);
        self.terms.each(index, |positions| {
            let factors = [0, 1].map(|nth| positions[nth].map_or(0.0, |at| inputs[nth].number(at)));
            sum = sum.plus_product(factors, inputs[0].dtype);
            count += usize::from(!positions.contains(&None));
        });
        (self.fusion.finish(sum, index, inputs), count)
    }
}
