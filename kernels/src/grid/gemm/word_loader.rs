//! Loading a 16-bit operand into an [`LdsTile`], with no branch around a load.

use core::marker::PhantomData;

use super::lds_tile::{K_TILE, LdsTile, VECTOR, interleaved};
use crate::arch::{Gpu, Words};
use crate::element::{b16, unpack};
use crate::instance::Math;
use crate::layout::{Descriptor, I32, Index, Strided};
use crate::mma::Atom;
use crate::pipeline::registers::{Operand, Product};
use crate::view::{Awaited, Destination, Source, View};

/// The most vectors that a thread loads of one K tile.
pub const MOST_VECTORS: usize = 4;

/// What the main loop needs of an operand.
pub trait Loader {
    /// Starts loading the next K tile, which must be whole.
    fn load_next(&mut self, gpu: impl Gpu);

    /// Writes what it has loaded to the K tile at `address`.
    fn store(&mut self, gpu: impl Gpu, address: u32);
}

/// One thread's vectors of a K tile of A (0) or B (1), on their way to LDS.
pub struct WordTile<P, const AB: usize> {
    k_major: bool,
    /// They stay whole words until they are stored, since to split one is to wait for it.
    words: [Words; MOST_VECTORS],
    marker: PhantomData<P>,
}

impl<P: Product, const AB: usize> WordTile<P, AB> {
    const LDS: LdsTile = LdsTile { rows: P::TILING.tile[AB] };
    pub const VECTORS: usize = Self::LDS.rows * K_TILE / VECTOR / P::TILING.threads();
    /// Whether a thread's vectors of an MN-major operand are neighbours along K, which it transposes
    /// into whole words. WMMA runs on the vector units, so there the stores to LDS transpose instead.
    const PERMUTES: bool = matches!(P::Atom::MATH, Math::Mfma) && Self::VECTORS > 1;

    #[inline]
    pub fn new(k_major: bool) -> Self {
        Self { k_major, words: [[0; 4]; _], marker: PhantomData }
    }

    #[inline]
    pub fn coordinate(&self, gpu: impl Gpu, nth: usize) -> [u32; 2] {
        Self::coordinate_of(gpu.thread(), self.k_major, nth)
    }

    /// The row and the K at which its `nth` vector starts. Neighbouring threads cover 64 bytes of a
    /// K-major operand. Of an MN-major one they cover 128, and then four different words along K.
    #[inline]
    fn coordinate_of(thread: u32, k_major: bool, nth: usize) -> [u32; 2] {
        let [nth, vectors, vector, k_tile, threads] =
            [nth, Self::VECTORS, VECTOR, K_TILE, P::TILING.threads()].map(|count| count as u32);
        if k_major {
            let across = k_tile / vector;
            [interleaved((nth * threads + thread) / across), thread % across * vector]
        } else {
            let k = match Self::PERMUTES {
                true => thread / 8 * vectors + nth,
                false => (nth * threads + thread) / 64 * 8 + thread / 8 % 4 * 2 + thread / 32 % 2,
            };
            [(k / k_tile * 8 + thread % 8) * vector, k % k_tile]
        }
    }

    /// Starts loading its `nth` vector, or zeros if that is not wanted.
    #[inline]
    pub fn load(
        &mut self,
        gpu: impl Gpu,
        nth: usize,
        from: View<u32, Awaited, ()>,
        is_wanted: bool,
    ) {
        let words = Strided::<I32, 1>::new([if is_wanted { 4 } else { 0 }], [1]).contiguous::<0>();
        from.map(|_| words).read(gpu, [I32::ZERO], &mut self.words[nth]);
    }

    /// Zeros the other vectors.
    #[inline]
    pub fn keep(&mut self, kept: [bool; MOST_VECTORS]) {
        for nth in 0..Self::VECTORS {
            self.words[nth] = self.words[nth].map(|word| if kept[nth] { word } else { 0 });
        }
    }

