//! The stage of shared memory from which [`linear_mma`](super::linear_mma) multiplies. The weights of the next K tile wait in
//! registers.
//!
//! The weights come as they are stored. A row of blocks may start at any even address, so the stage has the aligned vectors
//! that cover its K tile. The activations follow, in the order of the lanes' runs.

use core::array::from_fn;
use core::marker::PhantomData;

use super::block_layouts::Bytes;
use super::linear_mma::{Args, Tiling};
use super::operand_rows::RowsOf;
use super::weight_runs::{Pairs, RUN, Weights, rounded};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::instance::Tiled;
use crate::mma::wave::Half;

const VECTOR: u32 = WIDEST_ACCESS as u32;
/// The most vectors that a thread has of the weights, and of the activations.
const MOST: [usize; 2] = [10, 4];

/// A thread's vectors of a K tile.
pub struct HeldWeights([Words; MOST[0]]);
pub struct HeldActivations([Words; MOST[1]]);

/// For activations `T`, weights `W` and tiling `C`.
pub struct Stage<'a, G, T, W, C> {
    gpu: G,
    args: &'a Args<T>,
    x: RowsOf,
    w: RowsOf,
    /// The end of the block's range of K.
    pub end: i32,
    marker: PhantomData<(W, C)>,
}

/// The vectors that cover a row of the weights' K tile, with a word to spare if that is not aligned.
const fn window<W: Weights>(tiling: &Tiling) -> usize {
    (tiling.tile[2] / W::PART * W::PART_BYTES).div_ceil(WIDEST_ACCESS) + !W::IS_ALIGNED as usize
}

/// Where the activations start. The weights' rows are an odd number of vectors apart, and so on different banks.
const fn weight_bytes<W: Weights>(tiling: &Tiling) -> usize {
    (tiling.tile[1] * (window::<W>(tiling) | 1) * WIDEST_ACCESS).next_multiple_of(128)
}

/// The size of the stage.
pub const fn stage_bytes<W: Weights>(tiling: &Tiling) -> usize {
    weight_bytes::<W>(tiling) + 2 * tiling.tile[0] * tiling.tile[2]
}

impl<'a, G: Gpu, T: Half, W: Weights, C: Tiled<Tiling>> Stage<'a, G, T, W, C> {
    const WINDOW: u32 = window::<W>(&C::TILING) as u32;
    const TILE_K: u32 = C::TILING.tile[2] as u32;
    /// The threads that share a row of the weights, and one of the activations.
    const ACROSS: [u32; 2] = [(C::TILING.threads / C::TILING.tile[1]) as u32, Self::TILE_K / 8];
    /// The tokens from one of a thread's vectors to the next.
    const DOWN: u32 = C::TILING.threads as u32 / Self::ACROSS[1];
    /// The vectors that a thread has of each.
    const COUNTS: [usize; 2] = {
        let of_weights = Self::WINDOW.div_ceil(Self::ACROSS[0]) as usize;
        let of_activations = C::TILING.tile[0] / Self::DOWN as usize;
        assert!(
            of_weights <= MOST[0] && 0 < of_activations && of_activations <= MOST[1],
            "the threads cannot hold a K tile"
        );
        [of_weights, of_activations]
    };

    /// For the rows of a work tile, up to `end` along K.
    #[inline]
    pub fn new(gpu: G, args: &'a Args<T>, [x, w]: [RowsOf; 2], end: i32) -> Self {
        Self { gpu, args, x, w, end, marker: PhantomData }
    }

    /// Starts loading the weights of the K tile from `k` on. What is past the end is zeros.
    #[inline]
    pub fn fetch_weights(&self, k: i32) -> HeldWeights {
        let ((first, bytes), mut held) = (self.own_window(k), [[0; 4]; MOST[0]]);
        for nth in 0..Self::COUNTS[0] {
            let past = Self::ACROSS[0] * VECTOR * nth as u32;
            held[nth] = self.load(
                first.wrapping_add(past.into()),
                WIDEST_ACCESS,
                (past + VECTOR) as i32 <= bytes,
            );
        }
        HeldWeights(held)
    }

