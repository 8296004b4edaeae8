//! No instance ships without having run on whole and on ragged tiles.

use std::collections::BTreeSet;

use rayon::prelude::*;
use tilekit::{
    Arch, Col2Im, Columns, ConvPass, DType, Error, Im2Col, Instance, Result, Stream, Tensor,
    Tiling, Window, instances,
};

use crate::support::command::Folder;
use crate::support::layers::Layer;
use crate::support::padded::Layout;
use crate::support::problems::{Copying, Windowed};
use crate::support::products::{Product, asking_for, precision};
use crate::support::{hash, on_gpu, streams_as, upload};

/// A source and a destination type that `instance` serves.
fn types(instance: &Instance) -> [DType; 2] {
    let named = |name: &str| {
        let serves =
            |dtype: &&DType| dtype.name() == name || format!("b{}", 8 * dtype.bytes()) == name;
        DType::ALL.iter().find(serves).copied()
    };
    let names = instance.types();
    [named(names[0]).unwrap_or(DType::I16), named(names[names.len() - 1]).unwrap_or(DType::F64)]
}

fn windowed(dtype: DType, ragged: bool) -> [Windowed; 2] {
    let first = match ragged {
        false => Windowed::new(dtype, &[1, 32, 32, 16], Window::new([2, 2]).pad([1]).pad_end([0])),
        true => {
            Windowed::new(dtype, &[3, 7, 9, 12], Window::new([5, 3]).stride([2, 1]).pad([2, 1]))
        }
    };
    let image: &[_] = if ragged { &[3, 48, 5, 7] } else { &[16, 16, 4, 8] };
    let mut last = Windowed::new(dtype, image, Window::new([3]).pad([1]).columns(Columns::Be));
    last.image_layout = Layout::ordered(&[0, 2, 3, 1]);
    [first, last]
}

fn copies([from, to]: [DType; 2], ragged: bool) -> Vec<Copying> {
    let (long, side) = if ragged { (48 * 53, 144) } else { (8192, 128) };
    let mut copies =
        vec![Copying::new(from, to, &[long], &[]), Copying::new(from, to, &[side, side], &[1, 0])];
    for channels in 2..=4 {
        copies.push(Copying::new(from, to, &[channels, long], &[1, 0]));
        copies.push(Copying::new(from, to, &[long, channels], &[1, 0]));
    }
    if ragged {
        copies.push(Copying::new(from, to, &[5003], &[]));
        copies.push(Copying::new(from, to, &[131, 139], &[1, 0]));
        copies.push(Copying::new(from, to, &[7, 11, 3, 37], &[1, 0, 2, 3]));
        copies.push(Copying::new(from, to, &[19, 23, 5, 3], &[1, 0, 3, 2]));
    }
    copies
}

/// Small integers, so each result is exact. Ragged sizes are odd, or else in whole vectors.
fn products(instance: &Instance, dtype: DType, ragged: bool) -> Vec<Product> {
    let sizes: &[_] = match (instance.kernel(), ragged) {
        // These have a block for each column, or work for each term.
        ("gemm_vector", false) => &[[128, 2, 1024]],
        ("gemm_vector", true) => &[[131, 3, 43], [136, 2, 264]],
        ("gemm_tiny", false) => &[[16, 32, 16]],
        ("gemm_tiny", true) => &[[19, 13, 7]],
        ("gemm_outer", false) => &[[32, 256, 2]],
        ("gemm_outer", true) => &[[19, 131, 3]],
        (_, false) => &[[128, 256, 128]],
        (_, true) => &[[131, 35, 43], [136, 40, 72]],
    };
    let is_gated = instance.kernel() == "gemm_gated";
    let orders =
        [[false, false, false], [false, true, false], [true, false, true], [true, true, true]];
    let all = sizes.iter().flat_map(|&size| {
        orders.map(|order| Product { is_gated, ..Product::new(dtype, size).ordered(order) })
    });
    let all = all.skip(usize::from(!ragged)).take(if ragged { 8 } else { 2 });
    all.enumerate().map(|(nth, one)| if ragged && nth % 3 > 0 { fused(one) } else { one }).collect()
}

/// With beta, a bias, a residual and ReLU.
fn fused(product: Product) -> Product {
    let shape = product.shapes[2].clone();
    Product { beta: -2.0, addends: [Some(vec![shape[1]]), Some(shape)], relu: true, ..product }
}

