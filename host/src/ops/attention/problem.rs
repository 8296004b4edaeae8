//! A valid attention.

use std::array::from_fn;

use tilekit_kernels::arch::Arch;
use tilekit_kernels::grid::attention_args::LONGEST;

use super::*;
use crate::base::{DType, Error, TensorDesc};
use crate::plan::{Card, Problem, Tolerance};
use crate::runtime::Instance;

/// A valid attention.
#[doc(hidden)]
pub struct AttentionProblem {
    pub(super) descs: [Option<TensorDesc>; OPERANDS.len()],
    pub(super) sequences: usize,
    /// Those of Q, and of K and V.
    pub(super) heads: [usize; 2],
    /// The positions of Q.
    pub(super) queries: usize,
    /// Those of K, or of a row of the page table.
    pub(super) keys: usize,
    /// Those of Q and K, and of V.
    pub(super) head_sizes: [usize; 2],
    /// How many keys a query sees before its own position, and how many after.
    pub(super) window: [usize; 2],
    pub(super) scale: f32,
    pub(super) softcap: Option<f32>,
}

/// The shape of an operand that must have `N` axes.
fn shape_of<const N: usize>(operand: usize, desc: &TensorDesc, axes: &str) -> Result<[usize; N]> {
    let (name, shape) = (OPERANDS[operand].name, desc.shape());
    shape
        .try_into()
        .map_err(|_| Error::invalid(format!("the {name} is {axes}, but its shape is {shape:?}")))
}

fn ensure(condition: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::invalid(problem())) }
}

impl AttentionProblem {
    pub(super) fn new(options: &Attention, operands: Descs<'_>) -> Result<Self> {
        let [q, k, v, _] = operands.first();
        let [batch, heads, queries, head_size] =
            shape_of(Q, q, "[batch, heads, queries, head size]")?;
        let [pool, kv_heads, positions, _] = shape_of(K, k, "[batch, KV heads, keys, head size]")?;
        let [.., value_size] = shape_of::<4>(V, v, "[batch, KV heads, keys, head size]")?;
        ensure(heads.is_multiple_of(kv_heads), || {
            format!("{heads} query heads do not divide evenly among {kv_heads} KV heads")
        })?;

        let is_given = |operand| operands.get(operand).is_some();
        let sequences = match operands.get(QUERY_OFFSETS) {
            Some(offsets) => {
                shape_of::<1>(QUERY_OFFSETS, offsets, "[sequences + 1]")?[0].saturating_sub(1)
            }
            None => batch,
        };
        let table = operands
            .get(PAGE_TABLE)
            .map(|table| shape_of::<2>(PAGE_TABLE, table, "[sequences, pages]"));
        let pages = table.transpose()?.map_or(1, |[_, pages]| pages);
        let keys = positions.saturating_mul(pages);
        ensure(!(is_given(KEY_OFFSETS) && is_given(PAGE_TABLE)), || {
            "keys are packed or paged, but not both".into()
        })?;
        let longest = [sequences, heads, queries, keys, head_size, value_size, pool]
            .into_iter()
            .fold(0, usize::max);
        ensure(longest <= LONGEST as usize, || {
            format!("attention's axes are at most {LONGEST} long, but one is {longest}")
        })?;

        let q_batch = if is_given(QUERY_OFFSETS) { 1 } else { sequences };
        let kv_batch = match (is_given(PAGE_TABLE), is_given(KEY_OFFSETS)) {
            (true, _) => pool,
            (_, true) => 1,
            _ => sequences,
        };
        let shapes: [&[usize]; OPERANDS.len()] = [
            &[q_batch, heads, queries, head_size],
            &[kv_batch, kv_heads, positions, head_size],
            &[kv_batch, kv_heads, positions, value_size],
            &[q_batch, heads, queries, value_size],
            &[q_batch, heads, queries, keys],
            &[sequences, heads],
            &[q_batch, heads, queries],
            &[sequences + 1],
            &[sequences + 1],
            &[sequences],
            &[sequences, pages],
        ];
        for (operand, shape) in shapes.into_iter().enumerate() {
            operands.get(operand).map_or(Ok(()), |desc| check(operand, desc, q.dtype(), shape))?;
        }

        let scale =
            options.scale_bits.map_or((head_size.max(1) as f32).sqrt().recip(), f32::from_bits);
        let softcap = options.softcap_bits.map(f32::from_bits);
        ensure(scale.is_finite(), || format!("the scale is {scale}, but must be finite"))?;
        if let Some(cap) = softcap {
            ensure(cap > 0.0 && cap.is_finite(), || {
                format!("the soft cap is {cap}, but must be positive and finite")
            })?;
        }
        let [before, after] =
            options.window.map(|keys| keys.unwrap_or(usize::MAX).min(LONGEST as usize));
        Ok(Self {
            descs: from_fn(|operand| operands.get(operand).cloned()),
            sequences,
            heads: [heads, kv_heads],
            queries,
            keys,
            head_sizes: [head_size, value_size],
            window: [before, if options.is_causal { 0 } else { after }],
            scale,
            softcap,
        })
    }

