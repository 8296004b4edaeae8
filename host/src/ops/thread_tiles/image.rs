//! An operation from one image to another that treats every plane alike.

use std::array::from_fn;

use tilekit_kernels::grid::pixel_source::{Image, Ratio};
use tilekit_kernels::grid::thread_tile::{ThreadTiles, Tiling};
use tilekit_kernels::layout::Radix;

use super::{
    NO_DIGIT, NO_VECTORS, ahead, along_columns, along_rows, fastest_axis, held, share_out,
};
use crate::base::{Error, Result, TensorDesc};
use crate::ops::cost::{tiles, waste};
use crate::ops::rows::Matrix;
use crate::plan::fields::{dense, structures};
use crate::plan::search::{INDEX_32_LIMIT, require};
use crate::plan::{Card, Index, Refusal};

/// With this many columns, or a multiple, every row of a packed output starts at a sector.
const ALIGNED: i64 = 16;
/// Strips are short enough to leave each SM this many threads.
const THREADS_PER_SM: usize = 4096;
const TALLEST_STRIP: i64 = 16;

dense!([I: Index] Ratio<I>);
structures!([I: Index] Image<I> { tensor, columns, sizes, strides, ahead });

/// The two images. In its matrices the output is operand 0, the image 1, and a second output 2.
pub struct Planes {
    matrix: Matrix,
    /// Whether the output's fastest axis is one of planes, which is then the only one of the rows.
    is_channels_last: bool,
    channels: i64,
    /// Along z, y and x: the image's length and stride, and the output's length.
    pub pixels: [(i64, i64); 3],
    pub sizes: [i64; 3],
    image: TensorDesc,
}

/// How an instance takes them.
pub struct Arrangement<I> {
    pub cost: f64,
    pub matrix: Matrix,
    pub tiles: ThreadTiles<I>,
    pub image: Image<I>,
}

impl Planes {
    /// Fails unless the two are `[N, C, spatial...]`, and differ only in their spatial sizes.
    pub fn new(
        image: &TensorDesc,
        output: &TensorDesc,
        second: Option<&TensorDesc>,
    ) -> Result<Self> {
        let (rank, shape) = (image.shape().len(), output.shape());
        if !(3..=5).contains(&rank) {
            return Err(image.refuse(
                "the rank",
                [rank as i128],
                "an image is N, C and 1 to 3 spatial sizes",
            ));
        }
        Error::check_type("output", image.dtype(), output.dtype())?;
        let sizes = if shape.len() == rank { &shape[2..] } else { &image.shape()[2..] };
        Error::check_shape("output", &[&image.shape()[..2], sizes].concat(), shape)?;

        let (planes, fastest) =
            (held(image, shape, |axis| axis >= 2)?, fastest_axis(output).filter(|&axis| axis < 2));
        let is_column = |axis| fastest.map_or(axis >= 2, |fastest| axis != fastest);
        let spatial = |desc: &TensorDesc, i: usize| {
            desc.axes().skip(2).collect::<Vec<_>>().into_iter().nth_back(2 - i).unwrap_or((1, 0))
        };
        Ok(Self {
            matrix: Matrix::new(&[Some(output), Some(&planes), second], is_column),
            is_channels_last: fastest.is_some(),
            channels: shape[1] as i64,
            pixels: from_fn(|i| spatial(image, i)),
            sizes: from_fn(|i| spatial(output, i).0),
            image: image.clone(),
        })
    }

    pub fn fits_32_bits(&self) -> bool {
        let span = self.image.span();
        let plane = self.pixels.iter().map(|axis| axis.0).product();
        self.matrix.fits_32_bits() && (span.end - span.start).max(plane) <= INDEX_32_LIMIT / 2
    }

    pub fn arrange<I: Index>(&self, tiling: &Tiling) -> Result<Arrangement<I>, Refusal> {
        let (matrix, tiles) = if self.is_channels_last {
            (self.matrix.clone(), along_rows(&self.matrix, tiling)?)
        } else {
            require(tiling.cross_vector == 1, NO_VECTORS)?;
            let matrix = self.matrix.clone().grouped(self.planes_in_a_row(tiling));
            let tiles = along_columns(&matrix, tiling)?;
            (matrix, tiles)
        };
        self.arranged(matrix, tiles, tiling)
    }

    /// Each thread goes down some rows of the output, whose number it also gives.
    pub fn arrange_in_strips<I: Index>(
        &self,
        tiling: &Tiling,
        card: &Card,
    ) -> Result<(Arrangement<I>, i64), Refusal> {
        let ([rows, columns], [_, height, width]) = (self.matrix.lengths(), self.sizes);
        require(width % tiling.vector as i64 == 0, NO_VECTORS)?;
        let (groups, across) =
            (tiles(rows, tiling.slice_rows), (width / tiling.vector as i64, [0, tiling.vector]));
        let filling = (card.multiprocessors * THREADS_PER_SM * tiling.vector) as i64;
        let strip = (groups * columns / filling).clamp(1, TALLEST_STRIP);
        let down = (tiles(height, strip as usize), [0, (strip * width) as usize]);
        let (digits, step) = if self.is_channels_last {
            let planes = (columns / (height * width), [0, (height * width) as usize]);
            (
                [planes, down, across, (groups, [tiling.cross_vector, 0])],
                groups as usize * tiling.cross_vector,
            )
        } else {
            require(tiling.cross_vector == 1, NO_VECTORS)?;
            ([NO_DIGIT, (groups, [tiling.slice_rows, 0]), down, across], 1)
        };
        let tiles = share_out(&self.matrix, tiling, digits, [step, 0])?;
        self.matrix.require_source(0, &[], tiling)?;
        Ok((self.arranged(self.matrix.clone(), tiles, tiling)?, strip))
    }

    fn arranged<I: Index>(
        &self,
        matrix: Matrix,
        tiles: ThreadTiles<I>,
        tiling: &Tiling,
    ) -> Result<Arrangement<I>, Refusal> {
        matrix.require_vectors(0, tiling)?;
        matrix.require_source(1, &self.pixels.map(|axis| axis.1), tiling)?;
        let ([rows, columns], [z, y, x]) = (matrix.lengths(), self.sizes);
        let output = matrix.desc(0).expect("it is given");
        let image = Image {
            tensor: matrix.tensor(1),
            columns: Radix::new([columns / (z * y * x), z, y, x]),
            sizes: self.pixels.map(|axis| I::of(axis.0)),
            strides: self.pixels.map(|axis| I::of(axis.1)),
            // What shrinks an image more than that may skip most of it.
            ahead: if self.image.len() / 5 < output.len() {
                ahead(&self.image, output, &tiles)
            } else {
                Default::default()
            },
        };
        // Finding a column costs about as much as four of its elements.
        let each = (1.0 + 4.0 / tiling.slice_rows as f64) / tiling.cross_vector as f64;
        let each = each * (1.0 + 0.5 / tiling.vector as f64);
        Ok(Arrangement { cost: waste(rows, tiling.slice_rows) * each, matrix, tiles, image })
    }

    /// Planes of an odd size join into rows that are aligned, as far as a thread is left with all its rows.
    fn planes_in_a_row(&self, tiling: &Tiling) -> i64 {
        let ([planes, pixels], mut joined) = (self.matrix.lengths(), 1);
        let wanted = |joined: i64| {
            if planes / joined >= 2 * tiling.slice_rows as i64 {
                ALIGNED
            } else {
                tiling.vector as i64
            }
        };
        while (pixels * joined) % wanted(joined) != 0 && self.channels % (2 * joined) == 0 {
            joined *= 2;
        }
        joined
    }
}
