//! Times one model at its real size on `Device::Cuda`. It is plain candle, so it also runs on candle's own backend.

#[path = "../tests/backend/models.rs"]
mod models;

use std::time::Instant;

use anyhow::{Context, Result};
use candle_core::{DType, Device};

/// Each has the type that candle's example for it uses on a GPU.
const MODELS: [(&str, models::Load, DType); 13] = [
    ("bert", models::bert, DType::F32),
    ("resnet", models::resnet, DType::F32),
    ("convnext", models::convnext, DType::F32),
    ("vit", models::vit, DType::F32),
    ("whisper", models::whisper, DType::F32),
    ("llama-prefill", models::llama_prefill::<512, false>, DType::F16),
    ("llama-8192", models::llama_prefill::<8192, false>, DType::F16),
    ("llama-8192-flash", models::llama_prefill::<8192, true>, DType::F16),
    ("llama-decoding", models::llama_decoding::<false>, DType::F16),
    ("llama-decoding-flash", models::llama_decoding::<true>, DType::F16),
    ("quantised-prefill", models::quantised_prefill, DType::F32),
    ("quantised-decoding", models::quantised_decoding, DType::F32),
    ("unet", models::unet, DType::F16),
];
const PASSES: usize = 15;

fn main() -> Result<()> {
    let name = std::env::args().nth(1).unwrap_or_default();
    let found = MODELS.iter().find(|model| model.0 == name);
    let &(_, load, dtype) =
        found.with_context(|| format!("name one of {:?}", MODELS.map(|model| model.0)))?;
    let device = Device::new_cuda(0)?;
    let mut pass = load(models::weights(dtype, &device), true)?;
    device.synchronize()?;

    let (mut times, mut size) = (Vec::new(), None);
    let milliseconds = |start: Instant| start.elapsed().as_secs_f64() * 1e3;
    for _ in 0..=PASSES {
        let start = Instant::now();
        let output = pass()?;
        let queued = milliseconds(start);
        device.synchronize()?;
        times.push((milliseconds(start), queued));
        size.get_or_insert(output.to_dtype(DType::F32)?.abs()?.mean_all()?.to_scalar::<f32>()?);
    }
    let (first, size) = (times.remove(0).0, size.context("there was a pass")?);
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (median, queued) = times[PASSES / 2];
    println!(
        "{name}: median {median:.2} ms, queued in {queued:.2}, first {first:.0} ms, mean magnitude {size:.4}"
    );
    Ok(())
}
