//! Resizing and padding.

use super::{MOST_SCALED, Pad, Padding, Resize, UNIT};

/// The elements of an image that make the one at `index` of the output, each with its weight. The two
/// have those shapes.
#[doc(hidden)]
pub fn resize_sources(
    op: &Resize,
    image: &[usize],
    output: &[usize],
    index: &[usize],
) -> Vec<(Vec<usize>, f64)> {
    let is_small = image[2..].iter().chain(&output[2..]).all(|&size| size < MOST_SCALED as usize);
    let along = |axis: usize| {
        let [at, from, to] = [index, image, output].map(|all| all[axis] as u128);
        let (over, under) = match (op.is_bilinear, op.aligns_corners) {
            (false, _) if is_small => {
                return vec![(
                    ((at as f32 * (from as f32 / to as f32)) as u128).min(from - 1),
                    1.0,
                )];
            }
            (false, _) => return vec![(at * from / to, 1.0)],
            (true, true) => (at * (from - 1), (to - 1).max(1)),
            (true, false) if !op.scales.is_empty() => {
                let scale = op.scales[axis - 2] as u128;
                (((2 * at + 1) * UNIT as u128).saturating_sub(scale), 2 * scale)
            }
            (true, false) => (((2 * at + 1) * from).saturating_sub(to), 2 * to),
        };
        let (first, rest) = (over / under, over % under);
        vec![
            (first.min(from - 1), (under - rest) as f64 / under as f64),
            ((first + 1).min(from - 1), rest as f64 / under as f64),
        ]
    };
    (2..image.len()).fold(vec![(index[..2].to_vec(), 1.0)], |sources, axis| {
        let each = |(start, weight): (Vec<usize>, f64)| {
            along(axis)
                .into_iter()
                .map(move |(at, own)| ([&start[..], &[at as usize]].concat(), weight * own))
        };
        sources.into_iter().flat_map(each).collect()
    })
}

/// The element of an image of that shape that is at `index` of the output, unless that is a zero.
#[doc(hidden)]
pub fn pad_source(op: &Pad, image: &[usize], index: &[usize]) -> Option<Vec<usize>> {
    let along = |axis: usize| {
        let (at, size) = (index[axis] as i64 - op.start(axis - 2) as i64, image[axis] as i64);
        Some(match op.padding {
            _ if (0..size).contains(&at) => at,
            Padding::Zero => return None,
            Padding::Reflect if at < 0 => -at,
            Padding::Reflect => 2 * (size - 1) - at,
            Padding::Replicate => at.clamp(0, size - 1),
            Padding::Circular => at.rem_euclid(size),
        } as usize)
    };
    (0..image.len()).map(|axis| if axis < 2 { Some(index[axis]) } else { along(axis) }).collect()
}
