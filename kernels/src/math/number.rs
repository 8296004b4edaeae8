//! The types that tiles do arithmetic in.

use crate::arch::float;
use crate::element::Element;

/// f32, f64 or an integer. Nothing here panics: integers wrap, and an integer divided by 0 is 0.
#[diagnostic::on_unimplemented(
    message = "there is no arithmetic in `{Self}`",
    note = "`cast::<f32>()` the tile first"
)]
pub trait Number: Element + PartialOrd + sealed::Sealed {
    /// The least value, which for floats is negative infinity.
    const LOWEST: Self;
    /// The greatest value.
    const HIGHEST: Self;

    /// `a + b`.
    fn sum(a: Self, b: Self) -> Self;
    /// `a - b`.
    fn difference(a: Self, b: Self) -> Self;
    /// `a * b`.
    fn product(a: Self, b: Self) -> Self;
    /// `a / b`.
    fn quotient(a: Self, b: Self) -> Self;
    /// The value at the same place in the reverse order: `-a` for floats, and `!a` for integers.
    fn mirror(a: Self) -> Self;

    #[doc(hidden)]
    fn larger(a: Self, b: Self) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

/// The larger, or NaN if either is. Of two zeros it may give either.
#[inline]
pub fn max<T: Number>(a: T, b: T) -> T {
    T::larger(a, b)
}

/// The smaller, or NaN if either is. Of two zeros it may give either.
#[inline]
pub fn min<T: Number>(a: T, b: T) -> T {
    T::mirror(max(T::mirror(a), T::mirror(b)))
}

macro_rules! numbers {
    ($($type:ty),*: $lowest:ident, $highest:ident, |$a:ident, $b:ident| $functions:tt) => {
        $(numbers!(@ $type, $lowest, $highest, $a, $b, $functions);)*
    };
    (@ $type:ty, $lowest:ident, $highest:ident, $a:ident, $b:ident,
        { mirror: $mirror:expr, $($name:ident: $value:expr,)* }) => {
        impl sealed::Sealed for $type {}

        impl Number for $type {
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline]
            fn mirror($a: Self) -> Self {
                $mirror
            }

            $(#[inline]
            fn $name($a: Self, $b: Self) -> Self {
                $value
            })*
        }
    };
}

numbers!(u8, i8, i16, u32, i32, i64: MIN, MAX, |a, b| {
    mirror: !a,
    sum: a.wrapping_add(b),
    difference: a.wrapping_sub(b),
    product: a.wrapping_mul(b),
    quotient: if b == 0 { 0 } else { a.wrapping_div(b) },
    larger: Ord::max(a, b),
});

numbers!(f32, f64: NEG_INFINITY, INFINITY, |a, b| {
    mirror: -a,
    sum: a + b,
    difference: a - b,
    product: a * b,
    quotient: a / b,
    larger: match float::maximum(a as _, b as _) {
        Some(larger) if size_of::<Self>() == 4 => larger as _,
        _ => if (a > b) | a.is_nan() { a } else { b },
    },
});
