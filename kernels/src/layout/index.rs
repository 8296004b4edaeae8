//! Index types, and division without a divide instruction.

use core::fmt::Debug;
use core::num::Wrapping;
use core::ops::{Add, Mul, Neg, Sub};

/// A 32-bit [`Index`].
pub type I32 = Wrapping<i32>;
/// A 64-bit [`Index`].
pub type I64 = Wrapping<i64>;

/// A coordinate, length, stride or offset. It wraps, because the offset of a coordinate that is out
/// of bounds is computed and then never used.
pub trait Index:
    Copy
    + Ord
    + Debug
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + 'static
{
    /// Its width.
    const BITS: u32;
    /// 0.
    const ZERO: Self;
    /// 1.
    const ONE: Self;

    /// The low bits of `value`.
    fn of(value: i64) -> Self;

    /// Its value.
    fn get(self) -> i64;

    /// Whether `0 <= self < length`, in one comparison.
    fn within(self, length: Self) -> bool;

    /// `self * (2^BITS + multiplier) >> (BITS + shift)`, all unsigned.
    fn scale(self, multiplier: Self, shift: u32) -> Self;

    /// A length or position of a tiling.
    #[inline]
    fn count(value: usize) -> Self {
        Self::of(value as i64)
    }

    /// `0, step, 2 * step, ...` up to but not including `self`.
    #[inline]
    fn steps_of(self, step: usize) -> impl Iterator<Item = Self> {
        let mut next = Self::ZERO;
        core::iter::from_fn(move || {
            let at = next;
            next = at + Self::count(step);
            (at < self).then_some(at)
        })
    }
}

macro_rules! index {
    ($signed:ty, $unsigned:ty, $double:ty) => {
        impl Index for Wrapping<$signed> {
            const BITS: u32 = <$signed>::BITS;
            const ZERO: Self = Wrapping(0);
            const ONE: Self = Wrapping(1);

            #[inline]
            fn of(value: i64) -> Self {
                Wrapping(value as $signed)
            }

            #[inline]
            fn get(self) -> i64 {
                self.0.into()
            }

            #[inline]
            fn within(self, length: Self) -> bool {
                (self.0 as $unsigned) < length.0 as $unsigned
            }

            #[inline]
            fn scale(self, multiplier: Self, shift: u32) -> Self {
                let (value, multiplier) = (self.0 as $unsigned, multiplier.0 as $unsigned);
                let high =
                    (<$double>::from(value) * <$double>::from(multiplier)) >> <$signed>::BITS;
                Wrapping((high as $unsigned).wrapping_add(value).wrapping_shr(shift) as $signed)
            }
        }
    };
}

index!(i32, u32, u64);
index!(i64, u64, u128);

/// A positive divisor, with the multiplier that stands in for division by it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Divisor<I> {
    value: I,
    multiplier: I,
    shift: I,
}

impl<I: Index> Divisor<I> {
    /// Computes the multiplier, which is work for the host.
    pub fn new(value: i64) -> Self {
        assert!(value > 0 && I::of(value).get() == value, "a divisor is positive and fits");
        let divisor = value as u128;
        let shift = divisor.next_power_of_two().ilog2();
        let multiplier = (((1 << shift) - divisor) << I::BITS) / divisor + 1;
        Self {
            value: I::of(value),
            multiplier: I::of(multiplier as i64),
            shift: I::of(shift.into()),
        }
    }

    /// The divisor itself.
    #[inline]
    pub fn get(&self) -> I {
        self.value
    }

    /// The quotient and remainder of a `dividend` that is not negative.
    #[inline]
    pub fn divide(&self, dividend: I) -> (I, I) {
        let quotient = dividend.scale(self.multiplier, self.shift.get() as u32);
        (quotient, dividend - quotient * self.value)
    }
}

/// The lengths of `N` axes, ready to turn a row-major position into a coordinate.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Radix<I, const N: usize> {
    lengths: [Divisor<I>; N],
    total: I,
}

impl<I: Index, const N: usize> Radix<I, N> {
    /// For positive `lengths` whose product fits.
    pub fn new(lengths: [i64; N]) -> Self {
        Self { lengths: lengths.map(Divisor::new), total: I::of(lengths.iter().product()) }
    }

    /// The product of the lengths.
    #[inline]
    pub fn total(&self) -> I {
        self.total
    }

    /// The coordinate at `position`, which is less than the [`total`](Self::total).
    #[inline]
    pub fn split(&self, position: I) -> [I; N] {
        let mut at = [position; N];
        for axis in (1..N).rev() {
            (at[axis - 1], at[axis]) = self.lengths[axis].divide(at[axis]);
        }
        at
    }
}
