//! A GEMM or a convolution on padded views, and its check against the host.

use std::fmt::Debug;

use tilekit::ndarray::{ArrayD, ArrayViewD, Axis};
use tilekit::{
    Conv, ConvPlan, DType, Epilogue, Gemm, GemmPlan, Instance, Precision, Result, Stream, Tensor,
    Tiling, reference,
};

use super::padded::{Layout, Padded};
use super::{encode, hash};

/// The precision that `instance` needs.
pub fn precision(instance: &Instance) -> Precision {
    match instance.types() {
        ["f32", "bf16"] => Precision::Split,
        ["f32", "tf32"] => Precision::Tf32,
        _ => Precision::Full,
    }
}

/// Allows only `instance`.
pub fn asking_for(instance: &Instance) -> Gemm {
    Gemm::new().tiling(Tiling::of(instance)).precision(precision(instance))
}

/// What a [`Product`] runs with.
pub trait Operation {
    type Plan: Debug;
    /// The axis that a bias of rank 1 runs along, unless it is the last.
    const BIAS_AXIS: Option<usize>;

    /// Plans and runs it, with garbage in its workspace. `others` are the bias, the residual and `up`.
    fn run(
        &self,
        stream: &Stream,
        tensors: (&Tensor, &Tensor, &mut Tensor),
        others: [Option<&Tensor>; 3],
        epilogue: Epilogue<'_>,
    ) -> Result<Self::Plan>;

    fn reference(
        &self,
        a: ArrayViewD<'_, f64>,
        b: ArrayViewD<'_, f64>,
        shape: &[usize],
    ) -> ArrayD<f64>;
}

macro_rules! operation {
    ($op:ty, $plan:ty, $bias_axis:expr, $gated:expr, $reference:expr) => {
        impl Operation for $op {
            type Plan = $plan;
            const BIAS_AXIS: Option<usize> = $bias_axis;

            fn run(
                &self,
                stream: &Stream,
                (a, b, c): (&Tensor, &Tensor, &mut Tensor),
                [bias, residual, up]: [Option<&Tensor>; 3],
                epilogue: Epilogue<'_>,
            ) -> Result<$plan> {
                let op = bias.iter().fold(self.clone(), |op, bias| op.bias(bias.desc()));
                let op = residual.iter().fold(op, |op, residual| op.residual(residual.desc()));
                let op = up.map(Tensor::desc).into_iter().fold(op, $gated);
                let epilogue = up.into_iter().fold(epilogue, Epilogue::gated);
                let epilogue = bias.into_iter().fold(epilogue, Epilogue::bias);
                let epilogue = residual.into_iter().fold(epilogue, Epilogue::residual);
                let plan = op.plan(stream.device(), a.desc(), b.desc(), c.desc())?;
                let garbage = vec![0xff; plan.workspace_bytes()];
                let mut workspace = stream.upload_bytes(DType::U8, [garbage.len()], &garbage)?;
                plan.run(stream, a, b, c, &epilogue, Some(&mut workspace)).map(|()| plan)
            }

            fn reference(
                &self,
                a: ArrayViewD<'_, f64>,
                b: ArrayViewD<'_, f64>,
                shape: &[usize],
            ) -> ArrayD<f64> {
                $reference(self, a, b, shape).unwrap()
            }
        }
    };
}

operation!(Gemm, GemmPlan, None, Gemm::gated, |_, a, b, shape| reference::gemm(a, b, shape));
operation!(Conv, ConvPlan, Some(1), |op, _| op, reference::conv);

#[derive(Clone, Debug)]
pub struct Product {
    pub dtype: DType,
    pub result: DType,
    /// Of A, B and C.
    pub shapes: [Vec<usize>; 3],
    pub layouts: [Layout; 3],
    pub alpha: f64,
    pub beta: f64,
    /// The shapes of the bias and the residual.
    pub addends: [Option<Vec<usize>>; 2],
    /// Whether they are f32 beside a result of 16 bits.
    pub has_wide_addends: bool,
    pub relu: bool,
    /// This is only for small integers.
    pub is_gated: bool,
    /// `None` for small integers, whose sum is exact. Otherwise the values lie in (-1, 1), and this
    /// is the error allowed for each unit of the terms' magnitudes.
    pub tolerance: Option<f64>,
}

