//! The routes of a convolution through its workspace, and the kernels that only some layers suit.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::half::f16;
use tilekit::{
    Arch, Conv, ConvPass, DType, Device, Epilogue, Precision, Selector, Stream, TensorDesc, Window,
};

use crate::support::command::{Folder, explain};
use crate::support::layers::Layer;
use crate::support::products::Product;
use crate::support::{device, download, for_all_on, on_gpu, stream, streams_with_hopper, upload};

const PASSES: [ConvPass; 3] = [ConvPass::Forward, ConvPass::Data, ConvPass::Weights];

/// The GPU if it is one, and otherwise the emulator.
fn hopper() -> Stream {
    let emulated = || Device::open(Selector::Emulator)?.with_arch(Arch::Sm90a);
    device().with_arch(Arch::Sm90a).or_else(|_| emulated()).unwrap().stream().unwrap()
}

/// With every part of the epilogue.
fn with_epilogue(product: Product) -> Product {
    let shape = product.shapes[2].clone();
    let addends = [Some(vec![shape[1]]), Some(shape)];
    Product { alpha: -2.0, beta: 0.5, addends, relu: true, ..product }
}

fn on(kernel: &str, op: Conv) -> Conv {
    op.tiling(kernel.parse().unwrap())
}

#[test]
fn tma_slides_the_window_in_every_pass_and_layout() {
    let stream = hopper();
    let windows = [
        (Window::new([5]).pad([7]).dilation([3]), &[2, 72, 21][..]),
        (Window::new([3, 2]).pad([1, 0]).pad_end([2, 1]), &[3, 24, 7, 9]),
        (Window::new([2, 3, 3]), &[1, 16, 3, 5, 8]),
        (Window::new([3]).stride([2]).pad([1]), &[2, 64, 8, 7]),
    ];
    for ((nth, (window, image)), pass) in
        windows.iter().enumerate().flat_map(|it| PASSES.map(|pass| (it, pass)))
    {
        let first = Layer::new(window.clone(), image, 40, 1).pass(pass);
        for (layer, instance) in [
            (first.clone().channels_last(), "gemm_tma_bf16_bf16_t128x128_c2"),
            (first, "gemm_tma_bf16_bf16_t64x64"),
        ] {
            let op = on(instance, layer.op()).ample_workspace();
            with_epilogue(layer.product(DType::Bf16)).run(&stream, &op).unwrap();
            // Channels-last tensors are read where they are, unless the stride has phases.
            let is_in_place = instance.ends_with("c2") && (pass != ConvPass::Data || nth < 3);
            assert_eq!(
                layer.product(DType::Bf16).run(&stream, &op.workspace(0)).is_ok(),
                is_in_place
            );
        }
    }
}

/// Its tensor map starts before its first element.
#[test]
fn tma_reads_a_flipped_filter_in_place() {
    let stream = hopper();
    // Every channel has the same values.
    let channels_last = |count: usize, values: &[f32]| {
        let one = values.iter().flat_map(|&value| [f16::from_f32(value); 8]);
        let all = Vec::from_iter(one).repeat(count);
        upload(&stream, &[count, values.len(), 8], &all).permute([0, 2, 1]).unwrap()
    };
    let (image, mut output) = (channels_last(1, &[1.0, 2.0, 3.0]), channels_last(1, &[0.0; 2]));
    let weights = channels_last(8, &[1.0, 10.0]).flip(2).unwrap();
    let op = on("gemm_tma_f16_f16_t64x64", Conv::new(Window::new([2])));
    let plan = op.plan(stream.device(), image.desc(), weights.desc(), output.desc()).unwrap();
    plan.run(&stream, &image, &weights, &mut output, &Epilogue::new(), None).unwrap();
    let expected = [8.0 * 12.0, 8.0 * 23.0].map(f16::from_f32).repeat(8);
    assert_eq!(download::<f16>(&stream, &output), expected);
}

#[test]
fn any_layer_that_a_special_kernel_takes_is_exact() {
    let kernels = [
        ("gemm_swapped_f16_f16_t256x128_c2", DType::F16),
        ("gemm_swapped_f16_f16_t176x128_p1", DType::F16),
        ("gemm_tma_f32_tf32_t64x128", DType::F32),
        ("gemm_swapped_f32_tf32_t256x128", DType::F32),
        ("conv_split_f32_bf16_t128x128_l2", DType::F32),
        ("gemm_warp_f64_f64_c128", DType::F64),
        ("conv_narrow_f16_t256x32", DType::F16),
        ("conv_narrow_f16_t16x256", DType::F16),
        ("conv_ragged_f32_t7x2_t5x5", DType::F32),
    ];
    let (taken, cases) = (std::sync::atomic::AtomicU32::new(0), if on_gpu() { 600 } else { 150 });
    let all = (Layer::any(), select(kernels.to_vec()), select(&[0, 1 << 20, 1 << 20]));
    for_all_on(vec![hopper()], cases, all, |stream, (layer, (instance, dtype), workspace)| {
        let precision = if instance.contains("split") { Precision::Split } else { Precision::Tf32 };
        let op = on(instance, layer.op()).precision(precision).workspace(workspace);
        match with_epilogue(layer.product(dtype)).run(stream, &op) {
            Ok(_) => _ = taken.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
            Err(error) => {
                assert!(matches!(error, tilekit::Error::TilingDoesNotApply { .. }), "{error}")
            }
        }
    });
    // Each kernel refuses most layers.
    assert!(taken.into_inner() > cases / 10);
}

