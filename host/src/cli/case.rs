//! From a case's flags and files to a problem.

use std::cell::OnceCell;

use super::args::{Algorithm, Case, ColumnsArgs, CopyArgs, Layout, Options};
use super::conv::Convolution;
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::files;
use super::gemm::Multiplication;
use crate::{
    Col2Im, Conv, ConvPass, ConvPlan, CopyOp, DType, Device, Error, Gemm, GemmPlan, Im2Col,
    Instance, Plan, Result, Rounding, Stream, Tensor, TensorDesc, Tiling, Window,
};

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
    /// Elements before it in its buffer.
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
        Ok(Self { seen: desc.clone(), desc, offset: 0, file: file.map(|file| file.0) })
    }

    pub fn permuted(self, order: &[usize]) -> Outcome<Self> {
        Ok(Self { seen: self.desc.permuted(order)?, ..self })
    }

    pub fn at(self, offset: usize) -> Outcome<Self> {
        let before = TensorDesc::new(self.desc.dtype(), [offset])?;
        Ok(Self { seen: self.seen.with_alignment(before.bytes()), offset, ..self })
    }
}

pub struct Job {
    pub operation: Operation,
    pub inputs: Vec<Operand>,
    pub output: Operand,
}

impl Job {
    pub fn new(case: &Case, options: &Options) -> Outcome<Self> {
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

    pub fn plan(&self, device: &Device, tiling: Tiling) -> Result<Ready<'_>> {
        let (input, output) = (&self.inputs[0].seen, &self.output.seen);
        let plan = match &self.operation {
            Operation::Col2Im { window, accumulate, algorithm } => {
                let op = Col2Im::new(window.clone()).accumulate(*accumulate).tiling(tiling);
                match algorithm {
                    Some(Algorithm::Col2Im(algorithm)) => op.algorithm(*algorithm),
                    _ => op,
                }
                .plan(device, input, output)
            }
            Operation::Im2Col { window } => {
                Im2Col::new(window.clone()).tiling(tiling).plan(device, input, output)
            }
            Operation::Copy { rounding, saturate, .. } => {
                let op = CopyOp::new().rounding(*rounding).saturate(*saturate);
                op.tiling(tiling).plan(device, input, output)
            }
            Operation::Gemm(gemm) => {
                let op = gemm.options(&self.inputs).workspace(Stream::SCRATCH_BYTES).tiling(tiling);
                let plan = op.plan(device, input, &self.inputs[1].seen, output)?;
                return Ok(Ready::Gemm(gemm, Box::new((op, plan))));
            }
            Operation::Conv(conv) => {
                let op = conv.options().workspace(Stream::SCRATCH_BYTES).tiling(tiling);
                let plan = op.plan(device, input, &self.inputs[1].seen, output)?;
                return Ok(Ready::Conv(conv, Box::new((op, plan, OnceCell::new()))));
            }
        };
        Ok(Ready::Unary(Box::new(plan?)))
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

/// A job with its instance chosen.
pub enum Ready<'a> {
    Unary(Box<Plan>),
    /// It runs as one call. The plan is the same as that call makes.
    Gemm(&'a Multiplication, Box<(Gemm, GemmPlan)>),
    /// So does this, unless a column matrix needs a larger workspace, which its first run makes.
    Conv(&'a Convolution, Box<(Conv, ConvPlan, OnceCell<Tensor>)>),
}

impl Ready<'_> {
    pub fn instance(&self) -> &'static Instance {
        match self {
            Self::Unary(plan) => plan.instance(),
            Self::Gemm(_, planned) => planned.1.instance(),
            Self::Conv(_, planned) => planned.1.instance(),
        }
    }

    pub fn workspace_bytes(&self) -> usize {
        match self {
            Self::Unary(_) => 0,
            Self::Gemm(_, planned) => planned.1.workspace_bytes(),
            Self::Conv(_, planned) => planned.1.workspace_bytes(),
        }
    }

    pub fn run(&self, stream: &Stream, inputs: &[Tensor], output: &mut Tensor) -> Result<()> {
        match self {
            Self::Unary(plan) => plan.run(stream, &inputs[0], output),
            Self::Gemm(gemm, planned) => {
                planned.0.run(stream, &inputs[0], &inputs[1], output, &gemm.epilogue(inputs))
            }
            Self::Conv(conv, planned) => {
                let ((op, plan, own), epilogue) = (&**planned, conv.fusion.epilogue(inputs));
                if plan.workspace_bytes() <= Stream::SCRATCH_BYTES {
                    return op.run(stream, &inputs[0], &inputs[1], output, &epilogue);
                } else if own.get().is_none() {
                    own.set(stream.zeros::<u8>([plan.workspace_bytes()])?).ok();
                }
                plan.run(
                    stream,
                    &inputs[0],
                    &inputs[1],
                    output,
                    &epilogue,
                    own.get().cloned().as_mut(),
                )
            }
        }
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
