//! Problems past 32-bit offsets. Their plans are tested anywhere, and those that need gigabytes
//! run only on a GPU.

use rayon::prelude::*;
use tilekit::half::f16;
use tilekit::ndarray::Array1;
use tilekit::{Col2Im, Conv, CopyOp, DType, Epilogue, Im2Col, Plan, Tensor, TensorDesc, Window};

use crate::support::command::explain;
use crate::support::{counting, device, download, hash, stream, upload};

fn is_wide(plan: &Plan) -> bool {
    plan.instance().tiling().to_string().ends_with("index=64")
}

const TAPS: usize = 65_537;
const IMAGE: [usize; 4] = [1, 1, 1, 2 * TAPS - 1];
const ROWS: usize = 65_539;
const COLUMNS: usize = 65_551;

/// For a small image with more than 2^32 column entries: col2im, and im2col in two ways.
fn column_plans() -> (Plan, [Plan; 2]) {
    let window = Window::new([1, TAPS]);
    let image = TensorDesc::new(DType::F16, IMAGE).unwrap();
    let columns = TensorDesc::new(DType::F16, window.columns_shape(IMAGE).unwrap()).unwrap();
    assert!(columns.len() > 1 << 32);
    let fold = Col2Im::new(window.clone()).plan(&device(), &columns, &image).unwrap();
    let wide = Im2Col::new(window.clone()).tiling("tile=4x256,index=64".parse().unwrap());
    let unfolds =
        [Im2Col::new(window), wide].map(|op| op.plan(&device(), &image, &columns).unwrap());
    (fold, unfolds)
}

#[test]
fn only_a_plan_that_cannot_be_cut_in_pieces_takes_64_bit_offsets() {
    let (fold, unfolds) = column_plans();
    assert!(is_wide(&fold) && is_wide(&unfolds[1]));
    let desc = |dtype| TensorDesc::new(dtype, [ROWS, COLUMNS]).unwrap();
    let copy = CopyOp::new().plan(&device(), &desc(DType::U8), &desc(DType::F16)).unwrap();
    assert!(copy.instance().kernel() == "copy_vector" && !is_wide(&copy));
}

#[test]
#[ignore = "it needs a GPU"]
fn a_small_image_with_more_than_2_to_the_32_column_entries() {
    let (stream, shape, (fold, unfolds)) = (stream(), IMAGE, column_plans());
    let pixels: Vec<_> =
        (0..shape[3]).map(|i| f16::from_f32((1 + hash(i) % 7) as f32 / 8.0)).collect();
    for unfold in unfolds {
        let mut all = stream.zeros::<f16>([1, TAPS, TAPS]).unwrap();
        unfold.run(&stream, &upload(&stream, &shape, &pixels), &mut all).unwrap();
        for tap in [0, 32_768, 65_535, 65_536] {
            assert!(
                download::<f16>(&stream, &all.slice(1, tap..tap + 1).unwrap())
                    == pixels[tap..tap + TAPS]
            );
        }
        let mut sums = stream.zeros::<f16>(shape).unwrap();
        fold.run(&stream, &all, &mut sums).unwrap();
        for (i, sum) in download::<f16>(&stream, &sums).into_iter().enumerate() {
            assert_eq!(sum, f16::from_f32(pixels[i].to_f32() * (i + 1).min(shape[3] - i) as f32));
        }
    }
}

/// Untouched pages cost nothing, so this runs on the emulator too.
#[test]
fn three_bytes_at_stride_2_to_the_31() {
    let stream = stream();
    let buffer = stream.zeros::<u8>([(1 << 32) + 1]).unwrap();
    let mut far = buffer.strided([3], [1 << 31], 0).unwrap();
    for (tiling, values) in [("index=32", [7u8, 8, 9]), ("index=64", [4, 5, 6])] {
        let near = upload(&stream, &[3], &values);
        let op = CopyOp::new().tiling(tiling.parse().unwrap());
        op.plan(stream.device(), near.desc(), far.desc())
            .unwrap()
            .run(&stream, &near, &mut far)
            .unwrap();
        assert_eq!(
            download::<u8>(&stream, &buffer.slice(0, 1 << 32..(1 << 32) + 1).unwrap()),
            values[2..]
        );
        assert_eq!(download::<u8>(&stream, &far), values);
    }
}

