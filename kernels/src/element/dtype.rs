//! Element types as run-time values.

use core::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bytes:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum DType {
            $($(#[$doc])* $variant,)*
        }

        impl DType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on the command line and in the catalog.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The size of one element.
            pub const fn bytes(self) -> usize {
                match self {
                    $(Self::$variant => $bytes,)*
                }
            }
        }
    };
}

dtypes! {
    /// IEEE binary32.
    F32 "f32" 4,
    /// IEEE binary64.
    F64 "f64" 8,
    /// IEEE binary16.
    F16 "f16" 2,
    /// bfloat16.
    Bf16 "bf16" 2,
    /// fp8 E4M3FN: largest value 448, no infinity.
    F8E4M3 "f8e4m3" 1,
    /// fp8 E5M2: largest finite value 57344.
    F8E5M2 "f8e5m2" 1,
    /// fp8 E4M3FNUZ: largest value 240, no infinity, no negative zero.
    F8E4M3Fnuz "f8e4m3fnuz" 1,
    /// fp8 E5M2FNUZ: largest value 57344, no infinity, no negative zero.
    F8E5M2Fnuz "f8e5m2fnuz" 1,
    /// Signed 8-bit integer.
    I8 "i8" 1,
    /// Unsigned 8-bit integer.
    U8 "u8" 1,
    /// Signed 16-bit integer.
    I16 "i16" 2,
    /// Signed 32-bit integer.
    I32 "i32" 4,
    /// Unsigned 32-bit integer.
    U32 "u32" 4,
    /// Signed 64-bit integer.
    I64 "i64" 8,
}

impl DType {
    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        !matches!(self, Self::I8 | Self::U8 | Self::I16 | Self::I32 | Self::U32 | Self::I64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
