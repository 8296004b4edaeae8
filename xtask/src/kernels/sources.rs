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

pub struct Sources {
    /// The tools, the recipe and the layers, which every image depends on.
    common: Sha256,
    /// Each kernel's own file.
    families: BTreeMap<&'static str, String>,
}

impl Sources {
    pub fn read(root: &Path, tools: &Tools, entries: &[Entry]) -> Result<Self> {
        let mut files = BTreeMap::new();
        read_tree(&root.join("kernels/src"), "", &mut files)?;
        // An entry carries its own line of the catalog.
        files.remove("/catalog.rs");
        let families = (entries.iter())
            .filter_map(|e| Some((e.family, files.remove(&format!("/grid/{}.rs", e.family))?)))
            .collect();

        let mut common = Sha256::new_with_prefix(&tools.versions);
        RECIPE.iter().for_each(|text| common.update(text));
        for (path, text) in &files {
            common.update(path);
            common.update(text);
        }
        Ok(Self { common, families })
    }

    pub fn hash(&self, arch: Arch, entry: &Entry) -> String {
        let family = self.families.get(entry.family).map_or("", String::as_str);
        let hash = self.common.clone().chain_update(family).chain_update(&entry.definition);
        let hash =
            hash.chain_update(if arch.vendor() == Vendor::Nvidia { NVIDIA_RECIPE } else { "" });
        hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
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
