//! Softmax, the norms and the reductions, on the inputs that have broken other libraries.

use tilekit::ndarray::{ArrayD, Axis, array, concatenate};
use tilekit::plan::Plan;
use tilekit::{
    DType, Instance, Norm, NormOperands, Reduce, Reduction, Result, Softmax, Stream, Tensor,
    TensorDesc, Tiling, instances, reference,
};

use crate::support::arrays::{assert_near, converted, eighths, get, put};
use crate::support::{download, refused, stream, streams, upload};

const INFINITY: f64 = f64::INFINITY;

fn row(parts: &[(usize, f64)]) -> ArrayD<f64> {
    let values =
        Vec::from_iter(parts.iter().flat_map(|&(count, value)| std::iter::repeat_n(value, count)));
    ArrayD::from_shape_vec(vec![values.len()], values).unwrap()
}

/// Runs `test` with the default choice, and with each instance of `kernel` for `dtype` that applies.
fn with_each_instance(kernel: &str, dtype: DType, test: impl Fn(&Stream, Tiling) -> Result<()>) {
    let own = instances().iter().filter(|it: &&Instance| it.kernel() == kernel && it.reads(dtype));
    for stream in streams() {
        test(&stream, Tiling::new()).unwrap();
        for outcome in own
            .clone()
            .filter(|it| it.is_built_for(stream.device().arch()))
            .map(|instance| test(&stream, Tiling::of(instance)))
        {
            assert!(
                matches!(outcome, Ok(()) | Err(tilekit::Error::TilingDoesNotApply { .. })),
                "{outcome:?}"
            );
        }
    }
}

fn reduced(stream: &Stream, x: &Tensor, operation: &Reduce, dtype: DType) -> Result<Tensor> {
    let mut y = stream.empty_of(dtype, operation.output_shape(x.shape())?)?;
    operation.run(stream, x, &mut y).map(|()| y)
}

#[track_caller]
fn assert_reduces(x: &ArrayD<f64>, dtype: DType, reduction: Reduction, expected: f64) {
    let to = if reduction.name().starts_with("arg") { DType::I64 } else { dtype };
    with_each_instance("reduce_rows", dtype, |stream, tiling| {
        let y = reduced(
            stream,
            &put(stream, x, dtype),
            &Reduce::new(reduction, [0]).tiling(tiling),
            to,
        )?;
        assert_near(stream, &y, array![expected].into_dyn().view(), 0.0);
        Ok(())
    });
}

#[track_caller]
fn assert_softmax(x: &ArrayD<f64>, dtype: DType, is_log: bool, expected: &ArrayD<f64>) {
    with_each_instance("softmax_rows", dtype, |stream, tiling| {
        let mut y = stream.empty_of(dtype, x.shape())?;
        Softmax::new(0).log(is_log).tiling(tiling).run(stream, &put(stream, x, dtype), &mut y)?;
        assert_near(stream, &y, expected.view(), 0.0);
        Ok(())
    });
}

#[test]
fn a_running_maximum_may_start_at_negative_infinity() {
    for length in [4095, 39_999] {
        let x = row(&[(length, -INFINITY), (1, 0.0)]);
        assert_softmax(&x, DType::F32, false, &row(&[(length, 0.0), (1, 1.0)]));
        assert_softmax(&x, DType::Bf16, true, &x);
    }
    for odd_one in [-INFINITY, INFINITY, f64::NAN] {
        assert_softmax(
            &row(&[(7, -INFINITY), (1, odd_one)]),
            DType::F64,
            false,
            &row(&[(8, f64::NAN)]),
        );
    }
    assert_softmax(
        &row(&[(2, f32::MIN.into()), (2, -INFINITY)]),
        DType::F32,
        false,
        &row(&[(2, 0.5), (2, 0.0)]),
    );
}

#[test]
fn ones_in_f16_are_added_in_f32() {
    let ones = row(&[(4096, 1.0)]);
    assert_reduces(&ones, DType::F16, Reduction::Sum, 4096.0);
    assert_reduces(&ones, DType::F16, Reduction::Mean, 1.0);
    assert_softmax(&ones, DType::F16, false, &row(&[(4096, 1.0 / 4096.0)]));
}

