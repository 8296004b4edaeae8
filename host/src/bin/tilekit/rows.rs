//! What the commands of softmax, the norms and the reductions share.

use std::sync::OnceLock;

use super::data::Data;
use super::draw::{Draw, joined};
use super::sum::Sum;

/// The elements of a tensor that are reduced together, and something that is found once from each
/// such row.
pub struct Rows<T> {
    /// A shape of the same elements in the same order, and whether each of its axes is reduced.
    axes: Vec<(usize, bool)>,
    /// They are made when they are first needed, and only for the rows that are checked.
    found: OnceLock<Vec<OnceLock<T>>>,
}

impl<T> Rows<T> {
    pub fn new(shape: &[usize], is_reduced: impl Fn(usize) -> bool) -> Self {
        let axes = shape.iter().enumerate().map(|(nth, &length)| (length, is_reduced(nth)));
        Self { axes: axes.collect(), found: OnceLock::new() }
    }

    /// The length and the row-major stride of each axis that is reduced, or kept, the fastest first.
    fn side(&self, is_reduced: bool) -> impl Iterator<Item = (usize, usize)> + Clone {
        let strided = self.axes.iter().rev().scan(1, |next, &(length, is_reduced)| {
            Some((is_reduced, (length, std::mem::replace(next, *next * length))))
        });
        strided.filter(move |axis| axis.0 == is_reduced).map(|axis| axis.1)
    }

    /// The elements in a row.
    pub fn length(&self) -> usize {
        self.side(true).map(|axis| axis.0).product()
    }

    /// The row-major positions of the elements of the row of that number.
    pub fn positions(&self, row: usize) -> impl Iterator<Item = usize> + Clone {
        let position = |axes: &[(usize, usize)], number: usize| {
            let step = |(sum, rest): (usize, usize), &(length, stride): &(usize, usize)| {
                (sum + rest % length * stride, rest / length)
            };
            axes.iter().fold((0, number), step).0
        };
        let (first, reduced) =
            (position(&Vec::from_iter(self.side(false)), row), Vec::from_iter(self.side(true)));
        (0..self.length()).map(move |column| first + position(&reduced, column))
    }

    /// What `find` gives for the number of the row that has the element at `position`.
    pub fn of_element(&self, position: usize, find: impl FnOnce(usize) -> T) -> &T {
        let step = |(row, count), (length, stride)| {
            (row + position / stride % length * count, count * length)
        };
        let (row, count) = self.side(false).fold((0, 1), step);
        self.found.get_or_init(|| (0..count).map(|_| OnceLock::new()).collect())[row]
            .get_or_init(|| find(row))
    }
}

/// Neumaier's sum, which is good to the last place even where the kernel adds in f64 too.
pub fn exact_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = terms.fold((0f64, 0.0), |(sum, lost), term| {
        let (large, small) = if sum.abs() > term.abs() { (sum, term) } else { (term, sum) };
        (sum + term, lost + (large - (sum + term) + small))
    });
    if sum.is_finite() { sum + lost } else { sum }
}

impl Sum {
    /// A `value` whose error is relative to `magnitude`.
    pub fn near(value: f64, magnitude: f64) -> Self {
        let magnitude = if magnitude.is_finite() { magnitude } else { 0.0 };
        Self { value, magnitudes: [magnitude / 2.0; 2], ..Self::default() }
    }
}

impl Data {
    /// The exact value of an integer.
    pub fn integer(&self, position: usize) -> i64 {
        match self.dtype {
            tilekit::DType::I64 => self.bits(position) as i64,
            _ => self.number(position) as i64,
        }
    }
}

impl Draw<'_> {
    /// Gives `--shape`, of at least that `rank`. Often one axis is far longer than the others.
    pub fn shape(&mut self, least_rank: usize) -> Vec<usize> {
        let rank = self.rng.pick(&[1, 2, 2, 2, 3, 3, 4, 5]).max(least_rank);
        let long = self.rng.below(2 * rank);
        let share = |axis| match long {
            _ if long >= rank => 1.0 / rank as f64,
            _ if long == axis => 0.8,
            _ => 0.2 / rank as f64,
        };
        let shape: Vec<_> = (0..rank).map(|axis| self.length(share(axis))).collect();
        self.option("shape", joined(&shape));
        shape
    }

    /// The text of `axis`, from the start or from the end.
    pub fn axis(&mut self, axis: usize, rank: usize) -> isize {
        axis as isize - if self.rng.one_in(2) { rank as isize } else { 0 }
    }
}

/// The axis that a flag names. One that the tensor lacks is left for the plan to refuse.
pub fn counted(axis: isize, rank: usize) -> usize {
    axis.rem_euclid(rank.max(1) as isize) as usize
}
