//! Pooling of channels-last images, as [`Operation`](tilekit::plan::Operation)s. They are planned,
//! cached, tuned, explained and captured like tilekit's own.

mod max;
mod mean;

pub use max::MaxPool;
pub use mean::MeanPool;
use tilekit::kernels::layout::{Index, Strided};
use tilekit::kernels::view::View;
use tilekit::plan::{Operand, Problem, Refusal, Tolerance};
use tilekit::{Error, Instance, Kernels, Result, TensorDesc};

/// The instances of both operations.
// SAFETY: `cargo xtask build-kernels --check` proves that the images are current.
pub static KERNELS: Kernels = unsafe {
    Kernels::new::<pooling_kernels::Catalog>(include!("../kernels/compiled/archives.rs"))
};

const OPERANDS: &[Operand] = &[Operand::input("image"), Operand::output("output")];
const TOO_MANY_BLOCKS: Refusal = "it needs more blocks than one launch has";

/// Valid operands of either operation, with their channels last.
pub struct Pooling<Options = ()> {
    image: TensorDesc,
    output: TensorDesc,
    options: Options,
    tolerance: Tolerance,
}

impl<Options> Problem for Pooling<Options> {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.image.dtype())
    }

    fn fits_32_bits(&self) -> bool {
        let is_small = |desc: &TensorDesc| desc.span().end - desc.span().start < 1 << 30;
        [&self.image, &self.output].into_iter().all(|desc| desc.len() < 1 << 30 && is_small(desc))
    }

    fn tolerance(&self, _: &Instance, _: &tilekit::plan::Card) -> Tolerance {
        self.tolerance
    }
}

/// `[N, C, H, W]` of an image that has pixels.
fn lengths(image: &TensorDesc) -> Result<[usize; 4]> {
    match *image.shape() {
        [n, c, h, w] if h > 0 && w > 0 => Ok([n, c, h, w]),
        _ => Err(Error::invalid(format!("{image} is not [N, C, H, W] with at least one pixel"))),
    }
}

/// A tensor as a kernel sees it, if its last axis is whole, aligned vectors.
fn view<M, I: Index, const R: usize>(
    desc: &TensorDesc,
    vector: usize,
) -> Result<View<(), M, Strided<I, R>>, Refusal> {
    let lengths: [i64; R] = std::array::from_fn(|axis| desc.shape()[axis] as i64);
    let strides: [i64; R] = std::array::from_fn(|axis| desc.strides()[axis] as i64);
    if lengths[R - 1] > 1 && strides[R - 1] != 1 {
        return Err("the channels are not contiguous");
    }
    let is_whole = |count: &i64| count % vector as i64 == 0;
    let has_vectors = is_whole(&lengths[R - 1])
        && strides[..R - 1].iter().all(is_whole)
        && desc.alignment() >= vector * desc.dtype().bytes();
    has_vectors
        .then(|| View::new(0, Strided::new(lengths, strides)))
        .ok_or("the channels are not in whole, aligned vectors")
}
