//! One pass of a convolution.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::{Conv, ConvPass, DType, Window};

use super::padded::Layout;
use super::products::Product;

#[derive(Clone, Debug)]
pub struct Layer {
    conv: Conv,
    image: Vec<usize>,
    out_channels: usize,
    pass: ConvPass,
    /// Of the image, the weights and the output.
    pub layouts: [Layout; 3],
}

impl Layer {
    pub fn new(window: Window, image: &[usize], out_channels: usize, groups: usize) -> Self {
        let (conv, pass) = (Conv::new(window).groups(groups), ConvPass::Forward);
        Self { conv, image: image.into(), out_channels, pass, layouts: Default::default() }
    }

    pub fn pass(self, pass: ConvPass) -> Self {
        Self { pass, ..self }
    }

    pub fn channels_last(self) -> Self {
        let order: Vec<_> = [0].into_iter().chain(2..self.image.len()).chain([1]).collect();
        Self { layouts: [(); 3].map(|()| Layout::ordered(&order)), ..self }
    }

    pub fn op(&self) -> Conv {
        self.conv.clone().pass(self.pass)
    }

    /// Of the image, the weights and the output, if the layer is valid.
    pub fn shapes(&self) -> Option<[Vec<usize>; 3]> {
        let (image, channels) = (&self.image, self.out_channels);
        let weights = self.conv.weights_shape(image, channels).ok()?;
        Some([image.clone(), weights, self.conv.output_shape(image, channels).ok()?])
    }

    /// Its pass on small integers, with no epilogue.
    pub fn product(&self, dtype: DType) -> Product {
        let order = match self.pass {
            ConvPass::Data => [2, 1, 0],
            ConvPass::Weights => [0, 2, 1],
            _ => [0, 1, 2],
        };
        let shapes = self.shapes().unwrap();
        Product {
            shapes: order.map(|nth| shapes[nth].clone()),
            layouts: order.map(|nth| self.layouts[nth].clone()),
            ..Product::new(dtype, [0; 3])
        }
    }

    /// Small layers of every kind, in every pass. Some are transposed.
    pub fn any() -> impl Strategy<Value = Self> {
        let of_rank = |rank: usize| {
            let list = move |all: std::ops::Range<usize>| prop::collection::vec(all, rank);
            let size = [1..30, 1..10, 1..6][rank - 1].clone();
            let window = (list(1..5), list(1..4), list(1..3), list(0..3), list(0..3)).prop_map(
                |(filter, stride, dilation, pad, end)| {
                    Window::new(filter).stride(stride).dilation(dilation).pad(pad).pad_end(end)
                },
            );
            let channels = || select(&[1, 1, 2, 3, 5, 7, 8, 16]);
            let groups = select(&[1, 1, 1, 2, 3, 8]);
            let passes = select(&[ConvPass::Forward, ConvPass::Data, ConvPass::Weights]);
            let output_pad = prop::option::weighted(0.3, list(0..2));
            let layouts = prop::option::of([(); 3].map(|()| Layout::any(2 + rank)));
            (
                (window, 1..4usize, list(size)),
                (channels(), channels(), groups),
                (passes, output_pad, layouts),
            )
        };
        let build = |((window, n, sizes), (c, k, groups), (pass, output_pad, layouts))| {
            let image = [vec![n, c * groups], sizes].concat();
            let mut layer =
                Self::new(window, &image, k * groups, groups).pass(pass).channels_last();
            layer.conv =
                Option::<Vec<usize>>::into_iter(output_pad).fold(layer.conv, Conv::transposed);
            Self { layouts: Option::unwrap_or(layouts, layer.layouts), ..layer }
        };
        let is_small = |layer: &Self| {
            let len = |shape: &[usize]| shape.iter().product::<usize>();
            layer.shapes().is_some_and(|[x, w, y]| len(&x).max(len(&y)) * len(&w[1..]) < 150_000)
        };
        (1..4usize)
            .prop_flat_map(of_rank)
            .prop_map(build)
            .prop_filter("it is valid and small", is_small)
    }
}
