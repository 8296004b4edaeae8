//! Linear layers with quantised operands, or with groups.

use rayon::prelude::*;
use tilekit::DType::{self, Bf16, F8E4M3, F8E5M2, F16, F32, I8, I32};
use tilekit::ndarray::{Array2, Array3, s};
use tilekit::{
    Arch, BlockFormat, Epilogue, Error, Graph, Instance, Linear, LinearOperands, Result, Stream,
    Tensor, Tiling, instances, reference,
};

use crate::support::blocks::{random_blocks, tensor_of, values_of};
use crate::support::command::{Folder, explain};
use crate::support::{download, hash, stream, streams_as, streams_with_hopper, upload};

/// What an output holds before it is written.
const UNTOUCHED: f64 = 96.0;

fn product(
    stream: &Stream,
    op: &Linear,
    [x, w]: [&Tensor; 2],
    to: DType,
    more: LinearOperands<'_>,
) -> Result<Tensor> {
    let mut y =
        tensor_of(stream, to, &[x.shape()[0], w.shape()[w.shape().len() - 2]], |_| UNTOUCHED);
    op.run(stream, x, w, &mut y, more, &Epilogue::new()).map(|()| y)
}

/// From -2 to 2.
fn small(seed: usize) -> impl Fn(usize) -> f64 {
    move |at| (hash(at + (seed << 32)) % 5) as f64 - 2.0
}

/// Calls `test` with each instance of a linear layer whose weights are one of those `kinds`, on each of its architectures.
fn each_instance(kinds: &[&str], test: impl Fn(&Stream, &Instance, Linear) -> Result<()> + Sync) {
    let is_own =
        |one: &&Instance| one.kernel().starts_with("linear_") && kinds.contains(&one.types()[1]);
    assert!(instances().iter().any(|one| is_own(&one)));
    streams_as(Arch::ALL).par_iter().for_each(|stream| {
        for instance in
            instances().iter().filter(is_own).filter(|one| one.is_built_for(stream.device().arch()))
        {
            let outcome = test(stream, instance, Linear::new().tiling(Tiling::of(instance)));
            outcome.unwrap_or_else(|error| panic!("{instance} on {}: {error}", stream.device()));
        }
    });
}

fn half_of(instance: &Instance) -> DType {
    if instance.reads(F16) { F16 } else { Bf16 }
}

/// Each row of the activations has one 1, so each result is one weight.
#[test]
fn a_weight_is_within_two_roundings_of_the_largest_that_its_sub_block_holds() {
    each_instance(&["q4_0", "q8_0", "q4_k", "q5_k", "q6_k", "any"], |stream, instance, op| {
        let (kind, half) = (instance.types()[1], half_of(instance));
        // 24 rows of Q6_K end at a whole vector, so `linear_blocks` loads them as they lie.
        let (tokens, n, depth) = match instance.tiling().get("tile") {
            Some(tile) => (tile[0], 17, Some(tile[2])),
            None => (instance.tiling().get("tokens").unwrap()[0], 24, None),
        };
        let turn = hash(stream.device().arch() as usize) as usize;
        for &format in BlockFormat::ALL
            .iter()
            .filter(|format| kind == format.name() || (kind == "any" && tokens == 2))
        {
            let past = |depth: usize| depth.next_multiple_of(format.weights()) + format.weights();
            let (m, k) = (tokens + 1, depth.map_or(512, past));
            let (bytes, place) = (random_blocks(format, n * k / format.weights()), |row: usize| {
                if row == 0 { k - 1 } else { (turn % k + 37 * row) % k }
            });
            let x = tensor_of(stream, half, &[m, k], |at| f64::from(at % k == place(at / k)));
            let w = upload(stream, &[n, bytes.len() / n], &bytes);
            let y = values_of(
                stream,
                &product(stream, &op.clone().blocks(format), [&x, &w], F32, LinearOperands::new())?,
            );
            let weights = reference::dequantise(format, &bytes);
            for (index, &found) in y.indexed_iter() {
                let at = index[1] * k + place(index[0]);
                let largest = weights[at / 32 * 32..][..32]
                    .iter()
                    .fold(0f32, |largest, weight| largest.max(weight.abs()));
                let bound = f64::from(largest) * 2f64.powi(if half == F16 { -10 } else { -7 });
                assert!(
                    (found - f64::from(weights[at])).abs() <= bound,
                    "{instance}, {format}: {found} at {index:?}, not {}",
                    weights[at]
                );
            }
        }
        Ok(())
    });
}

