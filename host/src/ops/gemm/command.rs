//! `tilekit gemm`.

use clap::{Args, Subcommand};
use tilekit::{
    Activation, DType, EpilogueScalars, Gemm, GemmGeometry, Result, Stream, TensorDesc, Tiling,
};

use super::super::linear::command::{Layer, LinearArgs};
use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// C = alpha op(A) op(B) + beta C. Inputs: a, b [, c]
    Gemm(GemmArgs),
}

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
    /// Multiply the result, whose activation is then silu by default, by alpha op(A) op(UP). Inputs: a, b,
    /// up [, c]
    #[arg(long)]
    gated: bool,
    /// The number of products, or the batch axes [default: the files', or none]
    #[arg(long, value_name = "N", value_parser = list)]
    batch: Option<List>,
    /// Where A, B and C start in their buffers, in elements
    #[arg(long, value_parser = triple, default_value = "0")]
    offsets: [usize; 3],
    /// The type of C [default: that of A, but bf16 for fp8 or with scales, and i32 for i8]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    to: Option<DType>,
    /// Split K into this many parts [default: as the plan decides]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    splits: Option<u32>,
    #[command(flatten)]
    linear: LinearArgs,
}

fn triple(text: &str) -> Result<[usize; 3], String> {
    match list(text)?[..] {
        [all] => Ok([all; 3]),
        [first, second, third] => Ok([first, second, third]),
        _ => Err("it takes three numbers".into()),
    }
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["precision", "bias", "residual", "activation", "relu", "workspace"];

    fn most_inputs(&self) -> usize {
        let Self::Gemm(args) = self;
        3 + usize::from(args.gated) + args.linear.more_inputs()
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Gemm(args) = self;
        if !args.linear.applies(given.dtype) {
            return args.job(given);
        }
        if args.geometry.is_some()
            || args.batch.is_some()
            || args.gated
            || given.options.workspace.is_some()
        {
            return Err(Failure::input(
                "a quantised or grouped product takes no geometry, --batch, --gated or --workspace",
            ));
        }
        let &GemmArgs { size, transpose_a, transpose_b, alpha, beta, offsets, to, splits, .. } =
            args;
        args.linear.job(
            Layer {
                size,
                transposes: [transpose_a, transpose_b],
                alpha,
                beta,
                offsets,
                to,
                splits,
            },
            given,
        )
    }

    fn draw(draw: &mut Draw<'_>) {
        // Convolutions run on these kernels too.
        if draw.rng.one_in(3) {
            return super::super::conv::command::Command::draw(draw);
        }
        let dtype = draw.dtype;
        let shares = draw.rng.pick(&[
            [0.5; 3],
            [0.5; 3],
            [0.55, 0.55, 0.25],
            [0.2, 0.2, 0.75],
            [0.6, 0.1, 0.4],
        ]);
        let [m, n, k] = shares.map(|share| draw.length(share));
        let [t_a, t_b, t_c, major] = [(); 4].map(|()| draw.rng.below(2));
        let mut pitch = |flag: usize, [rows, columns]: [usize; 2]| {
            (if flag == major { columns } else { rows }).max(1) + draw.grain * draw.rng.below(2)
        };
        let [lda, ldb, ldc] = [pitch(t_a, [m, k]), pitch(t_b, [k, n]), pitch(t_c, [m, n])];
        draw.word(format!(
            "gemm tC{t_c}_tA{t_a}_tB{t_b}_colMaj{major}_m{m}_n{n}_k{k}_lda{lda}_ldb{ldb}_ldc{ldc}_ws0_{dtype}"
        ));
        let [alpha, beta] = [(); 2].map(|()| draw.rng.pick(&["-1.5", "0.25", "1", "2", "0"]));
        let [batch, splits] = [(); 2].map(|()| 1 + draw.rng.below(5));
        let offsets = [(); 3].map(|()| draw.rng.below(9));
        draw.sometimes(3, "alpha", alpha);
        draw.sometimes(3, "beta", beta);
        draw.sometimes(4, "batch", batch);
        draw.sometimes(8, "offsets", joined(&offsets));
        draw.sometimes(3, "splits", splits);
        if dtype.bytes() == 2 {
            draw.sometimes(4, "to", "f32");
        }
        draw.sometimes(6, "gated", "");
        draw.workspace();
        Fusion::draw(draw);
    }
}

