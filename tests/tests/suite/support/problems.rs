//! Problems that run themselves and compare with the reference.

use tilekit::ndarray::{ArrayD, Zip};
use tilekit::{Col2Im, CopyOp, DType, Im2Col, Result, Rounding, Stream, Tiling, Window, reference};

use super::padded::{Layout, Padded};
use super::{encode, hash, same};

fn filled<T>(shape: &[usize], element: impl Fn(usize) -> T) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(element).collect()).unwrap()
}

/// Any bits at all: NaN, infinities and subnormals included.
fn random_bits(dtype: DType, shape: &[usize]) -> ArrayD<u64> {
    filled(shape, |i| hash(i) >> (64 - 8 * dtype.bytes()))
}

#[derive(Clone, Debug)]
pub struct Windowed {
    pub dtype: DType,
    pub image: Vec<usize>,
    pub window: Window,
    pub image_layout: Layout,
    pub columns_layout: Layout,
}

impl Windowed {
    pub fn new(dtype: DType, image: &[usize], window: Window) -> Self {
        let (image_layout, columns_layout) = Default::default();
        Self { dtype, image: image.into(), window, image_layout, columns_layout }
    }

    pub fn im2col(&self, stream: &Stream, tiling: Tiling) -> Result<()> {
        let (bits, shape) =
            (random_bits(self.dtype, &self.image), self.window.columns_shape(&self.image)?);
        let image = Padded::new(stream, self.dtype, &bits, &self.image_layout);
        let mut columns = Padded::poisoned(stream, self.dtype, &shape, &self.columns_layout);
        let op = Im2Col::new(self.window.clone()).tiling(tiling);
        let plan = op.plan(stream.device(), image.view.desc(), columns.view.desc())?;
        plan.run(stream, &image.view, &mut columns.view)?;
        let expected = reference::im2col(bits.mapv(u64::cast_signed).view(), &self.window)?;
        assert!(
            columns.read(stream) == expected.mapv(i64::cast_unsigned),
            "{plan:?} differs on {self:?}"
        );
        Ok(())
    }

    /// With small integers, the answer is the exact sum rounded once, and one dropped term shows.
    pub fn col2im(&self, stream: &Stream, op: Col2Im, accumulate: bool) -> Result<()> {
        let integer = |i| (hash(i) % 100) as f64 * 2.0 - 99.0;
        let (found, sum, _) = self.fold(stream, op, accumulate, integer)?;
        assert!(
            found == sum.mapv(|sum| reference::value(self.dtype, encode(self.dtype, sum))),
            "{self:?} differs"
        );
        Ok(())
    }

    /// The result, the reference's sums, and the sums of the terms' magnitudes.
    pub fn fold(
        &self,
        stream: &Stream,
        op: Col2Im,
        accumulate: bool,
        element: impl Fn(usize) -> f64,
    ) -> Result<(ArrayD<f64>, ArrayD<f64>, ArrayD<f64>)> {
        let dtype = self.dtype;
        let entries =
            filled(&self.window.columns_shape(&self.image)?, |i| encode(dtype, element(i)));
        let pixels = filled(&self.image, |i| encode(dtype, element(i + 7777)));
        let columns = Padded::new(stream, dtype, &entries, &self.columns_layout);
        let mut image = match accumulate {
            true => Padded::new(stream, dtype, &pixels, &self.image_layout),
            false => Padded::poisoned(stream, dtype, &self.image, &self.image_layout),
        };
        let plan = op.accumulate(accumulate).plan(
            stream.device(),
            columns.view.desc(),
            image.view.desc(),
        )?;
        plan.run(stream, &columns.view, &mut image.view)?;

        let values = |bits: &ArrayD<u64>| bits.mapv(|bits| reference::value(dtype, bits));
        let sum = |term: fn(f64) -> f64| {
            let sum =
                reference::col2im(values(&entries).mapv(term).view(), &self.image, &self.window)
                    .unwrap();
            if accumulate { sum + values(&pixels).mapv(term) } else { sum }
        };
        Ok((values(&image.read(stream)), sum(|x| x), sum(f64::abs)))
    }
}

#[derive(Clone, Debug)]
pub struct Copying {
    pub from: DType,
    pub to: DType,
    pub shape: Vec<usize>,
    pub source: Layout,
    pub destination: Layout,
    pub rounding: Rounding,
    pub saturate: bool,
}

impl Copying {
    /// Into a row-major destination, from a source whose axes lie in `order`.
    pub fn new(from: DType, to: DType, shape: &[usize], order: &[usize]) -> Self {
        let (source, destination) = (Layout::ordered(order), Layout::default());
        Self {
            from,
            to,
            shape: shape.into(),
            source,
            destination,
            rounding: Rounding::Nearest,
            saturate: true,
        }
    }

    /// Returns the kernel that ran.
    pub fn run(&self, stream: &Stream, tiling: Tiling) -> Result<&'static str> {
        self.run_on(stream, tiling, &random_bits(self.from, &self.shape))
    }

    pub fn run_on(
        &self,
        stream: &Stream,
        tiling: Tiling,
        bits: &ArrayD<u64>,
    ) -> Result<&'static str> {
        let Self { from, to, rounding, saturate, .. } = *self;
        let source = Padded::new(stream, from, bits, &self.source);
        let mut destination = Padded::poisoned(stream, to, &self.shape, &self.destination);
        let op = CopyOp::new().rounding(rounding).saturate(saturate).tiling(tiling);
        let plan = op.plan(stream.device(), source.view.desc(), destination.view.desc())?;
        plan.run(stream, &source.view, &mut destination.view)?;
        Zip::from(bits).and(&destination.read(stream)).for_each(|&bits, &found| {
            let expected = reference::convert(from, bits, to, rounding, saturate);
            let matches = if from == to { found == bits } else { same(to, found, expected) };
            assert!(
                matches,
                "{bits:#x} became {found:#x}, not {expected:#x}: {plan:?} on {self:?}"
            );
        });
        Ok(plan.instance().kernel())
    }
}
