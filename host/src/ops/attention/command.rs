//! `tilekit attention`.

use std::ops::Range;

use clap::{Args, Subcommand};
use tilekit::{Attention, DType, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Attention's forward pass. Inputs: q, k, v, and a mask to add
    Attention(AttentionArgs),
}

#[derive(Clone, Args)]
pub struct AttentionArgs {
    /// BxHxQxKxD: the batch, the query heads, the queries, the keys and the head size
    #[arg(long, value_parser = list)]
    size: Option<List>,
    /// The heads of K and V [default: H]
    #[arg(long, value_name = "N")]
    kv_heads: Option<usize>,
    /// A query sees no key after its own position. The last query is level with the last key
    #[arg(long)]
    causal: bool,
    /// A query sees only the keys that are fewer than W from its own position
    #[arg(long, value_name = "W", value_parser = clap::value_parser!(u64).range(1..))]
    window: Option<u64>,
    /// What the products are multiplied by [default: 1/sqrt(D)]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    scale: Option<f64>,
    /// Take each scaled product s to C tanh(s/C)
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    softcap: Option<f64>,
    /// Add a random mask of this shape, which broadcasts to BxHxQxK
    #[arg(long, value_name = "SHAPE", value_parser = list)]
    mask: Option<List>,
    /// ALiBi, with a slope of 2^(-8h/H) for head h, from 1
    #[arg(long)]
    alibi: bool,
    /// Pack the sequences, at random offsets
    #[arg(long, conflicts_with = "mask")]
    packed: bool,
    /// Use a random number of each sequence's keys
    #[arg(long)]
    lengths: bool,
    /// Keep K and V in pages of this many keys, in a random order
    #[arg(long, value_name = "KEYS", value_parser = clap::value_parser!(u64).range(1..))]
    page_size: Option<u64>,
}

/// The most entries of a table that the command draws.
const LARGEST_TABLE: usize = 1 << 26;

impl AttentionArgs {
    /// The batch, the query heads, the queries, the keys and the head size; the KV heads; and the head size of V.
    fn sizes(&self, files: &[Data]) -> Outcome<([usize; 5], usize, usize)> {
        let shape = |nth: usize| files.get(nth).map(|file| &file.shape[..]);
        let size = match (self.size.as_deref(), shape(0), shape(1)) {
            (Some(size), ..) => {
                size.try_into().map_err(|_| Failure::input("--size is BxHxQxKxD"))?
            }
            (None, Some(&[batch, heads, queries, size]), Some(&[_, _, keys, _])) => {
                [batch, heads, queries, keys, size]
            }
            _ => {
                return Err(Failure::input(
                    "--size is needed unless files give q and k, with 4 axes each",
                ));
            }
        };
        let kv_heads =
            self.kv_heads.or(shape(1).and_then(|k| k.get(1).copied())).unwrap_or(size[1]);
        Ok((size, kv_heads, shape(2).and_then(|v| v.last().copied()).unwrap_or(size[4])))
    }

    fn options(&self) -> Attention {
        let reach = self.window.map(|keys| keys as usize - 1);
        let attention = Attention::new().causal(self.causal).window(reach, reach);
        let attention = self.scale.into_iter().fold(attention, Attention::scale);
        self.softcap.into_iter().fold(attention, Attention::softcap)
    }
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        4
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let Self::Attention(args) = self;
        let ([batch, heads, queries, keys, head_size], kv_heads, value_size) =
            args.sizes(&given.files)?;
        let mut rng = Rng::new(given.options.seed.unwrap_or(0), 0);
        let cache = Cache::draw(args, [batch, queries, keys], &mut rng)?;
        let (dtype, is_from_files) = (given.dtype, !given.files.is_empty());
        let tensor = |[batch, positions]: [usize; 2], heads, size| match is_from_files {
            true => TensorDesc::new(dtype, [batch, heads, positions, size]),
            false => {
                TensorDesc::new(dtype, [batch, positions, heads, size])?.permuted(&[0, 2, 1, 3])
            }
        };
        let mask = args.mask.as_deref().or(given.files.get(3).map(|file| &file.shape[..]));
        let mask = mask.map(|shape| TensorDesc::new(dtype, shape)).transpose()?;
        let has_mask = mask.is_some();

