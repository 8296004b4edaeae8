//! Reading the values of flags.

use tilekit::{Activation, Arch, BlockFormat, DType, Granularity, Precision, Tiling};

use super::registry::OPERATIONS;

pub fn threads() -> impl clap::builder::TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..=256)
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

pub const ACTIVATIONS: [(&str, Activation); 4] = [
    ("relu", Activation::Relu),
    ("gelu", Activation::Gelu),
    ("gelu-tanh", Activation::GeluTanh),
    ("silu", Activation::Silu),
];

pub fn block_format(text: &str) -> Result<BlockFormat, String> {
    one_of(text, &Vec::from_iter(BlockFormat::ALL.iter().map(|&format| (format.name(), format))))
}

pub fn granularity(text: &str) -> Result<Granularity, String> {
    one_of(text, &Vec::from_iter(Granularity::ALL.iter().map(|&each| (each.name(), each))))
}

pub fn activation(text: &str) -> Result<Activation, String> {
    one_of(text, &ACTIVATIONS)
}

/// The names that NumPy, PyTorch and the vendors have for the types.
const OTHER_NAMES: [(DType, &[&str]); 14] = [
    (DType::F32, &["fp32", "float32", "float"]),
    (DType::F64, &["fp64", "float64", "double"]),
    (DType::F16, &["fp16", "float16", "half"]),
    (DType::Bf16, &["bfloat16"]),
    (DType::F8E4M3, &["float8_e4m3fn"]),
    (DType::F8E5M2, &["float8_e5m2"]),
    (DType::F8E4M3Fnuz, &["float8_e4m3fnuz"]),
    (DType::F8E5M2Fnuz, &["float8_e5m2fnuz"]),
    (DType::I8, &["int8"]),
    (DType::U8, &["uint8"]),
    (DType::I16, &["int16"]),
    (DType::I32, &["int32"]),
    (DType::U32, &["uint32"]),
    (DType::I64, &["int64"]),
];

pub fn dtype(text: &str) -> Result<DType, String> {
    let is_it = |name: &&str| name.eq_ignore_ascii_case(text);
    match OTHER_NAMES.iter().find(|(_, names)| names.iter().any(is_it)) {
        Some(&(dtype, _)) => Ok(dtype),
        None => {
            one_of(text, &Vec::from_iter(DType::ALL.iter().map(|&dtype| (dtype.name(), dtype))))
        }
    }
}

pub fn arch(text: &str) -> Result<Arch, String> {
    let names = || Arch::ALL.iter().map(|arch| arch.name()).collect::<Vec<_>>().join(", ");
    Arch::named(text).ok_or_else(|| format!("it is one of {}, or of their families", names()))
}

pub fn algorithm(text: &str) -> Result<&'static str, String> {
    let all = OPERATIONS.iter().flat_map(|entry| entry.algorithms);
    one_of(text, &Vec::from_iter(all.map(|&name| (name, name))))
}

pub fn precision(text: &str) -> Result<Precision, String> {
    one_of(
        text,
        &[("full", Precision::Full), ("split", Precision::Split), ("tf32", Precision::Tf32)],
    )
}

pub fn tilings(text: &str) -> tilekit::Result<Tilings> {
    if text.eq_ignore_ascii_case("all") {
        Ok(Tilings::All)
    } else {
        text.parse().map(Tilings::Best)
    }
}
