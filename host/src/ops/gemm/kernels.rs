//! The GEMM kernels, each with the schedules that it allows.

use tilekit_kernels::grid::gemm::tiled::{self, Matrices};
use tilekit_kernels::grid::gemm::{double_buffered, product};
use tilekit_kernels::grid::{
    Grid, gemm_async, gemm_gated, gemm_gather, gemm_outer, gemm_shallow, gemm_sum, gemm_swapped,
    gemm_tiny, gemm_tma, gemm_vector, gemm_warp,
};
use tilekit_kernels::pipeline::swizzle_atom::ATOM_SIZE;

use super::cost::{Addends, CostModel, CostTerms, SLOW_F64};
use super::persistent::Implicit;
use super::problem::{GemmProblem, NO_SPLIT};
use super::product::Product;
use super::size::Schedule;
use super::{Gemm, KERNELS, launches};
use crate::base::DType;
use crate::ops::cost::tiles;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::precision::Precision;
use crate::plan::search::{cheapest_launches, require};
use crate::plan::{Candidate, Context, Implements, Index, Launch, Refusal, Search};
use crate::runtime::Tiling;

const NO_VECTORS: Refusal =
    "its vectors need rows that are contiguous and aligned, in whole vectors";

/// What is done with each kernel that multiplies.
pub trait Visitor {
    fn visit<K: GemmKernel>(&mut self);
}

/// The fastest come first, so that their costs rule others out.
pub fn visit(visitor: &mut impl Visitor) {
    visitor.visit::<gemm_tma::Instance>();
    visitor.visit::<gemm_swapped::Instance>();
    visitor.visit::<gemm_shallow::Instance>();
    visitor.visit::<gemm_warp::Instance>();
    visitor.visit::<gemm_gather::Instance>();
    visitor.visit::<gemm_async::Instance>();
    visitor.visit::<double_buffered::Instance>();
    visitor.visit::<tiled::Instance<Matrices>>();
    visitor.visit::<gemm_vector::Instance>();
    visitor.visit::<gemm_outer::Instance>();
    visitor.visit::<gemm_tiny::Instance>();
}

impl Visitor for Search<'_, Gemm> {
    fn visit<K: GemmKernel>(&mut self) {
        self.kernel::<K>(&KERNELS);
    }
}

pub fn search(problem: &GemmProblem, search: &mut Search<'_, Gemm>) {
    visit(search);
    search.kernel::<gemm_gated::Instance>(&KERNELS);
    if problem.has_tiling {
        search.kernel::<gemm_sum::Instance>(&KERNELS);
    }
}

/// How a kernel loads A and B.
#[derive(Clone, Copy, PartialEq)]
pub enum Loader {
    /// Each block has one work tile, and loads that.
    Block,
    /// Persistent blocks have producers, which load through registers.
    Producers,
    /// Or which issue TMA loads.
    Tma,
}

pub trait Schedules<C = CostTerms>: IntoIterator<Item = (Schedule, C)> {}
impl<C, S: IntoIterator<Item = (Schedule, C)>> Schedules<C> for S {}

/// A kernel that multiplies.
pub trait GemmKernel: 'static {
    type Tiling: 'static;
    type Cost: CostModel;
    const CAN_SPLIT: bool = true;
    const LOADER: Loader = Loader::Block;

    fn stores_by_tma(_: DType) -> bool {
        false
    }

    /// The transposed product is the one to take if it refuses this one's.
    fn check_output(product: &Product) -> Result<(), Refusal> {
        require(!product.output.is_column_major(), "it needs A's rows to be the output's rows")
    }

    /// Refuses A (0) or B (1) if it cannot load that as it lies. A plan may then repack it.
    fn check_operand(_: &Self::Tiling, _: &Product, _ab: usize) -> Result<(), Refusal> {
        Ok(())
    }

    /// The schedules that an instance allows, with K not yet split, each with its cost.
    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules<Self::Cost>, Refusal>;

    fn launch<I: Index>(
        (product, implicit): (&Product, Option<&Implicit>),
        schedule: Schedule,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        let loaded: &[_] = match Self::LOADER {
            Loader::Block => {
                return Ok(launches::launch(product.arguments::<I>(schedule)?, context));
            }
            Loader::Producers => &[],
            Loader::Tma => &product.operands,
        };
        product.persistent_launch::<I>(schedule, (loaded, implicit), context)
    }
}

// SAFETY: the views are those of the product or of its copies in the workspace, and `check_operand`
// and `schedules` check what the kernel needs of them.
unsafe impl<K: GemmKernel> Implements<Gemm> for K {
    type Tiling = K::Tiling;

    fn launches<I: Index>(
        tiling: &K::Tiling,
        problem: &GemmProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        problem.candidate::<K, I>(tiling, context)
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
        let split = GemmProblem { reducer, precision, has_tiling: false, ..problem.clone() };
        let launches = cheapest_launches::<Gemm>(&split, &Tiling::new(), context.card);
        Ok(Candidate::new(f64::MAX, launches.map_err(|_| NO_SPLIT)?))
    }
}

impl GemmKernel for tiled::Instance<Matrices> {
    type Tiling = product::Tiling;
    type Cost = CostTerms;