#[test]
fn partial_sums_stay_wide_between_launches() {
    for count in [70_000, 700_000] {
        let (stream, x) = (stream(), row(&[(count, 1.0), (count, -1.0)]));
        let (x, sum) = (put(&stream, &x, DType::F16), Reduce::new(Reduction::Sum, [0]));
        let y = reduced(&stream, &x, &sum, DType::F16).unwrap();
        assert!(
            Plan::new(stream.device(), &sum, [x.desc(), y.desc()]).unwrap().workspace_bytes() > 0
        );
        assert_eq!(get(&stream, &y)[0], 0.0);
    }
}

#[test]
fn a_large_mean_does_not_cancel() {
    let x = array![40000.0, 40001.0, 40002.0, 40003.0].into_dyn();
    let expected = array![-1.3416, -0.4472, 0.4472, 1.3416].into_dyn();
    with_each_instance("norm_rows", DType::F32, |stream, tiling| {
        // A mean near 40,000 is itself only good to 0.004 in f32, unless its sums are exact.
        for (repeats, slack) in [(1, 1e-4), (10_000, 8e-3)] {
            let [x, expected] = [&x, &expected]
                .map(|one| concatenate(Axis(0), &vec![one.view(); repeats]).unwrap());
            let mut y = stream.empty::<f32>(x.shape())?;
            Norm::layer(0).tiling(tiling.clone()).run(
                stream,
                &put(stream, &x, DType::F32),
                &mut y,
                NormOperands::new(),
            )?;
            assert_near(stream, &y, expected.view(), slack);
        }
        Ok(())
    });
}

#[test]
fn extremes_keep_nan_and_positions_are_the_first() {
    let with_nan = array![3.0, f64::NAN, 1.0, 5.0, f64::NAN, 9.0, 0.0, 0.0].into_dyn();
    for (reduction, expected) in [
        (Reduction::ArgMax, 1.0),
        (Reduction::ArgMin, 1.0),
        (Reduction::Max, f64::NAN),
        (Reduction::Min, f64::NAN),
    ] {
        assert_reduces(&with_nan, DType::F32, reduction, expected);
    }
    // The equals lie in different blocks.
    let equals = row(&[(30_001, 1.0), (1, 7.0), (40_000, 1.0), (1, 7.0), (9_997, 1.0)]);
    assert_reduces(&equals, DType::Bf16, Reduction::ArgMax, 30_001.0);
    assert_reduces(&-equals, DType::I32, Reduction::ArgMin, 30_001.0);
    assert_reduces(&row(&[(50_000, -INFINITY)]), DType::F16, Reduction::ArgMax, 0.0);
    assert_reduces(&row(&[(1001, 255.0)]), DType::U8, Reduction::ArgMin, 0.0);
}

#[test]
fn integers_are_exact_and_wrap() {
    let stream = stream();
    let reduce = |x: &Tensor, reduction, dtype| {
        reduced(&stream, x, &Reduce::new(reduction, [0]), dtype).unwrap()
    };
    let long = upload(&stream, &[3], &[i64::MAX - 1, i64::MAX, i64::MIN]);
    assert_eq!(download::<i64>(&stream, &reduce(&long, Reduction::ArgMax, DType::I64)), [1]);
    assert_eq!(download::<i64>(&stream, &reduce(&long, Reduction::Min, DType::I64)), [i64::MIN]);
    assert_eq!(
        download::<i64>(&stream, &reduce(&long, Reduction::Sum, DType::I64)),
        [i64::MAX - 2]
    );
    let bytes = upload(&stream, &[3], &[200u8, 100, 1]);
    assert_eq!(download::<i64>(&stream, &reduce(&bytes, Reduction::Sum, DType::I64)), [301]);
    assert_eq!(download::<u8>(&stream, &reduce(&bytes, Reduction::Sum, DType::U8)), [45]);
}

