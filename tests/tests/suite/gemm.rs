//! What GEMM computes.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::ndarray::{Array2, array};
use tilekit::{DType, Epilogue, Error, Gemm, Graph, Instance, Precision, Stream, instances};

use crate::support::padded::Layout;
use crate::support::products::{Product, asking_for};
use crate::support::{
    counting, download, download_bits, encode, for_all_on, hash, on_gpu, stream,
    streams_with_hopper, upload, upload_bits,
};

const TYPES: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::Bf16];

fn any_product() -> impl Strategy<Value = Product> {
    let side = || prop_oneof![0..4usize, 4..80usize, select(&[8, 16, 64, 72, 136][..])];
    // For each batch axis: its length, and whether A and B have it.
    let batch = prop::collection::vec((1..4usize, any::<[bool; 2]>()), 0..=3);
    let shapes = ([side(), side(), side()], batch).prop_map(|([m, n, k], batch)| {
        let own = |which: usize| batch.iter().map(move |(n, has)| if has[which] { *n } else { 1 });
        let all = batch.iter().map(|axis| axis.0);
        [
            own(0).chain([m, k]).collect(),
            own(1).chain([k, n]).collect(),
            all.chain([m, n]).collect(),
        ]
    });
    let scalar = || select(&[1.0, 0.0, 2.0, -0.5][..]);
    let laid_out = shapes.prop_flat_map(|shapes: [Vec<usize>; 3]| {
        let layout = Layout::any(shapes[2].len());
        (Just(shapes), [layout.clone(), layout.clone(), layout])
    });
    (select(&TYPES[..]), laid_out, [scalar(), scalar()], [0..5usize, 0..5usize], any::<[bool; 5]>())
        .prop_map(|(dtype, (shapes, layouts), [alpha, beta], addends, flags)| {
            let [relu, is_exact, widens, has_wide_addends, is_gated] = flags;
            let is_gated = is_gated && is_exact;
            let (c, &[m, n]) = (&shapes[2], shapes[2].last_chunk().unwrap());
            let addends = addends.map(|kind| [vec![n], vec![m, 1], c.clone()].get(kind).cloned());
            let tolerance = (!is_exact).then_some(match dtype {
                DType::F64 => 1e-14,
                DType::F32 => 1e-6,
                _ => 4e-6,
            });
            let result = if widens && dtype.bytes() == 2 { DType::F32 } else { dtype };
            Product {
                dtype,
                result,
                shapes,
                layouts,
                alpha,
                beta,
                addends,
                has_wide_addends,
                relu,
                is_gated,
                tolerance,
            }
        })
}

/// Calls `test` with each instance that multiplies `dtype` there, and lets some refuse.
pub fn each_instance(stream: &Stream, dtype: DType, test: impl Fn(Gemm) -> tilekit::Result<()>) {
    let serves = |instance: &&Instance| {
        instance.kernel().starts_with("gemm")
            && instance.types()[0] == dtype.name()
            && instance.is_built_for(stream.device().arch())
    };
    let outcomes = instances().iter().filter(serves).map(|one| test(asking_for(one)));
    let ran = outcomes.filter(|outcome| !matches!(outcome, Err(Error::TilingDoesNotApply { .. })));
    assert!(ran.map(Result::unwrap).count() >= 2);
}

#[test]
fn any_views_batches_and_epilogue_give_the_product() {
    for_all_on(
        streams_with_hopper(),
        96,
        (any_product(), 0..4usize),
        |stream, (product, splits)| {
            product.run(stream, &Gemm::new().workspace(1 << 24).splits(splits)).unwrap();
        },
    );
}

#[test]
fn every_instance_takes_a_batch_and_the_whole_epilogue() {
    for (stream, dtype) in streams_with_hopper().iter().flat_map(|s| TYPES.map(|dtype| (s, dtype)))
    {
        let mut product =
            Product { alpha: 2.0, beta: -1.0, relu: true, ..Product::new(dtype, [0; 3]) };
        product.shapes = [vec![2, 1, 24, 80], vec![2, 80, 40], vec![2, 2, 24, 40]];
        product.addends = [Some(vec![40]), Some(vec![2, 2, 24, 40])];
        each_instance(stream, dtype, |op| product.run(stream, &op.workspace(1 << 20)).map(drop));
        if dtype.bytes() == 2 {
            let gated = Product { has_wide_addends: true, is_gated: true, ..product.clone() };
            each_instance(stream, dtype, |op| gated.run(stream, &op).map(drop));
            product.result = DType::F32;
            each_instance(stream, dtype, |op| {
                product.run(stream, &op.splits(2).workspace(1 << 20)).map(drop)
            });
            each_instance(stream, dtype, |op| product.run(stream, &op).map(drop));
        }
    }
}

