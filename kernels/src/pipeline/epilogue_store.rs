//! The epilogue of NVIDIA's tensor cores: from a warp's accumulator to the output.

use super::StoreMap;
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::{Conversion, Element, Float, Real};
use crate::epilogue::{Epilogue, Finisher, OUTPUT, RESIDUAL};
use crate::layout::{Batch, Descriptor, I32, Index, KTile, MatrixLayout};
use crate::view::{Destination, Shared, Source, View};

/// The rows of the accumulator that a warp stores together.
pub const SUBTILE_ROWS: usize = 16;
const CHUNK_BYTES: usize = SUBTILE_ROWS * KTile::ROW_BYTES;
/// The shared memory of each warp's [`EpilogueStore`].
pub const EPILOGUE_BYTES: usize = 2 * CHUNK_BYTES;

/// Stores subtiles of 16 rows. Each lane holds two neighbouring elements of every 8x8 block, the
/// blocks going down and then across. A subtile goes through shared memory in chunks 128 bytes
/// wide, so that whole cache lines are written together.
pub struct EpilogueStore<'a, T, D, E> {
    epilogue: Finisher<'a, T, D, E>,
    /// The output, if TMA can store it. The warp then goes on while a chunk is being stored.
    map: Option<StoreMap<'a>>,
    /// The next chunk's buffer. There are two, which alternate.
    chunk: u32,
}

