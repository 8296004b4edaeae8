//! `tilekit im2col`.

use clap::Subcommand;
use tilekit::reference::ColumnMap;
use tilekit::{Im2Col, Tiling, Window};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Lays an image's windows out as columns. Inputs: image
    #[command(name = "im2col")]
    Im2Col(ColumnsArgs),
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Im2Col(args) = self;
        let (window, image, columns) = args.tensors(&given, 0)?;
        given.unary(
            Unfolding { map: ColumnMap::new(&window, image.shape())?, window },
            image,
            columns,
        )
    }

    fn draw(draw: &mut Draw<'_>) {
        draw.columns("im2col");
    }
}

struct Unfolding {
    window: Window,
    map: ColumnMap,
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
        Expected::Bits(self.map.pixel(index).map_or(0, |pixel| image.bits(image.position(&pixel))))
    }
}
