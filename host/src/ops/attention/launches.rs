//! The launches around attention's own: copies of operands that a kernel cannot read as they lie, and the join of splits.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::attention_args::{AttentionArgs, STATISTICS};
use tilekit_kernels::grid::query_order::QueryOrder;
use tilekit_kernels::instance::Template;
use tilekit_kernels::layout::Radix;

use super::arguments::Places;
use super::cost::{self, Schedule};
use super::*;
use crate::base::{DType, TensorDesc};
use crate::ops::CopyOp;
use crate::ops::tables::byte_strides;
use crate::plan::fields::structures;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, WORKSPACE_TOO_LARGE, require};
use crate::plan::{Candidate, Context, Launch, Place, Refusal, WORKSPACE};

structures!([] attention_join::Args { results, query_offsets, sequences, splits, threads, blocks });

/// The operands as a kernel sees them.
pub struct Seen {
    pub descs: [Option<TensorDesc>; MASK + 1],
    pub places: Places,
    /// The workspace that copies take.
    bytes: usize,
    cost: f64,
}

/// Whether the matrix cores' kernels can take an operand as it lies. They read a mask by elements, and all else by vectors.
fn has_rows(operand: usize, desc: &TensorDesc) -> bool {
    let [outer @ .., last] = byte_strides::<4>(Some(desc), 4);
    let is_aligned = desc.alignment() >= WIDEST_ACCESS
        && outer.iter().all(|stride| stride % WIDEST_ACCESS as i64 == 0);
    desc.is_empty() || (last == 2 && (operand == MASK || is_aligned))
}

impl AttentionProblem {
    /// As they were given.
    pub(super) fn as_given(&self) -> Seen {
        Seen {
            descs: from_fn(|operand| self.descs[operand].clone()),
            places: Places::default(),
            bytes: 0,
            cost: 0.0,
        }
    }

    /// For the matrix cores' kernels, with a row-major copy of each that they cannot take.
    pub(super) fn in_rows(&self, context: &Context) -> Result<Seen, Refusal> {
        let mut seen = self.as_given();
        for (operand, desc) in seen.descs.iter_mut().enumerate() {
            let Some(desc) = desc.as_mut().filter(|desc| !has_rows(operand, desc)) else {
                continue;
            };
            match operand {
                K | V => require(
                    !self.has(PAGE_TABLE),
                    "the rows of the pages are not whole, aligned vectors",
                )?,
                OUTPUT => require(
                    !self.has(QUERY_OFFSETS),
                    "the rows of the packed output are not whole, aligned vectors",
                )?,
                MASK => {
                    require(desc.shape().last() > Some(&1), "the mask broadcasts along the keys")?
                }
                _ => {}
            }
            *desc = TensorDesc::new(desc.dtype(), desc.shape()).map_err(|_| WORKSPACE_TOO_LARGE)?;
            seen.places.copies[operand] = Some(seen.bytes);
            seen.bytes = seen
                .bytes
                .checked_add(desc.bytes().next_multiple_of(256))
                .ok_or(WORKSPACE_TOO_LARGE)?;
            seen.cost += cost::moving(2 * desc.bytes(), &context.card);
        }
        Ok(seen)
    }

    /// The shape of one split's partial results.
    fn partial_shape(&self) -> [usize; 4] {
        let columns = STATISTICS + self.head_sizes[1].max(1).next_multiple_of(4);
        [self.desc(Q).shape()[0], self.heads[0], self.queries, columns]
    }

    pub(super) fn partial_bytes(&self) -> usize {
        self.partial_shape().into_iter().fold(4, usize::saturating_mul)
    }

    /// The candidate whose own launches `attend` makes.
    pub(super) fn candidate(
        &self,
        (mut seen, schedule): (Seen, Schedule),
        context: &Context,
        attend: impl FnOnce(AttentionArgs, &Seen) -> Vec<Launch>,
    ) -> Result<Candidate, Refusal> {
        let (cost, splits) = (schedule.cost + seen.cost, schedule.counts[1]);
        context.within(cost)?;
        if self.sequences == 0 {
            return Ok(Candidate::new(cost, []));
        }
        let order =
            QueryOrder::new(schedule.counts.map(|count| count as i64), schedule.section as i64);
        let mut args =
            self.arguments(&seen.descs, schedule.packed_heads, order.ok_or(TOO_MANY_BLOCKS)?);
        if context.is_estimate {
            return Ok(Candidate::new(cost, []));
        }
        let mut join = None;
        if splits > 1 {
            let partials = TensorDesc::new(DType::F32, self.partial_shape())
                .map_err(|_| WORKSPACE_TOO_LARGE)?;
            args.results.partials.strides = byte_strides(Some(&partials), 4);
            args.results.split_stride = partials.bytes() as i64;
            seen.places.partials = Some(seen.bytes);
            join = Some(self.join(&args, (seen.places, splits), context)?);
            seen.bytes += splits * partials.bytes();
        }

        let copy = |operand: usize| {
            let (Some(offset), Some(given), Some(copied)) =
                (seen.places.copies[operand], &self.descs[operand], &seen.descs[operand])
            else {
                return Ok(Vec::new());
            };
            let [given, copied] =
                [Place::new(given, operand, 0), Place::new(copied, WORKSPACE, offset as i64)];
            context.chain(
                &CopyOp::new(),
                if operand == OUTPUT { [copied, given] } else { [given, copied] },
                (),
                seen.bytes,
            )
        };
        let own = attend(args, &seen).into_iter().map(|launch| match self.has_tables() {
            true => launch.workspace(seen.bytes).reporting(Attention::NAME),
            false => launch.workspace(seen.bytes),
        });
        let before = [copy(Q)?, copy(K)?, copy(V)?, copy(MASK)?].into_iter().flatten();
        Ok(Candidate::new(cost, before.chain(own).chain(join).chain(copy(OUTPUT)?)))
    }

    fn join(
        &self,
        args: &AttentionArgs,
        (places, splits): (Places, usize),
        context: &Context,
    ) -> Result<Launch, Refusal> {
        let mut joins = KERNELS.of(Template::of::<attention_join::Instance>());
        let instance =
            joins.find(|one| one.reads(self.dtype())).ok_or("no instance joins its splits")?;
        let mut lengths = self.partial_shape().map(|length| length as i64);
        lengths[3] -= STATISTICS as i64;
        require(lengths.iter().product::<i64>() <= INDEX_32_LIMIT, TOO_MANY_BLOCKS)?;
        let args = attention_join::Args {
            results: args.results,
            query_offsets: args.sequences.query_offsets,
            sequences: args.sequences.count,
            splits: splits as i32,
            threads: Radix::new(lengths),
            blocks: Tiles::new([lengths.iter().product()], [instance.threads()])
                .ok_or(TOO_MANY_BLOCKS)?,
        };
        Ok(Context { instance, ..*context }.launch_listed(
            args.blocks.grid,
            args,
            move |args, binding| {
                places.bind_results(&mut args.results, binding);
                args.query_offsets.address = binding.address(QUERY_OFFSETS);
            },
        ))
    }
}
