//! timm's weights, with each batch norm folded into the convolution before it.

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};
use tilekit::ndarray::{Array, Array1, Array2, Array4, ArrayD, Dimension};

const EPSILON: f32 = 1e-5;

/// A model's file.
pub struct Weights<'a>(SafeTensors<'a>);

impl<'a> Weights<'a> {
    /// From the bytes of `model.safetensors`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self(SafeTensors::deserialize(bytes)?))
    }

    /// Whether there is a layer of that name.
    pub fn has(&self, layer: &str) -> bool {
        self.0.tensor(&format!("{layer}.weight")).is_ok()
    }

    /// The weights and the bias that do what `conv` and then `norm` do.
    pub fn folded(&self, conv: &str, norm: &str) -> Result<(Array4<f32>, Array1<f32>)> {
        let mut weights: Array4<f32> = self.array(conv, "weight")?;
        let of_norm = |name| {
            let all: Array1<f32> = self.array(norm, name)?;
            ensure!(all.len() == weights.shape()[0], "{norm}.{name} does not suit {conv}");
            Ok(all)
        };
        let scale = of_norm("weight")? / (of_norm("running_var")? + EPSILON).sqrt();
        let bias = of_norm("bias")? - of_norm("running_mean")? * &scale;
        weights.outer_iter_mut().zip(&scale).for_each(|(mut filter, &scale)| filter *= scale);
        Ok((weights, bias))
    }

    /// A linear layer's weights `[outputs, inputs]` and its bias.
    pub fn linear(&self, layer: &str) -> Result<(Array2<f32>, Array1<f32>)> {
        Ok((self.array(layer, "weight")?, self.array(layer, "bias")?))
    }

    fn array<D: Dimension>(&self, layer: &str, part: &str) -> Result<Array<f32, D>> {
        let name = format!("{layer}.{part}");
        let tensor = self.0.tensor(&name)?;
        ensure!(tensor.dtype() == Dtype::F32, "{name} is {}, not F32", tensor.dtype());
        let all =
            ArrayD::from_shape_vec(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()));
        all?.into_dimensionality().with_context(|| format!("{name} has shape {:?}", tensor.shape()))
    }
}
