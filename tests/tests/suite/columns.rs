//! col2im and im2col.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::half::f16;
use tilekit::ndarray::{ArrayD, Zip};
use tilekit::{Col2Im, Col2ImAlgorithm, Columns, DType, Im2Col, Tiling, Window};

use crate::support::padded::Layout;
use crate::support::problems::Windowed;
use crate::support::{counting, download, for_all, hash, refused, stream, upload};

const FLOATS: &[DType] = &[DType::F32, DType::F64, DType::F16, DType::Bf16];

/// Any valid problem with 1 to 3 spatial axes, in any layout.
fn problem(dtypes: &'static [DType]) -> impl Strategy<Value = Windowed> {
    // Filter, stride, dilation, the two pads, and how much longer the image is than it must be.
    let axis =
        (1..=4usize, 1..=4usize, select(&[1usize, 1, 2, 3]), 0..3usize, 0..3usize, 0..7usize);
    let order = select(&[Columns::Neb, Columns::Eb, Columns::Be]);
    let planes = (1..=3usize, select(&[1usize, 3, 4, 5, 7, 8]));
    (select(dtypes), planes, prop::collection::vec(axis, 1..=3), order).prop_flat_map(
        |(dtype, (n, c), axes, order)| {
            let list =
                |pick: fn(&(_, _, _, _, _, _)) -> usize| axes.iter().map(pick).collect::<Vec<_>>();
            let sizes = list(|&(filter, _, dilation, start, end, more)| {
                (dilation * (filter - 1) + 1usize).saturating_sub(start + end).max(1) + more
            });
            let window = Window::new(list(|a| a.0)).stride(list(|a| a.1)).dilation(list(|a| a.2));
            let window = window.pad(list(|a| a.3)).pad_end(list(|a| a.4)).columns(order);
            let plain = Windowed::new(dtype, &[&[n, c], &sizes[..]].concat(), window);
            let layouts = (
                Layout::any(plain.image.len()),
                Layout::any(if order == Columns::Neb { 3 } else { 2 }),
            );
            layouts.prop_map(move |(image_layout, columns_layout)| Windowed {
                image_layout,
                columns_layout,
                ..plain.clone()
            })
        },
    )
}

#[test]
fn im2col_matches_the_reference() {
    for_all(300, problem(DType::ALL), |stream, problem| {
        problem.im2col(stream, Tiling::new()).unwrap()
    });
}

#[test]
fn gather_gives_the_exact_sum_of_integers() {
    for_all(300, (problem(FLOATS), any::<bool>()), |stream, (problem, accumulate)| {
        problem.col2im(stream, Col2Im::new(problem.window.clone()), accumulate).unwrap();
    });
}

#[test]
fn scatter_gives_the_exact_sum_of_integers() {
    for_all(100, (problem(&FLOATS[..2]), any::<bool>()), |stream, (problem, accumulate)| {
        let op = Col2Im::new(problem.window.clone()).algorithm(Col2ImAlgorithm::Scatter);
        problem.col2im(stream, op, accumulate).unwrap();
    });
}

#[test]
fn the_instances_for_any_size_agree() {
    let wide = || Tiling::new().with("index", [64]);
    for_all(60, problem(FLOATS), |stream, problem| {
        problem.im2col(stream, wide()).unwrap();
        problem.col2im(stream, Col2Im::new(problem.window.clone()).tiling(wide()), false).unwrap();
    });
}

#[test]
fn sums_of_fractions_are_within_tolerance_and_repeat_exactly() {
    for_all(60, problem(FLOATS), |stream, problem| {
        let fraction = |i| hash(i).cast_signed() as f64 / 2f64.powi(63);
        let fold =
            || problem.fold(stream, Col2Im::new(problem.window.clone()), true, fraction).unwrap();
        let (found, sum, magnitude) = fold();
        let (relative, last_place, least) = match problem.dtype {
            DType::F64 => (1e-14, f64::EPSILON, 0.0),
            DType::F32 => (1e-6, f32::EPSILON.into(), 0.0),
            DType::F16 => (1e-6, 2f64.powi(-10), 2f64.powi(-24)),
            _ => (1e-6, 2f64.powi(-7), 0.0),
        };
        Zip::from(&found).and(&sum).and(&magnitude).for_each(|found, sum, magnitude| {
            let unit = (last_place * sum.abs().log2().floor().exp2()).max(least);
            assert!((found - sum).abs() <= relative * magnitude + unit, "{found} is not {sum}");
        });
        assert_eq!(fold().0, found);
    });
}