    fn check_output(_: &Product) -> Result<(), Refusal> {
        Ok(())
    }

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        product.check_vectors(ab, tiling.vector[ab])
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let terms = CostTerms::tiled(tiling, product.dtype, context);
        only(product.schedule(tiling.tile), terms.adding(Addends::of(product), tiling.tile))
    }
}

impl GemmKernel for double_buffered::Instance {
    type Tiling = product::Tiling;
    type Cost = CostTerms;

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        tiled::Instance::<Matrices>::check_operand(tiling, product, ab)
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        tiled::Instance::<Matrices>::schedules(tiling, product, context)
    }
}

impl GemmKernel for gemm_gather::Instance {
    type Tiling = gemm_gather::Tiling;
    type Cost = CostTerms;
    const LOADER: Loader = Loader::Producers;

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        product.check_vectors(ab, tiling.vector)
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        _: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let schedule = product.schedule([gemm_gather::ROWS, gemm_gather::ROWS, ATOM_SIZE]);
        let terms = CostTerms::gather(tiling, product.dtype);
        only(schedule, terms.adding(Addends::of(product), schedule.tile))
    }
}

impl GemmKernel for gemm_async::Instance {
    type Tiling = gemm_async::Tiling;
    type Cost = CostTerms;

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        product.check_vectors(ab, tiling.vector)
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let schedule = product.schedule([tiling.tile[0], tiling.tile[1], ATOM_SIZE]);
        let terms = CostTerms::multistage(tiling, context);
        only(schedule, terms.adding(Addends::of(product), schedule.tile))
    }
}

impl GemmKernel for gemm_vector::Instance {
    type Tiling = gemm_vector::Tiling;
    type Cost = CostTerms;

    fn check_output(_: &Product) -> Result<(), Refusal> {
        Ok(())
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let ([rows, k_tile], k_major) = (tiling.tile(), [tiling.along_depth == 1, true]);
        let matrix = product.operands[0].transposed_if(!k_major[0]);
        require(matrix.vectorises(tiling.vector), NO_VECTORS)?;
        let natural = product.schedule([rows, 1, k_tile]);
        let terms =
            CostTerms::vector(tiling, product.dtype.bytes(), k_major[0] == natural.k_major[0]);
        memory_bound(Schedule { k_major, ..natural }, terms, product.dtype, context)
    }
}

impl GemmKernel for gemm_outer::Instance {
    type Tiling = gemm_outer::Tiling;
    type Cost = CostTerms;
    const CAN_SPLIT: bool = false;

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let [rows, columns] = tiling.block().tile;
        let schedule = product.schedule([rows, columns, 1]);
        memory_bound(schedule, CostTerms::outer(tiling), product.dtype, context)
    }
}

impl GemmKernel for gemm_tiny::Instance {
    type Tiling = gemm_tiny::Tiling;
    type Cost = CostTerms;
    const CAN_SPLIT: bool = false;

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        // Neighbouring threads go down the rows first, which in a taller matrix is not coalesced.
        require(product.rows()[0] <= 4 * tiling.registers() as i64, "it takes at most 32 rows")?;
        let schedule = product.schedule([tiling.registers(), 1, 1]);
        memory_bound(schedule, CostTerms::TINY, product.dtype, context)
    }

    /// A thread for each work tile, in at most a few waves of blocks.
    fn launch<I: Index>(
        (product, _): (&Product, Option<&Implicit>),
        schedule: Schedule,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        let (mut args, sources) = product.arguments::<I>(schedule)?;
        let (Context { instance, card, .. }, work_tiles) = (context, &mut args.scheduler.tiles);
        let most = card.most_blocks.min(64 * card.multiprocessors);
        let blocks = (tiles(work_tiles.total().get(), instance.threads) as usize).min(most);
        work_tiles.grid = Grid { width: blocks as u32, height: 1 };
        Ok(launches::launch((args, sources), context))
    }
}

fn only(schedule: Schedule, terms: CostTerms) -> Result<impl Schedules, Refusal> {
    Ok([(schedule, terms)])
}

/// For a kernel that is bound by memory, unless the card's f64 is slow.
fn memory_bound(
    schedule: Schedule,
    terms: CostTerms,
    dtype: DType,
    context: &Context,
) -> Result<impl Schedules, Refusal> {
    let is_slow = dtype == DType::F64 && !context.card.has_fast_f64;
    let products = if is_slow { schedule.tile.iter().product() } else { 0usize };
    only(schedule, CostTerms { per_k_tile: terms.per_k_tile + products as f64 / SLOW_F64, ..terms })
}

impl Product {
    /// With that tile, no cluster, and each operand read along its closer axis.
    pub(super) fn schedule(&self, tile: [usize; 3]) -> Schedule {
        let k_major = self.operands.map(|operand| !operand.is_column_major());
        Schedule::new(tile, k_major)
    }

    /// Whether an operand can be read along its closer axis in vectors of `width`.
    fn check_vectors(&self, ab: usize, width: usize) -> Result<(), Refusal> {
        let operand = self.operands[ab];
        require(operand.transposed_if(operand.is_column_major()).vectorises(width), NO_VECTORS)
    }
}
