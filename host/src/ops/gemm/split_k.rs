//! The second launch of a split-K, which reduces the partial sums and runs the epilogue.

use tilekit_kernels::epilogue::EpilogueArgs;
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::instance::Template;
use tilekit_kernels::layout::{Batched, I32, Index as _, Strided};
use tilekit_kernels::view::{Awaited, View};

use super::size::GemmSize;
use super::{KERNELS, cost};
use crate::base::DType;
use crate::ops::epilogue::{EpilogueScalars, Targets};
use crate::plan::fields::structures;
use crate::plan::search::TOO_MANY_BLOCKS;
use crate::plan::{Context, Index, Launch, Refusal, WORKSPACE};
use crate::runtime::Instance;

/// What is reduced, and where to.
pub struct Reduction {
    /// The lengths of the three batch axes.
    pub batch: [i64; 3],
    /// `[split, row, column]`, from the start of the workspace.
    pub partials: View<(), Awaited, Batched<Strided<I32, 3>>>,
    pub epilogue: (EpilogueArgs<(), Strided<I32, 2>>, Targets),
}

/// The instances that reduce splits for that of `context`. One with an epilogue of its own needs them
/// in its own catalog.
pub fn reducers(dtype: DType, context: &Context) -> impl Iterator<Item = &'static Instance> {
    let epilogue = context.instance.epilogue;
    let catalog = if epilogue == Template::NONE { &KERNELS } else { context.catalog };
    let all = catalog.of(Template::of::<gemm_sum::Instance>());
    all.filter(move |one| one.reads(dtype) && one.epilogue == epilogue)
}

impl Reduction {
    /// The launch of the best instance for a product of `size`, or of the one that is `asked` for.
    pub fn launch(
        self,
        size: &GemmSize,
        asked: Option<&'static Instance>,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        let Self { batch: [outer, middle, inner], partials, epilogue: (epilogue, targets) } = self;
        let [splits, rows, columns] = partials.descriptor().member.lengths.map(I32::get);
        let offered = reducers(size.dtype, context).filter(|_| asked.is_none());
        let rounds = |tiling| cost::reduction_rounds(size, splits, tiling, &context.card);
        let (instance, tiling) = (offered.chain(asked))
            .filter_map(|instance| Some((instance, instance.tiling_as::<gemm_sum::Tiling>()?)))
            .filter(|(instance, _)| !instance.is_wide)
            .min_by(|a, b| rounds(a.1).total_cmp(&rounds(b.1)))
            .ok_or("no instance reduces its splits")?;

        let [down, across] = tiling.block().tile;
        let tiles = Tiles::new([outer, middle, inner, rows, columns], [1, 1, 1, down, across]);
        let args = gemm_sum::Args { tiles: tiles.ok_or(TOO_MANY_BLOCKS)?, partials, epilogue };
        let context = Context { instance, ..*context };
        Ok(context.launch_listed(args.tiles.grid, args, move |args, binding| {
            args.partials.bind(binding.address(WORKSPACE));
            targets.bind(&mut args.epilogue, binding);
        }))
    }
}

structures!([I: Index] gemm_sum::Args<(), I> { tiles, partials, epilogue });
