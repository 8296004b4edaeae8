//! Select, gather and scatter.

/// The place in `x` that an index names, for the element at `at` of a gather's output or of a scatter's
/// updates. The indices have that `shape`, and `index` gives each. It is `None` if that is not under `length`.
#[doc(hidden)]
pub fn indexed_place(
    at: &[usize],
    (axis, length): (usize, usize),
    shape: &[usize],
    index: impl Fn(&[usize]) -> i64,
) -> Option<Vec<usize>> {
    let own = match shape {
        [_] => vec![at[axis]],
        _ => at.iter().zip(shape).map(|(at, length)| at % length).collect(),
    };
    let mut place = at.to_vec();
    place[axis] = usize::try_from(index(&own)).ok().filter(|&index| index < length)?;
    Some(place)
}
