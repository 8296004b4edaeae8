//! Transposes a matrix while converting it. A program like this carries only the images of copies.

use tilekit::half::f16;
use tilekit::ndarray::array;
use tilekit::{Device, Result};

fn main() -> Result<()> {
    let stream = Device::auto()?.stream()?;
    let matrix = stream.upload(&array![[1f32, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    let mut transposed = stream.empty::<f16>([3, 2])?;
    stream.copy(&matrix.permute([1, 0])?, &mut transposed)?;
    println!("{}", stream.download::<f16>(&transposed)?);
    Ok(())
}
