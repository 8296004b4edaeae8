//! The hash that says whether an image is current.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::Result;
use sha2::{Digest, Sha256};
use tilekit_kernels::arch::{Arch, Vendor};

use super::{Entry, Tools};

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

/// The parts of the layers that only some operations' kernels use, so that a change there rebuilds
/// no others.
const SCOPES: [(&[&str], &[&str]); 2] = [
    (&["conv"], &["/layout/unfolded", "/thread/convolve", "/block/product/gather", "/grid/conv"]),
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
        ],
    ),
];

pub struct Sources {
    /// For each kernel: the tools, the recipe, the layers that it can use, and its own file.
    families: BTreeMap<&'static str, Sha256>,
}

impl Sources {
    pub fn read(root: &Path, tools: &Tools, entries: &[Entry]) -> Result<Self> {
        let mut files = BTreeMap::new();
        read_tree(&root.join("kernels/src"), "", &mut files)?;
        // An entry carries its own line of the catalog, and the other file only lists the kernels.
        files.remove("/catalog.rs");
        files.remove("/grid/mod.rs");
        let own: Vec<_> = (entries.iter())
            .filter_map(|e| Some((e.family, files.remove(&format!("/grid/{}.rs", e.family))?)))
            .collect();

        let mut common = Sha256::new_with_prefix(&tools.versions);
        RECIPE.iter().for_each(|text| common.update(text));
        let hash = |(family, own): (&'static str, String)| {
            let used = files.iter().filter(|(path, _)| can_use(family, path));
            let add = |hash: Sha256, (path, text)| hash.chain_update(path).chain_update(text);
            (family, used.fold(common.clone(), add).chain_update(own))
        };
        Ok(Self { families: own.into_iter().map(hash).collect() })
    }

    pub fn hash(&self, arch: Arch, entry: &Entry) -> String {
        let family = self.families.get(entry.family).cloned().unwrap_or_default();
        let hash = family.chain_update(&entry.definition);
        let hash =
            hash.chain_update(if arch.vendor() == Vendor::Nvidia { NVIDIA_RECIPE } else { "" });
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn can_use(family: &str, path: &str) -> bool {
    let scope = SCOPES.iter().find(|(_, paths)| paths.iter().any(|start| path.starts_with(start)));
    scope.is_none_or(|(operations, _)| operations.iter().any(|name| family.starts_with(name)))
}

fn read_tree(folder: &Path, prefix: &str, files: &mut BTreeMap<String, String>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}/{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            read_tree(&entry.path(), &name, files)?;
        } else if name.ends_with(".rs") {
            files.insert(name, fs::read_to_string(entry.path())?);
        }
    }
    Ok(())
}
