//! From GGUF's blocks to floats, for all of the rows or for those that a list names.

use core::array::from_fn;
use core::hint::cold_path;
use core::marker::PhantomData;

use super::block_format::BlockFormat;
use super::block_layouts::{BlockLayout, Bytes, with_layout};
use crate::arch::{Gpu, Space, WIDEST_ACCESS};
use crate::element::{Conversion, Float};
use crate::grid::Tiles;
use crate::grid::indexing::index_list::Report;
use crate::grid::indexing::index_table::IndexTable;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, I64, Index, Strided};
use crate::view::{Destination, Output, View};

tiling! {
    /// A thread writes two vectors of a row.
    pub struct Tiling {
        /// Those of a block.
        threads: usize = 256,
    }
}

/// The vectors of a thread.
pub const VECTORS: usize = 2;

impl Tiling {
    /// A thread's registers for its output.
    pub const fn registers(&self) -> usize {
        4 * VECTORS
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(self.threads.is_power_of_two(), "the threads are not a power of two");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T> {
    /// Of the output.
    pub tiles: Tiles<I32, 3>,
    /// The threads along a row, as a power of two.
    pub across: u32,
    pub format: BlockFormat,
    /// The blocks, which have their format's alignment: the first one's address, the bytes from one matrix and from one row to
    /// the next, and the rows of a matrix.
    pub address: u64,
    pub strides: [i64; 2],
    pub rows: i64,
    /// If they are given, the row that each of the output's is from.
    pub indices: IndexTable,
    pub report: Report,
    /// `[matrix, row, column]`.
    pub output: View<T, Output, Strided<I64, 3>>,
    /// Whether its rows are aligned vectors.
    pub has_vectors: bool,
}

/// The kernel for an output of `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Args<T>) {
        if const { size_of::<T>() == 2 } {
            Self::convert::<2>(gpu, args)
        } else {
            Self::convert::<1>(gpu, args)
        }
    }
}

impl<T: Float, C: Tiled<Tiling>> Instance<T, C> {
    const VECTOR: usize = WIDEST_ACCESS / size_of::<T>();

    /// For vectors of `4 * W` weights.
    #[inline]
    fn convert<const W: usize>(gpu: impl Gpu, args: &Args<T>) {
        let Some([matrix, down, across]) =
            args.tiles.get(args.tiles.number(gpu)).map(|at| at.map(|at| at.0 as u32))
        else {
            return;
        };
        let (shift, [_, rows, columns]) =
            (args.across % 32, args.output.descriptor().lengths.map(|length| length.0 as u32));
        let row = down * (Self::THREADS as u32 >> shift) + (gpu.thread() >> shift);
        let first = ((across * VECTORS as u32) << shift) + (gpu.thread() & ((1 << shift) - 1));
        let own: [u32; VECTORS] =
            from_fn(|nth| (first + ((nth as u32) << shift)) * Self::VECTOR as u32);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        if row >= rows || own[0] >= columns {
            return;
        }

        let source = if args.indices.is_given() {
            args.indices.read(gpu, row as i32, 0)
        } else {
            row.into()
        };
        let mut values = [[0.0; 8]; VECTORS];
        if (source as u64) < args.rows as u64 {
            let address = args.address.wrapping_add_signed(
                i64::from(matrix) * args.strides[0] + source * args.strides[1],
            );
            let bytes = Bytes::new(gpu, Space::Output, address);
            let inside = own.map(|k| if k < columns { k } else { 0 });
            let quants = with_layout!(args.format, |L| inside.map(|k| L::in_row::<W>(bytes, k)));
            values = quants.map(|quants| from_fn(|i| quants.value(i % Self::VECTOR)));
        } else if args.report.address != 0 {
            cold_path();
            args.report.send(gpu, source, args.rows);
        }

        for nth in 0..VECTORS {
            let corner = [matrix, row, own[nth]].map(|at| I64::of(at.into()));
            let output = args
                .output
                .map(|all| (*all).starting_at(corner).contiguous::<2>())
                .converting(Conversion::DEFAULT);
            let (values, at) =
                (&values[nth][..Self::VECTOR], |column| [0, 0, column].map(I64::count));
            match args.has_vectors {
                true => output.write(gpu, at(0), values),
                false => (0..Self::VECTOR).for_each(|i| output.write(gpu, at(i), &values[i..=i])),
            }
        }
    }
}
