//! A validated linear layer.

use tilekit_kernels::grid::linear_args::{SCALE_BLOCK, ScaleKind};

use super::*;
use crate::base::{Arch, TensorDesc};
use crate::ops::epilogue::{FIRST_ADDEND, RESULT, broadcast_addend};
use crate::ops::precision::tolerance_of_sum;
use crate::ops::quantised::{Located, check_blocks, check_lengths};
use crate::ops::tables::check_list;
use crate::plan::search::has_small_span;
use crate::plan::{Card, Problem, Tolerance};
use crate::runtime::Instance;

pub struct LinearProblem {
    pub format: Option<BlockFormat>,
    pub splits: usize,
    /// M, N and K.
    pub size: [usize; 3],
    /// 1 if there are no sizes.
    pub groups: usize,
    /// The type in which 16-bit matrix cores multiply it, and that of an output that is not 32 bits wide.
    pub half: DType,
    pub x: Located,
    pub w: Located,
    pub y: Located,
    /// With the shape of `y`.
    pub addends: [Option<Located>; 2],
    /// Broadcast to three axes.
    pub scales: Option<[TensorDesc; 2]>,
    pub scale_kind: ScaleKind,
    pub sizes: Option<Located>,
}

impl LinearProblem {
    pub(super) fn new(options: &Linear, descs: Descs<'_>) -> Result<Self> {
        let ([x, w, y], sizes) = (descs.first(), descs.get(SIZES));
        let ([m, n, k], groups) = match (x.shape(), w.shape(), sizes) {
            (&[m, k], &[n, _], None) => ([m, n, k], 1),
            (&[m, k], &[groups, n, _], Some(_)) => ([m, n, k], groups),
            (x, w, _) => {
                let of_w = if sizes.is_some() {
                    "[groups, N, K], as there are sizes"
                } else {
                    "[N, K], as there are no groups' sizes"
                };
                return Err(Error::invalid(format!(
                    "the input is [M, K] and the weights are {of_w}, but they are {x:?} and {w:?}"
                )));
            }
        };
        check_lengths(Linear::NAME, &[m, n, k, groups])?;
        let half = half_of(options.format, [x, w, y].map(TensorDesc::dtype))?;
        match options.format {
            Some(format) => check_blocks(format, w, k)?,
            None => Error::check_shape(
                "weight tensor",
                &[&w.shape()[..w.shape().len() - 1], &[k]].concat(),
                w.shape(),
            )?,
        }
        Error::check_shape("output", &[m, n], y.shape())?;
        sizes.map(|sizes| check_list("size list", sizes, groups)).transpose()?;
        if y.dtype() == DType::I32
            && (FIRST_ADDEND..SIZES).any(|operand| descs.get(operand).is_some())
        {
            return Err(Error::invalid(NO_EPILOGUE));
        }

        let addend = |which: usize| {
            let whole = descs
                .get(FIRST_ADDEND + which)
                .map(|desc| broadcast_addend(which, desc, y))
                .transpose()?;
            Ok::<_, Error>(whole.map(|desc| Located::new(&desc, FIRST_ADDEND + which)))
        };
        let (scale_kind, scales) = match [SCALES, SCALES + 1].map(|operand| descs.get(operand)) {
            [None, None] => (ScaleKind::None, None),
            [Some(of_x), Some(of_w)] => scales_of(x.dtype(), [of_x, of_w], [m, n, k], groups)
                .map(|(kind, both)| (kind, Some(both)))?,
            _ => {
                return Err(Error::invalid(
                    "the input and the weights both have scales, or neither has",
                ));
            }
        };
        Ok(Self {
            format: options.format,
            splits: options.splits,
            size: [m, n, k],
            groups,
            half,
            x: Located::new(x, X),
            w: Located::new(w, W),
            y: Located::new(y, RESULT),
            addends: [addend(0)?, addend(1)?],
            scales,
            scale_kind,
            sizes: sizes.map(|sizes| Located::new(sizes, SIZES)),
        })
    }

    /// Whether the offsets of the output and the addends fit 32 bits.
    pub fn has_small_output(&self) -> bool {
        self.addends.iter().flatten().chain([&self.y]).all(|it| has_small_span(&it.desc))
    }

    /// What the catalog calls its weights, for an instance that takes them among others of their size.
    pub fn kind_of_weights(&self) -> &'static str {
        match (self.format, self.w.desc.dtype().bytes()) {
            (Some(_), _) => "any",
            (None, 1) => "b8",
            (None, _) => "b16",
        }
    }
}

