//! Classifies a picture with ResNet-18.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap::Parser;
use resnet::network::{Network, converted};
use resnet::weights::Weights;
use resnet::{channels_last, picture};
use serde_json::{Value, json};
use tilekit::ndarray::{Array2, Array4, ArrayView1};
use tilekit::{DType, Device, Selector};
use ureq::tls::{RootCerts, TlsConfig};

const WEIGHTS: (&str, &str) =
    ("model.safetensors", "timm/resnet18.a1_in1k/resolve/main/model.safetensors");
/// timm's repository does not name ImageNet's classes.
const LABELS: (&str, &str) = ("labels.json", "microsoft/resnet-50/resolve/main/config.json");
const TIMED_PASSES: usize = 101;

#[derive(Parser)]
#[command(about = "Classifies a picture with ResNet-18")]
struct Options {
    /// A JPEG or a PNG, or a .npy of normalised f32 images [N, 3, H, W]
    picture: PathBuf,
    /// A folder with timm's model.safetensors [default: fetched from the hub into target/resnet18]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// Run in f16 rather than f32
    #[arg(long)]
    half: bool,
    /// auto, emulator or cuda[:N]
    #[arg(long, env = "TILEKIT_DEVICE", default_value = "auto")]
    device: Selector,
    /// Print all logits, and the median time of a pass, as JSON
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let images = read(&options.picture).with_context(|| options.picture.display().to_string())?;
    let folder = options.model.map_or_else(fetch, Ok)?;
    let path = folder.join(WEIGHTS.0);
    let bytes = fs::read(&path).with_context(|| path.display().to_string())?;
    let weights = Weights::parse(&bytes).with_context(|| path.display().to_string())?;

    let stream = Device::open(options.device)?.stream()?;
    eprintln!("running on {}", stream.device());
    let dtype = if options.half { DType::F16 } else { DType::F32 };
    let mut input = channels_last(&stream, dtype, images.shape())?;
    stream.copy(&stream.upload(&images)?, &mut input)?;
    let (graph, logits) = Network::new(&stream, &weights, dtype)?.record(&stream, &input)?;
    let first = graph.time(&stream)?;
    let logits = stream.download::<f32>(&converted(&stream, &logits, DType::F32)?)?;
    let logits: Array2<f32> = logits.into_dimensionality()?;

    if options.json {
        let passes = if first.is_some() { TIMED_PASSES } else { 0 };
        let mut times = (0..passes).map(|_| graph.time(&stream)).collect::<Result<Vec<_>, _>>()?;
        times.sort();
        let median = times.get(passes / 2).copied().flatten().map(|time| time.as_secs_f64() * 1e6);
        let logits: Vec<_> = logits.outer_iter().map(|image| image.to_vec()).collect();
        println!("{}", json!({ "logits": logits, "time_us": median }));
    } else {
        let labels = fs::read(folder.join(LABELS.0)).unwrap_or("{}".into());
        let labels: Value = serde_json::from_slice(&labels).context(LABELS.0)?;
        logits.outer_iter().for_each(|image| report(image, &labels["id2label"]));
    }
    Ok(())
}

fn read(path: &Path) -> Result<Array4<f32>> {
    match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        true => Ok(ndarray_npy::read_npy(path)?),
        false => picture::load(path),
    }
}

/// The folder of the model, once the hub has filled it.
fn fetch() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/resnet18");
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::config::Config::builder().tls_config(tls).build().new_agent();
    fs::create_dir_all(&folder)?;
    for (file, source) in [WEIGHTS, LABELS].iter().filter(|(file, _)| !folder.join(file).exists()) {
        let url = format!("{hub}/{source}");
        eprintln!("fetching {url}");
        let mut whole = tempfile::NamedTempFile::new_in(&folder)?;
        io::copy(&mut agent.get(&url).call().context(url)?.into_body().into_reader(), &mut whole)?;
        whole.persist(folder.join(file))?;
    }
    Ok(folder)
}

/// Prints the five likeliest classes.
fn report(logits: ArrayView1<'_, f32>, labels: &Value) {
    let mut classes: Vec<_> = logits.iter().copied().enumerate().collect();
    classes.sort_by(|a, b| b.1.total_cmp(&a.1));
    let odds = |logit: f32| (logit - classes[0].1).exp();
    let total: f32 = logits.iter().copied().map(odds).sum();
    for &(class, logit) in classes.iter().take(5) {
        let label = labels[class.to_string()].as_str().unwrap_or_default();
        println!("{:5.1}%  {class:3}  {label}", 100.0 * odds(logit) / total);
    }
}
