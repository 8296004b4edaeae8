//! What a convolution refuses.

use tilekit::{Conv, ConvAlgorithm, ConvPass, DType, Epilogue, ErrorKind, TensorDesc, Window};

use crate::support::{counting, device, download, refused, stream};

fn plan(op: &Conv, shapes: [&[usize]; 3]) -> tilekit::Result<tilekit::ConvPlan> {
    let [a, b, c] = shapes.map(|shape| TensorDesc::new(DType::F32, shape).unwrap());
    op.plan(&device(), &a, &b, &c)
}

#[test]
fn shapes_that_do_not_fit_are_named() {
    let op = Conv::new(Window::new([3]));
    let good: [&[usize]; 3] = [&[2, 4, 5, 5], &[6, 4, 3, 3], &[2, 6, 3, 3]];
    plan(&op, good).unwrap();
    refused(
        plan(&op, [good[0], &[6, 3, 3, 3], good[2]]),
        "the weights must have shape [6, 4, 3, 3], not [6, 3, 3, 3]",
    );
    refused(plan(&op, [good[0], &[], good[2]]), "the weights must have shape");
    refused(
        plan(&op, [good[0], good[1], &[2, 6, 5, 5]]),
        "the output must have shape [2, 6, 3, 3]",
    );
    refused(plan(&op, [&[2, 4], good[1], good[2]]), "1 to 3 spatial sizes");
    refused(
        plan(&op.clone().pass(ConvPass::Data), [&[2, 6, 4, 3], good[1], good[0]]),
        "the output's gradient must have shape",
    );
    refused(
        plan(&op.clone().groups(4), good),
        "4 groups do not divide 4 input and 6 output channels",
    );
    refused(plan(&op.clone().groups(0), good), "0 groups do not divide");
    let bias = TensorDesc::new(DType::F32, [3]).unwrap();
    refused(plan(&op.clone().bias(&bias), good), "the bias must have shape [6], not [3]");
    refused(
        plan(&op.residual(&TensorDesc::new(DType::F32, [6]).unwrap()), good),
        "does not broadcast",
    );
}

#[test]
fn windows_that_cannot_be_are_refused_before_any_allocation() {
    let shape = |op: Conv, image: &[usize]| op.output_shape(image, 1);
    let window = || Window::new([3]).stride([2]);
    refused(shape(Conv::new(window().dilation([2])), &[1, 1, 4, 4]), "the filter spans 5");
    let huge = Window::new([1]).pad([(1 << 63) - 2]).stride([(1 << 63) - 1]);
    refused(shape(Conv::new(huge.clone()), &[1, 1, 4]), "too large");
    refused(shape(Conv::new(huge).transposed([0]), &[1, 1, 4]), "too large");
    refused(Conv::new(window()).output_shape([1 << 40, 1, 3], 1 << 40), "too large");
    refused(
        shape(Conv::new(window()).transposed([2]), &[1, 1, 4]),
        "under the stride or the dilation",
    );
    refused(
        shape(Conv::new(window().pad([5])).transposed([0]), &[1, 1, 4]),
        "leaves none of 9 along W",
    );
    refused(shape(Conv::new(window()).transposed([0]), &[1, 1, 0]), "at least one pixel");
}

#[test]
fn types_and_algorithms_that_do_not_serve_are_refused() {
    let op = Conv::new(Window::new([2]));
    let typed = |types: [DType; 3]| {
        let [a, b, c] =
            [0, 1, 2].map(|nth| TensorDesc::new(types[nth], [1, 1, [3, 2, 2][nth]]).unwrap());
        op.plan(&device(), &a, &b, &c)
    };
    refused(typed([DType::F32, DType::F16, DType::F32]), "the weights must be f32, not f16");
    let error = refused(typed([DType::I32; 3]), "convolution is not built for i32");
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let explicit = op.clone().algorithm(ConvAlgorithm::Im2Col).pass(ConvPass::Data);
    refused(plan(&explicit, [&[1, 1, 2], &[1, 1, 2], &[1, 1, 3]]), "the im2col algorithm cannot");
    let stencil = op.tiling("tile=8x1,taps=3x3".parse().unwrap());
    refused(
        plan(&stencil, [&[1, 1, 3], &[1, 1, 2], &[1, 1, 2]]),
        "its taps do not divide the filter",
    );
}

#[test]
fn an_output_that_overlaps_an_input_is_refused_and_left_alone() {
    let stream = stream();
    let all = counting(&stream, 8).reshape([1, 1, 8]).unwrap();
    let part = |range| all.slice(2, range).unwrap();
    let run = |output| {
        stream.conv(
            &part(0..3),
            &part(3..5),
            &mut part(output),
            &Window::new([2]),
            &Epilogue::new(),
        )
    };
    refused(run(4..6), "overlaps");
    assert_eq!(download::<f32>(&stream, &all), [1., 2., 3., 4., 5., 6., 7., 8.]);
    run(6..8).unwrap();
    assert_eq!(download::<f32>(&stream, &all), [1., 2., 3., 4., 5., 6., 14., 23.]);
}
