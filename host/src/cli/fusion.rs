//! `--bias`, `--residual` and `--relu`.

use super::case::Operand;
use super::data::Data;
use super::failure::Outcome;
use super::files;
use super::options::Options;
use crate::{DType, Epilogue, Result, Tensor, TensorDesc};

#[derive(Clone, Copy)]
pub struct Fusion {
    /// The places of the bias and the residual among the inputs.
    addends: [Option<usize>; 2],
    /// The result's axis that a bias of rank 1 runs along.
    bias_axis: usize,
    relu: bool,
}

impl Fusion {
    /// Appends the addends that `names` ask for to `inputs`. `describe` gives one of a shape its
    /// type and its strides.
    pub fn new(
        names: [&Option<Option<String>>; 2],
        (result, bias_axis): (&[usize], usize),
        describe: impl Fn(&[usize]) -> Result<TensorDesc>,
        inputs: &mut Vec<Operand>,
        options: &Options,
    ) -> Outcome<Self> {
        let mut addend = |flag: &Option<Option<String>>, random: &[usize]| {
            let Some(name) = flag else { return Ok(None) };
            let file = name.as_deref().map(files::read).transpose()?;
            let desc = describe(file.as_ref().map_or(random, |file| &file.shape))?;
            inputs.push(Operand::new(desc, file.zip(name.as_ref()))?);
            Outcome::Ok(Some(inputs.len() - 1))
        };
        let addends = [addend(names[0], &[result[bias_axis]])?, addend(names[1], result)?];
        Ok(Self { addends, bias_axis, relu: options.relu })
    }

    /// `op`, told of the addends by `tell`.
    pub fn planned<O>(&self, op: O, inputs: &[Operand], tell: [fn(O, &TensorDesc) -> O; 2]) -> O {
        let given = self.addends.into_iter().zip(tell);
        given.fold(op, |op, (place, tell)| {
            place.into_iter().map(|at| &inputs[at].seen).fold(op, tell)
        })
    }

    pub fn epilogue<'a>(&self, inputs: &'a [Tensor]) -> Epilogue<'a> {
        let [bias, residual] = self.addends.map(|place| place.map(|place| &inputs[place]));
        let epilogue = bias.into_iter().fold(Epilogue::new().relu(self.relu), Epilogue::bias);
        residual.into_iter().fold(epilogue, Epilogue::residual)
    }

    /// What becomes of the `sum` at `index`.
    pub fn finish(&self, sum: Sum, index: &[usize], inputs: &[Data]) -> Sum {
        let term = |(which, place): (usize, &Option<usize>)| {
            let data = &inputs[(*place)?];
            let at =
                if (which, data.shape.len()) == (0, 1) { &index[..=self.bias_axis] } else { index };
            Some(data.number(data.broadcast_position(at)))
        };
        let sum = self.addends.iter().enumerate().filter_map(term).fold(sum, Sum::plus);
        Sum { value: if self.relu && sum.value < 0.0 { 0.0 } else { sum.value }, ..sum }
    }
}

/// A sum, and that of its terms' magnitudes.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub value: f64,
    pub magnitude: f64,
    /// The part of that from products with a subnormal 16-bit factor.
    pub subnormal: f64,
}

impl Sum {
    pub fn plus(self, term: f64) -> Self {
        Self { value: self.value + term, magnitude: self.magnitude + term.abs(), ..self }
    }

    /// Adds the product of the first two inputs' elements at `positions`.
    pub fn plus_product(self, inputs: &[Data], positions: [usize; 2]) -> Self {
        let [a, b] = [0, 1].map(|nth| inputs[nth].number(positions[nth]));
        let least = match inputs[0].dtype {
            DType::F16 => const { half::f16::MIN_POSITIVE.to_f64_const() },
            DType::Bf16 => f32::MIN_POSITIVE.into(),
            _ => 0.0,
        };
        let subnormal = if a.abs().min(b.abs()) < least { (a * b).abs() } else { 0.0 };
        Self { subnormal: self.subnormal + subnormal, ..self.plus(a * b) }
    }
}
