//! Compares a result with the host reference.

use rayon::prelude::*;
use tilekit::plan::Tolerance;
use tilekit::{DType, reference};

use super::case::Job;
use super::data::Data;
use super::guarded::POISON;
use super::options::{Check, Options};
use super::rng::mix;
use super::sum::Sum;
use super::task::{Expected, Inputs, Reference};

/// By default, cases with more elements than this are sampled.
const FULL_UP_TO: usize = 1 << 24;
/// So are those with more products than this. A sample has about a sixteenth as many.
const PRODUCTS_UP_TO: u128 = 1 << 30;
const SAMPLES: std::ops::RangeInclusive<usize> = 1 << 9..=1 << 16;

#[derive(Default)]
pub struct Verdict {
    pub max_error: f64,
    /// The first thing found wrong.
    pub mismatch: Option<String>,
}

impl Verdict {
    pub fn is_ok(&self) -> bool {
        self.mismatch.is_none()
    }
}

pub struct Checker<'a> {
    reference: &'a dyn Reference,
    inputs: Inputs<'a>,
    /// The size of the sample, unless every element is compared.
    samples: Option<usize>,
    /// Whether the inputs are the seeded ones, whose rounding errors cancel.
    is_seeded: bool,
}

impl<'a> Checker<'a> {
    pub fn new(job: &'a Job, inputs: Inputs<'a>, options: &Options, is_seeded: bool) -> Self {
        let (products, length) = (job.task.terms(), job.output.desc.len());
        let is_large = inputs.sources.first().map_or(0, Data::len).max(length) > FULL_UP_TO
            || products > PRODUCTS_UP_TO;
        let samples = options.check.map_or(is_large, |check| check == Check::Sample);
        let count = (PRODUCTS_UP_TO / 16 / (products / length.max(1) as u128).max(1)) as usize;
        let samples = samples.then_some(count.clamp(*SAMPLES.start(), *SAMPLES.end()));
        Self { reference: &*job.task, inputs, samples, is_seeded }
    }

    pub fn check(&self, result: &Data, tolerance: Tolerance, guards_are_intact: bool) -> Verdict {
        let judge = |position| self.judge(result, position, tolerance);
        let worst = |a: Verdict, b: Verdict| Verdict {
            max_error: a.max_error.max(b.max_error),
            mismatch: a.mismatch.or(b.mismatch),
        };
        let mut verdict = match self.samples {
            Some(count) => {
                sample(result, count).into_par_iter().map(judge).reduce(Verdict::default, worst)
            }
            None => (0..result.len()).into_par_iter().map(judge).reduce(Verdict::default, worst),
        };
        if !guards_are_intact {
            verdict.mismatch = Some("memory just outside the output was written".into());
        }
        verdict
    }

    fn judge(&self, result: &Data, position: usize, tolerance: Tolerance) -> Verdict {
        let (dtype, index, bits) = (result.dtype, result.index(position), result.bits(position));
        let found = reference::value(dtype, bits);
        let (value, is_close) = match self.reference.expected(&index, &self.inputs) {
            Expected::Bits(expected) => (reference::value(dtype, expected), bits == expected),
            Expected::SumOrNan(..) if found.is_nan() => (found, true),
            Expected::Sum(sum, terms) | Expected::SumOrNan(sum, terms) => {
                let slack = self.slack(tolerance, dtype, &sum, terms as f64);
                (sum.result(), sum.allows(dtype, found, slack))
            }
            Expected::Gated([gate, up], terms) => {
                let slack = |sum: &Sum| self.slack(tolerance, dtype, sum, terms as f64);
                let (factor, unit) = gate.rounded(dtype);
                let (sum, of_gate) =
                    (up.times(factor), gate.activated_slack(dtype, slack(&gate)) + unit);
                let slack = slack(&sum) + of_gate * (up.value.abs() + slack(&up));
                (sum.result(), sum.allows(dtype, found, slack))
            }
        };
        let is_ok = is_close || (found.is_nan() && value.is_nan());
        let error = (found - value).abs();
        Verdict {
            max_error: if error.is_finite() {
                error
            } else if is_ok {
                0.0
            } else {
                f64::INFINITY
            },
            mismatch: (!is_ok).then(|| format!("element {index:?} is {found:?}, not {value:?}")),
        }
    }

    /// The error allowed in a sum of that many `terms`.
    fn slack(&self, tolerance: Tolerance, dtype: DType, sum: &Sum, terms: f64) -> f64 {
        // Roundings to nearest build up as a random walk, and truncations steadily.
        let built_up = 4.0 * terms.sqrt() + if tolerance.truncates { terms / 8.0 } else { 0.0 };
        let worst = built_up * 2f64.powi(if dtype == DType::F64 { -53 } else { -24 });
        let relative = tolerance.relative.max(if self.is_seeded { 0.0 } else { worst });
        relative * sum.magnitude()
            + tolerance.underflow * terms * sum.scale.max(1.0)
            + tolerance.factor_underflow * sum.partners_of_tiny
            + if tolerance.flushes_subnormals { sum.subnormal } else { 0.0 }
    }
}

/// Positions of every corner, of points on the edges and faces and inside, and of elements that
/// look as if they were never written.
fn sample(result: &Data, count: usize) -> Vec<usize> {
    if result.len() <= count {
        return (0..result.len()).collect();
    }
    let point = |number: u64| {
        let coordinate = |(axis, &length): (usize, &usize)| {
            let draw = mix(number << 3 | axis as u64) as usize;
            match if number < 1 << result.shape.len() {
                number as usize >> axis & 1
            } else {
                draw >> 61
            } {
                0 => 0,
                1 => length - 1,
                _ => draw % length,
            }
        };
        result.position(&result.shape.iter().enumerate().map(coordinate).collect::<Vec<_>>())
    };
    let poisoned = (result.bytes.par_chunks_exact(result.dtype.bytes()).enumerate())
        .filter(|(_, element)| element.iter().all(|&byte| byte == POISON))
        .map(|(position, _)| position);
    (0..count as u64).into_par_iter().map(point).chain(poisoned.take_any(64 * count)).collect()
}
