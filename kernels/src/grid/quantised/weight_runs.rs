//! From stored weights to the 16-bit operands of the matrix cores, in runs of 16 neighbours.
//!
//! The terms of a sum may go in any order. So each of the four lanes that share a row takes whole runs, whose bits and
//! scales lie together, and the activations are put in the same order.

use core::array::from_fn;

use super::block_format::BlockFormat;
use super::block_layouts::{BlockLayout, Bytes, EACH_BYTE, Quants, with_layout};
use crate::arch::{Arch, Format, Gpu, Vendor};
use crate::element::{
    Conversion, DType, Element, any, b8, b16, cast, convert, f8e4m3, f8e5m2, pack,
};
use crate::math::fma;
use crate::mma::wave::Half;

/// The weights of a run.
pub const RUN: usize = 16;
/// A run in 16 bits.
pub type Pairs = [u32; RUN / 2];

/// How the weights are stored, for an instance that takes several kinds.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Encoding {
    /// Their type, which is u8 for blocks.
    pub dtype: DType,
    /// That of the blocks.
    pub format: BlockFormat,
    /// The size of 256 weights in it.
    pub bytes_of_256: u32,
}

/// A kind of stored weights. A wave multiplies a *part* of K at a time, which is `RUNS` runs for each quarter.
pub trait Weights: 'static {
    const RUNS: usize;
    const PART: usize = 4 * Self::RUNS * RUN;
    /// The largest size of a part.
    const PART_BYTES: usize;
    /// Whether every row and part starts at a multiple of 16 bytes.
    const IS_ALIGNED: bool = true;
    /// Whether they are fp8 or i8, whose parts are added up apart.
    const IS_PROMOTED: bool = false;
    /// Whether the format is a run-time value. That is much code, so the loop over runs is not unrolled.
    const IS_ANY_FORMAT: bool = false;

    /// Which run of a part is a quarter's `nth`. Each of the two sets bits of its own.
    #[inline]
    fn run_of(quarter: u32, nth: u32) -> u32 {
        quarter * Self::RUNS as u32 + nth
    }

    /// The run of a `part` from `k` on.
    fn run<T: Half>(part: Bytes<impl Gpu>, k: u32, encoding: &Encoding) -> Pairs;
}

impl<L: BlockLayout> Weights for L {
    const RUNS: usize = if L::BITS == 8 { 2 } else { 4 };
    const PART_BYTES: usize = Self::PART / L::FORMAT.weights() * L::FORMAT.bytes();
    const IS_ALIGNED: bool = L::FORMAT.alignment() == 16;

    #[inline]
    fn run_of(quarter: u32, nth: u32) -> u32 {
        match L::FORMAT {
            // Runs that are 32 weights apart share the bytes of their high bits.
            BlockFormat::Q5K | BlockFormat::Q6K => (quarter / 2 * 8) | (2 * nth) | (quarter % 2),
            _ => (quarter * Self::RUNS as u32) | nth,
        }
    }

    #[inline]
    fn run<T: Half>(part: Bytes<impl Gpu>, k: u32, _: &Encoding) -> Pairs {
        L::in_row(part, k).centred(L::BITS).pairs::<T>(part.gpu, L::BITS == 8)
    }
}

impl Weights for any {
    const RUNS: usize = 4;
    const PART_BYTES: usize = BlockFormat::Q8K.bytes();
    const IS_ALIGNED: bool = false;
    const IS_ANY_FORMAT: bool = true;

    #[inline]
    fn run<T: Half>(part: Bytes<impl Gpu>, k: u32, encoding: &Encoding) -> Pairs {
        let quants =
            with_layout!(encoding.format, |L| L::in_row(part, k).centred(L::BITS).signed());
        quants.pairs::<T>(part.gpu, true)
    }
}

impl Weights for b8 {
    const RUNS: usize = 2;
    const PART_BYTES: usize = Self::PART;
    const IS_PROMOTED: bool = true;

    #[inline]
    fn run<T: Half>(part: Bytes<impl Gpu>, k: u32, encoding: &Encoding) -> Pairs {
        let quads = part.words::<4>(k);
        match encoding.dtype {
            DType::F8E4M3 => widened::<f8e4m3, T>(part.gpu, quads),
            DType::F8E5M2 => widened::<f8e5m2, T>(part.gpu, quads),
            _ => Quants { quads, zero: 0, scale: 1.0, offset: 0.0 }.pairs::<T>(part.gpu, true),
        }
    }
}

impl Weights for b16 {
    const RUNS: usize = 2;
    const PART_BYTES: usize = 2 * Self::PART;