/// Small integers again, in each pass and layout. Ragged sizes are odd, or else in whole vectors.
fn layers(instance: &Instance, ragged: bool) -> Vec<Layer> {
    let same = |filter: usize| Window::new([filter]).pad([filter / 2]);
    let is_direct = ["conv_direct", "conv_ragged"].contains(&instance.kernel());
    let layers = match (if is_direct { "conv_direct" } else { instance.kernel() }, ragged) {
        ("conv_1d", false) => vec![Layer::new(Window::new([8]), &[2, 4, 71], 4, 4)],
        ("conv_1d", true) => vec![Layer::new(same(11).pad_end([2]), &[3, 5, 37], 10, 5)],
        ("conv_grouped", false) => {
            let layer = |stride| Layer::new(same(3).stride([stride]), &[2, 32, 8, 8], 32, 2);
            vec![layer(1), layer(2)]
        }
        ("conv_grouped", true) => {
            let layer = |stride| Layer::new(same(3).stride([stride]), &[3, 20, 9, 5], 20, 5);
            vec![layer(1), layer(2)]
        }
        ("conv_direct", false) => vec![
            Layer::new(same(3), &[2, 8, 8, 8], 32, 8),
            Layer::new(same(3), &[2, 8, 8, 8], 8, 8),
            Layer::new(same(3).stride([2]), &[1, 8, 8, 8], 8, 8),
            Layer::new(same(5), &[1, 8, 4, 28], 8, 8),
            Layer::new(same(7), &[1, 8, 7, 28], 8, 8),
        ],
        ("conv_direct", true) => vec![
            Layer::new(same(3), &[3, 6, 5, 7], 10, 2),
            Layer::new(same(3), &[3, 24, 5, 12], 24, 24),
            Layer::new(same(3).stride([2]), &[3, 8, 9, 5], 8, 8),
            Layer::new(same(5), &[2, 8, 5, 12], 8, 8),
            Layer::new(same(7), &[2, 8, 9, 12], 8, 8),
        ],
        (_, false) => vec![Layer::new(Window::new([1, 2]).pad_end([0, 1]), &[2, 64, 8, 8], 128, 1)],
        (_, true) => vec![
            Layer::new(same(3).stride([2, 1]), &[3, 5, 9, 11], 7, 1),
            Layer::new(same(3).stride([1, 2]), &[3, 16, 7, 13], 48, 2),
            Layer::new(same(3), &[2, 32, 3, 5], 24, 1),
        ],
    };
    let passes = [ConvPass::Forward, ConvPass::Data, ConvPass::Weights];
    let count = if ragged || is_direct { 3 } else { 1 };
    let all = layers.into_iter().flat_map(|layer| [layer.clone().channels_last(), layer]);
    all.flat_map(|layer| passes[..count].iter().map(move |&pass| layer.clone().pass(pass)))
        .collect()
}

/// An im2col that converts gives what one after a converting copy does.
fn unfolds_converted(
    stream: &Stream,
    [from, to]: [DType; 2],
    tiling: Tiling,
    ragged: bool,
) -> Result<()> {
    let shape = if ragged { [3, 24, 5, 7] } else { [1, 64, 16, 16] };
    let converted = |tensor: &Tensor, dtype| {
        let mut result = stream.zeros_of(dtype, shape)?;
        stream.copy(tensor, &mut result).map(|()| result)
    };
    let numbers: Vec<_> =
        (0..shape.iter().product()).map(|i| (hash(i) % 4001) as f32 / 17.0).collect();
    let image = converted(&upload(stream, &shape, &numbers), from)?;
    for order in [Columns::Be, Columns::Neb] {
        let window = Window::new([3, 3]).pad([1]).columns(order);
        let unfolded = |image: &Tensor, tiling| {
            let mut columns = stream.zeros_of(to, window.columns_shape(shape)?)?;
            Im2Col::new(window.clone()).tiling(tiling).run(stream, image, &mut columns)?;
            stream.download_bytes(&columns)
        };
        match unfolded(&image, tiling.clone()) {
            Err(Error::TilingDoesNotApply { .. }) if order == Columns::Neb => {}
            fused => {
                assert!(fused? == unfolded(&converted(&image, to)?, Tiling::new())?, "{tiling}")
            }
        }
    }
    Ok(())
}

