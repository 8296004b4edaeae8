//! The shapes of a convolution's tensors, and the parts that they play.

use super::{Conv, ConvPass};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::window::Sweep;
use crate::plan::Operation;

/// A tensor's part in the sliding of a window. A transposed convolution's image holds the windows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// `[N, C, pixels...]`, which the window slides over.
    Pixels,
    /// `[K, C / groups, taps...]`.
    Taps,
    /// `[N, K, windows...]`.
    Windows,
}

impl Conv {
    /// The shape of the weights, for an image of that shape.
    pub fn weights_shape(
        &self,
        image: impl AsRef<[usize]>,
        out_channels: usize,
    ) -> Result<Vec<usize>> {
        Ok(self.shapes(image.as_ref(), out_channels)?.0)
    }

    /// The shape of the output, for an image of that shape.
    pub fn output_shape(
        &self,
        image: impl AsRef<[usize]>,
        out_channels: usize,
    ) -> Result<Vec<usize>> {
        Ok(self.shapes(image.as_ref(), out_channels)?.1)
    }

    /// The output channels that weights of that shape give.
    pub fn out_channels(&self, weights: impl AsRef<[usize]>) -> usize {
        let weights = weights.as_ref();
        match self.output_pad {
            None => weights.first().map_or(0, |&all| all),
            Some(_) => weights.get(1).map_or(0, |each| each.saturating_mul(self.groups)),
        }
    }

    /// Which of the image (0), the weights (1) and the output (2) each tensor of a pass is. Each
    /// order is its own inverse.
    fn order(pass: ConvPass) -> [usize; 3] {
        match pass {
            ConvPass::Forward => [0, 1, 2],
            ConvPass::Data => [2, 1, 0],
            ConvPass::Weights => [0, 2, 1],
        }
    }

    pub(super) fn names(&self) -> [&'static str; 3] {
        [0, 1, 2].map(|nth| self.operands()[nth].name)
    }

    /// Validates the shapes of its pass's tensors, and gives their roles and the window's sweeps.
    pub(super) fn cast(&self, shapes: [&[usize]; 3]) -> Result<([Role; 3], Vec<Sweep>)> {
        let (order, names) = (Self::order(self.pass), self.names());
        let [image, weights, output] = order.map(|nth| shapes[nth]);
        let expected = self.shapes(image, self.out_channels(weights))?;
        Error::check_shape(names[order[1]], &expected.0, weights)?;
        Error::check_shape(names[order[2]], &expected.1, output)?;
        let roles = match self.output_pad {
            None => [Role::Pixels, Role::Taps, Role::Windows],
            Some(_) => [Role::Windows, Role::Taps, Role::Pixels],
        };
        Ok((order.map(|nth| roles[nth]), expected.2))
    }

    /// The shapes of the weights and the output, and the sweeps.
    fn shapes(
        &self,
        image: &[usize],
        out_channels: usize,
    ) -> Result<(Vec<usize>, Vec<usize>, Vec<Sweep>)> {
        let (sizes, sweeps) = match &self.output_pad {
            None => {
                let sweeps = self.window.sweeps(image)?;
                (sweeps.iter().map(|sweep| sweep.windows).collect(), sweeps)
            }
            Some(output_pad) => {
                let sizes = self.window.covered(image, output_pad)?;
                let sweeps = self.window.sweeps(&[&image[..2], &sizes].concat())?;
                // Output padding may leave room for windows that the image does not have.
                let own = |(sweep, &windows): (Sweep, &usize)| Sweep { windows, ..sweep };
                (sizes, sweeps.into_iter().zip(&image[2..]).map(own).collect())
            }
        };
        let (groups, in_channels) = (self.groups, image[1]);
        if groups == 0
            || !in_channels.is_multiple_of(groups)
            || !out_channels.is_multiple_of(groups)
        {
            return Err(Error::Groups { groups, in_channels, out_channels });
        }
        let mut weights = match self.output_pad {
            None => vec![out_channels, in_channels / groups],
            Some(_) => vec![in_channels, out_channels / groups],
        };
        weights.extend(sweeps.iter().map(|sweep: &Sweep| sweep.filter));
        let output = [&[image[0], out_channels], &sizes[..]].concat();
        for shape in [&weights, &output] {
            TensorDesc::new(DType::U8, shape)?;
        }
        Ok((weights, output, sweeps))
    }
}
