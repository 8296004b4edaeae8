//! Unchanged models of candle-transformers, with seeded weights and inputs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, TensorInfo, Value};
use candle_core::quantized::{GgmlDType, QStorage, QTensor};
use candle_core::{DType, Device, Module, Result, Shape, Tensor};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_transformers::models::stable_diffusion::unet_2d;
use candle_transformers::models::{bert, convnext, llama, quantized_llama, resnet, vit, whisper};
use serde_json::json;

/// Each call is one pass.
pub type Pass = Box<dyn FnMut() -> Result<Tensor>>;
/// Loads a model, at its real size or at one that the emulator can run.
pub type Load = fn(VarBuilder<'static>, bool) -> Result<Pass>;

/// Numbers from -1 to 1, the same for a `name` on every device.
pub fn seeded(name: &str, shape: impl Into<Shape>) -> Result<Tensor> {
    let (shape, mut hasher) = (shape.into(), DefaultHasher::new());
    name.hash(&mut hasher);
    let mut state = hasher.finish();
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 32) as i32 as f32 / 2f32.powi(31)
    };
    Tensor::from_vec((0..shape.elem_count()).map(next).collect(), shape, &Device::Cpu)
}

/// Weights that keep each layer's output at about the size of its input.
struct Seeded;

impl SimpleBackend for Seeded {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        _: Init,
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let (scale, shift) = match shape.dims() {
            _ if name.starts_with("input") => (1.0, 0.0),
            [_, rest @ ..] if !rest.is_empty() => {
                ((3.0 / rest.iter().product::<usize>() as f64).sqrt(), 0.0)
            }
            _ if name.ends_with("bias") || name.ends_with("mean") => (0.1, 0.0),
            _ => (0.25, 0.75),
        };
        seeded(name, shape)?.to_device(device)?.affine(scale, shift)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_core::bail!("{name} has no shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        false
    }
}

pub fn weights(dtype: DType, device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Seeded), dtype, device.clone())
}

fn tokens(shape: (usize, usize), words: usize, device: &Device) -> Result<Tensor> {
    let half = words as f64 / 2.0 - 0.5;
    seeded("tokens", shape)?.affine(half, half)?.to_dtype(DType::U32)?.to_device(device)
}

fn classifier(
    model: impl Module + 'static,
    weights: &VarBuilder<'_>,
    is_real: bool,
) -> Result<Pass> {
    let images = weights.get(if is_real { (32, 3, 224, 224) } else { (1, 3, 32, 32) }, "input")?;
    Ok(Box::new(move || model.forward(&images)))
}

pub fn resnet(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    classifier(resnet::resnet50(1000, weights.clone())?, &weights, is_real)
}

pub fn convnext(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let config = if is_real { convnext::Config::tiny() } else { convnext::Config::atto() };
    classifier(convnext::convnext(&config, 1000, weights.clone())?, &weights, is_real)
}

pub fn vit(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let base = vit::Config::vit_base_patch16_224();
    let small = vit::Config {
        hidden_size: 96,
        num_hidden_layers: 2,
        intermediate_size: 200,
        image_size: 32,
        patch_size: 8,
        ..base
    };
    let model = vit::Model::new(if is_real { &base } else { &small }, 1000, weights.clone())?;
    classifier(move |images: &Tensor| model.forward(images), &weights, is_real)
}

/// BERT base.
pub fn bert(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let small = bert::Config {
        vocab_size: 99,
        hidden_size: 48,
        num_hidden_layers: 2,
        intermediate_size: 100,
        ..Default::default()
    };
    let (config, shape) =
        if is_real { (bert::Config::default(), (32, 128)) } else { (small, (2, 9)) };
    let tokens = tokens(shape, config.vocab_size, weights.device())?;
    let model = bert::BertModel::load(weights, &config)?;
    Ok(Box::new(move || model.forward(&tokens, &tokens.zeros_like()?, None)))
}

