//! The hash that says whether an image is current.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use tilekit_kernels::arch::{Arch, Vendor};

use crate::entry::is_shipped;
use crate::tools::Tools;
use crate::{Entry, Package};

/// The parts of the builder that decide an image's bytes, and so hold every flag.
const RECIPE: [&str; 5] = [
    include_str!("frontend.rs"),
    include_str!("lower.rs"),
    include_str!("prelude.ll"),
    include_str!("prelude-amdgpu.ll"),
    include_str!("device-crate.toml"),
];

/// The part that has no effect on AMD.
const NVIDIA_RECIPE: &str = include_str!("assembly.rs");

/// Files that only list instances and kernels. An entry carries its own line of the catalog.
const LISTS: [&str; 3] = ["/catalog.rs", "/grid/mod.rs", "/instance/listing.rs"];

/// The parts of the layers that only some operations' kernels use, so that a change there rebuilds
/// no others.
const SCOPES: [(&[&str], &[&str]); 2] = [
    (&["conv"], &["/layout/unfolded", "/thread/convolve", "/grid/conv"]),
    (
        &["conv", "gemm"],
        &[
            "/layout/slab",
            "/thread/epilogue",
            "/wave/",
            "/block/product/",
            "/block/ring",
            "/block/squares",
            "/block/warpgroup",
            "/grid/persistent",
            "/grid/product",
            "/grid/staged",
            "/grid/tiled",
            "/grid/units",
        ],
    ),
];

pub struct Sources {
    /// For each kernel: the tools, the recipe, the layers that it can use, and its own file.
    families: BTreeMap<&'static str, Sha256>,
}

impl Sources {
    pub fn read(tools: &Tools, entries: &[Entry]) -> Result<Self> {
        let mut common = Sha256::new_with_prefix(&tools.versions);
        RECIPE.iter().for_each(|text| common.update(text));
        let layers = read_tree(&Package::LAYERS.sources(), "")?;
        let mut families = BTreeMap::new();
        for same in entries.chunk_by(|a, b| a.family == b.family) {
            let Entry { family, home, .. } = same[0];
            let (mut hash, is_foreign) = (common.clone(), home != Package::LAYERS);
            let own = if is_foreign { read_tree(&home.sources(), "")? } else { BTreeMap::new() };
            let used = layers.iter().filter(|(path, _)| is_foreign || can_use(family, path));
            for (path, text) in used.filter(|(path, _)| !LISTS.contains(&path.as_str())).chain(&own)
            {
                hash = hash.chain_update(path).chain_update(text);
            }
            families.insert(family, hash);
        }
        Ok(Self { families })
    }

    pub fn hash(&self, arch: Arch, entry: &Entry) -> String {
        let family = self.families.get(entry.family).cloned().unwrap_or_default();
        let hash = family.chain_update(&entry.definition);
        let hash =
            hash.chain_update(if arch.vendor() == Vendor::Nvidia { NVIDIA_RECIPE } else { "" });
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Whether one of tilekit's kernels can depend on a file. None depends on another's.
fn can_use(family: &str, path: &str) -> bool {
    let name = path.strip_prefix("/grid/").and_then(|file| file.strip_suffix(".rs"));
    if name.is_some_and(is_shipped) {
        return Some(family) == name;
    }
    let scope = SCOPES.iter().find(|(_, paths)| paths.iter().any(|start| path.starts_with(start)));
    scope.is_none_or(|(operations, _)| operations.iter().any(|name| family.starts_with(name)))
}

/// The text of each Rust file, by its path.
fn read_tree(folder: &Path, prefix: &str) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let entry = entry?;
        let name = format!("{prefix}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            files.extend(read_tree(&entry.path(), &name)?);
        } else if name.ends_with(".rs") {
            files.insert(name, fs::read_to_string(entry.path())?);
        }
    }
    Ok(files)
}
