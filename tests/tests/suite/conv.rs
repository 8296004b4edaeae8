//! Convolution and its gradients against the host, and against each other.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::half::f16;
use tilekit::ndarray::ArrayD;
use tilekit::{
    Conv, ConvAlgorithm, ConvPass, DType, Epilogue, Error, Precision, Stream, Tensor, Window,
};

use crate::support::layers::Layer;
use crate::support::padded::Layout;
use crate::support::products::Product;
use crate::support::{
    counting, download, for_all, for_all_on, on_gpu, stream, streams_with_hopper, upload,
};

const FLOATS: &[DType] = &[DType::F32, DType::F64, DType::F16, DType::Bf16];
const PASSES: [ConvPass; 3] = [ConvPass::Forward, ConvPass::Data, ConvPass::Weights];

fn cases() -> u32 {
    if on_gpu() { 300 } else { 50 }
}

#[test]
fn any_pass_is_exact_on_integers_with_any_epilogue() {
    let algorithms = prop::option::of(select(&[ConvAlgorithm::Direct, ConvAlgorithm::Implicit]));
    let precisions = select(&[Precision::Full, Precision::Split, Precision::Tf32]);
    let options = (algorithms, precisions, select(&[0, 1 << 20]));
    let epilogue = (select(&[1.0, 1.0, -2.0, 0.0]), select(&[0.0, 0.0, 0.5]), any::<[bool; 3]>());
    let all = (Layer::any(), select(FLOATS), options, epilogue);
    for_all_on(streams_with_hopper(), cases(), all, |stream, (layer, dtype, options, epilogue)| {
        let ((algorithm, precision, workspace), (alpha, beta, [bias, residual, relu])) =
            (options, epilogue);
        let op = algorithm.into_iter().fold(layer.op(), Conv::algorithm);
        let product = layer.product(dtype);
        let shape = &product.shapes[2];
        let addends = [bias.then(|| vec![shape[1]]), residual.then(|| shape.clone())];
        let product = Product { alpha, beta, addends, has_wide_addends: relu, relu, ..product };
        product.run(stream, &op.precision(precision).workspace(workspace)).unwrap();
    });
}

#[test]
fn any_pass_is_within_its_tolerance_on_fractions() {
    for_all_on(
        streams_with_hopper(),
        cases() / 3,
        (Layer::any(), select(FLOATS)),
        |stream, (layer, dtype)| {
            let tolerance = match dtype {
                DType::F64 => 1e-14,
                DType::F32 => 1e-6,
                _ => 4e-6,
            };
            let product = Product { tolerance: Some(tolerance), ..layer.product(dtype) };
            product.run(stream, &layer.op().workspace(1 << 20)).unwrap();
        },
    );
}

#[test]
fn the_explicit_route_gives_the_same() {
    for_all(cases() / 2, (Layer::any(), select(FLOATS)), |stream, (layer, dtype)| {
        match layer.product(dtype).run(stream, &layer.op().algorithm(ConvAlgorithm::Im2Col)) {
            Ok(plan) => assert!(plan.workspace_bytes() > 0),
            Err(error) => assert!(matches!(error, Error::Algorithm { .. }), "{error}"),
        }
    });
}

/// <conv(x, w), y> = <x, data(y, w)> = <w, weights(x, y)>, with no reference involved.
#[test]
fn the_gradients_are_adjoint_to_the_forward_pass() {
    for_all_on(streams_with_hopper(), cases() / 2, Layer::any(), |stream, layer| {
        let (shapes, source) = (layer.shapes().unwrap(), layer.product(DType::F32));
        let [x, w, y] = [0, 1, 2].map(|nth| source.values(DType::F32, &shapes[nth], nth));
        let paired = |pass, first: &ArrayD<f64>, second: &ArrayD<f64>, with: &ArrayD<f64>| {
            let [first, second] =
                [first, second].map(|all| stream.upload(&all.mapv(|v| v as f32)).unwrap());
            let mut result = stream.zeros::<f32>(with.shape()).unwrap();
            layer
                .op()
                .pass(pass)
                .run(stream, &first, &second, &mut result, &Epilogue::new())
                .unwrap();
            (stream.download::<f32>(&result).unwrap().mapv(f64::from) * with).sum()
        };
        let forward = paired(ConvPass::Forward, &x, &w, &y);
        assert_eq!(paired(ConvPass::Data, &y, &w, &x), forward);
        assert_eq!(paired(ConvPass::Weights, &x, &y, &w), forward);
    });
}