fn outcomes(stream: &Stream, instance: &Instance, ragged: bool) -> Vec<Result<()>> {
    let (types, tiling) = (types(instance), || Tiling::of(instance));
    let fold = |problem: &Windowed| {
        problem.col2im(stream, Col2Im::new(problem.window.clone()).tiling(tiling()), ragged)
    };
    match instance.kernel().split('_').next() {
        Some("col2im") => windowed(types[0], ragged).iter().map(fold).collect(),
        Some("im2col") if types[0] != types[1] => {
            vec![unfolds_converted(stream, types, tiling(), ragged)]
        }
        Some("im2col") => windowed(types[0], ragged)
            .iter()
            .map(|problem| problem.im2col(stream, tiling()))
            .collect(),
        Some("gemm") => {
            let op = asking_for(instance).workspace(1 << 22);
            products(instance, types[0], ragged)
                .iter()
                .map(|product| product.run(stream, &op).map(drop))
                .collect()
        }
        Some("conv") => {
            let run = |layer: &Layer| {
                let op = layer.op().tiling(tiling()).precision(precision(instance));
                let product = layer.product(types[0]);
                let product = if ragged { fused(product) } else { product };
                product.run(stream, &op.workspace(1 << 22)).map(drop)
            };
            layers(instance, ragged).iter().map(run).collect()
        }
        _ => {
            copies(types, ragged).iter().map(|copy| copy.run(stream, tiling()).map(drop)).collect()
        }
    }
}

fn walk(operation: &str) {
    let streams = streams_as(Arch::ALL);
    let own = instances().par_iter().filter(|instance| instance.kernel().starts_with(operation));
    own.for_each(|instance| {
        let mut able: Vec<_> =
            streams.iter().filter(|stream| instance.is_built_for(stream.device().arch())).collect();
        // The emulator runs one source for every architecture, so only the wave size tells.
        if !on_gpu() {
            able.sort_by_key(|stream| stream.device().arch().lanes());
            able.dedup_by_key(|stream| stream.device().arch().lanes());
        }
        for stream in able {
            for ragged in [false, true] {
                let mut outcomes = outcomes(stream, instance, ragged);
                outcomes
                    .retain(|outcome| !matches!(outcome, Err(Error::TilingDoesNotApply { .. })));
                assert!(!outcomes.is_empty(), "no problem suits {instance}, ragged: {ragged}");
                outcomes.into_iter().for_each(|outcome| outcome.unwrap());
            }
        }
    });
}

#[test]
fn every_col2im_instance_runs() {
    walk("col2im");
}

#[test]
fn every_im2col_instance_runs() {
    walk("im2col");
}

#[test]
fn every_copy_instance_runs() {
    walk("copy");
}

#[test]
fn every_gemm_instance_runs() {
    walk("gemm");
}

#[test]
fn every_conv_instance_runs() {
    walk("conv");
}

/// Each instance must apply to a whole and to a ragged problem, with one launch and with several.
fn rows_cases(instance: &Instance) -> Vec<String> {
    let differs = |name, default| instance.tiling().get(name) != Some(&[default]);
    let is_crossed = differs("cross_vector", 1);
    // A row that is longer than all that an instance keeps in shared memory.
    let long = if differs("kept", 0) { [1, 140_000] } else { [16, 4112] };
    let case = |[rows, columns]: [usize; 2]| {
        let (shape, axis) = if is_crossed { ([columns, rows], 0) } else { ([rows, columns], 1) };
        let shape = format!("--shape {}x{}", shape[0], shape[1]);
        let problem = match instance.kernel() {
            "softmax_rows" => format!("softmax {shape} --axis {axis}"),
            "reduce_rows" if rows == 40 => format!("reduce argmin {shape} --axes {axis}"),
            "reduce_rows" => format!("reduce sum {shape} --axes {axis}"),
            _ if is_crossed => {
                format!("norm group --shape 1x{rows}x{columns} --groups 4 --layout nhwc")
            }
            _ => format!("norm layer {shape} --residual"),
        };
        format!("{problem} --dtype {} --tiling {instance} --repeat 1\n", instance.types()[0])
    };
    [[16, 256], [40, 48], long].map(case).into()
}