        let mut files = given.take_files();
        let mut inputs = vec![
            Operand::new(tensor(cache.q_shape, heads, head_size)?, files.next())?,
            Operand::new(tensor(cache.kv_shape, kv_heads, head_size)?, files.next())?,
            Operand::new(tensor(cache.kv_shape, kv_heads, value_size)?, files.next())?,
        ];
        if let Some(mask) = mask {
            inputs.push(Operand { name: Some("mask"), ..Operand::new(mask, files.next())? });
        }
        if args.alibi {
            let slopes = (0..heads.min(LARGEST_TABLE)).map(|head| slope(head, heads).to_bits());
            inputs.push(table("slope tensor", DType::F32, &[heads.min(LARGEST_TABLE)], slopes)?);
        }
        inputs.extend(cache.operands(args)?);
        let output = Operand::new(tensor(cache.q_shape, heads, value_size)?, None)?;
        let weights = Rows::new(output.desc.shape(), |axis| axis == 3);
        let sizes = [heads, head_size, value_size];
        Ok(Job {
            task: Box::new(Attending { args: args.clone(), cache, has_mask, sizes, weights }),
            inputs,
            output,
        })
    }

    fn draw(draw: &mut Draw<'_>) {
        let largest = draw.instance.tiling().get("head").and_then(|head| head.last().copied());
        let head_size = match largest {
            Some(largest) => largest - 8 * draw.rng.pick(&[0, 0, 1, 2, 5]),
            None => draw.rng.pick(&[1, 5, 32, 70, 136]),
        };
        let (batch, kv_heads) = (draw.rng.pick(&[1, 1, 2, 3]), draw.rng.pick(&[1, 1, 2]));
        let heads = kv_heads * draw.rng.pick(&[1, 1, 2, 3]);
        let (keys, long) = (draw.length(0.65), draw.length(0.55));
        let queries = draw.rng.pick(&[1, 3, long, long, keys]);
        draw.word(format!(
            "attention --size {} --kv-heads {kv_heads}",
            joined(&[batch, heads, queries, keys, head_size])
        ));
        let (window, scale) =
            (1 + draw.rng.below(keys + 2), draw.rng.pick(&[0.5, 1.0, 1.0, -0.25, 0.0]));
        let mask = [batch, heads, queries].map(|length| draw.rng.pick(&[1, length]));
        let page_size = draw.rng.pick(&[1, 8, 16, 24, 256]);
        draw.sometimes(2, "causal", "");
        draw.sometimes(3, "window", window);
        draw.sometimes(2, "scale", scale);
        draw.sometimes(5, "softcap", 2);
        draw.sometimes(5, "alibi", "");
        match draw.rng.below(4) {
            0 => draw.option("mask", format!("{}x{keys}", joined(&mask))),
            1 => draw.option("packed", ""),
            _ => {}
        }
        draw.sometimes(4, "lengths", "");
        draw.sometimes(4, "page-size", page_size);
    }
}

fn slope(head: usize, heads: usize) -> f32 {
    (-8.0 * (head + 1) as f32 / heads as f32).exp2()
}

/// An optional operand of 32-bit elements that the command makes up.
fn table(
    name: &'static str,
    dtype: DType,
    shape: &[usize],
    bits: impl Iterator<Item = u32>,
) -> Outcome<Operand> {
    let file =
        Data { dtype, shape: shape.into(), bytes: bits.flat_map(u32::to_le_bytes).collect() };
    Ok(Operand {
        name: Some(name),
        file: Some(file),
        ..Operand::new(TensorDesc::new(dtype, shape)?, None)?
    })
}

/// Where each sequence's queries and keys are.
struct Cache {
    batch: usize,
    /// The batch and the positions of Q, and of K and V.
    q_shape: [usize; 2],
    kv_shape: [usize; 2],
    /// Those of each sequence, where no table says otherwise.
    keys: usize,
    /// The tables. One that is not used is empty.
    query_offsets: Vec<usize>,
    key_offsets: Vec<usize>,
    lengths: Vec<usize>,
    pages: Vec<usize>,
}

