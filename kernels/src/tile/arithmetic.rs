//! Operators and functions on tiles, element by element.

use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::{Distribution, Operand, Tile};
use crate::math::{self, Floating, Number};

macro_rules! operators {
    ($($trait:ident $method:ident, $assigning:ident $assign:ident = $function:ident;)*) => {$(
        impl<T: Number, D: Distribution, O: Operand<T, D>> $trait<O> for Tile<T, D> {
            type Output = Self;

            #[inline]
            fn $method(self, other: O) -> Self {
                self.zip(other, T::$function)
            }
        }

        impl<T: Number, D: Distribution, O: Operand<T, D>> $assigning<O> for Tile<T, D> {
            #[inline]
            fn $assign(&mut self, other: O) {
                *self = self.zip(other, T::$function);
            }
        }
    )*};
}

operators! {
    Add add, AddAssign add_assign = sum;
    Sub sub, SubAssign sub_assign = difference;
    Mul mul, MulAssign mul_assign = product;
    Div div, DivAssign div_assign = quotient;
}

impl<T: Floating, D: Distribution> Neg for Tile<T, D> {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        self.map(T::neg)
    }
}

impl<T: Number, D: Distribution> Tile<T, D> {
    /// [`math::max`] of each element and the matching one of `other`.
    #[inline]
    pub fn max(self, other: impl Operand<T, D>) -> Self {
        self.zip(other, math::max)
    }

    /// [`math::min`] of each element and the matching one of `other`.
    #[inline]
    pub fn min(self, other: impl Operand<T, D>) -> Self {
        self.zip(other, math::min)
    }
}

macro_rules! functions {
    ($($name:ident),*) => {$(
        #[doc = concat!("[`math::", stringify!($name), "`] of each element.")]
        #[inline]
        pub fn $name(self) -> Self {
            self.map(math::$name)
        }
    )*};
}

/// [`map`](Self::map) applies any other function, such as those of [`math::fast`].
impl<T: Floating, D: Distribution> Tile<T, D> {
    functions!(abs, sqrt, rsqrt, exp, exp2, log, log2, sin, cos, tanh, erf);

    /// `self * factor + addend`, rounded once.
    #[inline]
    pub fn mul_add(self, factor: impl Operand<T, D>, addend: impl Operand<T, D>) -> Self {
        let each = |i, j| math::fma(self.values[i][j], factor.at(i, j), addend.at(i, j));
        Self::from_registers(self.distribution, each)
    }
}
