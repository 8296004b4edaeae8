//! Copying an operand that a kernel cannot load to the workspace, in rows that it can.
//!
//! A product whose copies do not fit is cut into pieces, which use the workspace in turn.

use std::array::from_fn;
use std::mem::replace;

use tilekit_kernels::arch::WIDEST_ACCESS;

use super::product::{BatchedMatrix, CACHE_LINE, Product};
use crate::base::{DType, TensorDesc};
use crate::ops::cost::tiles;
use crate::ops::epilogue::{EpilogueScalars, Placement};
use crate::ops::im2col::Im2Col;
use crate::ops::window::Window;
use crate::plan::search::INDEX_32_LIMIT;
use crate::plan::{Context, Launch, Place, Refusal};

const MOST_PIECES: usize = 64;
/// What a copy adds on an H100: once, and for each byte that it writes, much of which stays in L2.
const LAUNCH_MICROSECONDS: f64 = 4.2;
const BYTES_PER_MICROSECOND: f64 = 1.7e6;

/// An axis along which a product is cut into pieces.
#[derive(Clone, Copy)]
enum Cut {
    Batch(usize),
    /// The rows of A (0) or B (1).
    Rows(usize),
}

impl Cut {
    const ALL: [Self; 5] =
        [Self::Batch(0), Self::Batch(1), Self::Batch(2), Self::Rows(0), Self::Rows(1)];

    fn total(self, product: &Product) -> i64 {
        match self {
            Self::Batch(axis) => product.batch[axis],
            Self::Rows(ab) => product.rows()[ab],
        }
    }

    /// The length of each of about `count` pieces. Rows are cut between the largest tiles.
    fn length(self, product: &Product, count: usize) -> usize {
        let length = tiles(self.total(product), count) as usize;
        if matches!(self, Self::Rows(_)) { length.next_multiple_of(256) } else { length }
    }

    /// Up to `length` of `product`, from `start` on.
    fn piece(self, mut product: Product, start: i64, length: usize) -> Product {
        let length = (self.total(&product) - start).min(length as i64);
        let results = product.addends.iter_mut().flatten().chain([&mut product.output]);
        match self {
            Self::Batch(axis) => {
                product.batch[axis] = length;
                for matrix in results.chain(&mut product.operands) {
                    matrix.placement.advance(start * matrix.batch_strides[axis]);
                }
            }
            Self::Rows(ab) => {
                let matrices = results.map(|matrix| (matrix, ab));
                for (matrix, axis) in matrices.chain([(&mut product.operands[ab], 0)]) {
                    matrix.lengths[axis] = length;
                    matrix.placement.advance(start * matrix.strides[axis]);
                }
            }
        }
        product
    }
}

/// Which operands of a product are copied, if any, and in what pieces.
#[derive(Clone, Copy)]
pub struct Repacking {
    whole: Product,
    /// For each operand that is copied, whether its copy is K-major.
    k_major: [Option<bool>; 2],
    /// A piece's length along each of [`Cut::ALL`].
    lengths: [usize; 5],
}

/// A piece of a product, which reads the copies in place of their operands.
pub struct Piece {
    pub product: Product,
    /// The workspace that its copies take up.
    pub bytes: usize,
    sources: [BatchedMatrix; 2],
    /// For each operand that is still to be copied, whether its copy is K-major.
    k_major: [Option<bool>; 2],
}

