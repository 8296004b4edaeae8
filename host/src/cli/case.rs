//! From a case's flags and files to a problem.

use super::args::{Case, ColumnsArgs, CopyArgs};
use super::conv::Convolution;
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::files;
use super::gemm::Multiplication;
use super::options::{Layout, Options};
use super::values::Algorithm;
use crate::dice::Dice;
use crate::{ConvPass, DType, Error, Result, Rounding, TensorDesc, Window};

pub enum Operation {
    Col2Im { window: Window, accumulate: bool, algorithm: Option<Algorithm> },
    Im2Col { window: Window },
    Copy { order: Vec<usize>, rounding: Rounding, saturate: bool },
    Gemm(Multiplication),
    Conv(Box<Convolution>),
}

/// A tensor, with the strides that it has on the device.
pub struct Operand {
    /// With its axes as files have them, and as the operation sees them.
    pub desc: TensorDesc,
    pub seen: TensorDesc,
    /// The order that makes the one of the other.
    pub order: Vec<usize>,
    /// How far its first element is past an aligned one.
    pub offset: usize,
    /// Its elements, if a file gives them.
    pub file: Option<Data>,
}

impl Operand {
    /// Fails unless the named file, if there is one, has its type and shape.
    pub fn new(desc: TensorDesc, file: Option<(Data, &String)>) -> Outcome<Self> {
        if let Some((data, name)) = &file {
            let agrees = Error::check_type("tensor", desc.dtype(), data.dtype)
                .and_then(|()| Error::check_shape("tensor", desc.shape(), &data.shape));
            agrees.map_err(|error| Failure::from(error).at(name))?;
        }
        let order = (0..desc.shape().len()).collect();
        Ok(Self { seen: desc.clone(), desc, order, offset: 0, file: file.map(|file| file.0) })
    }

    pub fn permuted(self, order: &[usize]) -> Outcome<Self> {
        Ok(Self { seen: self.desc.permuted(order)?, order: order.into(), ..self })
    }

    pub fn at(self, offset: usize) -> Outcome<Self> {
        let before = TensorDesc::new(self.desc.dtype(), [offset])?;
        Ok(Self { seen: self.seen.with_alignment(before.bytes()), offset, ..self })
    }

    /// With other strides and another offset.
    fn disturbed(self, dice: &mut Dice) -> Outcome<Self> {
        let (shape, mut strides) = (self.desc.shape(), self.desc.strides().to_vec());
        let mut fastest_first: Vec<_> = (0..shape.len()).rev().collect();
        fastest_first.sort_by_key(|&axis| strides[axis]);
        if dice.one_in(6) {
            dice.shuffle(&mut fastest_first);
        }
        // Half of the views stay aligned, so that instances with vectors get them too.
        let gaps: &[_] = if dice.one_in(2) { &[0, 0, 16, 32] } else { &[0, 0, 1, 2, 3, 4] };
        let mut stride: isize = if dice.one_in(8) { 2 } else { 1 };
        for axis in fastest_first {
            strides[axis] = if dice.one_in(8) { -stride } else { stride };
            stride =
                stride.saturating_mul(shape[axis].max(1) as isize).saturating_add(dice.pick(gaps));
        }
        let (order, offset) = (self.order.clone(), dice.pick(gaps) as usize);
        Self { desc: self.desc.with_strides(strides)?, ..self }.permuted(&order)?.at(offset)
    }
}

pub struct Job {
    pub operation: Operation,
    pub inputs: Vec<Operand>,
    pub output: Operand,
}

impl Job {
    pub fn new(case: &Case, options: &Options) -> Outcome<Self> {
        let job = Self::as_written(case, options)?;
        let Some(mut dice) = options.views.map(|seed| Dice::new(seed, 0)) else { return Ok(job) };
        let inputs = job.inputs.into_iter().map(|input| input.disturbed(&mut dice));
        Ok(Self {
            inputs: inputs.collect::<Outcome<_>>()?,
            output: job.output.disturbed(&mut dice)?,
            ..job
        })
    }

    fn as_written(case: &Case, options: &Options) -> Outcome<Self> {
        check_options(case, options)?;
        let files: Vec<_> =
            options.input.iter().map(|name| files::read(name)).collect::<Outcome<_>>()?;
        let dtype = options.dtype.or(files.first().map(|file| file.dtype)).unwrap_or(DType::F32);

        let (operation, input, output) = match case {
            Case::Gemm(args) => return args.job(files, dtype, options),
            Case::Conv(args) => return args.job(None, files, dtype, options),
            Case::ConvTranspose { conv, output_pad } => {
                return conv.job(Some(output_pad), files, dtype, options);
            }
            Case::Col2Im { columns: args, accumulate } => {
                let (window, image, columns) = windowed(args, files.get(1), dtype, options)?;
                let (accumulate, algorithm) = (*accumulate, options.algorithm);
                (Operation::Col2Im { window, accumulate, algorithm }, columns, image)
            }
            Case::Im2Col(args) => {
                let (window, image, columns) = windowed(args, files.first(), dtype, options)?;
                (Operation::Im2Col { window }, image, columns)
            }
            Case::Copy(args) => copy(args, files.first(), dtype, options)?,
        };
        let mut files = files.into_iter().zip(&options.input);
        let mut input = Operand::new(input, files.next())?;
        if let Operation::Copy { order, .. } = &operation {
            input = input.permuted(order)?;
        }
        Ok(Self { operation, inputs: vec![input], output: Operand::new(output, files.next())? })
    }