/// With small integers, and scales that are powers of two.
#[test]
fn groups_of_elements_and_their_scales_are_exact_and_leave_the_last_rows() {
    each_instance(&["b8", "b16", "f8e4m3", "i8"], |stream, instance, op| {
        let (half, tile) = (half_of(instance), instance.tiling().get("tile").unwrap().to_vec());
        // The types, the scales' rows and columns for the weights, and the output's type.
        let cases = match instance.types()[1] {
            "b16" => vec![(half, None, half)],
            "f8e4m3" => vec![(F8E4M3, Some([2, 2]), half), (F8E4M3, Some([136, 1]), half)],
            "i8" if half == F16 => vec![(I8, None, I32), (I8, Some([1, 1]), F32)],
            "i8" => vec![(I8, Some([136, 1]), half)],
            _ if half == F16 => vec![(F8E4M3, Some([2, 2]), F32), (I8, None, I32)],
            _ => vec![(F8E5M2, Some([1, 1]), F32), (I8, Some([136, 1]), half)],
        };
        for (dtype, of_scales, to) in cases {
            let (sizes, [m, n, k]) = ([1, 0, tile[0] + 17], [tile[0] + 20, 136, 144]);
            let (x, w) = (
                tensor_of(stream, dtype, &[m, k], small(0)),
                tensor_of(stream, dtype, &[3, n, k], small(1)),
            );
            let [down, across] = of_scales.unwrap_or([1, 1]);
            let power =
                |seed| move |at| if of_scales.is_some() { small(seed)(at).exp2() } else { 1.0 };
            let scales = [
                tensor_of(stream, F32, &[m, across], power(2)),
                tensor_of(stream, F32, &[3, down, across], power(3)),
            ];
            let list = upload(stream, &[3], &sizes.map(|size| size as i32));
            let more = LinearOperands::new().groups(&list);
            let more = if of_scales.is_some() { more.scales(&scales[0], &scales[1]) } else { more };
            let y = values_of(stream, &product(stream, &op, [&x, &w], to, more)?);

            let x = Array2::from_shape_fn([m, k], |(i, p)| {
                small(0)(i * k + p) * power(2)(i * across + p / 128 % across)
            });
            let w = Array3::from_shape_fn([3, n, k], |(group, j, p)| {
                let row = if down == n { j } else { j / 128 % down };
                small(1)((group * n + j) * k + p)
                    * power(3)((group * down + row) * across + p / 128 % across)
            });
            let exact = reference::linear(x.view(), w.view(), &sizes)?;
            let rounded =
                exact.mapv(|value| reference::value(to, crate::support::encode(to, value)));
            assert!(
                y.slice(s![..m - 2, ..]) == rounded,
                "{instance} on {}, {dtype}",
                stream.device()
            );
            assert!(y.slice(s![m - 2.., ..]).iter().all(|&value| value == UNTOUCHED), "{instance}");
        }
        Ok(())
    });
}

#[test]
fn a_large_fp8_product_hides_at_most_the_rest_of_its_block() {
    each_instance(&["b8", "f8e4m3"], |stream, instance, op| {
        if half_of(instance) == F16 {
            let row = tensor_of(stream, F8E4M3, &[1, 4096], |at| if at == 0 { 256.0 } else { 1.0 });
            let y = download::<f32>(
                stream,
                &product(stream, &op, [&row, &row], F32, LinearOperands::new())?,
            )[0];
            // Hopper's fp8 sums have no bit for a 1 beside 65,536.
            let allowed =
                if instance.kernel() == "linear_tma" { 69504.0..69631.0 } else { 69631.0..69632.0 };
            assert!(allowed.contains(&y), "{instance} gives {y}");
        }
        Ok(())
    });
}

#[test]
fn sums_of_i8_are_exact_past_the_integers_of_f32() {
    each_instance(&["b8", "i8"], |stream, instance, op| {
        for (k, expected) in [(16, 262144), (2049, 2048 * 16384 + 1)]
            .into_iter()
            .filter(|_| half_of(instance) == F16)
        {
            let row = tensor_of(stream, I8, &[1, k], |at| if at == 2048 { 1.0 } else { -128.0 });
            let y = product(stream, &op, [&row, &row], I32, LinearOperands::new())?;
            assert_eq!(download::<i32>(stream, &y), [expected], "{instance}");
        }
        Ok(())
    });
}

#[test]
fn tiny_scales_give_finite_values() -> Result<()> {
    for stream in &streams_as(Arch::ALL) {
        let x = tensor_of(stream, F8E4M3, &[2, 256], |_| 448.0);
        let scales = tensor_of(stream, F32, &[2, 2], |at| [1e-23, 1e-23, 1e-23, 1.0][at]);
        let of_w = scales.slice(0, 1..2)?;
        let y = product(
            stream,
            &Linear::new(),
            [&x, &x],
            F32,
            LinearOperands::new().scales(&scales, &of_w),
        )?;
        for (found, scale) in download::<f32>(stream, &y).into_iter().zip([1e-23, 1e-23, 1.0, 1.0])
        {
            assert!((found / (scale * 128.0 * 448.0 * 448.0) - 1.0).abs() < 1e-3, "{found}");
        }
    }
    Ok(())
}

