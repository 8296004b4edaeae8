//! A Llama-style decoder that never leaves the device, beside the same model on the host.

use tilekit::ndarray::{Array1, Array2, ArrayD, Axis, Ix2, s};
use tilekit::{
    DType, Elementwise, Epilogue, Gather, Graph, Map, MapScalars, Norm, NormOperands, Reduce,
    Reduction, Result, Rope, Scatter, Softmax, Stream, Tensor,
};

use crate::support::arrays::{assert_near, eighths, put};
use crate::support::{download, streams_with_hopper, upload};

const WORDS: usize = 96;
const KV_HEADS: usize = 2;
/// The query heads of each KV head.
const GROUP: usize = 2;
const HEAD: usize = 8;
const WIDTH: usize = KV_HEADS * GROUP * HEAD;
const HIDDEN: usize = 48;
const PROMPT: [u32; 5] = [3, 77, 14, 0, 95];
/// The prompt and the new tokens.
const LENGTH: usize = 12;

/// The matrices are `[inputs, outputs]`.
struct Weights<T> {
    embedding: T,
    /// Q, K, V, the attention's output, and the gate, up and down projections.
    layers: [[T; 7]; 2],
    output: T,
    /// The cosines and the sines, `[position, pair]`.
    angles: [T; 2],
}

fn weights<T>(keep: impl Fn(ArrayD<f64>) -> T) -> Weights<T> {
    let matrix = |shape: [usize; 2], seed| keep(eighths(&shape, seed) / 8.0);
    let (kv, square, up) = ([WIDTH, KV_HEADS * HEAD], [WIDTH; 2], [WIDTH, HIDDEN]);
    let shapes = [square, kv, kv, square, up, up, [HIDDEN, WIDTH]];
    let angles = Array2::from_shape_fn([LENGTH, HEAD / 2], |(position, pair)| {
        position as f64 * 1e4f64.powf(-2.0 * pair as f64 / HEAD as f64)
    });
    Weights {
        embedding: keep(eighths(&[WORDS, WIDTH], 1) * 2.0),
        layers: [10, 20].map(|seed| std::array::from_fn(|nth| matrix(shapes[nth], seed + nth))),
        output: matrix([WIDTH, WORDS], 2),
        angles: [f64::cos, f64::sin].map(|function| keep(angles.mapv(function).into_dyn())),
    }
}

/// The logits after each token, with no cache.
fn host_logits(weights: &Weights<Array2<f64>>, tokens: &[u32]) -> Array2<f64> {
    let norm = |x: &Array2<f64>| {
        x / (x.pow2().mean_axis(Axis(1)).unwrap() + 1e-5).sqrt().insert_axis(Axis(1))
    };
    let turned = |x: Array2<f64>| {
        Array2::from_shape_fn(x.dim(), |(t, i)| {
            let [cos, sin] = weights.angles.each_ref().map(|table| table[[t, i % (HEAD / 2)]]);
            let partner =
                if i % HEAD < HEAD / 2 { -x[[t, i + HEAD / 2]] } else { x[[t, i - HEAD / 2]] };
            x[[t, i]] * cos + partner * sin
        })
    };
    let mut x = weights
        .embedding
        .select(Axis(0), &Vec::from_iter(tokens.iter().map(|&token| token as usize)));
    for [q, k, v, out, gate, up, down] in &weights.layers {
        let (q, k, v) = (turned(norm(&x).dot(q)), turned(norm(&x).dot(k)), norm(&x).dot(v));
        let mut mixed = Array2::zeros(x.dim());
        for (t, head) in
            (0..tokens.len()).flat_map(|t| (0..KV_HEADS * GROUP).map(move |head| (t, head)))
        {
            let [own, kv] = [head, head / GROUP].map(|head| head * HEAD..(head + 1) * HEAD);
            let scores: Array1<f64> =
                k.slice(s![..=t, kv.clone()]).dot(&q.slice(s![t, own.clone()]));
            let shares = (scores / (HEAD as f64).sqrt()).exp();
            mixed
                .slice_mut(s![t, own])
                .assign(&(shares.dot(&v.slice(s![..=t, kv])) / shares.sum()));
        }
        x += &mixed.dot(out);
        let gated = norm(&x).dot(gate).mapv(|gate| gate / (1.0 + (-gate).exp())) * norm(&x).dot(up);
        x += &gated.dot(down);
    }
    norm(&x).dot(&weights.output)
}

