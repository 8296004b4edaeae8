//! `tilekit map`.

use clap::{Args, Subcommand};
use tilekit::{DType, Elementwise, Map, MapScalars, Rounding, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// A function of each element. Inputs: up to three, which broadcast
    Map(MapArgs),
}

#[derive(Clone, Args)]
pub struct MapArgs {
    /// Such as add, gelu, lt or where. A wrong name lists them all
    #[arg(value_parser = function)]
    function: Elementwise,
    /// Each input's, such as 32768x4096. The last also serves any that are left
    #[arg(long, value_parser = list)]
    shape: Vec<List>,
    /// The scale of affine and elu, the exponent of powf, and the value of fill
    #[arg(long, default_value = "1", allow_negative_numbers = true)]
    alpha: f64,
    /// The shift of affine
    #[arg(long, default_value = "0", allow_negative_numbers = true)]
    beta: f64,
    /// Store the first input with its last two axes swapped
    #[arg(long)]
    transpose: bool,
}

fn function(text: &str) -> Result<Elementwise, String> {
    one_of(text, &Vec::from_iter(Elementwise::ALL.iter().map(|&one| (one.name(), one))))
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        let Self::Map(args) = self;
        args.function.inputs()
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let &Self::Map(MapArgs { function, ref shape, alpha, beta, transpose }) = self;
        let (count, masks) = (function.inputs(), usize::from(function == Elementwise::Where));
        if shape.len() > count.max(1) {
            return Err(Failure::input(format!(
                "{} takes {count} inputs, not {}",
                function.name(),
                shape.len()
            )));
        }
        let of_file = given.files.get(masks).map(|file| file.dtype);
        given.dtype = given.options.dtype.or(of_file).unwrap_or(DType::F32);
        let own = |nth: usize| {
            let last = shape.last().filter(|_| nth >= given.files.len());
            Outcome::Ok(
                given
                    .shape("--shape", shape.get(nth).or(last).map(|list| &list[..]), nth)?
                    .to_vec(),
            )
        };
        let shapes = (0..count.max(1)).map(own).collect::<Outcome<Vec<_>>>()?;
        let whole = broadcast(&shapes);

        let (mut files, mut inputs) = (given.take_files(), Vec::new());
        for (nth, shape) in shapes[..count].iter().enumerate() {
            let mut desc =
                given.laid_out_as(if nth < masks { DType::U8 } else { given.dtype }, shape)?;
            if let (0, true, &[.., rows, _]) = (nth, transpose, &shape[..]) {
                let mut strides = TensorDesc::new(desc.dtype(), shape)?.strides().to_vec();
                strides[shape.len() - 2..].copy_from_slice(&[1, rows as isize]);
                desc = desc.with_strides(strides)?;
            }
            inputs.push(Operand {
                limit: (nth < masks).then_some(2),
                ..Operand::new(desc, files.next())?
            });
        }
        let output = given
            .laid_out_as(if function.is_comparison() { DType::U8 } else { given.dtype }, &whole)?;
        // A large case is for timing, and huge arguments take slow paths that a model's do not. Where
        // SiLU underflows, its product with an infinity is NaN.
        let is_wide = output.len() < 1 << 20 && function != Elementwise::Swiglu;
        let task =
            Box::new(Mapping { function, dtype: given.dtype, scalars: [alpha, beta], is_wide });
        Ok(Job { task, inputs, output: Operand::new(output, None)? })
    }

    fn draw(draw: &mut Draw<'_>) {
        let function = draw.rng.pick(Elementwise::ALL);
        draw.word(format!("map {}", function.name()));
        let whole = draw.shape(1);
        for _ in 1..function.inputs() {
            let (first, keeps_all) =
                (draw.rng.below(2 * whole.len()).saturating_sub(whole.len()), draw.rng.one_in(2));
            let own = whole[first..]
                .iter()
                .map(|&length| if keeps_all || draw.rng.one_in(2) { length } else { 1 });
            let own = joined(&Vec::from_iter(own));
            draw.option("shape", own);
        }
        let [alpha, beta] = [(); 2].map(|()| draw.rng.pick(&[-2.0, 0.5, 3.0]));
        draw.option("alpha", alpha);
        draw.option("beta", beta);
        draw.sometimes(4, "transpose", "");
        draw.sometimes(4, "layout", "nhwc");
    }
}

/// The shape that all broadcast to. If there is none, the plan says so.
fn broadcast(shapes: &[Vec<usize>]) -> Vec<usize> {
    let rank = shapes.iter().map(Vec::len).max().unwrap_or(0);
    let length = |back: usize| {
        shapes
            .iter()
            .filter_map(|shape| shape.iter().nth_back(back).copied())
            .find(|&length| length != 1)
    };
    (0..rank).rev().map(|back| length(back).unwrap_or(1)).collect()
}

struct Mapping {
    function: Elementwise,
    dtype: DType,
    scalars: [f64; 2],
    is_wide: bool,
}

impl Task for Mapping {
    type Operation = Map;

    fn operation(&self, tiling: Tiling) -> Map {
        Map::new(self.function).tiling(tiling)
    }

    fn scalars(&self) -> MapScalars {
        MapScalars::new(self.scalars[0], self.scalars[1])
    }
}

impl Reference for Mapping {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let Self { function, dtype, .. } = *self;
        let element =
            |nth: usize| sources.get(nth).map(|input| (input, input.broadcast_position(index)));
        let converted = |value: f64, to| {
            reference::convert(DType::F64, value.to_bits(), to, Rounding::Nearest, true)
        };
        let numbers = [0, 1, 2].map(|nth| element(nth).map_or(0.0, |(input, at)| input.number(at)));
        if function == Elementwise::Fill {
            return Expected::Bits(converted(self.scalars[0], dtype));
        } else if let (Elementwise::Where, Some((input, at))) =
            (function, element(1 + usize::from(numbers[0] == 0.0)))
        {
            return Expected::Bits(input.bits(at));
        } else if !dtype.is_float() {
            let integers =
                [0, 1, 2].map(|nth| element(nth).map_or(0, |(input, at)| input.integer(at)));
            let result = reference::map_integers(
                function,
                integers,
                self.scalars.map(|it| converted(it, dtype) as i64),
            );
            return Expected::wrapped(result, dtype);
        }
        let scalars =
            self.scalars.map(|it| if dtype == DType::F64 { it } else { (it as f32).into() });
        let (value, [a, b, _]) = (reference::map(function, numbers, scalars), numbers);
        let magnitude = match function {
            _ if function.is_comparison() => return Expected::Bits(value as u64),
            Elementwise::Silu | Elementwise::Gelu | Elementwise::GeluTanh => a,
            Elementwise::Swiglu => a * b,
            _ => value,
        };
        Expected::Sum(Sum::near(value, magnitude.abs()), 1)
    }

    fn is_widely_scaled(&self) -> bool {
        self.is_wide
    }
}
