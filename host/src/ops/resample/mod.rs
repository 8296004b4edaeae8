//! Resizing and padding.

mod problem;
pub(super) mod reference;

use tilekit_kernels::grid::resample_bilinear;
use tilekit_kernels::grid::resample_pixels::{self, MOST_SCALED, Rule};

use self::problem::{Method, ResampleProblem};
pub(super) use super::thread_tiles::ELEMENTWISE as KERNELS;
use crate::base::{Error, Result, TensorDesc};
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Stream, Tensor, Tiling};

/// A scale of 1.
const UNIT: i64 = 1 << 24;

const OPERANDS: &[Operand] =
    &[Operand::input("image").called("its image"), Operand::output("output")];

/// Resizes an image `[N, C, spatial...]` to the spatial sizes of its second operand, as PyTorch's
/// `interpolate` does with no antialiasing.
///
/// ```
/// use tilekit::{Device, Resize, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (image, mut output) = (stream.upload(&array![[[0f32, 4.0]]])?, stream.empty::<f32>([1, 1, 4])?);
/// Resize::bilinear().run(&stream, &image, &mut output)?;
/// assert_eq!(stream.download::<f32>(&output)?, array![[[0.0, 1.0, 3.0, 4.0]]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resize {
    is_bilinear: bool,
    aligns_corners: bool,
    /// In units of [`UNIT`].
    scales: Vec<i64>,
    tiling: Tiling,
}

impl Resize {
    /// In any type and 1 to 3 axes. Pixel `i` is the image's `floor(i * size / output's size)`, worked out in
    /// f32 unless a size is 2^23 or more.
    pub fn nearest() -> Self {
        Self {
            is_bilinear: false,
            aligns_corners: false,
            scales: Vec::new(),
            tiling: Tiling::new(),
        }
    }

    /// In f16, bf16, f32 or f64, and 1 or 2 axes.
    pub fn bilinear() -> Self {
        Self { is_bilinear: true, ..Self::nearest() }
    }

    /// Whether a bilinear one aligns the centres of the corner pixels, and not their outer edges.
    #[must_use]
    pub fn align_corners(self, aligns_corners: bool) -> Self {
        Self { aligns_corners, ..self }
    }

    /// For a bilinear one that does not align corners: how many times each spatial axis grows, from 2^-12 to
    /// 2^12, where that is not the ratio of the sizes. It is PyTorch's `scale_factor`, to within 2^-25.
    #[must_use]
    pub fn scales(self, scales: impl AsRef<[f64]>) -> Self {
        let units = |scale: &f64| (scale * UNIT as f64).round() as i64;
        Self { scales: scales.as_ref().iter().map(units).collect(), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, image: &Tensor, output: &mut Tensor) -> Result<()> {
        stream.run(self, [image, output], ())
    }
}

impl Operation for Resize {
    const NAME: &'static str = "bilinear resizing";
    type Problem = ResampleProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<ResampleProblem> {
        let [image, output] = operands.first();
        let sizes = || image.shape().iter().zip(output.shape()).skip(2);
        let refuse = |rule| {
            Err(image.refuse("the output", output.shape().iter().map(|&size| size as i128), rule))
        };
        let method = match self.is_bilinear {
            _ if image.is_empty() && !output.is_empty() => {
                return refuse("an image with no pixels cannot grow");
            }
            _ if sizes().any(|(&from, &to)| from as u128 * to as u128 >= 1 << 60) => {
                return refuse("the product of two sizes is under 2^60");
            }
            true if image.shape().len() > 4 => return refuse("bilinear resizing has 1 or 2 axes"),
            true if self.scales.is_empty() => {
                Method::Bilinear { aligns_corners: self.aligns_corners, scales: None }
            }
            _ if !self.scales.is_empty() => {
                let fits = |(scale, (_, &to)): (&i64, _)| {
                    (UNIT >> 12..=UNIT << 12).contains(scale) && to < 1usize << 32
                };
                if !self.is_bilinear || self.aligns_corners {
                    return Err(Error::invalid(
                        "only bilinear resizing that does not align corners has scales",
                    ));
                } else if self.scales.len() != sizes().count()
                    || !self.scales.iter().zip(sizes()).all(fits)
                {
                    return refuse(
                        "each spatial axis has a scale from 2^-12 to 2^12, and is under 2^32 long",
                    );
                }
                let along =
                    |back: usize| self.scales.iter().nth_back(back).copied().unwrap_or(UNIT);
                Method::Bilinear { aligns_corners: false, scales: Some([2, 1, 0].map(along)) }
            }
            _ if self.aligns_corners => {
                return Err(Error::invalid("only bilinear resizing aligns corners"));
            }
            _ if sizes().all(|(&from, &to)| from.max(to) < MOST_SCALED as usize) => {
                Method::Pixels(Rule::Scale, [0; 3])
            }
            _ => Method::Pixels(Rule::Ratio, [0; 3]),
        };
        ResampleProblem::new(method, image, output)
    }

