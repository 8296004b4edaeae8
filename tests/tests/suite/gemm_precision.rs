//! How exact the tensor cores are, in 16 bits, in tf32 and split.

use tilekit::ndarray::Array2;
use tilekit::{DType, Epilogue, Gemm, Precision, Stream, TensorDesc, half::f16, instances};

use crate::support::products::{Product, asking_for};
use crate::support::{download, hash, refused, streams_with_hopper, upload};

/// Each stream with each instance there whose name has `text`.
fn each(text: &str, test: impl Fn(&Stream, Gemm)) {
    for stream in streams_with_hopper() {
        let built = instances().iter().filter(|one| one.is_built_for(stream.device().arch()));
        built
            .filter(|one| one.kernel().starts_with("gemm") && one.name().contains(text))
            .for_each(|one| test(&stream, asking_for(one)));
    }
}

/// `a` times the transpose of `b`.
fn multiply(stream: &Stream, op: &Gemm, a: &Array2<f32>, b: &Array2<f32>) -> Array2<f64> {
    let mut c = stream.zeros::<f32>([a.nrows(), b.nrows()]).unwrap();
    let (a, b) = (stream.upload(a).unwrap(), stream.upload(b).unwrap().permute([1, 0]).unwrap());
    op.run(stream, &a, &b, &mut c, &Epilogue::new()).unwrap();
    stream.download::<f32>(&c).unwrap().mapv(f64::from).into_dimensionality().unwrap()
}

#[test]
fn a_sum_of_f16_is_kept_in_f32() {
    let a: Vec<_> =
        (0..4096).map(|i| if i == 0 { 2048.0 } else { f32::from(i % 16 == 0) }).collect();
    for stream in streams_with_hopper() {
        let a =
            upload(&stream, &[1, 4096], &a.iter().map(|&x| f16::from_f32(x)).collect::<Vec<_>>());
        let b = upload(&stream, &[4096, 8], &[f16::ONE; 8 * 4096]);
        let mut c = stream.zeros::<f16>([1, 8]).unwrap();
        stream.gemm(&a, &b, &mut c, &Epilogue::new()).unwrap();
        assert_eq!(download::<f16>(&stream, &c), [f16::from_f32(2304.0); 8]);
    }
}

#[test]
fn tf32_and_split_are_used_only_on_request() {
    let desc = TensorDesc::new(DType::F32, [4096, 4096]).unwrap();
    for stream in streams_with_hopper() {
        let plan = |op: Gemm| op.plan(stream.device(), &desc, &desc, &desc);
        let name = |precision| plan(Gemm::new().precision(precision)).unwrap().instance().name();
        let arch = stream.device().arch().name();
        assert!(
            !name(Precision::Full).contains("tf32") && !name(Precision::Full).contains("split")
        );
        assert_eq!(name(Precision::Split).contains("split"), arch == "sm_90a");
        assert_eq!(name(Precision::Tf32).contains("tf32"), arch == "sm_90a" || arch == "sm_80");
    }
    each("gemm_split", |stream, op| {
        let op = op.precision(Precision::Full);
        refused(op.plan(stream.device(), &desc, &desc, &desc), "it needs split precision");
    });
}

#[test]
fn each_precision_keeps_its_tolerance() {
    for (text, tolerance) in [("tf32", 2e-3), ("gemm_split", 1e-6)] {
        let product =
            Product { tolerance: Some(tolerance), ..Product::new(DType::F32, [40, 72, 200]) };
        each(text, |stream, op| {
            _ = product.clone().ordered([false, true, false]).run(stream, &op).unwrap()
        });
    }
}

#[test]
fn split_is_as_accurate_as_a_plain_f32_sum() {
    let uniform = |i: usize| hash(i) as i32 as f32 / 2f32.powi(31);
    let kinds: [&dyn Fn(usize) -> f32; 3] = [&uniform, &|i| uniform(i).abs(), &|i| {
        uniform(i) * 2f32.powi((hash(!i >> 1) % 41) as i32 - 20)
    }];
    for kind in kinds {
        let [a, b] = [0, 1].map(|salt| {
            Array2::from_shape_fn([16, 1024], |(i, p)| kind(2 * (1024 * i + p) + salt))
        });
        let exact = a.mapv(f64::from).dot(&b.mapv(f64::from).t());
        let plain = Array2::from_shape_fn([16, 16], |(i, j)| {
            f64::from(a.row(i).iter().zip(b.row(j)).fold(0f32, |sum, (a, b)| a.mul_add(*b, sum)))
        });
        let error = |found: &Array2<f64>| (found - &exact).pow2().sum().sqrt();
        each("gemm_split", |stream, op| {
            let found = multiply(stream, &op.splits(1), &a, &b);
            assert!(error(&found) <= error(&plain), "{} > {}", error(&found), error(&plain));
        });
    }
}

#[test]
fn split_has_the_stated_infinities_nan_and_subnormals() {
    let tiny = 1.234_567_9 * 2f32.powi(-120);
    let column = [f32::MAX, 1.234_567_9 * 2f32.powi(-110), f32::NAN, f32::INFINITY, tiny, 1e-40];
    let (mut a, mut b) = (Array2::zeros([column.len(), 8]), Array2::zeros([4, 8]));
    a.column_mut(0).iter_mut().zip(column).for_each(|(to, value)| *to = value);
    b.column_mut(0).fill(1.0);
    each("gemm_split", |stream, op| {
        let c = multiply(stream, &op, &a, &b);
        let c = c.column(0).to_vec();
        assert_eq!([c[0], c[1]], [column[0], column[1]].map(f64::from), "finite values are exact");
        assert!(c[2].is_nan() && c[3].is_nan());
        assert!((4..6).all(|i| (c[i] - f64::from(column[i])).abs() <= 2f64.powi(-133)), "{c:?}");
    });
}
