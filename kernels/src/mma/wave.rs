//! Each architecture's 16x16x16 product, behind one distribution.
//!
//! A fragment is 16 rows of A, of B transposed, or of the accumulator. On each architecture the three
//! are distributed alike, so one product's result is the next one's A. AMD's instructions do that
//! when they are given B first, and so compute the transpose.

use core::array::from_fn;

use super::Formatted;
use crate::arch::{Arch, Format, Gpu, Vendor, Words};
use crate::element::{Element, bf16, cast, f16};
use crate::instance::{Const, Extent};
use crate::math::fma;

/// A type that every architecture's matrix cores multiply: f16 or bf16.
#[diagnostic::on_unimplemented(
    message = "the matrix cores multiply f16 and bf16, not `{Self}`",
    note = "`cast` the tile, or bound the kernel's type by `Half`"
)]
pub trait Half: crate::element::Float<Sum = f32> + Formatted {}
impl Half for f16 {}
impl Half for bf16 {}

/// A wave's 16x16x16 product.
///
/// A lane holds every `RowLanes`th row of a fragment, and of each a run of columns in every
/// `Run * ColumnLanes`. Its values are in row-major order, packed in words for an operand.
pub trait WaveAtom: Copy + 'static {
    /// The lanes that hold different rows.
    type RowLanes: Extent;
    /// The lanes that share a row.
    type ColumnLanes: Extent;
    /// The neighbouring columns that a lane holds.
    type Run: Extent;
    /// Whether it is NVIDIA's, where a row's lanes are neighbours, and `ldmatrix` loads a fragment.
    const IS_NVIDIA: bool;

    /// The registers that the instruction takes for a fragment of A, or of B.
    #[inline]
    #[track_caller]
    fn operand(_gpu: impl Gpu, [a, b, c, d]: Words, _is_b: bool) -> [u32; 8] {
        [a, b, c, d, 0, 0, 0, 0]
    }

    /// `acc` plus the product of two [`operand`](Self::operand)s.
    #[track_caller]
    fn multiply(gpu: impl Gpu, format: Format, a: [u32; 8], b: [u32; 8], acc: [f32; 8])
    -> [f32; 8];
}

/// Evaluates `$body` with `$atom` naming the [`WaveAtom`] of the architecture of `$gpu`, which is one of `$archs`.
macro_rules! with_atom {
    ($gpu:expr, $archs:expr, |$atom:ident| $body:expr) => {
        with_atom!(@ $gpu, $archs, $atom, $body,
            Sm75: Nvidia<false>, Sm80 | Sm90a: Nvidia<true>, Gfx90a | Gfx942: Cdna, Gfx1100: Rdna<8>, Gfx1201: Rdna<4>)
    };
    (@ $gpu:expr, $archs:expr, $atom:ident, $body:expr, $($($arch:ident)|*: $type:ty),*) => {{
        use $crate::arch::Arch;
        use $crate::mma::wave::*;
        match $gpu.arch() {
            $($(Arch::$arch)|* if const { $(is_compiled(Arch::$arch, $archs))||* } => {
                type $atom = $type;
                $body
            })*
            _ => unreachable!("the kernel is not for this architecture"),
        }
    }};
}
pub(crate) use with_atom;

/// Whether this build needs the code for `arch`, of a kernel for `archs`.
pub(crate) const fn is_compiled(arch: Arch, archs: &[Arch]) -> bool {
    let is_foreign = match arch.vendor() {
        Vendor::Nvidia => cfg!(target_arch = "amdgpu"),
        Vendor::Amd => cfg!(target_arch = "nvptx64"),
    };
    !is_foreign
        && matches!(archs, [first, rest @ ..] if *first as u8 == arch as u8 || is_compiled(arch, rest))
}

/// Two `mma.sync`s of 16x8. Turing has none for bf16, and multiplies that with FMAs.
#[derive(Clone, Copy)]
pub struct Nvidia<const HAS_BF16: bool>;

impl<const HAS_BF16: bool> WaveAtom for Nvidia<HAS_BF16> {
    type RowLanes = Const<8>;
    type ColumnLanes = Const<4>;
    type Run = Const<2>;
    const IS_NVIDIA: bool = true;

