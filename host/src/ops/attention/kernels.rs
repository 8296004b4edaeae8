//! What each of attention's kernels asks of a problem, and its launch.

use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::Grid;
use tilekit_kernels::instance::Template;

use super::cost::Speed;
use super::launches::Seen;
use super::*;
use crate::base::TensorDesc;
use crate::ops::tables::byte_strides;
use crate::plan::fields::structures;
use crate::plan::search::{ONLY_ON_REQUEST, require};
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

structures! {
    [] attention_tma::Args { maps, is_ragged, batch_positions, attention }
    [] attention_fma::Args { attention, first_column }
}

const NOT_PLAIN: Refusal = "it has no soft cap, ALiBi or additive mask, and needs a positive scale";

impl AttentionProblem {
    fn require_heads_within(&self, largest: usize) -> Result<(), Refusal> {
        require(
            self.head_sizes.iter().all(|&size| size <= largest),
            "the heads are larger than its own",
        )?;
        let is_whole = |&size: &usize| size > 0 && size.is_multiple_of(WIDEST_ACCESS / 2);
        require(self.head_sizes.iter().all(is_whole), "the head size is not a multiple of 8")
    }
}

const UNREACHABLE: Refusal = "TMA cannot reach an operand";

/// The map of Q, K or V, with no address.
fn tensor_map(desc: &TensorDesc, box_rows: usize) -> Result<TensorMap, Refusal> {
    let ([batch, head, position, _], shape) = (byte_strides(Some(desc), 4), desc.shape());
    let can_step = [batch, head, position].iter().all(|stride| (0..1 << 40).contains(stride));
    require(!desc.is_empty() && can_step && (position > 0 || shape[2] == 1), UNREACHABLE)?;
    let length = |axis: usize, stride| if stride == 0 { 1 } else { shape[axis] };
    Ok(TensorMap {
        lengths: [shape[3], shape[2], 1, length(1, head), length(0, batch)]
            .map(|length| length as u64),
        strides: [position, position, head, batch]
            .map(|stride| stride.max(WIDEST_ACCESS as i64) as u64),
        box_rows: box_rows as u32,
        element_bytes: 2,
        ..TensorMap::default()
    })
}

/// Makes a map [ragged](attention_tma::Args::is_ragged), and gives the positions from one batch to the next.
fn make_ragged(map: &mut TensorMap) -> Result<i32, Refusal> {
    /// This stride times `RAGGED` is 2^64.
    const WRAPPING: u64 = 1 << 34;
    let ([_, positions, .., batches], [position, .., batch]) = (map.lengths, map.strides);
    let apart = if batches > 1 { batch / position } else { 0 };
    let (ends, ragged) = (
        (batches - 1).saturating_mul(apart).saturating_add(positions + 1),
        attention_tma::RAGGED as u64,
    );
    require(
        position < WRAPPING && ends < 1 << 31 && (batches == 1 || batch % position == 0),
        UNREACHABLE,
    )?;
    [map.lengths[1], map.lengths[2], map.lengths[4], map.strides[3]] =
        [ragged, ends, ragged + 1, WRAPPING - position];
    Ok(apart as i32)
}

// SAFETY: the maps reach only the operands' own elements, and the output has whole, aligned vectors.
unsafe impl Implements<Attention> for attention_tma::Instance {
    type Tiling = attention_tma::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &AttentionProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        problem.require_heads_within(tiling.head)?;
        require(tiling.plain == 0 || problem.is_plain(), NOT_PLAIN)?;
        require(!problem.has(PAGE_TABLE), "it does not read pages")?;
        let (seen, card) = (problem.in_rows(context)?, &context.card);
        let map = |operand: usize, rows| {
            tensor_map(seen.descs[operand].as_ref().expect("it is required"), rows)
        };
        let mut maps = [map(Q, tiling.queries)?, map(K, tiling.keys)?, map(V, tiling.keys)?];
        let is_ragged = problem.has(KEY_OFFSETS) || problem.has(LENGTHS);
        let batch_positions = if is_ragged {
            [make_ragged(&mut maps[K])?, make_ragged(&mut maps[V])?]
        } else {
            [0; 2]
        };

