//! From GGUF's blocks to floats.

pub(super) mod reference;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::index_list::Report;
use tilekit_kernels::grid::{Tiles, dequantise_blocks};
use tilekit_kernels::layout::Strided;
use tilekit_kernels::view::View;

use super::BlockFormat;
pub(super) use super::quantised::KERNELS;
use super::quantised::{Located, Repacking, check_blocks, check_lengths};
use super::tables::{byte_strides, check_list, index_table};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::fields::structures;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, require};
use crate::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal, Search,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// The weights that GGUF's blocks stand for: exactly in f32, and rounded from that in f16 or bf16.
///
/// Its operands are the blocks, the output, and an optional list of rows. The blocks are u8 of up to three axes, whose last has
/// the bytes of a row as they lie in the file. The output has a weight for each instead. No axis is over 2^29.
///
/// ```
/// use tilekit::{BlockFormat, Dequantise, Device, ndarray::Array1};
///
/// let stream = Device::auto()?.stream()?;
/// let scale = tilekit::half::f16::ONE.to_le_bytes();
/// let block = stream.upload(&Array1::from_iter(scale.into_iter().chain([0x9a; 16])))?;
/// let mut weights = stream.empty::<f32>([32])?;
/// Dequantise::new(BlockFormat::Q4_0).run(&stream, &block, &mut weights)?;
/// assert_eq!(stream.download::<f32>(&weights)?[0], 2.0);
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dequantise {
    format: BlockFormat,
    tiling: Tiling,
}

impl Dequantise {
    /// For blocks of that format.
    pub fn new(format: BlockFormat) -> Self {
        Self { format, tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, blocks: &Tensor, output: &mut Tensor) -> Result<()> {
        stream.run(self, [blocks, output], ())
    }

    /// The same for the `rows` of a matrix that a list names, as in an embedding. A bad one gives zeros, and is
    /// [reported](Error::BadIndex).
    pub fn select(
        &self,
        stream: &Stream,
        blocks: &Tensor,
        rows: &Tensor,
        output: &mut Tensor,
    ) -> Result<()> {
        stream.run(self, [blocks, output, rows], ())
    }
}

const OUTPUT: usize = 1;
const ROWS: usize = 2;

#[doc(hidden)]
pub struct DequantiseProblem {
    format: BlockFormat,
    blocks: Located,
    output: TensorDesc,
    rows: Option<TensorDesc>,
}

impl Operation for Dequantise {
    const NAME: &'static str = "dequantising";
    type Problem = DequantiseProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const {
            &[
                Operand::input("tensor of blocks").called("the blocks"),
                Operand::output("output"),
                Operand::input("row list").called("the list of rows").optional(),
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<DequantiseProblem> {
        let ([blocks, output], rows) = (operands.first(), operands.get(ROWS));
        if !matches!(output.dtype(), DType::F32 | DType::F16 | DType::Bf16) {
            return Err(Error::UnsupportedType { operation: Self::NAME, dtype: output.dtype() });
        }
        let (rank, shapes) = (blocks.shape().len(), [blocks.shape(), output.shape()]);
        if rank != shapes[1].len() || !if rows.is_some() { 2..=2 } else { 1..=3 }.contains(&rank) {
            let ranks = if rows.is_some() { "2 axes" } else { "the same 1 to 3 axes" };
            return Err(Error::invalid(format!(
                "the blocks and the output have {ranks}, but their shapes are {shapes:?}"
            )));
        }
        let (&k, outer) = shapes[1].split_last().expect("it has an axis");
        check_lengths(Self::NAME, shapes[1])?;
        check_blocks(self.format, blocks, k)?;
        match rows {
            Some(rows) => check_list("row list", rows, outer[0])?,
            None => {
                Error::check_shape("output", &[&shapes[0][..rank - 1], &[k]].concat(), shapes[1])?
            }
        }
        Ok(DequantiseProblem {
            format: self.format,
            blocks: Located::new(blocks, 0),
            output: output.clone(),
            rows: rows.cloned(),
        })
    }

    fn search(_: &DequantiseProblem, search: &mut Search<'_, Self>) {
        search.kernel::<dequantise_blocks::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("dequantise").with("format", self.format)
    }
}

impl Problem for DequantiseProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.output.dtype())
    }

    /// Its addresses are always 64 bits wide.
    fn fits_32_bits(&self) -> bool {
        true
    }
}

structures! {
    [] dequantise_blocks::Args<()> { tiles, across, format, address, strides, rows, indices, report, output, has_vectors }
}

/// With axes of length 1 in front.
fn three_lengths(desc: &TensorDesc) -> [i64; 3] {
    let mut all = [1; 3];
    all.iter_mut().rev().zip(desc.axes().rev()).for_each(|(to, (length, _))| *to = length);
    all
}

// SAFETY: the blocks are whole, contiguous and aligned, and the output is written in vectors only if it has them.
unsafe impl Implements<Dequantise> for dequantise_blocks::Instance {
    type Tiling = dequantise_blocks::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &DequantiseProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (DequantiseProblem { format, blocks, output, rows }, mut repacking) =
            (problem, Repacking::default());
        let blocks = match blocks.has_rows(format.alignment()) {
            true => blocks.clone(),
            false => repacking.copy(
                blocks,
                DType::U8,
                three_lengths(&blocks.desc)[2] as usize,
                &context.card,
            )?,
        };
        let (lengths, size) = (three_lengths(output), output.dtype().bytes());
        let of_a_thread = dequantise_blocks::VECTORS * WIDEST_ACCESS / size;
        // A warp takes a row, or more where the rows are too few to fill the block.
        let least = (tiling.threads / (lengths[1] as usize).next_power_of_two()).max(32);
        let across = (lengths[2] as usize / of_a_thread).next_power_of_two().min(least);
        let tiles = Tiles::new(lengths, [1, tiling.threads / across, across * of_a_thread])
            .ok_or(TOO_MANY_BLOCKS)?;
        require(
            i64::from(tiles.grid.width) * i64::from(tiles.grid.height) <= INDEX_32_LIMIT,
            TOO_MANY_BLOCKS,
        )?;

        let [outer, row, _] = byte_strides(Some(&blocks.desc), 3);
        let strides = byte_strides(Some(output), 3).map(|bytes| bytes / size as i64);
        let args = dequantise_blocks::Args::<()> {
            tiles,
            across: across.ilog2(),
            format: *format,
            address: 0,
            strides: [outer, row],
            rows: three_lengths(&blocks.desc)[1],
            indices: index_table(rows.as_ref(), 1),
            report: Report::default(),
            output: View::new(0, Strided::new(lengths, strides)),
            has_vectors: Located::new(output, OUTPUT).has_rows(WIDEST_ACCESS),
        };
        let address = blocks.address();
        let launch = context.launch_listed(tiles.grid, args, move |args, binding| {
            (args.address, args.indices.address, args.report) =
                (address(binding), binding.address(ROWS), binding.report);
            args.output.bind(binding.address(OUTPUT));
        });
        let launch = launch.narrow(true).workspace(repacking.bytes);
        let launch = if rows.is_some() { launch.reporting(Dequantise::NAME) } else { launch };
        Ok(Candidate::new(1.0, repacking.launches(context)?.into_iter().chain([launch])))
    }
}
