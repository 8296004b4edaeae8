//! Attention's forward pass.

mod arguments;
mod cost;
mod kernels;
mod launches;
mod problem;
pub(super) mod reference;

use tilekit_kernels::grid::{attention_fma, attention_join, attention_mma, attention_tma};

use self::problem::AttentionProblem;
use crate::base::Result;
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Kernels, Stream, Tensor, Tiling};

pub(super) static KERNELS: Kernels = family!(attention, tilekit_images_attention);

/// `softmax(scale * Q Kᵀ + mask) V`, without the scores in memory.
///
/// Its operands are `q` of `[B, H, Q, D]`, `k` of `[B, N, K, D]`, `v` of `[B, N, K, E]`, the output of
/// `[B, H, Q, E]`, and the optional ones of [`AttentionOperands`] in their order. They are f16, bf16 or f32, with any
/// strides. Query head `h` uses KV head `h / (H / N)`.
///
/// The last query is level with the last key, so query `i` is at position `i + K - Q`. A query that sees no key
/// gives 0. `Q` and `K` are at most 10^9.
///
/// ```
/// use tilekit::{Attention, AttentionOperands, Device, ndarray::Array4};
///
/// let stream = Device::auto()?.stream()?;
/// let (q, k) = (stream.zeros::<f32>([1, 1, 2, 1])?, stream.zeros::<f32>([1, 1, 3, 1])?);
/// let v = stream.upload(&Array4::from_shape_fn([1, 1, 3, 1], |(.., key, _)| 3.0 * key as f32))?;
/// let mut output = stream.empty::<f32>([1, 1, 2, 1])?;
/// Attention::new().causal(true).run(&stream, &q, &k, &v, &mut output, AttentionOperands::new())?;
/// assert_eq!(stream.download::<f32>(&output)?[[0, 0, 0, 0]], 1.5);
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attention {
    is_causal: bool,
    /// How many keys a query sees before its own position, and how many after.
    window: [Option<usize>; 2],
    scale_bits: Option<u32>,
    softcap_bits: Option<u32>,
    tiling: Tiling,
}

impl Attention {
    /// Every query sees every key, and the scale is `1 / sqrt(D)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether a query sees no key after its own position.
    #[must_use]
    pub fn causal(self, is_causal: bool) -> Self {
        Self { is_causal, ..self }
    }

    /// A sliding window: a query sees its own position, and at most that many keys `before` and `after` it. `None` is
    /// no limit. A causal window of 4,096 keys is `.causal(true).window(4095, None)`.
    #[must_use]
    pub fn window(self, before: impl Into<Option<usize>>, after: impl Into<Option<usize>>) -> Self {
        Self { window: [before.into(), after.into()], ..self }
    }