#[test]
fn every_pass_gives_the_same_bits_on_every_run() {
    let (n, side) = if on_gpu() { (16, 28) } else { (2, 6) };
    for (stream, groups, pass) in streams_with_hopper()
        .iter()
        .flat_map(|s| [1, 16].map(|g| PASSES.map(|p| (s, g, p))))
        .flatten()
    {
        let layer =
            Layer::new(Window::new([3]).pad([1]), &[n, 16, side, side], 16, groups).pass(pass);
        let product = Product { tolerance: Some(0.0), ..layer.product(DType::F32) };
        let [first, second] = [0, 1].map(|nth| {
            let values = product.values(DType::F32, &product.shapes[nth], nth);
            stream.upload(&values.mapv(|value| value as f32)).unwrap()
        });
        let run = || {
            let mut result = stream.zeros::<f32>(&product.shapes[2]).unwrap();
            layer.op().run(stream, &first, &second, &mut result, &Epilogue::new()).unwrap();
            stream.download_bytes(&result).unwrap()
        };
        let once = run();
        assert!((0..if on_gpu() { 50 } else { 1 }).all(|_| run() == once), "{layer:?}");
    }
}

/// The result of each algorithm, which must agree, over an output that starts as NaN.
fn convolved(
    stream: &Stream,
    op: &Conv,
    first: &Tensor,
    second: &Tensor,
    shape: &[usize],
) -> Vec<f32> {
    let [direct, implicit] = [ConvAlgorithm::Direct, ConvAlgorithm::Implicit].map(|algorithm| {
        let mut result = upload(stream, shape, &vec![f32::NAN; shape.iter().product()]);
        op.clone()
            .algorithm(algorithm)
            .run(stream, first, second, &mut result, &Epilogue::new())
            .unwrap();
        download::<f32>(stream, &result)
    });
    assert_eq!(direct, implicit);
    direct
}

#[test]
fn pixels_that_no_window_reaches_get_a_gradient_of_zero() {
    let stream = stream();
    let [dy, weight] = [3f32, 2.].map(|value| upload(&stream, &[1; 4], &[value]));
    let op = Conv::new(Window::new([1]).stride([2])).pass(ConvPass::Data);
    assert_eq!(convolved(&stream, &op, &dy, &weight, &[1, 1, 2, 2]), [6., 0., 0., 0.]);
    let dy = upload(&stream, &[1, 1, 2], &[1f32, 10.]);
    let op = Conv::new(Window::new([2]).stride([3])).pass(ConvPass::Data);
    let weights = upload(&stream, &[1, 1, 2], &[1f32, 2.]);
    assert_eq!(convolved(&stream, &op, &dy, &weights, &[1, 1, 7]), [1., 2., 0., 10., 20., 0., 0.]);
}

#[test]
fn weights_are_read_by_their_own_strides() {
    let stream = stream();
    let image = upload(&stream, &[1, 2, 1, 1], &[1f32, 10.]);
    let weights = counting(&stream, 6).strided([2, 2, 1, 1], [3, 1, 1, 1], 1).unwrap();
    assert_eq!(
        convolved(&stream, &Conv::new(Window::new([1])), &image, &weights, &[1, 2, 1, 1]),
        [32., 65.]
    );
}

#[test]
fn uneven_pads_and_transposition_match_values_worked_by_hand() {
    let stream = stream();
    let image = upload(&stream, &[1, 1, 1, 3], &[1f32, 2., 3.]);
    let weights = upload(&stream, &[1, 1, 1, 2], &[1f32, 10.]);
    let op = Conv::new(Window::new([1, 2]).pad([0, 2]).pad_end([1, 0]));
    assert_eq!(
        convolved(&stream, &op, &image, &weights, &[1, 1, 2, 4]),
        [0., 10., 21., 32., 0., 0., 0., 0.]
    );
    let op =
        Conv::new(Window::new([1, 2]).stride([1, 2]).pad([0, 1]).pad_end([0])).transposed([0, 1]);
    assert_eq!(
        convolved(&stream, &op, &image, &weights, &[1, 1, 1, 6]),
        [10., 2., 20., 3., 30., 0.]
    );
}

#[test]
fn a_broadcast_image_is_read_as_many() {
    let stream = stream();
    let image = upload(&stream, &[3], &[1f32, 2., 3.]).broadcast([2, 2, 3]).unwrap();
    let weights = counting(&stream, 4).reshape([1, 2, 2]).unwrap();
    assert_eq!(
        convolved(&stream, &Conv::new(Window::new([2])), &image, &weights, &[2, 1, 2]),
        [16., 26., 16., 26.]
    );
}