    /// The same for the activations, which it rounds if they are f32.
    #[inline]
    pub fn fetch_activations(&self, k: i32) -> HeldActivations {
        HeldActivations(match !W::IS_PROMOTED && self.args.is_wide {
            false => self
                .each_activation(k, 2, |address, wanted| self.load(address, WIDEST_ACCESS, wanted)),
            true => self.each_activation(k, 4, |address, wanted| {
                let halves = [0, 16]
                    .map(|past| self.load(address.wrapping_add(past), WIDEST_ACCESS, wanted));
                from_fn(|i| {
                    rounded::<T>(
                        self.gpu,
                        from_fn(|j| f32::from_bits(halves[i / 2][i % 2 * 2 + j])),
                    )
                })
            }),
        })
    }

    /// Fills the stage with the K tile from `k` on.
    #[inline]
    pub fn deposit(
        &self,
        k: i32,
        HeldWeights(weights): HeldWeights,
        HeldActivations(activations): HeldActivations,
    ) {
        let (row, column) = self.own_place(0);
        let own = self.row_of_weights(row) + column * VECTOR;
        for nth in 0..Self::COUNTS[0] {
            let past = Self::ACROSS[0] * nth as u32;
            self.store(own + past * VECTOR, weights[nth], column + past < Self::WINDOW);
        }
        for nth in 0..Self::COUNTS[1] {
            let address = self.vector_of_activations(self.own_place(1), nth as u32 * Self::DOWN);
            self.store(address, activations[nth], true);
        }

        // A row may end within a vector, and nothing after it may be read.
        let (first, bytes) = self.own_window(k);
        let whole = bytes as u32 & !(VECTOR - 1);
        if !W::IS_ALIGNED && bytes > whole as i32 && whole.is_multiple_of(Self::ACROSS[0] * VECTOR)
        {
            let half =
                |at: u32| self.load(first + u64::from(whole + at), 2, whole + at < bytes as u32)[0];
            self.store(
                own + whole,
                from_fn(|i| half(4 * i as u32) | half(4 * i as u32 + 2) << 16),
                true,
            );
        }
    }

    /// The run of a `row` of the weights at `within` in a `part`, when the stage has the K tile from `k` on.
    #[inline]
    pub fn weights(&self, k: i32, row: u32, (part, within): (u32, u32)) -> Pairs {
        let phase = if W::IS_ALIGNED { 0 } else { self.start_of_weights(k, row) as u32 % VECTOR };
        let address = self.row_of_weights(row) + phase + part * self.part_bytes();
        let part = Bytes::new(self.gpu, Space::Shared, address.into());
        W::run::<T>(part, within, &self.args.encoding)
    }

    /// A quarter's `nth` vector in a `part` of the activations, for the token that is a constant `past` another. Two make a run.
    #[inline]
    pub fn activations(
        &self,
        (token, past): (u32, u32),
        part: u32,
        (quarter, nth): (u32, u32),
    ) -> Words {
        let own = (
            token % C::TILING.tile[0] as u32,
            (part * W::RUNS as u32 * 8) | (nth % 2 * 4) | quarter,
        );
        let address = self.vector_of_activations(own, past) + nth / 2 * 8 * VECTOR;
        // SAFETY: it is within the stage.
        unsafe {
            self.gpu.load(Access {
                space: Space::Shared,
                address: address.into(),
                bytes: WIDEST_ACCESS,
                wanted: true,
            })
        }
    }

    #[inline]
    fn part_bytes(&self) -> u32 {
        if W::IS_ANY_FORMAT { self.args.encoding.bytes_of_256 } else { W::PART_BYTES as u32 }
    }

    /// The bytes of a row of the weights before `k`, which starts a part.
    #[inline]
    fn bytes_before(&self, k: i32) -> u32 {
        k as u32 / W::PART as u32 * self.part_bytes()
    }

