//! Conversion, by searching a type's values for the nearest.

use std::cmp::Ordering;

use crate::base::{DType, Rounding};

/// The value that the low `bits` encode. An i64 past 2^53 is rounded.
pub fn value(dtype: DType, bits: u64) -> f64 {
    match (dtype, Narrow::of(dtype), integer(dtype, bits)) {
        (_, Some(narrow), _) => narrow.decode(bits),
        (_, _, Some(integer)) => integer as f64,
        (DType::F32, ..) => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// The encoding in `to` of the element of type `from` that the low `bits` encode. Which NaN comes
/// out is unspecified.
pub fn convert(from: DType, bits: u64, to: DType, rounding: Rounding, saturate: bool) -> u64 {
    let (float, integer) = (value(from, bits), integer(from, bits));
    macro_rules! cast {
        ($type:ty) => {
            integer.map_or(float as $type, |integer| integer as $type)
        };
    }
    let bits = match (to, Narrow::of(to)) {
        _ if from == to => bits,
        (DType::F16 | DType::Bf16, Some(narrow)) => {
            let truncate = rounding == Rounding::TowardZero;
            narrow.encode(float, integer, truncate, truncate && float.is_finite())
        }
        (_, Some(narrow)) => narrow.encode(float, integer, false, saturate),
        (DType::F32, _) => cast!(f32).to_bits().into(),
        (DType::F64, _) => float.to_bits(),
        (DType::I8, _) => cast!(i8) as u64,
        (DType::U8, _) => cast!(u8).into(),
        (DType::I16, _) => cast!(i16) as u64,
        (DType::I32, _) => cast!(i32) as u64,
        (DType::U32, _) => cast!(u32).into(),
        _ => cast!(i64) as u64,
    };
    bits & u64::MAX >> (64 - 8 * to.bytes())
}

fn integer(dtype: DType, bits: u64) -> Option<i64> {
    Some(match dtype {
        DType::I8 => (bits as i8).into(),
        DType::U8 => (bits as u8).into(),
        DType::I16 => (bits as i16).into(),
        DType::I32 => (bits as i32).into(),
        DType::U32 => (bits as u32).into(),
        DType::I64 => bits as i64,
        _ => return None,
    })
}

/// What a narrow float does with its special encodings.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The top exponent is infinity and NaN.
    Ieee,
    /// All ones is NaN.
    Fn,
    /// Negative zero is NaN.
    Fnuz,
}

struct Narrow {
    sign: u64,
    /// Values for each exponent.
    steps: u64,
    bias: i32,
    specials: Specials,
}

impl Narrow {
    fn of(dtype: DType) -> Option<Self> {
        let (sign, steps, bias, specials) = match dtype {
            DType::F16 => (0x8000, 1024, 15, Specials::Ieee),
            DType::Bf16 => (0x8000, 128, 127, Specials::Ieee),
            DType::F8E4M3 => (0x80, 8, 7, Specials::Fn),
            DType::F8E5M2 => (0x80, 4, 15, Specials::Ieee),
            DType::F8E4M3Fnuz => (0x80, 8, 8, Specials::Fnuz),
            DType::F8E5M2Fnuz => (0x80, 4, 16, Specials::Fnuz),
            _ => return None,
        };
        Some(Self { sign, steps, bias, specials })
    }

    /// The number of finite magnitudes, which is also the first code past them.
    fn finite(&self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign - self.steps,
            Specials::Fn => self.sign - 1,
            Specials::Fnuz => self.sign,
        }
    }

    /// The magnitude of `code`, as if no code were special.
    fn magnitude(&self, code: u64) -> f64 {
        let (exponent, fraction) = ((code / self.steps) as i32, (code % self.steps) as f64);
        let significand = f64::from(exponent.min(1)) + fraction / self.steps as f64;
        significand * 2f64.powi(exponent.max(1) - self.bias)
    }

    fn decode(&self, bits: u64) -> f64 {
        let (negative, code) = (bits & self.sign != 0, bits % self.sign);
        let magnitude = match self.specials {
            Specials::Fnuz if negative && code == 0 => f64::NAN,
            _ if code < self.finite() => self.magnitude(code),
            Specials::Ieee if code == self.finite() => f64::INFINITY,
            _ => f64::NAN,
        };
        if negative { -magnitude } else { magnitude }
    }

    /// `integer`, if there is one, is the exact value of `float`.
    fn encode(&self, float: f64, integer: Option<i64>, truncate: bool, clamp: bool) -> u64 {
        let nan = if self.specials == Specials::Fnuz { self.sign } else { self.sign - 1 };
        if float.is_nan() {
            return nan;
        }
        let compare = |bound: f64| match integer {
            Some(exact) if bound >= 2f64.powi(53) => {
                u128::from(exact.unsigned_abs()).cmp(&(bound as u128))
            }
            _ => float.abs().total_cmp(&bound),
        };
        // The largest code that is not above the value.
        let (mut below, mut above) = (0, self.finite() + 1);
        while above - below > 1 {
            let middle = below.midpoint(above);
            *(if compare(self.magnitude(middle)).is_ge() { &mut below } else { &mut above }) =
                middle;
        }
        let code = match compare(self.magnitude(below).midpoint(self.magnitude(above))) {
            _ if truncate => below,
            Ordering::Less => below,
            Ordering::Equal => below + below % 2,
            Ordering::Greater => above,
        };
        let sign = if float.is_sign_negative() { self.sign } else { 0 };
        match self.specials {
            Specials::Fnuz if code == 0 => 0,
            _ if code < self.finite() || clamp => sign | code.min(self.finite() - 1),
            Specials::Ieee => sign | self.finite(),
            _ => nan,
        }
    }
}