impl Repacking {
    /// Copies each operand that `check` refuses. If no copy that fits `workspace_bytes` would pass,
    /// that refusal stands.
    pub fn new(
        whole: Product,
        workspace_bytes: usize,
        check: impl Fn(&Product, usize) -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let lengths = |counts: [usize; 5]| from_fn(|nth| Cut::ALL[nth].length(&whole, counts[nth]));
        let mut uncut = Self { whole, k_major: [None; 2], lengths: lengths([1; 5]) };
        let refusals = [0, 1].map(|ab| check(&whole, ab).err());
        let Some(refusal) = refusals[0].or(refusals[1]) else { return Ok(uncut) };
        let capacity = workspace_bytes.min(INDEX_32_LIMIT as usize);
        if capacity == 0 || whole.k() == 0 {
            return Err(refusal);
        }
        for ab in (0..2).filter(|&ab| refusals[ab].is_some()) {
            let passes = |&k_major: &bool| {
                check(&Piece::new(whole, [Some(k_major); 2], 0).product, ab).is_ok()
            };
            let orders = [!whole.operands[ab].is_column_major(), true];
            uncut.k_major[ab] = Some(orders.into_iter().find(passes).ok_or(refusal)?);
        }

        // Where both operands are too large, the count goes with the square.
        let fewest = uncut.first().bytes.div_ceil(capacity);
        let counts = (fewest..=MOST_PIECES.min(fewest.saturating_mul(fewest + 1))).flat_map(|n| {
            let rows = (1..=n).rev().filter(move |down| n % down == 0);
            let batch = [[n, 1, 1, 1, 1], [1, n, 1, 1, 1], [1, 1, n, 1, 1]];
            batch.into_iter().chain(rows.map(move |down| [1, 1, 1, down, n / down]))
        });
        let mut cuts = counts.map(|counts| Self { lengths: lengths(counts), ..uncut });
        cuts.find(|one| one.first().bytes <= capacity).ok_or(refusal)
    }

    pub fn count(&self) -> i64 {
        self.axes().map(|(.., count)| count).product()
    }

    /// The first piece, which is the largest.
    pub fn first(&self) -> Piece {
        self.piece(0, 0)
    }

    /// The pieces, with their copies past the `reserved` bytes of the workspace. A copy that the
    /// piece before has left there is not made again.
    pub fn pieces(&self, reserved: usize) -> impl Iterator<Item = Piece> {
        (0..self.count()).scan([None; 2], move |held, nth| {
            let mut piece = self.piece(nth, reserved);
            for (ab, held) in held.iter_mut().enumerate() {
                let ends = [piece.sources[ab], piece.product.operands[ab]];
                let copy = Some(ends.map(|end| (end.placement.start, end.lengths)));
                if replace(held, copy) == copy {
                    piece.k_major[ab] = None;
                }
            }
            Some(piece)
        })
    }

    /// Each axis that is cut, the fastest first, with the length and the count of its pieces.
    fn axes(&self) -> impl Iterator<Item = (Cut, usize, i64)> {
        let axes = Cut::ALL.into_iter().zip(self.lengths).rev();
        axes.filter(|&(cut, length)| cut.total(&self.whole) > length as i64)
            .map(|(cut, length)| (cut, length, tiles(cut.total(&self.whole), length)))
    }

    fn piece(&self, mut nth: i64, reserved: usize) -> Piece {
        let mut product = self.whole;
        for (cut, length, count) in self.axes() {
            product = cut.piece(product, nth % count * length as i64, length);
            nth /= count;
        }
        Piece::new(product, self.k_major, reserved.next_multiple_of(CACHE_LINE))
    }
}

impl Piece {
    fn new(mut product: Product, k_major: [Option<bool>; 2], start: usize) -> Self {
        let (sources, mut bytes) = (product.operands, 0);
        for (operand, k_major) in product.operands.iter_mut().zip(k_major) {
            let Some(k_major) = k_major else { continue };
            let (copy, size) = operand.transposed_if(!k_major).packed(product.batch, start + bytes);
            *operand = copy.transposed_if(!k_major);
            bytes += size.next_multiple_of(CACHE_LINE);
        }
        Self { product, bytes, sources, k_major }
    }

    /// How much of `workspace_bytes` may be reserved for something else.
    pub fn spare(&self, workspace_bytes: usize) -> usize {
        let spare = workspace_bytes - self.bytes;
        if self.bytes == 0 { spare } else { spare - spare % CACHE_LINE }
    }