    #[inline]
    fn start_of_weights(&self, k: i32, row: u32) -> u64 {
        self.w.row(row).wrapping_add(self.bytes_before(k).into())
    }

    /// This thread's row of the weights (0) or the activations (1), and its first vector there.
    #[inline]
    fn own_place(&self, operand: usize) -> (u32, u32) {
        (self.gpu.thread() / Self::ACROSS[operand], self.gpu.thread() % Self::ACROSS[operand])
    }

    /// The address of its first vector of the weights, and the bytes from there to the end of the window or of the row.
    #[inline]
    fn own_window(&self, k: i32) -> (u64, i32) {
        let (row, column) = self.own_place(0);
        let start = self.start_of_weights(k, row);
        let phase = if W::IS_ALIGNED { 0 } else { start as u32 % VECTOR };
        let in_window =
            (phase + self.bytes_before(Self::TILE_K as i32)).next_multiple_of(VECTOR) as i32;
        let in_row = self.args.row_bytes - self.bytes_before(k) as i32 + phase as i32;
        let bytes =
            if k < self.end && (row as i32) < self.w.count { in_window.min(in_row) } else { 0 };
        (
            (start - u64::from(phase)).wrapping_add((column * VECTOR).into()),
            bytes - (column * VECTOR) as i32,
        )
    }

    /// Calls `load` with the address of each of its vectors of the activations, whose elements have that `size`, and with whether
    /// that is inside.
    #[inline]
    fn each_activation(
        &self,
        k: i32,
        size: u64,
        load: impl Fn(u64, bool) -> Words,
    ) -> [Words; MOST[1]] {
        let ((token, vector), runs) = (self.own_place(1), W::RUNS as u32);
        let run = vector / 8 / runs * 4 * runs + W::run_of(vector % 4, vector / 8 % runs);
        let own = k as u32 + run * RUN as u32 + vector / 4 % 2 * 8;
        let tokens = if own < self.end as u32 { self.x.count - token as i32 } else { 0 };
        let (mut address, mut held) =
            (self.x.row(token).wrapping_add(u64::from(own) * size), [[0; 4]; MOST[1]]);
        for nth in 0..Self::COUNTS[1] {
            held[nth] = load(address, ((nth as u32 * Self::DOWN) as i32) < tokens);
            address = address.wrapping_add_signed(self.x.stride.wrapping_mul(Self::DOWN.into()));
        }
        held
    }

    #[inline]
    fn row_of_weights(&self, row: u32) -> u32 {
        row * (Self::WINDOW | 1) * VECTOR
    }

    /// For the token that is a constant `past` another, with which it shares no bit. The swizzle spreads two tokens of four
    /// quarters over the banks, as NVIDIA's lanes read them, and eight of one, as AMD's do.
    #[inline]
    fn vector_of_activations(&self, (token, vector): (u32, u32), past: u32) -> u32 {
        let (swizzle, pitch) =
            (|token: u32| (token % 2 * 4) | (token / 2 % 4), Self::ACROSS[1] * VECTOR);
        let own = token * pitch + (vector ^ swizzle(token) ^ swizzle(past)) * VECTOR;
        own + (past * pitch + const { weight_bytes::<W>(&C::TILING) as u32 })
    }

    #[inline]
    fn load(&self, address: u64, bytes: usize, wanted: bool) -> Words {
        // SAFETY: what is wanted is within a row of an operand, or in the vector before one, which the weights' alignment keeps
        // within their span.
        unsafe { self.gpu.load(Access { space: Space::Output, address, bytes, wanted }) }
    }

    #[inline]
    fn store(&self, address: u32, words: Words, wanted: bool) {
        let access =
            Access { space: Space::Shared, address: address.into(), bytes: WIDEST_ACCESS, wanted };
        // SAFETY: it is this thread's part of the stage, which the kernel's barriers keep others from reading.
        unsafe { self.gpu.store(access, words) }
    }
}
