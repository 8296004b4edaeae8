//! The types that arithmetic is done in.

use core::ops::{Add, Mul};

use super::Float;
use crate::arch::Gpu;

/// f32 or f64.
pub trait Real: Float + PartialOrd + Into<f64> + Add<Output = Self> + Mul<Output = Self> {
    /// The nearest to `value`.
    fn of(value: impl Into<f64>) -> Self;

    /// `self + a * b`, rounded once.
    fn plus_product(self, gpu: impl Gpu, a: Self, b: Self) -> Self;
}

macro_rules! real {
    ($type:ty, $fma:ident) => {
        impl Real for $type {
            #[inline]
            fn of(value: impl Into<f64>) -> Self {
                value.into() as Self
            }

            #[inline]
            fn plus_product(self, gpu: impl Gpu, a: Self, b: Self) -> Self {
                gpu.$fma(a, b, self)
            }
        }
    };
}

real!(f32, fma_f32);
real!(f64, fma_f64);