    pub fn accumulates(&self) -> bool {
        match &self.operation {
            Operation::Col2Im { accumulate, .. } => *accumulate,
            Operation::Gemm(gemm) => gemm.beta != 0.0,
            _ => false,
        }
    }

    /// Each input once and each output once.
    pub fn bytes(&self) -> usize {
        let inputs: usize = self.inputs.iter().map(|input| input.desc.bytes()).sum();
        inputs + self.output.desc.bytes() * (1 + usize::from(self.accumulates()))
    }

    /// Those that the whole result adds up.
    pub fn products(&self) -> u128 {
        match &self.operation {
            Operation::Gemm(gemm) => gemm.size[2] as u128 * self.output.desc.len() as u128,
            Operation::Conv(conv) => conv.products,
            _ => 0,
        }
    }

    pub fn flops(&self) -> u128 {
        2 * self.products()
    }
}

fn check_options(case: &Case, options: &Options) -> Outcome<()> {
    let (most, is_product, is_conv) = match case {
        Case::Gemm(_) => (3, true, false),
        Case::Conv(conv) | Case::ConvTranspose { conv, .. } => {
            (2 + usize::from(conv.pass == ConvPass::Forward), true, true)
        }
        Case::Col2Im { accumulate: true, .. } => (2, false, false),
        _ => (1, false, false),
    };
    let Options { input, algorithm, precision, bias, residual, relu, .. } = options;
    let problem = match algorithm {
        _ if input.len() > most => format!("this case takes {most} --input, not {}", input.len()),
        Some(Algorithm::Col2Im(_)) if !matches!(case, Case::Col2Im { .. }) => {
            "only col2im has --algorithm gather and scatter".into()
        }
        Some(Algorithm::Conv(_)) if !is_conv => {
            "only the convolutions have --algorithm direct, implicit and im2col".into()
        }
        _ if !is_product
            && (precision.is_some() || bias.is_some() || residual.is_some() || *relu) =>
        {
            "only gemm and the convolutions take --precision, --bias, --residual and --relu".into()
        }
        _ => return Ok(()),
    };
    Err(Failure::input(problem))
}

/// What `flag` or a file gives.
pub fn needed<T>(flag: &str, given: Option<T>) -> Outcome<T> {
    given.ok_or_else(|| Failure::input(format!("{flag} is needed when no file gives that shape")))
}

fn shape<'a>(
    flag: &str,
    given: Option<&'a [usize]>,
    file: Option<&'a Data>,
) -> Outcome<&'a [usize]> {
    needed(flag, given.or(file.map(|file| file.shape.as_slice())))
}

/// A tensor of `[N, C, spatial...]`, in the memory order that the options ask for.
pub fn laid_out(dtype: DType, shape: &[usize], options: &Options) -> Result<TensorDesc> {
    let (mut stored, rank) = (shape.to_vec(), shape.len());
    if options.layout != Some(Layout::Nhwc) || rank < 3 {
        return TensorDesc::new(dtype, shape);
    }
    stored[1..].rotate_left(1);
    let mut order: Vec<_> = (0..rank).collect();
    order[1..].rotate_right(1);
    TensorDesc::new(dtype, stored)?.permuted(&order)
}

/// The window, the image and the columns.
fn windowed(
    args: &ColumnsArgs,
    file: Option<&Data>,
    dtype: DType,
    options: &Options,
) -> Outcome<(Window, TensorDesc, TensorDesc)> {
    let window = args.window.window(None)?.columns(args.columns);
    let image = shape("--image", args.window.image.as_deref(), file)?;
    let columns = TensorDesc::new(dtype, window.columns_shape(image)?)?;
    Ok((window, laid_out(dtype, image, options)?, columns))
}

fn copy(
    args: &CopyArgs,
    file: Option<&Data>,
    dtype: DType,
    options: &Options,
) -> Outcome<(Operation, TensorDesc, TensorDesc)> {
    let source = laid_out(dtype, shape("--shape", args.shape.as_deref(), file)?, options)?;
    let order = args.permute.clone().unwrap_or_else(|| (0..source.shape().len()).collect());
    let result = TensorDesc::new(args.to.unwrap_or(dtype), source.permuted(&order)?.shape())?;
    Ok((
        Operation::Copy { order, rounding: args.round, saturate: !args.no_saturate },
        source,
        result,
    ))
}
