//! How exactly sums are worked out.

use tilekit_kernels::arch::Format;
use tilekit_kernels::instance::Math;

use crate::base::{Arch, DType};
use crate::plan::search::require;
use crate::plan::{Card, Refusal, Tolerance};
use crate::runtime::Instance;

/// What a product of f32 may do to gain speed. A plan may still take a more exact way, where that
/// is as fast or is all that the device has. Other types are not affected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE arithmetic in f32 or wider.
    #[default]
    Full,
    /// Each element is split into three bf16 parts for the tensor cores, and the result is as
    /// accurate as in f32. An infinity in an operand may give NaN where it would give infinity, and
    /// an element under 2^-110 may be off by 2^-133.
    Split,
    /// Each element is cut to 11 significant bits.
    Tf32,
}

impl Precision {
    /// Its name, unless it is the default.
    pub(super) fn name(self) -> Option<&'static str> {
        match self {
            Self::Full => None,
            Self::Split => Some("split"),
            Self::Tf32 => Some("tf32"),
        }
    }

    /// Refuses an instance that is less exact.
    pub(super) fn admits(self, instance: &Instance) -> Result<(), Refusal> {
        match instance.math {
            Math::TensorCores(Format::Tf32) if instance.reads(DType::F32) => {
                require(self == Self::Tf32, "it needs tf32 precision")
            }
            Math::SplitBf16 => require(self == Self::Split, "it needs split precision"),
            _ => Ok(()),
        }
    }
}

/// That of a sum whose terms are made of `dtype`. The relative errors are 17 roundings of f32,
/// 90 of f64, four times those of f32 where additions truncate, and the cutting of two tf32 operands.
pub(super) fn tolerance_of_sum(dtype: DType, instance: &Instance, card: &Card) -> Tolerance {
    let ieee = match dtype {
        DType::F64 => Tolerance { underflow: f64::from_bits(1), ..Tolerance::relative(1e-14) },
        _ => Tolerance { underflow: f32::from_bits(1).into(), ..Tolerance::relative(1e-6) },
    };
    let flushing = Tolerance { underflow: f32::MIN_POSITIVE.into(), ..ieee };
    match instance.math {
        Math::Atomic => flushing,
        // These are the least subnormals of bf16 and of tf32.
        Math::SplitBf16 => Tolerance { factor_underflow: 2f64.powi(-133), ..flushing },
        Math::TensorCores(Format::Tf32) => {
            Tolerance { relative: 2e-3, truncates: true, factor_underflow: 2f64.powi(-136), ..ieee }
        }
        Math::TensorCores(_) | Math::Mfma | Math::Wmma if dtype.bytes() == 2 => {
            let flushes_subnormals = card.arch == Arch::Gfx90a;
            Tolerance { relative: 4e-6, truncates: true, flushes_subnormals, ..ieee }
        }
        _ => ieee,
    }
}
