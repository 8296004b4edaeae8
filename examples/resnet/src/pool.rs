//! The host's side of the kernels in the `pooling` crate: their arguments, and their launches.

use anyhow::{Context, Result, ensure};
use pooling::{max_pool, mean_pool};
use tilekit::kernels::grid::Tiles;
use tilekit::kernels::layout::{I32, Index, Radix, Slide, Strided};
use tilekit::kernels::view::View;
use tilekit::{Function, Kernels, Stream, Tensor};

// SAFETY: `cargo xtask build-kernels --check` proves that the images are current.
static KERNELS: Kernels =
    unsafe { Kernels::new::<pooling::Catalog>(include!("../pooling/compiled/archives.rs")) };

/// Each pixel of `output` is the largest under a 3x3 window of `image`, with stride 2 and pad 1.
/// Both are `[N, C, H, W]`, and channels-last in memory.
pub fn max_pool(stream: &Stream, image: &Tensor, output: &mut Tensor) -> Result<()> {
    let (function, tiling) = load::<max_pool::Tiling>(stream, image, output)?;
    let [from, to] = [image, output].map(|tensor| tensor.permute([0, 2, 3, 1]));
    let (from, to) = (view(&from?, tiling.vector)?, view(&to?, tiling.vector)?);
    let lengths = to.descriptor().lengths.map(Index::get);
    let tiles = Tiles::new([lengths.iter().product()], [tiling.threads * tiling.vector]);
    let args = max_pool::Args::<(), I32> {
        image: from,
        output: to,
        slides: [Slide { stride: I32::of(2), dilation: I32::ONE, pad: I32::ONE }; 2],
        outputs: Radix::new(lengths),
        tiles: tiles.context("too many blocks")?,
    };
    // SAFETY: the views are those of the two tensors, in whole and aligned vectors.
    Ok(unsafe { function.launch(stream, args.tiles.grid, args, &[image], &mut [output]) }?)
}

/// `output` `[N, C]` is the mean over the pixels of `image` `[N, C, H, W]`, which is channels-last.
pub fn mean_pool(stream: &Stream, image: &Tensor, output: &mut Tensor) -> Result<()> {
    let (function, tiling) = load::<mean_pool::Tiling>(stream, image, output)?;
    let (pixels, shape) = (image.permute([0, 2, 3, 1])?, image.shape());
    let pixels = pixels.reshape([shape[0], shape[2] * shape[3], shape[1]])?;
    let to = view(output, tiling.vector)?;
    let tiles = Tiles::new(to.descriptor().lengths.map(Index::get), [1, tiling.channels()]);
    let args = mean_pool::Args::<(), I32> {
        image: view(&pixels, tiling.vector)?,
        output: to,
        tiles: tiles.context("too many blocks")?,
    };
    // SAFETY: as in `max_pool`.
    Ok(unsafe { function.launch(stream, args.tiles.grid, args, &[image], &mut [output]) }?)
}

/// The instance with a tiling `T` for the type of the two tensors.
fn load<T: 'static>(
    stream: &Stream,
    image: &Tensor,
    output: &Tensor,
) -> Result<(Function, &'static T)> {
    let dtype = image.dtype();
    ensure!(output.dtype() == dtype, "the image is {dtype}, but the output is {}", output.dtype());
    ensure!(
        image.shape().get(..2) == output.shape().get(..2),
        "{image:?} and {output:?} differ in their images or their channels"
    );
    let mut of_type = KERNELS.instances().iter().filter(|one| one.types() == [dtype.name()]);
    let found = of_type.find_map(|instance| Some((instance, instance.tiling_as()?)));
    let (instance, tiling) = found.with_context(|| format!("pooling is not built for {dtype}"))?;
    Ok((stream.device().load(instance)?, tiling))
}

/// A tensor as a kernel sees it, if it is packed and its last axis is whole, aligned vectors.
fn view<M, const R: usize>(tensor: &Tensor, vector: usize) -> Result<View<(), M, Strided<I32, R>>> {
    let desc = tensor.reshape(tensor.shape())?.desc().clone();
    let lengths: [usize; R] = desc.shape().try_into().context("it has another rank")?;
    ensure!((1..1 << 30).contains(&desc.len()), "pooling takes from 1 to 2^30 elements");
    ensure!(
        lengths[R - 1].is_multiple_of(vector) && desc.alignment() >= vector * desc.dtype().bytes(),
        "the channels of {desc} are not in aligned vectors of {vector}"
    );
    let strides = std::array::from_fn(|axis| desc.strides()[axis] as i64);
    Ok(View::new(tensor.address() as i64, Strided::new(lengths.map(|n| n as i64), strides)))
}