impl Cache {
    fn draw(
        args: &AttentionArgs,
        [batch, queries, keys]: [usize; 3],
        rng: &mut Rng,
    ) -> Outcome<Self> {
        let page_size = args.page_size.map(|size| size as usize);
        let pool = page_size.map_or(0, |size| batch.saturating_mul(keys.div_ceil(size)));
        let has_tables = args.packed || args.lengths || page_size.is_some();
        if has_tables
            && (batch.max(pool) > LARGEST_TABLE
                || batch.saturating_mul(queries.max(keys)) > u32::MAX as usize)
        {
            return Err(Failure::input(
                "the command draws tables for up to 2^26 sequences or pages, and 2^32 positions",
            ));
        }
        let mut offsets = |each: usize, is_packed: bool| {
            let inner = (1..batch).map(|_| rng.below(batch * each + 1));
            let mut all =
                if is_packed { Vec::from_iter(inner.chain([0, batch * each])) } else { Vec::new() };
            all.sort_unstable();
            all.truncate(batch.saturating_add(1));
            all
        };
        let (query_offsets, key_offsets) =
            (offsets(queries, args.packed), offsets(keys, args.packed && page_size.is_none()));
        let shape = |each: usize| if args.packed { [1, batch * each] } else { [batch, each] };
        let (q_shape, kv_shape) =
            (shape(queries), page_size.map_or(shape(keys), |size| [pool, size]));
        let mut pages = Vec::from_iter(0..pool);
        rng.shuffle(&mut pages);
        let mut cache = Self {
            batch,
            q_shape,
            kv_shape,
            keys,
            query_offsets,
            key_offsets,
            lengths: Vec::new(),
            pages,
        };
        if args.lengths || page_size.is_some() {
            let length = |nth| if args.lengths { rng.below(cache.keys_of(nth) + 1) } else { keys };
            cache.lengths = (0..batch).map(length).collect();
        }
        Ok(cache)
    }

    fn operands(&self, args: &AttentionArgs) -> Outcome<Vec<Operand>> {
        let (batch, is_paged) = (self.batch, args.page_size.is_some());
        let all = [
            (args.packed, "query offset list", &self.query_offsets, vec![batch.saturating_add(1)]),
            (
                args.packed && !is_paged,
                "key offset list",
                &self.key_offsets,
                vec![batch.saturating_add(1)],
            ),
            (args.lengths || is_paged, "length list", &self.lengths, vec![batch]),
            (is_paged, "page table", &self.pages, vec![batch, self.pages.len() / batch.max(1)]),
        ];
        let given = all.into_iter().filter(|one| one.0);
        given
            .map(|(_, name, all, shape)| {
                table(name, DType::U32, &shape, all.iter().map(|&it| it as u32))
            })
            .collect()
    }

    /// The positions in Q of a sequence.
    fn queries_of(&self, sequence: usize) -> Range<usize> {
        self.query_offsets
            .get(sequence..sequence + 2)
            .map_or(0..self.q_shape[1], |ends| ends[0]..ends[1])
    }

    fn keys_of(&self, sequence: usize) -> usize {
        let all = self
            .key_offsets
            .get(sequence..sequence + 2)
            .map_or(self.keys, |ends| ends[1] - ends[0]);
        self.lengths.get(sequence).copied().unwrap_or(all)
    }

    /// The batch and the position in K and V of a sequence's key.
    fn place(&self, sequence: usize, key: usize) -> [usize; 2] {
        match (self.key_offsets.get(sequence), self.kv_shape[1]) {
            (Some(first), _) => [0, first + key],
            _ if self.pages.is_empty() => [sequence, key],
            (_, size) => [self.pages[sequence * self.keys.div_ceil(size) + key / size], key % size],
        }
    }
}

