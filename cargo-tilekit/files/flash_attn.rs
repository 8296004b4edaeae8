//! The functions of candle-flash-attn, on tilekit. `cargo tilekit patch-candle` wrote this file.
//!
//! Tensors are `[batch, positions, heads, head]`, in f16, bf16 or f32. The `varlen` forms have no batch axis: `seqlens_q`
//! and `seqlens_k` give where each sequence starts, and then where the last ends. The longest lengths are not needed.
//! A window is the keys that a query sees to the left and to the right of its own position, and `None` is all of them.
#![allow(clippy::too_many_arguments)]

use candle_core::cuda::attention::{Attend, Role};
use candle_core::cuda::tilekit::Attention;
use candle_core::{CpuStorage, CudaStorage, CustomOp3, DType, Layout, Result, Shape, Tensor, bail};

/// The options, as a custom op of q, k and v.
pub struct FlashAttn {
    pub softmax_scale: f32,
    pub alibi_slopes: Option<Tensor>,
    pub window_size_left: Option<usize>,
    pub window_size_right: Option<usize>,
    pub softcap: Option<f32>,
}

impl FlashAttn {
    fn new(
        softmax_scale: f32,
        [left, right]: [Option<usize>; 2],
        slopes: Option<&Tensor>,
        softcap: Option<f32>,
    ) -> Self {
        Self {
            softmax_scale,
            alibi_slopes: slopes.cloned(),
            window_size_left: left,
            window_size_right: right,
            softcap,
        }
    }

    /// A soft cap of 0 is none.
    fn with(&self, mut more: Vec<(Role, Tensor)>) -> Attend {
        let options = Attention::new()
            .scale(self.softmax_scale.into())
            .window(self.window_size_left, self.window_size_right);
        let options = self
            .softcap
            .filter(|&cap| cap != 0.0)
            .map(f64::from)
            .into_iter()
            .fold(options, Attention::softcap);
        if let Some(slopes) = &self.alibi_slopes {
            more.push((|all, slopes| all.slopes(slopes), slopes.clone()));
        }
        Attend { options, more, has_positions_first: true }
    }

    fn dense(self, [q, k, v]: [&Tensor; 3]) -> Result<Tensor> {
        q.apply_op3(k, v, self)
    }

    fn packed(
        self,
        [q, k, v]: [&Tensor; 3],
        query_offsets: &Tensor,
        key_offsets: &Tensor,
    ) -> Result<Tensor> {
        let attend = self.with(vec![
            (|all, offsets| all.query_offsets(offsets), query_offsets.clone()),
            (|all, offsets| all.key_offsets(offsets), key_offsets.clone()),
        ]);
        q.unsqueeze(0)?.apply_op3(&k.unsqueeze(0)?, &v.unsqueeze(0)?, attend)?.squeeze(0)
    }
}

impl CustomOp3 for FlashAttn {
    fn name(&self) -> &'static str {
        "flash-attn"
    }

    fn cpu_fwd(
        &self,
        q: &CpuStorage,
        q_layout: &Layout,
        k: &CpuStorage,
        k_layout: &Layout,
        v: &CpuStorage,
        v_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        self.with(Vec::new()).cpu_fwd(q, q_layout, k, k_layout, v, v_layout)
    }

    fn cuda_fwd(
        &self,
        q: &CudaStorage,
        q_layout: &Layout,
        k: &CudaStorage,
        k_layout: &Layout,
        v: &CudaStorage,
        v_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        self.with(Vec::new()).cuda_fwd(q, q_layout, k, k_layout, v, v_layout)
    }
}

/// `softmax(softmax_scale * q kᵀ) v`. Groups of query heads may share a head of `k` and `v`.
pub fn flash_attn(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [None, causal.then_some(0)], None, None).dense([q, k, v])
}

/// [`flash_attn`] with a window.
pub fn flash_attn_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [window_size_left, window_size_right], None, None)
        .dense([q, k, v])
}

/// [`flash_attn`] with a slope in f32 for each head.
pub fn flash_attn_alibi(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [None, causal.then_some(0)], Some(alibi_slopes), None)
        .dense([q, k, v])
}

/// With both.
pub fn flash_attn_alibi_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [window_size_left, window_size_right], Some(alibi_slopes), None)
        .dense([q, k, v])
}

/// With a soft cap too.
pub fn flash_attn_alibi_windowed_softcap(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: Option<&Tensor>,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    softcap: f32,
) -> Result<Tensor> {
    FlashAttn::new(
        softmax_scale,
        [window_size_left, window_size_right],
        alibi_slopes,
        Some(softcap),
    )
    .dense([q, k, v])
}

/// [`flash_attn`] for packed sequences.
pub fn flash_attn_varlen(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [None, causal.then_some(0)], None, None).packed(
        [q, k, v],
        seqlens_q,
        seqlens_k,
    )
}

/// [`flash_attn_windowed`] for packed sequences.
pub fn flash_attn_varlen_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [window_size_left, window_size_right], None, None).packed(
        [q, k, v],
        seqlens_q,
        seqlens_k,
    )
}

