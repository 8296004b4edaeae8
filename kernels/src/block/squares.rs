//! Threads that fill a 16-bit [`Slab`] from any descriptor.

use super::product::Factor;
use crate::arch::Gpu;
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index, Slab};
use crate::view::{Awaited, Shared, View};

/// The side of a square of a 16-bit slab.
pub const SIDE: usize = 64;

/// How some threads divide a slab. Each takes a piece of every few lines, at one position. A square
/// is the same lines of the slab whichever way the factor lies, so only its corner depends on that.
#[derive(Clone, Copy)]
pub struct Squares {
    /// The elements of a piece.
    width: usize,
    /// The lines that the threads cover at once: whole periods of the swizzle.
    down: usize,
    seat: [I32; 2],
}

impl Squares {
    /// Whether `threads` can divide a square into pieces of `width`.
    pub const fn fits(threads: usize, width: usize) -> bool {
        let down = threads * width / SIDE;
        down.is_power_of_two() && Slab::PERIOD <= down && down <= SIDE
    }

    /// This thread's part, as one of `threads` that start at a multiple of that number.
    #[inline]
    pub fn new(gpu: impl Gpu, threads: usize, width: usize) -> Self {
        let (thread, across) = (gpu.thread() % threads as u32, (SIDE / width) as u32);
        let seat = [thread / across, thread % across * width as u32].map(|at| I32::of(at.into()));
        Self { width, down: threads * width / SIDE, seat }
    }

    /// The pieces that a thread has in each square.
    pub const fn pieces(&self) -> usize {
        SIDE / self.down
    }

    /// This thread's pieces of the square at `row` and `depth`, as `[piece, element]`. They read as
    /// zeros unless they are `wanted`.
    #[inline]
    pub fn source<T, D: Descriptor<2>>(
        &self,
        factor: &Factor<View<T, Awaited, D>>,
        [row, depth]: [D::Index; 2],
        wanted: bool,
    ) -> View<T, Awaited, impl Descriptor<2, Index = D::Index> + use<T, D>> {
        let ([line, position], seat) =
            (factor.at(row, depth), self.seat.map(|at| Index::of(at.get())));
        let (corner, zero, one) = ([line + seat[0], position + seat[1]], Index::ZERO, Index::ONE);
        let steps = [[Index::count(self.down), zero], [zero, one]];
        let lengths = [Index::count(SIDE), Index::count(if wanted { self.width } else { 0 })];
        factor.source.map(|all| {
            (*all)
                .starting_at(corner)
                .embed([zero; 2], steps)
                .slice([zero; 2], lengths)
                .contiguous::<1>()
        })
    }

    /// Where those pieces go in the `nth` square of the slab at `address`.
    #[inline]
    pub fn destination<T: Element>(
        &self,
        address: u32,
        nth: usize,
    ) -> View<T, Shared, impl Descriptor<2, Index = I32> + use<T>> {
        let slab = Slab { rows: SIDE, bytes: size_of::<T>(), along_depth: true };
        let first = slab.place(self.seat).offset.0 as u32 * slab.bytes as u32;
        let pieces = crate::layout::Pitched(self.down * SIDE).contiguous::<1>();
        View::new((address + first + (nth * slab.size()) as u32).into(), pieces)
    }
}
