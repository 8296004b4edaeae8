//! `tilekit copy`.

use clap::{Args, Subcommand};
use tilekit::{CopyOp, DType, Rounding, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Copies, permutes and converts. Inputs: source
    Copy(CopyArgs),
}

#[derive(Clone, Args)]
pub struct CopyArgs {
    /// The source's shape, such as 8x4096x32; empty for rank 0
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// For each axis of the result, the source's axis
    #[arg(long, value_parser = list)]
    permute: Option<List>,
    /// The result's type [default: the source's]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    to: Option<DType>,
    /// How f16 and bf16 results are rounded: nearest or zero
    #[arg(long, value_parser = rounding, default_value = "nearest")]
    round: Rounding,
    /// Let fp8 results overflow to infinity or NaN
    #[arg(long)]
    no_saturate: bool,
}

fn rounding(text: &str) -> Result<Rounding, String> {
    one_of(text, &[("nearest", Rounding::Nearest), ("zero", Rounding::TowardZero)])
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Copy(CopyArgs { shape, permute, to, round, no_saturate }) = self.clone();
        let source = given.laid_out(given.shape("--shape", shape.as_deref(), 0)?)?;
        let order = permute.unwrap_or_else(|| (0..source.shape().len()).collect());
        let to = to.unwrap_or(given.dtype);
        let result = TensorDesc::new(to, source.permuted(&order)?.shape())?;
        let task = Copying { order: order.clone(), to, rounding: round, saturate: !no_saturate };
        let mut job = given.unary(task, source, result)?;
        let source = job.inputs.remove(0).permuted(&order)?;
        Ok(Job { inputs: vec![source], ..job })
    }

    fn draw(draw: &mut Draw<'_>) {
        let rank = draw.rng.pick(&[1, 2, 2, 2, 3, 3, 4, 5, 6, 8]);
        let mut shape: Vec<_> = (0..rank).map(|_| draw.length(1.0 / rank as f64)).collect();
        if draw.rng.one_in(3) {
            let channels = draw.favoured("channels", &[2, 3, 4, 5]);
            shape.insert(draw.rng.pick(&[0, rank]), channels);
            shape.truncate(8);
        }
        let mut order: Vec<_> = (0..shape.len()).collect();
        draw.rng.shuffle(&mut order);
        draw.word("copy");
        draw.option("shape", joined(&shape));
        draw.option("permute", joined(&order));
        // An instance for any type of one width converts nothing.
        if [draw.dtype.name(), "any"].contains(&draw.instance.types()[0]) {
            let to = draw.result_type();
            draw.option("to", to);
        }
        draw.sometimes(4, "round", "zero");
        draw.sometimes(4, "no-saturate", "");
    }
}

struct Copying {
    /// For each axis of the result, the source's.
    order: Vec<usize>,
    to: DType,
    rounding: Rounding,
    saturate: bool,
}

impl Task for Copying {
    type Operation = CopyOp;

    fn operation(&self, tiling: Tiling) -> CopyOp {
        CopyOp::new().rounding(self.rounding).saturate(self.saturate).tiling(tiling)
    }
}

impl Reference for Copying {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let (source, mut from) = (&inputs.sources[0], index.to_vec());
        self.order.iter().zip(index).for_each(|(&axis, &at)| from[axis] = at);
        let bits = source.bits(source.position(&from));
        Expected::Bits(reference::convert(
            source.dtype,
            bits,
            self.to,
            self.rounding,
            self.saturate,
        ))
    }

    fn is_widely_scaled(&self) -> bool {
        true
    }
}