/// [`flash_attn_alibi`] for packed sequences.
pub fn flash_attn_varlen_alibi(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [None, causal.then_some(0)], Some(alibi_slopes), None).packed(
        [q, k, v],
        seqlens_q,
        seqlens_k,
    )
}

/// [`flash_attn_alibi_windowed`] for packed sequences.
pub fn flash_attn_varlen_alibi_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, [window_size_left, window_size_right], Some(alibi_slopes), None)
        .packed([q, k, v], seqlens_q, seqlens_k)
}

/// [`flash_attn_alibi_windowed_softcap`] for packed sequences.
pub fn flash_attn_varlen_alibi_windowed_softcap(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: Option<&Tensor>,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    softcap: f32,
) -> Result<Tensor> {
    FlashAttn::new(
        softmax_scale,
        [window_size_left, window_size_right],
        alibi_slopes,
        Some(softcap),
    )
    .packed([q, k, v], seqlens_q, seqlens_k)
}

/// For packed queries and a paged cache. `k` and `v` are `[pages, page size, heads, head]`, and `block_table` has a row
/// of pages for each sequence.
///
/// `mm_prefix_ranges` is `[sequences, ranges, 2]`. A query from the first position of a range up to its second sees all
/// the keys of that range, whatever the window.
pub fn flash_attn_varlen_paged_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    block_table: &Tensor,
    mm_prefix_ranges: Option<&Tensor>,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    page_block_size: usize,
    softcap: Option<f32>,
) -> Result<Tensor> {
    if k.dims4()?.1 != page_block_size {
        bail!("the pages have {page_block_size} keys, but the shape of k is {:?}", k.dims());
    }
    let (sequences, pages) = block_table.dims2()?;
    let lengths = (seqlens_k.narrow(0, 1, sequences)? - seqlens_k.narrow(0, 0, sequences)?)?;
    let mut more: Vec<(Role, _)> = vec![
        (|all, offsets| all.query_offsets(offsets), seqlens_q.clone()),
        (|all, lengths| all.key_lengths(lengths), lengths.clone()),
        (|all, table| all.page_table(table), block_table.clone()),
    ];
    let mut window = [window_size_left, window_size_right];
    if let Some(ranges) = mm_prefix_ranges {
        let positions = Positions::new(q.dim(0)?, seqlens_q, &lengths)?;
        let sees = positions.sees(pages * page_block_size, std::mem::take(&mut window), ranges)?;
        more.push((|all, mask| all.mask(mask), sees.to_dtype(q.dtype())?.log()?));
    }
    q.unsqueeze(0)?
        .apply_op3(k, v, FlashAttn::new(softmax_scale, window, None, softcap).with(more))?
        .squeeze(0)
}

/// For each packed query: its sequence, and its position among that sequence's keys, as a column.
struct Positions {
    sequences: Tensor,
    positions: Tensor,
}

impl Positions {
    fn new(queries: usize, offsets: &Tensor, lengths: &Tensor) -> Result<Self> {
        let (count, all) = (lengths.dim(0)?, Tensor::arange(0, queries as i64, offsets.device())?);
        let ends = offsets.narrow(0, 1, count)?.to_dtype(DType::I64)?;
        let passed = all.unsqueeze(1)?.broadcast_ge(&ends)?.to_dtype(DType::U32)?.sum(1)?;
        let sequences = passed.minimum(count.saturating_sub(1) as u32)?;
        let leads = (lengths.to_dtype(DType::I64)? - ends)?.index_select(&sequences, 0)?;
        Ok(Self { positions: (all + leads)?.unsqueeze(1)?, sequences })
    }

    /// 1 for each query and key that are within the window, or within one of `ranges`, and 0 for the rest.
    fn sees(&self, keys: usize, window: [Option<usize>; 2], ranges: &Tensor) -> Result<Tensor> {
        let keys = Tensor::arange(0, keys as i64, ranges.device())?.unsqueeze(0)?;
        let within = |at: &Tensor, start: &Tensor, end: &Tensor| {
            at.broadcast_ge(start)? * at.broadcast_lt(end)?
        };
        let [left, right] =
            window.map(|keys| keys.unwrap_or(usize::MAX).min(u32::MAX as usize) as f64);
        let mut sees =
            within(&keys, &(&self.positions - left)?, &(&self.positions + (right + 1.0))?)?;
        let ranges = ranges.to_dtype(DType::I64)?.index_select(&self.sequences, 0)?;
        for nth in 0..ranges.dim(1)? {
            let range = ranges.get_on_dim(1, nth)?;
            let (start, end) = (range.narrow(1, 0, 1)?, range.narrow(1, 1, 1)?);
            sees = sees.maximum(&within(&keys, &start, &end)?.broadcast_mul(&within(
                &self.positions,
                &start,
                &end,
            )?)?)?;
        }
        Ok(sees)
    }
}
