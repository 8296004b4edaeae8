//! The implicit GEMM kernels, each with what it needs and what it costs.

use tilekit_kernels::grid::conv::buffered;
use tilekit_kernels::grid::conv::implicit::Windows;
use tilekit_kernels::grid::gemm::{product, tiled};
use tilekit_kernels::grid::{conv_async, conv_gather, conv_narrow, conv_vector};
use tilekit_kernels::layout::Flattened;
use tilekit_kernels::pipeline::swizzle_atom::ATOM_SIZE;

use super::correlation::{Correlation, FILTER, coalesced, strided};
use super::cost::{k_tile_terms, narrow_terms, tiled_terms};
use super::implicit::{Implicit, ImplicitKernel, Launched, Transposing};
use super::operand::{Loading, merged};
use super::phase::Phase;
use crate::ops::gemm::cost::CostTerms;
use crate::ops::gemm::persistent;
use crate::plan::search::require;
use crate::plan::{Context, Index, Refusal};

impl ImplicitKernel for tiled::Instance<Windows> {
    type Tiling = product::Tiling;
    const TRANSPOSING: Transposing = Transposing::Accumulator;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        (tiling.tile, tiling.vector[0])
    }

    fn terms(
        tiling: &Self::Tiling,
        loadings: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms {
        tiled_terms(tiling, loadings, phase.dtype, context)
            .adding(phase.output().addends, tiling.tile)
    }
}

impl ImplicitKernel for conv_async::Instance {
    type Tiling = conv_async::Tiling;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        ([tiling.tile[0], tiling.tile[1], ATOM_SIZE], tiling.vector)
    }

    fn terms(
        tiling: &Self::Tiling,
        loadings: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms {
        k_tile_terms((tiling.tile, tiling.vector, None), loadings, phase.output(), context)
    }
}

impl<const VECTOR: usize> ImplicitKernel for conv_gather::Instance<(), (), (), VECTOR> {
    type Tiling = conv_gather::Tiling;
    const HAS_TMA: bool = true;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        ([tiling.tile[0], tiling.tile[1], ATOM_SIZE], VECTOR)
    }

    fn terms(
        tiling: &Self::Tiling,
        loadings: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms {
        k_tile_terms((tiling.tile, VECTOR, Some(tiling.loaders)), loadings, phase.output(), context)
    }

    fn multiply<I: Index>(implicit: &Implicit, all: &Correlation, context: &Context) -> Launched {
        let args = implicit.for_any_output::<I>(all)?;
        Ok(persistent::launch(args, (implicit.maps(all), None), implicit.schedule, context))
    }
}

impl ImplicitKernel for conv_vector::Instance {
    type Tiling = conv_vector::Tiling;
    const HAS_TMA: bool = true;
    const NEEDS_EVEN_COLUMNS: bool = true;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        ([tiling.tile[0], tiling.tile[1], ATOM_SIZE], conv_vector::VECTOR)
    }

    fn terms(
        tiling: &Self::Tiling,
        loadings: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms {
        let shape = (tiling.tile, conv_vector::VECTOR, Some(tiling.loaders));
        k_tile_terms(shape, loadings, phase.output(), context)
    }

    fn multiply<I: Index>(implicit: &Implicit, all: &Correlation, context: &Context) -> Launched {
        let [rows, columns] = all.rows_and_columns(implicit.is_transposed);
        let args = implicit.arguments::<I, _>(all, |tensor| {
            let [column] = coalesced(&columns, &[tensor]).expect("it was scheduled so");
            Flattened(merged::<I>(rows, tensor, [0; 3]), strided::<I, 1>([column], tensor))
        })?;
        Ok(persistent::launch(args, (implicit.maps(all), None), implicit.schedule, context))
    }
}

impl ImplicitKernel for conv_narrow::Instance {
    type Tiling = conv_narrow::Tiling;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        ([tiling.tile[0], tiling.tile[1], conv_narrow::K_TILE], conv_narrow::VECTOR)
    }

    fn check(loadings: &[Loading; 2], _: &Phase) -> Result<(), Refusal> {
        require(loadings.iter().all(|one| one.k_major), "it needs A and B both K-major")
    }

    fn terms(tiling: &Self::Tiling, _: &[Loading; 2], phase: &Phase, _: &Context) -> CostTerms {
        narrow_terms(tiling, phase)
    }
}

impl ImplicitKernel for buffered::Instance {
    type Tiling = product::Tiling;
    const TRANSPOSING: Transposing = Transposing::Nothing;

    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize) {
        (tiling.tile, tiling.vector[0])
    }

    fn check(loadings: &[Loading; 2], phase: &Phase) -> Result<(), Refusal> {
        let k_axes = phase.ordered(&phase.k_axes);
        let has_pixels = phase.size.k > 0 && phase.pixels.iter().all(|axis| axis.0 > 0);
        require(
            has_pixels && loadings.iter().all(|one| one.k_major) && k_axes[3].length % 32 == 0,
            "it needs A and B both K-major, with a multiple of 32 channels",
        )?;
        require(coalesced::<1>(&k_axes, &[FILTER]).is_some(), "it needs the filter to be a matrix")
    }

    fn terms(
        tiling: &Self::Tiling,
        _: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms {
        CostTerms::tiled(tiling, phase.dtype, context).adding(phase.output().addends, tiling.tile)
    }
}
