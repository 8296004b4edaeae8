//! The cost terms of the implicit GEMM kernels. The constants are fitted to an H100 on the cases in
//! `bench/cases`.

use tilekit_kernels::grid::conv_narrow;
use tilekit_kernels::grid::gemm::product;
use tilekit_kernels::instance::Math;

use super::correlation::IMAGE;
use super::operand::Loading;
use super::phase::{Output, Phase};
use crate::base::DType;
use crate::ops::gemm::cost::CostTerms;
use crate::plan::Context;

/// Those of the main loop that loads through registers.
pub fn tiled_terms(
    tiling: &product::Tiling,
    loadings: &[Loading; 2],
    dtype: DType,
    context: &Context,
) -> CostTerms {
    let plain = CostTerms::tiled(tiling, dtype, context);
    let sectors = |ab: usize| (tiling.tile[ab] * tiling.tile[2]) as f64 * loadings[ab].sectors;
    let per_k_tile = 1.12 * plain.per_k_tile + 0.008 * (sectors(0) + sectors(1));
    CostTerms { per_k_tile, epilogue: 1.95 * plain.epilogue, stages: 1.05, ..plain }
}

/// Those of the kernels that fill K tiles for the tensor cores. The warp-specialised ones have
/// `producers`, in warpgroups.
pub fn k_tile_terms(
    (tile, vector, producers): ([usize; 2], usize, Option<usize>),
    loadings: &[Loading; 2],
    output: Output,
    context: &Context,
) -> CostTerms {
    let (rows, entries) = (tile.map(|n| n as f64), (tile[0] * tile[1]) as f64);
    let is_split = context.instance.math == Math::SplitBf16;
    let per_row = |loading: &Loading| match loading {
        Loading { uses_tma: true, .. } => 0.15,
        _ if is_split && vector > 1 => 17.0,
        _ if is_split && producers == Some(1) => 32.0,
        _ if is_split => 24.0,
        Loading { sectors, .. } if vector == 1 => 17.0 + 0.3 * sectors,
        _ => 3.4,
    };
    // In an MN-major operand, a thread has several addresses along K to compute in each K tile.
    let addressing =
        |loading: &Loading| if loading.k_major || loading.uses_tma { 80.0 } else { 260.0 };
    let of = |ab: usize| addressing(&loadings[ab]) + rows[ab] * per_row(&loadings[ab]);
    let loading = of(0) + of(1);
    let multiplying = entries / if is_split { 3.75 } else { 23.5 };
    // Vectors come fast enough for L2 to be the limit.
    let (slowing, cached) = if vector > 1 && !is_split { (1.08, 166.0) } else { (1.0, 128.0) };
    let is_mn_major = loadings.iter().any(|one| !one.k_major && !one.uses_tma);
    let slowing = if is_mn_major && vector > 1 { 1.35 * slowing } else { slowing };
    // TMA is slower over a row that is out of bounds than over one it loads.
    let missing = 5.0 * (loadings[0].missing + loadings[1].missing);
    let storing = if output.has_map && producers.is_some() { 0.08 } else { 0.3 };
    let epilogue = 600.0 + entries * (storing + output.addends.clocks());
    match producers {
        Some(_) => CostTerms {
            per_k_tile: (multiplying.powi(4) + loading.powi(4)).sqrt().sqrt() * slowing + missing,
            epilogue,
            stages: 16.0,
            cached_bytes: cached * (rows[0] + rows[1]),
            l2_filling: 0.3,
            ..CostTerms::ALONE
        },
        None => CostTerms {
            per_k_tile: multiplying + loading,
            epilogue,
            stages: 3.0,
            ..CostTerms::ALONE
        },
    }
}

/// Those of `conv_narrow`, most of whose time goes with the cache lines of its loads.
pub fn narrow_terms(tiling: &conv_narrow::Tiling, phase: &Phase) -> CostTerms {
    let (output, warps) = (phase.output(), (tiling.threads() / 32) as f64);
    let [pixels, filters] =
        [0, 1].map(|ab| tiling.warp_rows(ab ^ usize::from(output.is_transposed)) as f64);
    // A load has 64 bytes of eight rows. Narrow groups have them in several pieces.
    let pitch = 2.0 * phase.ordered(&phase.rows)[3].strides[IMAGE].abs() as f64;
    let pieces = if phase.groups.length > 1 { 32.0 / phase.k_axes[0].length as f64 } else { 1.0 };
    let lines = (pitch / 16.0).clamp(4.0, 8.0) * pieces.clamp(1.0, 2.5);
    let loading = pixels / 8.0 * lines + filters.min(phase.channels.length as f64);
    let storing = if output.has_vectors { 0.15 } else { 0.8 };
    CostTerms {
        per_k_tile: warps * (1.5 * loading + pixels * filters / 400.0),
        epilogue: warps * (60.0 + pixels * filters * (storing + 1.5 * output.addends.clocks())),
        blocks_per_sm: tiling.resident() as f64,
        stages: 3.0,
        ..CostTerms::ALONE
    }
}
