//! cust itself loads one of tilekit's PTX modules, and launches col2im with an explicit tiling.
//! tilekit gives only the image, the layout of the arguments, and the answer to check.

use std::error::Error;

use cust::prelude::*;
use tilekit::kernels::grid::col2im_scatter::{Args, Tiling};
use tilekit::kernels::grid::{Tiles, matrix::Matrix};
use tilekit::kernels::layout::{I32, Index, Radix, Slide, Strided};
use tilekit::kernels::view::View;
use tilekit::ndarray::Array;
use tilekit::{Arch, Window, instances, reference};

/// Images, channels, and the side of an image. The filter is 3x3, with a pad of 1.
const SIZES: [i64; 3] = [4, 16, 28];

/// The kernel's one parameter.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Parameter(Args<f32, I32>);

// SAFETY: it holds only numbers and device addresses.
unsafe impl cust::memory::DeviceCopy for Parameter {}

fn main() -> Result<(), Box<dyn Error>> {
    let _context = cust::quick_init()?;
    let is_classic = |tiling: &Tiling| (tiling.tile, tiling.slice) == ([128, 128], [8, 8]);
    let instance = (instances().iter())
        .filter(|one| one.kernel() == "col2im_scatter" && one.types() == ["f32"])
        .find(|one| one.tiling_as().is_some_and(is_classic))
        .ok_or("the classic tiling is not built")?;
    // Every card from Turing on runs this image.
    let module = Module::from_ptx(String::from_utf8(instance.image(Arch::Sm75)?)?, &[])?;
    let function = module.get_function(instance.name())?;

    let ([n, c, side], window) = (SIZES, Window::new([3, 3]).pad([1, 1]));
    let shape = [n, c, side, side].map(|length| length as usize);
    let entries =
        Array::from_shape_fn(window.columns_shape(shape)?, |at| (at[1] + at[2]) as f32 % 7.0);
    let columns = DeviceBuffer::from_slice(entries.as_slice().ok_or("it is not packed")?)?;
    let image = DeviceBuffer::from_slice(&vec![0f32; shape.iter().product()])?;

    // The kernel has three spatial axes, and the first is unused here.
    let slide = |pad| Slide { stride: I32::ONE, dilation: I32::ONE, pad: I32::of(pad) };
    let tiles = Tiles::new([c * 9, n * side * side], [128, 128]).ok_or("too many blocks")?;
    let args = Parameter(Args {
        columns: View::new(address(&columns), packed([n, c, 1, 3, 3, 1, side, side])),
        image: View::new(address(&image), packed([n, c, 1, side, side])),
        matrix: Matrix {
            tiles,
            slides: [0, 1, 1].map(slide),
            e: Radix::new([c, 1, 3, 3]),
            b: Radix::new([n, 1, side, side]),
        },
    });
    let (grid, block) = ((tiles.grid.width, tiles.grid.height), instance.threads() as u32);
    let (shared, stream) =
        (instance.shared_bytes() as u32, Stream::new(StreamFlags::DEFAULT, None)?);
    cust::context::CurrentContext::synchronize()?;
    // SAFETY: the views cover the two buffers exactly, which outlive the wait.
    unsafe { launch!(function<<<grid, block, shared, stream>>>(args)) }?;
    stream.synchronize()?;

    let expected = reference::col2im(entries.mapv(f64::from).view(), shape, &window)?;
    if !image.as_host_vec()?.into_iter().map(f64::from).eq(expected) {
        return Err("the image differs from the reference".into());
    }
    println!("cust ran {instance}, and the image equals the reference");
    Ok(())
}

fn address(buffer: &DeviceBuffer<f32>) -> i64 {
    buffer.as_device_ptr().as_raw() as i64
}

/// Row-major.
fn packed<const R: usize>(lengths: [i64; R]) -> Strided<I32, R> {
    Strided::new(lengths, std::array::from_fn(|axis| lengths[axis + 1..].iter().product()))
}
