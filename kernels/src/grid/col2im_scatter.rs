//! col2im as a blockwise copy from the columns into the image, with atomic adds.

use core::marker::PhantomData;

pub use super::matrix::Tiling;
use super::matrix::{B, Matrix};
use crate::arch::Gpu;
use crate::block;
use crate::element::{AtomicAdd, Element};
use crate::instance::{Kernel, Tiled};
use crate::layout::{Descriptor, Strided};
use crate::view::{Input, Output, View};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// `[N, C, Z, Y, X, OD, OH, OW]`.
    pub columns: View<T, Input, Strided<I, 8>>,
    /// `[N, C, D, H, W]`, which is added to.
    pub image: View<T, Output, Strided<I, 5>>,
    /// Both as a matrix.
    pub matrix: Matrix<I>,
}

/// The kernel for elements `T` and tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T, C: Tiled<Tiling>> block::Copier<2> for Instance<T, C> {
    const TILING: block::Tiling<2> = C::TILING.copy(C::TILING.vector, 1);
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: AtomicAdd, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, Args { columns, image, matrix }: &Self::Args) {
        let columns = columns.map(|columns| matrix.of_columns(columns).contiguous::<B>());
        let image = image.map(|image| matrix.of_image(image)).atomic();
        let tile = matrix.tiles.origin(gpu, C::TILING.tile);
        block::copy::<Self, _, _, _>(gpu, (&columns, tile), (&image, tile));
    }
}
