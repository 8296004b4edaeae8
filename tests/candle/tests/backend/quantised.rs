//! Quantised tensors and experts, beside candle's CPU code.

use std::sync::Arc;

use candle_core::quantized::GgmlDType::{self, *};
use candle_core::quantized::{QMatMul, QStorage, QTensor};
use candle_core::{D, DType, Device, Module, Result, Tensor};
use candle_nn::{Activation, Linear, moe};
use candle_transformers::fused_moe::FusedMoeGGUF;

use crate::models::{self, seeded};
use crate::{assert_near, gpu, numbers};

const TYPES: [GgmlDType; 15] =
    [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, Q2K, Q3K, Q4K, Q5K, Q6K, Q8K];
const CPU: &Device = &Device::Cpu;
/// Three roundings to bf16.
const ROUNDINGS: f64 = 3.0 / 256.0;

/// Seeded weights on `device`, and what candle's CPU code dequantises them to.
fn quantised(
    name: &str,
    shape: &[usize],
    dtype: GgmlDType,
    device: &Device,
) -> Result<(QTensor, Tensor)> {
    let own = QTensor::quantize(&seeded(name, shape)?, dtype)?;
    Ok((
        QTensor::new(QStorage::from_data(own.data()?, device, dtype)?, shape)?,
        own.dequantize(CPU)?,
    ))
}

#[test]
fn every_type_dequantises_to_the_cpus_bits_whole_and_by_rows() -> Result<()> {
    let device = gpu();
    for dtype in TYPES {
        let (weights, exact) = quantised("weights", &[5, 512], dtype, &device)?;
        assert_eq!(numbers(&weights.dequantize(&device)?)?, numbers(&exact)?, "{dtype:?}");
        assert_eq!(
            numbers(&weights.dequantize_f16(&device)?)?,
            numbers(&exact.to_dtype(DType::F16)?)?
        );
        let rows = Tensor::new(&[4u32, 0, 4], CPU)?;
        assert_eq!(numbers(&weights.embedding(&rows)?)?, numbers(&exact.index_select(&rows, 0)?)?);
        let again = QTensor::quantize(&seeded("weights", (5, 512))?.to_device(&device)?, dtype)?;
        assert_eq!(again.data()?, weights.data()?);
    }
    Ok(())
}

#[test]
fn every_type_multiplies_a_view_of_each_float() -> Result<()> {
    let (device, x) = (gpu(), seeded("x", (2, 256, 3))?);
    for (dtype, float) in
        TYPES.into_iter().zip([DType::F32, DType::F16, DType::BF16].into_iter().cycle())
    {
        let (weights, exact) = quantised("weights", &[7, 256], dtype, &device)?;
        let found = QMatMul::QTensor(Arc::new(weights))
            .forward(&x.to_device(&device)?.to_dtype(float)?.t()?)?;
        assert_eq!(found.dtype(), float);
        assert_near(&found, &x.t()?.broadcast_matmul(&exact.t()?)?, ROUNDINGS)?;
    }
    let (weights, _) = quantised("weights", &[7, 512], Q4K, &device)?;
    let refusal = QMatMul::from_qtensor(weights)?.forward(&x.to_device(&device)?.t()?).unwrap_err();
    assert!(refusal.to_string().contains("[2, 3, 512], not [2, 3, 256]"), "{refusal}");
    Ok(())
}

/// Each of `x` `[tokens, choices or 1, k]` times the transpose of its expert, as `[tokens, choices, n]`.
fn by_experts(x: &Tensor, weights: &Tensor, experts: &Tensor) -> Result<Tensor> {
    let ((tokens, choices), (_, n, k)) = (experts.dims2()?, weights.dims3()?);
    let own = weights.index_select(&experts.flatten_all()?, 0)?.reshape((tokens, choices, n, k))?;
    own.broadcast_mul(&x.unsqueeze(2)?)?.sum(3)
}

#[test]
fn the_experts_products_follow_their_routing() -> Result<()> {
    let (device, experts) = (gpu(), Tensor::new(&[[4u32, 0], [2, 4], [4, 1]], CPU)?);
    let on_gpu = |tensor: &Tensor| tensor.to_device(&device);
    let (weights, exact) = quantised("experts", &[5, 6, 256], Q3K, &device)?;
    for rows in [1, 2] {
        let x = seeded("x", (3, rows, 256))?;
        let expected = by_experts(&x, &exact, &experts)?;
        assert_near(
            &weights.indexed_moe_forward(&on_gpu(&x)?, &on_gpu(&experts)?)?,
            &expected,
            ROUNDINGS,
        )?;

        let factors = (rows == 2).then(|| seeded("factors", (3, 2))).transpose()?;
        let expected = factors
            .iter()
            .try_fold(expected, |y, factors| y.broadcast_mul(&factors.unsqueeze(2)?))?;
        let (sorted, order) = on_gpu(&experts)?.flatten_all()?.sort_last_dim(true)?;
        let [x, halves] =
            [&x.flatten_to(1)?, &exact].map(|tensor| on_gpu(tensor)?.to_dtype(DType::F16));
        let factors = factors.as_ref().map(on_gpu).transpose()?;
        let found = moe::moe_gemm(&x?, &halves?, &factors, &order, &sorted, 2, true)?;
        assert_near(&found, &expected.flatten_to(1)?, 4.0 / 2048.0)?;
    }
    Ok(())
}

