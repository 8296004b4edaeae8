//! The epilogue of a warpgroup whose accumulator is the transpose of its part of the output.

use core::array::from_fn;

use crate::arch::{Gpu, WARPGROUP};
use crate::element::{Conversion, Element, Float, cast, convert, pack};
use crate::epilogue::{Epilogue, Finisher, OUTPUT, RESIDUAL};
use crate::layout::{Batch, Descriptor, I32, Index, KTile, Strided};
use crate::pipeline::swizzle_atom::ATOM_SIZE;
use crate::pipeline::{EPILOGUE_BYTES, SUBTILE_ROWS, StoreMap, shift};
use crate::view::Destination;

/// A chunk in shared memory.
const CHUNK: KTile = KTile { rows: ATOM_SIZE, bytes: 2, k_major: true };
/// A thread's registers of it.
const REGISTERS: usize = ATOM_SIZE * ATOM_SIZE / WARPGROUP;
/// And of 16 of its rows.
const SUBTILE: usize = 8;

/// Stores accumulators of `wgmma`s whose M is along the output's columns, in chunks of 64x64.
/// `stmatrix` transposes a 16-bit chunk into shared memory, and each warp sends 16 of its rows by TMA.
/// f32 goes straight from the registers.
pub struct TransposedStore<'a, T, I, E> {
    epilogue: Finisher<'a, T, Strided<I, 2>, E>,
    /// The output, if TMA can store it.
    map: Option<StoreMap<'a>>,
    /// This warp's number in the block.
    warp: u32,
    /// Where the warpgroups' memory starts.
    address: u32,
    /// From there to the next chunk's buffer. Each warpgroup has two, which alternate.
    offset: u32,
}

