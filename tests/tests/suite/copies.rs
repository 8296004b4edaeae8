//! Copies between views.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::half::bf16;
use tilekit::{CopyOp, DType, Error, Rounding, TensorDesc, Tiling, instances};

use crate::support::padded::Layout;
use crate::support::problems::Copying;
use crate::support::{counting, device, download, for_all, stream, upload};

/// Any two views of rank 0 to 8 and up to about `most` elements.
fn problem(
    types: impl Strategy<Value = (DType, DType)>,
    most: usize,
) -> impl Strategy<Value = Copying> {
    let lengths =
        prop::collection::vec(select(&[1usize, 2, 2, 3, 3, 4, 5, 8, 16, 19, 64, 67, 131]), 0..=8);
    let shape = lengths.prop_map(move |mut shape| {
        while shape.iter().product::<usize>() > most {
            *shape.iter_mut().max().unwrap() /= 2;
        }
        shape
    });
    let options = (select(&[Rounding::Nearest, Rounding::TowardZero]), any::<bool>());
    (types, shape, options).prop_flat_map(|((from, to), shape, (rounding, saturate))| {
        (Layout::any(shape.len()), Layout::any(shape.len())).prop_map(
            move |(source, destination)| Copying {
                from,
                to,
                shape: shape.clone(),
                source,
                destination,
                rounding,
                saturate,
            },
        )
    })
}

fn one_type() -> impl Strategy<Value = (DType, DType)> {
    select(&[DType::U8, DType::F16, DType::F32, DType::I64]).prop_map(|dtype| (dtype, dtype))
}

#[test]
fn any_view_copies_to_any_view() {
    let floats = || select(&[DType::F32, DType::F16, DType::Bf16]);
    let types =
        prop_oneof![one_type(), (floats(), floats()), (select(DType::ALL), select(DType::ALL))];
    for_all(500, problem(types, 20_000), |stream, copy| {
        _ = copy.run(stream, Tiling::new()).unwrap()
    });
}

/// Not only the instance that the planner prefers.
#[test]
fn every_instance_that_accepts_a_problem_gets_it_right() {
    for_all(100, problem(one_type(), 12_000), |stream, copy| {
        let bits = format!("b{}", 8 * copy.from.bytes());
        let own = instances()
            .iter()
            .filter(|one| one.kernel().starts_with("copy") && one.types()[0] == bits);
        for instance in own {
            let outcome = copy.run(stream, Tiling::of(instance));
            assert!(
                matches!(outcome, Ok(_) | Err(Error::TilingDoesNotApply { .. })),
                "{outcome:?}"
            );
        }
    });
}

#[test]
fn the_planner_picks_the_kernel_that_suits_the_problem() {
    let kernel = |dtype, shape: &[usize], strides: &[isize], alignment| {
        let destination = TensorDesc::new(dtype, shape).unwrap();
        let source = destination.clone().with_strides(strides).unwrap().with_alignment(alignment);
        CopyOp::new().plan(&device(), &source, &destination).unwrap().instance().kernel()
    };
    assert_eq!(kernel(DType::F16, &[999, 1001], &[1001, 1], 256), "copy_vector");
    assert_eq!(kernel(DType::F16, &[999, 1001], &[1001, 1], 2), "copy_gather");
    assert_eq!(kernel(DType::F32, &[1024, 2048], &[1, 1024], 256), "copy_transpose");
    assert_eq!(kernel(DType::F32, &[1023, 2049], &[1, 1023], 256), "copy_skewed");
    assert_eq!(kernel(DType::F32, &[3, 40_000], &[1, 3], 256), "copy_split");
    assert_eq!(kernel(DType::F32, &[40_000, 2], &[1, 40_000], 256), "copy_join");
    assert_eq!(kernel(DType::F32, &[301, 301, 5, 7], &[35, 10_535, 1, 5], 256), "copy_gather");
    assert_eq!(kernel(DType::F32, &[301, 301, 5, 7], &[5, 1505, 1, 453_005], 256), "copy_box");
}

#[test]
fn a_transposed_source_fills_a_pitched_destination() {
    let stream = stream();
    let source = counting(&stream, 4).strided([2, 2], [1, 2], 0).unwrap();
    let five = stream.zeros::<f32>([5]).unwrap();
    stream.copy(&source, &mut five.strided([2, 2], [3, 1], 0).unwrap()).unwrap();
    assert_eq!(download::<f32>(&stream, &five), [1.0, 3.0, 0.0, 2.0, 4.0]);
}

#[test]
fn a_negative_stride_reverses() {
    let stream = stream();
    let source = upload(&stream, &[4], &[0, 1, 2, 3]).strided([4], [-1], 3).unwrap();
    let mut reversed = stream.zeros::<i32>([4]).unwrap();
    stream.copy(&source, &mut reversed).unwrap();
    assert_eq!(download::<i32>(&stream, &reversed), [3, 2, 1, 0]);
}

