//! GGUF's block formats, as run-time values.

use core::fmt;

use crate::arch::WIDEST_ACCESS;

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident $name:literal $weights:literal in $bytes:literal,)*) => {
        /// One of GGUF's formats of quantised weights. A row of weights is a whole number of blocks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum BlockFormat {
            $($(#[$doc])* $variant,)*
        }

        impl BlockFormat {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name on the command line and in the catalog.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The weights in a block.
            pub const fn weights(self) -> usize {
                match self {
                    $(Self::$variant => $weights,)*
                }
            }

            /// The size of a block.
            pub const fn bytes(self) -> usize {
                match self {
                    $(Self::$variant => $bytes,)*
                }
            }
        }
    };
}

formats! {
    /// 4 bits and a scale.
    Q4_0 "q4_0" 32 in 18,
    /// 4 bits, a scale and a minimum.
    Q4_1 "q4_1" 32 in 20,
    /// 5 bits and a scale.
    Q5_0 "q5_0" 32 in 22,
    /// 5 bits, a scale and a minimum.
    Q5_1 "q5_1" 32 in 24,
    /// 8 bits and a scale.
    Q8_0 "q8_0" 32 in 34,
    /// The same, with a sum that is not read.
    Q8_1 "q8_1" 32 in 36,
    /// 2 bits, with a scale and a minimum for each 16.
    Q2K "q2_k" 256 in 84,
    /// 3 bits, with a scale for each 16.
    Q3K "q3_k" 256 in 110,
    /// 4 bits, with a scale and a minimum for each 32.
    Q4K "q4_k" 256 in 144,
    /// 5 bits, with a scale and a minimum for each 32.
    Q5K "q5_k" 256 in 176,
    /// 6 bits, with a scale for each 16.
    Q6K "q6_k" 256 in 210,
    /// 8 bits and an f32 scale, with sums that are not read.
    Q8K "q8_k" 256 in 292,
}

impl BlockFormat {
    /// The alignment of every block of a packed tensor, up to 16 bytes.
    #[doc(hidden)]
    pub const fn alignment(self) -> usize {
        1 << (self.bytes() | WIDEST_ACCESS).trailing_zeros()
    }
}

impl fmt::Display for BlockFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
