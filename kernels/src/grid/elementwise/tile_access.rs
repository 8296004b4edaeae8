//! Loads and stores of a thread's own tile, in tensors of any strides.

use core::array::from_fn;
use core::marker::PhantomData;

use super::thread_tile::ThreadTile;
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::element::{Element, pack, unpack};
use crate::grid::rows::chunks::Ahead;
use crate::instance::Extent;
use crate::layout::{Axes, Descriptor, Divisor, Index, Place};
use crate::tile::{Distribution, PerColumn, Tensor, Tile};

/// How the runs of a thread's tile lie in a tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Spacing {
    /// As `Vectors`, and the matrix is one row, whose column is the offset.
    Dense,
    /// Each is consecutive and aligned.
    Vectors,
    /// Each is one element, repeated.
    Repeats,
    /// In any way.
    Scattered,
}

/// An operand.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Spaced<I> {
    /// Its elements.
    pub tensor: Tensor<I>,
    /// How its runs lie.
    pub spacing: Spacing,
    /// The length of the fastest axis along them.
    pub period: Divisor<I>,
}

impl<'a, I: Index, D: Distribution> ThreadTile<'a, I, D> {
    /// The axis that its runs are along.
    const ALONG: usize = (D::RUNS[0] == 1) as usize;

    /// Loads it from an operand, with zeros past the end.
    #[inline]
    #[track_caller]
    pub fn load<T: Element>(&self, operand: &Spaced<I>) -> Tile<T, D> {
        Self::unpacked(self.load_packed::<T>(operand))
    }

    /// The same, with each vector's words in the place of its first element.
    #[inline]
    #[track_caller]
    pub fn load_packed<T: Element>(&self, operand: &Spaced<I>) -> Tile<Words, D> {
        let Spaced { tensor, spacing, .. } = operand;
        let (memory, width) = (self.memory::<T>(tensor), Self::width::<T>());
        // Each branch leaves packed words and uses none, so that the next loads need not wait.
        if self.is_dense(*spacing) {
            self.by_vectors::<T>(|_, j| memory.read(self.dense_place(j), width, T::zero()))
        } else if self.takes_vectors(*spacing) {
            let at = self.places(tensor);
            self.by_vectors::<T>(|i, j| memory.read(at(i, j), width, T::zero()))
        } else if *spacing == Spacing::Repeats {
            let at = self.places(tensor);
            let head = |i: usize, j: usize| at(i - i % D::RUNS[0], j - j % D::RUNS[1]);
            self.by_vectors::<T>(|i, j| pack(&[memory.get(head(i, j)); WIDEST_ACCESS][..width]))
        } else if tensor.axes[Self::ALONG].fastest().0 == I::ZERO
            && operand.period.get() >= I::count(width)
        {
            // It is broadcast along its fastest axis, so a vector has two values at most.
            self.by_vectors::<T>(|i, j| {
                let (at, left) =
                    (self.scattered(operand, [i, j], width), self.left(operand, [i, j]));
                let [first, last] = [0, width - 1].map(|nth| memory.get(at(nth)));
                let is_first = |row, column| I::count(row - i + column - j) < left;
                Self::packed(i, j, |row, column| if is_first(row, column) { first } else { last })
            })
        } else {
            self.by_vectors::<T>(|i, j| {
                let at = self.scattered(operand, [i, j], width);
                Self::packed(i, j, |row, column| memory.get(at(row - i + column - j)))
            })
        }
    }

    /// Stores the part of `tile` that is in the matrix.
    #[inline]
    #[track_caller]
    pub fn store<T: Element>(&self, operand: &Spaced<I>, tile: Tile<T, D>) {
        let Spaced { tensor, spacing, .. } = operand;
        if self.is_dense(*spacing) {
            return self.write_vectors(tensor, |_, j| self.dense_place(j), tile);
        } else if self.takes_vectors(*spacing) {
            return self.store_vectors(tensor, tile);
        }
        self.by_vectors::<T>(|i, j| {
            let at = self.scattered(operand, [i, j], Self::width::<T>());
            for nth in 0..Self::width::<T>() {
                let value = if Self::ALONG == 0 {
                    tile.register(i + nth, j)
                } else {
                    tile.register(i, j + nth)
                };
                self.memory::<T>(tensor).write(at(nth), 1, pack(&[value]));
            }
            [0; 4]
        });
    }