    /// One of the four that are required.
    pub(super) fn desc(&self, operand: usize) -> &TensorDesc {
        self.descs[operand].as_ref().expect("the operand is required")
    }

    pub(super) fn has(&self, operand: usize) -> bool {
        self.descs[operand].is_some()
    }

    pub(super) fn dtype(&self) -> DType {
        self.desc(Q).dtype()
    }

    /// The query heads of each KV head.
    pub(super) fn group(&self) -> usize {
        self.heads[0] / self.heads[1]
    }

    /// Whether a score is the product times a positive scale, and no more.
    pub(super) fn is_plain(&self) -> bool {
        (1e-30..1e30).contains(&self.scale)
            && self.softcap.is_none()
            && !self.has(MASK)
            && !self.has(SLOPES)
    }

    /// Whether the device has the offsets, lengths or pages of its sequences.
    pub(super) fn has_tables(&self) -> bool {
        (QUERY_OFFSETS..=PAGE_TABLE).any(|operand| self.has(operand))
    }
}

/// Fails unless an operand has its type and `shape`, or broadcasts to that where it may.
fn check(operand: usize, desc: &TensorDesc, dtype: DType, shape: &[usize]) -> Result<()> {
    let (name, found) = (OPERANDS[operand].name, desc.dtype());
    match operand {
        SLOPES | LSE => Error::check_type(name, DType::F32, found)?,
        QUERY_OFFSETS.. => {
            ensure([DType::U8, DType::U32, DType::I32, DType::I64].contains(&found), || {
                format!("the {name} is u8, u32, i32 or i64, but its type is {found}")
            })?
        }
        _ => Error::check_type(name, dtype, found)?,
    }
    let broadcasts = matches!(operand, MASK | SLOPES) && desc.broadcasts_to(shape);
    if broadcasts { Ok(()) } else { Error::check_shape(name, shape, desc.shape()) }
}

impl Problem for AttentionProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype())
    }

    /// Attention's kernels have 64-bit addresses, whatever their index.
    fn fits_32_bits(&self) -> bool {
        true
    }

    /// The matrix cores take weights that are rounded to 16 bits. In f32, it is the scores' rounding that counts, and
    /// the bound holds while they are under about 40.
    fn tolerance(&self, _: &Instance, card: &Card) -> Tolerance {
        let flushes_subnormals = card.arch == Arch::Gfx90a && self.dtype() != DType::F32;
        let (rounding, underflow) = match self.dtype() {
            DType::F16 => (2f64.powi(-11), 2f64.powi(if flushes_subnormals { -14 } else { -25 })),
            DType::Bf16 => (2f64.powi(-8), 2f64.powi(-126)),
            _ => (0.0, 2f64.powi(-126)),
        };
        Tolerance { underflow, flushes_subnormals, ..Tolerance::relative(rounding + 1e-5) }
    }
}
