//! What can go wrong.

use std::path::PathBuf;

use crate::base::{Arch, DType, TensorDesc};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request makes no sense. Outputs are untouched, unless it is an [`Error::BadIndex`].
    Invalid,
    /// The request makes sense, but this build or device cannot do it. Outputs are untouched.
    Unsupported,
    /// The device or its driver failed.
    Device,
}

/// As many names of instances as a message has room for.
fn first_few(names: &[String]) -> String {
    const MOST: usize = 32;
    match names.split_at_checked(MOST) {
        Some((first, rest @ [_, ..])) => {
            format!("{}, and {} more that `tilekit tilings` lists", first.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// A failure, with the values at fault.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Error {
    #[error("a tensor has at most {limit} axes, but this one has {rank}")]
    #[non_exhaustive]
    Rank { rank: usize, limit: usize },

    #[error("{what} is too large: sizes and spans in bytes stay under 2^62")]
    #[non_exhaustive]
    TooLarge { what: String },

    #[error("the {operand} must have shape {expected:?}, not {found:?}")]
    #[non_exhaustive]
    Shape { operand: &'static str, expected: Vec<usize>, found: Vec<usize> },

    #[error("the {operand} must be {expected}, not {found}")]
    #[non_exhaustive]
    Type { operand: &'static str, expected: DType, found: DType },

    #[error("{what} {found:?} does not suit shape {shape:?}: {rule}")]
    #[non_exhaustive]
    View { what: &'static str, found: Vec<i128>, shape: Vec<usize>, rule: &'static str },

    #[error("the view reaches elements {first} to {last}, but its buffer has {length}")]
    #[non_exhaustive]
    OutOfBounds { first: i128, last: i128, length: usize },

    #[error("the output ({output}) {} {other}", if *.certain { "overlaps" } else { "is too tangled to prove apart from" })]
    #[non_exhaustive]
    Overlap { output: Box<TensorDesc>, other: &'static str, certain: bool },

    #[error("the window's {what} is {found:?}, but {rule}")]
    #[non_exhaustive]
    Window { what: &'static str, found: Vec<usize>, rule: String },

    #[error(
        "the filter spans {span} along {axis} ({taps} taps, dilation {dilation}), \
         but the padded image is {padded} along it"
    )]
    #[non_exhaustive]
    NoWindowFits { axis: char, span: u128, taps: usize, dilation: usize, padded: u128 },

    #[error("the plan's {operand} is {planned}, but it was given {found}")]
    #[non_exhaustive]
    NotAsPlanned { operand: &'static str, planned: Box<TensorDesc>, found: Box<TensorDesc> },

    #[error(
        "the plan was made {} a {operand}, but it was run {} one",
        if *.planned { "with" } else { "without" },
        if *.planned { "without" } else { "with" }
    )]
    #[non_exhaustive]
    OperandNotAsPlanned { operand: &'static str, planned: bool },

    #[error(
        "the plan needs {bytes} bytes of contiguous workspace, aligned to 16, but it was given {}",
        .found.as_ref().map_or("none".into(), ToString::to_string)
    )]
    #[non_exhaustive]
    Workspace { bytes: usize, found: Option<Box<TensorDesc>> },

    #[error("A {a:?} times B {b:?} cannot give C {c:?}: {rule}")]
    #[non_exhaustive]
    Product { a: Vec<usize>, b: Vec<usize>, c: Vec<usize>, rule: &'static str },

    #[error("the {operand} {found:?} does not broadcast to the result {result:?}")]
    #[non_exhaustive]
    Addend { operand: &'static str, found: Vec<usize>, result: Vec<usize> },

    #[error("{groups} groups do not divide {in_channels} input and {out_channels} output channels")]
    #[non_exhaustive]
    Groups { groups: usize, in_channels: usize, out_channels: usize },

    #[error("the {algorithm} algorithm cannot {task}")]
    #[non_exhaustive]
    Algorithm { algorithm: &'static str, task: &'static str },

    #[error("the geometry {problem}")]
    #[non_exhaustive]
    Geometry { problem: String },

    #[error("the {what} belongs to another device than the stream")]
    #[non_exhaustive]
    WrongDevice { what: &'static str },

    #[error("a stream that records a graph can run operations, but cannot {action}")]
    #[non_exhaustive]
    Recording { action: &'static str },

    #[error(
        "{length} elements of {dtype} cannot be at {address:#x}: it is null, misaligned or too high"
    )]
    #[non_exhaustive]
    Address { address: u64, dtype: DType, length: usize },

    #[error("a borrowed tensor {problem}")]
    #[non_exhaustive]
    Loan { problem: &'static str },

    #[error("{from} cannot be read as {to}, which has another size")]
    #[non_exhaustive]
    Reinterpret { from: DType, to: DType },

    #[error("{instance} {problem}")]
    #[non_exhaustive]
    Launch { instance: String, problem: String },

    #[error("`{text}` is not {expected}")]
    #[non_exhaustive]
    Parse { text: String, expected: String },

    #[error("{}: {problem}", .path.display())]
    #[non_exhaustive]
    TuningFile { path: PathBuf, problem: String },

    #[error("{instance} and {other} give different results for `{problem}`")]
    #[non_exhaustive]
    Disagreement { instance: String, other: String, problem: String },

    #[error("{operation} is not built for {dtype}")]
    #[non_exhaustive]
    UnsupportedType { operation: &'static str, dtype: DType },

    #[error("no built instance has tiling `{tiling}`: the built ones are {}{}", first_few(.built),
        .line.as_ref().map_or(String::new(), |line| format!(
            "; to build it, add `{line}` to a catalog of your own, or to its family's catalog.rs in kernels/src/grid and run `cargo xtask build-kernels`"
        )))]
    #[non_exhaustive]
    TilingNotBuilt { tiling: String, built: Vec<String>, line: Option<String> },

    #[error("{instance} cannot run this problem: {reason}")]
    #[non_exhaustive]
    TilingDoesNotApply { instance: String, reason: String },

    #[error("{instance} has no image for {arch}: run `cargo xtask build-kernels --arch {arch}`")]
    #[non_exhaustive]
    NoImage { instance: String, arch: Arch },

    #[error("{device} cannot run images for {arch}")]
    #[non_exhaustive]
    UnsupportedArch { device: String, arch: Arch },

    #[error(
        "{device} is a {target}, which has no images: add it to `Arch` in kernels/src/arch/target.rs, \
         and run `cargo xtask build-kernels --arch {target}`"
    )]
    #[non_exhaustive]
    UnknownArch { device: String, target: String },

    #[error("there is no {driver} device: {reason}")]
    #[non_exhaustive]
    NoDevice { driver: &'static str, reason: String },

    #[error("{device} has no room for {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { device: String, bytes: usize },

    #[error("{call} failed: {message} (error {code})")]
    #[non_exhaustive]
    Driver { call: &'static str, code: i32, message: String },

    #[error("the emulator stopped {kernel} in block {block}, thread {thread}: {fault}")]
    #[non_exhaustive]
    Fault { kernel: String, block: u64, thread: u32, fault: String },

    #[error("the tensor takes {needed} bytes, but the pinned buffer has {bytes}")]
    #[non_exhaustive]
    PinnedTooSmall { needed: usize, bytes: usize },

    #[error("{operation} was given the index {index}, for an axis of length {length}")]
    #[non_exhaustive]
    BadIndex { operation: &'static str, index: i64, length: usize },

    #[error("{problem}")]
    #[non_exhaustive]
    Operation { problem: String },
}

impl Error {
    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::UnsupportedType { .. }
            | Self::Algorithm { .. }
            | Self::TilingNotBuilt { .. }
            | Self::TilingDoesNotApply { .. }
            | Self::NoImage { .. }
            | Self::UnknownArch { .. }
            | Self::UnsupportedArch { .. } => ErrorKind::Unsupported,
            Self::NoDevice { .. }
            | Self::OutOfMemory { .. }
            | Self::Driver { .. }
            | Self::Disagreement { .. }
            | Self::Fault { .. } => ErrorKind::Device,
            _ => ErrorKind::Invalid,
        }
    }

    /// An [`ErrorKind::Invalid`] with that message, for an [`Operation`](crate::plan::Operation).
    pub fn invalid(problem: impl Into<String>) -> Self {
        Self::Operation { problem: problem.into() }
    }

    /// Fails unless the named operand has the expected shape.
    pub fn check_shape(operand: &'static str, expected: &[usize], found: &[usize]) -> Result<()> {
        if expected == found {
            return Ok(());
        }
        Err(Self::Shape { operand, expected: expected.into(), found: found.into() })
    }

    /// Fails unless the named operand has the expected type.
    pub fn check_type(operand: &'static str, expected: DType, found: DType) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Type { operand, expected, found }) }
    }
}
