//! The activations, the gated form, and epilogues of a user's own.

use tilekit::kernels::epilogue::Epilogue as OwnEpilogue;
use tilekit::kernels::math::Floating;
use tilekit::ndarray::Array2;
use tilekit::{
    Activation, Arch, Conv, DType, Device, Epilogue, Gemm, Kernels, Selector, Stream, Tensor,
    Tiling, Window, instances, reference,
};

use crate::gemm::each_instance;
use crate::support::products::{Product, asking_for};
use crate::support::{
    download_bits, encode, refused, stream, streams_as, streams_with_hopper, upload_bits,
};

const ACTIVATIONS: [Activation; 4] =
    [Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu];

fn matrix(stream: &Stream, dtype: DType, values: &Array2<f64>) -> Tensor {
    let bits: Vec<_> = values.iter().map(|&value| encode(dtype, value)).collect();
    upload_bits(stream, dtype, &bits).reshape(values.shape()).unwrap()
}

fn values(stream: &Stream, tensor: &Tensor) -> Vec<f64> {
    let bits = download_bits(stream, &tensor.reshape([tensor.desc().len()]).unwrap());
    bits.into_iter().map(|bits| reference::value(tensor.dtype(), bits)).collect()
}

#[test]
fn the_references_have_pytorchs_values() {
    let expected = [0.0, -0.158_655_253_931_457, -0.158_808_009_391_723, -0.268_941_421_369_995];
    for (activation, expected) in ACTIVATIONS.into_iter().zip(expected) {
        assert!((activation.reference(-1.0) - expected).abs() < 1e-14, "{activation:?}");
    }
}

