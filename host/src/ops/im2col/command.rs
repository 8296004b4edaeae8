//! `tilekit im2col`.

use clap::Subcommand;
use tilekit::reference::{self, ColumnMap};
use tilekit::{DType, Im2Col, Rounding, TensorDesc, Tiling, Window};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Lays an image's windows out as columns. Inputs: image
    #[command(name = "im2col")]
    Im2Col {
        #[command(flatten)]
        args: ColumnsArgs,
        /// The type of the columns [default: the image's]
        #[arg(long, value_name = "TYPE", value_parser = dtype)]
        to: Option<DType>,
    },
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Im2Col { args, to } = self;
        let (window, image, columns) = args.tensors(&given, 0)?;
        let to = to.unwrap_or(given.dtype);
        let task = Unfolding { map: ColumnMap::new(&window, image.shape())?, window, to };
        given.unary(task, image, TensorDesc::new(to, columns.shape())?)
    }

    fn draw(draw: &mut Draw<'_>) {
        draw.columns("im2col");
        // An instance for any type of one width converts nothing.
        if [draw.dtype.name(), "any"].contains(&draw.instance.types()[0]) {
            let to = draw.result_type();
            draw.option("to", to);
        }
    }
}

struct Unfolding {
    window: Window,
    map: ColumnMap,
    to: DType,
}

impl Task for Unfolding {
    type Operation = Im2Col;

    fn operation(&self, tiling: Tiling) -> Im2Col {
        Im2Col::new(self.window.clone()).tiling(tiling)
    }
}

impl Reference for Unfolding {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let image = &inputs.sources[0];
        let bits = self.map.pixel(index).map_or(0, |pixel| image.bits(image.position(&pixel)));
        Expected::Bits(reference::convert(image.dtype, bits, self.to, Rounding::Nearest, true))
    }
}