    /// The same, in a tensor whose runs are all whole vectors.
    #[inline]
    #[track_caller]
    pub fn store_vectors<T: Element>(&self, tensor: &Tensor<I>, tile: Tile<T, D>) {
        self.write_vectors(tensor, self.places(tensor), tile);
    }

    /// Brings part of a tensor into the L2, for a block that starts later.
    #[inline]
    pub fn prefetch(&self, tensor: &Tensor<I>, Ahead { start, step, blocks }: Ahead) {
        let gpu = self.distribution.block().gpu;
        let number = self.all.blocks.number(gpu).get();
        if gpu.thread() == 0 && number < blocks.into() {
            let address = tensor.address.wrapping_add_signed(start + number * i64::from(step));
            let address = address & !(WIDEST_ACCESS as u64 - 1);
            gpu.prefetch_l2_bulk(Access {
                space: Space::Input,
                address,
                bytes: step as usize,
                wanted: true,
            });
        }
    }

    /// A tensor whose columns the kernel moves, as an index or a window does. With `cross_vector`, its rows
    /// are whole vectors.
    #[inline]
    pub fn source<'t>(&'t self, tensor: &'t Tensor<I>) -> Source<'t, I, D> {
        // What is past the end repeats the last, so that a load needs no test of these bounds.
        let last = |axis: usize, run: usize| self.all.lengths[axis] - I::count(run);
        let row = |i| self.position(0, i).min(last(0, D::RUNS[0]));
        let columns = offsets::<_, D::OwnColumns>(&tensor.axes[1], 1, |j| {
            self.position(1, j).min(last(1, 1))
        });
        let rows = offsets::<_, D::OwnRows>(&tensor.axes[0], D::RUNS[0], row);
        Source { tile: self, tensor, rows, columns: self.per_column(|j| columns[j]) }
    }

    /// The elements in one access.
    const fn width<T>() -> usize {
        let (run, most) = (D::RUNS[Self::ALONG], WIDEST_ACCESS / size_of::<T>());
        if run < most { run } else { most }
    }

    /// The matrix may end within a run, which then goes by elements.
    #[inline]
    fn takes_vectors(&self, spacing: Spacing) -> bool {
        let (run, own) = (D::RUNS[Self::ALONG], [D::OwnRows::LENGTH, D::OwnColumns::LENGTH]);
        let is_whole = self.all.lengths[Self::ALONG].get() as usize & (run - 1) == 0
            || self.has(Self::ALONG, own[Self::ALONG] - 1);
        run == 1 || (matches!(spacing, Spacing::Dense | Spacing::Vectors) && is_whole)
    }

    /// Whether a whole tile of a dense operand needs no index arithmetic.
    #[inline]
    fn is_dense(&self, spacing: Spacing) -> bool {
        let has_vectors = D::OwnRows::LENGTH == 1 && D::RUNS[1] > 1;
        has_vectors
            && (spacing == Spacing::Dense) & self.has(0, 0) & self.has(1, D::OwnColumns::LENGTH - 1)
    }

    #[inline]
    fn dense_place(&self, column: usize) -> Place<I> {
        Place { offset: self.position(1, column), inside: true }
    }

    /// Where each element is in `tensor`, if its runs are consecutive.
    #[inline]
    fn places(&self, tensor: &Tensor<I>) -> impl Fn(usize, usize) -> Place<I> {
        let rows = offsets::<_, D::OwnRows>(&tensor.axes[0], D::RUNS[0], |i| self.position(0, i));
        let columns =
            offsets::<_, D::OwnColumns>(&tensor.axes[1], D::RUNS[1], |j| self.position(1, j));
        move |i, j| Place { offset: rows[i] + columns[j], inside: self.has(0, i) & self.has(1, j) }
    }