#[test]
fn batch_axes_that_merge_count_as_one() {
    let mut product = Product::new(DType::F32, [0; 3]);
    product.shapes =
        [vec![2, 3, 1, 1, 2, 2, 5, 7], vec![2, 2, 2, 2, 7, 3], vec![2, 3, 2, 2, 2, 2, 5, 3]];
    product.addends[0] = Some(vec![2, 2, 1, 3]);
    product.run(&stream(), &Gemm::new()).unwrap();
}

/// The views are packed, so the poison that surrounds them is NaN just past each operand.
#[test]
fn no_stage_too_many_is_read() {
    let streams = streams_with_hopper();
    let k_tiles =
        [8, 16, 32, 64].map(|k_tile| (DType::F32, k_tile)).into_iter().chain([(DType::Bf16, 64)]);
    let streams = streams.iter().filter(|stream| stream.device().arch().lanes() == 32);
    for (stream, (dtype, k_tile)) in
        streams.flat_map(|s| k_tiles.clone().map(move |k_tile| (s, k_tile)))
    {
        for (stages, transposed) in [(1, false), (3, true), (5, false)] {
            let product = Product::new(dtype, [16, 8, stages * k_tile]).ordered([
                transposed,
                !transposed,
                false,
            ]);
            each_instance(stream, dtype, |op| product.run(stream, &op).map(drop));
        }
    }
}

/// Only such views are both aligned for TMA and ragged within a vector.
#[test]
fn odd_lengths_in_aligned_lines_keep_their_gaps() {
    for stream in streams_with_hopper().iter().filter(|one| one.device().arch().lanes() == 32) {
        for transposed in [false, true] {
            let mut product =
                Product::new(DType::Bf16, [19, 75, 67]).ordered([transposed, transposed, false]);
            for (layout, transposed) in
                product.layouts.iter_mut().zip([transposed, transposed, false])
            {
                layout.gaps = if transposed { vec![0, 5] } else { vec![5, 0] };
            }
            each_instance(stream, DType::Bf16, |op| product.run(stream, &op).map(drop));
            assert_eq!(
                product.run(stream, &Gemm::new().tiling("tile=64x128".parse().unwrap())).is_ok(),
                stream.device().arch() == tilekit::Arch::Sm90a
            );
        }
    }
}

#[test]
fn with_alpha_or_k_zero_only_beta_times_c_is_left() {
    for (stream, dtype) in streams_with_hopper().iter().flat_map(|s| TYPES.map(|dtype| (s, dtype)))
    {
        let filled = |shape: [usize; 2], value| {
            let bits = vec![encode(dtype, value); shape[0] * shape[1]];
            upload_bits(stream, dtype, &bits).reshape(shape).unwrap()
        };
        for (k, alpha) in [(136, 0.0), (0, 1.0), (0, f64::INFINITY)] {
            let (a, b) = (filled([8, k], f64::NAN), filled([k, 16], f64::INFINITY));
            each_instance(stream, dtype, |op| {
                let mut c = filled([8, 16], 4.0);
                op.splits(2).run(
                    stream,
                    &a,
                    &b,
                    &mut c,
                    &Epilogue::new().alpha(alpha).beta(0.5),
                )?;
                assert_eq!(download_bits(stream, &c), [encode(dtype, 2.0); 128]);
                Ok(())
            });
        }
    }
}

#[test]
fn nan_and_infinity_reach_only_their_own_entries_even_through_relu() {
    let stream = stream();
    let a = stream.upload(&array![[f32::NAN, 1.], [f32::INFINITY, 1.], [1e-40, 0.]]).unwrap();
    let b = stream.upload(&array![[1f32, -1.], [1., 1.]]).unwrap();
    each_instance(&stream, DType::F32, |op| {
        let (op, mut c) = (op.precision(Precision::Full), stream.zeros::<f32>([3, 2])?);
        op.run(&stream, &a, &b, &mut c, &Epilogue::new().relu(true))?;
        let c = download::<f32>(&stream, &c);
        assert!(
            c[0].is_nan() && c[1].is_nan() && c[2..] == [f32::INFINITY, 0., 1e-40, 0.],
            "{c:?}"
        );
        Ok(())
    });
}

