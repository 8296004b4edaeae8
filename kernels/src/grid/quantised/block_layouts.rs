//! Where each of GGUF's formats keeps a weight's bits and its scale. All numbers are little-endian.

// The catalog names these as it does element types.
#![allow(non_camel_case_types)]

use core::array::from_fn;

use super::block_format::BlockFormat;
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS};
use crate::element::{cast, f16};
use crate::math::fma;

/// 1 in each byte.
pub const EACH_BYTE: u32 = 0x0101_0101;

/// `4 * W` neighbouring weights, at most 16. Each is `(q - zero) * scale + offset`, where `q` is a byte of the `quads` as an
/// i8. Only the addition rounds, and the product with an f32 scale.
#[derive(Clone, Copy)]
pub struct Quants<const W: usize> {
    pub quads: [u32; W],
    pub zero: u32,
    pub scale: f32,
    pub offset: f32,
}

impl<const W: usize> Quants<W> {
    /// With no offset. Adding -0 keeps the sign of a zero.
    #[inline]
    fn symmetric(quads: [u32; W], zero: u32, scale: f32) -> Self {
        Self { quads, zero, scale, offset: -0.0 }
    }

    /// The `nth` weight.
    #[inline]
    pub fn value(&self, nth: usize) -> f32 {
        let q = i32::from((self.quads[nth / 4] >> (nth % 4 * 8)) as i8);
        fma((q - self.zero as i32) as f32, self.scale, self.offset)
    }
}

/// The bytes from some address on.
#[derive(Clone, Copy)]
pub struct Bytes<G> {
    pub gpu: G,
    space: Space,
    address: u64,
    /// That of the address.
    alignment: usize,
    quarter: Option<u32>,
}

impl<G: Gpu> Bytes<G> {
    /// For an `address` that is a multiple of 16, or that starts a row of blocks.
    #[inline]
    pub fn new(gpu: G, space: Space, address: u64) -> Self {
        Self { gpu, space, address, alignment: WIDEST_ACCESS, quarter: None }
    }

    /// For a lane that is that `quarter` of a row in an MMA's A operand. Its one word of quants from `k` on is then those at
    /// `k + 2 * quarter` plus 0, 1, 8 and 9.
    #[inline]
    pub fn for_quarter(self, quarter: u32) -> Self {
        Self { quarter: Some(quarter), ..self }
    }

    /// Those from `bytes` further on. Addresses in shared memory are 32 bits wide.
    #[inline]
    fn past(self, bytes: u32) -> Self {
        let address = match self.space {
            Space::Shared => (self.address as u32 + bytes).into(),
            _ => self.address + u64::from(bytes),
        };
        Self { address, ..self }
    }

    #[inline]
    fn load(self, at: u32, bytes: usize) -> [u32; 4] {
        let Self { space, address, .. } = self.past(at);
        // SAFETY: the launch has whole, aligned blocks. In shared memory, a word follows them.
        unsafe { self.gpu.load(Access { space, address, bytes, wanted: true }) }
    }

    #[inline]
    fn byte(self, at: u32) -> u32 {
        self.load(at, 1)[0]
    }

    #[inline]
    fn half(self, at: u32) -> f32 {
        cast(f16(self.load(at, 2)[0] as u16))
    }

    /// `W` words, in the widest loads that the alignment allows.
    #[inline]
    pub fn words<const W: usize>(self, at: u32) -> [u32; W] {
        if self.alignment >= 4 {
            let (width, mut words) = (W.min(self.alignment / 4), [0; W]);
            for first in (0..W / width).map(|nth| nth * width) {
                let vector = self.load(at + 4 * first as u32, 4 * width);
                (0..width).for_each(|i| words[first + i] = vector[i]);
            }
            return words;
        }
        if self.space != Space::Shared {
            let half = |nth: usize| self.load(at + 2 * nth as u32, 2)[0];
            return from_fn(|i| half(2 * i) | half(2 * i + 1) << 16);
        }
        let first = self.past(at).address as u32;
        let aligned = Self { address: (first & !3).into(), ..self };
        let (selector, mut low) = (0x3210 + (first & 2) * 0x1111, aligned.load(0, 4)[0]);
        from_fn(|i| {
            let high = aligned.load(4 * (i as u32 + 1), 4)[0];
            self.gpu.permute_bytes([core::mem::replace(&mut low, high), high], selector)
        })
    }

