//! Reductions, shared tiles and products.

use tilekit_kernels::math::Number;
use tilekit_kernels::tile::*;

/// For each matrix of a batch, which fits one tile: the sum of each row and the maximum of each column.
#[kernel(grid(B = 1), loops(M = 32, N = 128))]
pub fn margins<T: Number>(x: In<T, B, M, N>, sums: Out<T, B, M, ()>, maxima: Out<T, B, (), N>) {
    sums.store(x.load().row_sum());
    maxima.store(x.load_or(T::LOWEST).column_max());
}

/// Through shared memory.
#[kernel(grid(M = 32, N = 64))]
pub fn transpose<T: Element>(x: In<T, M, N>, y: Out<T, N, M>, shared: SharedTile<T, M, N>) {
    shared.store(x.load());
    y.store(shared.transposed().load::<Blocked<S, N, M>>());
}

/// `c = aᵀ bᵀ + bias`, in f32.
#[kernel(grid(M = 32, N = 64), loops(K = 32), threads = 128, waves_n = 2)]
pub fn product_transposed<T: Half>(
    block: Block,
    a: In<T, K, M>,
    b: In<T, N, K>,
    bias: In<f32, M, ()>,
    c: Out<f32, M, N>,
    shared_a: SharedTile<T, K, M>,
    shared_b: SharedTile<T, N, K>,
) {
    let mut acc: Tile<f32, Accumulator<S, M, N>> = block.splat(0.0);
    for (a, b) in a.down().zip(b.across()) {
        shared_a.store(a.load());
        shared_b.store(b.load());
        acc = acc.mma(shared_a.transposed(), shared_b.transposed());
    }
    c.store(acc + bias.load_like(acc));
}

/// Causal attention, for heads that fit one tile. One product's result is the next one's operand.
#[kernel(grid(H = 1, M = 64), loops(N = 32, D = 32), threads = 128, waves_n = 1)]
pub fn attention<T: Half>(
    block: Block,
    q: In<T, H, M, D>,
    k: In<T, H, N, D>,
    v: In<T, H, N, D>,
    out: Out<T, H, M, D>,
    keys: SharedTile<T, N, D>,
    values: SharedTile<T, N, D>,
    scale: f32,
) {
    let mut o: Tile<f32, Accumulator<S, M, D>> = block.splat(0.0);
    let zeros: Tile<f32, Accumulator<S, M, N>> = block.splat(0.0);
    let (mut max, mut sum) = (zeros.row_sum() + f32::MIN, zeros.row_sum());
    let queries = q.load_like(o);
    for (k, v) in k.down().zip(v.down()) {
        keys.store(k.load());
        values.store(v.load());
        let lead = (q.origin()[0] - k.origin()[0]) as i32;
        let s = zeros.mma(queries, keys.transposed()) * scale;
        let s = s.mask(|query, key| key as i32 <= query as i32 + lead, f32::NEG_INFINITY);
        let new_max = max.max(s.row_max());
        let (p, correction) = ((s - new_max).exp(), (max - new_max).exp());
        (max, sum) = (new_max, sum * correction + p.row_sum());
        o = (o * correction.like(o)).mma(p.cast::<T>(), values);
    }
    out.store(o / sum.like(o));
}
