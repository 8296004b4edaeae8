//! A warp's way from the sums of NVIDIA's tensor cores to the result.

use crate::arch::{Gpu, TensorMap, WIDEST_ACCESS};
use crate::element::{Conversion, Element, Float, Real};
use crate::layout::{Batch, Descriptor, I32, Index, Matrix, Slab};
use crate::thread::Epilogue;
use crate::view::{Destination, Shared, Source, View};

/// The rows of a strip of sums.
pub const STRIP: usize = 16;
const PIECE_BYTES: usize = STRIP * Slab::LINE_BYTES;
/// The shared memory of each warp's [`Outlet`].
pub const OUTLET_BYTES: usize = 2 * PIECE_BYTES;

/// Writes strips of 16 rows. Each lane holds two neighbouring sums of every 8x8 square, the squares
/// going down and then across. A strip leaves in pieces 128 bytes wide, through shared memory, so
/// that whole lines are written together.
pub struct Outlet<'a, T, D> {
    epilogue: &'a Epilogue<T, D>,
    /// The output, if the copy engine can write it. The warp then goes on while a piece leaves.
    map: Option<&'a TensorMap>,
    /// Where the next piece goes: one of two places, in turn.
    piece: u32,
}

impl<'a, T: Float<Sum = f32>, I: Index, D: Matrix<Index = I>> Outlet<'a, T, D> {
    /// The warps' memory starts at `address`, a multiple of [`OUTLET_BYTES`].
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        epilogue: &'a Epilogue<T, D>,
        map: Option<&'a TensorMap>,
        address: usize,
    ) -> Self {
        Self { epilogue, map, piece: address as u32 + gpu.thread() / 32 * OUTLET_BYTES as u32 }
    }

    /// Starts fetching the last term of the strip at `corner`, which is `width` columns wide, so
    /// that it arrives while its sums are made.
    #[inline]
    pub fn expect(&self, gpu: impl Gpu, batch: Batch, [row, first]: [I; 2], width: usize) {
        let (lane, line) = (gpu.thread() as usize % 32, Self::slab::<T>().depth());
        let own = [row + I::count(lane % STRIP), first + I::count(lane / STRIP * line)];
        if self.epilogue.has_terms() && self.epilogue.has_vectors && !self.epilogue.widens() {
            let last = self.epilogue.views[2].member(batch).map(|all| (*all).starting_at(own));
            (0..width.div_ceil(2 * line)).for_each(|pair| last.warm(gpu, [0, 2 * line * pair]));
        }
    }

    /// Finishes and writes the strip at `corner`, which is a multiple of 64 columns wide.
    #[inline]
    pub fn write(&mut self, gpu: impl Gpu, batch: Batch, corner: [I; 2], sums: &mut [f32]) {
        match self.map {
            _ if self.epilogue.widens() => self.write_any::<f32>(gpu, batch, corner, sums),
            Some(map) if !self.epilogue.has_terms() => {
                let width = Self::slab::<T>().depth();
                for piece in 0..2 * sums.len() / width {
                    let sums = &mut sums[piece * width / 2..][..width / 2];
                    self.epilogue.scale(sums);
                    self.claim(gpu);
                    self.stage::<T>(gpu, sums);
                    self.send_box(
                        gpu,
                        map,
                        batch,
                        [corner[0], corner[1] + Index::count(piece * width)],
                    );
                }
            }
            _ => self.write_any::<T>(gpu, batch, corner, sums),
        }
    }

    /// Waits until shared memory may be given up.
    #[inline]
    pub fn close(self, gpu: impl Gpu) {
        if self.map.is_some() {
            gpu.await_stores(0);
        }
    }

    const fn slab<U>() -> Slab {
        Slab { rows: STRIP, bytes: size_of::<U>(), along_depth: true }
    }

    /// This lane's first sum of a piece.
    #[inline]
    fn seat(gpu: impl Gpu) -> [i64; 2] {
        [gpu.thread() % 32 / 4, gpu.thread() % 4 * 2].map(i64::from)
    }

    /// From there to its `nth`.
    const fn past_seat(nth: usize) -> [usize; 2] {
        [nth / 2 % 2 * 8, nth / 4 * 8 + nth % 2]
    }

    /// With any epilogue and any output of `U`. This is long, so it is one loop that the sums move
    /// up through.
    #[inline]
    fn write_any<U: Float>(
        &mut self,
        gpu: impl Gpu,
        batch: Batch,
        [row, first]: [I; 2],
        sums: &mut [f32],
    ) {
        let (width, [down, across]) = (Self::slab::<U>().depth(), Self::seat(gpu).map(Index::of));
        for past in
            (self.epilogue.lengths()[1] - first).min(Index::count(2 * sums.len())).steps_of(width)
        {
            let (column, piece) = (first + past, &mut sums[..width / 2]);
            self.epilogue.scale(piece);
            self.claim(gpu);
            if self.epilogue.has_vectors {
                (0..3)
                    .for_each(|view| self.add_vectors::<U>(gpu, view, batch, [row, column], piece));
            } else {
                let own = [row + down, column + across];
                self.epilogue.add_terms::<U, 2>(gpu, batch, own, Self::past_seat, piece);
            }
            self.stage::<U>(gpu, piece);
            match self.map {
                Some(map) => self.send_box(gpu, map, batch, [row, column]),
                None => self.send_elements::<U>(gpu, batch, [row, column]),
            }
            for i in width / 2..sums.len() {
                sums[i - width / 2] = sums[i];
            }
        }
    }

    /// The piece in shared memory, from `corner` on.
    #[inline]
    fn staged<U>(
        &self,
        corner: [i64; 2],
    ) -> View<U, Shared, impl Descriptor<2, Index = I32> + use<T, I, D, U>> {
        View::new(0, Self::slab::<U>().beyond(self.piece, corner.map(I32::of)))
    }

    /// Waits until the piece's place is free.
    #[inline]
    fn claim(&self, gpu: impl Gpu) {
        if self.map.is_some() {
            gpu.await_stores(1);
            gpu.wave_barrier();
        }
    }

    /// Adds a piece of a `view`, if that is a term. It comes in vectors, through the piece's place,
    /// which takes an eighth of the loads that the lanes' own elements would.
    #[inline]
    fn add_vectors<U: Float>(
        &self,
        gpu: impl Gpu,
        view: u32,
        batch: Batch,
        [row, column]: [I; 2],
        sums: &mut [f32],
    ) {
        let Some(factor) = self.epilogue.factor(view) else { return };
        let source = self.epilogue.views[view as usize].cast::<U>().member(batch);
        let (vector, [down, across]) = (WIDEST_ACCESS / size_of::<U>(), Self::seat(gpu));
        // A lane reads two vectors of each of its own two rows.
        let own = [down, across / 2 * vector as i64];
        let at = |nth: usize| [nth / 2 * 8, nth % 2 * 4 * vector];
        let corner = [row + I::of(own[0]), column + I::of(own[1])];
        let source = source.map(|all| (*all).starting_at(corner).contiguous::<1>());
        let mut elements = [U::zero(); 2 * STRIP];
        for nth in 0..4 {
            source.read(gpu, at(nth).map(I::count), &mut elements[nth * vector..][..vector]);
        }
        for nth in 0..4 {
            let vector = &elements[nth * vector..][..vector];
            self.staged::<U>(own).write(gpu, at(nth).map(I32::count), vector);
        }
        gpu.wave_barrier();
        for nth in (0..sums.len() / 2).map(|pair| 2 * pair) {
            let at = Self::past_seat(nth).map(I32::count);
            let mut pair = [U::zero(); 2];
            self.staged::<U>([down, across]).read(gpu, at, &mut pair);
            for i in 0..2 {
                sums[nth + i] =
                    sums[nth + i].plus_product(gpu, factor, Real::of(pair[i].widen(gpu)));
            }
        }
        gpu.wave_barrier();
    }

    #[inline]
    fn stage<U: Element>(&self, gpu: impl Gpu, sums: &mut [f32]) {
        self.epilogue.activate(sums);
        let staged = self.staged::<U>(Self::seat(gpu)).converting(Conversion::DEFAULT);
        for nth in (0..sums.len() / 2).map(|pair| 2 * pair) {
            staged.write(gpu, Self::past_seat(nth).map(I32::count), &sums[nth..][..2]);
        }
    }

    #[inline]
    fn send_box(&mut self, gpu: impl Gpu, map: &TensorMap, batch: Batch, [row, column]: [I; 2]) {
        gpu.publish();
        gpu.wave_barrier();
        if gpu.thread().is_multiple_of(32) {
            // The parts of a split take the place of the last batch axis.
            let corner = [column.get(), row.get(), batch[2] + batch[3], batch[1], batch[0]];
            // SAFETY: the launch vouches for the map, and a piece is awaited before its place is
            // used again.
            unsafe { gpu.store_box(map, corner.map(|at| at as i32), self.piece) }
        }
        self.piece ^= PIECE_BYTES as u32;
    }

    #[inline]
    fn send_elements<U: Element>(&mut self, gpu: impl Gpu, batch: Batch, [row, column]: [I; 2]) {
        let (lane, runs) = (i64::from(gpu.thread() % 32), Self::slab::<U>().depth() / 32);
        let at = |nth: usize| [nth / runs, nth % runs * 32];
        // Rows that are costly to find would fill the registers, so they go a few at a time. The
        // count is the same for the whole block, or ptxas would take the warps to have diverged.
        let (rows, left) = match D::HAS_EVEN_ROWS {
            true => (STRIP, I::count(STRIP)),
            false => (4, self.epilogue.lengths()[0].min(I::count(STRIP))),
        };
        gpu.wave_barrier();
        for first in left.steps_of(rows) {
            let output =
                self.epilogue.output::<U, 2>(batch, [row + first, column + Index::of(lane)]);
            let mut elements = [[U::zero()]; 2 * STRIP];
            for nth in 0..rows * runs {
                let [line, position] = at(nth).map(I32::count);
                self.staged::<U>([0, lane]).read(
                    gpu,
                    [I32::of(first.get()) + line, position],
                    &mut elements[nth],
                );
            }
            for nth in 0..rows * runs {
                output.write(gpu, at(nth).map(Index::count), &elements[nth]);
            }
        }
        self.piece ^= PIECE_BYTES as u32;
    }
}
