//! The commands and the cases, which the command line and case lines share.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::case::needed;
use super::conv::ConvArgs;
use super::failure::{Failure, Outcome};
use super::gemm::GemmArgs;
use super::help;
use super::options::Options;
use super::report::printed;
use super::soak::SoakArgs;
use super::values::{List, columns, dtype, list, rounding, threads};
use crate::{Columns, DType, Rounding, Window};

const OPERATIONS: [&str; 5] = ["col2im", "im2col", "copy", "gemm", "conv"];

/// GPU kernels written in Rust. With no command, it runs `check`.
#[derive(Parser)]
#[command(name = "tilekit", bin_name = "tilekit", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    /// `None` if it has printed the help or the version.
    pub fn from_process() -> Outcome<Option<Self>> {
        let matches = help::with_own_options(Self::command()).try_get_matches();
        match matches.and_then(|matches| Self::from_arg_matches(&matches)) {
            Ok(cli) => Ok(Some(cli)),
            Err(error) if error.kind() == ErrorKind::MissingSubcommand => Err(Failure::input(
                "explain needs a case, as in `tilekit explain gemm --size 4096 --dtype bf16`",
            )),
            Err(error) if error.use_stderr() => Err(error.into()),
            Err(help) => printed(help.print()).map(|()| None),
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Runs every operation on small and awkward cases, and compares with the host
    Check,
    /// Lists each device, and why a driver was not usable
    Devices,
    /// Lists the built instances with their parameters
    Tilings {
        #[arg(value_name = "OP", ignore_case = true, value_parser = OPERATIONS)]
        operation: Option<String>,
    },
    /// Runs a case for each line of the files; `-` alone runs standard input as it arrives
    Run {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<String>,
        /// Cases that run at once, sharing their device. Each is timed alone
        #[arg(long, value_name = "N", default_value = "1", value_parser = threads())]
        threads: u16,
    },
    /// Checks and times every instance that applies to each case, and keeps the best in the
    /// --tuning file [default: tuning.json]
    Tune {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<String>,
    },
    /// Says which instance a case gets and why, and how it touches memory. It needs no GPU
    #[command(subcommand_precedence_over_arg = true, subcommand_value_name = "CASE")]
    #[command(arg_required_else_help = false)]
    Explain {
        #[command(subcommand)]
        case: Box<Case>,
        /// Draw which thread touches which element [default: to standard output, with no report]
        #[arg(long, global = true, value_name = "FILE")]
        svg: Option<Option<PathBuf>>,
    },
    /// Runs every instance in turn on seeded random problems, and checks each result
    Soak(SoakArgs),
    #[command(flatten)]
    Case(Box<Case>),
}

#[derive(Clone, Subcommand)]
pub enum Case {
    /// Sums columns into an image. Inputs: columns [, image]
    #[command(name = "col2im")]
    Col2Im {
        #[command(flatten)]
        columns: ColumnsArgs,
        /// Add to the image rather than overwrite it
        #[arg(long)]
        accumulate: bool,
    },
    /// Lays an image's windows out as columns. Inputs: image
    #[command(name = "im2col")]
    Im2Col(ColumnsArgs),
    /// Copies, permutes and converts. Inputs: source
    Copy(CopyArgs),
    /// C = alpha op(A) op(B) + beta C. Inputs: a, b [, c]
    Gemm(GemmArgs),
    /// Convolves, or gives a gradient. Inputs: image, weights [, bias]
    Conv(ConvArgs),
    /// As conv, transposed. The weights are [C, K/groups, filter]
    ConvTranspose {
        #[command(flatten)]
        conv: ConvArgs,
        /// Pixels added at the end of each axis of the output
        #[arg(long, value_parser = list, default_value = "0")]
        output_pad: List,
    },
}

#[derive(Clone, Args)]
pub struct WindowArgs {
    /// N, C, then 1 to 3 spatial sizes, such as 64x64x56x56
    #[arg(long, value_parser = list)]
    pub image: Option<List>,
    /// Taps along each axis. In any list, one number serves every axis
    #[arg(long, value_parser = list)]
    filter: Option<List>,
    /// The distance between windows
    #[arg(long, value_parser = list, default_value = "1")]
    stride: List,
    /// The distance between taps
    #[arg(long, value_parser = list, default_value = "1")]
    dilation: List,
    /// Padding at the start of each axis
    #[arg(long, value_parser = list, default_value = "0")]
    pad: List,
    /// Padding at the end of each axis [default: as --pad]
    #[arg(long, value_parser = list)]
    pad_end: Option<List>,
}

#[derive(Clone, Args)]
pub struct ColumnsArgs {
    #[command(flatten)]
    pub window: WindowArgs,
    /// The order of the column matrix: neb, eb or be
    #[arg(long, value_parser = columns, default_value = "neb")]
    pub columns: Columns,
}

impl WindowArgs {
    /// `filter` is what a file gives.
    pub fn window(&self, filter: Option<&[usize]>) -> Outcome<Window> {
        let window = Window::new(needed("--filter", self.filter.as_deref().or(filter))?);
        let window = window.stride(&self.stride).dilation(&self.dilation).pad(&self.pad);
        Ok(window.pad_end(self.pad_end.as_ref().unwrap_or(&self.pad)))
    }
}

#[derive(Clone, Args)]
pub struct CopyArgs {
    /// The source's shape, such as 8x4096x32; empty for rank 0
    #[arg(long, value_parser = list)]
    pub shape: Option<List>,
    /// For each axis of the result, the source's axis
    #[arg(long, value_parser = list)]
    pub permute: Option<List>,
    /// The result's type [default: the source's]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    pub to: Option<DType>,
    /// How f16 and bf16 results are rounded: nearest or zero
    #[arg(long, value_parser = rounding, default_value = "nearest")]
    pub round: Rounding,
    /// Let fp8 results overflow to infinity or NaN
    #[arg(long)]
    pub no_saturate: bool,
}
