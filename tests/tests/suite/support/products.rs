//! A GEMM on padded views, and its check against the host.

use tilekit::ndarray::ArrayD;
use tilekit::{
    DType, Epilogue, Gemm, GemmPlan, Instance, Precision, Result, Stream, Tiling, reference,
};

use super::padded::{Layout, Padded};
use super::{encode, hash};

/// Allows only `instance`, with the precision that it needs.
pub fn asking_for(instance: &Instance) -> Gemm {
    let precision = match (instance.kernel(), instance.types()) {
        ("gemm_split", _) => Precision::Split,
        (_, [_, "tf32"]) => Precision::Tf32,
        _ => Precision::Full,
    };
    Gemm::new().tiling(Tiling::of(instance)).precision(precision)
}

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
    pub relu: bool,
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
            relu: false,
            tolerance: None,
        }
    }

    /// With each of A, B and C column-major or not.
    pub fn ordered(self, column_major: [bool; 3]) -> Self {
        let layout = |turned| Layout::ordered(if turned { &[1, 0] } else { &[0, 1] });
        Self { layouts: column_major.map(layout), ..self }
    }

    fn values(&self, dtype: DType, shape: &[usize], salt: usize) -> ArrayD<f64> {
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
    pub fn run(&self, stream: &Stream, op: &Gemm) -> Result<GemmPlan> {
        let (to, shape) = (self.result, &self.shapes[2]);
        let put = |dtype, values: &ArrayD<f64>, layout: &Layout| {
            Padded::new(stream, dtype, &values.mapv(|value| encode(dtype, value)), layout)
        };
        let [a, b] = [0, 1].map(|which| self.values(self.dtype, &self.shapes[which], which));
        let c = self.values(to, shape, 2);
        let addends = [0, 1].map(|i| self.addends[i].as_ref().map(|s| self.values(to, s, 3 + i)));

        let (left, right) =
            (put(self.dtype, &a, &self.layouts[0]), put(self.dtype, &b, &self.layouts[1]));
        let mut output = match self.beta {
            0.0 => Padded::poisoned(stream, to, shape, &self.layouts[2]),
            _ => put(to, &c, &self.layouts[2]),
        };
        let [bias, residual] = addends
            .each_ref()
            .map(|all| all.as_ref().map(|all| put(to, all, &Layout::default()).view));
        let op = bias.iter().fold(op.clone(), |op, bias| op.bias(bias.desc()));
        let op = residual.iter().fold(op, |op, residual| op.residual(residual.desc()));
        let epilogue = Epilogue::new().alpha(self.alpha).beta(self.beta).relu(self.relu);
        let epilogue =
            residual.iter().fold(bias.iter().fold(epilogue, Epilogue::bias), Epilogue::residual);

        let plan =
            op.plan(stream.device(), left.view.desc(), right.view.desc(), output.view.desc())?;
        let garbage = vec![0xff; plan.workspace_bytes()];
        let mut workspace = stream.upload_bytes(DType::U8, [garbage.len()], &garbage)?;
        plan.run(
            stream,
            &left.view,
            &right.view,
            &mut output.view,
            &epilogue,
            Some(&mut workspace),
        )?;

        let whole = |of: fn(f64) -> f64| {
            let product = reference::gemm(a.mapv(of).view(), b.mapv(of).view(), shape).unwrap();
            let scaled = product * of(self.alpha) + c.mapv(of) * of(self.beta);
            addends.iter().flatten().fold(scaled, |sum, addend| sum + addend.mapv(of))
        };
        let (sums, sizes) = (whole(|value| value), whole(f64::abs));
        for (((index, &bits), &sum), size) in
            output.read(stream).indexed_iter().zip(&sums).zip(&sizes)
        {
            let rounded = encode(to, if self.relu { sum.max(0.0) } else { sum });
            let [found, nearest, next] =
                [bits, rounded, rounded ^ 1].map(|x| reference::value(to, x));
            let slack = self.tolerance.map_or(0.0, |t| t * size + (next - nearest).abs());
            assert!(
                (found - nearest).abs() <= slack,
                "{plan:?}: {index:?} is {found}, not {nearest}, in {self:?}"
            );
        }
        Ok(plan)
    }
}