#[test]
fn a_long_depth_is_split_within_the_workspace_and_repeats_its_bits() {
    let (stream, k) = (stream(), 6000);
    let values = |salt| (0..8 * k).map(|i| hash(2 * i + salt) as i32 as f32).collect::<Vec<_>>();
    let (a, b) = (upload(&stream, &[8, k], &values(0)), upload(&stream, &[k, 8], &values(1)));
    let mut c = stream.zeros::<f32>([8, 8]).unwrap();
    let needs = |bytes| {
        let plan = Gemm::new().workspace(bytes).plan(stream.device(), a.desc(), b.desc(), c.desc());
        plan.unwrap().workspace_bytes()
    };
    assert_eq!([needs(0), needs(511), needs(800)], [0, 0, 768]);

    let mut runs = (0..if on_gpu() { 1000 } else { 2 }).map(|_| {
        stream.gemm(&a, &b, &mut c, &Epilogue::new()).unwrap();
        download_bits(&stream, &c)
    });
    let first = runs.next().unwrap();
    assert!(runs.all(|bits| bits == first));
}

#[test]
fn every_instance_repeats_its_bits() {
    let (size, launches) = if on_gpu() { ([72, 136, 520], 1000) } else { ([8, 16, 136], 2) };
    for (stream, dtype) in streams_with_hopper().iter().flat_map(|s| TYPES.map(|dtype| (s, dtype)))
    {
        let random = |rows: usize| {
            let value = |i| encode(dtype, hash(i + rows) as i64 as f64 / 2f64.powi(63));
            let bits: Vec<_> = (0..rows * size[2]).map(value).collect();
            upload_bits(stream, dtype, &bits).reshape([rows, size[2]]).unwrap()
        };
        let (a, b) = (random(size[0]), random(size[1]).permute([1, 0]).unwrap());
        let all = stream.zeros_of(dtype, [launches, size[0], size[1]]).unwrap();
        each_instance(stream, dtype, |op| {
            for launch in 0..launches {
                let mut c = all.slice(0, launch..launch + 1)?;
                op.run(stream, &a, &b, &mut c, &Epilogue::new())?;
            }
            let bytes = stream.download_bytes(&all)?;
            let length = bytes.len() / launches;
            assert!(bytes[length..] == bytes[..bytes.len() - length], "{op:?}");
            Ok(())
        });
    }
}

#[test]
fn a_chain_of_split_products_replays_from_a_graph() {
    let (stream, n) = (stream(), 192);
    let shift = Array2::from_shape_fn([n, n], |(i, j)| f32::from((i + 1) % n == j));
    let shift = stream.upload(&shift).unwrap();
    let mut x = counting(&stream, 4 * n).reshape([4, n]).unwrap();
    let mut y = stream.zeros::<f32>([4, n]).unwrap();
    let graph = Graph::record(stream.device(), |stream| {
        Gemm::new().splits(3).run(stream, &x, &shift, &mut y, &Epilogue::new())?;
        Gemm::new().splits(1).run(stream, &y, &shift, &mut x, &Epilogue::new())
    });
    let graph = graph.unwrap();
    (0..5).for_each(|_| graph.run(&stream).unwrap());
    let expected = (0..4 * n).map(|i| (i / n * n + (i + n - 10) % n + 1) as f32);
    assert_eq!(download::<f32>(&stream, &x), expected.collect::<Vec<_>>());
}

#[test]
fn the_shape_of_a_product_decides_its_kernel() {
    let device = stream().device().clone();
    let kernel = |shapes: [&[usize]; 3]| {
        let [a, b, c] = shapes.map(|shape| tilekit::TensorDesc::new(DType::F32, shape).unwrap());
        Gemm::new().workspace(1 << 25).plan(&device, &a, &b, &c).unwrap().instance()
    };
    assert_eq!(kernel([&[4000, 4000], &[4000, 1], &[4000, 1]]).kernel(), "gemm_vector");
    assert_eq!(kernel([&[4000, 1], &[1, 4000], &[4000, 4000]]).kernel(), "gemm_outer");
    assert_eq!(kernel([&[50000, 8, 8], &[50000, 8, 8], &[50000, 8, 8]]).kernel(), "gemm_tiny");
    // A batch of single rows times one matrix is one product of many rows.
    let whole = kernel([&[2048, 512], &[512, 2048], &[2048, 2048]]);
    assert_eq!(kernel([&[2048, 1, 512], &[512, 2048], &[2048, 1, 2048]]).name(), whole.name());
    let wide = kernel([&[1 << 20, 1 << 12], &[1 << 12, 64], &[1 << 20, 64]]);
    assert!(wide.name().ends_with("_i64"), "{wide}");
}
