//! `tilekit rope`.

use clap::{Args, Subcommand};
use tilekit::{DType, Rope, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Rotary position embedding. Inputs: x, cos, sin
    Rope(RopeArgs),
}

#[derive(Clone, Args)]
pub struct RopeArgs {
    /// BxHxSxD, or any shape whose last two axes are the positions and a head
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// Pair each element with its neighbour, not with the one half a head away
    #[arg(long)]
    interleaved: bool,
    /// The pairs that turn [default: the whole head]
    #[arg(long, value_name = "P")]
    pairs: Option<usize>,
    /// The type of the cosines and the sines, which may be f32 beside 16 bits [default: that of x]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    tables: Option<DType>,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        3
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let Self::Rope(args) = self;
        let x = TensorDesc::new(given.dtype, given.shape("--shape", args.shape.as_deref(), 0)?)?;
        let table = match (given.files.get(1), x.shape()) {
            (Some(file), _) => TensorDesc::new(args.tables.unwrap_or(file.dtype), &file.shape)?,
            (None, &[.., positions, head]) => TensorDesc::new(
                args.tables.unwrap_or(given.dtype),
                [positions, args.pairs.unwrap_or(head / 2)],
            )?,
            _ => {
                return Err(Failure::input(
                    "the shape needs an axis of positions, and then a head",
                ));
            }
        };
        let mut files = given.take_files();
        let inputs =
            [&x, &table, &table].into_iter().map(|desc| Operand::new(desc.clone(), files.next()));
        let inputs = inputs.collect::<Outcome<_>>()?;
        Ok(Job {
            task: Box::new(Turning { is_interleaved: args.interleaved }),
            inputs,
            output: Operand::new(x, None)?,
        })
    }

    fn draw(draw: &mut Draw<'_>) {
        let pairs = draw.length(0.35);
        let head = 2 * pairs + draw.rng.pick(&[0, 0, 0, 3, 16]);
        let shape = [1 + draw.rng.below(3), 1 + draw.rng.below(4), draw.length(0.35), head];
        draw.word(format!("rope --shape {} --pairs {pairs}", joined(&shape)));
        draw.sometimes(2, "interleaved", "");
        draw.sometimes(3, "tables", "f32");
    }
}

struct Turning {
    is_interleaved: bool,
}

impl Task for Turning {
    type Operation = Rope;

    fn operation(&self, tiling: Tiling) -> Rope {
        Rope::new().interleaved(self.is_interleaved).tiling(tiling)
    }
}

impl Reference for Turning {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let (&at, others) = index.split_last().expect("the plan has refused a scalar");
        let element = |input: &Data, at: usize| {
            input.number(input.broadcast_position(&[others, &[at]].concat()))
        };
        let pairs = *sources[1].shape.last().expect("the plan has refused a scalar");
        let angle = |pair| [1, 2].map(|table| element(&sources[table], pair));
        let [own, partner] = reference::rope_terms(
            at,
            pairs,
            self.is_interleaved,
            |at| element(&sources[0], at),
            angle,
        );
        Expected::Sum(Sum::default().plus(own).plus(partner), 2)
    }
}
