//! An operation from outside tilekit gets all that a shipped one does. `resnet`'s tests check the
//! values.

use std::sync::atomic::{AtomicUsize, Ordering};

use pooling::{MaxPool, MeanPool};
use pooling_kernels::max_pool;
use tilekit::ndarray::{Array4, ArrayD};
use tilekit::plan::*;
use tilekit::{Arch, Graph, Instance, Stream, Tensor, TensorDesc, Tuning};

#[path = "../../../../tests/tests/suite/support/devices.rs"]
mod devices;

const POOL: MaxPool = MaxPool { stride: 2 };

fn stream() -> Stream {
    devices::devices(&[Arch::Sm80])[0].stream().unwrap()
}

/// A channels-last image of 4x4 whose pixels count up, and a tensor for its pooling.
fn tensors(stream: &Stream, channels: usize) -> [Tensor; 2] {
    let pixels = Array4::from_shape_fn([1, 4, 4, channels], |(_, y, x, _)| (4 * y + x) as f32);
    let both = [stream.upload(&pixels), stream.zeros::<f32>([1, 2, 2, channels])];
    both.map(|tensor| tensor.unwrap().permute([0, 3, 1, 2]).unwrap())
}

fn assert_pooled(stream: &Stream, output: &Tensor) {
    let found: ArrayD<f32> = stream.download(output).unwrap();
    assert!(found.iter().eq([5.0, 7.0, 13.0, 15.0].iter().cycle().take(found.len())), "{found}");
}

#[test]
fn a_plan_takes_the_widest_vectors_that_fit_and_runs_in_a_graph() {
    let stream = stream();
    for (channels, vector) in [(8, 4), (6, 1)] {
        let [image, output] = tensors(&stream, channels);
        let plan = Plan::new(stream.device(), &POOL, [image.desc(), output.desc()]).unwrap();
        assert_eq!(plan.instance().tiling().get("vector"), Some(&[vector][..]));

        let record = |work: &Stream| plan.run(work, [&image, &output], (), None);
        let graph = Graph::record(stream.device(), record).unwrap();
        assert_eq!(stream.download::<f32>(&output).unwrap().sum(), 0.0);
        graph.run(&stream).unwrap();
        assert_pooled(&stream, &output);
    }
}

#[test]
fn a_tuning_file_decides_the_instance() {
    let stream = stream();
    let ([image, output], means) = (tensors(&stream, 8), stream.zeros::<f32>([1, 8]).unwrap());
    let mut tuning = Tuning::new();
    let contests = tuning.tune(stream.device(), |device| {
        let stream = device.stream()?;
        stream.run(&POOL, [&image, &output], ())?;
        stream.run(&MeanPool, [&image, &means], ())?;
        stream.synchronize()
    });
    let contests = contests.unwrap();
    assert!(contests[0].problem().starts_with("max-pool stride=2; f32[1x8x4x4]"));
    assert!(contests.iter().map(|contest| contest.trials().len()).eq([2, 2]));

    // A file that names the instance that the model would not take.
    let (file, contest) = (tempfile::tempdir().unwrap(), &contests[0]);
    let path = file.path().join("tuning.json");
    tuning.save(&path).unwrap();
    let (text, other) = (std::fs::read_to_string(path).unwrap(), contest.trials()[1].instance);
    let edited = text.replace(contest.winner().instance.name(), other.name()).parse().unwrap();
    let device = stream.device().with_tuning(&edited);
    let plan = Plan::new(&device, &POOL, [image.desc(), output.desc()]).unwrap();
    assert_eq!(plan.instance().name(), other.name());
}

#[test]
fn an_explanation_names_the_instance_and_the_operands() {
    let stream = stream();
    let [image, output] = tensors(&stream, 6);
    let explained = Explanation::new(stream.device(), &POOL, [image.desc(), output.desc()], ());
    let (explained, refusal) = (explained.unwrap(), "the channels are not in whole, aligned");
    let text = explained.to_string() + &explained.json("pooling");
    for part in ["max_pool_f32_v1", "global loads", refusal, r#""name":"image""#] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(explained.svg("pooling").contains("<svg"));
}

/// Pools four images, each by a step of its own, and counts how often it is planned.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PoolFour;
static PLANS: AtomicUsize = AtomicUsize::new(0);

struct Pairs([TensorDesc; 8]);

impl Problem for Pairs {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.0[0].dtype())
    }

    fn fits_32_bits(&self) -> bool {
        true
    }
}

impl Operation for PoolFour {
    const NAME: &'static str = "four poolings";
    type Problem = Pairs;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const PAIRS: [[Operand; 2]; 4] = [[Operand::input("image"), Operand::output("output")]; 4];
        PAIRS.as_flattened()
    }

    fn validate(&self, operands: Descs<'_>) -> tilekit::Result<Pairs> {
        PLANS.fetch_add(1, Ordering::Relaxed);
        Ok(Pairs(operands.first().map(TensorDesc::clone)))
    }

    fn search(_: &Pairs, search: &mut Search<'_, Self>) {
        search.kernel::<max_pool::Instance>(&pooling::KERNELS);
    }

    fn key(&self) -> Key {
        Key::new("pool-four")
    }
}

// SAFETY: each step has two whole operands, of which it writes the output.
unsafe impl Implements<PoolFour> for max_pool::Instance {
    type Tiling = max_pool::Tiling;

    fn launches<I: Index>(
        _: &Self::Tiling,
        Pairs(descs): &Pairs,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let place = |nth: usize| Place::new(&descs[nth], nth, 0);
        let step = |pair: usize| context.chain(&POOL, [2 * pair, 2 * pair + 1].map(place), (), 0);
        Ok(Candidate::new(1.0, (0..4).map(step).collect::<Result<Vec<_>, _>>()?.concat()))
    }
}

#[test]
fn chained_steps_write_several_outputs_from_one_cached_plan() {
    let stream = stream();
    for _ in 0..3 {
        let mut pairs = [8, 6, 3, 4].map(|channels| tensors(&stream, channels));
        // This one is channels-first, so its step chains a copy through the workspace.
        let mut planes = stream.zeros::<f32>(pairs[3][0].shape()).unwrap();
        stream.copy(&pairs[3][0], &mut planes).unwrap();
        pairs[3][0] = planes;
        stream.run(&PoolFour, pairs.as_flattened(), ()).unwrap();
        pairs.iter().for_each(|[_, output]| assert_pooled(&stream, output));
        assert_eq!(PLANS.load(Ordering::Relaxed), 1);
    }

    let same = [(); 4].map(|()| tensors(&stream, 4)).map(|[image, _]| image);
    let [_, output] = tensors(&stream, 4);
    let operands = same.iter().flat_map(|image| [image, &output]);
    let error = stream.run(&PoolFour, operands, ()).unwrap_err().to_string();
    assert!(error.contains("overlaps output"), "{error}");
}