/// Checks the types, and gives [`LinearProblem::half`].
fn half_of(format: Option<BlockFormat>, [x, w, y]: [DType; 3]) -> Result<DType> {
    use DType::*;
    match (x, format) {
        (F16 | Bf16, _) | (F32, Some(_)) => {
            Error::check_type("weight tensor", if format.is_some() { U8 } else { x }, w)?;
            Error::check_type("output", if y == F32 { F32 } else { x }, y)?;
        }
        (F8E4M3 | F8E5M2 | I8, None) => {
            Error::check_type(
                "weight tensor",
                if x != I8 && matches!(w, F8E4M3 | F8E5M2) { w } else { x },
                w,
            )?;
            if !matches!((x, y), (_, F16 | Bf16 | F32) | (I8, I32)) {
                let integers = if x == I8 { "i32, " } else { "" };
                return Err(Error::invalid(format!(
                    "a product of {x} gives {integers}f16, bf16 or f32, not {y}"
                )));
            }
        }
        (_, Some(_)) => {
            return Err(Error::UnsupportedType {
                operation: "a product with GGUF's blocks",
                dtype: x,
            });
        }
        (_, None) => {
            return Err(Error::UnsupportedType {
                operation: "a scaled or grouped product",
                dtype: x,
            });
        }
    }
    // f16 reaches Turing's matrix cores. e5m2 takes bf16, because gfx90a would flush its subnormals in f16.
    Ok(if matches!((x, y), (F16, _) | (_, F16) | (F8E4M3 | I8, F32 | I32)) { F16 } else { Bf16 })
}

/// What scales of those shapes are of, and both with three axes.
fn scales_of(
    dtype: DType,
    scales: [&TensorDesc; 2],
    [m, n, k]: [usize; 3],
    groups: usize,
) -> Result<(ScaleKind, [TensorDesc; 2])> {
    if dtype.bytes() != 1 {
        return Err(Error::invalid(format!("scales are for fp8 and i8, not for {dtype}")));
    }
    for (nth, desc) in scales.iter().enumerate() {
        Error::check_type(OPERANDS[SCALES + nth].name, DType::F32, desc.dtype())?;
        if !has_small_span(desc) {
            return Err(Error::invalid(format!(
                "scales span under 2^31 elements, and these are {desc}"
            )));
        }
    }
    let [down, across] = [n, k].map(|length| length.div_ceil(SCALE_BLOCK));
    let as_kind = |kind, of_x: [usize; 2], of_w: [usize; 3]| {
        let of_x =
            scales[0].broadcast(&of_x).and_then(|it| it.broadcast(&[groups, of_x[0], of_x[1]]));
        Some((kind, [of_x.ok()?, scales[1].broadcast(&of_w).ok()?]))
    };
    let in_blocks = || {
        as_kind(ScaleKind::Blocks, [m, across], [groups, down, across])
            .filter(|_| dtype != DType::I8)
    };
    as_kind(ScaleKind::Rows, [m, 1], [groups, n, 1]).or_else(in_blocks).ok_or_else(|| {
        let [of_x, of_w] = scales.map(TensorDesc::shape);
        Error::invalid(format!(
            "the scales {of_x:?} and {of_w:?} do not broadcast to [{m}, 1] and [{groups}, {n}, 1] for rows, or to \
             [{m}, {across}] and [{groups}, {down}, {across}] for blocks, which only fp8 has"
        ))
    })
}

impl Problem for LinearProblem {
    fn takes(&self, instance: &Instance) -> bool {
        let own = self.format.map_or(self.w.desc.dtype().name(), BlockFormat::name);
        instance.reads(self.half)
            && instance
                .types()
                .get(1)
                .map_or(self.format.is_some(), |kind| [own, self.kind_of_weights()].contains(kind))
    }

    /// The kernel that has 32-bit offsets refuses for itself.
    fn fits_32_bits(&self) -> bool {
        true
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        let roundoff = 2f64.powi(if self.half == DType::F16 { -11 } else { -8 });
        let of_sum = Tolerance {
            truncates: true,
            flushes_subnormals: card.arch == Arch::Gfx90a,
            ..tolerance_of_sum(self.half, instance, card)
        };
        let relative = match (self.x.desc.dtype(), self.y.desc.dtype()) {
            (_, DType::I32) => return Tolerance::EXACT,
            (DType::F32, _) => 3.0 * roundoff,
            _ if self.format.is_some() => 2.0 * roundoff,
            // Each of a block's 128 terms may lose 2^-13 of the largest partial sum.
            (DType::F8E4M3 | DType::F8E5M2, _) => 2f64.powi(-6),
            _ => 0.0,
        };
        Tolerance { relative: relative + of_sum.relative, ..of_sum }
    }
}