/// <im2col(x), y> = <x, col2im(y)>, with no reference involved.
#[test]
fn col2im_is_the_adjoint_of_im2col() {
    for_all(150, problem(&[DType::F64]), |stream, Windowed { image, window, .. }| {
        let random = |shape: &[usize], salt| {
            let values = (0..shape.iter().product()).map(|i| (hash(i + salt) % 199) as f64 - 99.0);
            ArrayD::from_shape_vec(shape, values.collect()).unwrap()
        };
        let (x, y) = (random(&image, 0), random(&window.columns_shape(&image).unwrap(), 1 << 20));
        let (mut unfolded, mut folded) = (stream.upload(&y).unwrap(), stream.upload(&x).unwrap());
        stream.im2col(&stream.upload(&x).unwrap(), &mut unfolded, &window).unwrap();
        stream.col2im(&stream.upload(&y).unwrap(), &mut folded, &window).unwrap();
        let dot =
            |tensor, array: &ArrayD<f64>| (stream.download::<f64>(tensor).unwrap() * array).sum();
        assert_eq!(dot(&unfolded, &y), dot(&folded, &x));
    });
}

#[test]
fn patches_are_a_permutation_in_both_directions() {
    let stream = stream();
    for (side, patch) in [(32, 8), (28, 14), (15, 3), (8, 1)] {
        let problem =
            Windowed::new(DType::F32, &[2, 3, side, side], Window::new([patch]).stride([patch]));
        problem.im2col(&stream, Tiling::new()).unwrap();
        for accumulate in [false, true] {
            problem.col2im(&stream, Col2Im::new(problem.window.clone()), accumulate).unwrap();
        }
    }
}

#[test]
fn each_column_order_is_as_documented() {
    let stream = stream();
    let image = counting(&stream, 12).reshape([2, 2, 3]).unwrap();
    let orders: [(_, &[usize], [u8; 16]); 3] = [
        (Columns::Neb, &[2, 4, 2], [1, 2, 2, 3, 4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12]),
        (Columns::Eb, &[4, 4], [1, 2, 7, 8, 2, 3, 8, 9, 4, 5, 10, 11, 5, 6, 11, 12]),
        (Columns::Be, &[4, 4], [1, 4, 2, 5, 2, 5, 3, 6, 7, 10, 8, 11, 8, 11, 9, 12]),
    ];
    for (order, shape, expected) in orders {
        let mut columns = stream.zeros::<f32>(shape).unwrap();
        stream.im2col(&image, &mut columns, &Window::new([2]).columns(order)).unwrap();
        assert_eq!(download::<f32>(&stream, &columns), expected.map(f32::from));
    }
}

#[test]
fn an_image_with_a_pitch_is_read_by_its_strides() {
    let stream = stream();
    let image = counting(&stream, 6).strided([1, 1, 2, 2], [0, 0, 3, 1], 0).unwrap();
    let mut columns = stream.zeros::<f32>([1, 4, 1]).unwrap();
    stream.im2col(&image, &mut columns, &Window::new([2, 2])).unwrap();
    assert_eq!(download::<f32>(&stream, &columns), [1.0, 2.0, 4.0, 5.0]);
}

#[test]
fn pads_differ_between_ends_and_axes() {
    let stream = stream();
    let image = counting(&stream, 2).reshape([1, 1, 1, 2]).unwrap();
    let mut columns = stream.zeros::<f32>([1, 1, 8]).unwrap();
    stream.im2col(&image, &mut columns, &Window::new([1]).pad([1, 0]).pad_end([0, 2])).unwrap();
    assert_eq!(download::<f32>(&stream, &columns), [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0]);
}

#[test]
fn pixels_that_no_window_reaches_become_zero() {
    let stream = stream();
    for algorithm in [Col2ImAlgorithm::Gather, Col2ImAlgorithm::Scatter] {
        let columns = upload(&stream, &[1, 1, 1], &[6f32]);
        let mut image = upload(&stream, &[1, 1, 2, 2], &[f32::NAN; 4]);
        let op = Col2Im::new(Window::new([1]).stride([2])).algorithm(algorithm);
        let plan = op.plan(stream.device(), columns.desc(), image.desc()).unwrap();
        plan.run(&stream, &columns, &mut image).unwrap();
        assert_eq!(download::<f32>(&stream, &image), [6.0, 0.0, 0.0, 0.0]);
    }
}

