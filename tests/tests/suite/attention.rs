//! Attention, on the inputs that have broken other libraries. The soak has random problems.

use std::collections::BTreeSet;

use tilekit::ndarray::{ArrayD, Axis};
use tilekit::{
    Arch, Attention, AttentionOperands, DType, Error, Graph, Instance, Result, Stream, Tensor,
    Tiling, instances, reference,
};

use crate::support::arrays::{assert_near, eighths, get, put};
use crate::support::command::Folder;
use crate::support::{download, on_gpu, refused, stream, streams_as, streams_with_hopper, upload};

const NAN: f64 = f64::NAN;

fn instances_for(stream: &Stream) -> impl Iterator<Item = &'static Instance> {
    let arch = stream.device().arch();
    instances()
        .iter()
        .filter(move |it| it.kernel().starts_with("attention_") && it.is_built_for(arch))
}

/// One instance, on problems whose scores are all 0, and whose heads repeat one element.
struct Trial<'a> {
    stream: &'a Stream,
    attention: Attention,
    dtype: DType,
    head: usize,
}

/// Runs `test` on every architecture: by default with heads of 1 in f32, and with heads of 8 in f16 on each instance
/// that applies, but for those with the widest heads.
fn each_trial(test: impl Fn(&Trial<'_>) -> Result<()>) {
    for stream in &streams_as(Arch::ALL) {
        test(&Trial { stream, attention: Attention::new(), dtype: DType::F32, head: 1 }).unwrap();
        let is_narrow = |it: &Instance| it.tiling().get("head").is_none_or(|head| head[0] <= 128);
        let mut kernels = BTreeSet::new();
        for instance in instances_for(stream).filter(|it| it.reads(DType::F16) && is_narrow(it)) {
            let attention = Attention::new().tiling(Tiling::of(instance));
            match test(&Trial { stream, attention, dtype: DType::F16, head: 8 }) {
                Ok(()) => _ = kernels.insert(instance.kernel()),
                Err(Error::TilingDoesNotApply { .. }) => {}
                Err(error) => panic!("{instance} on {}: {error}", stream.device()),
            }
        }
        assert!(kernels.len() >= 3, "only {kernels:?} ran on {}", stream.device());
    }
}

impl Trial<'_> {
    /// One head of a batch of that many, with those values at its positions.
    fn tensor(&self, batch: usize, values: &[f64]) -> Tensor {
        let each = values.len() / batch;
        let array = ArrayD::from_shape_fn(vec![batch, 1, each, self.head], |at| {
            values[at[0] * each + at[2]]
        });
        put(self.stream, &array, self.dtype)
    }

    /// The first column of the output for that many queries, which starts as -1.
    fn run(
        &self,
        attention: Attention,
        queries: usize,
        [k, v]: [&Tensor; 2],
        more: AttentionOperands<'_>,
    ) -> Result<Vec<f64>> {
        let (q, mut output) =
            (self.tensor(1, &vec![0.0; queries]), self.tensor(1, &vec![-1.0; queries]));
        attention.run(self.stream, &q, k, v, &mut output, more)?;
        // This waits for the stream, whose error the download would otherwise give.
        let outcome = self.stream.synchronize();
        let found = get(self.stream, &output).index_axis_move(Axis(3), self.head - 1);
        outcome.map(|()| found.iter().map(|it| (it * 1024.0).round() / 1024.0).collect())
    }

    /// With V as K too, since Q is zeros.
    fn attend(
        &self,
        options: impl Fn(Attention) -> Attention,
        queries: usize,
        values: &[f64],
        more: AttentionOperands<'_>,
    ) -> Result<Vec<f64>> {
        let v = self.tensor(1, values);
        self.run(options(self.attention.clone()), queries, [&v; 2], more)
    }

    fn indices(&self, shape: &[usize], values: &[i32]) -> Tensor {
        upload(self.stream, shape, values)
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zero() {
    each_trial(|trial| {
        let none = AttentionOperands::new();
        assert_eq!(trial.attend(|it| it.causal(true), 3, &[4.0], none)?, [0.0, 0.0, 4.0]);
        let mask = put(trial.stream, &ArrayD::from_elem(vec![2], f64::NEG_INFINITY), trial.dtype);
        assert_eq!(trial.attend(|it| it, 1, &[3.0, 6.0], none.mask(&mask))?, [0.0]);
        Ok(())
    });
}

#[test]
fn causal_masks_and_windows_end_at_the_last_key() {
    each_trial(|trial| {
        let (values, none) = ([3.0, 6.0, 9.0], AttentionOperands::new());
        assert_eq!(trial.attend(|it| it.causal(true), 2, &values, none)?, [4.5, 6.0]);
        assert_eq!(
            trial.attend(|it| it.causal(true).window(1, None), 3, &values, none)?,
            [3.0, 4.5, 7.5]
        );
        assert_eq!(
            trial.attend(|it| it.window(usize::MAX, usize::MAX), 5, &values, none)?,
            [6.0; 5]
        );
        Ok(())
    });
}

#[test]
fn what_follows_a_sequence_may_be_nan() {
    each_trial(|trial| {
        let one = trial.indices(&[1], &[1]);
        let short = AttentionOperands::new().key_lengths(&one);
        assert_eq!(trial.attend(|it| it, 1, &[5.0, NAN, NAN, NAN], short)?, [5.0]);
        let (queries, keys) = (trial.indices(&[2], &[0, 1]), trial.indices(&[2], &[1, 2]));
        let packed = AttentionOperands::new().query_offsets(&queries).key_offsets(&keys);
        assert_eq!(trial.attend(|it| it, 1, &[NAN, 5.0, NAN], packed)?, [5.0]);
        Ok(())
    });
    each_trial(|trial| {
        let (one, table) = (trial.indices(&[1], &[1]), trial.indices(&[1, 1], &[0]));
        let paged = AttentionOperands::new().key_lengths(&one).page_table(&table);
        assert_eq!(trial.attend(|it| it, 1, &[5.0, NAN, NAN, NAN], paged)?, [5.0]);
        Ok(())
    });
}

#[test]
fn packed_sequences_may_be_empty_and_leave_other_positions_alone() {
    each_trial(|trial| {
        let (queries, keys) =
            (trial.indices(&[4], &[0, 1, 1, 2]), trial.indices(&[4], &[0, 0, 1, 2]));
        let packed = AttentionOperands::new().query_offsets(&queries).key_offsets(&keys);
        assert_eq!(trial.attend(|it| it, 3, &[5.0, 7.0], packed)?, [0.0, 7.0, -1.0]);
        let none = trial.indices(&[1], &[0]);
        let packed = AttentionOperands::new().query_offsets(&none).key_offsets(&none);
        assert_eq!(trial.attend(|it| it, 1, &[5.0], packed)?, [-1.0]);
        Ok(())
    });
}

#[test]
fn a_page_may_be_past_32_bit_offsets() -> Result<()> {
    const PAGE: usize = 7768;
    const STRIDE: usize = 276_480;
    for stream in &streams_as(Arch::ALL) {
        let memory = stream.zeros_of(DType::F16, [PAGE * STRIDE + 64])?;
        for head in [1, 8] {
            let trial = Trial { stream, attention: Attention::new(), dtype: DType::F16, head };
            let pool = memory.strided([PAGE + 1, 1, 8, head], [STRIDE as isize, 0, 8, 1], 0)?;
            stream.copy(&trial.tensor(1, &[5.0; 8]), &mut pool.slice(0, PAGE..PAGE + 1)?)?;
            let (one, table) = (trial.indices(&[1], &[1]), trial.indices(&[1, 1], &[PAGE as i32]));
            let paged = AttentionOperands::new().key_lengths(&one).page_table(&table);
            assert_eq!(trial.run(Attention::new(), 1, [&pool; 2], paged)?, [5.0]);
        }
    }
    Ok(())
}

/// Passes on a refusal to plan.
#[track_caller]
fn assert_reported(outcome: Result<Vec<f64>>, bad: i64) -> Result<()> {
    match outcome {
        Err(Error::BadIndex { operation: "attention", index, .. }) if index == bad => Ok(()),
        Err(error @ Error::TilingDoesNotApply { .. }) => Err(error),
        other => panic!("{other:?} does not report {bad}"),
    }
}

#[test]
fn bad_lengths_pages_and_offsets_are_reported() {
    each_trial(|trial| {
        let (pool, none) = (trial.tensor(2, &[5.0; 16]), AttentionOperands::new());
        for (length, page, bad) in [(9, 1, 9), (-1, 1, -1), (8, 2, 2), (8, i32::MIN, i32::MIN)] {
            let (length, table) = (trial.indices(&[1], &[length]), trial.indices(&[1, 1], &[page]));
            let paged = none.key_lengths(&length).page_table(&table);
            assert_reported(trial.run(trial.attention.clone(), 1, [&pool; 2], paged), bad.into())?;
        }
        Ok(())
    });
    each_trial(|trial| {
        let good = trial.indices(&[2], &[0, 2]);
        for (offsets, bad) in [([0, 1 << 30], 1 << 30), ([2, 1], 2), ([-7, 2], -7)] {
            let offsets = trial.indices(&[2], &offsets);
            for [queries, keys] in [[&offsets, &good], [&good, &offsets]] {
                let packed = AttentionOperands::new().query_offsets(queries).key_offsets(keys);
                assert_reported(trial.attend(|it| it, 2, &[3.0, 6.0], packed), bad)?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_row_masked_with_the_lowest_number_is_a_plain_mean() -> Result<()> {
    for stream in &streams_with_hopper() {
        for (dtype, lowest) in [(DType::Bf16, -3.38e38), (DType::F32, f32::MIN.into())] {
            let trial = Trial { stream, attention: Attention::new(), dtype, head: 8 };
            let mask = put(stream, &ArrayD::from_elem(vec![2], lowest), dtype);
            assert_eq!(
                trial.attend(|it| it, 1, &[3.0, 6.0], AttentionOperands::new().mask(&mask))?,
                [4.5]
            );
        }
    }
    Ok(())
}

#[test]
fn in_f32_a_huge_score_takes_all_the_weight() -> Result<()> {
    let stream = stream();
    let (q, k) = (
        upload(&stream, &[1, 1, 2, 1], &[3e12f32, -7e12]),
        upload(&stream, &[1, 1, 2, 1], &[3f32, 7.0]),
    );
    let mut output = stream.empty::<f32>([1, 1, 2, 1])?;
    Attention::new().run(&stream, &q, &k, &k, &mut output, AttentionOperands::new())?;
    assert_eq!(download::<f32>(&stream, &output), [7.0, 3.0]);
    Ok(())
}

#[test]
fn the_log_sum_exp_is_right_and_v_may_have_its_own_head_size() -> Result<()> {
    let arrays =
        [eighths(&[1, 2, 5, 24], 1), eighths(&[1, 1, 3, 24], 2), eighths(&[1, 1, 3, 8], 3)];
    let attention = Attention::new().causal(true).scale(0.125);
    let (mut lse, mut output) = (ArrayD::zeros(vec![1, 2, 5]), ArrayD::zeros(vec![1, 2, 5, 8]));
    for (head, query) in (0..2).flat_map(|head| (0..5).map(move |query| (head, query))) {
        let product = |key| {
            (0..24).map(|at| arrays[0][[0, head, query, at]] * arrays[1][[0, 0, key, at]]).sum()
        };
        let weights;
        (weights, lse[[0, head, query]]) = reference::attention_weights(
            &attention,
            (&[0, 1, 2].map(product), 24),
            (query as i64 - 2, 0.0),
            |_| 0.0,
        );
        for at in 0..8 {
            output[[0, head, query, at]] =
                (0..3).map(|key| weights[key] * arrays[2][[0, 0, key, at]]).sum();
        }
    }
    assert_eq!(lse[[0, 0, 0]], f64::NEG_INFINITY);
    for stream in &streams_with_hopper() {
        let [q, k, v] = arrays.each_ref().map(|array| put(stream, array, DType::F16));
        for instance in instances_for(stream).filter(|it| it.reads(DType::F16)) {
            let (mut found, mut sums) =
                (stream.empty_of(DType::F16, [1, 2, 5, 8])?, stream.empty::<f32>([1, 2, 5])?);
            let more = AttentionOperands::new().log_sum_exp(&mut sums);
            attention
                .clone()
                .tiling(Tiling::of(instance))
                .run(stream, &q, &k, &v, &mut found, more)?;
            assert_near(stream, &sums, lse.view(), 1e-5);
            // V is under 4, and both the weights and the result are rounded.
            assert_near(stream, &found, output.view(), 4.0 * 2f64.powi(-10));
        }
    }
    Ok(())
}

#[test]
fn one_graph_serves_every_step_of_decoding() -> Result<()> {
    for stream in &streams_with_hopper() {
        let trial = Trial { stream, attention: Attention::new(), dtype: DType::F16, head: 64 };
        // Each key's value is its page's number, and the table takes the pages backwards.
        let pool = trial.tensor(40, &Vec::from_iter((0..640).map(|key| f64::from(key / 16))));
        let (table, mut length) =
            (trial.indices(&[1, 40], &Vec::from_iter((0..40).rev())), trial.indices(&[1], &[0]));
        let (q, mut output) = (trial.tensor(1, &[0.0]), trial.tensor(1, &[0.0]));
        let graph = Graph::record(stream.device(), |work| {
            let paged = AttentionOperands::new().key_lengths(&length).page_table(&table);
            Attention::new().causal(true).run(work, &q, &pool, &pool, &mut output, paged)
        })?;
        for (keys, mean) in [(1, 39.0), (32, 38.5), (640, 19.5), (0, 0.0)] {
            stream.copy(&trial.indices(&[1], &[keys]), &mut length)?;
            graph.run(stream)?;
            assert_near(stream, &output, ArrayD::from_elem(vec![1, 1, 1, 64], mean).view(), 0.0);
        }
    }
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_thousand_launches_give_the_same_bits() -> Result<()> {
    assert!(on_gpu());
    for (stream, queries) in streams_as(&[]).iter().flat_map(|stream| [(stream, 1), (stream, 700)])
    {
        let [q, k, v] =
            [(8, queries, 1), (2, 3001, 2), (2, 3001, 3)].map(|(heads, positions, seed)| {
                put(stream, &eighths(&[2, heads, positions, 128], seed), DType::Bf16)
            });
        let all = stream.empty_of(DType::Bf16, [2 * 10, 8, queries, 128])?;
        let mut results = BTreeSet::new();
        for _ in 0..100 {
            for nth in 0..10 {
                let mut output = all.slice(0, 2 * nth..2 * nth + 2)?;
                Attention::new().causal(true).run(
                    stream,
                    &q,
                    &k,
                    &v,
                    &mut output,
                    AttentionOperands::new(),
                )?;
            }
            let bytes = stream.download_bytes(&all)?;
            results.extend(bytes.chunks(bytes.len() / 10).map(Vec::from));
        }
        assert_eq!(results.len(), 1);
    }
    Ok(())
}

#[test]
fn every_instance_runs_on_ragged_tiles_on_each_of_its_architectures() {
    let folder = Folder::new();
    let cases = [
        "attention --size 1x1x200x290x40 --causal --scale 1 --dtype f16",
        "attention --size 1x4x3x420x32 --kv-heads 1 --window 300 --scale 1 --dtype bf16",
        "attention --size 1x1x70x70x131 --scale 0.5",
    ];
    folder.write("cases.txt", cases.join("\n"));
    for stream in &streams_as(Arch::ALL) {
        let command = format!(
            "run cases.txt --tiling all --repeat 1 --json --arch {}",
            stream.device().arch()
        );
        let results = folder.run(&command).json();
        let ran =
            BTreeSet::from_iter(results.iter().map(|result| result["instance"].as_str().unwrap()));
        assert_eq!(ran, instances_for(stream).map(Instance::name).collect());
    }
}

#[test]
fn bad_problems_are_refused_and_leave_the_output() -> Result<()> {
    let stream = stream();
    let zeros = |shape: &[usize]| stream.zeros::<f32>(shape).unwrap();
    let (q, k, none) = (zeros(&[1, 3, 2, 4]), zeros(&[1, 1, 5, 4]), AttentionOperands::new());
    let output = upload(&stream, &[1, 3, 2, 4], &[7f32; 24]);
    let run = |attention: Attention, k: &Tensor, more| {
        attention.run(&stream, &q, k, k, &mut output.clone(), more)
    };
    refused(
        run(Attention::new(), &zeros(&[1, 2, 5, 4]), none),
        "3 query heads do not divide evenly among 2 KV heads",
    );
    refused(run(Attention::new(), &zeros(&[1, 0, 5, 4]), none), "among 0 KV heads");
    refused(run(Attention::new(), &zeros(&[5, 4]), none), "[batch, KV heads, keys, head size]");
    refused(run(Attention::new(), &zeros(&[1, 1, 5, 3]), none), "[1, 1, 5, 3]");
    refused(
        run(Attention::new(), &zeros(&[1; 4]).broadcast([1, 1, 1 << 31, 4])?, none),
        "at most 1000000000",
    );
    refused(run(Attention::new().scale(f64::NAN), &k, none), "finite");
    refused(run(Attention::new().softcap(0.0), &k, none), "positive");
    let (floats, table) = (zeros(&[1]), upload(&stream, &[1, 1], &[0i32]));
    refused(run(Attention::new(), &k, none.mask(&q)), "mask");
    refused(run(Attention::new(), &k, none.key_lengths(&floats)), "u8, u32, i32 or i64");
    refused(
        run(Attention::new(), &k, none.key_offsets(&table).page_table(&table)),
        "packed or paged",
    );
    assert_eq!(download::<f32>(&stream, &output), [7.0; 24]);

    let folder = Folder::new();
    folder.run("attention --size 1x3x1x1x1 --kv-heads 2").fails(2, "3 query heads");
    folder.run("attention --size 1x1x1x1").fails(2, "BxHxQxKxD");
    folder.run("attention --size 1x1x1x1x1 --window 0").fails(2, "--window");
    folder.run("attention --size 99999999999x1x1x1x1 --packed").fails(2, "tables");
    Ok(())
}

#[test]
fn an_explanation_follows_the_kernel_with_only_the_operands_that_are_given() {
    let text = Folder::new().run("explain attention --size 1x2x40x90x64 --dtype f16").passes();
    assert!(text.contains("global loads") && text.contains("global stores"), "{text}");
}

#[test]
fn the_command_takes_its_sizes_and_a_mask_from_files() {
    let folder = Folder::new();
    let column = |values: &[f32]| {
        ArrayD::from_shape_vec(vec![1, 1, values.len(), 1], values.into()).unwrap()
    };
    folder.save("q.npy", &column(&[0.0; 2]));
    folder.save("v.npy", &column(&[3.0, 6.0, 9.0]));
    folder.save("mask.npy", &tilekit::ndarray::arr1(&[f32::NEG_INFINITY, 0.0, 0.0]));
    folder.save("expected.npy", &column(&[6.0, 7.5]));
    folder.run("attention --causal --input q.npy --input v.npy --input v.npy --input mask.npy --output out.npy").passes();
    assert_eq!(folder.read("out.npy"), folder.read("expected.npy"));
}
