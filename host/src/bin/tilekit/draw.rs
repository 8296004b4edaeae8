//! Random case lines, leaning toward what one instance is built for.

use super::rng::Rng;
use tilekit::{DType, Instance};

/// One line, as it is drawn.
pub struct Draw<'a> {
    pub rng: &'a mut Rng,
    pub instance: &'a Instance,
    /// That of the inputs.
    pub dtype: DType,
    /// About how many elements a tensor has, as a power of two.
    pub size: f64,
    /// What most lengths are a multiple of.
    pub grain: usize,
    words: Vec<String>,
}

pub fn joined(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

impl<'a> Draw<'a> {
    pub fn new(rng: &'a mut Rng, instance: &'a Instance, largest: u32) -> Self {
        let (size, grain) = (f64::from(largest) - rng.below(7) as f64, rng.pick(&[1, 1, 4, 8, 16]));
        let dtype = dtype_for(rng, instance.types()[0]);
        Self { rng, instance, dtype, size, grain, words: Vec::new() }
    }

    /// The whole line, whose own flags `operation` gives.
    pub fn line(mut self, operation: fn(&mut Draw<'_>)) -> String {
        operation(&mut self);
        self.option("dtype", self.dtype);
        let [seed, views] = [(); 2].map(|()| self.rng.below(1_000_000));
        self.option("seed", seed);
        self.sometimes(2, "views", views);
        self.words.join(" ")
    }

    pub fn word(&mut self, word: impl Into<String>) {
        self.words.push(word.into());
    }

    pub fn option(&mut self, name: &str, value: impl std::fmt::Display) {
        self.words.push(format!("--{name} {value}").trim_end().into());
    }

    pub fn sometimes(&mut self, one_in: usize, name: &str, value: impl std::fmt::Display) {
        if self.rng.one_in(one_in) {
            self.option(name, value);
        }
    }

    /// Sometimes no workspace, or so little that only some routes and splits fit.
    pub fn workspace(&mut self) {
        let little = 1 << self.rng.below(self.size as usize + 4);
        let bytes = self.rng.pick(&[0, 0, little]);
        self.sometimes(3, "workspace", bytes);
    }

    /// A type that the instance's last stands for.
    pub fn result_type(&mut self) -> DType {
        dtype_for(self.rng, self.instance.types()[self.instance.types().len() - 1])
    }

    /// A length for an axis that has `share` of a tensor's size, in the logarithm.
    pub fn length(&mut self, share: f64) -> usize {
        let any = 1 + self.rng.below((self.size * share + 1.0).exp2() as usize);
        match self.rng.below(100) {
            0 => 0,
            1..=4 => 1,
            5..=12 => any,
            _ => any.next_multiple_of(self.grain),
        }
    }

    /// Half of the time, the last number of one of the instance's parameters.
    pub fn favoured(&mut self, parameter: &str, others: &[usize]) -> usize {
        let own = self.instance.tiling().get(parameter).and_then(|value| value.last().copied());
        let other = self.rng.pick(others);
        own.filter(|_| self.rng.one_in(2)).unwrap_or(other)
    }

    /// For each axis, most often the same.
    pub fn each(&mut self, rank: usize, mut draw: impl FnMut(&mut Self) -> usize) -> Vec<usize> {
        if self.rng.one_in(4) {
            (0..rank).map(|_| draw(self)).collect()
        } else {
            vec![draw(self); rank]
        }
    }
}

/// A type that one of an instance's stands for.
fn dtype_for(rng: &mut Rng, name: &str) -> DType {
    let suits = |own: &DType| ["any", own.name(), &format!("b{}", 8 * own.bytes())].contains(&name);
    rng.pick(&DType::ALL.iter().copied().filter(suits).collect::<Vec<_>>())
}
