//! Sentence embeddings with all-MiniLM-L6-v2. This is plain candle, and names no backend.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use clap::Parser;
use tokenizers::{Encoding, PaddingParams, Tokenizer};
use ureq::tls::{RootCerts, TlsConfig};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// Prints the cosine similarity of each sentence to the first.
#[derive(Parser)]
struct Options {
    #[arg(default_values = ["A cat sleeps.", "The kitten is napping.", "Bond yields fell."])]
    sentences: Vec<String>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: from the Hugging Face hub]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Use the CPU, even if there is a GPU
    #[arg(long)]
    cpu: bool,
    /// Also write the embeddings to this .npy file
    #[arg(long)]
    output: Option<PathBuf>,
}

/// The folder of the model, which is fetched once.
fn fetched() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/all-MiniLM-L6-v2");
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::config::Config::builder().tls_config(tls).build().new_agent();
    fs::create_dir_all(&folder)?;
    for file in FILES.iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{hub}/{MODEL}/resolve/main/{file}");
        eprintln!("fetching {url}");
        let mut whole = tempfile::NamedTempFile::new_in(&folder)?;
        io::copy(&mut agent.get(&url).call().context(url)?.into_body().into_reader(), &mut whole)?;
        whole.persist(folder.join(file))?;
    }
    Ok(folder)
}

/// The mean of each sentence's tokens, scaled to length 1.
fn embed(folder: &Path, sentences: &[String], device: &Device) -> Result<Tensor> {
    let read =
        |path: PathBuf| fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
    let [config, tokenizer, weights] = FILES.map(|file| read(folder.join(file)));
    let (config, mut tokenizer) =
        (serde_json::from_slice(&config?)?, Tokenizer::from_bytes(tokenizer?).map_err(Error::msg)?);
    let model = BertModel::load(
        VarBuilder::from_buffered_safetensors(weights?, DType::F32, device)?,
        &config,
    )?;

    tokenizer.with_padding(Some(PaddingParams::default()));
    let encoded = tokenizer.encode_batch(sentences.to_vec(), true).map_err(Error::msg)?;
    let matrix = |row: fn(&Encoding) -> &[u32]| {
        Tensor::new(Vec::from_iter(encoded.iter().map(|it| row(it).to_vec())), device)
    };
    let (tokens, mask) = (matrix(Encoding::get_ids)?, matrix(Encoding::get_attention_mask)?);
    let states = model.forward(&tokens, &tokens.zeros_like()?, Some(&mask))?;
    let sums = states.broadcast_mul(&mask.to_dtype(DType::F32)?.unsqueeze(2)?)?.sum(1)?;
    Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?)
}

fn main() -> Result<()> {
    let Options { sentences, model, cpu, output } = Options::parse();
    let device = if cpu { Device::Cpu } else { Device::cuda_if_available(0)? };
    let embeddings = embed(&model.map_or_else(fetched, Ok)?, &sentences, &device)?;
    println!("on {:?}", device.location());
    let similarities = embeddings.narrow(0, 0, 1)?.matmul(&embeddings.t()?)?.squeeze(0)?;
    for (similarity, sentence) in similarities.to_vec1::<f32>()?.iter().zip(&sentences) {
        println!("{similarity:6.3}  {sentence}");
    }
    Ok(output.map_or(Ok(()), |path| embeddings.write_npy(path))?)
}
