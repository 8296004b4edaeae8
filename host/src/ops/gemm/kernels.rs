//! The GEMM kernels, each with the schedules that it allows.

use tilekit_kernels::grid::gemm::product;
use tilekit_kernels::grid::gemm::tiled::{self, Matrices};
use tilekit_kernels::grid::{gemm_async, gemm_outer, gemm_split, gemm_sum, gemm_tma, gemm_vector};
use tilekit_kernels::layout::KTile;
use tilekit_kernels::pipeline::swizzle_atom::ATOM_SIZE;

use super::cost::{CostTerms, SLOW_F64};
use super::problem::{GemmProblem, NO_SPLIT, Schedules};
use super::product::Product;
use super::size::Schedule;
use super::{Gemm, KERNELS, launches};
use crate::base::DType;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::precision::Precision;
use crate::plan::search::{cheapest_launches, require};
use crate::plan::{Candidate, Context, Implements, Index, Launch, Refusal, Search};
use crate::runtime::Tiling;

pub fn search(problem: &GemmProblem, search: &mut Search<'_, Gemm>) {
    search.kernel::<gemm_tma::Instance>(&KERNELS);
    search.kernel::<gemm_split::Instance>(&KERNELS);
    search.kernel::<gemm_async::Instance>(&KERNELS);
    search.kernel::<tiled::Instance<Matrices>>(&KERNELS);
    search.kernel::<gemm_vector::Instance>(&KERNELS);
    search.kernel::<gemm_outer::Instance>(&KERNELS);
    if problem.has_tiling {
        search.kernel::<gemm_sum::Instance>(&KERNELS);
    }
}

/// A kernel that multiplies.
pub trait GemmKernel: 'static {
    type Tiling: 'static;
    const CAN_SPLIT: bool = true;

    fn schedules(tiling: &Self::Tiling, product: &Product, context: &Context) -> Schedules;

    /// By default there is a block for each work tile.
    fn launch<I: Index>(
        product: &Product,
        schedule: Schedule,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        Ok(launches::launch(product.arguments::<I>(schedule)?, context))
    }
}

// SAFETY: the views are those of the product, and `schedules` checks what its kernel needs of them.
unsafe impl<K: GemmKernel> Implements<Gemm> for K {
    type Tiling = K::Tiling;

    fn launches<I: Index>(
        tiling: &K::Tiling,
        problem: &GemmProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        problem.candidate(
            context,
            K::CAN_SPLIT && I::BITS == 32,
            |product| K::schedules(tiling, product, context),
            |product, schedule| K::launch::<I>(product, schedule, context),
        )
    }
}

// SAFETY: the launches are those of another kernel's candidate.
unsafe impl Implements<Gemm> for gemm_sum::Instance {
    type Tiling = gemm_sum::Tiling;

    /// A plan that is named for its reduction splits K, on the best kernel that loses no precision.
    fn launches<I: Index>(
        _: &Self::Tiling,
        problem: &GemmProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let (reducer, precision) = (Some(context.instance), Precision::Full);
        let split = GemmProblem { reducer, precision, has_tiling: false, ..*problem };
        let launches = cheapest_launches::<Gemm>(&split, &Tiling::new(), context.card);
        Ok(Candidate::new(f64::MAX, launches.map_err(|_| NO_SPLIT)?))
    }
}

impl GemmKernel for tiled::Instance<Matrices> {
    type Tiling = product::Tiling;

    fn schedules(tiling: &Self::Tiling, product: &Product, context: &Context) -> Schedules {
        let schedule = product.schedule(tiling.tile);
        product.check_vectors(tiling.vector, schedule.k_major)?;
        only(schedule, CostTerms::tiled(tiling, product.dtype, context))
    }
}

impl GemmKernel for gemm_tma::Instance {
    type Tiling = gemm_tma::Tiling;

    /// One for each shape of its cluster.
    fn schedules(tiling: &Self::Tiling, product: &Product, _: &Context) -> Schedules {
        product.check_row_major_output()?;
        let ([rows, columns], bytes) = (tiling.tile, product.dtype.bytes());
        let alone = product.schedule([rows, columns, KTile::ROW_BYTES / bytes]);
        require(
            (0..2).all(|ab| product.operand_map(&alone, ab).is_some()),
            "TMA needs contiguous rows, aligned to 16 bytes and in rising order",
        )?;
        require(bytes == 2 || alone.k_major == [true; 2], "in tf32 it needs A and B both K-major")?;
        let shaped = |down: usize| {
            let schedule = Schedule { cluster: [down, tiling.cluster / down], ..alone };
            (schedule, CostTerms::tma(product, &schedule))
        };
        Ok((0..=tiling.cluster.ilog2()).map(|log2| shaped(1 << log2)).collect())
    }

