//! col2im.

use ndarray::{ArrayD, ArrayViewD, Dimension};

use crate::base::host_array;
use crate::base::{Error, Result};
use crate::ops::Window;
pub use crate::ops::window::column_map::ColumnMap;

/// The image of `shape` that sums `columns`. Widen narrower types to f64 first.
pub fn col2im(
    columns: ArrayViewD<'_, f64>,
    shape: impl AsRef<[usize]>,
    window: &Window,
) -> Result<ArrayD<f64>> {
    let shape = shape.as_ref();
    let map = ColumnMap::new(window, shape)?;
    Error::check_shape("columns", &window.columns_shape(shape)?, columns.shape())?;
    let mut image = host_array(shape)?;
    for (entry, value) in columns.indexed_iter() {
        if let Some(pixel) = map.pixel(entry.slice()) {
            image[pixel.as_slice()] += value;
        }
    }
    Ok(image)
}
