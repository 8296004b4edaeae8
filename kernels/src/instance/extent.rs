//! Lengths as types.
//!
//! Stable Rust cannot compute an array's length from generic constants. So a length is a type, and
//! the few products and quotients that share a tile out among threads are associated types.

use core::ops::IndexMut;

/// The [`Extent`] of length `N`.
#[derive(Clone, Copy, Debug)]
pub struct Const<const N: usize>;

/// The length of one axis of a tile: a power of two, up to 65,536.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an extent: the sizes of a tiling are powers of two, up to 65536"
)]
pub trait Extent: Copy + sealed::Sealed + 'static {
    /// The length.
    const LENGTH: usize;

    #[doc(hidden)]
    type Array<T: Copy>: Copy + IndexMut<usize, Output = T> + AsMut<[T]>;
    #[doc(hidden)]
    type Half: Extent;
    #[doc(hidden)]
    type Twice: Extent;
    #[doc(hidden)]
    type Multiplying<E: Extent>: Extent;
    #[doc(hidden)]
    type Dividing<E: Extent>: Extent;

    #[doc(hidden)]
    fn array<T: Copy>(element: impl FnMut(usize) -> T) -> Self::Array<T>;
}

mod sealed {
    pub trait Sealed {}
    impl<const N: usize> Sealed for super::Const<N> {}
}

/// `A * B`.
pub type Times<A, B> = <B as Extent>::Multiplying<A>;
/// `A / B`, but at least 1.
pub type Over<A, B> = <B as Extent>::Dividing<A>;
/// The larger.
pub type Max<A, B> = Times<B, Over<A, B>>;

macro_rules! extent {
    ($length:literal, $half:literal, $twice:literal, $multiplying:ty, $dividing:ty) => {
        impl Extent for Const<$length> {
            const LENGTH: usize = $length;
            type Array<T: Copy> = [T; $length];
            type Half = Const<$half>;
            type Twice = Const<$twice>;
            type Multiplying<E: Extent> = $multiplying;
            type Dividing<E: Extent> = $dividing;

            #[inline]
            fn array<T: Copy>(element: impl FnMut(usize) -> T) -> [T; $length] {
                array(element)
            }
        }
    };
}

macro_rules! extents {
    ($half:literal, $length:literal, $twice:literal $(, $more:literal)*) => {
        extent!($length, $half, $twice, Times<E::Twice, Const<$half>>, Over<E::Half, Const<$half>>);
        extents!($length, $twice $(, $more)*);
    };
    ($half:literal, $length:literal) => {};
}

extent!(1, 1, 2, E, E);
extents!(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 65536);

/// Far less for LLVM to fold than `array::from_fn`.
#[inline]
fn array<T: Copy, const N: usize>(mut element: impl FnMut(usize) -> T) -> [T; N] {
    let mut all = [element(0); N];
    for i in 1..N {
        all[i] = element(i);
    }
    all
}

/// The fields that a [`tiling!`](crate::tiling!) lists as `extents`, as types.
#[allow(missing_docs)]
pub trait Extents {
    type E0: Extent;
    type E1: Extent;
    type E2: Extent;
    type E3: Extent;
    type E4: Extent;
    type E5: Extent;
    type E6: Extent;
    type E7: Extent;
    type E8: Extent;
    type E9: Extent;
}

/// `lengths`, and then ones.
pub const fn extents(lengths: &[usize]) -> [usize; 10] {
    let mut all = [1; 10];
    all.split_at_mut(lengths.len()).0.copy_from_slice(lengths);
    all
}
