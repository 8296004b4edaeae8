//! Sorting.

use std::cmp::Ordering;

/// The stable argsort of a row, in which NaN is the greatest.
pub fn argsort<T: PartialOrd>(row: &[T], is_descending: bool) -> Vec<usize> {
    let is_nan = |value: &T| value.partial_cmp(value).is_none();
    let rising = |a: &T, b: &T| -> Ordering {
        a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
    };
    let mut order = Vec::from_iter(0..row.len());
    order.sort_by(
        |&a, &b| if is_descending { rising(&row[b], &row[a]) } else { rising(&row[a], &row[b]) },
    );
    order
}
