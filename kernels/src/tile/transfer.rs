//! Moving a tile between registers and memory. Every view and shared tile does it through this.

use super::{Distribution, Tile};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::element::{Element, pack, unpack};
use crate::instance::Extent;

/// How the runs of neighbours that a thread holds lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Runs {
    /// Each is consecutive, aligned, and wholly in or out of bounds.
    Vectors,
    /// Each is one element, repeated.
    Repeats,
    /// In any way.
    Scattered,
}

/// Where the elements that one thread holds are in memory.
pub(crate) struct Places<F> {
    pub space: Space,
    pub runs: Runs,
    /// The address at the thread's `i`th row and `j`th column, and whether that is in bounds.
    pub at: F,
}

impl<F: Fn(usize, usize) -> (u64, bool)> Places<F> {
    #[inline]
    fn access(&self, [i, j]: [usize; 2], bytes: usize, is_wanted: bool) -> Access {
        let (address, is_inside) = (self.at)(i, j);
        Access { space: self.space, address, bytes, wanted: is_inside & is_wanted }
    }
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// The elements in one access. Only one axis of a distribution has runs.
    pub(super) const VECTOR: usize = {
        let (run, most) = (D::RUNS[0] * D::RUNS[1], WIDEST_ACCESS / size_of::<T>());
        if run < most { run } else { most }
    };
    const ELEMENTS: usize = D::OwnRows::LENGTH * D::OwnColumns::LENGTH;

    /// The row and the column of a thread's `nth` element, in an order that keeps its runs together.
    #[inline]
    fn nth_register(nth: usize) -> [usize; 2] {
        let (rows, columns) = (D::OwnRows::LENGTH, D::OwnColumns::LENGTH);
        if D::RUNS[0] > 1 { [nth % rows, nth / rows] } else { [nth / columns, nth % columns] }
    }

    /// Loads a tile, with `fill` for what is out of bounds.
    ///
    /// # Safety
    /// Each place that is in bounds can be read, and the runs are as it says.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn read(
        distribution: D,
        places: &Places<impl Fn(usize, usize) -> (u64, bool)>,
        fill: T,
    ) -> Self {
        let (gpu, size) = (distribution.block().gpu, size_of::<T>());
        let fills = pack(&[fill; WIDEST_ACCESS][..Self::VECTOR]);
        // Both branches leave packed words and use none, so that the next loads need not wait.
        let mut loaded = Tile::<Words, D>::from_registers(distribution, |_, _| [0; 4]).values;
        if places.runs == Runs::Vectors || Self::VECTOR == 1 {
            for vector in 0..Self::ELEMENTS / Self::VECTOR {
                let at @ [i, j] = Self::nth_register(vector * Self::VECTOR);
                let access = places.access(at, Self::VECTOR * size, true);
                // SAFETY: by the caller.
                loaded[i][j] = unsafe { gpu.load_or(access, fills) };
            }
        } else {
            for vector in 0..Self::ELEMENTS / Self::VECTOR {
                let mut values = [fill; WIDEST_ACCESS];
                for nth in 0..Self::VECTOR {
                    if nth > 0 && places.runs == Runs::Repeats {
                        values[nth] = values[0];
                        continue;
                    }
                    let access =
                        places.access(Self::nth_register(vector * Self::VECTOR + nth), size, true);
                    // SAFETY: by the caller.
                    unpack(unsafe { gpu.load_or(access, pack(&[fill])) }, &mut values[nth..=nth]);
                }
                let [i, j] = Self::nth_register(vector * Self::VECTOR);
                loaded[i][j] = pack(&values[..Self::VECTOR]);
            }
        }
        let mut tile = Self::splat(distribution, fill);
        for vector in 0..Self::ELEMENTS / Self::VECTOR {
            let ([i, j], mut values) =
                (Self::nth_register(vector * Self::VECTOR), [fill; WIDEST_ACCESS]);
            unpack(loaded[i][j], &mut values[..Self::VECTOR]);
            for nth in 0..Self::VECTOR {
                let [i, j] = Self::nth_register(vector * Self::VECTOR + nth);
                tile.values[i][j] = values[nth];
            }
        }
        tile
    }

    /// Starts bringing a tile whose runs are vectors into the L2.
    #[inline]
    pub(super) fn prefetch(distribution: D, places: &Places<impl Fn(usize, usize) -> (u64, bool)>) {
        for vector in 0..Self::ELEMENTS / Self::VECTOR {
            let access = places.access(Self::nth_register(vector * Self::VECTOR), 1, true);
            distribution.block().gpu.prefetch_l2(access);
        }
    }

    /// Stores what is in bounds. Of threads that hold the same elements, only the first does.
    ///
    /// # Safety
    /// Each place that is in bounds can be written, and the runs are as it says.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn write(self, places: &Places<impl Fn(usize, usize) -> (u64, bool)>) {
        // SAFETY: by the caller.
        unsafe {
            if places.runs == Runs::Vectors || Self::VECTOR == 1 {
                self.write_in::<true>(places);
            } else {
                self.write_in::<false>(places);
            }
        }
    }

    #[inline]
    #[track_caller]
    unsafe fn write_in<const VECTORS: bool>(
        self,
        places: &Places<impl Fn(usize, usize) -> (u64, bool)>,
    ) {
        let (gpu, is_first) = (self.distribution.block().gpu, self.distribution.is_first_copy());
        let width = if VECTORS { Self::VECTOR } else { 1 };
        for vector in 0..Self::ELEMENTS / width {
            let mut values = [T::zero(); WIDEST_ACCESS];
            for nth in 0..width {
                let [i, j] = Self::nth_register(vector * width + nth);
                values[nth] = self.values[i][j];
            }
            let access =
                places.access(Self::nth_register(vector * width), width * size_of::<T>(), is_first);
            // SAFETY: by the caller.
            unsafe { gpu.store(access, pack(&values[..width])) };
        }
    }
}