#[test]
fn tma_scatters_the_phases_of_a_stride() {
    let kernels = [
        ("gemm_tma_bf16_bf16_t128x160_c2", DType::Bf16),
        ("gemm_swapped_f16_f16_t256x128_c2", DType::F16),
        ("gemm_tma_f32_tf32_t64x128", DType::F32),
    ];
    let sizes = (prop::collection::vec(7..11usize, 2..4), select(&[3, 5]), 0..3usize);
    let all = (sizes, select(kernels.to_vec()), any::<bool>(), select(&[0.0, 0.5]));
    let cases = if on_gpu() { 200 } else { 12 };
    for_all_on(vec![hopper()], cases, all, |stream, (sizes, (instance, dtype), is_last, beta)| {
        let (pixels, taps, pad) = sizes;
        let image = [&[2, if pixels.len() == 2 { 104 } else { 8 }], &pixels[..]].concat();
        let first = Layer::new(Window::new([taps]).stride([2]).pad([pad]), &image, 16, 1);
        let layer = if is_last { first.channels_last() } else { first }.pass(ConvPass::Data);
        let op = on(instance, layer.op()).precision(Precision::Tf32).ample_workspace();
        let addends = [Some(vec![image[1]]), None];
        Product { beta, addends, ..layer.product(dtype) }.run(stream, &op).unwrap();
    });
    let case = "conv-transpose --image 32x512x24x24 --out-channels 256 --filter 3 --stride 2 \
                --pad 1 --dtype bf16 --layout nhwc --arch sm_90a";
    let launches = explain(case)["launches"].as_array().unwrap().clone();
    assert!(launches.iter().all(|one| one["instance"].as_str().unwrap().starts_with("gemm_")));
}

#[test]
fn a_tile_that_ends_in_half_a_chunk_is_exact() {
    let layer = Layer::new(Window::new([3]).pad([1]), &[1, 8, 5, 7], 328, 1).channels_last();
    let (product, op) = (layer.product(DType::F16), on("gemm_tma_f16_f16_t128x160_c2", layer.op()));
    Product { alpha: 2.0, ..product.clone() }.run(&hopper(), &op).unwrap();
    with_epilogue(product).run(&hopper(), &op).unwrap();
}

#[test]
fn a_stride_of_many_phases_takes_a_few_launches() {
    for case in [
        "conv --image 64x3x224x224 --out-channels 768 --filter 16 --stride 16 --pass data",
        "conv-transpose --image 2x513x200 --out-channels 1 --filter 1024 --stride 256",
        "conv-transpose --image 2x201x300 --out-channels 1 --filter 400 --stride 160",
    ] {
        let launches = explain(case)["launches"].as_array().unwrap().len();
        assert!(launches <= 5, "{launches} for {case}");
    }
}

#[test]
fn a_stride_of_many_phases_is_exact_whether_or_not_it_divides_the_filter() {
    let lengths = (1..4usize, 0..2usize, 0..12usize, 0..3usize, 1..40usize);
    let all = (lengths, select(&[DType::F32, DType::Bf16]), any::<bool>());
    for_all_on(
        streams_with_hopper(),
        24,
        all,
        |stream, ((times, more, pad, rest, windows), dtype, is_last)| {
            let window = Window::new([8 * times + 3 * more]).stride([8]).pad([pad]);
            let image = [2, 3, 8 * (windows + times + 1) + rest];
            let first = Layer::new(window, &image, 16, 1).pass(ConvPass::Data);
            let layer = if is_last { first.channels_last() } else { first };
            let plan =
                with_epilogue(layer.product(dtype)).run(stream, &layer.op().ample_workspace());
            assert!(plan.unwrap().workspace_bytes() > 0);
        },
    );
}

#[test]
fn depthwise_rows_of_any_alignment_are_exact() {
    let all = (1..20usize, 0..20usize, 20..70usize, 1..3usize, any::<bool>());
    for_all_on(vec![stream()], 24, all, |stream, (taps, pad, length, multiplier, is_wide)| {
        let layer = Layer::new(Window::new([taps]).pad([pad]), &[2, 3, length], 3 * multiplier, 3);
        let (instance, dtype) = if is_wide {
            ("conv_1d_f32_v4_t4", DType::F32)
        } else {
            ("conv_1d_f16_v8_t4", DType::F16)
        };
        with_epilogue(layer.product(dtype)).run(stream, &on(instance, layer.op())).unwrap();
    });
}

