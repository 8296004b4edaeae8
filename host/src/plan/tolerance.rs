//! How far a result may be from the exact one.

/// The error that a result may have, on top of one unit in the last place of its type.
///
/// The tuner allows two instances to differ by `relative` times the largest result. The command
/// compares each element with the reference, where the error is relative to the sum of its terms'
/// magnitudes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tolerance {
    /// For random data, whose rounding errors mostly cancel. With 0, every bit is right.
    pub relative: f64,
    /// Whether additions round toward zero, as on matrix cores, so that errors do not cancel.
    pub truncates: bool,
    /// What each term may lose to underflow.
    pub underflow: f64,
    /// What an input under 2^-110 may be off by.
    pub factor_underflow: f64,
    /// Whether a subnormal 16-bit input may count as 0.
    pub flushes_subnormals: bool,
}

impl Tolerance {
    /// Every bit is right.
    pub const EXACT: Self = Self::relative(0.0);

    /// With only a relative error.
    pub const fn relative(relative: f64) -> Self {
        let (underflow, factor_underflow) = (0.0, 0.0);
        Self { relative, truncates: false, underflow, factor_underflow, flushes_subnormals: false }
    }

    /// What allows all that either does.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            relative: self.relative.max(other.relative),
            truncates: self.truncates || other.truncates,
            underflow: self.underflow.max(other.underflow),
            factor_underflow: self.factor_underflow.max(other.factor_underflow),
            flushes_subnormals: self.flushes_subnormals || other.flushes_subnormals,
        }
    }
}