impl<'a, T: Float<Sum = f32>, I: Index, E: Epilogue> TransposedStore<'a, T, I, E> {
    /// The warpgroups' memory starts at `address`, a multiple of 1,024.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        epilogue: Finisher<'a, T, Strided<I, 2>, E>,
        map: Option<StoreMap<'a>>,
        address: usize,
    ) -> Self {
        // The shuffle keeps these in uniform registers.
        let warp = gpu.shuffle(gpu.thread() / 32, 0);
        let offset = warp / 4 * 4 * EPILOGUE_BYTES as u32;
        Self {
            map: map.filter(|_| size_of::<T>() == CHUNK.bytes && !epilogue.is_wide(OUTPUT)),
            epilogue,
            warp,
            address: address as u32,
            offset,
        }
    }

    /// Prefetches into L2 the last addend's `rows` from `corner` on, so that they arrive during the
    /// main loop.
    #[inline]
    pub fn prefetch_addend(
        &self,
        gpu: impl Gpu,
        (batch, corner): (Batch, [I; 2]),
        (rows, columns): (I, usize),
    ) {
        let own = I::of((gpu.thread() % WARPGROUP as u32).into());
        if self.epilogue.can_prefetch() {
            for down in (rows - own).steps_of(WARPGROUP) {
                let last = self.epilogue.view::<T, 2>(
                    RESIDUAL,
                    batch,
                    [corner[0] + own + down, corner[1]],
                );
                let line = KTile::ROW_BYTES / size_of::<T>();
                (0..columns / line).for_each(|nth| last.warm(gpu, [0, nth * line]));
            }
        }
    }

    /// Finishes and writes `rows` rows from `corner` on. `acc` has an equal part for each 64 of
    /// `columns`. If it `is_gated`, one more part follows, which the finished one multiplies.
    #[inline]
    pub fn write(
        &mut self,
        gpu: impl Gpu,
        (batch, corner): (Batch, [I; 2]),
        (rows, columns): (I, usize),
        acc: &mut [f32],
        is_gated: bool,
    ) {
        let part = acc.len() / (columns / ATOM_SIZE + usize::from(is_gated));
        let Some(map) = self.map.filter(|_| !is_gated && self.epilogue.is_plain()) else {
            // As in `EpilogueStore`, there is one copy of this code, through which `acc` is shifted.
            let inside = (self.epilogue.lengths()[1] - corner[1]).min(I::count(columns));
            for across in inside.steps_of(ATOM_SIZE) {
                for down in rows.steps_of(ATOM_SIZE) {
                    let place = (batch, [corner[0] + down, corner[1] + across]);
                    let (own, up) = acc.split_at_mut(part);
                    let up = if is_gated { up } else { &mut [] };
                    self.write_any(gpu, place, rows - down, &mut own[..REGISTERS], up);
                    shift(own, REGISTERS);
                    shift(up, REGISTERS);
                }
                shift(acc, part);
            }
            return;
        };
        for atom in 0..columns / ATOM_SIZE {
            for chunk in 0..part.div_ceil(REGISTERS) {
                let [down, across] = [chunk, atom].map(|nth| I::count(nth * ATOM_SIZE));
                let own = &mut acc[atom * part..][..part][chunk * REGISTERS..];
                let own = &mut own[..REGISTERS.min(part - chunk * REGISTERS)];
                if down < rows {
                    self.epilogue.finish(own);
                    self.send(
                        gpu,
                        map,
                        (batch, [corner[0] + down, corner[1] + across]),
                        rows - down,
                        own,
                    );
                }
            }
        }
    }

    /// Waits until shared memory may be given up.
    #[inline]
    pub fn close(self, gpu: impl Gpu) {
        gpu.tma_store_wait(0);
    }

    /// From a thread's first element of a chunk to its `nth`.
    const fn past_coord(nth: usize) -> [usize; 2] {
        [nth / 4 * 8 + nth % 2, nth / 2 % 2 * 8]
    }

    /// The first `rows` of a chunk, with any epilogue and any output. It goes by subtiles, since the
    /// next may be another block's.
    #[inline]
    fn write_any(
        &mut self,
        gpu: impl Gpu,
        (batch, corner): (Batch, [I; 2]),
        rows: I,
        acc: &mut [f32],
        up: &[f32],
    ) {
        let (warp, lane) = (self.warp % 4, gpu.thread() % 32);
        let coord = [lane % 4 * 2, warp * 16 + lane / 4].map(|at| I::of(at.into()));
        let own = [corner[0] + coord[0], corner[1] + coord[1]];
        for first in (0..REGISTERS / SUBTILE).map(|nth| nth * SUBTILE) {
            if I::count(2 * first) < rows {
                let own = [own[0] + I::count(2 * first), own[1]];
                let read = |view, _, values: &mut [f32]| self.read(gpu, (view, batch, own), values);
                self.epilogue.apply(gpu, &mut acc[first..][..SUBTILE], SUBTILE, read);
                for i in first..up.len().min(first + SUBTILE) {
                    // The gate is rounded as it is where it goes through the output.
                    let gate = if self.epilogue.is_wide(OUTPUT) {
                        acc[i]
                    } else {
                        cast(cast::<T>(acc[i]))
                    };
                    acc[i] = gate * (self.epilogue.args.scaling.alpha as f32 * up[i]);
                }
            }
        }
        match self.map {
            Some(map) => self.send(gpu, map, (batch, corner), rows, acc),
            None if self.epilogue.is_wide(OUTPUT) => {
                self.store::<f32>(gpu, (batch, own), rows, acc)
            }
            None => self.store::<T>(gpu, (batch, own), rows, acc),
        }
    }

    /// A thread's `values` of a view, from its `own` corner on.
    #[inline]
    fn read(&self, gpu: impl Gpu, (view, batch, own): (u32, Batch, [I; 2]), values: &mut [f32]) {
        let member = self.epilogue.args.views[view.min(RESIDUAL) as usize].descriptor().member;
        if view != OUTPUT && member.strides[0] == I::ZERO {
            // It is the same in every row, as a bias mostly is, and a thread has only two columns.
            let (mut both, at) = ([0.0; 2], |nth| Self::past_coord(2 * nth));
            self.epilogue.read(gpu, (view, batch, [I::ZERO, own[1]]), at, &mut both);
            (0..values.len()).for_each(|nth| values[nth] = both[nth / 2 % 2]);
        } else {
            self.epilogue.read(gpu, (view, batch, own), Self::past_coord, values);
        }
    }

    /// Straight from the registers. Eight lanes write one sector of f32.
    #[inline]
    fn store<U: Element>(
        &self,
        gpu: impl Gpu,
        (batch, own): (Batch, [I; 2]),
        rows: I,
        acc: &[f32],
    ) {
        let output = self.epilogue.view::<U, 2>(OUTPUT, batch, own).converting(Conversion::DEFAULT);
        for subtile in 0..ATOM_SIZE / SUBTILE_ROWS {
            if I::count(subtile * SUBTILE_ROWS) < rows {
                for nth in SUBTILE * subtile..SUBTILE * (subtile + 1) {
                    output.write(gpu, Self::past_coord(nth).map(I::count), &acc[nth..][..1]);
                }
            }
        }
    }

    #[inline]
    fn send(
        &mut self,
        gpu: impl Gpu,
        map: StoreMap<'_>,
        (batch, [row, column]): (Batch, [I; 2]),
        rows: I,
        acc: &[f32],
    ) {
        let (warp, lane) = (self.warp % 4, gpu.thread() % 32);
        let barrier = || gpu.named_barrier(1 + self.warp / 4, WARPGROUP as u32);
        // Each eight lanes point at the rows of one 8x8 matrix.
        let coord = [lane / 16 * 8 + lane % 8, warp * 16 + lane / 8 % 2 * 8];
        let own = 2 * CHUNK.place(coord.map(|at| I32::of(at.into()))).offset.0 as u32;
        let (chunk, subtile_bytes) =
            (self.address + self.offset, (SUBTILE_ROWS * KTile::ROW_BYTES) as u32);

        gpu.tma_store_wait(1);
        barrier();
        for subtile in 0..acc.len() / SUBTILE {
            let pair = |nth: usize| from_fn(|i| acc[SUBTILE * subtile + 2 * nth + i]);
            let pairs: [[T; 2]; 4] = from_fn(|nth| convert(gpu, pair(nth), Conversion::DEFAULT));
            let to = chunk + own + subtile as u32 * subtile_bytes;
            // SAFETY: the buffer is this warpgroup's, and TMA has read what it held.
            unsafe { gpu.stmatrix_transposed(to, pack(pairs.as_flattened())) }
        }
        gpu.proxy_fence();
        barrier();
        let down = I::of((warp * SUBTILE_ROWS as u32).into());
        if down < rows {
            map.store(gpu, batch, [row + down, column], chunk + warp * subtile_bytes);
        } else {
            // The wait above lets the last store go on, which would be one from the next buffer.
            gpu.tma_store_wait(0);
        }
        self.offset ^= CHUNK.size() as u32;
    }
}
