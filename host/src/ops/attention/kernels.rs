//! What each of attention's kernels asks of a problem, and its launch.

use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::Grid;
use tilekit_kernels::instance::Template;

use super::arguments::byte_strides;
use super::cost::Speed;
use super::launches::Seen;
use super::*;
use crate::base::TensorDesc;
use crate::plan::fields::structures;
use crate::plan::search::{ONLY_ON_REQUEST, require};
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

structures! {
    [] attention_tma::Args { maps, shift, attention }
    [] attention_fma::Args { attention, first_column }
}

const NOT_PLAIN: Refusal = "it has no soft cap, ALiBi or additive mask, and needs a positive scale";

/// Hopper's time for a score, with heads of that size. The softmax costs as much as 64 more columns would.
fn per_score(head: usize) -> f64 {
    (head + 64) as f64 * 5.5e-7
}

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

/// The map of Q, K or V, as [`attention_tma::Args::maps`] has it. Its address counts from the tensor's.
fn tensor_map(desc: &TensorDesc, shift: usize, box_rows: usize) -> Result<TensorMap, Refusal> {
    let ([batch, head, position, _], shape) = (byte_strides(Some(desc), 4), desc.shape());
    let can_step = [batch, head, position].iter().all(|stride| (0..1 << 40).contains(stride));
    require(
        !desc.is_empty() && can_step && (position > 0 || shape[2] == 1),
        "TMA cannot reach an operand",
    )?;
    let length = |axis: usize, stride| if stride == 0 { 1 } else { shape[axis] };
    let strides =
        [position, position, head, batch].map(|stride| stride.max(WIDEST_ACCESS as i64) as u64);
    Ok(TensorMap {
        address: (shift as u64 * strides[0]).wrapping_neg(),
        lengths: [shape[3], shape[2], shift + 1, length(1, head), length(0, batch)]
            .map(|length| length as u64),
        strides,
        box_rows: box_rows as u32,
        element_bytes: 2,
        ..TensorMap::default()
    })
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
        let shift = if problem.has(KEY_OFFSETS) || problem.has(LENGTHS) { problem.keys } else { 0 };
        let map = |operand: usize, shift, rows| {
            tensor_map(seen.descs[operand].as_ref().expect("it is required"), shift, rows)
        };
        let maps =
            [map(Q, 0, tiling.queries)?, map(K, shift, tiling.keys)?, map(V, shift, tiling.keys)?];

        let speed = Speed {
            tile: [tiling.queries, tiling.keys],
            packs_heads: false,
            per_score: per_score(tiling.head),
            per_work_tile: 1.2,
            least_rows: tiling.queries,
        };
        problem.candidate(
            (seen, problem.schedule(&speed, 1, card)),
            context,
            |mut attention, seen| {
                let Grid { width, height } = attention.order.grid;
                let blocks = (width as usize * height as usize)
                    .min(card.multiprocessors)
                    .min(card.most_blocks);
                attention.order.grid = Grid { width: blocks as u32, height: 1 };
                let (args, places) =
                    (attention_tma::Args { maps, shift: shift as i32, attention }, seen.places);
                let mut launch =
                    context.launch_listed(attention.order.grid, args, move |args, binding| {
                        places.bind(&mut args.attention, binding);
                        for (operand, map) in args.maps.iter_mut().enumerate() {
                            map.address =
                                map.address.wrapping_add(places.address(operand, binding));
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

        // A wave with 16 rows reads twice as much shared memory for each product as one with 32.
        let least_rows = tiling.queries / 4;
        let speed = Speed {
            tile: [tiling.queries, tiling.keys],
            packs_heads: true,
            per_score: per_score(tiling.head) * if least_rows > 16 { 1.9 } else { 2.4 },
            per_work_tile: 1.2,
            least_rows: if tiling.plain == 0 { least_rows } else { tiling.queries },
        };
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
    use attention_fma::{COLUMNS, SIDE};
    let [head_size, columns] = problem.head_sizes;
    let passes = columns.max(1).div_ceil(COLUMNS);
    let speed = Speed {
        tile: [SIDE; 2],
        packs_heads: true,
        per_score: 24.0 * per_score((passes * head_size + columns) / 2),
        per_work_tile: 2.0,
        least_rows: SIDE,
    };
    let planned = (problem.as_given(), problem.schedule(&speed, least_splits, &context.card));
    problem.candidate(planned, context, |attention, &Seen { places, .. }| {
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