    fn search(_: &ResampleProblem, search: &mut Search<'_, Self>) {
        search.kernel::<resample_pixels::Instance>(&KERNELS);
        search.kernel::<resample_bilinear::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let key =
            Key::new("resize").flag(if self.is_bilinear { "bilinear" } else { "nearest" }, true);
        key.flag("align-corners", self.aligns_corners)
    }
}

/// What a [`Pad`] puts around an image, such as `a b c d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// `0 0 a b c d 0 0`.
    Zero,
    /// `c b a b c d c b`. Each pad is under the image's size.
    Reflect,
    /// `a a a b c d d d`.
    Replicate,
    /// `c d a b c d a b`. No pad is over the image's size.
    Circular,
}

/// Pads the spatial axes of an image `[N, C, spatial...]` of any type. Its operands are the image and the output.
///
/// ```
/// use tilekit::{Device, Pad, Padding, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (image, pad) = (stream.upload(&array![[[1, 2, 3]]])?, Pad::new(Padding::Reflect, [2]).pad_end([1]));
/// let mut output = stream.empty::<i32>(pad.output_shape(image.shape())?)?;
/// pad.run(&stream, &image, &mut output)?;
/// assert_eq!(stream.download::<i32>(&output)?, array![[[3, 2, 1, 2, 3, 2]]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pad {
    padding: Padding,
    /// At the start of each axis, and at its end.
    pads: [Vec<usize>; 2],
    tiling: Tiling,
}

impl Pad {
    /// By `pad` at both ends of each axis. One number serves every axis.
    pub fn new(padding: Padding, pad: impl AsRef<[usize]>) -> Self {
        Self { padding, pads: [pad.as_ref().into(), pad.as_ref().into()], tiling: Tiling::new() }
    }

    /// With another pad at the end of each axis.
    #[must_use]
    pub fn pad_end(mut self, pad: impl AsRef<[usize]>) -> Self {
        self.pads[1] = pad.as_ref().into();
        self
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// The shape of the output, for an image of that shape.
    pub fn output_shape(&self, image: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let (desc, mut shape) =
            (TensorDesc::new(crate::base::DType::U8, &image)?, image.as_ref().to_vec());
        for pads in &self.pads {
            let refuse =
                |rule| Err(desc.refuse("the pad", pads.iter().map(|&pad| pad as i128), rule));
            if pads.len() != 1 && (pads.is_empty() || pads.len() + 2 != shape.len()) {
                return refuse("it has one number, or one for each spatial axis");
            }
            for ((padded, &size), &pad) in
                shape.iter_mut().zip(desc.shape()).skip(2).zip(pads.iter().cycle())
            {
                match self.padding {
                    Padding::Reflect if pad > 0 && pad >= size => {
                        return refuse("a reflection is shorter than the image");
                    }
                    Padding::Circular if pad > size => {
                        return refuse("it wraps around the image at most once");
                    }
                    Padding::Replicate if pad > 0 && size == 0 => {
                        return refuse("there is no pixel to replicate");
                    }
                    _ => *padded = padded.saturating_add(pad),
                }
            }
        }
        Ok(shape)
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, image: &Tensor, output: &mut Tensor) -> Result<()> {
        stream.run(self, [image, output], ())
    }

    /// That at the start of a spatial axis.
    fn start(&self, axis: usize) -> usize {
        self.pads[0][axis % self.pads[0].len()]
    }
}

impl Operation for Pad {
    const NAME: &'static str = "padding";
    type Problem = ResampleProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<ResampleProblem> {
        let [image, output] = operands.first();
        Error::check_shape("output", &self.output_shape(image.shape())?, output.shape())?;
        let rule =
            [Rule::Zero, Rule::Reflect, Rule::Replicate, Rule::Circular][self.padding as usize];
        let pads = std::array::from_fn(|i| {
            (i + image.shape().len()).checked_sub(5).map_or(0, |axis| self.start(axis))
        });
        ResampleProblem::new(Method::Pixels(rule, pads), image, output)
    }

    fn search(_: &ResampleProblem, search: &mut Search<'_, Self>) {
        search.kernel::<resample_pixels::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let key = Key::new("pad")
            .flag(["zero", "reflect", "replicate", "circular"][self.padding as usize], true);
        key.list("pad", &self.pads[0], &[]).list("pad-end", &self.pads[1], &self.pads[0])
    }
}