    /// The same, where each byte has a part of one weight.
    #[inline]
    fn quants<const W: usize>(self, at: u32) -> [u32; W] {
        let Some(quarter) = self.quarter else { return self.words(at) };
        let half = |past| self.past(2 * quarter).load(at + past, 2)[0];
        [half(0) | half(8) << 16; W]
    }

    /// That many `bits` of each byte of `W` words, from bit `shift` on.
    #[inline]
    fn field<const W: usize>(self, at: u32, shift: u32, bits: u32) -> [u32; W] {
        self.quants::<W>(at).map(|word| word >> shift & (((1 << bits) - 1) * EACH_BYTE))
    }

    /// For the blocks of 32: the low nibbles of 16 bytes, and then the high ones.
    #[inline]
    fn nibbles<const W: usize>(self, at: u32, k: u32) -> [u32; W] {
        self.field(at + k % 16, k / 16 * 4, 4)
    }

    /// For those blocks: a word with a bit for each weight.
    #[inline]
    fn flags<const W: usize>(self, at: u32, k: u32) -> [u32; W] {
        let bits = self.load(at + k / 16 * 2, 2)[0] >> (k % 16);
        // The product has a copy of the four bits every seven places.
        from_fn(|i| ((bits >> (4 * i) & 15) * 0x20_4081) & EACH_BYTE)
    }

    /// For the blocks of 256: each 32 bytes have the lowest `bits` for 32 weights, the next for the next 32, and so on.
    #[inline]
    fn planes<const W: usize>(self, at: u32, k: u32, bits: u32) -> [u32; W] {
        let span = 256 / bits;
        self.field(
            at + (((k & !(span - 1)) / (span / 32)) | (k & 31)),
            (k & (span - 32)) / 32 * bits,
            bits,
        )
    }

    /// For Q4_K and Q5_K, which start with two f16 and 12 bytes of 6-bit scales and minima. The first four of each have a
    /// byte each, whose top two bits go with a nibble of the last four bytes to make the rest.
    #[inline]
    fn with_minima<const W: usize>(self, quads: [u32; W], k: u32) -> Quants<W> {
        let [units, scales, minima, rest] = self.words(0);
        let factor = |unit: u32, first: u32, nibbles: u32| {
            let last = (nibbles & (0x0f * EACH_BYTE)) | (first >> 2 & (0x30 * EACH_BYTE));
            let own = self.gpu.permute_bytes([first, last], k / 32) & 63;
            cast::<f32>(f16(unit as u16)) * own as f32
        };
        let (scale, minimum) =
            (factor(units, scales, rest), factor(units >> 16, minima, rest >> 4));
        Quants { quads, zero: 0, scale, offset: -minimum }
    }
}

#[inline]
fn joined<const W: usize>(low: [u32; W], high: [u32; W], shift: u32) -> [u32; W] {
    from_fn(|i| low[i] | high[i] << shift)
}

/// A format, as a type.
pub trait BlockLayout: 'static {
    const FORMAT: BlockFormat;
    /// Those of each `q`.
    const BITS: u32;
    /// The weights that share a scale.
    const SUB_BLOCK: usize = match Self::FORMAT {
        BlockFormat::Q2K | BlockFormat::Q3K | BlockFormat::Q6K => 16,
        BlockFormat::Q8K => 256,
        _ => 32,
    };

    /// The weights of a `block` from `k` on, which is a multiple of their number.
    fn in_block<const W: usize>(block: Bytes<impl Gpu>, k: u32) -> Quants<W>;

    /// The same for a `row` of blocks.
    #[inline]
    fn in_row<const W: usize>(row: Bytes<impl Gpu>, k: u32) -> Quants<W> {
        let (weights, bytes, alignment) = const {
            (Self::FORMAT.weights() as u32, Self::FORMAT.bytes() as u32, Self::FORMAT.alignment())
        };
        Self::in_block(Bytes { alignment, ..row }.past(k / weights * bytes), k % weights)
    }
}

