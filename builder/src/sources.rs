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

pub struct Sources {
    /// For each kernel: the tools, the recipe, the layers, and the kernels' files that it can use.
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
            for (path, text) in used_by(&layers, (!is_foreign).then_some(family), &own).chain(&own)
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

/// The text of each Rust file, by its path.
type Tree = BTreeMap<String, String>;

/// The files of `layers` that a kernel can depend on: one of tilekit's, which is `family`, or one
/// whose source is `own`. That is every file but those of the kernels that nothing here names.
fn used_by<'a>(
    layers: &'a Tree,
    family: Option<&str>,
    own: &Tree,
) -> impl Iterator<Item = (&'a String, &'a String)> + use<'a> {
    let kernel_of = |path: &'a str| {
        path.strip_prefix("/grid/")?.strip_suffix(".rs").filter(|name| is_shipped(name))
    };
    let files = layers.iter().filter(|(path, _)| !LISTS.contains(&path.as_str()));
    let (mut used, mut unused): (Vec<_>, Vec<_>) =
        files.partition(|(path, _)| kernel_of(path).is_none_or(|name| Some(name) == family));
    let mut unread: Vec<_> = used.iter().map(|file| file.1).chain(own.values()).collect();
    while let Some(text) = unread.pop() {
        let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        let is_named =
            |file: &mut (&'a String, _)| kernel_of(file.0).is_some_and(|name| code.contains(name));
        for file in unused.extract_if(.., is_named) {
            unread.push(file.1);
            used.push(file);
        }
    }
    used.sort_unstable();
    used.into_iter()
}

fn read_tree(folder: &Path, prefix: &str) -> Result<Tree> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> Tree {
        files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
    }

    #[test]
    fn a_kernel_depends_on_every_layer_and_on_the_kernels_that_it_names() {
        let layers = tree(&[
            ("/catalog.rs", "copy_any copy_box copy_join gemm_tma"),
            ("/grid/copy_any.rs", "use super::copy_box::Runs;"),
            ("/grid/copy_box.rs", "// Unlike copy_join\nuse super::gemm_tma;"),
            ("/grid/copy_join.rs", ""),
            ("/grid/gemm_tma.rs", ""),
            ("/wave/mma.rs", ""),
        ]);
        let used = |family, own: &[_]| {
            Vec::from_iter(used_by(&layers, family, &tree(own)).map(|file| file.0.as_str()))
        };
        assert_eq!(used(Some("attention"), &[]), ["/wave/mma.rs"]);
        assert_eq!(used(Some("copy_join"), &[]), ["/grid/copy_join.rs", "/wave/mma.rs"]);
        assert_eq!(
            used(Some("copy_any"), &[]),
            ["/grid/copy_any.rs", "/grid/copy_box.rs", "/grid/gemm_tma.rs", "/wave/mma.rs"]
        );
        let own = [("/mine.rs", "use tilekit_kernels::grid::gemm_tma::Tiling;")];
        assert_eq!(used(None, &own), ["/grid/gemm_tma.rs", "/wave/mma.rs"]);
    }
}