#[test]
fn equal_lengths_pitched_rows_and_long_axes_are_right() {
    let stream = stream();
    let window = || Window::new([3]).pad([1]);
    let mut problems = Vec::new();
    for side in [1, 3, 5, 7] {
        let equal = Windowed::new(DType::F32, &[2, side, side, side], window());
        problems.push(Windowed { image_layout: Layout::ordered(&[0, 2, 3, 1]), ..equal.clone() });
        let pitch_128 = Layout { gaps: vec![0, 0, 128 - side, 0], ..Layout::default() };
        problems.push(Windowed { image_layout: pitch_128, ..equal });
    }
    for long in [[65_537, 1, 1], [1, 65_537, 1], [1, 1, 65_537]] {
        problems.push(Windowed::new(DType::F32, &long, window()));
    }
    for problem in problems {
        problem.im2col(&stream, Tiling::new()).unwrap();
        problem.col2im(&stream, Col2Im::new(window()), false).unwrap();
    }
}

#[test]
fn a_broadcast_batch_repeats() {
    let stream = stream();
    let window = Window::new([2]).pad([1]);
    let image = counting(&stream, 2).broadcast([2, 1, 2]).unwrap();
    let mut columns = stream.zeros::<f32>([2, 2, 3]).unwrap();
    stream.im2col(&image, &mut columns, &window).unwrap();
    assert_eq!(download::<f32>(&stream, &columns), [0.0, 1.0, 2.0, 1.0, 2.0, 0.0].repeat(2));

    let columns = columns.slice(0, 0..1).unwrap().broadcast([3, 2, 3]).unwrap();
    let mut image = stream.zeros::<f32>([3, 1, 2]).unwrap();
    stream.col2im(&columns, &mut image, &window).unwrap();
    assert_eq!(download::<f32>(&stream, &image), [2.0, 4.0].repeat(3));
}

#[test]
fn empty_images_succeed_and_padding_alone_gives_zeros() {
    let stream = stream();
    for image in [[0, 3, 4, 4], [2, 0, 4, 4], [2, 3, 0, 4]] {
        for order in [Columns::Neb, Columns::Eb, Columns::Be] {
            let problem =
                Windowed::new(DType::F32, &image, Window::new([2]).pad([1]).columns(order));
            problem.im2col(&stream, Tiling::new()).unwrap();
            problem.col2im(&stream, Col2Im::new(problem.window.clone()), false).unwrap();
        }
    }
}

#[test]
fn huge_strides_and_pads_are_right_when_the_result_is_small() {
    let stream = stream();
    let far = 1 << 40;
    let windows = [
        Window::new([2]).stride([i64::MAX as usize]),
        Window::new([1]).dilation([i64::MAX as usize]),
        Window::new([3]).stride([far + 1]).dilation([2]).pad([far]),
        Window::new([2]).dilation([far + 2]).pad([far]).pad_end([0]),
        Window::new([3]).stride([far]).dilation([far - 1]).pad([2 * far]),
    ];
    for window in windows {
        let problem = Windowed::new(DType::F32, &[2, 2, 5], window.clone());
        problem.im2col(&stream, Tiling::new()).unwrap();
        problem.col2im(&stream, Col2Im::new(window), false).unwrap();
    }
}

/// Added in f16, the ones would be lost beside 2048.
#[test]
fn f16_sums_are_kept_in_f32() {
    let stream = stream();
    let mut entries = vec![f16::ZERO; 257 * 257];
    (0..257).for_each(|tap| {
        entries[tap * 257 + 256 - tap] = f16::from_f32(if tap == 0 { 2048.0 } else { 1.0 })
    });
    let mut image = stream.zeros::<f16>([1, 1, 1]).unwrap();
    stream
        .col2im(
            &upload(&stream, &[1, 257, 257], &entries),
            &mut image,
            &Window::new([257]).pad([256]),
        )
        .unwrap();
    assert_eq!(download::<f16>(&stream, &image), [f16::from_f32(2304.0)]);
}

#[test]
fn a_filter_that_does_not_fit_is_refused() {
    let window = Window::new([3]).dilation([2]).stride([2]);
    let message = "the filter spans 5 along H (3 taps, dilation 2), but the padded image is 4";
    refused(window.columns_shape([1, 1, 4, 4]), message);
    let stream = stream();
    let (image, columns) =
        (stream.zeros::<f32>([1, 1, 4, 4]).unwrap(), stream.zeros::<f32>([1, 9, 1]).unwrap());
    refused(Im2Col::new(window).plan(stream.device(), image.desc(), columns.desc()), message);
}
