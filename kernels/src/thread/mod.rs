//! One thread's work.

mod convolve;
mod copy;
mod transpose;
mod walk;

#[doc(hidden)]
pub use convolve::{Stencil, convolve};
pub(crate) use copy::store_in_run;
pub use copy::{Copier, Tiling, copy, load, store};
pub use transpose::{transpose, transpose_2x2};
pub use walk::Walk;
pub(crate) use walk::{check_order, coordinate, volume};

use crate::element::Element;

/// An array that lives in a thread's registers. Stable Rust cannot take an array's length from a
/// tiling, so the tiling supplies the whole type.
pub trait Registers<T>: AsRef<[T]> + AsMut<[T]> {
    /// Every element zero.
    fn zeros() -> Self;
}

impl<T: Element, const N: usize> Registers<T> for [T; N] {
    #[inline]
    fn zeros() -> Self {
        [T::zero(); N]
    }
}
