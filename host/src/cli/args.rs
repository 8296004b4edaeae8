//! The grammar of the command line and of case lines.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::case::needed;
use super::conv::ConvArgs;
use super::failure::{Failure, Outcome};
use super::gemm::GemmArgs;
use super::soak::SoakArgs;
use crate::{
    Arch, Col2ImAlgorithm, Columns, ConvAlgorithm, DType, Precision, Rounding, Selector, Tiling,
    Window,
};

const OPERATIONS: [&str; 5] = ["col2im", "im2col", "copy", "gemm", "conv"];

/// GPU kernels written in Rust. With no command, it runs `check`.
#[derive(Parser)]
#[command(name = "tilekit", bin_name = "tilekit", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    /// `None` if it has printed the help or the version.
    pub fn from_process() -> Outcome<Option<Self>> {
        match Self::try_parse() {
            Ok(cli) => Ok(Some(cli)),
            Err(error) if error.use_stderr() => Err(error.into()),
            Err(help) => Ok(help.print().map(|()| None)?),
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

/// What any case takes. Given to `run` or `check`, they serve the lines that do not have their own.
#[derive(Clone, Default, Args)]
#[command(next_help_heading = "Options for any case")]
pub struct Options {
    /// auto, emulator, cuda[:N] or hip[:N] [default: $TILEKIT_DEVICE, or auto]
    #[arg(long, global = true)]
    device: Option<Selector>,
    /// Use an older architecture's images, or have the emulator act as any [default:
    /// $TILEKIT_ARCH]
    #[arg(long, global = true, value_parser = arch)]
    arch: Option<Arch>,
    /// The type of the inputs [default: the files', or f32]
    #[arg(long, global = true, value_name = "TYPE", value_parser = dtype)]
    pub dtype: Option<DType>,
    /// The image's memory order on the device [default: nchw]
    #[arg(long, global = true, ignore_case = true)]
    pub layout: Option<Layout>,
    /// For col2im: gather or scatter [default: gather]. For the convolutions: direct, implicit or
    /// im2col [default: the faster of the first two]
    #[arg(long, global = true, value_name = "NAME", value_parser = algorithm)]
    pub algorithm: Option<Algorithm>,
    /// For products in f32: full, split or tf32 [default: full]
    #[arg(long, global = true, value_parser = precision)]
    pub precision: Option<Precision>,
    /// For products: add a tensor that broadcasts to the result [default: random, one for each
    /// column or channel]
    #[arg(long, global = true, value_name = "FILE")]
    pub bias: Option<Option<String>>,
    /// For products: add another, after the bias [default: random, of the result's shape]
    #[arg(long, global = true, value_name = "FILE")]
    pub residual: Option<Option<String>>,
    /// For products: make negative results 0
    #[arg(long, global = true)]
    pub relu: bool,
    /// A name from `tilings`, parameters such as tile=128x128,vector=1, or `all` for each that
    /// applies
    #[arg(long, global = true, value_parser = tilings)]
    pub tiling: Option<Tilings>,
    /// A file from `tune`, whose winners the cases take
    #[arg(long, global = true, value_name = "FILE")]
    pub tuning: Option<PathBuf>,
    /// Give each tensor gaps, reversed axes and an offset on the device, as this seed decides
    #[arg(long, global = true, value_name = "SEED")]
    pub views: Option<u64>,
    /// One for each operand: .npy or .safetensors[:NAME] [default: seeded random data]
    #[arg(long, global = true, value_name = "FILE")]
    pub input: Vec<String>,
    /// .npy, or .safetensors with one tensor `out`
    #[arg(long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Comparison with the host reference [default: full, and sample when large]
    #[arg(long, global = true, ignore_case = true)]
    pub check: Option<Check>,
    /// Launches in each timed graph [default: 8, or one for each set of operands]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub repeat: Option<u32>,
    /// The seed of the random data [default: 0]
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// Print one JSON object for each case
    #[arg(long, global = true)]
    pub json: bool,
}

impl Options {
    pub fn or(self, common: &Self) -> Self {
        Self {
            device: self.device.or(common.device),
            arch: self.arch.or(common.arch),
            dtype: self.dtype.or(common.dtype),
            layout: self.layout.or(common.layout),
            algorithm: self.algorithm.or(common.algorithm),
            tiling: self.tiling.or_else(|| common.tiling.clone()),
            tuning: self.tuning.or_else(|| common.tuning.clone()),
            views: self.views.or(common.views),
            precision: self.precision.or(common.precision),
            bias: self.bias.or_else(|| common.bias.clone()),
            residual: self.residual.or_else(|| common.residual.clone()),
            relu: self.relu || common.relu,
            check: self.check.or(common.check),
            repeat: self.repeat.or(common.repeat),
            seed: self.seed.or(common.seed),
            ..self
        }
    }

    /// With nothing but the device.
    pub fn device_only(&self) -> Self {
        Self { device: self.device, ..Self::default() }
    }

    pub fn selector(&self) -> Outcome<Selector> {
        Ok(or_variable(self.device, "TILEKIT_DEVICE", Selector::from_str)?.unwrap_or_default())
    }

    pub fn arch(&self) -> Outcome<Option<Arch>> {
        or_variable(self.arch, "TILEKIT_ARCH", arch)
    }

    /// What limits the choice of one instance.
    pub fn tiling(&self) -> Tiling {
        match &self.tiling {
            Some(Tilings::Best(tiling)) => tiling.clone(),
            _ => Tiling::new(),
        }
    }
}

/// `given`, or else what an environment variable says.
fn or_variable<T, E: std::fmt::Display>(
    given: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Outcome<Option<T>> {
    match std::env::var_os(name).filter(|text| given.is_none() && !text.is_empty()) {
        Some(text) => {
            parse(&text.to_string_lossy()).map(Some).map_err(|e| Failure::input(e).at(name))
        }
        None => Ok(given),
    }
}

pub fn threads() -> impl clap::builder::TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..=256)
}

#[derive(Clone, Copy)]
pub enum Algorithm {
    Col2Im(Col2ImAlgorithm),
    Conv(ConvAlgorithm),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Layout {
    Nchw,
    Nhwc,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Check {
    Full,
    Sample,
    None,
}

#[derive(Clone)]
pub enum Tilings {
    Best(Tiling),
    All,
}

/// An alias, because clap takes a field written as `Vec` for a repeated flag.
pub type List = Vec<usize>;

pub fn list(text: &str) -> Result<List, String> {
    let number = |part: &str| {
        part.trim().parse().map_err(|_| format!("`{part}` is not a whole number below 2^64"))
    };
    if text.is_empty() { Ok(Vec::new()) } else { text.split(['x', 'X', ',']).map(number).collect() }
}

pub fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
    found.map(|choice| choice.1).ok_or_else(|| format!("it is one of {}", names()))
}

pub fn dtype(text: &str) -> Result<DType, String> {
    one_of(text, &DType::ALL.iter().map(|&dtype| (dtype.name(), dtype)).collect::<Vec<_>>())
}

fn arch(text: &str) -> Result<Arch, String> {
    let names = || Arch::ALL.iter().map(|arch| arch.name()).collect::<Vec<_>>().join(", ");
    Arch::named(text).ok_or_else(|| format!("it is one of {}, or of their families", names()))
}

fn columns(text: &str) -> Result<Columns, String> {
    one_of(text, &[Columns::Neb, Columns::Eb, Columns::Be].map(|order| (order.name(), order)))
}

fn rounding(text: &str) -> Result<Rounding, String> {
    one_of(text, &[("nearest", Rounding::Nearest), ("zero", Rounding::TowardZero)])
}

fn algorithm(text: &str) -> Result<Algorithm, String> {
    one_of(
        text,
        &[
            ("gather", Algorithm::Col2Im(Col2ImAlgorithm::Gather)),
            ("scatter", Algorithm::Col2Im(Col2ImAlgorithm::Scatter)),
            ("direct", Algorithm::Conv(ConvAlgorithm::Direct)),
            ("implicit", Algorithm::Conv(ConvAlgorithm::Implicit)),
            ("im2col", Algorithm::Conv(ConvAlgorithm::Im2Col)),
        ],
    )
}

fn precision(text: &str) -> Result<Precision, String> {
    one_of(
        text,
        &[("full", Precision::Full), ("split", Precision::Split), ("tf32", Precision::Tf32)],
    )
}

fn tilings(text: &str) -> crate::Result<Tilings> {
    if text.eq_ignore_ascii_case("all") {
        Ok(Tilings::All)
    } else {
        text.parse().map(Tilings::Best)
    }
}