/// All that decoding keeps on the device.
struct Decoder<'a> {
    /// It allocates, which a stream that records cannot.
    memory: &'a Stream,
    weights: Weights<Tensor>,
    /// Each layer's keys and values, `[position, KV head, HEAD]`.
    caches: [[Tensor; 2]; 2],
    /// The numbers from 0, and the token and the logits at each.
    positions: Tensor,
    tokens: Tensor,
    logits: Tensor,
    /// That of the newest token.
    last: Tensor,
}

impl Decoder<'_> {
    /// The tensor that `write` fills.
    fn new_tensor(
        &self,
        dtype: DType,
        shape: &[usize],
        write: impl FnOnce(&mut Tensor) -> Result<()>,
    ) -> Result<Tensor> {
        let mut tensor = self.memory.empty_of(dtype, shape)?;
        write(&mut tensor).map(|()| tensor)
    }

    fn rows(&self, work: &Stream, table: &Tensor, indices: &Tensor) -> Result<Tensor> {
        let shape = [indices.shape(), &table.shape()[1..]].concat();
        self.new_tensor(table.dtype(), &shape, |y| Gather::new(0).run(work, table, indices, y))
    }

    fn product(&self, work: &Stream, x: &Tensor, matrix: &Tensor) -> Result<Tensor> {
        self.new_tensor(DType::F32, &[x.shape()[0], matrix.shape()[1]], |y| {
            work.gemm(x, matrix, y, &Epilogue::new())
        })
    }

    fn norm(&self, work: &Stream, x: &Tensor) -> Result<Tensor> {
        self.new_tensor(DType::F32, x.shape(), |y| {
            Norm::rms(-1).run(work, x, y, NormOperands::new())
        })
    }

    /// Each query at `at` sees the cache up to its own position.
    fn attend(
        &self,
        work: &Stream,
        q: &Tensor,
        cache: &[Tensor; 2],
        at: &Tensor,
    ) -> Result<Tensor> {
        let count = at.shape()[0];
        let by_heads =
            |x: &Tensor| x.reshape([count, KV_HEADS, GROUP, HEAD])?.permute([1, 2, 0, 3]);
        let [k, v] = cache.each_ref().map(|all| all.reshape([LENGTH, KV_HEADS, 1, HEAD]));
        let (q, k, v) = (by_heads(q)?, k?.permute([1, 2, 3, 0])?, v?.permute([1, 2, 0, 3])?);
        let scale = Epilogue::new().alpha(1.0 / (HEAD as f64).sqrt());
        let mut scores = self.new_tensor(DType::F32, &[KV_HEADS, GROUP, count, LENGTH], |y| {
            work.gemm(&q, &k, y, &scale)
        })?;
        let queries = at.reshape([count, 1])?;
        let seen = self.new_tensor(DType::U8, &[count, LENGTH], |y| {
            work.map(Elementwise::Le, &[&self.positions, &queries], y)
        })?;
        let hidden = self.new_tensor(DType::F32, &[], |y| work.fill(y, f64::NEG_INFINITY))?;
        work.map(Elementwise::Where, &[&seen, &scores.clone(), &hidden], &mut scores)?;
        Softmax::new(-1).run(work, &scores.clone(), &mut scores)?;
        self.new_tensor(DType::F32, &[count, WIDTH], |y| {
            work.gemm(&scores, &v, &mut by_heads(y)?, &Epilogue::new())
        })
    }

    /// Reads the tokens `at` some positions, and appends the likeliest one after them.
    fn step(&self, work: &Stream, at: &Tensor) -> Result<()> {
        let (count, weights) = (at.shape()[0], &self.weights);
        let put = |all: &Tensor, at: &Tensor, rows: &Tensor| {
            Scatter::new(0).run(work, all, at, rows, &mut all.clone())
        };
        let angles =
            |nth: usize| self.rows(work, &weights.angles[nth], at)?.reshape([count, 1, HEAD / 2]);
        let (cos, sin) = (angles(0)?, angles(1)?);
        let mut x = self.rows(work, &weights.embedding, &self.rows(work, &self.tokens, at)?)?;
        for ([q, k, v, out, gate, up, down], cache) in weights.layers.iter().zip(&self.caches) {
            let input = self.norm(work, &x)?;
            let heads = |matrix: &Tensor| {
                self.product(work, &input, matrix)?.reshape([count, matrix.shape()[1] / HEAD, HEAD])
            };
            let (q, k, v) = (heads(q)?, heads(k)?, heads(v)?);
            [&q, &k]
                .into_iter()
                .try_for_each(|x| Rope::new().run(work, x, &cos, &sin, &mut x.clone()))?;
            put(&cache[0], at, &k)?;
            put(&cache[1], at, &v)?;
            let change = self.product(work, &self.attend(work, &q, cache, at)?, out)?;
            work.map(Elementwise::Add, &[&x.clone(), &change], &mut x)?;

            let input = self.norm(work, &x)?;
            let (mut gate, up) =
                (self.product(work, &input, gate)?, self.product(work, &input, up)?);
            work.map(Elementwise::Swiglu, &[&gate.clone(), &up], &mut gate)?;
            work.map(Elementwise::Add, &[&x.clone(), &self.product(work, &gate, down)?], &mut x)?;
        }
        let logits = self.product(work, &self.norm(work, &x)?, &weights.output)?;
        put(&self.logits, at, &logits)?;
        let newest = logits.slice(0, count - 1..count)?;
        let token = self.new_tensor(DType::U32, &[1], |y| {
            Reduce::new(Reduction::ArgMax, [1]).run(work, &newest, y)
        })?;
        Map::new(Elementwise::Affine).run(
            work,
            &[&self.last],
            &mut self.last.clone(),
            MapScalars::integers(1, 1),
        )?;
        put(&self.tokens, &self.last, &token)
    }
}

