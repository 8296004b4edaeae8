//! The layers, and a pass through them.

use anyhow::Result;
use tilekit::ndarray::{Array1, Array4};
use tilekit::{Conv, DType, Epilogue, Graph, Pool, Reduce, Reduction, Stream, Tensor, Window};

use crate::channels_last;
use crate::weights::Weights;

/// ResNet's layers on a device. Its depth and its widths are those of the weights.
pub struct Network {
    stem: Layer,
    blocks: Vec<Block>,
    /// `[features, classes]`, and the bias.
    classifier: [Tensor; 2],
}

struct Block {
    first: Layer,
    second: Layer,
    /// Where the block changes the shape.
    shortcut: Option<Layer>,
}

struct Layer {
    conv: Conv,
    weights: Tensor,
    bias: Tensor,
}

/// A stream that allocates, and one that records the work.
#[derive(Clone, Copy)]
struct Streams<'a> {
    memory: &'a Stream,
    work: &'a Stream,
}

impl Network {
    /// Uploads the weights, as `dtype`.
    pub fn new(stream: &Stream, weights: &Weights<'_>, dtype: DType) -> Result<Self> {
        let layer = |conv: &str, norm: &str, stride| {
            Layer::new(stream, weights.folded(conv, norm)?, stride, dtype)
        };
        let mut blocks = Vec::new();
        for stage in 1..=4 {
            let names = (0..).map(|nth| format!("layer{stage}.{nth}"));
            for name in names.take_while(|name| weights.has(&format!("{name}.conv1"))) {
                let named = |conv, norm, stride| {
                    layer(&format!("{name}.{conv}"), &format!("{name}.{norm}"), stride)
                };
                let shrinks = weights.has(&format!("{name}.downsample.0"));
                blocks.push(Block {
                    first: named("conv1", "bn1", if shrinks { 2 } else { 1 })?,
                    second: named("conv2", "bn2", 1)?,
                    shortcut: shrinks
                        .then(|| named("downsample.0", "downsample.1", 2))
                        .transpose()?,
                });
            }
        }
        let (matrix, bias) = weights.linear("fc")?;
        let matrix = converted(stream, &stream.upload(&matrix)?, dtype)?.permute([1, 0])?;
        let classifier = [matrix, converted(stream, &stream.upload(&bias)?, dtype)?];
        Ok(Self { stem: layer("conv1", "bn1", 2)?, blocks, classifier })
    }

    /// A graph of the whole pass from `images` `[N, 3, H, W]`, and the logits that it writes.
    pub fn record(&self, memory: &Stream, images: &Tensor) -> Result<(Graph, Tensor)> {
        let mut logits = None;
        let graph = Graph::record(memory.device(), |work| {
            logits = Some(self.pass(Streams { memory, work }, images));
            Ok(())
        })?;
        Ok((graph, logits.expect("it was recorded")?))
    }

    fn pass(
        &self,
        streams @ Streams { memory, work }: Streams<'_>,
        images: &Tensor,
    ) -> Result<Tensor> {
        let (dtype, relu) = (images.dtype(), Epilogue::new().relu(true));
        let stem = self.stem.apply(streams, images, relu)?;
        let pool = Pool::max(Window::new([3, 3]).stride([2]).pad([1]));
        let mut x = channels_last(memory, dtype, &pool.output_shape(stem.shape())?)?;
        pool.run(work, &stem, &mut x, None)?;

        for Block { first, second, shortcut } in &self.blocks {
            let residual = match shortcut {
                Some(layer) => layer.apply(streams, &x, Epilogue::new())?,
                None => x.clone(),
            };
            x = second.apply(
                streams,
                &first.apply(streams, &x, relu)?,
                relu.residual(&residual),
            )?;
        }

        let [matrix, bias] = &self.classifier;
        let mut features = memory.zeros_of(dtype, &x.shape()[..2])?;
        Reduce::new(Reduction::Mean, [2, 3]).run(work, &x, &mut features)?;
        let mut logits = memory.zeros_of(dtype, [x.shape()[0], matrix.shape()[1]])?;
        work.gemm(&features, matrix, &mut logits, &Epilogue::new().bias(bias))?;
        Ok(logits)
    }
}

impl Layer {
    fn new(
        stream: &Stream,
        (filters, bias): (Array4<f32>, Array1<f32>),
        stride: usize,
        dtype: DType,
    ) -> Result<Self> {
        let (.., y, x) = filters.dim();
        let mut weights = channels_last(stream, dtype, filters.shape())?;
        stream.copy(&stream.upload(&filters)?, &mut weights)?;
        let conv = Conv::new(Window::new([y, x]).stride([stride]).pad([y / 2, x / 2]));
        Ok(Self { conv, weights, bias: converted(stream, &stream.upload(&bias)?, dtype)? })
    }

    fn apply(&self, streams: Streams<'_>, x: &Tensor, epilogue: Epilogue<'_>) -> Result<Tensor> {
        let shape = self.conv.output_shape(x.shape(), self.weights.shape()[0])?;
        let mut y = channels_last(streams.memory, x.dtype(), &shape)?;
        self.conv.run(streams.work, x, &self.weights, &mut y, &epilogue.bias(&self.bias))?;
        Ok(y)
    }
}

/// A row-major copy as `dtype`.
pub fn converted(stream: &Stream, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut copy = stream.zeros_of(dtype, tensor.shape())?;
    stream.copy(tensor, &mut copy)?;
    Ok(copy)
}
