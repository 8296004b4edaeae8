//! Copies of candle's crates, with our files and edits.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, InlineTable, value};
use walkdir::WalkDir;

/// The releases of candle that the edits fit.
pub const VERSIONS: &[&str] = &["0.11.1"];
pub const CRATES: [&str; 3] = ["candle-core", "candle-nn", FLASH_ATTN];
/// This one is not copied: a crate of ours takes its place.
pub const FLASH_ATTN: &str = "candle-flash-attn";
const BACKEND: &str = "tilekit-candle-backend";

/// The features for candle's own CUDA backend. A project may still name them, and they then do nothing.
const CUDA_FEATURES: [&str; 4] = ["cuda", "cudnn", "cutile", "nccl"];

/// A crate, a file, the text to find, how often it is there, and what replaces it, where `@` is that text.
#[rustfmt::skip]
const EDITS: &[(&str, &str, &str, usize, &str)] = &[
    ("candle-core", "utils.rs", r#"cfg!(feature = "cuda")"#, 1, "crate::CudaDevice::is_available()"),
    ("candle-core", "conv.rs", "if groups == 1 {", 3,
        "if groups > 1 && self.device().is_cuda() { self.apply_op2(kernel, crate::cuda::Params::in_groups(&params, groups)) } else @"),
    ("candle-core", "sort.rs", "CustomOp1 for ArgSort {", 1, "@ crate::on_tilekit!(self, argsort[], self.asc);"),
    ("candle-core", "tensor_cat.rs", "let mut dst_o = 0;", 1,
        "if let Some(all) = crate::cuda::repeats(args, dim) { arg0.storage().copy_strided_src(&mut storage, 0, &all)?; \
         return Ok(crate::tensor::from_storage(storage, shape, op, false)); } @"),
    ("candle-nn", "moe.rs", "_: &Option<Tensor>,\n    _: &Tensor,\n    _: &Tensor,\n    _: usize,", 2,
        "factors: &Option<Tensor>, order: &Tensor, experts: &Tensor, choices: usize,"),
    ("candle-nn", "moe.rs", "(\n    _: &Tensor,\n    _: &", 2, "(x: &Tensor, weights: &"),
    ("candle-nn", "moe.rs", r#"candle::bail!("moe_gemm is only implemented for the cuda backend")"#, 1, BY_EXPERTS),
    ("candle-nn", "moe.rs", r#"candle::bail!("moe_gemm_gguf is only implemented for the cuda backend")"#, 1, BY_EXPERTS),
    ("candle-nn", "ops.rs", "for Sigmoid {", 1, "@ candle::on_tilekit!(self, unary[], Elementwise::Sigmoid, [0.0; 2]);"),
    ("candle-nn", "ops.rs", "for SoftmaxLastDim {", 1, "@ candle::on_tilekit!(self, softmax[]);"),
    ("candle-nn", "ops.rs", "for RmsNorm {", 1, "@ candle::on_tilekit!(self, rms_norm[w wl], self.eps);"),
    ("candle-nn", "ops.rs", "for LayerNorm {", 1, "@ candle::on_tilekit!(self, layer_norm[w wl, b bl], self.eps);"),
    ("candle-nn", "ops.rs", "for Sdpa {", 1, "@ candle::sdpa_on_tilekit!(self, self.scale, self.softcapping, self.do_causal, self.mask);"),
    ("candle-nn", "rotary_emb.rs", "for RotaryEmb {", 1, "@ candle::on_tilekit!(self, rope[c cl, s sl], Turn::Halves);"),
    ("candle-nn", "rotary_emb.rs", "for RotaryEmbI {", 1, "@ candle::on_tilekit!(self, rope[c cl, s sl], Turn::Interleaved);"),
    ("candle-nn", "rotary_emb.rs", "for RotaryEmbThd {", 1, "@ candle::on_tilekit!(self, rope[c cl, s sl], Turn::PositionsFirst);"),
];

const BY_EXPERTS: &str = "weights.experts_on_tilekit((x, factors, order, experts, choices))";

/// Where the patched candle finds tilekit.
pub enum Source {
    Registry,
    /// The backend's folder.
    Path(String),
    Git(String),
}

impl Source {
    pub fn checkout(path: &Path) -> Result<Self> {
        let backend = std::path::absolute(path)?.join("candle-backend");
        ensure!(
            backend.join("Cargo.toml").is_file(),
            "{} is no checkout of tilekit",
            path.display()
        );
        Ok(Self::Path(backend.to_str().context("the checkout's path is not UTF-8")?.into()))
    }

    /// Our file in candle-core fits one version of the backend.
    fn dependency(&self) -> InlineTable {
        let place = match self {
            Self::Registry => None,
            Self::Path(path) => Some(("path", &**path)),
            Self::Git(url) => Some(("git", &**url)),
        };
        [("version", concat!("=", env!("CARGO_PKG_VERSION")))].into_iter().chain(place).collect()
    }
}

/// Writes a patched copy of the crate `name` that is in `from`.
pub fn write(name: &str, from: &Path, to: &Path, source: &Source) -> Result<()> {
    let is_wanted = |path: &Path| {
        !["benches", "examples", "tests"].iter().any(|folder| path == from.join(folder))
    };
    for entry in WalkDir::new(from).into_iter().filter_entry(|entry| is_wanted(entry.path())) {
        let entry = entry?;
        let within = entry.path().strip_prefix(from)?;
        if entry.file_type().is_dir() {
            fs::create_dir(to.join(within))?;
        } else if within.extension().is_some_and(|extension| extension == "rs") {
            fs::write(to.join(within), edited(name, within, fs::read_to_string(entry.path())?)?)?;
        } else {
            fs::write(to.join(within), fs::read(entry.path())?)?;
        }
    }

    let mut manifest: DocumentMut = fs::read_to_string(to.join("Cargo.toml"))?.parse()?;
    for key in ["bench", "dev-dependencies", "example", "test"] {
        manifest.remove(key);
    }
    for feature in CUDA_FEATURES {
        manifest["features"][feature] = value(Array::new());
    }
    if let Some(dependencies) = manifest["dependencies"].as_table_like_mut() {
        for toolkit in ["candle-kernels", "cudarc", "cutile"] {
            dependencies.remove(toolkit);
        }
    }
    // Cargo silences only the crates of a registry.
    manifest["lints"] =
        value(InlineTable::from_iter([("rust", InlineTable::from_iter([("warnings", "allow")]))]));
    if name == "candle-core" {
        manifest["dependencies"][BACKEND] = value(source.dependency());
        manifest["package"]["build"] = value("build.rs");
        manifest["package"]["links"] = value("candle-tilekit");
        fs::write(to.join("build.rs"), include_str!("../files/build.rs"))?;
        fs::write(to.join("src/dummy_cuda_backend.rs"), include_str!("../files/backend.rs"))?;
        fs::write(to.join("src/quantized/dummy_cuda.rs"), include_str!("../files/quantised.rs"))?;
        fs::create_dir(to.join("src/dummy_cuda_backend"))?;
        fs::write(
            to.join("src/dummy_cuda_backend/attention.rs"),
            include_str!("../files/attention.rs"),
        )?;
    }
    Ok(fs::write(to.join("Cargo.toml"), manifest.to_string())?)
}

/// Writes our crate with the public items of that `version` of candle-flash-attn.
pub fn write_flash_attn(version: &str, to: &Path) -> Result<()> {
    fs::create_dir_all(to.join("src"))?;
    fs::write(
        to.join("Cargo.toml"),
        include_str!("../files/flash_attn.toml").replace("VERSION", version),
    )?;
    Ok(fs::write(to.join("src/lib.rs"), include_str!("../files/flash_attn.rs"))?)
}

fn edited(name: &str, file: &Path, mut text: String) -> Result<String> {
    for &(_, _, anchor, count, new) in
        EDITS.iter().filter(|edit| edit.0 == name && file == Path::new("src").join(edit.1))
    {
        ensure!(
            text.matches(anchor).count() == count,
            "{name}'s {} is not as it was published",
            file.display()
        );
        text = text.replace(anchor, &new.replace('@', anchor));
    }
    // Its macro names the feature of the crate that calls it.
    if file.ends_with("test_utils.rs") {
        return Ok(text);
    }
    Ok(CUDA_FEATURES
        .iter()
        .fold(text, |text, feature| text.replace(&format!("feature = \"{feature}\""), "any()")))
}
