//! A patched candle's `Device::Cuda` beside its CPU. `.ci/candle` makes the project that these run in.

mod attention;
mod models;
mod quantised;

use std::process::Command;

use candle_core::{D, DType, Device, Module, ModuleT, Result, Tensor, Var};
use candle_nn::{AdamW, Conv2dConfig, Optimizer, VarBuilder, VarMap};
use models::{Load, seeded};
use tilekit_candle::tilekit::{Conv, Window};

fn gpu() -> Device {
    Device::new_cuda(0).unwrap()
}

fn numbers(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1()
}

/// No element is off by over `share` of the largest.
#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, share: f64) -> Result<()> {
    assert_eq!(found.dims(), expected.dims());
    let (found, expected) = (numbers(found)?, numbers(expected)?);
    let largest = expected.iter().fold(0f64, |largest, it| largest.max(it.abs()));
    assert!(largest > 0.0 && largest.is_finite());
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            (found - expected).abs() <= share * largest,
            "{found} is not {expected}, where the largest is {largest}"
        );
    }
    Ok(())
}

fn matches_the_cpu(load: Load, dtype: DType, passes: usize) -> Result<()> {
    let mut expected = load(models::weights(DType::F32, &Device::Cpu), false)?;
    let mut found = load(models::weights(dtype, &gpu()), false)?;
    // That is 800 roundings of f32, and 10 of f16.
    let share = if dtype == DType::F32 { 1e-4 } else { 1e-2 };
    (0..passes).try_for_each(|_| assert_near(&found()?, &expected()?, share))
}

macro_rules! models {
    ($($test:ident: $load:expr, $dtype:ident, $passes:literal;)*) => {$(
        #[test]
        fn $test() -> Result<()> {
            matches_the_cpu($load, DType::$dtype, $passes)
        }
    )*};
}
models! {
    model_resnet_50: models::resnet, F32, 1;
    model_convnext: models::convnext, F32, 1;
    model_vit: models::vit, F32, 1;
    model_bert: models::bert, F32, 1;
    model_whisper: models::whisper, F32, 1;
    model_llama_prefill: models::llama_prefill::<512, false>, F32, 1;
    model_llama_decoding: models::llama_decoding::<false>, F32, 3;
    model_llama_decoding_in_f16: models::llama_decoding::<false>, F16, 2;
    model_unet: models::unet, F32, 1;
    model_unet_in_f16: models::unet, F16, 1;
}

/// The example, with MiniLM's real weights. `EMBEDDINGS` and `MINILM` name it and them on another machine.
#[test]
fn model_minilm() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let run = |flags: &[&str], place: &str| {
        let (path, model) = (
            folder.path().join("embeddings.npy"),
            std::env::var("MINILM").map(|at| format!("--model={at}")),
        );
        let mut command = Command::new(
            std::env::var("EMBEDDINGS").unwrap_or(env!("CARGO_BIN_EXE_embeddings").into()),
        );
        let output = command.args(flags).args(model).arg("--output").arg(&path).output()?;
        assert!(
            output.status.success() && output.stdout.starts_with(place.as_bytes()),
            "{output:?}"
        );
        Tensor::read_npy(path)
    };
    let (found, expected) = (run(&[], "on Cuda")?, run(&["--cpu"], "on Cpu")?);
    let similarities = found.matmul(&found.t()?)?.to_vec2::<f32>()?;
    assert!(similarities[0][1] > 0.5 && similarities[0][2] < 0.2, "{similarities:?}");
    assert_near(&found, &expected, 1e-4)
}

/// The losses of some steps, and then the weights of the grouped layer.
fn trained(device: &Device) -> Result<[Tensor; 2]> {
    let variables = VarMap::new();
    let weights = VarBuilder::from_varmap(&variables, DType::F32, device);
    let grouped = candle_nn::conv2d_no_bias(
        4,
        8,
        3,
        Conv2dConfig { padding: 1, groups: 2, ..Default::default() },
        weights.pp("conv"),
    )?;
    let (norm, last) = (
        candle_nn::batch_norm(8, 1e-5, weights.pp("norm"))?,
        candle_nn::linear(72, 5, weights.pp("last"))?,
    );
    let embedding = candle_nn::embedding(3, 72, weights.pp("embedding"))?;
    for (name, variable) in
        variables.data().lock().unwrap().iter().filter(|(name, _)| !name.contains("running"))
    {
        variable.set(&(seeded(name, variable.shape())? * 0.3)?.to_device(device)?)?;
    }
    let images = seeded("images", (6, 4, 6, 6))?.to_device(device)?;
    let (words, labels) = (
        Tensor::new(&[0u32, 2, 2, 1, 0, 2], device)?,
        Tensor::new(&[4u32, 0, 1, 1, 3, 2], device)?,
    );
    let (mut optimiser, mut losses) = (AdamW::new_lr(variables.all_vars(), 0.01)?, Vec::new());
    for _ in 0..4 {
        let features = norm
            .forward_t(&grouped.forward(&images)?, true)?
            .gelu()?
            .max_pool2d(2)?
            .flatten_from(1)?;
        let loss = candle_nn::loss::cross_entropy(
            &last.forward(&(features + embedding.forward(&words)?)?)?,
            &labels,
        )?;
        optimiser.backward_step(&loss)?;
        losses.push(loss);
    }
    Ok([Tensor::stack(&losses, 0)?, grouped.weight().clone()])
}

#[test]
fn training_follows_the_cpu() -> Result<()> {
    let (found, expected) = (trained(&gpu())?, trained(&Device::Cpu)?);
    assert!(numbers(&found[0])?.is_sorted_by(|earlier, later| earlier > later));
    (0..2).try_for_each(|nth| assert_near(&found[nth], &expected[nth], 1e-4))
}