/// With a K of 0 and a beta of 1, the result is the activation of what C held.
#[test]
fn activations_are_within_their_stated_error_for_any_argument() {
    let extremes = [0.0, 1e-30, 5.9, 6.1, 88.0, 200.0, 1e19, 3e38, f64::INFINITY, f64::NAN];
    let sweep = (0..1 << 13).map(|nth| f64::from(nth) / 700.0).chain(extremes);
    let xs: Vec<f64> = sweep.flat_map(|x| [x, -x]).map(|x| f64::from(x as f32)).collect();
    let held = Array2::from_shape_vec([xs.len() / 2, 2], xs.clone()).unwrap();
    for stream in streams_with_hopper() {
        for (dtype, error) in [(DType::F32, 2f64.powi(-21)), (DType::F64, 2f64.powi(-50))] {
            let [a, b] =
                [[held.nrows(), 0], [0, 2]].map(|shape| stream.zeros_of(dtype, shape).unwrap());
            for activation in ACTIVATIONS {
                let mut c = matrix(&stream, dtype, &held);
                stream
                    .gemm(&a, &b, &mut c, &Epilogue::new().beta(1.0).activation(activation))
                    .unwrap();
                for (&x, found) in xs.iter().zip(values(&stream, &c)) {
                    let expected = activation.reference(x);
                    let is_same = found == expected || (found.is_nan() && expected.is_nan());
                    assert!(
                        is_same || (found - expected).abs() <= error * x.abs(),
                        "{activation:?}({x}) is {found} in {dtype}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_instance_applies_gelu() {
    let a = Array2::from_shape_fn([24, 8], |(i, j)| ((i + 3 * j) % 5) as f64 / 4.0 - 0.5);
    let b = Array2::from_shape_fn([8, 40], |(i, j)| ((i * j + j) % 7) as f64 - 3.0);
    let expected = a.dot(&b).mapv(|x| Activation::Gelu.reference(x));
    for stream in streams_with_hopper() {
        for (dtype, error) in [(DType::F16, 1e-3), (DType::F32, 1e-6), (DType::F64, 1e-14)] {
            let [a, b] = [&a, &b].map(|all| matrix(&stream, dtype, all));
            each_instance(&stream, dtype, |op| {
                let mut c = stream.zeros_of(dtype, expected.shape())?;
                op.run(&stream, &a, &b, &mut c, &Epilogue::new().activation(Activation::Gelu))?;
                for (found, expected) in values(&stream, &c).into_iter().zip(&expected) {
                    assert!((found - expected).abs() <= error * (4.0 + expected.abs()), "{op:?}");
                }
                Ok(())
            });
        }
    }
}

/// Each number of rows has a main loop of its own, and a last tile may be shorter than the others.
#[test]
fn the_swapped_kernels_take_any_rows() {
    for stream in streams_as(&[Arch::Sm90a]).iter().filter(|it| it.device().arch() == Arch::Sm90a) {
        let own = instances().iter().filter(|it| {
            matches!(it.kernel(), "gemm_swapped" | "gemm_gated") && it.reads(DType::Bf16)
        });
        for (nth, instance) in own.enumerate() {
            for rows in (1..=16).map(|steps| 16 * steps - nth).chain([257, 530]) {
                let product =
                    Product::new(DType::Bf16, [rows, 8, 8]).ordered([false, rows % 32 < 16, false]);
                let product = Product { is_gated: instance.kernel() == "gemm_gated", ..product };
                product.run(stream, &asking_for(instance)).unwrap();
            }
        }
    }
}

#[test]
fn what_cannot_be_gated_is_refused() {
    let stream = stream();
    let zeros = |dtype, shape: &[usize]| stream.zeros_of(dtype, shape).unwrap();
    let (a, mut c) = (zeros(DType::F32, &[4, 4]), zeros(DType::F32, &[4, 4]));
    let mut gemm = |up: &Tensor| stream.gemm(&a, &a, &mut c, &Epilogue::new().gated(up));
    refused(gemm(&zeros(DType::F32, &[4, 5])), "the shapes are");
    refused(gemm(&zeros(DType::F16, &[4, 4])), "matrix up");

    let (image, mut output) = (zeros(DType::F32, &[1; 4]), zeros(DType::F32, &[1; 4]));
    let conv = Conv::new(Window::new([1, 1]));
    refused(
        conv.run(&stream, &image, &image, &mut output, &Epilogue::new().gated(&image)),
        "only a GEMM",
    );
}

mod own {
    use super::*;

    /// Scales by the bias, subtracts the residual, and squares.
    pub struct Squared;

    impl OwnEpilogue for Squared {
        fn bias<F: Floating>(x: F, bias: F) -> F {
            x * bias
        }

        fn residual<F: Floating>(x: F, residual: F) -> F {
            x - residual
        }

        fn finish<F: Floating>(x: F) -> F {
            x * x
        }
    }

    tilekit::kernels::catalog! {
        gemm_swapped::<f16, f16> { tile: [176, 128], pingpong: 1 } => Squared
        gemm_tma::<f16, f16> { tile: [64, 64] } => Squared
        gemm_fma::<f16> { tile: [64, 64, 8], waves: [2, 2] } => Squared
        gemm_sum::<f16> { lines: 4, parts: 4 } => Squared
    }
}

// SAFETY: there are no images, which the emulator does not need.
static OWN: Kernels = unsafe { Kernels::new::<own::Catalog>(&[]) };

#[test]
fn an_epilogue_of_ones_own_runs_once_however_k_is_split() {
    let shipped = Device::open(Selector::Emulator).unwrap().with_arch(Arch::Sm90a).unwrap();
    let stream = shipped.with_kernels(&OWN).stream().unwrap();
    let numbers =
        |shape, salt| Array2::from_shape_fn(shape, |(i, j)| ((i * salt + j * j) % 3) as f64 - 1.0);
    let host =
        [numbers([24, 192], 1), numbers([192, 40], 2), numbers([1, 40], 4), numbers([24, 40], 5)];
    let expected = (host[0].dot(&host[1]) * &host[2] - &host[3])
        .mapv(|x| reference::value(DType::F16, encode(DType::F16, x * x)));
    let [a, b, bias, residual] = host.each_ref().map(|all| matrix(&stream, DType::F16, all));
    let mut c = stream.zeros_of(DType::F16, [24, 40]).unwrap();
    let (op, epilogue) =
        (Gemm::new().epilogue::<own::Squared>(), Epilogue::new().bias(&bias).residual(&residual));
    for instance in &OWN.instances()[..3] {
        assert!(instance.name().ends_with("_squared"));
        for splits in [1, 3] {
            let op = op.clone().tiling(Tiling::of(instance)).splits(splits);
            let plan = op
                .clone()
                .workspace(1 << 20)
                .plan(stream.device(), a.desc(), b.desc(), c.desc())
                .unwrap();
            assert_eq!(plan.workspace_bytes() > 0, splits > 1);
            op.run(&stream, &a, &b, &mut c, &epilogue).unwrap();
            assert_eq!(values(&stream, &c), expected.as_slice().unwrap(), "{instance} in {splits}");
        }
        let plain = Gemm::new().tiling(Tiling::of(instance));
        refused(plain.run(&stream, &a, &b, &mut c, &epilogue), "another epilogue");
    }
    refused(op.plan(&shipped, a.desc(), b.desc(), c.desc()), "another epilogue");
}
