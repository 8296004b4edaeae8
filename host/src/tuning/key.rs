//! The text that names a problem in a tuning file. Stored files hold it, so it never changes.

use std::fmt::Display;

use tilekit_kernels::arch::SECTOR_BYTES;

use crate::ops::FIRST_ADDEND;
use crate::{TensorDesc, Tiling};

/// An operation and its options. One that has its default is left out.
pub struct Key(String);

fn joined(numbers: impl Iterator<Item: ToString>, separator: &str) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(separator)
}

/// One number stands for a list that repeats it.
fn shortest(list: &[usize]) -> &[usize] {
    if list.len() > 1 && list.iter().all(|&number| number == list[0]) { &list[..1] } else { list }
}

impl Key {
    pub fn new(operation: &str) -> Self {
        Self(operation.into())
    }

    pub fn flag(self, word: impl Display, is_set: bool) -> Self {
        if is_set { Self(format!("{} {word}", self.0)) } else { self }
    }

    pub fn with(self, name: &str, value: impl Display) -> Self {
        self.flag(format_args!("{name}={value}"), true)
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |key, value| key.with(name, value))
    }

    pub fn list(self, name: &str, list: &[usize], default: &[usize]) -> Self {
        let list = Some(shortest(list)).filter(|&list| list != shortest(default));
        self.maybe(name, list.map(|list| joined(list.iter(), "x")))
    }

    /// The whole text. `operands` are in the order of a binding.
    pub fn finish<'a>(
        self,
        tiling: &Tiling,
        operands: impl Iterator<Item = Option<&'a TensorDesc>>,
    ) -> String {
        let tensor = |(place, desc): (usize, Option<&TensorDesc>)| {
            let (desc, addend) = (desc?, place.checked_sub(FIRST_ADDEND));
            let name = addend.map_or("", |which| ["bias ", "residual "][which]);
            let key = Self(format!("{name}{}[{}]", desc.dtype(), joined(desc.shape().iter(), "x")));
            let strides = joined(desc.axes().map(|(_, stride)| stride), ",");
            let key = key.maybe("strides", (!desc.is_row_major()).then_some(strides));
            Some(key.list("aligned", &[desc.alignment()], &[SECTOR_BYTES]).0)
        };
        let options = self.maybe("tiling", (*tiling != Tiling::new()).then_some(tiling)).0;
        joined([options].into_iter().chain(operands.enumerate().filter_map(tensor)), "; ")
    }
}
