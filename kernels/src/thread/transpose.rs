//! Transposing in registers.

use crate::arch::Gpu;
use crate::element::{Conversion, Element, convert};

/// Rows (a, b), (c, d) become (a, c), (b, d), converted. A packed conversion takes its two values
/// from any two registers, so where there is one, the transposition is free.
#[inline]
pub fn transpose_2x2<S: Element, D: Element>(
    gpu: impl Gpu,
    [[a, b], [c, d]]: [[S; 2]; 2],
    how: Conversion,
) -> [[D; 2]; 2] {
    [convert(gpu, [a, c], how), convert(gpu, [b, d], how)]
}

/// Transposes and converts a row-major slice whose `rows` and `columns` are even.
#[inline]
pub fn transpose<S: Element, D: Element>(
    gpu: impl Gpu,
    from: &[S],
    [rows, columns]: [usize; 2],
    to: &mut [D],
    how: Conversion,
) {
    for square in 0..rows * columns / 4 {
        let (row, column) = (square / (columns / 2) * 2, square % (columns / 2) * 2);
        let (top, left) = (row * columns + column, column * rows + row);
        let (bottom, right) = (top + columns, left + rows);
        [[to[left], to[left + 1]], [to[right], to[right + 1]]] =
            transpose_2x2(gpu, [[from[top], from[top + 1]], [from[bottom], from[bottom + 1]]], how);
    }
}
