//! col2im as a blockwise copy from the columns into the image, with atomic adds.

use core::marker::PhantomData;

pub use super::matrix::Tiling;
use super::matrix::{B, E, Matrix};
use crate::arch::Gpu;
use crate::block;
use crate::element::{AtomicAdd, Element};
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::{Descriptor, Index, Strided};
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
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T, C: Tiled<Tiling>> Instance<T, C> {
    /// A tile whose slices would take half of a thread's registers goes in two parts.
    const PARTS: usize = if C::TILING.registers() * size_of::<T>() >= 512 { 2 } else { 1 };
}

impl<T, C: Tiled<Tiling>> block::Copier<2> for Instance<T, C> {
    const TILING: block::Tiling<2> = {
        let mut part = C::TILING.copy(C::TILING.vector, 1);
        (part.tile[E], part.slice[E]) = (part.tile[E] / Self::PARTS, part.slice[E] / Self::PARTS);
        part
    };
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: AtomicAdd, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::Atomic;
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, Args { columns, image, matrix }: &Self::Args) {
        let columns = columns.map(|columns| matrix.of_columns(columns).contiguous::<B>());
        let image = image.map(|image| matrix.of_image(image)).atomic();
        let [e, b] = matrix.tiles.origin(gpu, C::TILING.tile);
        for part in 0..Self::PARTS {
            let corner = [e + Index::count(part * C::TILING.tile[E] / Self::PARTS), b];
            block::copy::<Self, _, _, _>(gpu, (&columns, corner), (&image, corner));
        }
    }
}