impl<'a, T: Float<Sum = f32>, I: Index, D: MatrixLayout<Index = I>, E: Epilogue>
    EpilogueStore<'a, T, D, E>
{
    /// The warps' memory starts at `address`, a multiple of [`EPILOGUE_BYTES`].
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        epilogue: Finisher<'a, T, D, E>,
        map: Option<StoreMap<'a>>,
        address: usize,
    ) -> Self {
        Self { epilogue, map, chunk: address as u32 + gpu.thread() / 32 * EPILOGUE_BYTES as u32 }
    }

    /// Prefetches into L2 the last addend's subtile at `corner`, which is `width` columns wide, so
    /// that it arrives during the main loop.
    #[inline]
    pub fn prefetch_addend(&self, gpu: impl Gpu, batch: Batch, [row, first]: [I; 2], width: usize) {
        let (lane, chunk_width) = (gpu.thread() as usize % 32, Self::k_tile::<T>().k());
        let own = [
            row + I::count(lane % SUBTILE_ROWS),
            first + I::count(lane / SUBTILE_ROWS * chunk_width),
        ];
        if self.epilogue.can_prefetch() {
            let last = self.epilogue.view::<T, 2>(RESIDUAL, batch, own);
            (0..width.div_ceil(2 * chunk_width))
                .for_each(|pair| last.warm(gpu, [0, 2 * chunk_width * pair]));
        }
    }

    /// Finishes and writes the subtile at `corner`, which is a multiple of 32 columns wide. If that
    /// leaves half a chunk, the last chunk writes the end of the one before again.
    #[inline]
    pub fn write(&mut self, gpu: impl Gpu, batch: Batch, corner: [I; 2], acc: &mut [f32]) {
        match self.map {
            _ if self.epilogue.is_wide(OUTPUT) => self.write_any::<f32>(gpu, batch, corner, acc),
            Some(map) if self.epilogue.is_light() => {
                let registers = Self::k_tile::<T>().k() / 2;
                for first in (0..acc.len().div_ceil(registers)).map(|chunk| chunk * registers) {
                    let end = acc.len().min(first + registers);
                    self.epilogue.apply(gpu, &mut acc[first..end], registers, |_, _, _| {});
                    self.claim(gpu);
                    self.stage::<T>(gpu, &mut acc[end - registers..end]);
                    let column = corner[1] + Index::count(2 * (end - registers));
                    self.send_by_tma(gpu, map, batch, [corner[0], column]);
                }
            }
            _ => self.write_any::<T>(gpu, batch, corner, acc),
        }
    }

    /// Waits until shared memory may be given up.
    #[inline]
    pub fn close(self, gpu: impl Gpu) {
        if self.map.is_some() {
            gpu.tma_store_wait(0);
        }
    }

    const fn k_tile<U>() -> KTile {
        KTile { rows: SUBTILE_ROWS, bytes: size_of::<U>(), k_major: true }
    }

    /// The row and column of this lane's first element in a chunk.
    #[inline]
    fn coord(gpu: impl Gpu) -> [i64; 2] {
        [gpu.thread() % 32 / 4, gpu.thread() % 4 * 2].map(i64::from)
    }

    /// From there to its `nth`.
    const fn past_coord(nth: usize) -> [usize; 2] {
        [nth / 2 % 2 * 8, nth / 4 * 8 + nth % 2]
    }

    /// With any epilogue and any output of `U`. That is a lot of code, so this loops over the
    /// chunks instead of unrolling them.
    #[inline]
    fn write_any<U: Float>(
        &mut self,
        gpu: impl Gpu,
        batch: Batch,
        [row, first]: [I; 2],
        acc: &mut [f32],
    ) {
        let (width, [down, across]) = (Self::k_tile::<U>().k(), Self::coord(gpu).map(Index::of));
        // The largest accumulator leaves no registers for the addresses of vectors in uneven rows.
        let by_vectors = self.epilogue.args.has_vectors && (D::HAS_EVEN_ROWS || acc.len() < 128);
        let (last, overlap) = (I::count(2 * acc.len() - width), acc.len() % (width / 2));
        for past in
            (self.epilogue.lengths()[1] - first).min(Index::count(2 * acc.len())).steps_of(width)
        {
            let column = first + if overlap > 0 { past.min(last) } else { past };
            let chunk = &mut acc[..width / 2];
            let mut finished = [0.0; 16];
            finished[..overlap].copy_from_slice(&chunk[..overlap]);
            self.claim(gpu);
            // More than 16 elements at a time would fill the registers with addresses.
            self.epilogue.apply(gpu, chunk, 16, |view, first, values| {
                let at = |nth| Self::past_coord(first + nth);
                let is_alike = self.epilogue.is_wide(view) == (size_of::<U>() > size_of::<T>());
                if !(self.epilogue.args.has_vectors && is_alike) {
                    return self.epilogue.read(
                        gpu,
                        (view, batch, [row + down, column + across]),
                        at,
                        values,
                    );
                }
                if first == 0 {
                    self.load_chunk::<U>(gpu, view, batch, [row, column]);
                }
                for nth in (0..values.len() / 2).map(|pair| 2 * pair) {
                    let mut pair = [U::zero(); 2];
                    self.shared::<U>(Self::coord(gpu)).read(
                        gpu,
                        at(nth).map(I32::count),
                        &mut pair,
                    );
                    (0..2).for_each(|i| values[nth + i] = Real::of(pair[i].widen(gpu)));
                }
                gpu.wave_barrier();
            });
            if overlap > 0 && past > last {
                chunk[..overlap].copy_from_slice(&finished[..overlap]);
            }
            self.stage::<U>(gpu, chunk);
            match self.map {
                Some(map) => self.send_by_tma(gpu, map, batch, [row, column]),
                None if by_vectors => self.send_vectors::<U>(gpu, batch, [row, column]),
                None => self.send_elements::<U>(gpu, batch, [row, column]),
            }
            if overlap > 0 && past + I::count(width) > last {
                // The last chunk reads addends where other lanes have just written this one.
                gpu.wave_barrier();
                shift(acc, overlap);
            } else {
                shift(acc, width / 2);
            }
        }
    }

    /// The chunk in shared memory, from `corner` on.
    #[inline]
    fn shared<U>(
        &self,
        corner: [i64; 2],
    ) -> View<U, Shared, impl Descriptor<2, Index = I32> + use<T, I, D, E, U>> {
        View::new(0, Self::k_tile::<U>().beyond(self.chunk, corner.map(I32::of)))
    }

    /// Waits until TMA has read the chunk that was last in this buffer.
    #[inline]
    fn claim(&self, gpu: impl Gpu) {
        if self.map.is_some() {
            gpu.tma_store_wait(1);
            gpu.wave_barrier();
        }
    }

    /// Loads a view's chunk to the buffer in vectors, which takes an eighth of the loads that the
    /// lanes' own elements would.
    #[inline]
    fn load_chunk<U: Float>(&self, gpu: impl Gpu, view: u32, batch: Batch, [row, column]: [I; 2]) {
        let (vector, [down, across]) = (WIDEST_ACCESS / size_of::<U>(), Self::coord(gpu));
        // A lane reads two vectors of each of its own two rows.
        let own = [down, across / 2 * vector as i64];
        let at = |nth: usize| [nth / 2 * 8, nth % 2 * 4 * vector];
        let corner = [row + I::of(own[0]), column + I::of(own[1])];
        let source = self.epilogue.view::<U, 2>(view, batch, corner);
        let source = source.map(|all| (*all).contiguous::<1>());
        let mut elements = [U::zero(); 2 * SUBTILE_ROWS];
        for nth in 0..4 {
            source.read(gpu, at(nth).map(I::count), &mut elements[nth * vector..][..vector]);
        }
        for nth in 0..4 {
            let vector = &elements[nth * vector..][..vector];
            self.shared::<U>(own).write(gpu, at(nth).map(I32::count), vector);
        }
        gpu.wave_barrier();
    }

    #[inline]
    fn stage<U: Element>(&self, gpu: impl Gpu, acc: &mut [f32]) {
        let shared = self.shared::<U>(Self::coord(gpu)).converting(Conversion::DEFAULT);
        for nth in (0..acc.len() / 2).map(|pair| 2 * pair) {
            shared.write(gpu, Self::past_coord(nth).map(I32::count), &acc[nth..][..2]);
        }
    }

    #[inline]
    fn send_by_tma(
        &mut self,
        gpu: impl Gpu,
        map: StoreMap<'_>,
        batch: Batch,
        [row, column]: [I; 2],
    ) {
        gpu.proxy_fence();
        gpu.wave_barrier();
        map.store(gpu, batch, [row, column], self.chunk);
        self.chunk ^= CHUNK_BYTES as u32;
    }

    /// The rows of a chunk that are sent together, and all that are sent. Where the addresses of rows
    /// are costly to compute, they would fill the registers, so a few go at a time. The count is the
    /// same for the whole block, or ptxas would take the warps to have diverged.
    #[inline]
    fn rows_at_a_time(&self) -> (usize, I) {
        match D::HAS_EVEN_ROWS {
            true => (SUBTILE_ROWS, I::count(SUBTILE_ROWS)),
            false => (4, self.epilogue.lengths()[0].min(I::count(SUBTILE_ROWS))),
        }
    }

    /// Each eight lanes take a row.
    #[inline]
    fn send_vectors<U: Element>(&mut self, gpu: impl Gpu, batch: Batch, [row, column]: [I; 2]) {
        let (vector, lane) = (WIDEST_ACCESS / size_of::<U>(), i64::from(gpu.thread() % 32));
        let own = [lane / 8, lane % 8 * vector as i64];
        let (rows, remaining) = self.rows_at_a_time();
        gpu.wave_barrier();
        for first in remaining.steps_of(rows) {
            let corner = [row + first + I::of(own[0]), column + I::of(own[1])];
            let output = self.epilogue.view::<U, 2>(OUTPUT, batch, corner);
            let output = output.map(|all| (*all).contiguous::<1>());
            let mut vectors = [[U::zero(); WIDEST_ACCESS / 2]; SUBTILE_ROWS / 4];
            for nth in 0..rows / 4 {
                let at = [I32::of(first.get()) + I32::count(4 * nth), I32::ZERO];
                self.shared::<U>(own).read(gpu, at, &mut vectors[nth][..vector]);
            }
            for nth in 0..rows / 4 {
                output.write(gpu, [4 * nth, 0].map(I::count), &vectors[nth][..vector]);
            }
        }
        self.chunk ^= CHUNK_BYTES as u32;
    }

    #[inline]
    fn send_elements<U: Element>(&mut self, gpu: impl Gpu, batch: Batch, [row, column]: [I; 2]) {
        let (lane, runs) = (i64::from(gpu.thread() % 32), Self::k_tile::<U>().k() / 32);
        let at = |nth: usize| [nth / runs, nth % runs * 32];
        let (rows, remaining) = self.rows_at_a_time();
        gpu.wave_barrier();
        for first in remaining.steps_of(rows) {
            let output =
                self.epilogue.view::<U, 2>(OUTPUT, batch, [row + first, column + Index::of(lane)]);
            let mut elements = [[U::zero()]; 2 * SUBTILE_ROWS];
            for nth in 0..rows * runs {
                let [down, across] = at(nth).map(I32::count);
                self.shared::<U>([0, lane]).read(
                    gpu,
                    [I32::of(first.get()) + down, across],
                    &mut elements[nth],
                );
            }
            for nth in 0..rows * runs {
                output.write(gpu, at(nth).map(Index::count), &elements[nth]);
            }
        }
        self.chunk ^= CHUNK_BYTES as u32;
    }
}

/// Moves each register down by `count` places. That lets one copy of a loop's body work through them,
/// since registers cannot be indexed at run time.
#[inline]
pub fn shift<T: Copy>(registers: &mut [T], count: usize) {
    (count..registers.len()).for_each(|i| registers[i - count] = registers[i]);
}
