//! Convolution, pooling and resizing.

use tilekit::{Conv, ConvPass, DType, Epilogue, Pool, Precision, Resize, Result, Window};

use crate::storage::{Types, compute};
use crate::{Storage, View};

/// One of candle's, with its filter left to the weights. Each number serves every axis.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub pad: usize,
    pub stride: usize,
    pub dilation: usize,
    pub groups: usize,
    /// That of a transposed one.
    pub output_pad: Option<usize>,
}

impl Convolution {
    /// cuDNN would use tf32 for candle's f32. Split precision is nearly as fast, and keeps f32's accuracy.
    fn with_weights(&self, weights: &[usize]) -> Conv {
        let window = Window::new(&weights[2..])
            .stride([self.stride])
            .pad([self.pad])
            .dilation([self.dilation]);
        let conv = Conv::new(window).groups(self.groups).precision(Precision::Split);
        match self.output_pad {
            Some(pad) => conv.transposed([pad]),
            None => conv,
        }
    }
}

impl View<'_> {
    pub fn convolve(&self, weights: &View<'_>, options: Convolution) -> Result<Storage> {
        let conv = options.with_weights(weights.shape());
        self.run(
            weights,
            &conv,
            &conv.output_shape(self.shape(), conv.out_channels(weights.shape()))?,
        )
    }

    /// The gradient of this image, or of the weights, from that of the output.
    pub fn convolution_gradient(
        &self,
        weights: &View<'_>,
        output: &View<'_>,
        options: Convolution,
        of_weights: bool,
    ) -> Result<Storage> {
        let conv = options.with_weights(weights.shape());
        match of_weights {
            true => self.run(output, &conv.pass(ConvPass::Weights), weights.shape()),
            false => output.run(weights, &conv.pass(ConvPass::Data), self.shape()),
        }
    }

    fn run(&self, other: &View<'_>, conv: &Conv, shape: &[usize]) -> Result<Storage> {
        compute(Types::Floats, [self, other], (None, shape), |stream, [a, b], y| {
            conv.run(stream, a, b, y, &Epilogue::new())
        })
    }

    pub fn pool(
        &self,
        kind: fn(Window) -> Pool,
        filter: (usize, usize),
        stride: (usize, usize),
    ) -> Result<Storage> {
        let pool = kind(Window::new([filter.0, filter.1]).stride([stride.0, stride.1]));
        compute(
            Types::Floats,
            [self],
            (None, &pool.output_shape(self.shape())?),
            |stream, [x], y| pool.run(stream, x, y, None),
        )
    }

    /// To those spatial `sizes`. candle finds the nearest pixel in f64, and tilekit in f32. At the few sizes where
    /// they differ, this uploads candle's choices.
    pub fn nearest(&self, sizes: &[usize]) -> Result<Storage> {
        let (planes, own) = self.shape().split_at(2);
        let pixel = |at: usize, from: usize, to: usize| {
            ((at as f64 * (from as f64 / to as f64)) as usize).min(from - 1)
        };
        let agrees = |(&from, &to): (&usize, &usize)| {
            let in_f32 =
                |at: usize| ((at as f32 * (from as f32 / to as f32)) as usize).min(from - 1);
            let is_exact = to % from == 0 && (to / from).is_power_of_two();
            is_exact
                || (from.max(to) < 1 << 23 && (0..to).all(|at| pixel(at, from, to) == in_f32(at)))
        };
        if own.contains(&0) || own.iter().zip(sizes).all(agrees) {
            return self.device.produce(self.dtype(), &[planes, sizes].concat(), |stream, y| {
                Resize::nearest().run(stream, &self.tensor, y)
            });
        }
        let along = |x: &View<'_>, axis: usize| {
            let pixels = (0..sizes[axis]).map(|at| pixel(at, own[axis], sizes[axis]) as i64);
            let indices = self
                .device
                .upload(DType::I64, &Vec::from_iter(pixels.flat_map(i64::to_le_bytes)))?;
            x.gather(&indices.whole(), 2 + axis)
        };
        (1..sizes.len()).try_fold(along(self, 0)?, |x, axis| along(&x.whole(), axis))
    }

    pub fn bilinear(
        &self,
        sizes: [usize; 2],
        aligns_corners: bool,
        scales: [Option<f64>; 2],
    ) -> Result<Storage> {
        let (planes, own) = self.shape().split_at(2);
        let resize = Resize::bilinear().align_corners(aligns_corners);
        let resize = match aligns_corners || scales == [None; 2] {
            true => resize,
            false => {
                resize.scales([0, 1].map(|i| scales[i].unwrap_or(sizes[i] as f64 / own[i] as f64)))
            }
        };
        compute(Types::Floats, [self], (None, &[planes, &sizes].concat()), |stream, [x], y| {
            resize.run(stream, x, y)
        })
    }
}