impl Product {
    pub fn new(dtype: DType, [m, n, k]: [usize; 3]) -> Self {
        Self {
            dtype,
            result: dtype,
            shapes: [vec![m, k], vec![k, n], vec![m, n]],
            layouts: Default::default(),
            alpha: 1.0,
            beta: 0.0,
            addends: [None, None],
            has_wide_addends: false,
            relu: false,
            is_gated: false,
            tolerance: None,
        }
    }

    /// With each of A, B and C column-major or not.
    pub fn ordered(self, column_major: [bool; 3]) -> Self {
        let layout = |transposed| Layout::ordered(if transposed { &[1, 0] } else { &[0, 1] });
        Self { layouts: column_major.map(layout), ..self }
    }

    pub fn values(&self, dtype: DType, shape: &[usize], salt: usize) -> ArrayD<f64> {
        let value = |position: usize| {
            let draw = hash(8 * position + salt);
            let value = match self.tolerance {
                None => (draw % 7) as f64 - 3.0,
                Some(_) => draw as i64 as f64 / 2f64.powi(63),
            };
            reference::value(dtype, encode(dtype, value))
        };
        ArrayD::from_shape_vec(shape, (0..shape.iter().product()).map(value).collect()).unwrap()
    }

    /// Plans it with `op`, runs it, and checks the result and every gap.
    pub fn run<O: Operation>(&self, stream: &Stream, op: &O) -> Result<O::Plan> {
        let (to, shape) = (self.result, &self.shapes[2]);
        let put = |dtype, values: &ArrayD<f64>, layout: &Layout| {
            Padded::new(stream, dtype, &values.mapv(|value| encode(dtype, value)), layout)
        };
        let [a, b] = [0, 1].map(|which| self.values(self.dtype, &self.shapes[which], which));
        let c = self.values(to, shape, 2);
        let up = self.is_gated.then(|| self.values(self.dtype, &self.shapes[1], 5));
        let added = if self.has_wide_addends && to.bytes() == 2 { DType::F32 } else { to };
        let mut addends =
            [0, 1].map(|i| self.addends[i].as_ref().map(|s| self.values(added, s, 3 + i)));

        let (left, right) =
            (put(self.dtype, &a, &self.layouts[0]), put(self.dtype, &b, &self.layouts[1]));
        let mut output = match self.beta {
            0.0 => Padded::poisoned(stream, to, shape, &self.layouts[2]),
            _ => put(to, &c, &self.layouts[2]),
        };
        let [bias, residual] = addends
            .each_ref()
            .map(|all| all.as_ref().map(|all| put(added, all, &Layout::default()).view));
        let epilogue = Epilogue::new().alpha(self.alpha).beta(self.beta).relu(self.relu);
        let tensors = (&left.view, &right.view, &mut output.view);
        let second = up.as_ref().map(|up| put(self.dtype, up, &self.layouts[1]).view);
        let plan =
            op.run(stream, tensors, [&bias, &residual, &second].map(Option::as_ref), epilogue)?;

        if let (Some(bias), Some(axis)) =
            (addends[0].as_mut().filter(|bias| bias.ndim() == 1), O::BIAS_AXIS)
        {
            (1..shape.len() - axis).for_each(|new| bias.insert_axis_inplace(Axis(new)));
        }
        let whole = |of: fn(f64) -> f64| {
            let product = op.reference(a.mapv(of).view(), b.mapv(of).view(), shape);
            let scaled = product * of(self.alpha) + c.mapv(of) * of(self.beta);
            addends.iter().flatten().fold(scaled, |sum, addend| sum + addend.mapv(of))
        };
        let (sums, sizes) = (whole(|value| value), whole(f64::abs));
        let mut sums = sums.mapv(|sum| if self.relu { sum.max(0.0) } else { sum });
        if let Some(up) = up {
            let gates = sums.mapv(|gate| reference::value(to, encode(to, gate)));
            sums = gates * op.reference(a.view(), up.view(), shape) * self.alpha;
        }
        for (((index, &bits), &sum), size) in
            output.read(stream).indexed_iter().zip(&sums).zip(&sizes)
        {
            let rounded = encode(to, sum);
            let [found, nearest, next] =
                [bits, rounded, rounded ^ 1].map(|x| reference::value(to, x));
            let slack = self.tolerance.map_or(0.0, |t| t * size + (next - nearest).abs());
            assert!(
                found == nearest || (found - nearest).abs() <= slack,
                "{plan:?}: {index:?} is {found}, not {nearest}, in {self:?}"
            );
        }
        Ok(plan)
    }
}