/// Its taps are columns, which a kernel that slides the window itself would misread.
#[test]
fn a_column_matrix_is_not_taken_for_an_image() {
    let folder = Folder::new();
    for case in [
        "2x32x8x1 --out-channels 96 --stride 3 --views 913563",
        "2x16x5x6 --out-channels 16 --groups 2",
    ] {
        let options = "--filter 3 --pad 1 --layout nhwc --dtype f16 --algorithm im2col";
        let device = "--device emulator --arch sm_90a --tiling all";
        folder.run(&format!("conv --image {case} {options} {device}")).passes();
    }
}

#[test]
fn narrow_groups_on_the_tensor_cores_are_exact() {
    let window = (prop::array::uniform2(1..4usize), 1..3usize, 0..3usize);
    let all = (window, select(&[4, 8, 16]), 1..7usize, select(&PASSES[..2]));
    for_all_on(vec![hopper()], 24, all, |stream, ((filter, stride, pad), width, groups, pass)| {
        // Each phase of a gradient has a stride of 1, and needs a tap.
        let filter = filter.map(|taps| taps.max(stride));
        let (window, channels) = (Window::new(filter).stride([stride]).pad([pad]), width * groups);
        let layer = Layer::new(window, &[2, channels, 11, 7], channels, groups);
        let (layer, ratio) = (layer.channels_last().pass(pass), [stride, 1][pass as usize]);
        let instance = ["conv_grouped_bf16", "conv_grouped_bf16_r2_s2"][ratio - 1];
        let op = on(instance, layer.op()).ample_workspace();
        with_epilogue(layer.product(DType::Bf16)).run(stream, &op).unwrap();
    });
}

/// Four groups share each MMA, in which the weights between them are 0.
#[test]
fn an_infinite_pixel_stays_in_its_group() {
    let (stream, mut pixels) = (hopper(), vec![f16::ONE; 9 * 16]);
    pixels[5] = f16::INFINITY;
    let channels_last = |shape: &[usize], values: &[f16]| {
        upload(&stream, shape, values).permute([0, 3, 1, 2]).unwrap()
    };
    let image = channels_last(&[1, 3, 3, 16], &pixels);
    let weights = channels_last(&[16, 2, 2, 4], &[f16::ONE; 256]);
    let mut output = channels_last(&[1, 2, 2, 16], &[f16::ZERO; 64]);
    let op = on("conv_grouped_f16", Conv::new(Window::new([2, 2])).groups(4));
    op.run(&stream, &image, &weights, &mut output, &Epilogue::new()).unwrap();
    for (nth, value) in download::<f16>(&stream, &output).into_iter().enumerate() {
        let meets_it = (4..8).contains(&(nth / 4)) && nth % 4 == 0;
        assert_eq!(value.to_f32(), if meets_it { f32::INFINITY } else { 16.0 }, "{nth}");
    }
}

#[test]
fn the_gradient_of_16_bit_weights_may_be_f32() {
    let layers = Layer::any().prop_map(|layer| layer.pass(ConvPass::Weights));
    for_all_on(
        streams_with_hopper(),
        24,
        (layers, select(&[0, 1 << 20])),
        |stream, (layer, workspace)| {
            let product = Product { result: DType::F32, beta: 1.0, ..layer.product(DType::Bf16) };
            product.run(stream, &layer.op().workspace(workspace)).unwrap();
        },
    );
}

#[test]
fn the_workspace_is_within_its_limit_and_of_the_order_of_the_tensors() {
    let window = Window::new([7]).stride([2]).pad([3]);
    let mut most = 0;
    for (pass, order) in PASSES.into_iter().zip([[0, 1, 2], [2, 1, 0], [0, 2, 1]]) {
        for (image, channels) in
            [([64, 3, 224, 224], 64), ([16, 256, 96, 96], 256), ([8, 16, 512, 512], 1)]
        {
            let op = Conv::new(window.clone()).pass(pass);
            let shapes = [
                image.into(),
                op.weights_shape(image, channels).unwrap(),
                op.output_shape(image, channels).unwrap(),
            ];
            let [a, b, c] = order.map(|nth| TensorDesc::new(DType::F16, &shapes[nth]).unwrap());
            let needs =
                |op: Conv| op.plan(hopper().device(), &a, &b, &c).unwrap().workspace_bytes();
            for limit in [0, 1 << 16, 1 << 24] {
                assert!(needs(op.clone().workspace(limit)) <= limit);
            }
            let ample = needs(op.clone().ample_workspace());
            assert!(
                ample <= 8 * (a.bytes() + b.bytes() + c.bytes())
                    && ample == needs(op.workspace(usize::MAX))
            );
            most = most.max(ample);
        }
    }
    assert!(most > Stream::WORKSPACE_BYTES);
}

#[test]
fn the_weight_gradient_of_a_1x1_layer_reads_channels_first_tensors_in_place() {
    let layer = Layer::new(Window::new([1]), &[3, 24, 9, 8], 40, 1).pass(ConvPass::Weights);
    for instance in ["gemm_tma_f16_f16_t128x64_c2", "gemm_swapped_f16_f16_t256x128"] {
        with_epilogue(layer.product(DType::F16)).run(&hopper(), &on(instance, layer.op())).unwrap();
    }
}
