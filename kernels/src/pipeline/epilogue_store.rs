//! The epilogue of NVIDIA's tensor cores: from a warp's accumulator to the output.

use crate::arch::{Gpu, TensorMap, WIDEST_ACCESS};
use crate::element::{Conversion, Element, Float, Real};
use crate::layout::{Batch, Descriptor, I32, Index, KTile, MatrixLayout};
use crate::thread::Epilogue;
use crate::view::{Destination, Shared, Source, View};

/// The rows of the accumulator that a warp stores together.
pub const SUBTILE_ROWS: usize = 16;
const CHUNK_BYTES: usize = SUBTILE_ROWS * KTile::ROW_BYTES;
/// The shared memory of each warp's [`EpilogueStore`].
pub const EPILOGUE_BYTES: usize = 2 * CHUNK_BYTES;

/// Stores subtiles of 16 rows. Each lane holds two neighbouring elements of every 8x8 block, the
/// blocks going down and then across. A subtile goes through shared memory in chunks 128 bytes
/// wide, so that whole cache lines are written together.
pub struct EpilogueStore<'a, T, D> {
    epilogue: &'a Epilogue<T, D>,
    /// The output, if TMA can store it. The warp then goes on while a chunk is being stored.
    map: Option<&'a TensorMap>,
    /// The next chunk's buffer. There are two, which alternate.
    chunk: u32,
}

