//! `tilekit select`, `tilekit gather` and `tilekit scatter`.

use clap::{Args, Subcommand};
use tilekit::{DType, Gather, Scatter, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Takes the slices that indices of rank 1 name, as an embedding does. Inputs: x, indices
    Select(IndexArgs),
    /// Takes one element for each index. Inputs: x, indices of its rank
    Gather(IndexArgs),
    /// Puts an update at each index, or a slice of them if those have rank 1. Inputs: x, indices, updates
    Scatter {
        #[command(flatten)]
        args: IndexArgs,
        /// Add the updates
        #[arg(long)]
        add: bool,
    },
}

#[derive(Clone, Args)]
pub struct IndexArgs {
    /// That of x, such as 128256x4096
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// The axis, from the end if it is negative
    #[arg(long, allow_negative_numbers = true)]
    axis: isize,
    /// The shape of the indices
    #[arg(long, value_parser = list)]
    indices: Option<List>,
    /// u8, u32, i32 or i64 [default: the file's, or i64]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    index_type: Option<DType>,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        2 + usize::from(matches!(self, Self::Scatter { .. }))
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let (Self::Select(args) | Self::Gather(args) | Self::Scatter { args, .. }) = self;
        let x = TensorDesc::new(given.dtype, given.shape("--shape", args.shape.as_deref(), 0)?)?;
        let dtype =
            args.index_type.or(given.files.get(1).map(|file| file.dtype)).unwrap_or(DType::I64);
        let indices =
            TensorDesc::new(dtype, given.shape("--indices", args.indices.as_deref(), 1)?)?;
        let (axis, rank) = (counted(args.axis, x.shape().len()), indices.shape().len());
        let length = x.shape().get(axis).copied().unwrap_or(0);
        match self {
            Self::Select(_) if rank != 1 => {
                return Err(Failure::input("select takes indices of rank 1"));
            }
            Self::Gather(_) if rank != x.shape().len() => {
                return Err(Failure::input("gather takes indices of the rank of x"));
            }
            _ if length == 0 && !indices.is_empty() && given.files.len() < 2 => {
                return Err(Failure::input("an axis of length 0 has no index to draw"));
            }
            _ => {}
        }
        // That of a gather's output, or of a scatter's updates.
        let shape = match (given.files.get(2), indices.shape()) {
            (Some(file), _) => file.shape.clone(),
            (None, &[count]) => x
                .shape()
                .iter()
                .enumerate()
                .map(|(nth, &length)| if nth == axis { count } else { length })
                .collect(),
            (None, shape) => shape.into(),
        };
        let (moved, mut files) = (TensorDesc::new(given.dtype, &shape)?, given.take_files());
        let bytes = indices.bytes() + 2 * moved.bytes();
        let mut inputs = vec![Operand::new(x.clone(), files.next())?];
        inputs.push(Operand { limit: Some(length), ..Operand::new(indices, files.next())? });
        let along = Along { flag: args.axis, axis, length };
        let &Self::Scatter { add, .. } = self else {
            return Ok(Job {
                task: Box::new(Gathering { along, bytes }),
                inputs,
                output: Operand::new(moved, None)?,
            });
        };
        let terms = 16 * x.len() as u128 * shape.get(axis).map_or(1, |&count| count as u128);
        inputs.push(Operand::new(moved, files.next())?);
        Ok(Job {
            task: Box::new(Scattering { along, adds: add, terms }),
            inputs,
            output: Operand::new(x, None)?,
        })
    }

    fn draw(draw: &mut Draw<'_>) {
        let command = draw.rng.pick(&["select", "gather", "scatter", "scatter --add"]);
        draw.word(command);
        let mut shape = draw.shape(1);
        let axis = draw.rng.below(shape.len());
        let flag = draw.axis(axis, shape.len());
        draw.option("axis", flag);
        shape[axis] = if command.starts_with("scatter") {
            draw.length(0.4)
        } else {
            draw.length(0.3) + shape[axis] / 2
        };
        let selects = command == "select" || (command != "gather" && draw.rng.one_in(2));
        draw.option("indices", joined(if selects { &shape[axis..=axis] } else { &shape }));
        let dtype = draw.rng.pick(&["u8", "u32", "i32", "i64"]);
        draw.option("index-type", dtype);
    }
}

struct Along {
    /// The axis as it was given.
    flag: isize,
    axis: usize,
    length: usize,
}

impl Along {
    fn place(&self, at: &[usize], indices: &Data) -> Option<Vec<usize>> {
        reference::indexed_place(at, (self.axis, self.length), &indices.shape, |own| {
            indices.integer(indices.position(own))
        })
    }
}

struct Gathering {
    along: Along,
    bytes: usize,
}

impl Task for Gathering {
    type Operation = Gather;

    fn operation(&self, tiling: Tiling) -> Gather {
        Gather::new(self.along.flag).tiling(tiling)
    }
}

impl Reference for Gathering {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        Expected::Bits(
            self.along
                .place(index, &sources[1])
                .map_or(0, |at| sources[0].bits(sources[0].position(&at))),
        )
    }

    fn bytes(&self) -> Option<usize> {
        Some(self.bytes)
    }
}

struct Scattering {
    along: Along,
    adds: bool,
    /// The reference looks at every index along the axis for each element, which is as slow as 16 products.
    terms: u128,
}

impl Task for Scattering {
    type Operation = Scatter;

    fn operation(&self, tiling: Tiling) -> Scatter {
        Scatter::new(self.along.flag).accumulate(self.adds).tiling(tiling)
    }
}

impl Reference for Scattering {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let (x, updates, axis, mut at) =
            (&sources[0], &sources[2], self.along.axis, index.to_vec());
        let is_updated = (0..index.len()).all(|nth| nth == axis || index[nth] < updates.shape[nth]);
        let mut terms = vec![(x, x.position(index))];
        for nth in 0..if is_updated { updates.shape[axis] } else { 0 } {
            at[axis] = nth;
            if self.along.place(&at, &sources[1]).is_some_and(|place| place == index) {
                terms.push((updates, updates.position(&at)));
            }
        }
        match (&terms[..], terms[terms.len() - 1]) {
            (terms, (last, at)) if !self.adds || terms.len() == 1 => Expected::Bits(last.bits(at)),
            (terms, _) if x.dtype.is_float() => Expected::Sum(
                terms.iter().fold(Sum::default(), |sum, (input, at)| sum.plus(input.number(*at))),
                terms.len(),
            ),
            (terms, _) => Expected::wrapped(
                terms.iter().fold(0, |sum, (input, at)| input.integer(*at).wrapping_add(sum)),
                x.dtype,
            ),
        }
    }

    fn terms(&self) -> u128 {
        self.terms
    }
}