    /// What the products are multiplied by. It is rounded to f32, and must be finite.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale_bits: Some((scale as f32).to_bits()), ..self }
    }

    /// Takes each scaled product `s` to `cap * tanh(s / cap)`, before ALiBi and the mask are added. It is positive.
    #[must_use]
    pub fn softcap(self, cap: f64) -> Self {
        Self { softcap_bits: Some((cap as f32).to_bits()), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(
        &self,
        stream: &Stream,
        q: &Tensor,
        k: &Tensor,
        v: &Tensor,
        output: &mut Tensor,
        more: AttentionOperands<'_>,
    ) -> Result<()> {
        stream.run(self, [q, k, v, output].map(Some).into_iter().chain(more.0), ())
    }
}

/// The optional operands of an [`Attention`].
///
/// Offsets, lengths and page tables are u8, u32, i32 or i64, and only the device reads them, so one recorded graph
/// serves every step of decoding. A bad one is [reported](crate::Error::BadIndex): a sequence with a bad offset or
/// length is empty, and a page that is outside the pool reads as zeros.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOperands<'a>([Option<&'a Tensor>; 7]);

impl<'a> AttentionOperands<'a> {
    /// None of them.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, operand: usize, tensor: &'a Tensor) -> Self {
        self.0[operand - MASK] = Some(tensor);
        self
    }

    /// It has the type of `q`, broadcasts to `[B, H, Q, K]`, and is added to the scores. Its rows lie as
    /// those of `q` do, and its columns count from each sequence's first key.
    #[must_use]
    pub fn mask(self, mask: &'a Tensor) -> Self {
        self.with(MASK, mask)
    }

    /// ALiBi: f32 that broadcast to `[B, H]`. A score loses its head's slope times the distance from the query's
    /// position to the key.
    #[must_use]
    pub fn slopes(self, slopes: &'a Tensor) -> Self {
        self.with(SLOPES, slopes)
    }

    /// A second output, f32 of `[B, H, Q]`: the natural logarithm of the sum of the exponentials of each query's scores.
    #[must_use]
    pub fn log_sum_exp(self, lse: &'a mut Tensor) -> Self {
        self.with(LSE, lse)
    }

    /// Packs the queries: `q` and the outputs have a batch of 1, and sequence `b` has their positions from
    /// `offsets[b]` up to `offsets[b + 1]`. Positions outside every sequence are not written.
    #[must_use]
    pub fn query_offsets(self, offsets: &'a Tensor) -> Self {
        self.with(QUERY_OFFSETS, offsets)
    }

    /// The same for `k` and `v`.
    #[must_use]
    pub fn key_offsets(self, offsets: &'a Tensor) -> Self {
        self.with(KEY_OFFSETS, offsets)
    }

    /// Of `[B]`: how many of its keys each sequence uses, which is then its `K`. The rest may hold anything.
    #[must_use]
    pub fn key_lengths(self, lengths: &'a Tensor) -> Self {
        self.with(LENGTHS, lengths)
    }

    /// Of `[B, P]`: the pages of each sequence, in order. `k` and `v` are then pools of `[pages, N, page size, D]`.
    #[must_use]
    pub fn page_table(self, table: &'a Tensor) -> Self {
        self.with(PAGE_TABLE, table)
    }
}

const Q: usize = 0;
const K: usize = 1;
const V: usize = 2;
const OUTPUT: usize = 3;
const MASK: usize = 4;
const SLOPES: usize = 5;
const LSE: usize = 6;
const QUERY_OFFSETS: usize = 7;
const KEY_OFFSETS: usize = 8;
const LENGTHS: usize = 9;
const PAGE_TABLE: usize = 10;

const OPERANDS: [Operand; 11] = [
    Operand::input("query tensor").called("the queries"),
    Operand::input("key tensor").called("the keys"),
    Operand::input("value tensor").called("the values"),
    Operand::output("output").called("the output"),
    Operand::input("mask").called("the mask").optional(),
    Operand::input("slope tensor").called("the slopes").optional(),
    Operand::output("log-sum-exp").called("the log-sum-exp").optional(),
    Operand::input("query offset list").called("the query offsets").optional(),
    Operand::input("key offset list").called("the key offsets").optional(),
    Operand::input("length list").called("the lengths").optional(),
    Operand::input("page table").called("the page table").optional(),
];

impl Operation for Attention {
    const NAME: &'static str = "attention";
    type Problem = AttentionProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        &OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<AttentionProblem> {
        AttentionProblem::new(self, operands)
    }

    fn search(_: &AttentionProblem, search: &mut Search<'_, Self>) {
        search.kernel::<attention_tma::Instance>(&KERNELS);
        search.kernel::<attention_mma::Instance>(&KERNELS);
        search.kernel::<attention_fma::Instance>(&KERNELS);
        search.kernel::<attention_join::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let [scale, softcap] =
            [self.scale_bits, self.softcap_bits].map(|bits| bits.map(f32::from_bits));
        let key = Key::new("attention").flag("causal", self.is_causal);
        let key = key.maybe("before", self.window[0]).maybe("after", self.window[1]);
        key.maybe("scale", scale).maybe("softcap", softcap)
    }
}