#[test]
fn nothing_sums_to_zero_and_has_no_maximum() {
    let stream = stream();
    let (none, scalar) = (stream.zeros::<f32>([2, 0]).unwrap(), upload(&stream, &[], &[3f32]));
    let reduce =
        |x, reduction, axes: &[_]| reduced(&stream, x, &Reduce::new(reduction, axes), DType::F32);
    assert_eq!(download::<f32>(&stream, &reduce(&none, Reduction::Sum, &[1]).unwrap()), [0.0; 2]);
    assert!(
        get(&stream, &reduce(&none, Reduction::Mean, &[1]).unwrap()).iter().all(|it| it.is_nan())
    );
    refused(reduce(&none, Reduction::Max, &[1]), "max has no result over an axis of length 0");
    assert_eq!(reduce(&none, Reduction::Max, &[0]).unwrap().shape(), [1, 0]);
    assert_eq!(download::<f32>(&stream, &reduce(&scalar, Reduction::Mean, &[]).unwrap()), [3.0]);
    for (x, expected) in [(&none, &[][..]), (&scalar, &[1.0])] {
        let mut y = stream.empty::<f32>(x.shape()).unwrap();
        stream.softmax(x, &mut y, -1).unwrap();
        assert_eq!(download::<f32>(&stream, &y), expected);
        Norm::rms(-1).epsilon(0.0).run(&stream, x, &mut y, NormOperands::new()).unwrap();
        assert_near(&stream, &y, ArrayD::ones(x.shape()).view(), 1e-6);
    }
}

#[test]
fn outputs_may_be_their_inputs() {
    for shape in [[5, 96], [2, 30_000]] {
        let [x, residual, weight] = [(&shape[..], 1), (&shape, 2), (&shape[1..], 3)]
            .map(|(shape, seed)| eighths(shape, seed));
        with_each_instance("norm_rows", DType::F32, |stream, tiling| {
            let [own, more, scale] =
                [&x, &residual, &weight].map(|host| put(stream, host, DType::F32));
            let (mut sum, operands) =
                (more.clone(), NormOperands::new().weight(&scale).residual(&more));
            Norm::rms(1).tiling(tiling).run(
                stream,
                &own,
                &mut own.clone(),
                operands.sum(&mut sum),
            )?;
            assert_near(stream, &more, (&x + &residual).view(), 0.0);
            assert_near(
                stream,
                &own,
                (reference::rms_norm((&x + &residual).view(), 1, 1e-5) * &weight).view(),
                1e-5,
            );
            stream.softmax(&more, &mut more.clone(), 1)?;
            assert_near(stream, &more, reference::softmax((&x + &residual).view(), 1).view(), 1e-6);
            Ok(())
        });
    }
}

#[test]
fn the_references_agree_in_either_layout() {
    let (stream, x) = (stream(), eighths(&[2, 12, 5, 8], 4));
    let first = put(&stream, &x, DType::F64);
    let last = converted(&stream, &first.permute([0, 2, 3, 1]).unwrap(), DType::F64)
        .permute([0, 3, 1, 2])
        .unwrap();
    for tensor in [first, last] {
        let mut y = stream.empty::<f64>(x.shape()).unwrap();
        for (norm, expected) in [
            (Norm::group(4), reference::group_norm(x.view(), 4, 1e-5)),
            (Norm::layer(-2), reference::layer_norm(x.view(), 2, 1e-5)),
        ] {
            norm.run(&stream, &tensor, &mut y, NormOperands::new()).unwrap();
            assert_near(&stream, &y, expected.view(), 1e-14);
        }
        for &reduction in Reduction::ALL {
            let dtype = if reduction.name().starts_with("arg") { DType::U32 } else { DType::F64 };
            let mut y = stream.empty_of(dtype, [2, 5]).unwrap();
            stream.reduce(&tensor, &mut y, reduction, [-1, 1]).unwrap();
            let expected = reference::reduce(x.view(), reduction, &[1, 3]).unwrap();
            assert_near(&stream, &y.reshape([2, 1, 5, 1]).unwrap(), expected.view(), 0.0);
        }
    }
}