    #[inline]
    fn multiply(
        gpu: impl Gpu,
        format: Format,
        a: [u32; 8],
        b: [u32; 8],
        mut acc: [f32; 8],
    ) -> [f32; 8] {
        if !HAS_BF16 && format == Format::Bf16 {
            return multiply_by_shuffles(gpu, a, b, acc);
        }
        for half in 0..2 {
            let place = |i: usize| i / 2 * 4 + half * 2 + i % 2;
            let (a, b) = ([a[0], a[2], a[1], a[3]], [b[2 * half], b[2 * half + 1], 0, 0]);
            let bits = gpu.mma(format, a, b, from_fn(|i| Element::to_bits(acc[place(i)])));
            for i in 0..4 {
                acc[place(i)] = Element::from_bits(bits[i]);
            }
        }
        acc
    }
}

#[inline]
#[track_caller]
fn multiply_by_shuffles(gpu: impl Gpu, a: [u32; 8], b: [u32; 8], mut acc: [f32; 8]) -> [f32; 8] {
    let (lane, term) =
        (gpu.thread() % 32, |word: u32, nth| cast(bf16((word >> (16 * nth)) as u16)));
    // Every lane takes the pairs along K in the same order, from the lanes that hold them.
    // Unrolled, a whole tile of these would spill, so LLVM is kept from seeing the 4.
    for holder in 0..gpu.advance(0, 4, 1) as u32 {
        let from = |row: u32| row * 4 + holder;
        for word in 0..2 {
            let rows =
                [gpu.shuffle(a[word], from(lane / 4)), gpu.shuffle(a[2 + word], from(lane / 4))];
            for j in 0..4 {
                let column = gpu.shuffle(b[j / 2 * 2 + word], from(lane % 4 * 2 + j as u32 % 2));
                for i in 0..2 {
                    let sum = fma(term(rows[i], 0), term(column, 0), acc[4 * i + j]);
                    acc[4 * i + j] = fma(term(rows[i], 1), term(column, 1), sum);
                }
            }
        }
    }
    acc
}

/// MFMA.
#[derive(Clone, Copy)]
pub struct Cdna;

impl WaveAtom for Cdna {
    type RowLanes = Const<16>;
    type ColumnLanes = Const<4>;
    type Run = Const<4>;
    const IS_NVIDIA: bool = false;

    #[inline]
    fn multiply(
        gpu: impl Gpu,
        format: Format,
        a: [u32; 8],
        b: [u32; 8],
        acc: [f32; 8],
    ) -> [f32; 8] {
        let bits = from_fn(|i| Element::to_bits(acc[i]));
        let bits = gpu.mfma(format, [b[0], b[1]], [a[0], a[1]], bits);
        from_fn(|i| Element::from_bits(bits[i % 4]))
    }
}

/// WMMA, whose operands are that many words: 8 on RDNA3, and 4 on RDNA4.
#[derive(Clone, Copy)]
pub struct Rdna<const WORDS: usize>;

impl<const WORDS: usize> WaveAtom for Rdna<WORDS> {
    type RowLanes = Const<16>;
    type ColumnLanes = Const<2>;
    type Run = Const<8>;
    const IS_NVIDIA: bool = false;

    /// On RDNA3 each lane needs all of K. The halves of the wave get alternate rows of the
    /// instruction's result, so B's rows are interleaved to give each half neighbouring ones.
    #[inline]
    fn operand(gpu: impl Gpu, words: Words, is_b: bool) -> [u32; 8] {
        let (row, mut all) = (gpu.thread() % 16, [0; 8]);
        let row = if is_b { row % 2 * 8 + row / 2 } else { row };
        for i in 0..WORDS {
            all[i] = if WORDS == 4 {
                words[i % 4]
            } else {
                gpu.shuffle(words[i % 4], row + i as u32 / 4 * 16)
            };
        }
        all
    }

    #[inline]
    fn multiply(
        gpu: impl Gpu,
        format: Format,
        a: [u32; 8],
        b: [u32; 8],
        acc: [f32; 8],
    ) -> [f32; 8] {
        gpu.wmma(format, &b[..WORDS], &a[..WORDS], acc)
    }
}
