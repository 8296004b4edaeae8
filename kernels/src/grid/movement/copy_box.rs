//! Any permutation, whatever its lengths and alignment.
//!
//! The host picks a box of the tensor that is a few long runs in the source and, cut another way, a
//! few long runs in the destination. A block reads the one set into shared memory and writes the
//! other, with each run's threads shifted so that their stores cover whole sectors.

use core::marker::PhantomData;

use crate::arch::{Gpu, SECTOR_BYTES};
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Divisor, Index, Place, Run, Scrambled};
use crate::thread::{self, Registers, Walk};
use crate::view::{Input, Output, Shared, Source, View};

/// The elements of one run that a thread reads after finding the run once.
pub const READS: usize = 4;

tiling! {
    /// A block's capacity.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Groups of [`READS`] elements that a thread reads at once.
        slots: usize = 4,
        /// Elements in each write.
        vector: usize = 4,
    }
}

impl Tiling {
    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.slots * READS
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.registers()]);
        let elements = self.threads * self.registers();
        assert!(elements.is_multiple_of(128), "a scrambled tile needs whole rows of banks");
    }
}

/// One side's cut of the boxes into runs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Runs<I> {
    /// From the first coordinate of a box to its offset.
    pub boxes: Axes<I>,
    /// The offsets between boxes along the other two, which are the axes that a box splits.
    pub splits: [I; 2],
    /// From a run's number to its offset in the box.
    pub starts: Axes<I>,
    /// Between the elements of a run.
    pub stride: I,
    /// The number and length of the runs: in a whole box, and in the last along either split or
    /// both.
    pub sizes: [[I; 2]; 4],
    /// The threads that share a run.
    pub sharers: Divisor<I>,
}

impl<I: Index> Runs<I> {
    /// The runs of the box `at`, by number. Those past the last are empty.
    #[inline]
    fn of_box(&self, at: [I; 3], edge: usize) -> impl Fn(I) -> Run<I> {
        let corner = self.boxes.place([at[0]]);
        let start = corner.offset + at[1] * self.splits[0] + at[2] * self.splits[1];
        let [count, length] = self.sizes[edge % 4];
        move |run| {
            let first = Place { offset: start, ..corner } + self.starts.place([run]);
            Run::new(first.only_if(run < count), self.stride, length)
        }
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// What is read. Shared memory holds its runs end to end.
    pub source: View<S, Input, Runs<I>>,
    /// What is written.
    pub destination: View<D, Output, Runs<I>>,
    /// From a destination run's number, and from a position in it, to shared memory.
    pub staged: [Axes<I>; 2],
    /// The boxes.
    pub tiles: Tiles<I, 3>,
    /// The last box along each split.
    pub last: [I; 2],
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = C::TILING.threads * C::TILING.registers() * size_of::<S>();

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let at = args.tiles.origin(gpu, [1; 3]);
        let edge = usize::from(at[1] == args.last[0]) + 2 * usize::from(at[2] == args.last[1]);
        Self::stage(gpu, args, at, edge);
        gpu.barrier();
        Self::drain(gpu, args, at, edge);
    }
}

impl<S: Element, D: Element, C: Tiled<Tiling>> Instance<S, D, C> {
    #[inline]
    fn shared<P: Copy>(part: P) -> View<S, Shared, Scrambled<P>> {
        View::new(0, Scrambled { inner: part, bytes: size_of::<S>() })
    }

    /// Reads the box into shared memory. A thread's elements of a run are spread along it, so that
    /// neighbouring threads read neighbouring elements.
    #[inline]
    fn stage(gpu: impl Gpu, args: &Args<S, D, C::Index>, at: [C::Index; 3], edge: usize) {
        let runs = args.source.descriptor();
        let (run_of, spread) = (runs.of_box(at, edge), [[runs.sharers.get()]]);
        let share = |slot: usize| {
            let number = Index::count(gpu.thread() as usize + slot * C::TILING.threads);
            let (run, first) = runs.sharers.divide(number);
            (run, first, run_of(run))
        };
        let (origin, walk) = ([Index::ZERO], Walk::rows(1));
        let mut registers = C::Registers::<S>::zeros();
        for slot in 0..C::TILING.slots {
            let (_, first, run) = share(slot);
            let part = args.source.map(|_| run.embed([first], spread));
            thread::load(
                gpu,
                &part,
                origin,
                [READS],
                walk,
                &mut registers.as_mut()[slot * READS..],
            );
        }
        for slot in 0..C::TILING.slots {
            let (number, first, Run { length, .. }) = share(slot);
            let run = Run { start: number * runs.sizes[0][1], stride: Index::ONE, length };
            let part = Self::shared(run.embed([first], spread));
            thread::store(gpu, &part, origin, [READS], walk, &registers.as_ref()[slot * READS..]);
        }
    }

    /// Writes the box out in aligned vectors, and element by element at the ends of a run.
    #[inline]
    fn drain(gpu: impl Gpu, args: &Args<S, D, C::Index>, at: [C::Index; 3], edge: usize) {
        let Tiling { threads, vector, .. } = C::TILING;
        let runs = args.destination.descriptor();
        let (run_of, thread) = (runs.of_box(at, edge), Index::count(gpu.thread() as usize));
        for slot in (runs.sizes[edge % 4][0] * runs.sharers.get() - thread).steps_of(threads) {
            let (number, sharer) = runs.sharers.divide(slot + thread);
            let run = Run { stride: Index::ONE, ..run_of(number) };
            let output = args.destination.map(|_| run);
            let first =
                sharer * Index::count(vector) - output.past_boundary([Index::ZERO], SECTOR_BYTES);

            let (mut values, start) = (C::Registers::<S>::zeros(), args.staged[0].place([number]));
            for i in 0..vector {
                let position = [first + Index::count(i)];
                let place =
                    (start + args.staged[1].place(position)).only_if(run.place(position).inside);
                Self::shared(place).read(gpu, [], &mut values.as_mut()[i..=i]);
            }
            thread::store_in_run(gpu, &output, first, &values.as_ref()[..vector], args.conversion);
        }
    }
}
