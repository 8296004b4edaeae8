//! From a case's flags and files to a problem.

use super::args::{Case, CopyArgs, Layout, Options, WindowArgs};
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::files;
use crate::{
    Col2Im, Col2ImAlgorithm, CopyOp, DType, Device, Error, Im2Col, Plan, Result, Rounding,
    TensorDesc, Tiling, Window,
};

pub enum Operation {
    Col2Im { window: Window, accumulate: bool, algorithm: Option<Col2ImAlgorithm> },
    Im2Col { window: Window },
    Copy { order: Vec<usize>, rounding: Rounding, saturate: bool },
}

/// A tensor in the order that files hold it, with the strides that it has on the device.
pub struct Operand {
    pub desc: TensorDesc,
    /// Its elements, if a file gives them.
    pub file: Option<Data>,
}

pub struct Job {
    pub operation: Operation,
    pub input: Operand,
    pub output: Operand,
}

impl Job {
    pub fn new(case: &Case, options: &Options) -> Outcome<Self> {
        let most = if matches!(case, Case::Col2Im { accumulate: true, .. }) { 2 } else { 1 };
        if options.input.len() > most {
            let given = options.input.len();
            return Err(Failure::input(format!("this case takes {most} --input, not {given}")));
        } else if options.algorithm.is_some() && !matches!(case, Case::Col2Im { .. }) {
            return Err(Failure::input("only col2im has a choice of --algorithm"));
        }
        let mut files = options.input.iter().map(|name| files::read(name));
        let (first, second) = (files.next().transpose()?, files.next().transpose()?);
        let dtype = options.dtype.or(first.as_ref().map(|file| file.dtype)).unwrap_or(DType::F32);

        let (operation, input, output) = match case {
            Case::Col2Im { window: args, accumulate } => {
                let (window, image, columns) = windowed(args, second.as_ref(), dtype, options)?;
                let (accumulate, algorithm) = (*accumulate, options.algorithm);
                (Operation::Col2Im { window, accumulate, algorithm }, columns, image)
            }
            Case::Im2Col(args) => {
                let (window, image, columns) = windowed(args, first.as_ref(), dtype, options)?;
                (Operation::Im2Col { window }, image, columns)
            }
            Case::Copy(args) => copy(args, first.as_ref(), dtype, options)?,
        };
        let operand = |desc: TensorDesc, file: Option<Data>, number: usize| {
            if let Some(file) = &file {
                let agrees = Error::check_type("tensor", desc.dtype(), file.dtype)
                    .and_then(|()| Error::check_shape("tensor", desc.shape(), &file.shape));
                agrees.map_err(|error| Failure::from(error).at(&options.input[number]))?;
            }
            Outcome::Ok(Operand { desc, file })
        };
        Ok(Self {
            operation,
            input: operand(input, first, 0)?,
            output: operand(output, second, 1)?,
        })
    }

    /// The input as the operation sees it.
    pub fn seen_input(&self) -> Result<TensorDesc> {
        match &self.operation {
            Operation::Copy { order, .. } => self.input.desc.permuted(order),
            _ => Ok(self.input.desc.clone()),
        }
    }

    pub fn plan(&self, device: &Device, tiling: Tiling) -> Result<Plan> {
        let (input, output) = (&self.seen_input()?, &self.output.desc);
        match &self.operation {
            Operation::Col2Im { window, accumulate, algorithm } => {
                let op = Col2Im::new(window.clone()).accumulate(*accumulate).tiling(tiling);
                algorithm.iter().copied().fold(op, Col2Im::algorithm).plan(device, input, output)
            }
            Operation::Im2Col { window } => {
                Im2Col::new(window.clone()).tiling(tiling).plan(device, input, output)
            }
            Operation::Copy { rounding, saturate, .. } => {
                let op = CopyOp::new().rounding(*rounding).saturate(*saturate);
                op.tiling(tiling).plan(device, input, output)
            }
        }
    }

    pub fn accumulates(&self) -> bool {
        matches!(self.operation, Operation::Col2Im { accumulate: true, .. })
    }

    /// Each input once and each output once.
    pub fn bytes(&self) -> usize {
        self.input.desc.bytes() + self.output.desc.bytes() * (1 + usize::from(self.accumulates()))
    }
}

fn shape<'a>(
    flag: &str,
    given: Option<&'a [usize]>,
    file: Option<&'a Data>,
) -> Outcome<&'a [usize]> {
    let shape = given.or(file.map(|file| file.shape.as_slice()));
    shape.ok_or_else(|| Failure::input(format!("{flag} is needed when no file gives that shape")))
}

/// A tensor of `[N, C, spatial...]`, in the memory order that the options ask for.
fn laid_out(dtype: DType, shape: &[usize], options: &Options) -> Result<TensorDesc> {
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
    args: &WindowArgs,
    file: Option<&Data>,
    dtype: DType,
    options: &Options,
) -> Outcome<(Window, TensorDesc, TensorDesc)> {
    let (window, image) = (args.window(), shape("--image", args.image.as_deref(), file)?);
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