/// A stream that records cannot upload, download or wait, so neither step goes back to the host.
#[test]
fn prefill_and_greedy_decoding_match_the_host_and_a_step_replays_from_a_graph() -> Result<()> {
    let (host, mut tokens) =
        (weights(|array| array.into_dimensionality::<Ix2>().unwrap()), PROMPT.to_vec());
    while tokens.len() < LENGTH {
        let logits = host_logits(&host, &tokens);
        let newest = logits.row(tokens.len() - 1);
        tokens.push((0..WORDS).max_by(|&a, &b| newest[a].total_cmp(&newest[b])).unwrap() as u32);
    }
    assert!(tokens[PROMPT.len()..].windows(2).any(|pair| pair[0] != pair[1]), "{tokens:?}");
    let logits = host_logits(&host, &tokens[..LENGTH - 1]).into_dyn();

    for stream in &streams_with_hopper() {
        let cache = |_| stream.zeros::<f32>([LENGTH, KV_HEADS, HEAD]).unwrap();
        let decoder = Decoder {
            memory: stream,
            weights: weights(|array| put(stream, &array, DType::F32)),
            caches: [[(); 2]; 2].map(|pair| pair.map(cache)),
            positions: upload(stream, &[LENGTH], &Vec::from_iter(0..LENGTH as u32)),
            tokens: upload(stream, &[LENGTH], &[&PROMPT[..], &[0; LENGTH - PROMPT.len()]].concat()),
            logits: stream.zeros::<f32>([LENGTH - 1, WORDS])?,
            last: upload(stream, &[1], &[PROMPT.len() as u32 - 1]),
        };
        let prompt = decoder.positions.slice(0, 0..PROMPT.len())?;
        Graph::record(stream.device(), |work| decoder.step(work, &prompt))?.run(stream)?;
        decoder.step(stream, &decoder.last)?;
        let step = Graph::record(stream.device(), |work| decoder.step(work, &decoder.last))?;
        (PROMPT.len() + 2..LENGTH).try_for_each(|_| step.run(stream))?;
        assert_eq!(download::<u32>(stream, &decoder.tokens), tokens);
        assert_near(stream, &decoder.logits, logits.view(), 1e-4);
    }
    Ok(())
}