struct Attending {
    args: AttentionArgs,
    cache: Cache,
    has_mask: bool,
    /// The query heads, the head size of Q and K, and that of V.
    sizes: [usize; 3],
    /// For each query: the weight of each key that has any, and where its row of V starts.
    weights: Rows<Vec<(f64, usize)>>,
}

impl Task for Attending {
    type Operation = Attention;

    fn operation(&self, tiling: Tiling) -> Attention {
        self.args.options().tiling(tiling)
    }
}

impl Attending {
    fn weights(&self, [batch, head, at]: [usize; 3], sources: &[Data]) -> Vec<(f64, usize)> {
        let ([q, k, v], [heads, head_size, _], cache) =
            ([0, 1, 2].map(|nth| &sources[nth]), self.sizes, &self.cache);
        let sequence = if self.args.packed {
            cache.query_offsets.partition_point(|&first| first <= at) - 1
        } else {
            batch
        };
        let row = |tensor: &Data, key| {
            let [batch, position] = cache.place(sequence, key);
            tensor.position(&[batch, head / (heads / k.shape[1]), position, 0])
        };
        let query =
            Vec::from_iter((0..head_size).map(|column| q.value(&[batch, head, at, column])));
        let product =
            |first: usize| query.iter().zip(first..).map(|(q, at)| q * k.number(at)).sum();
        let products = Vec::from_iter((0..cache.keys_of(sequence)).map(|key| product(row(k, key))));

        let position = (at + products.len()) as i64 - cache.queries_of(sequence).end as i64;
        let slope = if self.args.alibi { slope(head, heads).into() } else { 0.0 };
        let mask = |key| match self.has_mask {
            true => sources[3].number(sources[3].broadcast_position(&[batch, head, at, key])),
            false => 0.0,
        };
        let (weights, _) = reference::attention_weights(
            &self.args.options(),
            (&products, head_size),
            (position, slope),
            mask,
        );
        let given = weights.into_iter().enumerate().filter(|&(_, weight)| weight != 0.0);
        given.map(|(key, weight)| (weight, row(v, key))).collect()
    }

    /// About how many pairs of a query and a key one head has. A causal square counts as half.
    fn pairs(&self) -> u128 {
        let of_sequence = |nth| {
            let [queries, keys] =
                [self.cache.queries_of(nth).len(), self.cache.keys_of(nth)].map(|it| it as u128);
            let reach = self.args.window.map_or(keys, u128::from).min(keys);
            // Query `i` from the end sees `keys - i` keys, within its reach.
            let up_to =
                |last: u128| last * reach - (last.min(reach) * (2 * reach - last.min(reach))) / 2;
            match self.args.causal {
                true => up_to(keys) - up_to(keys.saturating_sub(queries)),
                false => queries * (2 * reach).min(keys),
            }
        };
        match self.args.packed || self.args.lengths {
            true => (0..self.cache.batch).map(of_sequence).sum(),
            false => self.cache.batch as u128 * of_sequence(0),
        }
    }
}

impl Reference for Attending {
    fn expected(&self, index: &[usize], Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let &[batch, head, at, column] = index else { unreachable!("the output has 4 axes") };
        let position =
            ((batch * self.sizes[0] + head) * self.cache.q_shape[1] + at) * self.sizes[2];
        let (weights, v) = (
            self.weights.of_element(position, |_| self.weights([batch, head, at], sources)),
            &sources[2],
        );
        let add = |sum: Sum, &(weight, row): &(f64, usize)| {
            let value = v.number(row + column);
            // What a weight loses to underflow is multiplied by its value.
            Sum { scale: sum.scale.max(value.abs()), ..sum.plus_product([weight, value], v.dtype) }
        };
        Expected::Sum(weights.iter().fold(Sum::default(), add), weights.len())
    }

    fn products(&self) -> u128 {
        self.pairs() * self.sizes[0] as u128 * (self.sizes[1] + self.sizes[2]) as u128
    }

    /// An element of a sample needs all the scores of its row.
    fn terms(&self) -> u128 {
        let is_large = self.products() > 1 << 30;
        self.products().saturating_mul(if is_large { self.sizes[1].max(1) as u128 } else { 1 })
    }
}