/// Whisper small: the encoder on 30 s of sound, and the decoder on some tokens.
pub fn whisper(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let (width, heads, layers, positions, words) =
        if is_real { (768, 12, 12, 1500, 51_865) } else { (32, 2, 2, 25, 99) };
    let config = json!({
        "num_mel_bins": 80, "d_model": width, "vocab_size": words,
        "max_source_positions": positions, "encoder_attention_heads": heads, "encoder_layers": layers,
        "max_target_positions": 448, "decoder_attention_heads": heads, "decoder_layers": layers,
    });
    let (sound, tokens) =
        (weights.get((1, 80, 2 * positions), "input")?, tokens((1, 16), words, weights.device())?);
    let mut model =
        whisper::model::Whisper::load(&weights, serde_json::from_value(config).unwrap())?;
    Ok(Box::new(move || {
        let features = model.encoder.forward(&sound, true)?;
        let states = model.decoder.forward(&tokens, &features, true)?;
        model.decoder.final_linear(&states)
    }))
}

/// Llama 3.2 1B, with a prompt, and a cache that is empty.
fn llama(
    weights: VarBuilder<'static>,
    is_real: bool,
    (real_prompt, uses_flash_attn): (usize, bool),
) -> Result<(llama::Llama, Tensor, llama::Cache)> {
    let (width, layers, words, prompt) =
        if is_real { (2048, 16, 128_256, real_prompt) } else { (256, 2, 99, 7) };
    let config = llama::Config {
        hidden_size: width,
        intermediate_size: 4 * width,
        vocab_size: words,
        num_hidden_layers: layers,
        num_key_value_heads: 8,
        tie_word_embeddings: true,
        max_position_embeddings: 8192,
        ..llama::Config::config_7b_v2(uses_flash_attn)
    };
    let (cache, prompt) = (
        llama::Cache::new(true, weights.dtype(), &config, weights.device())?,
        tokens((1, prompt), words, weights.device())?,
    );
    Ok((llama::Llama::load(weights, &config)?, prompt, cache))
}

pub fn llama_prefill<const TOKENS: usize, const FLASH: bool>(
    weights: VarBuilder<'static>,
    is_real: bool,
) -> Result<Pass> {
    let (model, prompt, cache) = llama(weights, is_real, (TOKENS, FLASH))?;
    Ok(Box::new(move || model.forward(&prompt, 0, &mut cache.clone())))
}

/// Each pass is one more token, so the shapes keep changing.
pub fn llama_decoding<const FLASH: bool>(
    weights: VarBuilder<'static>,
    is_real: bool,
) -> Result<Pass> {
    let (model, prompt, mut cache) = llama(weights, is_real, (512, FLASH))?;
    model.forward(&prompt, 0, &mut cache)?;
    let (length, mut steps) = (prompt.dim(1)?, 0..);
    Ok(Box::new(move || {
        let step = steps.next().unwrap();
        model.forward(&prompt.narrow(1, step % length, 1)?, length + step, &mut cache)
    }))
}

/// A Llama from a GGUF file of those `tensors`, with that many heads and KV heads. The `layers` that it lacks are its first again.
pub fn gguf_llama(
    tensors: &[(String, QTensor)],
    [width, heads, kv_heads, layers]: [usize; 4],
    device: &Device,
) -> Result<quantized_llama::ModelWeights> {
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(
        &mut file,
        &[],
        &Vec::from_iter(tensors.iter().map(|(name, tensor)| (&**name, tensor))),
    )?;
    file.set_position(0);
    let mut content = gguf_file::Content::read(&mut file)?;
    for (name, _) in tensors.iter().filter(|(name, _)| name.starts_with("blk.0.")) {
        for layer in 1..layers {
            let TensorInfo { ggml_dtype, ref shape, offset } = content.tensor_infos[name];
            let same = TensorInfo { ggml_dtype, shape: shape.clone(), offset };
            content.tensor_infos.entry(name.replace(".0.", &format!(".{layer}."))).or_insert(same);
        }
    }
    let count = |count: usize| Value::U32(count as u32);
    let metadata = [
        // This name selects the RoPE by halves, which is the one of checkpoints that are not GGUF.
        ("general.architecture", Value::String("qwen2".into())),
        ("llama.embedding_length", count(width)),
        ("llama.attention.head_count", count(heads)),
        ("llama.attention.head_count_kv", count(kv_heads)),
        ("llama.block_count", count(layers)),
        ("llama.rope.dimension_count", count(width / heads)),
        ("llama.rope.freq_base", Value::F32(1e5)),
        ("llama.attention.layer_norm_rms_epsilon", Value::F32(1e-5)),
    ];
    content.metadata.extend(metadata.map(|(key, value)| (key.into(), value)));
    quantized_llama::ModelWeights::from_gguf(content, &mut file, device)
}

