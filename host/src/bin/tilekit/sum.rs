//! What a sum should come to, and how far floating-point arithmetic may take it from there.

use tilekit::{Activation, DType, Rounding, reference};

/// A sum in f64, with what bounds its error in any order of adding.
#[derive(Clone, Copy)]
pub struct Sum {
    pub value: f64,
    /// Those of its finite positive terms, and of its finite negative ones, added up.
    pub magnitudes: [f64; 2],
    /// What those were before the products were scaled.
    pub unscaled: [f64; 2],
    /// The part of the magnitudes that is from products with a subnormal 16-bit factor.
    pub subnormal: f64,
    /// The magnitudes of the factors whose partner is under [`TINY`], added up.
    pub partners_of_tiny: f64,
    /// What the products have been multiplied by, in magnitude.
    pub scale: f64,
    pub activation: Option<Activation>,
}

/// Below this, tf32 and split precision lose more of a factor than a share of its size.
const TINY: f64 = 1.0 / (1u128 << 110) as f64;

impl Default for Sum {
    fn default() -> Self {
        Self {
            value: 0.0,
            magnitudes: [0.0; 2],
            unscaled: [0.0; 2],
            subnormal: 0.0,
            partners_of_tiny: 0.0,
            scale: 1.0,
            activation: None,
        }
    }
}

impl Sum {
    pub fn plus(self, term: f64) -> Self {
        self.plus_term(term, term.is_finite())
    }

    /// `is_finite` says whether the term is, before f64 rounds it.
    fn plus_term(mut self, term: f64, is_finite: bool) -> Self {
        self.value += term;
        if is_finite {
            self.magnitudes[0] += term.max(0.0);
            self.magnitudes[1] -= term.min(0.0);
        }
        self
    }

    /// Adds the product of two elements of `dtype`.
    pub fn plus_product(mut self, [a, b]: [f64; 2], dtype: DType) -> Self {
        let least_normal = match dtype {
            DType::F16 => const { half::f16::MIN_POSITIVE.to_f64_const() },
            DType::Bf16 => f32::MIN_POSITIVE.into(),
            _ => 0.0,
        };
        let (smaller, is_finite) = (a.abs().min(b.abs()), a.is_finite() && b.is_finite());
        if is_finite && smaller > 0.0 {
            self.subnormal += if smaller < least_normal { (a * b).abs() } else { 0.0 };
            self.partners_of_tiny += if smaller < TINY { a.abs().max(b.abs()) } else { 0.0 };
        }
        self.plus_term(a * b, is_finite)
    }

    pub fn times(mut self, alpha: f64) -> Self {
        if alpha < 0.0 {
            self.magnitudes.reverse();
        }
        let scale = if alpha.is_finite() { alpha.abs() } else { 0.0 };
        Self {
            value: alpha * self.value,
            magnitudes: self.magnitudes.map(|magnitude| scale * magnitude),
            unscaled: [0, 1].map(|sign| self.magnitudes[sign].max(self.unscaled[sign])),
            subnormal: scale * self.subnormal,
            partners_of_tiny: scale * self.partners_of_tiny,
            scale: scale * self.scale,
            ..self
        }
    }

    pub fn magnitude(&self) -> f64 {
        self.magnitudes[0] + self.magnitudes[1]
    }

    /// What it should come to.
    pub fn result(&self) -> f64 {
        self.activate(self.value)
    }

    fn activate(&self, value: f64) -> f64 {
        self.activation.map_or(value, |activation| activation.reference(value))
    }

    /// The error of its result in `dtype`, if the sum has `slack`. No activation is steeper than 1.13.
    pub fn activated_slack(&self, dtype: DType, slack: f64) -> f64 {
        let own = self.magnitude() * 2f64.powi(if dtype == DType::F64 { -50 } else { -21 });
        match self.activation {
            None | Some(Activation::Relu) => slack,
            Some(_) => 1.13 * slack + own,
        }
    }

    /// Its result as `dtype` holds it, and one unit in the last place of that.
    pub fn rounded(&self, dtype: DType) -> (f64, f64) {
        (
            reference::value(dtype, round(dtype, self.result(), Rounding::Nearest)),
            unit(dtype, self.result()),
        )
    }

    /// Whether `found`, of `dtype`, is the sum within `slack` and one unit in the last place, or is
    /// what an accumulator that overflows makes of it.
    pub fn allows(&self, dtype: DType, found: f64, slack: f64) -> bool {
        // No partial sum is larger, in either direction.
        let peaks = [0, 1].map(|sign| self.magnitudes[sign].max(self.unscaled[sign]));
        let largest = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
        let [up, down] = peaks.map(|peak| peak + slack.min(peak) > largest);
        let overflows = [(up, f64::INFINITY), (down, f64::NEG_INFINITY)];
        // An overflow may meet one of the other sign, or a term that is infinite itself.
        let may_be_nan =
            (up && down) || overflows.iter().any(|&(may, to)| may && self.value == -to);
        // The reference has no more range than an f64 accumulator, and then knows nothing.
        peaks.contains(&f64::INFINITY)
            || (found.is_nan() && may_be_nan)
            || overflows.iter().any(|&(may, to)| may && found == self.activate(self.value + to))
            || is_near(dtype, found, self.result(), self.activated_slack(dtype, slack))
    }
}

/// Whether `found` is within `slack` and one unit in the last place of `value`, or is what a number
/// within `slack` of `value` rounds to, which may be infinity.
fn is_near(dtype: DType, found: f64, value: f64, slack: f64) -> bool {
    let is_finite = found.is_finite() && value.is_finite();
    let farthest = value + slack.copysign(value);
    (is_finite && approx::abs_diff_eq!(found, value, epsilon = slack + unit(dtype, value)))
        || found == reference::value(dtype, round(dtype, farthest, Rounding::Nearest))
}

fn round(dtype: DType, value: f64, rounding: Rounding) -> u64 {
    reference::convert(DType::F64, value.to_bits(), dtype, rounding, true)
}

/// One unit in the last place.
fn unit(dtype: DType, value: f64) -> f64 {
    let below = round(dtype, value.abs(), Rounding::TowardZero).max(1);
    reference::value(dtype, below) - reference::value(dtype, below - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(terms: &[f64]) -> Vec<String> {
        let sum = terms.iter().copied().fold(Sum::default(), Sum::plus);
        let results = [0.0, 3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].into_iter();
        let results =
            results.filter(|&found| sum.allows(DType::F32, found, 1e-6 * sum.magnitude()));
        results.map(|found| format!("{found:e}")).collect()
    }

    #[test]
    fn only_a_sum_that_can_overflow_may() {
        assert_eq!(allowed(&[3e38, -3e38]), ["0e0"]);
        assert_eq!(allowed(&[3e38, 3e38, -3e38]), ["3e38", "inf"]);
        assert_eq!(allowed(&[3e38, 3e38, -3e38, -3e38]), ["0e0", "inf", "-inf", "NaN"]);
        assert_eq!(allowed(&[f64::INFINITY, 1.0]), ["inf"]);
        assert_eq!(allowed(&[f64::INFINITY, -3e38, -3e38]), ["inf", "NaN"]);
    }
}