#[test]
fn every_softmax_norm_and_reduction_instance_runs() {
    let folder = Folder::new();
    for stream in crate::support::streams() {
        let arch = stream.device().arch();
        let own =
            instances().iter().filter(|it| it.kernel().ends_with("_rows") && it.is_built_for(arch));
        let cases = Vec::from_iter(own.flat_map(rows_cases));
        folder.write("cases.txt", cases.concat());
        let results = folder.run(&format!("run cases.txt --json --arch {arch}")).json();
        assert_eq!(results.len(), cases.len());
    }
}

/// The kernels in which each thread has a tile of its own, and sorting, each with its problems. A whole one has
/// 256 for `N`, and a ragged one 40.
const PROBLEMS: [(&str, &[&str]); 10] = [
    ("map_values", &["map sub --shape 16xN --shape N"]),
    ("rope_pairs", &["rope --shape 1x2xNx16"]),
    ("random_philox", &["random uniform --shape 4xN"]),
    ("pool_windows", &["pool max --image 2x8x3xN --filter 2 --pad-end 1 --layout nhwc"]),
    (
        "resample_pixels",
        &[
            "pad reflect --image 1x16x2xN --pad 0x4",
            "resize nearest --image 1x16x5 --size N --layout nhwc",
        ],
    ),
    (
        "resample_bilinear",
        &[
            "resize bilinear --image 1x16x3x5 --size 2xN",
            "resize bilinear --image 1x16x5 --size N --layout nhwc",
        ],
    ),
    ("index_gather", &["select --shape 9x32 --axis 0 --indices N"]),
    ("index_scatter", &["scatter --shape 9x16 --axis 0 --indices N --add"]),
    ("cumsum_lanes", &["cumsum --shape 16xN --axis 1", "cumsum --shape Nx16 --axis 0"]),
    ("sort_merge", &["sort --shape 16xN"]),
];

#[test]
fn every_elementwise_and_indexing_instance_runs() {
    let folder = Folder::new();
    for (kernel, problems) in PROBLEMS {
        let own = Vec::from_iter(instances().iter().filter(|it| it.kernel() == kernel));
        for (stream, size) in
            crate::support::streams().iter().flat_map(|it| [(it, "256"), (it, "40")])
        {
            let case = |(problem, dtype): (&&str, DType)| {
                let problem = if dtype == DType::U32 {
                    problem.replace("uniform", "bits")
                } else {
                    problem.to_string()
                };
                format!("{} --dtype {dtype} --tiling all --repeat 1\n", problem.replace('N', size))
            };
            let cases = own.iter().flat_map(|it| problems.iter().zip([types(it)[0]; 2]).map(case));
            folder.write("cases.txt", String::from_iter(BTreeSet::from_iter(cases)));
            let results = folder
                .run(&format!("run cases.txt --json --arch {}", stream.device().arch()))
                .json();
            for instance in &own {
                assert!(
                    results.iter().any(|result| result["instance"] == instance.name()),
                    "{instance}"
                );
            }
        }
    }
}

#[test]
fn the_walks_cover_the_catalog_and_each_instance_can_be_asked_for() {
    for instance in instances() {
        assert!(Arch::ALL.iter().any(|&arch| instance.is_built_for(arch)), "{instance}");
        assert!(
            [
                "col2im_",
                "im2col_",
                "copy_",
                "gemm_",
                "conv_",
                "attention_",
                "linear_",
                "quantise_",
                "dequantise_"
            ]
            .iter()
            .any(|op| instance.kernel().starts_with(op))
                || instance.kernel().ends_with("_rows")
                || PROBLEMS.iter().any(|own| own.0 == instance.kernel())
        );
        assert_eq!(instance.name().parse::<Tiling>().unwrap(), Tiling::of(instance));
        assert_eq!(instance.tiling().to_string().parse::<Tiling>().unwrap(), instance.tiling());
    }
}

#[test]
fn every_architecture_has_an_image_of_each_of_its_kernels() {
    for same_kernel in instances().chunk_by(|a, b| a.kernel() == b.kernel()) {
        for &arch in Arch::ALL {
            let Some(instance) = same_kernel.iter().rfind(|one| one.is_built_for(arch)) else {
                continue;
            };
            let (image, name) = (instance.image(arch).unwrap(), instance.name().as_bytes());
            let has = |part: &[u8]| image.windows(part.len()).any(|text| text == part);
            assert!(has(name) && !has(b"#include"), "{instance} for {arch}");
            assert!(instance.registers(arch).is_some_and(|count| (8..=512).contains(&count)));
        }
    }
}
