//! Making views, and refusing those that overlap.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::ndarray::{Dimension, arr2, indices};
use tilekit::{DType, Error, TensorDesc};

use crate::support::{counting, download, for_all, refused, stream};

#[test]
fn views_compose() {
    let stream = stream();
    let matrix = counting(&stream, 12).reshape([3, 4]).unwrap();
    let view = matrix.slice(1, 1..3).unwrap().flip(0).unwrap().permute([1, 0]).unwrap();
    assert_eq!(download::<f32>(&stream, &view), [10.0, 6.0, 2.0, 11.0, 7.0, 3.0]);
    let repeated = matrix.slice(1, 3..4).unwrap().broadcast([2, 3, 2]).unwrap();
    assert_eq!(download::<f32>(&stream, &repeated), [4.0, 4.0, 8.0, 8.0, 12.0, 12.0].repeat(2));
    assert_eq!(view.desc().alignment(), 4);
}

#[test]
fn the_heads_of_a_fused_qkv_slice_are_a_view() {
    let stream = stream();
    let keys = counting(&stream, 24).reshape([2, 12]).unwrap().slice(1, 4..8).unwrap();
    let heads = keys.reshape([2, 2, 2]).unwrap();
    assert_eq!((heads.desc().strides(), heads.offset()), (&[12, 2, 1][..], 4));
    assert_eq!(download::<f32>(&stream, &heads), [5.0, 6.0, 7.0, 8.0, 17.0, 18.0, 19.0, 20.0]);
}

#[test]
fn a_reshape_is_refused_only_if_no_strides_give_it() {
    let lengths = || prop::collection::vec(1..=4usize, 4);
    let strides = prop::collection::vec(select(&[0isize, 1, 2, 3, 4, 6, 8, 12, -1, -2, -4]), 4);
    let case = (lengths(), strides, Just(vec![0, 1, 2, 3]).prop_shuffle(), 0..4usize);
    for_all(1000, case, |stream, (shape, strides, order, merged)| {
        let view = counting(stream, 256).strided(&shape, strides, 64).unwrap();
        let mut new: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
        new = [&[new[..merged].iter().product()], &new[merged..]].concat();
        // Each element is its own offset, so the first step along an axis gives its stride.
        let elements = download::<f32>(stream, &view);
        let stride = |axis: usize| {
            let step = new[axis + 1..].iter().product::<usize>();
            if new[axis] > 1 { elements[step] - elements[0] } else { 0.0 }
        };
        let is_view = indices(new.clone()).into_iter().zip(&elements).all(|(index, &element)| {
            let steps =
                index.slice().iter().enumerate().map(|(axis, &at)| at as f32 * stride(axis));
            element == elements[0] + steps.sum::<f32>()
        });
        let reshaped = view.reshape(&new).ok().map(|view| download::<f32>(stream, &view));
        assert_eq!(reshaped, is_view.then_some(elements));
    });
}

#[test]
fn any_host_array_uploads() {
    let stream = stream();
    let array = arr2(&[[1i16, 2, 3], [4, 5, 6]]);
    assert_eq!(
        stream.download::<i16>(&stream.upload(array.t()).unwrap()).unwrap(),
        array.t().into_dyn()
    );
}

#[test]
fn a_view_needs_only_the_elements_that_it_reaches() {
    let stream = stream();
    counting(&stream, 8).strided([2, 2], [1, 5], 1).unwrap();
    refused(
        counting(&stream, 7).strided([2, 2], [1, 5], 1),
        "reaches elements 1 to 7, but its buffer has 7",
    );
    refused(counting(&stream, 7).strided([4], [-1], 2), "reaches elements -1 to 2");
    refused(counting(&stream, 7).strided([1], [1], usize::MAX), "its buffer has 7");
}

#[test]
fn bad_views_are_refused() {
    let matrix = stream().zeros::<f32>([3, 4]).unwrap();
    refused(matrix.permute([0, 0]), "the permutation [0, 0]");
    refused(matrix.slice(1, 2..5), "the range [2, 5]");
    refused(matrix.flip(2), "the axis [2]");
    refused(matrix.broadcast([6, 4]), "the broadcast [6, 4]");
    refused(matrix.reshape([5, 2]), "the new shape [5, 2]");
    refused(matrix.permute([1, 0]).unwrap().reshape([12]), "copy the view first");
    refused(matrix.strided([2, 2], [1], 0), "each axis has one stride");
    refused(matrix.strided([3, 3], [isize::MAX, isize::MIN], 0), "too large");
    refused(TensorDesc::new(DType::U8, [1; 9]), "at most 8 axes, but this one has 9");
    refused(TensorDesc::new(DType::U8, [1 << 32, 1 << 32]), "too large");
    refused(TensorDesc::new(DType::U8, [0, usize::MAX, usize::MAX]), "too large");
}

#[test]
fn disjoint_slices_of_one_buffer_are_fine_and_overlapping_ones_are_not() {
    let stream = stream();
    let matrix = counting(&stream, 8).reshape([2, 4]).unwrap();
    let columns = |range| matrix.slice(1, range).unwrap();
    refused(stream.copy(&columns(0..2), &mut columns(1..3)), "overlaps its input");
    refused(stream.copy(&matrix, &mut matrix.clone()), "overlaps its input");
    let mut repeated = stream.zeros::<f32>([4]).unwrap().broadcast([2, 4]).unwrap();
    refused(stream.copy(&matrix, &mut repeated), "overlaps itself");
    stream.copy(&columns(0..2), &mut columns(2..4)).unwrap();
    assert_eq!(download::<f32>(&stream, &matrix), [1.0, 2.0, 1.0, 2.0, 5.0, 6.0, 5.0, 6.0]);
}

#[test]
fn overlap_is_decided_exactly() {
    let view = || (prop::array::uniform3(-9..=9isize), 100..130usize);
    for_all(
        1500,
        (prop::array::uniform3(1..=4usize), view(), view()),
        |stream, (shape, input, output)| {
            let elements = |(strides, offset): ([isize; 3], usize)| -> HashSet<isize> {
                let reach = |index: &[usize]| {
                    index.iter().zip(strides).map(|(&at, step)| at as isize * step).sum::<isize>()
                };
                indices(shape.to_vec())
                    .into_iter()
                    .map(|index| offset as isize + reach(index.slice()))
                    .collect()
            };
            let overlaps = elements(output).len() < shape.iter().product()
                || !elements(output).is_disjoint(&elements(input));
            let buffer = counting(stream, 256);
            let view = |(strides, offset)| buffer.strided(shape, strides, offset).unwrap();
            let before = download::<f32>(stream, &view(input));
            match stream.copy(&view(input), &mut view(output)) {
                Ok(()) => assert!(!overlaps && download::<f32>(stream, &view(output)) == before),
                Err(error) => assert!(
                    overlaps && matches!(error, Error::Overlap { certain: true, .. }),
                    "{error}"
                ),
            }
        },
    );
}