#[test]
#[ignore = "it needs a GPU"]
fn more_than_2_to_the_32_elements_copy_transpose_and_convert() {
    let stream = stream();
    let element = |i: usize| hash(i) as u8;
    let host: Vec<_> = (0..ROWS * COLUMNS).into_par_iter().map(element).collect();
    let source = stream.upload(&Array1::from(host)).unwrap().reshape([ROWS, COLUMNS]).unwrap();
    for tiling in ["index=32", "index=64"] {
        let run = |source: &tilekit::Tensor, dtype| {
            let mut result = stream.zeros_of(dtype, source.shape()).unwrap();
            let op = CopyOp::new().tiling(tiling.parse().unwrap());
            op.plan(stream.device(), source.desc(), result.desc())
                .unwrap()
                .run(&stream, source, &mut result)
                .unwrap();
            result
        };
        let halves = stream.download::<f16>(&run(&source, DType::F16)).unwrap();
        let halves = halves.as_slice().unwrap().par_iter().enumerate();
        assert!(halves.all(|(i, &found)| found.to_bits() == f16::from(element(i)).to_bits()));
        let transposed =
            stream.download_bytes(&run(&source.permute([1, 0]).unwrap(), DType::U8)).unwrap();
        assert!(
            transposed
                .par_iter()
                .enumerate()
                .all(|(i, &found)| found == element(i % ROWS * COLUMNS + i / ROWS))
        );
    }
}

#[test]
#[ignore = "it needs a GPU"]
fn products_past_2_to_the_32_entries_are_right_at_every_edge() {
    let folder = crate::support::command::Folder::new();
    for size in ["65539x65551x3", "65539x5x65551"] {
        let results = folder.run(&format!("gemm --size {size} --json")).json();
        assert!(results[0]["instance"].as_str().unwrap().ends_with("_i64"));
    }
}

#[test]
fn a_convolution_reaches_pixels_2_to_the_31_apart() {
    let stream = stream();
    let buffer = stream.zeros::<f16>([(1 << 31) + 3]).unwrap();
    let mut image = buffer.strided([1, 2, 3], [0, 1 << 31, 1], 0).unwrap();
    let values = |all: &[u8]| all.iter().map(|&value| f16::from(value)).collect::<Vec<_>>();
    stream.copy(&upload(&stream, &[1, 2, 3], &values(&[1, 2, 3, 4, 5, 6])), &mut image).unwrap();
    let weights = upload(&stream, &[1, 2, 2], &values(&[1, 2, 3, 4]));
    let mut output = stream.zeros::<f16>([1, 1, 3]).unwrap();
    stream
        .conv(&image, &weights, &mut output, &Window::new([2]).pad_end([1]), &Epilogue::new())
        .unwrap();
    assert_eq!(download::<f16>(&stream, &output), values(&[37, 47, 21]));
}

#[test]
fn tensors_past_2_to_the_31_take_the_fast_kernels_in_pieces() {
    for case in [
        "conv --image 1x16x150x1282x722 --out-channels 16 --filter 1x3x3 --dtype bf16 --layout nhwc",
        "col2im --image 1x16x160x180x180 --filter 3 --pad 1 --dtype bf16",
        "im2col --image 1x16x160x180x180 --filter 3 --pad 1 --dtype bf16",
        "copy --shape 65537x65539 --permute 1,0 --dtype u8",
    ] {
        let said = explain(case);
        let instance = said["instance"].as_str().unwrap();
        assert!(said["launches"].as_array().unwrap().len() > 1, "{case}");
        assert!(!instance.ends_with("i64") && !instance.starts_with("copy_vector"), "{instance}");
    }
}

/// Rows that are far apart make a small image as large.
#[test]
fn the_pieces_of_a_window_operation_give_what_the_whole_does() {
    let (stream, shape) = (stream(), [2, 2, 9, 5]);
    let buffer = stream.zeros::<f32>([(1 << 32) + 64]).unwrap();
    let near = counting(&stream, 180).reshape(shape).unwrap();
    let far = |strides| {
        let mut far = buffer.strided(shape, strides, 0).unwrap();
        stream.copy(&near, &mut far).map(|()| far).unwrap()
    };
    let window = Window::new([3, 3]).pad([4, 1]).stride([2, 1]);
    let (conv, weights) =
        (Conv::new(window.clone()), counting(&stream, 54).reshape([3, 2, 3, 3]).unwrap());
    let convolved = |image: &Tensor| {
        let mut output = stream.zeros::<f32>(conv.output_shape(shape, 3).unwrap()).unwrap();
        let plan = conv.plan(stream.device(), image.desc(), weights.desc(), output.desc()).unwrap();
        assert!(!plan.instance().name().ends_with("i64"));
        plan.run(&stream, image, &weights, &mut output, &Epilogue::new(), None).unwrap();
        download::<f32>(&stream, &output)
    };
    assert_eq!(convolved(&far([10, 5, 1 << 29, 1])), convolved(&near));

    let there_and_back = |mut image: Tensor| {
        let mut columns = stream.zeros::<f32>(window.columns_shape(shape).unwrap()).unwrap();
        let fold = Col2Im::new(window.clone())
            .plan(stream.device(), columns.desc(), image.desc())
            .unwrap();
        assert!(!is_wide(&fold));
        stream.im2col(&image, &mut columns, &window).unwrap();
        fold.run(&stream, &columns, &mut image).unwrap();
        [&columns, &image].map(|tensor| download::<f32>(&stream, tensor))
    };
    assert_eq!(there_and_back(far([1 << 31, 1 << 30, 5, 1])), there_and_back(near.clone()));
}
