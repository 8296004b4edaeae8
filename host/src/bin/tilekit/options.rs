//! The options that any case takes.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum, value_parser};

use super::failure::{Failure, Outcome};
use super::registry::{Entry, OPERATIONS};
use super::values::{Tilings, activation, algorithm, arch, dtype, precision, tilings};
use tilekit::{Activation, Arch, DType, Precision, Selector, Tiling};

/// What any case takes. Given to `run` or `check`, they serve the lines that do not have their own.
#[derive(Clone, Default, Args)]
#[command(next_help_heading = "Common options")]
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
    pub algorithm: Option<&'static str>,
    /// For products in f32: full, split or tf32 [default: full]
    #[arg(long, global = true, value_parser = precision)]
    pub precision: Option<Precision>,
    /// For products: add a tensor that broadcasts to the result [default: random, one for each
    /// column or channel]
    #[arg(long, global = true, value_name = "FILE")]
    pub bias: Option<Option<String>>,
    /// For products: add another, after the bias. For norms: add it first [default: random, of the result's shape]
    #[arg(long, global = true, value_name = "FILE")]
    pub residual: Option<Option<String>>,
    /// For products: relu, gelu, gelu-tanh or silu, after the addends
    #[arg(long, global = true, value_name = "NAME", value_parser = activation)]
    activation: Option<Activation>,
    /// For products: short for --activation relu
    #[arg(long, global = true, conflicts_with = "activation")]
    relu: bool,
    /// For products: the most workspace that a plan may ask for [default: what the one-call form has]
    #[arg(long, global = true, value_name = "BYTES")]
    pub workspace: Option<usize>,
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
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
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
            activation: self.activation.or(common.activation).filter(|_| !self.relu),
            relu: self.relu || (common.relu && self.activation.is_none()),
            workspace: self.workspace.or(common.workspace),
            check: self.check.or(common.check),
            repeat: self.repeat.or(common.repeat),
            seed: self.seed.or(common.seed),
            ..self
        }
    }

    /// Refuses what an operation has no use for, given its own `options` and `algorithms`.
    pub fn check_for(
        &self,
        options: &[&str],
        algorithms: &[&str],
        most_inputs: usize,
    ) -> Outcome<()> {
        let refuse = |flag: &str, has: &dyn Fn(&Entry) -> bool| {
            let owners = OPERATIONS.iter().filter(|entry| has(entry)).map(|entry| entry.name);
            Err(Failure::input(format!(
                "--{flag} is only for {}",
                Vec::from_iter(owners).join(" and ")
            )))
        };
        if self.input.len() > most_inputs {
            let count = self.input.len();
            return Err(Failure::input(format!(
                "this case takes {most_inputs} --input, not {count}"
            )));
        } else if let Some(name) = self.algorithm.filter(|name| !algorithms.contains(name)) {
            return refuse(&format!("algorithm {name}"), &|entry| entry.algorithms.contains(&name));
        }
        let given = [
            ("precision", self.precision.is_some()),
            ("bias", self.bias.is_some()),
            ("residual", self.residual.is_some()),
            ("activation", self.activation.is_some()),
            ("relu", self.relu),
            ("workspace", self.workspace.is_some()),
        ];
        match given.into_iter().find(|(name, is_given)| *is_given && !options.contains(name)) {
            Some((name, _)) => refuse(name, &|entry| entry.options.contains(&name)),
            None => Ok(()),
        }
    }

    /// The names of the tensor files that a case reads.
    pub fn sources(&self) -> impl Iterator<Item = &String> {
        self.input.iter().chain([&self.bias, &self.residual].into_iter().flatten().flatten())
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

    pub fn activation(&self) -> Option<Activation> {
        self.activation.or(self.relu.then_some(Activation::Relu))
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