        let speed = Speed::of_tma(tiling);
        problem.candidate(
            (seen, problem.schedule(&speed, 1, card)),
            context,
            |mut attention, seen| {
                let Grid { width, height } = attention.order.grid;
                let blocks = (width as usize * height as usize)
                    .min(card.multiprocessors)
                    .min(card.most_blocks);
                attention.order.grid = Grid { width: blocks as u32, height: 1 };
                let (args, places) = (
                    attention_tma::Args { maps, is_ragged, batch_positions, attention },
                    seen.places,
                );
                let mut launch =
                    context.launch_listed(attention.order.grid, args, move |args, binding| {
                        places.bind(&mut args.attention, binding);
                        for (operand, map) in args.maps.iter_mut().enumerate() {
                            map.address = places.address(operand, binding);
                        }
                    });
                let offset =
                    |nth| offset_of!(attention_tma::Args, maps) + nth * size_of::<TensorMap>();
                launch.dispatch.maps = (0..maps.len()).map(offset).collect();
                vec![launch.narrow(problem.has_tables())]
            },
        )
    }
}

// SAFETY: the rows of Q, K, V and the output are whole, aligned vectors, and a thread's keys are on one page.
unsafe impl Implements<Attention> for attention_mma::Instance {
    type Tiling = attention_mma::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &AttentionProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        problem.require_heads_within(tiling.head)?;
        require(tiling.plain == 0 || problem.is_plain(), NOT_PLAIN)?;
        require(
            tiling.plain == 0 || !problem.has_tables(),
            "it reads no offsets, lengths or pages",
        )?;
        let has_whole_runs = problem.desc(K).shape()[2].is_multiple_of(tiling.keys_per_thread());
        require(
            has_whole_runs || !problem.has(PAGE_TABLE),
            "a thread's keys would be on two pages",
        )?;

        let speed =
            Speed::of_mma(tiling, context.card.blocks_that_fit(context.instance.shared_bytes()));
        let planned = (problem.in_rows(context)?, problem.schedule(&speed, 1, &context.card));
        problem.candidate(planned, context, |args, &Seen { places, .. }| {
            let launch = context.launch_listed(args.order.grid, args, move |args, binding| {
                places.bind(args, binding)
            });
            vec![launch.narrow(problem.has_tables())]
        })
    }
}

/// The candidate of the general kernel, which is the instance of `context`.
fn general(
    problem: &AttentionProblem,
    least_splits: usize,
    context: &Context,
) -> Result<Candidate, Refusal> {
    use attention_fma::COLUMNS;
    let [head_size, columns] = problem.head_sizes;
    let passes = columns.max(1).div_ceil(COLUMNS);
    let speed = Speed::of_fma(passes * head_size + columns);
    let planned = (problem.as_given(), problem.schedule(&speed, least_splits, &context.card));
    problem.candidate(planned, context, |mut attention, &Seen { places, .. }| {
        // Scaling the scores before their maximum is subtracted keeps that exact, however large they are.
        (attention.scoring.is_plain, attention.scoring.factor) = (false, 1.0);
        let pass = |nth| {
            let args = attention_fma::Args { attention, first_column: (nth * COLUMNS) as i32 };
            let launch = context.launch_listed(attention.order.grid, args, move |args, binding| {
                places.bind(&mut args.attention, binding)
            });
            launch.narrow(problem.has_tables())
        };
        (0..passes).map(pass).collect()
    })
}

// SAFETY: it reads and writes its operands by elements.
unsafe impl Implements<Attention> for attention_fma::Instance {
    type Tiling = attention_fma::Tiling;

    fn launches<I: Index>(
        _: &Self::Tiling,
        problem: &AttentionProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        general(problem, 1, context)
    }
}

// SAFETY: as above.
unsafe impl Implements<Attention> for attention_join::Instance {
    type Tiling = attention_join::Tiling;

    /// It only follows another kernel. Asked for by name, it follows the general one.
    fn launches<I: Index>(
        _: &Self::Tiling,
        problem: &AttentionProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        context.within(ONLY_ON_REQUEST)?;
        let mut all = KERNELS.of(Template::of::<attention_fma::Instance>());
        let instance =
            all.find(|one| one.reads(problem.dtype())).ok_or("no instance comes before it")?;
        let candidate = general(problem, 3, &Context { instance, ..*context })?;
        Ok(Candidate { cost: ONLY_ON_REQUEST + candidate.cost, ..candidate })
    }
}
