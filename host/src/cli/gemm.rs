//! `tilekit gemm`: its flags, its operands, and what each entry of its result should be.

use clap::Args;

use super::case::{Job, Operand, Operation};
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::fusion::Fusion;
use super::options::Options;
use super::sum::Sum;
use super::values::{List, dtype, list};
use crate::{DType, Epilogue, Gemm, GemmGeometry, Precision, Result, Tensor, TensorDesc};

#[derive(Clone, Args)]
pub struct GemmArgs {
    /// Such as tC0_tA1_tB1_colMaj0_m400_n500_k600_lda1002_ldb1004_ldc1008_ws0_f32
    #[arg(conflicts_with_all = ["size", "transpose_a", "transpose_b"])]
    geometry: Option<String>,
    /// The sizes of packed row-major matrices
    #[arg(long, value_name = "MxNxK", value_parser = triple)]
    size: Option<[usize; 3]>,
    /// A is [K, M]
    #[arg(long)]
    transpose_a: bool,
    /// B is [N, K]
    #[arg(long)]
    transpose_b: bool,
    /// Scales the product
    #[arg(long, default_value = "1", allow_hyphen_values = true)]
    alpha: f64,
    /// Adds this multiple of C
    #[arg(long, default_value = "0", allow_hyphen_values = true)]
    beta: f64,
    /// The number of products, or up to three batch axes [default: the files', or none]
    #[arg(long, value_name = "N", value_parser = list)]
    batch: Option<List>,
    /// Where A, B and C start in their buffers, in elements
    #[arg(long, value_parser = triple, default_value = "0")]
    offsets: [usize; 3],
    /// The type of C [default: that of A and B]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    to: Option<DType>,
    /// Split K into this many parts [default: as the plan decides]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    splits: Option<u32>,
}

fn triple(text: &str) -> Result<[usize; 3], String> {
    match list(text)?[..] {
        [all] => Ok([all; 3]),
        [first, second, third] => Ok([first, second, third]),
        _ => Err("it takes three numbers".into()),
    }
}

/// A GEMM whose inputs are A, B, and then the bias and the residual if it has them.
pub struct Multiplication {
    /// m, n and k.
    pub size: [usize; 3],
    /// `tA`, `tB`, `tC` and `colMaj`.
    pub flags: [bool; 4],
    pub alpha: f64,
    pub beta: f64,
    fusion: Fusion,
    precision: Precision,
    splits: usize,
}

impl GemmArgs {
    pub fn job(&self, files: Vec<Data>, dtype: DType, options: &Options) -> Outcome<Job> {
        let geometry = self.geometry(&files, dtype)?;
        if options.dtype.is_some_and(|asked| asked != geometry.a().dtype()) {
            let own = geometry.a().dtype();
            return Err(Failure::input(format!("--dtype is {dtype}, but the geometry has {own}")));
        }
        let (flags, to) = (geometry.flags(), self.to.unwrap_or(geometry.a().dtype()));
        let batch = self.batch.clone().unwrap_or_else(|| common_batch(&files));
        let c = TensorDesc::new(to, geometry.c().shape())?.with_strides(geometry.c().strides())?;

        let mut files = files.into_iter().zip(&options.input);
        let mut matrix = |which: usize, desc: &TensorDesc| {
            let file = files.next();
            let own_batch = file.as_ref().filter(|_| which < 2).map(|file| batch_of(&file.0));
            let seen = batched(desc, own_batch.unwrap_or(&batch))?;
            let mut order: Vec<_> = (0..seen.shape().len()).collect();
            order[seen.shape().len() - 2..].rotate_left(usize::from(which < 2 && flags[which]));
            Operand::new(seen.permuted(&order)?, file)?.permuted(&order)?.at(self.offsets[which])
        };
        let mut inputs = vec![matrix(0, geometry.a())?, matrix(1, geometry.b())?];
        let output = matrix(2, &c)?;

        let (&[m, k], n) = (geometry.a().shape(), c.shape()[1]) else { unreachable!("a matrix") };
        let (shape, names) = (output.desc.shape(), [&options.bias, &options.residual]);
        let describe = |shape: &[usize]| TensorDesc::new(to, shape);
        let fusion = Fusion::new(names, (shape, shape.len() - 1), describe, &mut inputs, options)?;
        let multiplication = Multiplication {
            size: [m, n, k],
            flags,
            alpha: self.alpha,
            beta: self.beta,
            fusion,
            precision: options.precision.unwrap_or_default(),
            splits: self.splits.unwrap_or(0) as usize,
        };
        Ok(Job { operation: Operation::Gemm(multiplication), inputs, output })
    }

