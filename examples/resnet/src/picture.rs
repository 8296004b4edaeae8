//! From a picture to what the model was trained on.

use std::path::Path;

use anyhow::Result;
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader};
use tilekit::ndarray::Array4;

const SIDE: u32 = 224;
/// The part of the shorter side that the middle square covers.
const CROP: f64 = 0.95;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A JPEG or a PNG as `[1, 3, 224, 224]`: upright, cropped, resized and normalised.
pub fn load(path: &Path) -> Result<Array4<f32>> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);

    let (width, height) = (picture.width(), picture.height());
    let side = (f64::from(width.min(height)) * CROP).ceil() as u32;
    let middle = picture.crop_imm((width - side) / 2, (height - side) / 2, side, side).into_rgb8();
    let square = imageops::resize(&middle, SIDE, SIDE, FilterType::CatmullRom);
    Ok(Array4::from_shape_fn([1, 3, SIDE as usize, SIDE as usize], |(_, c, y, x)| {
        (f32::from(square[(x as u32, y as u32)][c]) / 255.0 - MEAN[c]) / DEVIATION[c]
    }))
}