    /// Where `width` elements of a run are, from `first` on. One run at a time takes few registers.
    #[inline]
    fn scattered(
        &self,
        operand @ Spaced { tensor, period, .. }: &Spaced<I>,
        first: [usize; 2],
        width: usize,
    ) -> impl Fn(usize) -> Place<I> {
        let (along, across) = (Self::ALONG, 1 - Self::ALONG);
        let (axes, start) = (&tensor.axes[along], self.position(along, first[along]));
        let mut offsets = [I::ZERO; WIDEST_ACCESS];
        if period.get() >= I::count(width) {
            // The fastest axis ends at most once, so each element is a few steps from the first or the last.
            let (mut ends, stride) = ([I::ZERO; 2], axes.fastest().0);
            axes.offsets(&mut [start, start + I::count(width - 1)], &mut ends);
            let (left, second) =
                (self.left(operand, first), ends[1] - I::count(width - 1) * stride);
            for nth in 0..width {
                offsets[nth] =
                    I::count(nth) * stride + if I::count(nth) < left { ends[0] } else { second };
            }
        } else {
            let mut positions: [I; WIDEST_ACCESS] = from_fn(|nth| start + I::count(nth));
            axes.offsets(&mut positions[..width], &mut offsets[..width]);
        }
        let run = tensor.axes[across].place([self.position(across, first[across])]);
        let inside = if run.inside { self.all.lengths[along] - start } else { I::ZERO };
        move |nth| Place { offset: run.offset + offsets[nth], inside: I::count(nth) < inside }
    }

    /// The elements of a run, from `first` on, before the operand's fastest axis ends.
    #[inline]
    fn left(&self, Spaced { period, .. }: &Spaced<I>, first: [usize; 2]) -> I {
        period.get() - period.divide(self.position(Self::ALONG, first[Self::ALONG])).1
    }

    #[inline]
    fn memory<T>(&self, tensor: &Tensor<I>) -> Memory<T, impl Gpu + use<'a, T, I, D>> {
        Memory { gpu: self.distribution.block().gpu, address: tensor.address, element: PhantomData }
    }

    /// What `read` gives for the first element of each vector.
    #[inline]
    fn by_vectors<T>(&self, read: impl Fn(usize, usize) -> Words) -> Tile<Words, D> {
        let is_first = |i, j| [i, j][Self::ALONG] % Self::width::<T>() == 0;
        Tile::from_registers(
            self.distribution,
            |i, j| if is_first(i, j) { read(i, j) } else { [0; 4] },
        )
    }

    /// The vector that starts at row `i` and column `j`.
    #[inline]
    fn packed<T: Element>(i: usize, j: usize, element: impl Fn(usize, usize) -> T) -> Words {
        let mut values = [T::zero(); WIDEST_ACCESS];
        for nth in 0..Self::width::<T>() {
            values[nth] = if Self::ALONG == 0 { element(i + nth, j) } else { element(i, j + nth) };
        }
        pack(&values[..Self::width::<T>()])
    }

    /// The elements of what `load_packed` gives.
    #[inline]
    pub fn unpacked<T: Element>(words: Tile<Words, D>) -> Tile<T, D> {
        words.map_registers(|i, j| {
            let (nth, per_word) = ([i, j][Self::ALONG] % Self::width::<T>(), 4 / size_of::<T>());
            let all = if Self::ALONG == 0 {
                words.register(i - nth, j)
            } else {
                words.register(i, j - nth)
            };
            let word = |nth: usize| u64::from(all[nth]);
            match per_word {
                0 => T::from_bits(word(2 * nth + 1) << 32 | word(2 * nth)),
                _ => T::from_bits(word(nth / per_word) >> (nth % per_word * 8 * size_of::<T>())),
            }
        })
    }

    #[inline]
    #[track_caller]
    fn write_vectors<T: Element>(
        &self,
        tensor: &Tensor<I>,
        at: impl Fn(usize, usize) -> Place<I>,
        tile: Tile<T, D>,
    ) {
        self.by_vectors::<T>(|i, j| {
            let words = Self::packed(i, j, |i, j| tile.register(i, j));
            self.memory::<T>(tensor).write(at(i, j), Self::width::<T>(), words);
            words
        });
    }
}

