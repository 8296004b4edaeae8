//! The route for many rows: GGUF's blocks are dequantised to the workspace, and multiplied there in 16 bits.

use super::*;
use crate::ops::quantised::{Located, Repacking};
use crate::ops::{Dequantise, Gemm};
use crate::plan::search::require;
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

/// Larger weights go in pieces along N, which use the workspace in turn.
const PIECE_BYTES: usize = 256 << 20;
/// A piece is whole tiles.
const PIECE_ROWS: usize = 256;
const MOST_PIECES: usize = 64;

// SAFETY: each step is a plan of its own.
unsafe impl Implements<Linear> for dequantise_blocks::Instance {
    type Tiling = dequantise_blocks::Tiling;

    fn launches<I: Index>(
        _: &Self::Tiling,
        problem: &LinearProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let (&LinearProblem { size: [_, n, k], half, groups, .. }, mut repacking) =
            (problem, Repacking::default());
        let format = problem.format.ok_or("the weights are not in blocks")?;
        require(groups > 0 && k > 0, "there are no weights")?;
        let x = match problem.x.desc.dtype() {
            DType::F32 => repacking.copy(&problem.x, half, k, &context.card)?,
            _ => problem.x.clone(),
        };
        let cost = problem.dequantised(&context.card) + repacking.cost;
        context.within(cost)?;
        if context.is_estimate {
            return Ok(Candidate::new(cost, []));
        }

        let pieces = (2 * groups * k).saturating_mul(n).div_ceil(PIECE_BYTES).min(MOST_PIECES);
        let (rows, mut used) =
            (n.div_ceil(pieces).next_multiple_of(PIECE_ROWS).min(n), repacking.bytes);
        let shape = [groups, rows, k];
        let halves =
            Located::in_workspace(half, &shape[usize::from(problem.sizes.is_none())..], &mut used)?;
        let mut launches = repacking.launches(context)?;
        for first in (0..n).step_by(rows) {
            let (blocks, mut halves) =
                (problem.w.slice(1, first, rows), halves.slice(1, 0, n - first));
            launches.extend(context.chain(
                &Dequantise::new(format),
                [blocks.place(), halves.place()],
                (),
                used,
            )?);

            let [bias, residual] = problem
                .addends
                .each_ref()
                .map(|addend| Some(addend.as_ref()?.slice(0, first, rows)));
            let rest = [Some(problem.y.slice(0, first, rows)), bias, residual];
            let rest = rest.iter().map(|it| it.as_ref().map(Located::place));
            launches.extend(match &problem.sizes {
                Some(sizes) => {
                    let operands = [x.place(), halves.place()]
                        .map(Some)
                        .into_iter()
                        .chain(rest)
                        .chain([None, None, Some(sizes.place())]);
                    context.chain_with(&Linear::new(), operands, |same| same, used)?
                }
                None => {
                    halves.desc = halves.desc.permuted(&[1, 0]).expect("it is a matrix");
                    let gemm =
                        Gemm::new().splits(problem.splits).workspace(Stream::WORKSPACE_BYTES);
                    context.chain_with(
                        &gemm,
                        [x.place(), halves.place()].map(Some).into_iter().chain(rest),
                        |same| same,
                        used,
                    )?
                }
            });
        }
        Ok(Candidate::new(cost, launches))
    }
}