#[test]
fn a_quantised_mixture_of_experts_matches_its_formula() -> Result<()> {
    let device = gpu();
    let [gate, up, down] = [("gate", Q4K), ("up", Q5K), ("down", Q6K)]
        .map(|(name, dtype)| quantised(name, &[3, 256, 256], dtype, &device).unwrap());
    let (x, router) = ((seeded("x", (4, 1, 256))? / 8.0)?, seeded("router", (3, 256))?);
    let shares = candle_nn::ops::softmax_last_dim(&x.squeeze(1)?.matmul(&router.t()?)?)?;
    let experts = shares.arg_sort_last_dim(false)?.narrow(1, 0, 2)?.contiguous()?;
    let hidden = (by_experts(&x, &gate.1, &experts)?.silu()? * by_experts(&x, &up.1, &experts)?)?;
    let expected = by_experts(&hidden, &down.1, &experts)?
        .broadcast_mul(&shares.gather(&experts, 1)?.unsqueeze(2)?)?
        .sum_keepdim(1)?;

    let layer = FusedMoeGGUF {
        gate: Linear::new(router.to_device(&device)?, None),
        gate_experts: gate.0.into(),
        up_experts: up.0.into(),
        down_experts: down.0.into(),
        act: Activation::Silu,
        norm_topk_prob: false,
        num_experts_per_tok: 2,
        dtype: DType::BF16,
    };
    assert_near(&layer.forward(&x.to_device(&device)?, true)?, &expected, 2.0 * ROUNDINGS)
}

/// The CPU quantises its activations to 8 bits, and has most of this difference.
const OF_A_MODEL: f64 = 0.05;

#[test]
fn a_quantised_llama_prefills_and_decodes_as_on_the_cpu() -> Result<()> {
    for load in [models::quantised_prefill, models::quantised_decoding] {
        let [mut found, mut expected] =
            [&gpu(), CPU].map(|device| load(models::weights(DType::F32, device), false).unwrap());
        assert_near(&found()?, &expected()?, OF_A_MODEL)?;
    }
    Ok(())
}

#[test]
#[ignore = "it needs SmolLM2-135M-Instruct's model.safetensors in SMOLLM2, and takes minutes on the emulator"]
fn a_real_model_gives_the_logits_of_its_weights_in_f32() -> Result<()> {
    const NAMES: [(&str, &str); 14] = [
        ("model.embed_tokens", "token_embd"),
        ("model.norm", "output_norm"),
        ("model.layers", "blk"),
        ("input_layernorm", "attn_norm"),
        ("post_attention_layernorm", "ffn_norm"),
        ("self_attn.", "attn_"),
        ("mlp.", "ffn_"),
        ("o_proj", "output"),
        ("q_proj", "q"),
        ("k_proj", "k"),
        ("v_proj", "v"),
        ("gate_proj", "gate"),
        ("up_proj", "up"),
        ("down_proj", "down"),
    ];
    let (mut blocks, mut floats) = (Vec::new(), Vec::new());
    for (name, tensor) in
        candle_core::safetensors::load(std::env::var("SMOLLM2").expect("SMOLLM2"), CPU)?
    {
        let name = NAMES.iter().fold(name, |name, (theirs, gguf)| name.replace(theirs, gguf));
        let dtype = match tensor.dims() {
            [_] => F32,
            [_, 1536] => Q4K,
            _ if name.starts_with("token_embd") => Q8_0,
            _ => Q4_0,
        };
        let own = QTensor::quantize(&tensor, dtype)?;
        floats.push((name.clone(), QTensor::quantize(&own.dequantize(CPU)?, F32)?));
        blocks.push((name, own));
    }
    let logits = |tensors, device: &Device| {
        let mut model = models::gguf_llama(tensors, [576, 9, 3, 30], device)?;
        model.forward(&Tensor::new(&[[504u32, 3575, 282, 4649, 314]], device)?, 0)?.to_device(CPU)
    };
    let (found, on_cpu, exact) =
        (logits(&blocks, &gpu())?, logits(&blocks, CPU)?, logits(&floats, CPU)?);
    let largest = |tensor: Tensor| tensor.abs()?.max_all()?.to_scalar::<f32>();
    let [ours, theirs] = [&found, &on_cpu].map(|logits| largest((logits - &exact)?));
    let (ours, theirs) = (ours?, theirs?);
    println!(
        "off f32's logits, of up to {}, by {ours}, and the CPU by {theirs}",
        largest(exact.clone())?
    );
    assert!(ours <= theirs);
    assert_eq!(numbers(&found.argmax(D::Minus1)?)?, numbers(&exact.argmax(D::Minus1)?)?);
    // candle's CPU quantises activations to 8 bits, which costs this model a tenth of its largest
    // logit. So the reference is its run in f32 on the same weights.
    assert_near(&found, &exact, ROUNDINGS)
}