/// See [`ThreadTile::source`].
pub(crate) struct Source<'t, I: Index, D: Distribution> {
    tile: &'t ThreadTile<'t, I, D>,
    tensor: &'t Tensor<I>,
    rows: <D::OwnRows as Extent>::Array<I>,
    columns: Tile<I, PerColumn<D>>,
}

impl<I: Index, D: Distribution> Source<'_, I, D> {
    /// The tile with each column `moved` that far. One that is not inside reads as `fill`.
    #[inline]
    #[track_caller]
    pub fn load<T: Element>(&self, moved: Tile<Place<I>, PerColumn<D>>, fill: T) -> Tile<T, D> {
        let read = |i: usize, j: usize, width| {
            let Place { offset, inside } = moved.register(0, j);
            let offset = self.rows[i] + (offset + self.columns.register(0, j));
            self.tile.memory::<T>(self.tensor).read(Place { offset, inside }, width, fill)
        };
        if const { D::RUNS[0] > 1 } {
            let width = ThreadTile::<I, D>::width::<T>();
            ThreadTile::<I, D>::unpacked(self.tile.by_vectors::<T>(|i, j| read(i, j, width)))
        } else {
            self.tile.splat(()).map_registers(|i, j| first(read(i, j, 1)))
        }
    }

    /// Stores the columns that are inside, each `moved` that far. Those of a vector move together.
    #[inline]
    #[track_caller]
    pub fn store<T: Element>(&self, moved: Tile<Place<I>, PerColumn<D>>, tile: Tile<T, D>) {
        let at = |i: usize, j: usize| {
            let Place { offset, inside } = moved.register(0, j);
            let inside = inside & self.tile.has(0, i) & self.tile.has(1, j);
            Place { offset: self.rows[i] + self.columns.register(0, j) + offset, inside }
        };
        self.tile.write_vectors(self.tensor, at, tile);
    }
}

/// The offsets of some positions, of which each `run` is consecutive.
#[inline]
fn offsets<I: Index, Own: Extent>(
    axes: &Axes<I>,
    run: usize,
    position: impl Fn(usize) -> I,
) -> Own::Array<I> {
    let mut positions = Own::array(|nth| position(nth * run));
    let mut offsets = positions;
    axes.offsets(&mut positions.as_mut()[..Own::LENGTH / run], offsets.as_mut());
    Own::array(|nth| offsets[nth / run] + I::count(nth % run))
}

#[inline]
fn first<T: Element>(words: Words) -> T {
    let mut element = [T::zero()];
    unpack(words, &mut element);
    element[0]
}

/// Elements of `T` in global memory.
struct Memory<T, G> {
    gpu: G,
    address: u64,
    element: PhantomData<T>,
}

impl<T: Element, G: Gpu> Memory<T, G> {
    #[inline]
    fn access(&self, at: Place<impl Index>, width: usize) -> Access {
        let address =
            self.address.wrapping_add_signed(at.offset.get().wrapping_mul(size_of::<T>() as i64));
        Access { space: Space::Output, address, bytes: width * size_of::<T>(), wanted: at.inside }
    }

    #[inline]
    #[track_caller]
    fn read(&self, at: Place<impl Index>, width: usize, fill: T) -> Words {
        let fills = [fill; WIDEST_ACCESS];
        // SAFETY: the launch vouches for each place that is inside, and for its vectors.
        unsafe { self.gpu.load_or(self.access(at, width), pack(&fills[..width])) }
    }

    #[inline]
    #[track_caller]
    fn get(&self, at: Place<impl Index>) -> T {
        first(self.read(at, 1, T::zero()))
    }

    #[inline]
    #[track_caller]
    fn write(&self, at: Place<impl Index>, width: usize, words: Words) {
        // SAFETY: as in `read`.
        unsafe { self.gpu.store(self.access(at, width), words) }
    }
}
