//! The arguments that attention's kernels share, and their binding to tensors.

use std::f32::consts::LOG2_E;

use tilekit_kernels::grid::attention_args::{AttentionArgs, HeadTensor, Results, Scoring};
use tilekit_kernels::grid::index_list::Report;

use tilekit_kernels::grid::kv_sequence::Sequences;
use tilekit_kernels::grid::query_order::QueryOrder;
use tilekit_kernels::layout::Divisor;

use super::*;
use crate::base::TensorDesc;
use crate::ops::tables::{byte_strides, index_table};
use crate::plan::fields::{dense, structures};
use crate::plan::{Binding, WORKSPACE};

dense!([] HeadTensor, [] QueryOrder);

structures! {

    [] Sequences { count, queries, keys, query_offsets, key_offsets, lengths, page_table, page_size, pages, report }
    [] Scoring { mask, slopes, window, is_plain, scale, softcap, factor }
    [] Results { output, lse, partials, split_stride, columns }
    [] AttentionArgs { q, k, v, head_size, group, packed_heads, order, sequences, scoring, results }
}

/// Where a kernel finds each operand: in the workspace, from an offset, or else as it was given.
#[derive(Clone, Copy, Default)]
pub struct Places {
    pub copies: [Option<usize>; MASK + 1],
    /// Those of a split's partial results.
    pub partials: Option<usize>,
}

impl Places {
    pub fn address(&self, operand: usize, binding: &Binding<'_>) -> u64 {
        match self.copies.get(operand) {
            Some(&Some(offset)) => binding.address(WORKSPACE) + offset as u64,
            _ => binding.address(operand),
        }
    }

    pub fn bind_results(&self, results: &mut Results, binding: &Binding<'_>) {
        results.output.address = self.address(OUTPUT, binding);
        results.lse.address = self.address(LSE, binding);
        results.partials.address =
            self.partials.map_or(0, |offset| binding.address(WORKSPACE) + offset as u64);
    }

    pub fn bind(&self, args: &mut AttentionArgs, binding: &Binding<'_>) {
        let AttentionArgs { q, k, v, sequences, scoring, results, .. } = args;
        let addresses = [
            (Q, &mut q.address),
            (K, &mut k.address),
            (V, &mut v.address),
            (MASK, &mut scoring.mask.address),
            (SLOPES, &mut scoring.slopes.address),
            (QUERY_OFFSETS, &mut sequences.query_offsets.address),
            (KEY_OFFSETS, &mut sequences.key_offsets.address),
            (LENGTHS, &mut sequences.lengths.address),
            (PAGE_TABLE, &mut sequences.page_table.address),
        ];
        for (operand, address) in addresses {
            *address = self.address(operand, binding);
        }
        sequences.report = binding.report;
        self.bind_results(results, binding);
    }
}

impl AttentionProblem {
    /// With no addresses, and no partial results. `descs` are the first operands, as the kernel sees them.
    pub(super) fn arguments(
        &self,
        descs: &[Option<TensorDesc>],
        packed_heads: usize,
        order: QueryOrder,
    ) -> AttentionArgs {
        let desc = |operand: usize| descs.get(operand).unwrap_or(&self.descs[operand]).as_ref();
        let tensor =
            |operand, rank| HeadTensor { address: 0, strides: byte_strides(desc(operand), rank) };
        let table = |operand, rank| index_table(desc(operand), rank);
        let sequences = Sequences {
            count: self.sequences as i32,
            queries: self.queries as i32,
            keys: self.keys as i32,
            query_offsets: table(QUERY_OFFSETS, 1),
            key_offsets: table(KEY_OFFSETS, 1),
            lengths: table(LENGTHS, 1),
            page_table: table(PAGE_TABLE, 2),
            page_size: Divisor::new(self.desc(K).shape()[2].max(1) as i64),
            pages: self.desc(K).shape()[0] as i32,
            report: Report::default(),
        };
        let scoring = Scoring {
            mask: tensor(MASK, 4),
            slopes: tensor(SLOPES, 2),
            window: self.window.map(|keys| keys as i32),
            is_plain: self.is_plain(),
            scale: self.scale / self.softcap.unwrap_or(1.0),
            softcap: self.softcap.unwrap_or(0.0),
            factor: if self.is_plain() { self.scale * LOG2_E } else { 1.0 },
        };
        let [head_size, columns] = self.head_sizes.map(|size| size as i32);
        let (output, lse) = (tensor(OUTPUT, 4), tensor(LSE, 3));
        AttentionArgs {
            q: tensor(Q, 4),
            k: tensor(K, 4),
            v: tensor(V, 4),
            head_size,
            group: Divisor::new(self.group() as i64),
            packed_heads: Divisor::new(packed_heads as i64),
            order,
            sequences,
            scoring,
            results: Results {
                output,
                lse,
                partials: HeadTensor::default(),
                split_stride: 0,
                columns,
            },
        }
    }
}
