//! Runs col2im with a tiling that tilekit does not ship, through the ordinary plan.

mod catalog;

use tilekit::ndarray::Array3;
use tilekit::{Col2Im, Device, Kernels, Window, reference};

static KERNELS: Kernels = tilekit::include_kernels!(catalog::Catalog);

fn main() -> tilekit::Result<()> {
    let device = Device::auto()?.with_kernels(&KERNELS);
    let (stream, window) = (device.stream()?, Window::new([5, 5]).pad([2, 2]));
    let entries = Array3::from_shape_fn([2, 3 * 25, 9 * 9], |(n, e, b)| ((n + e * b) % 7) as f32);
    let (columns, mut image) = (stream.upload(&entries)?, stream.zeros::<f32>([2, 3, 9, 9])?);

    let op = Col2Im::new(window.clone()).tiling("taps=5x5".parse()?);
    let plan = op.plan(&device, columns.desc(), image.desc())?;
    plan.run(&stream, &columns, &mut image)?;

    let expected =
        reference::col2im(entries.mapv(f64::from).into_dyn().view(), image.shape(), &window)?;
    assert_eq!(stream.download::<f32>(&image)?.mapv(f64::from), expected);
    println!("{} on {device} equals the reference", plan.instance());
    Ok(())
}
