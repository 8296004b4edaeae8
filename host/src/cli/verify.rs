//! Compares a result with the host reference.

use rayon::prelude::*;

use super::case::{Job, Operation};
use super::conv::Convolution;
use super::data::Data;
use super::gemm::Multiplication;
use super::guarded::POISON;
use super::options::{Check, Options};
use super::sum::Sum;
use crate::dice::mix;
use crate::reference::{self, Touches};
use crate::{Arch, DType, Instance, Result, Rounding, emulator};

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

/// What one element of the result should be.
enum Expected {
    Bits(u64),
    /// With the number of its terms.
    Sum(Sum, usize),
}

enum Rule<'a> {
    Sum(Touches),
    Pick(Touches),
    Convert { order: &'a [usize], rounding: Rounding, saturate: bool },
    Product(&'a Multiplication),
    Convolution(&'a Convolution),
}

pub struct Checker<'a> {
    rule: Rule<'a>,
    sources: &'a [Data],
    initial: Option<&'a Data>,
    /// The size of the sample, unless every element is compared.
    samples: Option<usize>,
    /// Whether the inputs are the seeded ones, whose rounding errors cancel.
    is_seeded: bool,
    arch: Arch,
}

impl<'a> Checker<'a> {
    pub fn new(
        job: &'a Job,
        sources: &'a [Data],
        initial: Option<&'a Data>,
        options: &Options,
        (is_seeded, arch): (bool, Arch),
    ) -> Result<Self> {
        let rule = match &job.operation {
            Operation::Col2Im { window, .. } => {
                Rule::Sum(Touches::new(window, job.output.desc.shape())?)
            }
            Operation::Im2Col { window } => Rule::Pick(Touches::new(window, &sources[0].shape)?),
            Operation::Copy { order, rounding, saturate } => {
                Rule::Convert { order, rounding: *rounding, saturate: *saturate }
            }
            Operation::Gemm(gemm) => Rule::Product(gemm),
            Operation::Conv(conv) => Rule::Convolution(conv),
        };
        let is_large = sources[0].len().max(job.output.desc.len()) > FULL_UP_TO
            || job.products() > PRODUCTS_UP_TO;
        let samples = options.check.map_or(is_large, |check| check == Check::Sample);
        let depth = job.products() / job.output.desc.len().max(1) as u128;
        let count = (PRODUCTS_UP_TO / 16 / depth.max(1)) as usize;
        let samples = samples.then_some(count.clamp(*SAMPLES.start(), *SAMPLES.end()));
        Ok(Self { rule, sources, initial, samples, is_seeded, arch })
    }

    pub fn check(&self, result: &Data, instance: &Instance, guards_are_intact: bool) -> Verdict {
        let judge = |position| self.judge(result, position, instance);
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

    fn judge(&self, result: &Data, position: usize, instance: &Instance) -> Verdict {
        let (dtype, index, bits) = (result.dtype, result.index(position), result.bits(position));
        let found = reference::value(dtype, bits);
        let (value, is_close) = match self.expected(&index, dtype) {
            Expected::Bits(expected) => (reference::value(dtype, expected), bits == expected),
            Expected::Sum(sum, terms) => {
                let terms = terms as f64;
                let rounded = self.tolerance(instance, dtype, terms) * sum.magnitude();
                let slack = rounded + self.underflow(instance, dtype, &sum, terms);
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

    fn expected(&self, index: &[usize], to: DType) -> Expected {
        let source = &self.sources[0];
        match &self.rule {
            Rule::Sum(touches) => {
                let first = self.initial.map_or(0.0, |image| image.value(index));
                let (mut sum, mut terms) = (Sum::default().plus(first), 1);
                touches.entries(index, |entry| {
                    (sum, terms) = (sum.plus(source.value(entry)), terms + 1)
                });
                Expected::Sum(sum, terms)
            }
            Rule::Product(gemm) => {
                Expected::Sum(gemm.entry(index, self.sources, self.initial), gemm.size[2])
            }
            Rule::Convolution(conv) => {
                let (sum, terms) = conv.entry(index, self.sources);
                Expected::Sum(sum, terms)
            }
            Rule::Pick(touches) => Expected::Bits(
                touches.pixel(index).map_or(0, |pixel| source.bits(source.position(&pixel))),
            ),
            Rule::Convert { order, rounding, saturate } => {
                let mut from = index.to_vec();
                order.iter().zip(index).for_each(|(&axis, &at)| from[axis] = at);
                let bits = source.bits(source.position(&from));
                Expected::Bits(reference::convert(source.dtype, bits, to, *rounding, *saturate))
            }
        }
    }

    /// The error allowed in a sum, relative to the sum of its terms' magnitudes.
    fn tolerance(&self, instance: &Instance, dtype: DType, terms: f64) -> f64 {
        let (seeded, unit, truncates) = match (instance.family(), instance.types()) {
            _ if dtype == DType::F64 => (1e-14, -53, false),
            (_, [_, "tf32"]) => (2e-3, -24, true),
            (
                ("conv", "vector" | "gather")
                | (_, "tma" | "async" | "sum" | "mfma" | "rdna3" | "rdna4"),
                ["f16" | "bf16", ..],
            ) => (4e-6, -24, true),
            _ => (1e-6, -24, false),
        };
        let built_up = 4.0 * terms.sqrt() + if truncates { terms / 8.0 } else { 0.0 };
        if self.is_seeded { seeded } else { seeded.max(2f64.powi(unit) * built_up) }
    }

    /// The error allowed in a sum for numbers that are too small to keep all their bits.
    fn underflow(&self, instance: &Instance, dtype: DType, sum: &Sum, terms: f64) -> f64 {
        let least = if dtype == DType::F64 { f64::from_bits(1) } else { f32::from_bits(1).into() };
        // What each term may lose, and what a tiny factor may.
        let (each, of_a_factor) = match (instance.family().1, instance.types()) {
            ("scatter", _) => (f32::MIN_POSITIVE.into(), 0.0),
            (_, ["f32", "bf16"]) => (f32::MIN_POSITIVE.into(), 2f64.powi(-133)),
            (_, [_, "tf32"]) => (least, 2f64.powi(-136)),
            _ => (least, 0.0),
        };
        let flushes = matches!(instance.family().1, "mfma" | "sum") && emulator::flushes(self.arch);
        each * terms * sum.scale.max(1.0)
            + of_a_factor * sum.partners_of_tiny
            + if flushes { sum.subnormal } else { 0.0 }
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
