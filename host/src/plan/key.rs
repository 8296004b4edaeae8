//! The text that names a problem in a tuning file. Stored files hold it, so it never changes.

use std::fmt::Display;

use tilekit_kernels::arch::SECTOR_BYTES;

use super::Operand;
use crate::base::TensorDesc;
use crate::runtime::Tiling;

/// An operation and its options, as a tuning file names them. Leave out an option that has its
/// default, so that adding one later keeps the stored entries.
#[derive(Clone, Debug)]
pub struct Key(String);

fn joined(numbers: impl Iterator<Item: ToString>, separator: &str) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(separator)
}

/// One number stands for a list that repeats it.
fn shortest(list: &[usize]) -> &[usize] {
    if list.len() > 1 && list.iter().all(|&number| number == list[0]) { &list[..1] } else { list }
}

impl Key {
    /// With no options.
    pub fn new(operation: &str) -> Self {
        Self(operation.into())
    }

    /// Adds `word`, if it `is_set`.
    #[must_use]
    pub fn flag(self, word: impl Display, is_set: bool) -> Self {
        if is_set { Self(format!("{} {word}", self.0)) } else { self }
    }

    /// Adds `name=value`.
    #[must_use]
    pub fn with(self, name: &str, value: impl Display) -> Self {
        self.flag(format_args!("{name}={value}"), true)
    }

    /// Adds `name=value`, if there is a value.
    #[must_use]
    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |key, value| key.with(name, value))
    }

    /// Adds a list such as `name=3x5`, unless it is the `default`.
    #[must_use]
    pub fn list(self, name: &str, list: &[usize], default: &[usize]) -> Self {
        let list = Some(shortest(list)).filter(|&list| list != shortest(default));
        self.maybe(name, list.map(|list| joined(list.iter(), "x")))
    }

    /// The whole text.
    pub(super) fn finish(
        self,
        tiling: &Tiling,
        operands: &[Operand],
        descs: &[Option<&TensorDesc>],
    ) -> String {
        let tensor = |(operand, desc): (&Operand, &Option<&TensorDesc>)| {
            let desc = (*desc)?;
            let name = if operand.is_optional { format!("{} ", operand.name) } else { "".into() };
            let key = Self(format!("{name}{}[{}]", desc.dtype(), joined(desc.shape().iter(), "x")));
            let strides = joined(desc.axes().map(|(_, stride)| stride), ",");
            let key = key.maybe("strides", (!desc.is_row_major()).then_some(strides));
            Some(key.list("aligned", &[desc.alignment()], &[SECTOR_BYTES]).0)
        };
        let options = self.maybe("tiling", (*tiling != Tiling::new()).then_some(tiling)).0;
        joined([options].into_iter().chain(operands.iter().zip(descs).filter_map(tensor)), "; ")
    }
}
