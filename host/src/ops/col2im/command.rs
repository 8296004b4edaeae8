//! `tilekit col2im`.

use clap::Subcommand;
use tilekit::reference::ColumnMap;
use tilekit::{Col2Im, Col2ImAlgorithm, Tiling};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Sums columns into an image. Inputs: columns [, image]
    #[command(name = "col2im")]
    Col2Im {
        #[command(flatten)]
        columns: ColumnsArgs,
        /// Add to the image rather than overwrite it
        #[arg(long)]
        accumulate: bool,
    },
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout", "algorithm"];
    const ALGORITHMS: &[&str] = &["gather", "scatter"];

    fn most_inputs(&self) -> usize {
        let Self::Col2Im { accumulate, .. } = self;
        1 + usize::from(*accumulate)
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Col2Im { columns: ref args, accumulate } = *self;
        let (window, image, columns) = args.tensors(&given, 1)?;
        let map = ColumnMap::new(&window, image.shape())?;
        let op = Col2Im::new(window).accumulate(accumulate);
        let op = match given.options.algorithm {
            Some("gather") => op.algorithm(Col2ImAlgorithm::Gather),
            Some(_) => op.algorithm(Col2ImAlgorithm::Scatter),
            None => op,
        };
        given.unary(Folding { op, map, accumulate }, columns, image)
    }

    fn draw(draw: &mut Draw<'_>) {
        draw.columns("col2im");
        draw.sometimes(3, "accumulate", "");
    }
}

struct Folding {
    op: Col2Im,
    map: ColumnMap,
    accumulate: bool,
}

impl Task for Folding {
    type Operation = Col2Im;

    fn operation(&self, tiling: Tiling) -> Col2Im {
        self.op.clone().tiling(tiling)
    }
}

impl Reference for Folding {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let first = inputs.initial.map_or(0.0, |image| image.value(index));
        let (mut sum, mut terms) = (Sum::default().plus(first), 1);
        self.map.entries(index, |entry| {
            (sum, terms) = (sum.plus(inputs.sources[0].value(entry)), terms + 1);
        });
        Expected::Sum(sum, terms)
    }

    fn accumulates(&self) -> bool {
        self.accumulate
    }
}
