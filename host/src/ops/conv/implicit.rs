//! The schedules and the launches of the implicit GEMM kernels whose threads find each pixel.

use std::array::from_fn;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::grid::gemm::product;
use tilekit_kernels::layout::{Flattened, Merged, Unfolded};
use tilekit_kernels::pipeline::registers::Operand;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT};
use super::operand::{Loading, flattened};
use super::phase::Phase;
use super::problem::ConvKernel;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::cost::{Cheapest, CostTerms};
use crate::ops::gemm::launches::{self, Sources};
use crate::ops::gemm::size::{GemmSize, MOST_SPLITS, Schedule};
use crate::plan::search::{cheapest, require};
use crate::plan::{Context, Index, Launch, Refusal};

type Args<I, O> = (product::Args<(), I, Unfolded<I>, O>, Sources);
pub type Launched = Result<Launch<EpilogueScalars>, Refusal>;

/// What a kernel does about an output whose pixels are closer in memory than its channels.
#[derive(PartialEq)]
pub enum Transposing {
    /// The filter is A.
    Operands,
    /// Its epilogue transposes.
    Accumulator,
    /// Its lanes are neighbours along A's rows anyway.
    Nothing,
}

/// What the implicit GEMM kernels differ in.
pub trait ImplicitKernel: 'static {
    type Tiling: 'static;
    const TRANSPOSING: Transposing = Transposing::Operands;
    /// Whether TMA can load a 16-bit filter.
    const HAS_TMA: bool = false;
    /// Whether the output's columns must be evenly spaced.
    const NEEDS_EVEN_COLUMNS: bool = false;

    /// Its tile, and the elements in each load of a thread.
    fn shape(tiling: &Self::Tiling) -> ([usize; 3], usize);

    /// Refuses what it cannot load so.
    fn check(_: &[Loading; 2], _: &Phase) -> Result<(), Refusal> {
        Ok(())
    }

    fn terms(
        tiling: &Self::Tiling,
        loadings: &[Loading; 2],
        phase: &Phase,
        context: &Context,
    ) -> CostTerms;

    /// By default there is a block for each work tile.
    fn multiply<I: Index>(implicit: &Implicit, all: &Correlation, context: &Context) -> Launched {
        Ok(launches::launch(implicit.for_any_output::<I>(all)?, context))
    }
}

/// How an instance takes a correlation.
pub struct Implicit {
    /// The tensors that are A and B.
    tensors: [usize; 2],
    /// Whether TMA loads each.
    uses_tma: [bool; 2],
    pub schedule: Schedule,
    splits: i64,
    /// Whether the output's columns are the image's rows.
    pub is_transposed: bool,
}

impl<K: ImplicitKernel> ConvKernel for K {
    type Tiling = K::Tiling;
    type Schedule = Implicit;

    fn schedule<I: Index>(
        tiling: &K::Tiling,
        phase: &Phase,
        context: &Context,
    ) -> Result<(f64, Implicit), Refusal> {
        require(phase.spreads == [1; 3], "the stride has too many phases")?;
        let ((tile, vector), output) = (K::shape(tiling), phase.output());
        let is_transposed = output.is_transposed && K::TRANSPOSING != Transposing::Nothing;
        let swaps = is_transposed && K::TRANSPOSING == Transposing::Operands;
        let tensors = if swaps { [FILTER, IMAGE] } else { [IMAGE, FILTER] };

        let image = phase.loading(IMAGE, vector)?;
        let priced = |filter: Result<Loading, _>| {
            let loadings = if swaps { [filter?, image] } else { [image, filter?] };
            K::check(&loadings, phase)?;
            Ok((loadings, K::terms(tiling, &loadings, phase, context)))
        };
        let has_tma = K::HAS_TMA && phase.dtype.bytes() == 2;
        let by_tma = has_tma.then(|| phase.tma_loading(tile[usize::from(!swaps)])).flatten();
        let filters = [phase.loading(FILTER, vector)].into_iter().chain(by_tma.map(Ok));
        let (loadings, terms) = cheapest(filters.map(priced), |(_, terms)| terms.per_k_tile)?;

        let size = in_order(phase.size, tensors);
        // The columns of partial sums are always one axis.
        let must_split = K::NEEDS_EVEN_COLUMNS && !output.has_even_columns;
        let lengths = size.split_lengths(tile[2], 1..=phase.most_splits(tile[2]).min(MOST_SPLITS));
        let lengths = lengths.filter(|&length| !must_split || size.splits(length) > 1);
        let k_major = loadings.map(|one| one.k_major);
        let mut best = Cheapest::under(context.limit);
        best.try_splits(&terms, &size, Schedule::new(tile, k_major), lengths, &context.card);
        let (time, schedule) = best.found().ok_or("the output's columns are not evenly spaced")?;
        let (uses_tma, splits) =
            (loadings.map(|one| one.uses_tma), size.splits(schedule.split_length));
        Ok((time, Implicit { tensors, uses_tma, schedule, splits, is_transposed }))
    }

    fn launch<I: Index>(
        implicit: &Implicit,
        phase: &Phase,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        phase.launches(implicit.splits, context, |all| K::multiply::<I>(implicit, all, context))
    }
}

impl Implicit {
    /// The tensor maps of A, B and the output, each with its operand.
    pub fn maps(&self, all: &Correlation) -> [Option<(TensorMap, usize)>; 4] {
        let loaded = |ab: usize| {
            self.uses_tma[ab].then(|| Some(all.filter_map(self.schedule.tile[ab])?.0))?
        };
        let stored = all.store_map(all.rows_and_columns(self.is_transposed), self.splits);
        let (maps, tensors) =
            ([loaded(0), loaded(1), stored, None], [self.tensors[0], self.tensors[1], OUTPUT]);
        from_fn(|nth| Some((maps[nth]?, all.placement(tensors[nth]).operand)))
    }

    pub fn for_any_output<I: Index>(
        &self,
        all: &Correlation,
    ) -> Result<Args<I, Flattened<Merged<I>>>, Refusal> {
        let axes = all.rows_and_columns(self.is_transposed);
        self.arguments(all, |tensor| flattened(axes, tensor, [0; 3]))
    }

    /// `written` describes the output or an addend.
    pub fn arguments<I: Index, O: Copy>(
        &self,
        all: &Correlation,
        written: impl Fn(usize) -> O,
    ) -> Result<Args<I, O>, Refusal> {
        let matrix = Some(all.rows_and_columns(self.is_transposed));
        let (epilogue, targets) = all.epilogue([Axis::ONE, all.groups, Axis::ONE], matrix, written);
        let [a, b] = self.tensors.map(|tensor| all.unfolded(tensor));
        let (sources, k_major) = ([a?, b?], self.schedule.k_major);
        let args = product::Args {
            scheduler: in_order(all.size(), self.tensors).scheduler(self.schedule)?,
            operands: from_fn(|ab| Operand { source: sources[ab], k_major: k_major[ab] }),
            is_transposed: self.is_transposed && self.tensors[0] == IMAGE,
            epilogue,
        };
        let operands = self.tensors.map(|tensor| all.placement(tensor).operand);
        Ok((args, Sources { operands, epilogue: targets }))
    }
}

/// With `tensors` as A and B.
fn in_order(size: GemmSize, tensors: [usize; 2]) -> GemmSize {
    GemmSize { rows: tensors.map(|tensor| size.rows[tensor]), ..size }
}