    /// The time of its copies.
    pub fn microseconds(&self) -> f64 {
        let copied = (0..2).filter(|&ab| self.k_major[ab].is_some());
        let bytes = |matrix: BatchedMatrix| {
            let elements = matrix.own_batch(self.product.batch).into_iter().chain(matrix.lengths);
            elements.product::<i64>() as f64 * matrix.placement.element_bytes as f64
        };
        copied
            .map(|ab| {
                LAUNCH_MICROSECONDS + bytes(self.product.operands[ab]) / BYTES_PER_MICROSECOND
            })
            .sum()
    }

    /// The launches of its copies.
    pub fn copies(&self, context: &Context) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let (Product { dtype, batch, operands, .. }, mut launches) = (self.product, Vec::new());
        for (ab, k_major) in self.k_major.into_iter().enumerate() {
            let Some(k_major) = k_major else { continue };
            let ends = [self.sources[ab], operands[ab]].map(|end| end.transposed_if(!k_major));
            launches.extend(copy(ends, dtype, batch, context)?);
        }
        Ok(launches)
    }
}

impl BatchedMatrix {
    /// The lengths of the batch axes, with 1 for those that it is broadcast along.
    fn own_batch(&self, batch: [i64; 3]) -> [i64; 3] {
        from_fn(|axis| if self.batch_strides[axis] == 0 { 1 } else { batch[axis] })
    }

    /// Its copy at `start` in the workspace, whose rows are padded with zeros to whole vectors, and
    /// the size of that. The axes lie in the order that [`copy`] writes.
    fn packed(&self, batch: [i64; 3], start: usize) -> (Self, usize) {
        let element_bytes = self.placement.element_bytes;
        let ([outer, middle, inner], [rows, columns]) = (self.own_batch(batch), self.lengths);
        let row_bytes = columns as usize * element_bytes;
        let vectors = row_bytes.next_multiple_of(WIDEST_ACCESS);
        // Rows that need padding anyway get whole cache lines, if that adds at most an eighth.
        let pads_lines = vectors > row_bytes && row_bytes >= 8 * CACHE_LINE;
        let padded = if pads_lines { row_bytes.next_multiple_of(CACHE_LINE) } else { vectors };
        let pitch = (padded / element_bytes) as i64;
        let row = outer * middle * pitch;
        let stride = |length, stride| if length > 1 { stride } else { 0 };
        let copy = Self {
            placement: Placement::in_workspace(start, element_bytes),
            batch_strides: [
                stride(outer, middle * pitch),
                stride(middle, pitch),
                stride(inner, rows * row),
            ],
            lengths: [rows, pitch],
            strides: [row, 1],
        };
        (copy, (inner * rows * row) as usize * element_bytes)
    }
}

/// A copy that pads each row with zeros is an im2col with a filter of 1. The rows are its channels,
/// since its threads each take several of those.
fn copy(
    [from, to]: [BatchedMatrix; 2],
    dtype: DType,
    batch: [i64; 3],
    context: &Context,
) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
    let image_order = |[outer, middle, inner]: [i64; 3], [row, column]: [i64; 2]| {
        [inner, row, outer, middle, column]
    };
    let shape = image_order(from.own_batch(batch), from.lengths).map(|length| length as usize);
    let strides = image_order(from.batch_strides, from.strides).map(|stride| stride as isize);
    let window = Window::new([1; 3]).pad_end([0, 0, (to.lengths[1] - from.lengths[1]) as usize]);
    let descs = || -> crate::base::Result<_> {
        let image = TensorDesc::new(dtype, shape)?.with_strides(strides)?;
        let columns = TensorDesc::new(dtype, window.columns_shape(shape)?)?;
        Ok([(image, from.placement), (columns, to.placement)])
    };
    let descs = descs().map_err(|_| "an operand is too large to repack")?;
    let descs = descs.map(|(desc, at)| (desc.with_alignment(at.alignment), at));
    let places = descs.iter().map(|(desc, at)| Place::new(desc, at.operand, at.start));
    context.chain(&Im2Col::new(window), places, (), 0)
}