#[test]
fn packed_does_not_mean_aligned() {
    let stream = stream();
    let values: Vec<_> = (0..1025).map(bf16::from_bits).collect();
    let source = upload(&stream, &[1025], &values).slice(0, 1..1025).unwrap();
    let mut aligned = stream.zeros::<bf16>([1024]).unwrap();
    stream.copy(&source, &mut aligned).unwrap();
    assert_eq!(download::<bf16>(&stream, &aligned), values[1..]);

    let shifted = stream.zeros::<bf16>([1025]).unwrap();
    stream.copy(&aligned, &mut shifted.slice(0, 1..1025).unwrap()).unwrap();
    assert_eq!(download::<bf16>(&stream, &shifted), values);
}

#[test]
fn the_stride_of_an_axis_of_length_1_never_matters() {
    let stream = stream();
    let (source, zeros) = (counting(&stream, 8), stream.zeros::<f32>([2, 1, 4]).unwrap());
    let plan = CopyOp::new().plan(stream.device(), zeros.desc(), zeros.desc()).unwrap();
    for stride in [0, 3, isize::MIN, isize::MAX] {
        let odd = |tensor: &tilekit::Tensor| tensor.strided([2, 1, 4], [4, stride, 1], 0).unwrap();
        let destination = stream.zeros::<f32>([8]).unwrap();
        plan.run(&stream, &odd(&source), &mut odd(&destination).flip(1).unwrap()).unwrap();
        assert_eq!(download::<f32>(&stream, &destination), download::<f32>(&stream, &source));
    }
}

#[test]
fn axes_that_do_not_nest_are_never_merged() {
    let stream = stream();
    let mut destination = stream.zeros::<f32>([2, 3]).unwrap();
    for (strides, expected) in
        [([2, 1], [1u8, 2, 3, 3, 4, 5]), ([4, 1], [1, 2, 3, 5, 6, 7]), ([3, 2], [1, 3, 5, 4, 6, 8])]
    {
        stream
            .copy(&counting(&stream, 8).strided([2, 3], strides, 0).unwrap(), &mut destination)
            .unwrap();
        assert_eq!(download::<f32>(&stream, &destination), expected.map(f32::from));
    }
}

#[test]
fn stride_0_broadcasts_on_any_axis_with_any_instance() {
    let stream = stream();
    let source = counting(&stream, 40 * 36);
    for strides in [[0, 36, 1], [36, 0, 1], [1, 36, 0], [0, 1, 36], [0, 0, 0]] {
        let view = source.strided([36, 36, 36], strides, 0).unwrap();
        let element = |i: isize| {
            (1 + i / 1296 * strides[0] + i / 36 % 36 * strides[1] + i % 36 * strides[2]) as f32
        };
        let expected: Vec<_> = (0..36 * 36 * 36).map(element).collect();
        let plan = |instance| {
            let dense = TensorDesc::new(DType::F32, view.shape()).unwrap();
            CopyOp::new()
                .tiling(Tiling::of(instance))
                .plan(stream.device(), view.desc(), &dense)
                .ok()
        };
        let plans: Vec<_> = instances().iter().filter_map(plan).collect();
        assert!(plans.len() > 3);
        for plan in plans {
            let mut destination = stream.zeros::<f32>(view.shape()).unwrap();
            plan.run(&stream, &view, &mut destination).unwrap();
            assert!(download::<f32>(&stream, &destination) == expected, "{plan:?}");
        }
    }
}

#[test]
fn rank_0_and_empty_views_succeed() {
    let stream = stream();
    for shape in [&[][..], &[0], &[3, 0, 5]] {
        let mut copy = Copying::new(DType::F32, DType::Bf16, shape, &[]);
        copy.run(&stream, Tiling::new()).unwrap();
        copy.source.flipped = vec![true; shape.len()];
        copy.run(&stream, Tiling::new()).unwrap();
    }
    let nothing = stream.zeros::<f32>([0, 4]).unwrap();
    stream.copy(&nothing.flip(0).unwrap(), &mut nothing.clone()).unwrap();
}

#[test]
fn long_thin_transposes_fit_the_grid() {
    for shape in [[2_097_121, 2], [2, 2_097_121]] {
        Copying::new(DType::F32, DType::F32, &shape, &[1, 0])
            .run(&stream(), Tiling::new())
            .unwrap();
    }
}

#[test]
fn slices_concatenate_into_one_buffer() {
    let stream = stream();
    let joined = stream.zeros::<f64>([2, 5]).unwrap();
    for part in [0..2, 2..5] {
        let source = counting(&stream, 2 * part.len()).reshape([2, part.len()]).unwrap();
        stream.copy(&source, &mut joined.slice(1, part).unwrap()).unwrap();
    }
    assert_eq!(
        download::<f64>(&stream, &joined),
        [1.0, 2.0, 1.0, 2.0, 3.0, 3.0, 4.0, 4.0, 5.0, 6.0]
    );
}