#[test]
fn a_layout_is_never_guessed_from_lengths_and_row_gaps_are_kept() {
    for (stream, c) in
        streams_with_hopper().iter().flat_map(|stream| [1, 3, 5, 7].map(|c| (stream, c)))
    {
        let first = Layer::new(Window::new([3]).pad([1]), &[c; 4], c, 1);
        let mut pitched = first.clone();
        pitched.layouts[2] = Layout { gaps: vec![0, 0, 128 - c, 0], ..Layout::default() };
        for (layer, pass) in [first.clone().channels_last(), first, pitched]
            .into_iter()
            .zip(PASSES.into_iter().cycle().skip(c))
        {
            for layer in [layer.clone(), layer.pass(pass)] {
                layer.product(DType::Bf16).run(stream, &layer.op()).unwrap();
            }
        }
    }
}

#[test]
fn empty_axes_succeed_and_an_empty_sum_leaves_the_epilogue() {
    let window = || Window::new([3]).pad([2]);
    let layers = [([0, 8, 4], 8), ([2, 0, 4], 8), ([2, 8, 4], 0), ([2, 8, 0], 8)];
    for (stream, (image, channels)) in
        streams_with_hopper().iter().flat_map(|stream| layers.map(|layer| (stream, layer)))
    {
        for (pass, algorithm) in PASSES
            .into_iter()
            .flat_map(|pass| [ConvAlgorithm::Direct, ConvAlgorithm::Implicit].map(|a| (pass, a)))
        {
            let layer = Layer::new(window(), &image, channels, 1).pass(pass).channels_last();
            let product = layer.product(DType::F16);
            let addends = [Some(vec![product.shapes[2][1]]), None];
            Product { addends, ..product }.run(stream, &layer.op().algorithm(algorithm)).unwrap();
        }
    }
}

#[test]
fn strides_with_very_many_phases_and_very_long_axes_run() {
    let stream = stream();
    for layer in [
        Layer::new(Window::new([2]).stride([40]), &[1, 2, 45, 83], 3, 1).pass(ConvPass::Data),
        Layer::new(Window::new([2]).stride([1 << 50]).pad([1 << 50]), &[1, 2, 5], 3, 1),
        Layer::new(Window::new([2]).stride([1 << 50]).pad([1 << 50]), &[1, 2, 5], 3, 1)
            .pass(ConvPass::Data),
        Layer::new(
            Window::new([2]).dilation([1 << 40]).pad([1 << 40]).pad_end([0]),
            &[1, 2, 5],
            3,
            1,
        )
        .pass(ConvPass::Weights),
        Layer::new(Window::new([2]), &[66_000, 1, 2], 1, 1),
        Layer::new(Window::new([1]), &[1, 66_000, 1], 66_000, 66_000),
        Layer::new(Window::new([3]), &[1, 1, 66_000], 1, 1),
    ] {
        layer.product(DType::F32).run(&stream, &layer.op()).unwrap();
    }
}

#[test]
fn sums_of_16_bit_terms_are_kept_in_f32() {
    let term =
        |i: usize| f16::from_f32(if i == 0 { 2048.0 } else { f32::from(i.is_multiple_of(16)) });
    for (stream, algorithm) in streams_with_hopper()
        .iter()
        .flat_map(|s| [ConvAlgorithm::Direct, ConvAlgorithm::Implicit].map(|a| (s, a)))
    {
        let image = upload(stream, &[1, 2048, 2], &(0..4096).map(term).collect::<Vec<_>>());
        let weights = upload(stream, &[1, 2048, 2], &[f16::ONE; 4096]);
        let mut output = stream.zeros::<f16>([1, 1, 2]).unwrap();
        let op = Conv::new(Window::new([2]).pad_end([1])).algorithm(algorithm);
        op.run(stream, &image, &weights, &mut output, &Epilogue::new()).unwrap();
        assert_eq!(download::<f16>(stream, &output)[0].to_f32(), 2304.0);
    }
}

/// A tile of the filter overhangs the windows, and must not bring the last pixel in.
#[test]
fn an_infinite_pixel_reaches_only_the_taps_that_touch_it() {
    let stream = stream();
    let mut pixels = vec![1f32; 5 * 4];
    pixels[16..].fill(f32::INFINITY);
    let (image, dy) =
        (upload(&stream, &[1, 1, 5, 4], &pixels), upload(&stream, &[1, 1, 3, 4], &[1f32; 12]));
    let mut dw = stream.zeros::<f32>([1, 1, 3, 3]).unwrap();
    let op = Conv::new(Window::new([3]).pad([0, 1])).pass(ConvPass::Weights);
    let op = op.tiling("tile=3x3,taps=4x4".parse().unwrap());
    op.run(&stream, &image, &dy, &mut dw, &Epilogue::new()).unwrap();
    let far = f32::INFINITY;
    assert_eq!(download::<f32>(&stream, &dw), [9., 12., 9., 9., 12., 9., far, far, far]);
}
