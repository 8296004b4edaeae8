//! im2col as a blockwise copy from the image into the columns.

use core::marker::PhantomData;

pub use super::matrix::Tiling;
use super::matrix::{B, Matrix};
use crate::arch::Gpu;
use crate::block;
use crate::element::Element;
use crate::instance::{Kernel, Template, Tiled};
use crate::layout::{Descriptor, Strided};
use crate::view::{Input, Output, View};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// `[N, C, D, H, W]`.
    pub image: View<T, Input, Strided<I, 5>>,
    /// `[N, C, Z, Y, X, OD, OH, OW]`.
    pub columns: View<T, Output, Strided<I, 8>>,
    /// Both as a matrix.
    pub matrix: Matrix<I>,
}

/// The kernel for elements `T` and tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T, C: Tiled<Tiling>> block::Copier<2> for Instance<T, C> {
    const TILING: block::Tiling<2> = C::TILING.copy(1, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Element, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, Args { image, columns, matrix }: &Self::Args) {
        let image = image.map(|image| matrix.of_image(image));
        let columns = columns.map(|columns| matrix.of_columns(columns).contiguous::<B>());
        let tile = matrix.tiles.origin(gpu, C::TILING.tile);
        block::copy::<Self, _, _, _>(gpu, (&image, tile), (&columns, tile));
    }
}