    fn launch<I: Index>(
        product: &Product,
        schedule: Schedule,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        product.persistent_launch::<I>(schedule, true, context)
    }
}

impl GemmKernel for gemm_split::Instance {
    type Tiling = gemm_split::Tiling;

    fn schedules(tiling: &Self::Tiling, product: &Product, _: &Context) -> Schedules {
        product.check_row_major_output()?;
        let schedule = product.schedule([gemm_split::ROWS, gemm_split::ROWS, ATOM_SIZE]);
        product.check_vectors([tiling.vector; 2], schedule.k_major)?;
        only(schedule, CostTerms::split(tiling))
    }

    fn launch<I: Index>(
        product: &Product,
        schedule: Schedule,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        product.persistent_launch::<I>(schedule, false, context)
    }
}

impl GemmKernel for gemm_async::Instance {
    type Tiling = gemm_async::Tiling;

    fn schedules(tiling: &Self::Tiling, product: &Product, _: &Context) -> Schedules {
        product.check_row_major_output()?;
        let schedule = product.schedule([tiling.tile[0], tiling.tile[1], ATOM_SIZE]);
        product.check_vectors([tiling.vector; 2], schedule.k_major)?;
        only(schedule, CostTerms::multistage(tiling))
    }
}

impl GemmKernel for gemm_vector::Instance {
    type Tiling = gemm_vector::Tiling;

    fn schedules(tiling: &Self::Tiling, product: &Product, context: &Context) -> Schedules {
        let ([rows, k_tile], k_major) = (tiling.tile(), [tiling.along_depth == 1, true]);
        product.check_vectors([tiling.vector, 1], k_major)?;
        let natural = product.schedule([rows, 1, k_tile]);
        let terms =
            CostTerms::vector(tiling, product.dtype.bytes(), k_major[0] == natural.k_major[0]);
        memory_bound(Schedule { k_major, ..natural }, terms, product.dtype, context)
    }
}

impl GemmKernel for gemm_outer::Instance {
    type Tiling = gemm_outer::Tiling;
    const CAN_SPLIT: bool = false;

    fn schedules(tiling: &Self::Tiling, product: &Product, context: &Context) -> Schedules {
        product.check_row_major_output()?;
        let [rows, columns] = tiling.block().tile;
        let schedule = product.schedule([rows, columns, 1]);
        memory_bound(schedule, CostTerms::outer(tiling), product.dtype, context)
    }
}

fn only(schedule: Schedule, terms: CostTerms) -> Schedules {
    Ok([(schedule, terms)].into_iter().collect())
}

/// For a kernel that is bound by memory, unless the card's f64 is slow.
fn memory_bound(
    schedule: Schedule,
    terms: CostTerms,
    dtype: DType,
    context: &Context,
) -> Schedules {
    let is_slow = dtype == DType::F64 && !context.card.has_fast_f64;
    let products = if is_slow { schedule.tile.iter().product() } else { 0usize };
    only(schedule, CostTerms { per_k_tile: terms.per_k_tile + products as f64 / SLOW_F64, ..terms })
}

impl Product {
    /// With that tile, no cluster, and each operand read along its closer axis.
    fn schedule(&self, tile: [usize; 3]) -> Schedule {
        let k_major = self.operands.map(|operand| !operand.is_column_major());
        Schedule { tile, k_major, cluster: [1, 1], split_length: 0 }
    }

    fn check_vectors(&self, vectors: [usize; 2], k_major: [bool; 2]) -> Result<(), Refusal> {
        let fits =
            |ab: usize| self.operands[ab].transposed_if(!k_major[ab]).vectorises(vectors[ab]);
        require(
            fits(0) && fits(1),
            "its vectors need rows that are contiguous and aligned, in whole vectors",
        )
    }

    /// The transposed product is then the one to take.
    fn check_row_major_output(&self) -> Result<(), Refusal> {
        require(!self.output.is_column_major(), "it needs A's rows to be the output's rows")
    }
}
