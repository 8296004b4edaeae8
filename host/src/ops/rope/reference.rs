//! RoPE.

/// The two terms of element `at` of a head whose first `pairs` pairs turn. `x` gives the head's elements, and
/// `angle` the cosine and the sine of a pair.
#[doc(hidden)]
pub fn rope_terms(
    at: usize,
    pairs: usize,
    is_interleaved: bool,
    x: impl Fn(usize) -> f64,
    angle: impl Fn(usize) -> [f64; 2],
) -> [f64; 2] {
    let (pair, partner) = match is_interleaved {
        _ if at >= 2 * pairs => return [x(at), 0.0],
        true => (at / 2, at ^ 1),
        false => (at % pairs, (at + pairs) % (2 * pairs)),
    };
    let [cos, sin] = angle(pair);
    [x(at) * cos, x(partner) * if partner > at { -sin } else { sin }]
}
