//! Attention.

use super::Attention;

/// The weight that one query gives each key, and the log-sum-exp of its scores.
///
/// `products` are its dot products with the keys, of heads of `head_size`. It is at `position` among the keys, and has
/// that ALiBi `slope`. `mask` gives what is added for each key.
#[doc(hidden)]
pub fn attention_weights(
    attention: &Attention,
    (products, head_size): (&[f64], usize),
    (position, slope): (i64, f64),
    mask: impl Fn(usize) -> f64,
) -> (Vec<f64>, f64) {
    let [scale, softcap] = [attention.scale_bits, attention.softcap_bits]
        .map(|bits| bits.map(|bits| f64::from(f32::from_bits(bits))));
    let score = |(key, product): (usize, &f64)| {
        let (distance, is_after) = (position.abs_diff(key as i64), key as i64 > position);
        let is_too_far =
            attention.window[usize::from(is_after)].is_some_and(|most| distance > most as u64);
        if is_too_far || (attention.is_causal && is_after) {
            return f64::NEG_INFINITY;
        }
        let scaled = product * scale.unwrap_or(1.0 / (head_size.max(1) as f64).sqrt());
        softcap.map_or(scaled, |cap| cap * (scaled / cap).tanh()) - slope * distance as f64
            + mask(key)
    };
    let scores = Vec::from_iter(products.iter().enumerate().map(score));
    let max = scores.iter().copied().fold(f64::MIN, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - max).exp()).sum();
    let weights =
        scores.iter().map(|score| if sum == 0.0 { 0.0 } else { (score - max).exp() / sum });
    (weights.collect(), max + sum.ln())
}
