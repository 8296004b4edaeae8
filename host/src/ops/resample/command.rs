//! `tilekit resize` and `tilekit pad`.

use clap::{Subcommand, ValueEnum};
use tilekit::{Pad, Padding, Resize, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Resizes an image. Inputs: image
    Resize {
        /// How
        #[arg(ignore_case = true)]
        method: Method,
        /// N, C, then 1 to 3 spatial sizes, such as 16x256x64x64
        #[arg(long, value_parser = list)]
        image: Option<List>,
        /// The output's spatial sizes. One number serves every axis
        #[arg(long, value_parser = list)]
        size: List,
        /// Align the centres of the corner pixels
        #[arg(long)]
        align_corners: bool,
        /// How many times a bilinear one grows each axis [default: the ratio of the sizes]
        #[arg(long)]
        scale: Option<f64>,
    },
    /// Pads an image. Inputs: image
    Pad {
        /// zero, reflect, replicate or circular
        #[arg(value_parser = padding)]
        padding: Padding,
        /// N, C, then 1 to 3 spatial sizes, such as 16x64x256x256
        #[arg(long, value_parser = list)]
        image: Option<List>,
        /// Padding at the start of each axis. One number serves every axis
        #[arg(long, value_parser = list)]
        pad: List,
        /// Padding at the end of each axis [default: as --pad]
        #[arg(long, value_parser = list)]
        pad_end: Option<List>,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Method {
    Nearest,
    Bilinear,
}

const PADDINGS: [(&str, Padding); 4] = [
    ("zero", Padding::Zero),
    ("reflect", Padding::Reflect),
    ("replicate", Padding::Replicate),
    ("circular", Padding::Circular),
];

fn padding(text: &str) -> Result<Padding, String> {
    one_of(text, &PADDINGS)
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let (Self::Resize { image, .. } | Self::Pad { image, .. }) = self;
        let image = given.laid_out(given.shape("--image", image.as_deref(), 0)?)?;
        match self {
            &Self::Resize { method, ref size, align_corners, scale, .. } => {
                let op = [Resize::nearest, Resize::bilinear][method as usize]()
                    .align_corners(align_corners);
                let (planes, sizes) = image.shape().split_at(image.shape().len().min(2));
                let shape =
                    [planes, &size.repeat(if size.len() == 1 { sizes.len() } else { 1 })].concat();
                let (op, output) =
                    (op.scales(Vec::from_iter(scale).repeat(sizes.len())), given.laid_out(&shape)?);
                given.unary(Resizing { op, method, shape }, image, output)
            }
            Self::Pad { padding, pad, pad_end, .. } => {
                let op = Pad::new(*padding, pad).pad_end(pad_end.as_ref().unwrap_or(pad));
                let output = given.laid_out(&op.output_shape(image.shape())?)?;
                given.unary(Padded(op), image, output)
            }
        }
    }

    fn draw(draw: &mut Draw<'_>) {
        let rank = draw.rng.pick(&[1, 2, 2, 2, 3]);
        let sizes =
            |draw: &mut Draw<'_>| Vec::from_iter((0..rank).map(|_| draw.length(0.5 / rank as f64)));
        let image = [vec![1 + draw.rng.below(3), draw.length(0.3)], sizes(draw)].concat();
        let words = match draw.rng.below(4) {
            0 => format!("resize nearest --size {}", joined(&sizes(draw))),
            1 => format!(
                "resize bilinear --size {} {}",
                joined(&sizes(draw)),
                draw.rng.pick(&["", "--align-corners", "--scale 1.7", "--scale 0.5"])
            ),
            _ => {
                let [pad, end] =
                    [(); 2].map(|()| joined(&draw.each(rank, |draw| draw.rng.below(5))));
                format!("pad {} --pad {pad} --pad-end {end}", draw.rng.pick(&PADDINGS).0)
            }
        };
        draw.word(words.trim_end());
        draw.option("image", joined(&image));
        draw.sometimes(2, "layout", "nhwc");
    }
}

struct Resizing {
    op: Resize,
    method: Method,
    shape: Vec<usize>,
}

impl Task for Resizing {
    type Operation = Resize;

    fn operation(&self, tiling: Tiling) -> Resize {
        self.op.clone().tiling(tiling)
    }
}

impl Reference for Resizing {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let image = &inputs.sources[0];
        let sources = reference::resize_sources(&self.op, &image.shape, &self.shape, index);
        let terms = sources.iter().map(|(at, weight)| weight * image.value(at));
        match self.method {
            Method::Nearest => Expected::Bits(image.bits(image.position(&sources[0].0))),
            Method::Bilinear => Expected::Sum(terms.fold(Sum::default(), Sum::plus), sources.len()),
        }
    }
}

struct Padded(Pad);

impl Task for Padded {
    type Operation = Pad;

    fn operation(&self, tiling: Tiling) -> Pad {
        self.0.clone().tiling(tiling)
    }
}

impl Reference for Padded {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let image = &inputs.sources[0];
        Expected::Bits(
            reference::pad_source(&self.0, &image.shape, index)
                .map_or(0, |at| image.bits(image.position(&at))),
        )
    }
}
