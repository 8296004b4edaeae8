//! `tilekit pool`.

use clap::{Args, Subcommand, ValueEnum};
use tilekit::{Pool, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// The maximum or the average of each window. Inputs: image
    Pool(PoolArgs),
}

#[derive(Clone, Args)]
pub struct PoolArgs {
    /// What to find
    #[arg(ignore_case = true)]
    kind: Kind,
    #[command(flatten)]
    window: WindowArgs,
    /// Let a last window overhang the padded image
    #[arg(long)]
    ceil: bool,
    /// Count the padding in an average
    #[arg(long)]
    count_pad: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Max,
    Average,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Pool(args) = self;
        let op = [Pool::max, Pool::average][args.kind as usize](args.window.window(None)?);
        let (op, image) = (
            op.ceil(args.ceil).count_pad(args.count_pad),
            given.shape("--image", args.window.image.as_deref(), 0)?,
        );
        let (input, output) = (given.laid_out(image)?, given.laid_out(&op.output_shape(image)?)?);
        given.unary(Pooling(op), input, output)
    }

    fn draw(draw: &mut Draw<'_>) {
        let (kind, channels) = (draw.rng.pick(&["max", "average"]), draw.length(0.3));
        draw.word(format!("pool {kind}"));
        draw.window(channels);
        draw.sometimes(3, "ceil", "");
        draw.sometimes(2, "count-pad", "");
    }
}

struct Pooling(Pool);

impl Task for Pooling {
    type Operation = Pool;

    fn operation(&self, tiling: Tiling) -> Pool {
        self.0.clone().tiling(tiling)
    }
}

impl Reference for Pooling {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let pooled = |of: fn(f64) -> f64| {
            let pixel = |at: &[usize]| of(sources[0].value(at));
            reference::pool(&self.0, &sources[0].shape, index, pixel).expect("it was planned").0
        };
        Expected::Sum(Sum::near(pooled(|value| value), pooled(f64::abs)), 1)
    }
}