    /// Writes what it has loaded to the K tile at `address`.
    #[inline]
    pub fn store(&self, gpu: impl Gpu, address: u32) {
        let mut elements = [[b16(0); VECTOR]; MOST_VECTORS];
        (0..Self::VECTORS).for_each(|nth| unpack(self.words[nth], &mut elements[nth]));
        let lds = Self::LDS.at(address, self.coordinate(gpu, 0));
        let past_first =
            |k_major, nth| Self::coordinate_of(0, k_major, nth).map(|at| I32::of(at.into()));
        if self.k_major {
            for nth in 0..Self::VECTORS {
                lds.write(gpu, past_first(true, nth), &elements[nth]);
            }
        } else {
            // LLVM joins neighbours along K into one store, with a `v_perm` for each word.
            for row in 0..VECTOR {
                for nth in 0..Self::VECTORS {
                    let [first_row, k] = past_first(false, nth);
                    lds.write(gpu, [first_row + I32::count(row), k], &[elements[nth][row]]);
                }
            }
        }
    }
}

/// One thread's share of the K tiles of a matrix.
///
/// A load's address is a scalar plus an unsigned 32-bit offset, which one addition steps. Rows past
/// the operand's end repeat its last ones: they reach only results that are not written.
pub struct WordLoader<P, const AB: usize> {
    /// The operand's lowest address.
    base: View<u8, Awaited, ()>,
    /// The bytes from one K to the next. They wrap if that is backwards.
    k_stride: u32,
    /// Those of the next K tile, in bytes.
    offsets: [u32; MOST_VECTORS],
    tile: WordTile<P, AB>,
}

impl<P: Product, const AB: usize> WordLoader<P, AB> {
    /// Starts at `row` and `k` of an operand with 32-bit indices.
    #[inline]
    pub fn new<I: Index>(
        gpu: impl Gpu,
        operand: Operand<View<P::Element, Awaited, Strided<I, 2>>>,
        row: I,
        k: I,
    ) -> Self {
        let matrix @ Strided { lengths, strides } = *operand.source.descriptor();
        let lowest = ((lengths[0] - I::ONE) * strides[0]).min(I::ZERO);
        let (last_row, k_stride) = match operand.k_major {
            true => (lengths[0] - I::ONE, I::ONE),
            false => (lengths[1] - I::count(VECTOR), strides[0]),
        };
        let bytes = |elements: I| (elements.get() as u32).wrapping_mul(2);
        let (mut offsets, tile) = ([0; MOST_VECTORS], WordTile::new(operand.k_major));
        for nth in 0..WordTile::<P, AB>::VECTORS {
            let own = tile.coordinate(gpu, nth).map(|at| I::of(at.into()));
            let at = operand.at((row + own[0]).min(last_row), k + own[1]);
            offsets[nth] = bytes(matrix.place(at).offset - lowest);
        }
        Self {
            base: operand.source.advanced(lowest.get()).cast().map(|_| ()),
            k_stride: bytes(k_stride),
            offsets,
            tile,
        }
    }

    /// Starts loading the K tile that is `ahead` of the next along K, with zeros from `length` on.
    #[inline]
    pub fn load_ragged(&mut self, gpu: impl Gpu, ahead: u32, length: u32) {
        for nth in 0..WordTile::<P, AB>::VECTORS {
            let [_, k] = self.tile.coordinate(gpu, nth);
            self.load(gpu, nth, ahead, k < length);
        }
    }

    #[inline]
    fn offset(&self, nth: usize, ahead: u32) -> u32 {
        self.offsets[nth].wrapping_add(ahead.wrapping_mul(self.k_stride))
    }

    #[inline]
    fn load(&mut self, gpu: impl Gpu, nth: usize, ahead: u32, is_wanted: bool) {
        let vector = self.base.advanced(self.offset(nth, ahead).into());
        self.tile.load(gpu, nth, vector.cast(), is_wanted);
    }
}

impl<P: Product, const AB: usize> Loader for WordLoader<P, AB> {
    #[inline]
    fn load_next(&mut self, gpu: impl Gpu) {
        for nth in 0..WordTile::<P, AB>::VECTORS {
            self.load(gpu, nth, 0, true);
            self.offsets[nth] = self.offset(nth, K_TILE as u32);
        }
    }

    #[inline]
    fn store(&mut self, gpu: impl Gpu, address: u32) {
        self.tile.store(gpu, address);
    }
}
