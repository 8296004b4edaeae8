//! From floats to fp8 or i8, with a scale for each segment of a row, or one for them all.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::collective::{reduce, scratch_bytes};
use crate::element::{Conversion, DType, Float, cast, f8e4m3, f8e5m2};
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, Radix, Strided};
use crate::math::{abs, max, round};
use crate::view::{Awaited, Destination, Output, Source, View};

tiling! {
    /// A team of a block's threads reads a segment twice: for its largest magnitude, and then from the cache to convert it.
    pub struct Tiling {
        /// The elements of each access.
        vector: usize = 1,
    }
}

/// Those of a block.
pub const THREADS: usize = 256;

impl Tiling {
    /// A thread's registers for its input.
    pub const fn registers(&self) -> usize {
        self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.vector, 1 | 2 | 4 | 8), "a vector is not 1, 2, 4 or 8 elements");
    }
}

/// What a launch does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
#[doc(hidden)]
pub enum Pass {
    /// It gives each segment a scale of its own.
    Whole,
    /// For one scale: each block writes the largest magnitude of its segments.
    Measure,
    /// And then each finds the largest of those, and converts.
    Convert,
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    pub pass: Pass,
    /// Those of the launch, which take the segments in turn.
    pub blocks: u32,
    /// The threads of a segment, as a power of two.
    pub team: u32,
    /// The rows, and the segments of each.
    pub segments: Radix<I, 2>,
    pub length: I,
    pub x: View<T, Awaited, Strided<I, 2>>,
    /// One that is left out is empty.
    pub y: View<u8, Output, Strided<I, 2>>,
    pub scales: View<f32, Output, Strided<I, 2>>,
    /// One for each block.
    pub maxima: View<f32, Output, Strided<I32, 1>>,
    /// That of `y`, and its largest value.
    pub dtype: DType,
    pub limit: f32,
}

/// The kernel for an input of `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = THREADS;
    const SHARED_BYTES: usize = scratch_bytes(THREADS);
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (team, block) = (args.team % 32, gpu.block()[0]);
        let across = |threads: u32, largest: f32| {
            let mut values = [largest];
            reduce(gpu, THREADS, &mut values, threads - 1, &max);
            values[0]
        };
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        let mut largest = 0.0;
        if args.pass == Pass::Convert {
            for first in I32::of(args.blocks.into()).steps_of(THREADS) {
                let mut own = [0.0];
                args.maxima.read(gpu, [first + I32::of(gpu.thread().into())], &mut own);
                largest = max(largest, own[0]);
            }
            largest = across(THREADS as u32, largest);
        }

        let teams = i64::from(THREADS as u32 >> team);
        let mut first = C::Index::of(i64::from(block) * teams);
        while first < args.segments.total() {
            let segment = args.segments.split(first + Index::of((gpu.thread() >> team).into()));
            if args.pass != Pass::Convert {
                Self::each_vector(gpu, args, segment, |_, values| {
                    largest =
                        (0..values.len()).fold(largest, |largest, i| max(largest, abs(values[i])));
                });
            }
            match args.pass {
                Pass::Whole => Self::convert(
                    gpu,
                    args,
                    segment,
                    across(1 << team, core::mem::take(&mut largest)),
                ),
                Pass::Convert => Self::convert(gpu, args, segment, largest),
                Pass::Measure => {}
            }
            first = first + Index::of(i64::from(args.blocks) * teams);
        }

        if args.pass == Pass::Measure {
            largest = across(THREADS as u32, largest);
            if gpu.thread() == 0 {
                args.maxima.write(gpu, [I32::of(block.into())], &[largest]);
            }
        }
    }
}

impl<T: Float, C: Tiled<Tiling>> Instance<T, C> {
    /// Calls `work` with the place and the values of each of this thread's vectors of a segment.
    #[inline]
    fn each_vector(
        gpu: impl Gpu,
        args: &Args<T, C::Index>,
        [row, segment]: [C::Index; 2],
        mut work: impl FnMut([C::Index; 2], &mut [f32]),
    ) {
        let (vector, threads) = (C::TILING.vector, 1 << (args.team % 32));
        let x = args.x.map(|all| (*all).contiguous::<1>());
        let mut past = C::Index::count((gpu.thread() as usize & (threads - 1)) * vector);
        while past < args.length {
            let (at, mut elements) = ([row, segment * args.length + past], [T::zero(); 8]);
            x.read(gpu, at, &mut elements[..vector]);
            work(at, &mut elements.map(cast)[..vector]);
            past = past + Index::count(threads * vector);
        }
    }

    /// Writes a segment and its scale. That is at least the least normal f32, so that its reciprocal is finite.
    #[inline]
    fn convert(gpu: impl Gpu, args: &Args<T, C::Index>, segment: [C::Index; 2], largest: f32) {
        let scale = max(largest / args.limit, f32::MIN_POSITIVE);
        if gpu.thread() & ((1 << (args.team % 32)) - 1) == 0 {
            args.scales.write(gpu, segment, &[scale]);
        }
        let (factor, y) = (1.0 / scale, args.y.map(|all| (*all).contiguous::<1>()));
        Self::each_vector(gpu, args, segment, |at, values| {
            (0..values.len()).for_each(|i| values[i] *= factor);
            match args.dtype {
                DType::F8E4M3 => {
                    y.cast::<f8e4m3>().converting(Conversion::DEFAULT).write(gpu, at, values)
                }
                DType::F8E5M2 => {
                    y.cast::<f8e5m2>().converting(Conversion::DEFAULT).write(gpu, at, values)
                }
                _ => {
                    (0..values.len()).for_each(|i| values[i] = round(values[i]));
                    y.cast::<i8>().converting(Conversion::DEFAULT).write(gpu, at, values);
                }
            }
        });
    }
}