    /// This keeps the quarters' loads on different banks.
    #[inline]
    fn run_of(quarter: u32, nth: u32) -> u32 {
        (4 * nth) | quarter
    }

    #[inline]
    fn run<T: Half>(part: Bytes<impl Gpu>, k: u32, _: &Encoding) -> Pairs {
        part.words(2 * k)
    }
}

#[inline]
fn widened<W: Element, T: Half>(gpu: impl Gpu, quads: [u32; 4]) -> Pairs {
    let value = |nth: usize| cast(W::from_bits((quads[nth / 4] >> (nth % 4 * 8)).into()));
    from_fn(|i| rounded::<T>(gpu, [value(2 * i), value(2 * i + 1)]))
}

/// Whether the card rounds to `T`, and computes in pairs of it.
#[inline]
fn has_pairs<T: Half>(gpu: impl Gpu) -> bool {
    gpu.arch().vendor() == Vendor::Nvidia && (T::FORMAT == Format::F16 || gpu.arch() != Arch::Sm75)
}

/// To nearest. Where bf16 has no instruction, a tie goes away from zero, which takes a tenth of the work.
#[inline]
pub fn rounded<T: Half>(gpu: impl Gpu, pair: [f32; 2]) -> u32 {
    if T::FORMAT == Format::F16 || has_pairs::<T>(gpu) {
        return pack(&convert::<f32, T>(gpu, pair, Conversion::DEFAULT))[0];
    }
    let power_of_two = |x: f32| f32::from_bits(x.to_bits() & 0xff80_0000);
    gpu.permute_bytes(pair.map(|x| fma(power_of_two(x), 1.0 / 256.0, x).to_bits()), 0x7632)
}

impl<const W: usize> Quants<W> {
    /// With the zero in the middle of the range of `q`, where the scale and the offset lose the least to rounding.
    #[inline]
    pub fn centred(self, bits: u32) -> Self {
        let zero = 1 << (bits - 1);
        match self.zero == 0 && bits < 8 {
            true => Self { zero, offset: fma(zero as f32, self.scale, self.offset), ..self },
            false => self,
        }
    }

    /// The `nth` two as `T`, on a card that has pairs, with a `scale` and an `offset` that are pairs too. If a `q`
    /// `may_be_negative`, the zero is 0.
    #[inline]
    pub fn pair<T: Half>(
        &self,
        gpu: impl Gpu,
        nth: usize,
        [scale, offset]: [u32; 2],
        may_be_negative: bool,
    ) -> u32 {
        // Under this high byte, a low one counts in ones: from 1,024 in f16, and from 128 up to 256 in bf16.
        let is_f16 = T::FORMAT == Format::F16;
        let (high, minus_one) = if is_f16 { (0x64, 0xbc00_bc00) } else { (0x43, 0xbf80_bf80) };
        let biased = |quad| gpu.permute_bytes([quad, high], [0x4140, 0x4342][nth % 2]);
        let (quad, both) = (self.quads[nth / 2], |byte| (high << 8 | byte) * 0x1_0001);
        let (q, zero) = match may_be_negative {
            false => (biased(quad), both(self.zero)),
            true if is_f16 => (biased(quad ^ (0x80 * EACH_BYTE)), both(0x80)),
            // An i8 is its low seven bits less its top one.
            true => (biased(quad) & 0xff7f_ff7f, biased(quad) & 0xff80_ff80),
        };
        gpu.fma_pairs(T::FORMAT, gpu.fma_pairs(T::FORMAT, zero, minus_one, q), scale, offset)
    }
}

impl Quants<4> {
    /// With the zero taken from each `q`.
    #[inline]
    fn signed(self) -> Self {
        let (signs, zeros) = (0x80 * EACH_BYTE, self.zero * EACH_BYTE);
        let less_zero = |quad| if zeros == 0 { quad } else { ((quad | signs) - zeros) ^ signs };
        Self { quads: self.quads.map(less_zero), zero: 0, ..self }
    }

    /// All of them as `T`, on any card.
    #[inline]
    fn pairs<T: Half>(self, gpu: impl Gpu, may_be_negative: bool) -> Pairs {
        if !has_pairs::<T>(gpu) {
            return from_fn(|i| rounded::<T>(gpu, [self.value(2 * i), self.value(2 * i + 1)]));
        }
        let factors = [self.scale, self.offset].map(|x| rounded::<T>(gpu, [x; 2]));
        from_fn(|nth| self.pair::<T>(gpu, nth, factors, may_be_negative))
    }
}
