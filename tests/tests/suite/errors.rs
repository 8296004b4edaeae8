//! Bad requests get a typed error, and leave the output alone.

use tilekit::{
    Col2Im, Col2ImAlgorithm, CopyOp, DType, Device, ErrorKind, Selector, TensorDesc, Tiling, Window,
};

use crate::support::{counting, device, download, refused, stream};

#[test]
fn bad_windows_are_refused() {
    let shape = |window: Window| window.columns_shape([1, 1, 4, 4]);
    refused(shape(Window::new([3, 0])), "filter is [3, 0]");
    refused(shape(Window::new([3]).stride([0])), "stride is [0]");
    refused(shape(Window::new([3]).dilation([1, 0])), "dilation is [1, 0]");
    refused(shape(Window::new([3, 3, 3])), "needs one number or 2");
    refused(shape(Window::new([3]).pad_end([])), "end pad is []");
    refused(Window::new([1]).columns_shape([4, 4]), "1 to 3 spatial sizes");
    refused(shape(Window::new([1]).pad([(1 << 63) - 2]).stride([(1 << 63) - 1])), "too large");
    refused(shape(Window::new([1 << 20]).pad([1 << 20])), "too large");
    refused(shape(Window::new([1 << 62]).dilation([1 << 62])), "the filter spans");
}

#[test]
fn mismatched_tensors_leave_the_output_untouched() {
    let stream = stream();
    let (window, mut image) = (Window::new([2]), counting(&stream, 3).reshape([1, 1, 3]).unwrap());
    let (wrong_shape, wrong_type) =
        (stream.zeros::<f32>([1, 2, 3]).unwrap(), stream.zeros::<f64>([1, 2, 2]).unwrap());
    let error = refused(
        stream.col2im(&wrong_shape, &mut image, &window),
        "must have shape [1, 2, 2], not [1, 2, 3]",
    );
    assert_eq!(error.kind(), ErrorKind::Invalid);
    refused(stream.col2im(&wrong_type, &mut image, &window), "must be f32, not f64");
    refused(stream.copy(&wrong_shape, &mut image), "must have shape [1, 2, 3], not [1, 1, 3]");
    refused(stream.download::<f64>(&image), "must be f64, not f32");
    refused(stream.upload_bytes(DType::F32, [2], &[0; 7]), "[8], not [7]");
    assert_eq!(download::<f32>(&stream, &image), [1.0, 2.0, 3.0]);
}

#[test]
fn a_plan_runs_only_on_what_it_was_made_for() {
    let stream = stream();
    let (source, mut destination) = (counting(&stream, 64), stream.zeros::<f32>([16]).unwrap());
    let part = |range| source.slice(0, range).unwrap();
    let plan = CopyOp::new().plan(stream.device(), part(0..16).desc(), destination.desc()).unwrap();
    refused(plan.run(&stream, &part(1..17), &mut destination), "aligned to 4 bytes");
    refused(plan.run(&stream, &part(0..8), &mut destination), "given f32 [8]");
    refused(
        plan.run(&stream, &source.strided([16], [2], 0).unwrap(), &mut destination),
        "strides [2]",
    );

    let other = Device::open(Selector::Emulator).unwrap().stream().unwrap();
    refused(
        plan.run(&stream, &counting(&other, 16), &mut destination),
        "the input belongs to another device",
    );
    refused(plan.run(&other, &part(0..16), &mut destination), "the plan belongs to another device");
    refused(other.download::<f32>(&destination), "another device");
    assert_eq!(download::<f32>(&stream, &destination), [0.0; 16]);

    let lenient =
        CopyOp::new().plan(stream.device(), part(1..17).desc(), destination.desc()).unwrap();
    lenient.run(&stream, &part(32..48), &mut destination).unwrap();
    assert_eq!(download::<f32>(&stream, &destination)[15], 48.0);
}

fn plan(dtype: DType, adjust: impl FnOnce(Col2Im) -> Col2Im) -> tilekit::Result<tilekit::Plan> {
    let (columns, image) =
        (TensorDesc::new(dtype, [2, 27, 9])?, TensorDesc::new(dtype, [2, 3, 5, 5])?);
    adjust(Col2Im::new(Window::new([3]))).plan(&device(), &columns, &image)
}

fn tiled(text: &str) -> tilekit::Result<tilekit::Plan> {
    let tiling = text.parse()?;
    plan(DType::F32, |op| op.tiling(tiling))
}

#[test]
fn parameters_that_are_left_out_take_the_best_match() {
    let classic = tiled("tile=128x128,slice=8x8,vector=1").unwrap().instance();
    let all = "threads=256,tile=128x128,slice=8x8,cluster=16x16,cluster_order=0x1,source_order=0x1,destination_order=0x1,vector=1,index=32";
    assert_eq!((classic.kernel(), classic.tiling().to_string().as_str()), ("col2im_scatter", all));
    assert_eq!(tiled("VECTOR=1").unwrap().instance().kernel(), "col2im_gather");
}

#[test]
fn a_tiling_that_is_not_built_gets_the_list_and_the_line_to_add() {
    let line = "add `col2im_scatter::<f32> { tile: [64, 64], slice: [8, 4], cluster: [8, 16], threads: 128 }`";
    let error = refused(tiled("tile=64x64,slice=8x4"), line);
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    refused(tiled("planes=5"), "the built ones are col2im_gather_f32_");
    refused(tiled("no_such_name"), "no built instance has tiling `no_such_name`");
    refused(tiled("tile=32x128"), "cannot run this problem: its vectors need windows");
}

#[test]
fn a_misspelt_name_gets_a_short_list_with_the_nearest_first() {
    let (all, tiling) = (Vec::from_iter(tilekit::instances()), "softmax_rose".parse::<Tiling>());
    let error = refused(tiling.unwrap().select(&all), "the built ones are softmax_rows_");
    assert!(error.to_string().ends_with("more that `tilekit tilings` lists"));
    assert!(error.to_string().len() < 2000);
}

#[test]
fn malformed_tilings_are_refused() {
    for text in ["", "tile=", "tile=8,8", "tile=8x-1", "vector=1,vector=2"] {
        assert_eq!(refused(text.parse::<Tiling>(), "is not a tiling").kind(), ErrorKind::Invalid);
    }
}

#[test]
fn unsupported_types_are_not_invalid() {
    assert_eq!(
        refused(plan(DType::I32, |op| op), "col2im is not built for i32").kind(),
        ErrorKind::Unsupported
    );
    refused(
        plan(DType::F16, |op| op.algorithm(Col2ImAlgorithm::Scatter)),
        "scatter col2im is not built for f16",
    );
}

#[test]
fn a_failed_allocation_or_a_missing_device_is_a_device_error() {
    let stream = stream();
    let error = refused(stream.zeros::<f32>([1 << 56]), "has no room for 288230376151711744 bytes");
    assert_eq!(error.kind(), ErrorKind::Device);
    refused(
        stream.download::<f32>(&counting(&stream, 1).broadcast([1 << 56]).unwrap()),
        "has no room",
    );
    assert_eq!(download::<f32>(&stream, &counting(&stream, 2)), [1.0, 2.0]);
    assert_eq!(
        refused(Device::open(Selector::Cuda(999)), "there is no CUDA device").kind(),
        ErrorKind::Device
    );
}
