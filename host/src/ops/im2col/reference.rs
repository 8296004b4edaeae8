//! im2col.

use ndarray::{ArrayD, ArrayViewD, Dimension};

use crate::base::host_array;
use crate::base::{Element, Result};
use crate::ops::Window;
use crate::ops::window::column_map::ColumnMap;

/// The columns of `image`.
pub fn im2col<T: Element>(image: ArrayViewD<'_, T>, window: &Window) -> Result<ArrayD<T>> {
    let map = ColumnMap::new(window, image.shape())?;
    let mut columns = host_array(&window.columns_shape(image.shape())?)?;
    for (entry, value) in columns.indexed_iter_mut() {
        if let Some(pixel) = map.pixel(entry.slice()) {
            *value = image[pixel.as_slice()];
        }
    }
    Ok(columns)
}
