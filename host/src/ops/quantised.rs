//! What linear layers, quantising and dequantising share.

use tilekit_kernels::arch::WIDEST_ACCESS;

use super::tables::byte_strides;
use super::{BlockFormat, CopyOp, Elementwise, Map, MapScalars};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::fields::dense;
use crate::plan::search::WORKSPACE_TOO_LARGE;
use crate::plan::{Binding, Card, Context, Launch, Place, Refusal, Scalars, WORKSPACE};
use crate::runtime::Kernels;

pub static KERNELS: Kernels = family!(quantised, tilekit_images_quantised);

dense!([] BlockFormat);

/// The longest axis. The bytes of a row then fit an `i32`, and so do two counts of rows.
const LONGEST: usize = 1 << 29;
/// What a launch takes besides its work, in microseconds.
pub const LAUNCH: f64 = 2.0;

/// The microseconds in which that many bytes come from memory, by an H100's share for each SM.
pub fn moving(bytes: usize, card: &Card) -> f64 {
    bytes as f64 / (21e3 * card.multiprocessors as f64)
}

pub fn check_lengths(operation: &str, lengths: &[usize]) -> Result<()> {
    match lengths.iter().find(|&&length| length > LONGEST) {
        Some(length) => Err(Error::invalid(format!(
            "{operation} takes axes of up to {LONGEST} elements, not {length}"
        ))),
        None => Ok(()),
    }
}

/// Fails unless the rows of `blocks` are each `k` weights in `format`.
pub fn check_blocks(format: BlockFormat, blocks: &TensorDesc, k: usize) -> Result<()> {
    Error::check_type("tensor of blocks", DType::U8, blocks.dtype())?;
    let (weights, bytes, found) =
        (format.weights(), format.bytes(), blocks.shape().last().copied().unwrap_or(1));
    let needed = k / weights * bytes;
    if !k.is_multiple_of(weights) {
        Err(Error::invalid(format!(
            "{format} has blocks of {weights} weights, which do not divide a row of {k}"
        )))
    } else if found != needed {
        Err(Error::invalid(format!(
            "a row of {k} weights in {format} takes {needed} bytes, at {bytes} for each {weights}, but the rows have {found}"
        )))
    } else {
        Ok(())
    }
}

/// Some of an operand, or of the workspace.
#[derive(Clone)]
pub struct Located {
    pub desc: TensorDesc,
    operand: usize,
    /// In bytes.
    offset: i64,
}

impl Located {
    /// A whole operand.
    pub fn new(desc: &TensorDesc, operand: usize) -> Self {
        Self { desc: desc.clone(), operand, offset: 0 }
    }

    /// A row-major tensor after the `used` bytes of the workspace, which it adds to.
    pub fn in_workspace(dtype: DType, shape: &[usize], used: &mut usize) -> Result<Self, Refusal> {
        let desc = TensorDesc::new(dtype, shape)
            .map_err(|_| WORKSPACE_TOO_LARGE)?
            .with_alignment(WIDEST_ACCESS);
        let end = used
            .checked_add(desc.bytes().next_multiple_of(256))
            .filter(|&end| end < 1 << 62)
            .ok_or(WORKSPACE_TOO_LARGE)?;
        Ok(Self { desc, operand: WORKSPACE, offset: std::mem::replace(used, end) as i64 })
    }

    pub fn place(&self) -> Place<'_> {
        Place::new(&self.desc, self.operand, self.offset)
    }

    /// What gives its address on each run.
    pub fn address<S>(&self) -> impl Fn(&Binding<'_, S>) -> u64 + Copy + Send + Sync + use<S> {
        let Self { operand, offset, .. } = *self;
        move |binding| binding.address(operand).wrapping_add_signed(offset)
    }

    /// Up to `length` along the axis that is `back` from its last, from `start` on.
    pub fn slice(&self, back: usize, start: usize, length: usize) -> Self {
        let (mut shape, desc) = (self.desc.shape().to_vec(), &self.desc);
        let axis = shape.len() - 1 - back;
        shape[axis] = length.min(shape[axis] - start);
        let past = start as i64
            * desc.axes().nth(axis).map_or(0, |axis| axis.1)
            * desc.dtype().bytes() as i64;
        let part =
            TensorDesc::new(desc.dtype(), shape).and_then(|part| part.with_strides(desc.strides()));
        let desc = part
            .expect("it is part of a tensor")
            .with_alignment(desc.alignment() | past.unsigned_abs() as usize);
        Self { desc, offset: self.offset + past, ..*self }
    }

    /// Whether its rows are contiguous, go up in memory, and start at multiples of `alignment`.
    pub fn has_rows(&self, alignment: usize) -> bool {
        let ([outer, rows, last], size) =
            (byte_strides(Some(&self.desc), 3), self.desc.dtype().bytes() as i64);
        let is_aligned = |stride: i64| stride >= 0 && stride % alignment as i64 == 0;
        self.desc.is_empty()
            || (last == size
                && is_aligned(outer)
                && is_aligned(rows)
                && self.desc.alignment() >= alignment)
    }
}

/// The copies that bring operands to the workspace, in rows that a kernel can load.
#[derive(Default)]
pub struct Repacking {
    /// What each is of, and its whole rows.
    copies: Vec<[Located; 2]>,
    /// The workspace that they take.
    pub bytes: usize,
    /// In microseconds.
    pub cost: f64,
}

impl Repacking {
    /// A copy of `source` as `dtype`, whose rows are filled up to `columns` with zeros.
    pub fn copy(
        &mut self,
        source: &Located,
        dtype: DType,
        columns: usize,
        card: &Card,
    ) -> Result<Located, Refusal> {
        let shape =
            [source.desc.shape().split_last().map_or(&[][..], |it| it.1), &[columns]].concat();
        let copy = Located::in_workspace(dtype, &shape, &mut self.bytes)?;
        self.cost += LAUNCH + moving(source.desc.bytes() + copy.desc.bytes(), card);
        self.copies.push([source.clone(), copy.clone()]);
        Ok(copy)
    }

    pub fn launches<S: Scalars>(&self, context: &Context) -> Result<Vec<Launch<S>>, Refusal> {
        let mut launches = Vec::new();
        for [source, copy] in &self.copies {
            let columns = source.desc.shape()[source.desc.shape().len() - 1];
            let (own, mut padding) =
                (copy.slice(0, 0, columns), copy.slice(0, columns, usize::MAX));
            launches.extend(context.chain(
                &CopyOp::new(),
                [source.place(), own.place()],
                (),
                self.bytes,
            )?);
            if padding.desc.dtype().bytes() == 1 {
                let bytes = TensorDesc::new(DType::U8, padding.desc.shape())
                    .and_then(|it| it.with_strides(padding.desc.strides()));
                padding.desc = bytes
                    .map_err(|_| WORKSPACE_TOO_LARGE)?
                    .with_alignment(padding.desc.alignment());
            }
            launches.extend(context.chain(
                &Map::new(Elementwise::Fill),
                [padding.place()],
                MapScalars::integers(0, 0),
                self.bytes,
            )?);
        }
        Ok(launches)
    }
}