impl<'a, T: Float<Sum = f32>, I: Index, D: MatrixLayout<Index = I>> EpilogueStore<'a, T, D> {
    /// The warps' memory starts at `address`, a multiple of [`EPILOGUE_BYTES`].
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        epilogue: &'a Epilogue<T, D>,
        map: Option<&'a TensorMap>,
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
        if self.epilogue.has_terms() && self.epilogue.has_vectors && !self.epilogue.widens() {
            let last = self.epilogue.views[2].member(batch).map(|all| (*all).starting_at(own));
            (0..width.div_ceil(2 * chunk_width))
                .for_each(|pair| last.warm(gpu, [0, 2 * chunk_width * pair]));
        }
    }

    /// Finishes and writes the subtile at `corner`, which is a multiple of 64 columns wide.
    #[inline]
    pub fn write(&mut self, gpu: impl Gpu, batch: Batch, corner: [I; 2], acc: &mut [f32]) {
        match self.map {
            _ if self.epilogue.widens() => self.write_any::<f32>(gpu, batch, corner, acc),
            Some(map) if !self.epilogue.has_terms() => {
                let width = Self::k_tile::<T>().k();
                for chunk in 0..2 * acc.len() / width {
                    let acc = &mut acc[chunk * width / 2..][..width / 2];
                    self.epilogue.scale(acc);
                    self.claim(gpu);
                    self.stage::<T>(gpu, acc);
                    self.send_by_tma(
                        gpu,
                        map,
                        batch,
                        [corner[0], corner[1] + Index::count(chunk * width)],
                    );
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
    /// chunks instead of unrolling them, and shifts the accumulator down by a chunk each time,
    /// because registers cannot be indexed at run time.
    #[inline]
    fn write_any<U: Float>(
        &mut self,
        gpu: impl Gpu,
        batch: Batch,
        [row, first]: [I; 2],
        acc: &mut [f32],
    ) {
        let (width, [down, across]) = (Self::k_tile::<U>().k(), Self::coord(gpu).map(Index::of));
        for past in
            (self.epilogue.lengths()[1] - first).min(Index::count(2 * acc.len())).steps_of(width)
        {
            let (column, chunk) = (first + past, &mut acc[..width / 2]);
            self.epilogue.scale(chunk);
            self.claim(gpu);
            if self.epilogue.has_vectors {
                (0..3)
                    .for_each(|view| self.add_vectors::<U>(gpu, view, batch, [row, column], chunk));
            } else {
                let own = [row + down, column + across];
                self.epilogue.add_terms::<U, 2>(gpu, batch, own, Self::past_coord, chunk);
            }
            self.stage::<U>(gpu, chunk);
            match self.map {
                Some(map) => self.send_by_tma(gpu, map, batch, [row, column]),
                None => self.send_elements::<U>(gpu, batch, [row, column]),
            }
            for i in width / 2..acc.len() {
                acc[i - width / 2] = acc[i];
            }
        }
    }

    /// The chunk in shared memory, from `corner` on.
    #[inline]
    fn shared<U>(
        &self,
        corner: [i64; 2],
    ) -> View<U, Shared, impl Descriptor<2, Index = I32> + use<T, I, D, U>> {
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

    /// Adds a chunk of a `view`, if that is an addend. It is loaded in vectors and redistributed
    /// through the chunk's buffer, which takes an eighth of the loads that the lanes' own elements
    /// would.
    #[inline]
    fn add_vectors<U: Float>(
        &self,
        gpu: impl Gpu,
        view: u32,
        batch: Batch,
        [row, column]: [I; 2],
        acc: &mut [f32],
    ) {
        let Some(coefficient) = self.epilogue.coefficient(view) else { return };
        let source = self.epilogue.views[view as usize].cast::<U>().member(batch);
        let (vector, [down, across]) = (WIDEST_ACCESS / size_of::<U>(), Self::coord(gpu));
        // A lane reads two vectors of each of its own two rows.
        let own = [down, across / 2 * vector as i64];
        let at = |nth: usize| [nth / 2 * 8, nth % 2 * 4 * vector];
        let corner = [row + I::of(own[0]), column + I::of(own[1])];
        let source = source.map(|all| (*all).starting_at(corner).contiguous::<1>());
        let mut elements = [U::zero(); 2 * SUBTILE_ROWS];
        for nth in 0..4 {
            source.read(gpu, at(nth).map(I::count), &mut elements[nth * vector..][..vector]);
        }
        for nth in 0..4 {
            let vector = &elements[nth * vector..][..vector];
            self.shared::<U>(own).write(gpu, at(nth).map(I32::count), vector);
        }
        gpu.wave_barrier();
        for nth in (0..acc.len() / 2).map(|pair| 2 * pair) {
            let at = Self::past_coord(nth).map(I32::count);
            let mut pair = [U::zero(); 2];
            self.shared::<U>([down, across]).read(gpu, at, &mut pair);
            for i in 0..2 {
                acc[nth + i] =
                    acc[nth + i].plus_product(gpu, coefficient, Real::of(pair[i].widen(gpu)));
            }
        }
        gpu.wave_barrier();
    }

    #[inline]
    fn stage<U: Element>(&self, gpu: impl Gpu, acc: &mut [f32]) {
        self.epilogue.activate(acc);
        let shared = self.shared::<U>(Self::coord(gpu)).converting(Conversion::DEFAULT);
        for nth in (0..acc.len() / 2).map(|pair| 2 * pair) {
            shared.write(gpu, Self::past_coord(nth).map(I32::count), &acc[nth..][..2]);
        }
    }

    #[inline]
    fn send_by_tma(&mut self, gpu: impl Gpu, map: &TensorMap, batch: Batch, [row, column]: [I; 2]) {
        gpu.proxy_fence();
        gpu.wave_barrier();
        if gpu.thread().is_multiple_of(32) {
            // In a split-K, the split takes the place of the last batch axis.
            let corner = [column.get(), row.get(), batch[2] + batch[3], batch[1], batch[0]];
            // SAFETY: the launch vouches for the map, and a store is awaited before its buffer is
            // used again.
            unsafe { gpu.tma_store(map, corner.map(|at| at as i32), self.chunk) }
        }
        self.chunk ^= CHUNK_BYTES as u32;
    }

    #[inline]
    fn send_elements<U: Element>(&mut self, gpu: impl Gpu, batch: Batch, [row, column]: [I; 2]) {
        let (lane, runs) = (i64::from(gpu.thread() % 32), Self::k_tile::<U>().k() / 32);
        let at = |nth: usize| [nth / runs, nth % runs * 32];
        // Where the addresses of rows are costly to compute, they would fill the registers, so a
        // few rows go at a time. The count is the same for the whole block, or ptxas would take the
        // warps to have diverged.
        let (rows, remaining) = match D::HAS_EVEN_ROWS {
            true => (SUBTILE_ROWS, I::count(SUBTILE_ROWS)),
            false => (4, self.epilogue.lengths()[0].min(I::count(SUBTILE_ROWS))),
        };
        gpu.wave_barrier();
        for first in remaining.steps_of(rows) {
            let output =
                self.epilogue.output::<U, 2>(batch, [row + first, column + Index::of(lane)]);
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
