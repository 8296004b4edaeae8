//! `--bias`, `--residual` and `--activation`.

use super::case::Operand;
use super::data::Data;
use super::draw::Draw;
use super::failure::Outcome;
use super::files;
use super::options::Options;
use super::sum::Sum;
use super::values::ACTIVATIONS;
use tilekit::{Activation, DType, Epilogue, Result, TensorDesc};

#[derive(Clone, Copy)]
pub struct Fusion {
    /// The places of the bias and the residual among the inputs.
    addends: [Option<usize>; 2],
    /// The result's axis that a bias of rank 1 runs along.
    bias_axis: usize,
    pub activation: Option<Activation>,
}

impl Fusion {
    /// Appends the addends that `names` ask for to `inputs`. `describe` gives one of a shape its
    /// type and its strides. Beside 16 bits, a file of f32 keeps its type.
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
            let mut desc = describe(file.as_ref().map_or(random, |file| &file.shape))?;
            if desc.dtype().bytes() == 2
                && file.as_ref().is_some_and(|file| file.dtype == DType::F32)
            {
                desc = TensorDesc::new(DType::F32, desc.shape())?.with_strides(desc.strides())?;
            }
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
        Ok(Self { addends, bias_axis, activation: options.activation() })
    }

    /// Gives a random epilogue, and the precision that the instance needs.
    pub fn draw(draw: &mut Draw<'_>) {
        ["bias", "residual"].into_iter().for_each(|name| draw.sometimes(4, name, ""));
        let (activation, _) = draw.rng.pick(&ACTIVATIONS);
        draw.sometimes(3, "activation", activation);
        match draw.instance.types() {
            ["f32", "tf32"] => draw.option("precision", "tf32"),
            ["f32", "bf16"] => draw.option("precision", "split"),
            _ => {}
        }
    }

    /// Without its addends.
    pub fn epilogue(&self) -> Epilogue<'static> {
        Epilogue::new().activation(self.activation)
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
        Sum { activation: self.activation, ..sum }
    }
}