/// Runs `work` on a seeded tensor on both devices.
#[track_caller]
fn agree(shape: &[usize], work: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let x = seeded("x", shape)?;
    let (found, expected) = (work(&x.to_device(&gpu())?)?, work(&x)?);
    assert_eq!(found.dtype(), expected.dtype());
    assert_near(&found, &expected, 1e-5)
}

#[test]
fn a_grouped_convolution_has_both_gradients() -> Result<()> {
    agree(&[2, 6, 11], |x| {
        let (x, weights) = (
            Var::from_tensor(x)?,
            Var::from_tensor(&seeded("w", (6, 2, 3))?.to_device(x.device())?)?,
        );
        let conv = Conv::new(Window::new([3]).pad([1]).stride([2]));
        let (y, transposed) = match x.device() {
            // This is tilekit's host reference.
            Device::Cpu => (
                tilekit_candle::conv(&x, &weights, &conv.clone().groups(3))?,
                tilekit_candle::conv_transpose(&x, &weights, &conv.groups(2), [1])?,
            ),
            _ => (x.conv1d(&weights, 1, 2, 1, 3)?, x.conv_transpose1d(&weights, 1, 1, 2, 1, 2)?),
        };
        let gradients = y.sqr()?.sum_all()?.backward()?;
        let all = [gradients.get(&x).unwrap(), gradients.get(&weights).unwrap(), &transposed];
        Tensor::cat(&all.map(|it| it.flatten_all().unwrap()), 0)
    })
}

#[test]
fn resizing_takes_candles_pixels_where_pytorchs_differ() -> Result<()> {
    (1..50).try_for_each(|length| {
        agree(&[1, 2, 14, 26], |x| x.upsample_nearest2d(2 * length, length))
    })?;
    agree(&[1, 2, 7, 9], |x| x.upsample_bilinear2d_with_scale(1.7, 0.6, false))
}

#[test]
fn types_with_no_kernel_go_through_a_wider_one() -> Result<()> {
    agree(&[2, 3, 4, 4], |x| (x.abs()? * 200.0)?.to_dtype(DType::U8)?.max_pool2d(2))?;
    agree(&[3, 40], |x| x.to_dtype(DType::F8E4M3)?.sqr()?.max(D::Minus1)?.to_dtype(DType::F32))?;
    agree(&[3, 40], |x| (x.abs()? * 2.0)?.to_dtype(DType::I64)?.where_cond(x, &x.neg()?))
}

#[test]
fn a_product_has_any_number_of_batch_axes() -> Result<()> {
    let operands =
        |x: &Tensor| Result::Ok([x.permute([3, 2, 1, 0, 4, 5])?, x.reshape(&[3, 2, 3, 2, 5, 4])?]);
    let x = seeded("x", &[2, 3, 2, 3, 4, 5])?;
    let ([a, b], [c, d]) = (operands(&x.to_device(&gpu())?)?, operands(&x)?);
    // candle's CPU takes at most two.
    let expected = c.flatten_to(3)?.matmul(&d.flatten_to(3)?)?.reshape(&[3, 2, 3, 2, 4, 4])?;
    assert_near(&a.matmul(&b)?, &expected, 1e-5)
}

#[test]
fn devices_of_one_card_mix_and_a_transfer_copies() -> Result<()> {
    let (first, second) = (gpu(), Device::new_cuda_with_stream(0)?);
    let x = Tensor::new(&[i64::MIN, 2], &first)?;
    let y = x.to_device(&second)?;
    y.slice_set(&Tensor::new(&[i64::MAX], &second)?, 0, 0)?;
    assert!(!first.same_device(&second) && y.device().same_device(&second));
    assert_eq!((x + y)?.to_vec1::<i64>()?, [-1, 4]);
    assert!(Device::new_cuda(usize::MAX).is_err());
    Ok(())
}

#[test]
fn a_seed_repeats_its_numbers_and_each_draw_is_fresh() -> Result<()> {
    let device = gpu();
    let draws = || {
        device.set_seed(5).map(|()| {
            [(); 2].map(|()| numbers(&Tensor::randn(0f32, 1.0, 7, &device).unwrap()).unwrap())
        })
    };
    let [first, second] = draws()?;
    assert!(first.iter().all(|number| !second.contains(number)));
    assert_eq!((draws()?, device.get_current_seed()?), ([first, second], 5));
    Ok(())
}

#[test]
fn what_cannot_run_says_why() -> Result<()> {
    let device = Device::new_cuda_with_stream(0)?;
    let x = Tensor::ones((2, 32), DType::F32, &device)?;
    let bad = x.index_select(&Tensor::new(&[2u32], &device)?, 0)?.to_vec2::<f32>();
    assert!(bad.unwrap_err().to_string().contains("the index 2"));
    Ok(())
}

#[test]
fn one_tensor_that_is_joined_to_itself_matches_the_cpu() -> Result<()> {
    let joined = |device: &Device, axis: usize| {
        let whole = Var::from_tensor(&Tensor::arange(1f32, 61.0, device)?.reshape((3, 4, 5))?)?;
        let part = whole.narrow(0, 1, 2)?;
        let all = Tensor::cat(&[&part; 3], axis)?;
        let gradient = all.sqr()?.sum_all()?.backward()?.remove(&whole).unwrap();
        Result::Ok([all, gradient])
    };
    for axis in 0..3 {
        for (found, expected) in joined(&gpu(), axis)?.iter().zip(joined(&Device::Cpu, axis)?) {
            assert_near(found, &expected, 0.0)?;
        }
    }
    Ok(())
}
