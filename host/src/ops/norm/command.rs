//! `tilekit norm`.

use clap::{Args, Subcommand, ValueEnum};
use tilekit::{Norm, TensorDesc, Tiling};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Layer, RMS or group norm. Inputs: x [, weight [, bias]]
    Norm(NormArgs),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Layer,
    Rms,
    Group,
}

#[derive(Clone, Args)]
pub struct NormArgs {
    /// Which norm
    #[arg(ignore_case = true)]
    kind: Kind,
    /// The shape, such as 32768x4096; NxCx... for a group norm
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// For layer and rms: the first of the axes to normalise over [default: -1]
    #[arg(long, allow_negative_numbers = true, conflicts_with = "groups")]
    axis: Option<isize>,
    /// For group: the groups of channels
    #[arg(long, value_name = "G")]
    groups: Option<usize>,
    /// What is added to the variance
    #[arg(long, default_value = "1e-5", allow_negative_numbers = true)]
    eps: f64,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout", "residual"];

    fn most_inputs(&self) -> usize {
        3
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let &Self::Norm(NormArgs { kind, ref shape, axis, groups, eps }) = self;
        let x = given.laid_out(given.shape("--shape", shape.as_deref(), 0)?)?;
        let (shape, axis) = (x.shape(), axis.unwrap_or(-1));
        let first = counted(axis, shape.len()).min(shape.len());
        let (operation, length, affine) = match (kind, groups) {
            (Kind::Layer, None) => {
                (Norm::layer(axis), shape[first..].iter().product(), &shape[first..])
            }
            (Kind::Rms, None) => {
                (Norm::rms(axis), shape[first..].iter().product(), &shape[first..])
            }
            (Kind::Group, Some(groups)) => {
                let length = shape.iter().skip(1).product::<usize>() / groups.max(1);
                (Norm::group(groups), length, shape.get(1..2).unwrap_or_default())
            }
            _ => return Err(Failure::input("a group norm needs --groups, and no other takes it")),
        };

        let count = match given.files.len() {
            0 => 2 + usize::from(kind != Kind::Rms),
            files => files,
        };
        let (mut files, options) = (given.take_files(), given.options);
        let mut inputs = vec![Operand::new(x.clone(), files.next())?];
        for name in ["weight", "bias"].into_iter().take(count - 1) {
            let file = files.next();
            let desc =
                TensorDesc::new(x.dtype(), file.as_ref().map_or(affine, |file| &file.0.shape))?;
            inputs.push(Operand { name: Some(name), ..Operand::new(desc, file)? });
        }
        let residual = Fusion::new(
            [&None, &options.residual],
            (shape, 0),
            |shape| given.laid_out(shape),
            &mut inputs,
            options,
        )?;
        let rows = Rows::new(&[x.len() / length.max(1), length], |nth| nth == 1);
        let task = Normalising {
            operation: operation.epsilon(eps),
            kind,
            epsilon: eps,
            affine: count - 1,
            residual,
            rows,
        };
        Ok(Job { task: Box::new(task), inputs, output: Operand::new(x.clone(), None)? })
    }

    fn draw(draw: &mut Draw<'_>) {
        let kind = draw.rng.pick(&["layer", "rms", "group"]);
        draw.word(format!("norm {kind}"));
        let shape = draw.shape(if kind == "group" { 2 } else { 1 });
        if kind == "group" {
            let groups = Vec::from_iter(
                (1..=shape[1].max(1)).filter(|&count| shape[1].is_multiple_of(count)),
            );
            let groups = draw.rng.pick(&groups);
            draw.option("groups", groups);
        } else {
            let axis = draw.rng.below(shape.len());
            let axis = draw.axis(axis, shape.len());
            draw.option("axis", axis);
        }
        draw.sometimes(2, "layout", "nhwc");
        draw.sometimes(3, "residual", "");
        draw.sometimes(4, "eps", 0.01);
    }
}

struct Normalising {
    operation: Norm,
    kind: Kind,
    epsilon: f64,
    /// How many of the weight and the bias there are.
    affine: usize,
    residual: Fusion,
    /// The mean of each, the mean of its magnitudes, and what it is divided by.
    rows: Rows<[f64; 3]>,
}

impl Task for Normalising {
    type Operation = Norm;

    fn operation(&self, tiling: Tiling) -> Norm {
        self.operation.clone().tiling(tiling)
    }
}

impl Reference for Normalising {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let x = &sources[0];
        let value = |position| match sources.len() - self.affine {
            1 => x.number(position),
            _ => {
                self.residual
                    .finish(Sum::default().plus(x.number(position)), &x.index(position), sources)
                    .value
            }
        };
        let &[mean, size, deviation] = self.rows.of_element(x.position(index), |row| {
            let values = Vec::from_iter(self.rows.positions(row).map(value));
            let mean_of = |term: &dyn Fn(f64) -> f64| {
                exact_sum(values.iter().map(|&x| term(x))) / values.len() as f64
            };
            let mean = if self.kind == Kind::Rms { 0.0 } else { mean_of(&|x| x) };
            [mean, mean_of(&f64::abs), (mean_of(&|x| (x - mean).powi(2)) + self.epsilon).sqrt()]
        });
        let at = if self.kind == Kind::Group { &index[..2] } else { index };
        let [weight, bias] = [(1, 1.0), (2, 0.0)].map(|(nth, absent)| match nth <= self.affine {
            true => sources[nth].number(sources[nth].broadcast_position(at)),
            false => absent,
        });
        // The rounding of the mean is a share of the magnitudes, and moves the variance too.
        let normal = (value(x.position(index)) - mean) / deviation;
        let magnitude = weight.abs()
            * (normal.abs() + (1.0 + normal.abs()) * size / deviation / 4.0)
            + bias.abs();
        Expected::Sum(Sum::near(normal * weight + bias, magnitude), 1)
    }
}