macro_rules! layouts {
    ($($name:ident: $format:ident, $bits:literal bits, |$block:ident, $k:ident| $quants:expr;)*) => {$(
        #[doc = concat!("Weights in [`BlockFormat::", stringify!($format), "`].")]
        pub enum $name {}

        impl BlockLayout for $name {
            const FORMAT: BlockFormat = BlockFormat::$format;
            const BITS: u32 = $bits;

            #[inline]
            fn in_block<const W: usize>($block: Bytes<impl Gpu>, $k: u32) -> Quants<W> {
                $quants
            }
        }
    )*};
}

layouts! {
    q4_0: Q4_0, 4 bits, |block, k| Quants::symmetric(block.nibbles(2, k), 8, block.half(0));
    q4_1: Q4_1, 4 bits, |block, k| {
        Quants { quads: block.nibbles(4, k), zero: 0, scale: block.half(0), offset: block.half(2) }
    };
    q5_0: Q5_0, 5 bits, |block, k| {
        Quants::symmetric(joined(block.nibbles(6, k), block.flags(2, k), 4), 16, block.half(0))
    };
    q5_1: Q5_1, 5 bits, |block, k| {
        let quads = joined(block.nibbles(8, k), block.flags(4, k), 4);
        Quants { quads, zero: 0, scale: block.half(0), offset: block.half(2) }
    };
    q8_0: Q8_0, 8 bits, |block, k| Quants::symmetric(block.quants(2 + k), 0, block.half(0));
    q8_1: Q8_1, 8 bits, |block, k| Quants::symmetric(block.quants(4 + k), 0, block.half(0));
    q2_k: Q2K, 2 bits, |block, k| {
        let both = block.byte(k / 16);
        let (scale, minimum) = (block.half(80) * (both & 15) as f32, block.half(82) * (both >> 4) as f32);
        Quants { quads: block.planes(16, k, 2), zero: 0, scale, offset: -minimum }
    };
    q3_k: Q3K, 3 bits, |block, k| {
        // The scales have six bits: a nibble of the first eight bytes, and two bits of the last four.
        let low = block.byte(96 + k / 16 % 8) >> (k / 128 * 4) & 15;
        let high = block.byte(104 + k / 16 % 4) >> (k / 64 * 2) & 3;
        let scale = block.half(108) * ((low | high << 4) as f32 - 32.0);
        Quants::symmetric(joined(block.planes(32, k, 2), block.planes(0, k, 1), 2), 4, scale)
    };
    q4_k: Q4K, 4 bits, |block, k| block.with_minima(block.planes(16, k, 4), k);
    q5_k: Q5K, 5 bits, |block, k| {
        block.with_minima(joined(block.planes(48, k, 4), block.planes(16, k, 1), 4), k)
    };
    q6_k: Q6K, 6 bits, |block, k| {
        let low = block.field(((k & 128) / 2) | (k & 63), (k & 64) / 16, 4);
        let scale = block.half(208) * f32::from(block.byte(192 + k / 16) as i8);
        Quants::symmetric(joined(low, block.planes(128, k, 2), 4), 32, scale)
    };
    q8_k: Q8K, 8 bits, |block, k| {
        Quants::symmetric(block.quants(4 + k), 0, f32::from_bits(block.load(0, 4)[0]))
    };
}

/// Evaluates `$body` with `$layout` naming the [`BlockLayout`] of a format.
macro_rules! with_layout {
    ($format:expr, |$layout:ident| $body:expr) => {
        with_layout!(@ $format, $layout, $body, Q4_0 q4_0, Q4_1 q4_1, Q5_0 q5_0, Q5_1 q5_1, Q8_0 q8_0, Q8_1 q8_1,
            Q2K q2_k, Q3K q3_k, Q4K q4_k, Q5K q5_k, Q6K q6_k, Q8K q8_k)
    };
    (@ $format:expr, $layout:ident, $body:expr, $($variant:ident $type:ident),*) => {
        match $format {
            $(BlockFormat::$variant => {
                type $layout = super::block_layouts::$type;
                $body
            })*
        }
    };
}
pub(super) use with_layout;
