//! `--bias`, `--residual` and `--relu`.

use super::case::Operand;
use super::data::Data;
use super::draw::Draw;
use super::failure::Outcome;
use super::files;
use super::options::Options;
use super::sum::Sum;
use tilekit::{Epilogue, Result, TensorDesc};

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
        let mut addend = |operand, flag: &Option<Option<String>>, random: &[usize]| {
            let Some(name) = flag else { return Ok(None) };
            let file = name.as_deref().map(files::read).transpose()?;
            let desc = describe(file.as_ref().map_or(random, |file| &file.shape))?;
            inputs.push(Operand {
                name: Some(operand),
                ..Operand::new(desc, file.zip(name.as_ref()))?
            });
            Outcome::Ok(Some(inputs.len() - 1))
        };
        let addends = [
            addend("bias", names[0], result.get(bias_axis..=bias_axis).unwrap_or_default())?,
            addend("residual", names[1], result)?,
        ];
        Ok(Self { addends, bias_axis, relu: options.relu })
    }

    /// Gives a random epilogue, and the precision that the instance needs.
    pub fn draw(draw: &mut Draw<'_>) {
        ["bias", "residual", "relu"].into_iter().for_each(|name| draw.sometimes(4, name, ""));
        match draw.instance.types() {
            ["f32", "tf32"] => draw.option("precision", "tf32"),
            ["f32", "bf16"] => draw.option("precision", "split"),
            _ => {}
        }
    }

    /// Without its addends.
    pub fn epilogue(&self) -> Epilogue<'static> {
        Epilogue::new().relu(self.relu)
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