/// A GEMM whose inputs are A, B, and then `up`, the bias and the residual if it has them.
struct Multiplication {
    op: Gemm,
    /// m, n and k.
    size: [usize; 3],
    /// `tA`, `tB`, `tC` and `colMaj`.
    flags: [bool; 4],
    dtype: DType,
    alpha: f64,
    beta: f64,
    is_gated: bool,
    fusion: Fusion,
    products: u128,
}

impl GemmArgs {
    fn job(&self, Given { files, dtype, options }: Given<'_>) -> Outcome<Job> {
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
        if self.gated {
            inputs.push(Operand { name: Some("up"), ..matrix(1, geometry.b())? });
        }
        let output = matrix(2, &c)?;

        let (&[m, k], n) = (geometry.a().shape(), c.shape()[1]) else { unreachable!("a matrix") };
        let (shape, names) = (output.desc.shape(), [&options.bias, &options.residual]);
        let describe = |shape: &[usize]| TensorDesc::new(to, shape);
        let mut fusion =
            Fusion::new(names, (shape, shape.len() - 1), describe, &mut inputs, options)?;
        fusion.activation = fusion.activation.or(self.gated.then_some(Activation::Silu));
        let op = Gemm::new().precision(options.precision.unwrap_or_default());
        let op = op.activation(fusion.activation);
        let op = op.workspace(options.workspace.unwrap_or(Stream::WORKSPACE_BYTES));
        let task = Box::new(Multiplication {
            op: op.splits(self.splits.unwrap_or(0) as usize),
            size: [m, n, k],
            flags,
            dtype: geometry.a().dtype(),
            alpha: self.alpha,
            beta: self.beta,
            is_gated: self.gated,
            fusion,
            products: k as u128 * output.desc.len() as u128 * (1 + u128::from(self.gated)),
        });
        Ok(Job { task, inputs, output })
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

/// Matrices one after another, each with all of its last row.
fn batched(matrix: &TensorDesc, batch: &[usize]) -> Result<TensorDesc> {
    let reach = |(&length, &stride): (&usize, &isize)| length.saturating_mul(stride as usize);
    let each = matrix.shape().iter().zip(matrix.strides()).map(reach).max().unwrap_or(0);
    let members = TensorDesc::new(matrix.dtype(), [batch, &[each]].concat())?;
    let strides = [&members.strides()[..batch.len()], matrix.strides()].concat();
    TensorDesc::new(matrix.dtype(), [batch, matrix.shape()].concat())?.with_strides(strides)
}

impl Task for Multiplication {
    type Operation = Gemm;

    fn operation(&self, tiling: Tiling) -> Gemm {
        self.op.clone().tiling(tiling)
    }

    fn scalars(&self) -> EpilogueScalars {
        self.fusion.epilogue().alpha(self.alpha).beta(self.beta).scalars()
    }
}

impl Reference for Multiplication {
    fn expected(
        &self,
        index: &[usize],
        &Inputs { sources: inputs, initial }: &Inputs<'_>,
    ) -> Expected {
        let (batch, &[row, column]) = index.split_last_chunk().expect("C is a matrix");
        // The position of an operand's first term, and the distance to the next.
        let row_of = |data: &Data, at: usize, is_k_major: bool| {
            let (first, step) =
                if is_k_major { ([at, 0], 1) } else { ([0, at], data.shape[data.shape.len() - 1]) };
            (data.broadcast_position(&[batch, &first].concat()), step)
        };
        let (a, k) = (row_of(&inputs[0], row, !self.flags[0]), self.size[2]);
        let product = |other: &Data| {
            let b = row_of(other, column, self.flags[1]);
            let factors = |p: usize| [inputs[0].number(a.0 + p * a.1), other.number(b.0 + p * b.1)];
            let add = |sum: Sum, p| sum.plus_product(factors(p), other.dtype);
            match self.alpha != 0.0 && k > 0 {
                true => (0..k).fold(Sum::default(), add).times(self.alpha),
                false => Sum::default(),
            }
        };
        let scaled = product(&inputs[1]);
        let sum = initial.map_or(scaled, |c| scaled.plus(self.beta * c.value(index)));
        match self.fusion.finish(sum, index, inputs) {
            gate if self.is_gated => Expected::Gated([gate, product(&inputs[2])], k),
            sum => Expected::Sum(sum, k),
        }
    }

    fn accumulates(&self) -> bool {
        self.beta != 0.0
    }

    fn products(&self) -> u128 {
        self.products
    }

    fn summary(&self) -> Option<([usize; 3], [bool; 4], DType)> {
        Some((self.size, self.flags, self.dtype))
    }
}