/// Group `g` multiplies by `g`, and there are more groups than a wave has lanes.
#[test]
fn one_graph_serves_any_sizes_and_bad_ones_are_reported() -> Result<()> {
    const GROUPS: usize = 70;
    for stream in &streams_as(Arch::ALL) {
        let x = tensor_of(stream, F16, &[4, 8], |at| f64::from(at % 8 == 0));
        let w = tensor_of(stream, F16, &[GROUPS, 1, 8], |at| (at / 8) as f64);
        let (sizes, mut y) = (stream.zeros::<i64>([GROUPS])?, stream.zeros::<f32>([4, 1])?);
        let more = LinearOperands::new().groups(&sizes);
        let graph = Graph::record(stream.device(), |stream| {
            Linear::new().run(stream, &x, &w, &mut y, more, &Epilogue::new())
        })?;
        let cases: [(&[(usize, i64)], _, _); 5] = [
            (&[(0, 1), (2, 1)], [0.0, 2.0, -1.0, -1.0], None),
            (&[], [-1.0; 4], None),
            (&[(31, 1), (32, 1), (69, 2)], [31.0, 32.0, 69.0, 69.0], None),
            (&[(3, -1), (4, 1)], [4.0, -1.0, -1.0, -1.0], Some(-1)),
            (&[(5, 3), (68, 1 << 40)], [5.0, 5.0, 5.0, 68.0], Some(1 << 40)),
        ];
        for (given, expected, bad) in cases {
            let mut all = [0; GROUPS];
            given.iter().for_each(|&(group, size)| all[group] = size);
            stream.copy(&upload(stream, &[GROUPS], &all), &mut sizes.clone())?;
            stream.copy(&upload(stream, &[4, 1], &[-1f32; 4]), &mut y)?;
            graph.run(stream)?;
            match (stream.synchronize(), bad) {
                (Err(Error::BadIndex { index, .. }), Some(bad)) => assert_eq!(index, bad),
                (outcome, _) => assert!(outcome.is_ok() && bad.is_none(), "{outcome:?}"),
            }
            assert_eq!(download::<f32>(stream, &y), expected);
        }
    }
    Ok(())
}

/// A row of these blocks ends within a vector, and the next row's scale is NaN.
#[test]
fn nothing_after_a_row_of_blocks_reaches_its_result() -> Result<()> {
    for stream in &streams_with_hopper() {
        let mut bytes = [0x99u8; 36];
        bytes[..2].copy_from_slice(&[0x00, 0x3c]);
        bytes[18..20].fill(0xff);
        let (x, w) = (tensor_of(stream, F32, &[1, 32], |_| 1.0), upload(stream, &[2, 18], &bytes));
        let y = product(
            stream,
            &Linear::new().blocks(BlockFormat::Q4_0),
            [&x, &w],
            F32,
            LinearOperands::new(),
        )?;
        assert_eq!(format!("{:?}", download::<f32>(stream, &y)), "[32.0, NaN]");
    }
    Ok(())
}

#[test]
fn with_alpha_0_the_operands_and_their_scales_do_not_matter() -> Result<()> {
    let stream = stream();
    let (x, scale) =
        (tensor_of(&stream, F8E4M3, &[2, 16], |_| f64::NAN), upload(&stream, &[], &[f32::NAN]));
    let (mut y, more) =
        (upload(&stream, &[2, 2], &[1f32; 4]), LinearOperands::new().scales(&scale, &scale));
    Linear::new().run(&stream, &x, &x, &mut y, more, &Epilogue::new().alpha(0.0).beta(3.0))?;
    assert_eq!(download::<f32>(&stream, &y), [3.0; 4]);
    Ok(())
}

#[test]
fn the_plan_follows_the_rows_and_tuning_compares_the_routes() {
    for (rows, instance) in [
        (1, "linear_mma_bf16_q4_k_t2x"),
        (16, "linear_blocks_bf16_q4_k_t32"),
        (128, "linear_blocks_bf16_q4_k_t128"),
        (16384, "dequantise_blocks_bf16"),
    ] {
        let chosen =
            explain(&format!("gemm --size {rows}x14336x4096 --weights q4_k --arch sm_90a"));
        assert!(
            chosen["instance"].as_str().unwrap().starts_with(instance),
            "{}",
            chosen["instance"]
        );
    }
    let folder = Folder::new();
    let cases = [
        "gemm --size 9x24x256 --weights q4_k --dtype f16 --groups 2",
        "gemm --size 9x24x48 --dtype i8 --transpose-b",
        "quantise --shape 9x24",
        "dequantise q8_0 --shape 9x32",
    ];
    folder.write("cases.txt", cases.join("\n"));
    assert_eq!(folder.run("tune cases.txt --tuning tuned.json --json").json().len(), cases.len());
}

/// Its 16-bit weights would take 335 MB.
const IN_PIECES: &str =
    "gemm --size 300x40900x4096 --weights q4_k --bias --residual --tiling dequantise_blocks_bf16";

#[test]
fn large_weights_are_dequantised_in_pieces() {
    let bytes = explain(IN_PIECES)["workspace_bytes"].as_u64().unwrap();
    assert!((160 << 20..256 << 20).contains(&bytes), "{bytes}");
}

#[test]
#[ignore = "it is sized for a GPU"]
fn the_pieces_give_the_whole_result() {
    for more in ["", "--groups 2"] {
        Folder::new().run(&format!("{IN_PIECES} {more} --repeat 1")).passes();
    }
}