    /// The one given, or that of packed row-major matrices.
    fn geometry(&self, files: &[Data], dtype: DType) -> Outcome<GemmGeometry> {
        if let Some(text) = &self.geometry {
            return Ok(text.parse()?);
        }
        let (t_a, t_b) = (usize::from(self.transpose_a), usize::from(self.transpose_b));
        let matrix = |which: usize| files.get(which)?.shape.last_chunk::<2>();
        let given = matrix(0).zip(matrix(1)).map(|(a, b)| [a[t_a], b[1 - t_b], a[1 - t_a]]);
        let size = self.size.or(given).ok_or_else(|| {
            Failure::input("a geometry or --size is needed, unless files give A and B as matrices")
        })?;
        Ok(GemmGeometry::packed(size, [self.transpose_a, self.transpose_b], dtype)?)
    }
}

fn batch_of(file: &Data) -> &[usize] {
    &file.shape[..file.shape.len().saturating_sub(2)]
}

/// What the files' batch axes broadcast to, if they do.
fn common_batch(files: &[Data]) -> Vec<usize> {
    let mut common = vec![1; files.iter().map(|file| batch_of(file).len()).max().unwrap_or(0)];
    for file in files {
        let pairs = common.iter_mut().rev().zip(batch_of(file).iter().rev());
        pairs.filter(|(all, _)| **all == 1).for_each(|(all, &own)| *all = own);
    }
    common
}

/// Matrices one after another, each with all of its last line.
fn batched(matrix: &TensorDesc, batch: &[usize]) -> Result<TensorDesc> {
    let reach = |(&length, &stride): (&usize, &isize)| length.saturating_mul(stride as usize);
    let each = matrix.shape().iter().zip(matrix.strides()).map(reach).max().unwrap_or(0);
    let members = TensorDesc::new(matrix.dtype(), [batch, &[each]].concat())?;
    let strides = [&members.strides()[..batch.len()], matrix.strides()].concat();
    TensorDesc::new(matrix.dtype(), [batch, matrix.shape()].concat())?.with_strides(strides)
}

impl Multiplication {
    pub fn options(&self, inputs: &[Operand]) -> Gemm {
        let op = Gemm::new().precision(self.precision).splits(self.splits);
        self.fusion.planned(op, inputs, [Gemm::bias, Gemm::residual])
    }

    pub fn epilogue<'a>(&self, inputs: &'a [Tensor]) -> Epilogue<'a> {
        self.fusion.epilogue(inputs).alpha(self.alpha).beta(self.beta)
    }

    /// The result's entry at `index`.
    pub fn entry(&self, index: &[usize], inputs: &[Data], initial: Option<&Data>) -> Sum {
        let (batch, &[row, column]) = index.split_last_chunk().expect("C is a matrix");
        // The position of a factor's first term, and the distance to the next.
        let line = |data: &Data, at: usize, is_along_depth: bool| {
            let (first, step) = if is_along_depth {
                ([at, 0], 1)
            } else {
                ([0, at], data.shape[data.shape.len() - 1])
            };
            (data.broadcast_position(&[batch, &first].concat()), step)
        };
        let (a, b) =
            (line(&inputs[0], row, !self.flags[0]), line(&inputs[1], column, self.flags[1]));
        let add = |sum: Sum, p: usize| {
            let factors = [inputs[0].number(a.0 + p * a.1), inputs[1].number(b.0 + p * b.1)];
            sum.plus_product(factors, inputs[0].dtype)
        };
        let scaled = match self.alpha != 0.0 && self.size[2] > 0 {
            true => (0..self.size[2]).fold(Sum::default(), add).times(self.alpha),
            false => Sum::default(),
        };
        let sum = initial.map_or(scaled, |c| scaled.plus(self.beta * c.value(index)));
        self.fusion.finish(sum, index, inputs)
    }
}