/// Llama 3 8B in Q4_K, with a prompt.
fn quantised_llama(
    device: &Device,
    is_real: bool,
) -> Result<(quantized_llama::ModelWeights, Tensor)> {
    let (width, inner, layers, words, prompt) =
        if is_real { (4096, 14_336, 32, 128_256, 512) } else { (256, 256, 2, 64, 7) };
    let on_cpu = weights(DType::F32, &Device::Cpu);
    // Quantising is slow, so each matrix repeats 64 rows.
    let matrix = |(name, shape): (&str, [usize; 2])| {
        let rows = QTensor::quantize(&on_cpu.get((64, shape[1]), name)?, GgmlDType::Q4K)?;
        let storage = QStorage::from_data(
            rows.data()?.repeat(shape[0] / 64).into(),
            &Device::Cpu,
            GgmlDType::Q4K,
        )?;
        Ok((format!("{name}.weight"), QTensor::new(storage, &shape[..])?))
    };
    let norm = |name| {
        Ok((
            format!("{name}.weight"),
            QTensor::quantize(&on_cpu.get(width, name)?, GgmlDType::F32)?,
        ))
    };
    let matrices = [
        ("token_embd", [words, width]),
        ("blk.0.attn_q", [width, width]),
        ("blk.0.attn_k", [width / 4, width]),
        ("blk.0.attn_v", [width / 4, width]),
        ("blk.0.attn_output", [width, width]),
        ("blk.0.ffn_gate", [inner, width]),
        ("blk.0.ffn_up", [inner, width]),
        ("blk.0.ffn_down", [width, inner]),
    ];
    let norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"].map(norm);
    let tensors = matrices.map(matrix).into_iter().chain(norms).collect::<Result<Vec<_>>>()?;
    Ok((gguf_llama(&tensors, [width, 32, 8, layers], device)?, tokens((1, prompt), words, device)?))
}

pub fn quantised_prefill(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let (mut model, prompt) = quantised_llama(weights.device(), is_real)?;
    Ok(Box::new(move || model.forward(&prompt, 0)))
}

pub fn quantised_decoding(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let (mut model, prompt) = quantised_llama(weights.device(), is_real)?;
    model.forward(&prompt, 0)?;
    let (length, mut steps) = (prompt.dim(1)?, 0..);
    Ok(Box::new(move || {
        let step = steps.next().unwrap();
        model.forward(&prompt.narrow(1, step % length, 1)?, length + step)
    }))
}

/// That of Stable Diffusion 1.5, on a 512x512 picture with guidance.
pub fn unet(weights: VarBuilder<'static>, is_real: bool) -> Result<Pass> {
    let real =
        unet_2d::UNet2DConditionModelConfig { cross_attention_dim: 768, ..Default::default() };
    let block = |out_channels, use_cross_attn| unet_2d::BlockConfig {
        out_channels,
        use_cross_attn,
        attention_head_dim: 2,
    };
    let small = unet_2d::UNet2DConditionModelConfig {
        blocks: vec![block(32, Some(1)), block(64, None)],
        layers_per_block: 1,
        norm_num_groups: 4,
        cross_attention_dim: 24,
        ..real.clone()
    };
    let (config, side) = if is_real { (real, 64) } else { (small, 6) };
    let (latents, text) = (
        weights.get((2, 4, side, side), "input")?,
        weights.get((2, 77, config.cross_attention_dim), "input text")?,
    );
    let model = unet_2d::UNet2DConditionModel::new(weights, 4, 4, false, config)?;
    Ok(Box::new(move || model.forward(&latents, 500.0, &text)))
}
