//! `--bias`, `--residual` and `--relu`.

use super::case::Operand;
use super::data::Data;
use super::failure::Outcome;
use super::files;
use super::options::Options;
use super::sum::Sum;
use crate::{Epilogue, Result, Tensor, TensorDesc};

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
        Sum { has_relu: self.relu, ..sum }
    }
}