#[test]
fn bad_problems_are_refused_with_their_cause() {
    let stream = stream();
    let zeros = |dtype, shape: &[usize]| stream.empty_of(dtype, shape).unwrap();
    let (x, y) = (zeros(DType::F32, &[4, 6]), zeros(DType::F32, &[4, 6]));
    refused(stream.softmax(&x, &mut y.clone(), 2), "the axis [2]");
    refused(stream.softmax(&x, &mut y.clone(), isize::MIN), "back from -1");
    refused(stream.softmax(&x, &mut x.flip(1).unwrap(), 1), "overlaps its input");
    refused(stream.softmax(&zeros(DType::I32, &[3]), &mut zeros(DType::I32, &[3]), 0), "i32");

    let norm = |norm: Norm, more| norm.run(&stream, &x, &mut y.clone(), more);
    let (none, short, mut same) = (NormOperands::new(), zeros(DType::F32, &[4]), y.clone());
    refused(norm(Norm::group(4), none), "C a multiple of 4 groups");
    refused(norm(Norm::group(0), none), "0 groups");
    refused(norm(Norm::rms(1).epsilon(f64::NAN), none), "epsilon is NaN");
    refused(norm(Norm::layer(1), none.weight(&short)), "weight");
    refused(norm(Norm::group(2), none.bias(&short)), "bias");
    refused(norm(Norm::layer(1), none.weight(&y)), "overlaps the weight");
    refused(norm(Norm::layer(1), none.sum(&mut same)), "overlaps the sum");

    let reduce =
        |x, reduction, axes: &[_], dtype| reduced(&stream, x, &Reduce::new(reduction, axes), dtype);
    let (integers, fp8) = (zeros(DType::I32, &[3]), zeros(DType::F8E4M3, &[3]));
    refused(reduce(&x, Reduction::Sum, &[1, -1], DType::F32), "names an axis twice");
    refused(reduce(&x, Reduction::ArgMax, &[1], DType::F32), "i64");
    refused(reduce(&integers, Reduction::Mean, &[0], DType::I32), "a mean");
    refused(reduce(&fp8, Reduction::ArgMax, &[0], DType::I64), "f8e4m3");
    refused(stream.reduce(&x, &mut short.clone(), Reduction::Sum, [0]), "[1, 6]");
}

#[test]
fn sizes_past_32_bits_are_planned() {
    let device = stream().device().clone();
    let desc = |dtype, shape: [usize; 2]| TensorDesc::new(dtype, shape).unwrap();
    for shape in [[1, 5 << 30], [5 << 30, 1], [40_000, 128_256]] {
        let (x, argmax) = (desc(DType::Bf16, shape), Reduce::new(Reduction::ArgMax, [1]));
        let [positions, narrow] = [DType::I64, DType::U32].map(|dtype| desc(dtype, [shape[0], 1]));
        let plans = [
            Plan::new(&device, &Softmax::new(1), [&x, &x]),
            Plan::new(&device, &Norm::rms(1), [&x, &x]),
            Plan::new(&device, &argmax, [&x, &positions]),
        ];
        for plan in plans.map(Result::unwrap) {
            assert_eq!(plan.instance().tiling().get("index"), Some(&[64][..]));
            assert!(plan.workspace_bytes() <= Stream::WORKSPACE_BYTES);
        }
        assert_eq!(Plan::new(&device, &argmax, [&x, &narrow]).is_ok(), shape[1] < 1 << 32);
    }
}

#[test]
#[ignore = "needs a GPU with 24 GB"]
fn rows_past_32_bits_are_right() {
    let (stream, length) = (stream(), (1 << 32) + (1 << 20));
    let x = stream.zeros::<tilekit::half::bf16>([length]).unwrap();
    let mut peak = x.slice(0, length - 5..length - 4).unwrap();
    stream.copy(&upload(&stream, &[1], &[64f32]), &mut peak).unwrap();
    let found = |x: &Tensor, reduction, dtype| {
        get(&stream, &reduced(&stream, x, &Reduce::new(reduction, [-1]), dtype).unwrap())
    };
    assert_eq!(found(&x, Reduction::ArgMax, DType::I64)[0], (length - 5) as f64);
    let rows = x.reshape([4097, 1 << 20]).unwrap();
    assert_eq!(found(&rows, Reduction::Sum, DType::F32).as_slice().unwrap()[4095..], [0.0, 64.0]);
    stream.softmax(&x, &mut x.clone(), 0).unwrap();
    assert_eq!((get(&stream, &peak)[0], found(&x, Reduction::Sum, DType::F32)[0]), (1.0, 1.0));
    Norm::rms(1).epsilon(0.0).run(&stream, &rows, &mut rows.clone(), NormOperands::new()).unwrap();
    assert_eq!(get(&stream, &peak)[0], 1024.0);
}
