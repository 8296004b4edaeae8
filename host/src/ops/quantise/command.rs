//! `tilekit quantise`.

use std::sync::OnceLock;

use clap::Subcommand;
use tilekit::kernels::grid::linear_args::SCALE_BLOCK;
use tilekit::{DType, Granularity, Quantise, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// A matrix in fp8 or i8, with scales. Inputs: x
    #[command(alias = "quantize")]
    Quantise {
        /// The shape, such as 2048x4096
        #[arg(long, value_parser = list)]
        shape: Option<List>,
        /// One for the tensor, for each row, or for each block of 128 in a row
        #[arg(long, value_name = "OF", value_parser = granularity, default_value = "row")]
        scales: Granularity,
        /// f8e4m3, f8e5m2 or i8
        #[arg(long, value_name = "TYPE", value_parser = dtype, default_value = "f8e4m3")]
        to: DType,
        /// The result is the scales, and not the elements
        #[arg(long)]
        give_scales: bool,
    },
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let &Self::Quantise { ref shape, scales: granularity, to, give_scales } = self;
        let shape = given.shape("--shape", shape.as_deref(), 0)?;
        let shape = shape.try_into().map_err(|_| {
            Failure::input(format!("quantising takes a matrix, not shape {shape:?}"))
        })?;
        let x = Operand::new(TensorDesc::new(given.dtype, shape)?, given.take_files().next())?;
        let (name, dtype, result) = match give_scales {
            true => ("scale tensor", DType::F32, granularity.scales_shape(shape)),
            false => ("output", to, shape),
        };
        let output =
            Operand { name: Some(name), ..Operand::new(TensorDesc::new(dtype, result)?, None)? };
        let task = Quantising { granularity, to, give_scales, shape, scales: OnceLock::new() };
        Ok(Job { task: Box::new(task), inputs: vec![x], output })
    }

    fn draw(draw: &mut Draw<'_>) {
        let share = draw.rng.pick(&[0.1, 0.4, 0.7]);
        let shape = [draw.length(share), draw.length(1.0 - share)];
        let (scales, to) = (
            draw.rng.pick(Granularity::ALL),
            draw.rng.pick(&[DType::F8E4M3, DType::F8E5M2, DType::I8]),
        );
        draw.word(format!(
            "quantise --shape {} --scales {} --to {to}",
            joined(&shape),
            scales.name()
        ));
        draw.sometimes(3, "give-scales", "");
    }
}

struct Quantising {
    granularity: Granularity,
    to: DType,
    give_scales: bool,
    shape: [usize; 2],
    /// In row-major order.
    scales: OnceLock<Vec<f32>>,
}

impl Task for Quantising {
    type Operation = Quantise;

    fn operation(&self, tiling: Tiling) -> Quantise {
        Quantise::new(self.granularity).to(self.to).tiling(tiling)
    }
}

impl Reference for Quantising {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let (x, columns, [down, across]) =
            (&inputs.sources[0], self.shape[1], self.granularity.scales_shape(self.shape));
        let width = if self.granularity == Granularity::Block { SCALE_BLOCK } else { columns };
        let scale = |nth: usize| {
            let (start, first) = (nth / across * columns, nth % across * width);
            let own = if self.granularity == Granularity::Tensor {
                0..x.len()
            } else {
                start + first..start + columns.min(first + width)
            };
            reference::scale_of(own.map(|at| x.number(at) as f32), self.to)
        };
        let scales = self.scales.get_or_init(|| (0..down * across).map(scale).collect());
        let own = scales
            [index[0] % down * across + if self.give_scales { index[1] } else { index[1] / width }];
        Expected::Bits(match self.give_scales {
            true => own.to_bits().into(),
            false => reference::quantise(x.value(index) as f32, own, self.to).into(),
        })
    }
}
