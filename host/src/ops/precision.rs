//! How exactly f32 is multiplied.

use super::choose::require;
use crate::Instance;

/// What a product of f32 may do to gain speed. A plan may still take a more exact way, where that
/// is as fast or is all that the device has. Other types are not affected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// IEEE arithmetic in f32 or wider.
    #[default]
    Full,
    /// Each element is split into three bf16 parts for the tensor cores, and the result is as
    /// accurate as in f32. An infinity in a factor may give NaN where it would give infinity, and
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
    pub(super) fn admits(self, instance: &Instance) -> Result<(), &'static str> {
        match instance.types() {
            ["f32", "tf32"] => require(self == Self::Tf32, "it needs tf32 precision"),
            ["f32", "bf16"] => require(self == Self::Split, "it needs split precision"),
            _ => Ok(()),
        }
    }
}
