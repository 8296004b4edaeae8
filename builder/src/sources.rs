//! The hash that says whether an image is current. It is of tokens, so comments and formatting are
//! no part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use sha2::{Digest, Sha256};

use crate::{Entry, Package};

/// The parts of the builder that decide an image's bytes, and so hold every flag.
const RECIPE: [&str; 4] = [
    include_str!("edit.rs"),
    include_str!("frontend.rs"),
    include_str!("lower.rs"),
    include_str!("machine_code.rs"),
];
const PRELUDES: [&str; 3] = [
    include_str!("prelude.ll"),
    include_str!("prelude-amdgpu.ll"),
    include_str!("device-crate.toml"),
];

/// Files that only list instances and families. An entry carries its own line of the catalog.
const LISTS: [&str; 3] = ["/catalog.rs", "/grid/mod.rs", "/instance/listing.rs"];

/// Parts of the layers that count only for the shipped kernels whose own files spell one of some names.
const OPTIONAL: [(&[&str], &[&str]); 3] = [
    (
        &["Tile", "collective"],
        &["/collective.rs", "/instance/signature.rs", "/mma/wave.rs", "/tile/"],
    ),
    (&["Tile", "collective", "epilogue", "math", "pipeline"], &["/math/"]),
    (
        &["epilogue", "mma", "pipeline"],
        &[
            "/arch/amdgpu/matrix.rs",
            "/arch/async_copy.rs",
            "/arch/matrix.rs",
            "/arch/nvptx/async_copy.rs",
            "/arch/nvptx/matrix.rs",
            "/epilogue/",
            "/mma/shared.rs",
            "/pipeline/",
        ],
    ),
];

pub struct Sources {
    /// For each kernel: the tools, the recipe, the layers, and the families' files that it can use.
    kernels: BTreeMap<&'static str, Sha256>,
}

/// The tokens of each Rust file, by its path.
type Tree = BTreeMap<String, Vec<String>>;

impl Sources {
    /// `versions` are those of the tools.
    pub fn read(versions: &str, entries: &[Entry]) -> Result<Self> {
        let mut common = Sha256::new_with_prefix(versions);
        for text in RECIPE {
            common.update(tokens(text)?.join(" "));
        }
        let lines = PRELUDES.iter().flat_map(|text| text.lines());
        lines.filter(|line| !line.trim_start().starts_with(';')).for_each(|one| common.update(one));

        let layers = read_tree(&Package::LAYERS.sources(), "")?;
        let mut kernels = BTreeMap::new();
        for same in entries.chunk_by(|a, b| a.kernel == b.kernel) {
            let Entry { kernel, home, .. } = same[0];
            let (mut hash, is_foreign) = (common.clone(), home != Package::LAYERS);
            let own = if is_foreign { read_tree(&home.sources(), "")? } else { Tree::new() };
            let names = own.values().flatten().map(String::as_str);
            let mut used = used_by(&layers, names.chain([kernel]).collect());
            let families = used.iter().filter(|file| module_in_family(file.0).is_some());
            let spelled: BTreeSet<&str> =
                families.flat_map(|file| file.1.iter().map(String::as_str)).collect();
            for (names, parts) in OPTIONAL {
                if !is_foreign && !names.iter().any(|name| spelled.contains(name)) {
                    used.retain(|path, _| !parts.iter().any(|part| path.starts_with(part)));
                }
            }
            for (path, tokens) in used.into_iter().chain(&own) {
                hash = hash.chain_update(path).chain_update(tokens.join(" "));
            }
            kernels.insert(kernel, hash);
        }
        Ok(Self { kernels })
    }

    pub fn hash(&self, entry: &Entry) -> String {
        let kernel = self.kernels.get(entry.kernel).cloned().unwrap_or_default();
        let hash = kernel.chain_update(&entry.definition).finalize();
        hash[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// The files that code with these `names` can depend on. That is every layer, and each file in a
/// family's folder whose module it names, directly or through another such file.
fn used_by<'a>(
    layers: &'a Tree,
    mut names: BTreeSet<&'a str>,
) -> BTreeMap<&'a String, &'a Vec<String>> {
    let files = layers.iter().filter(|(path, _)| !LISTS.iter().any(|list| path.ends_with(list)));
    let (mut unused, mut used): (BTreeMap<_, _>, _) =
        files.partition(|(path, _)| module_in_family(path).is_some());
    loop {
        let is_named = |path: &&String, _: &mut _| {
            module_in_family(path).is_some_and(|[_, module]| names.contains(module))
        };
        let named: Vec<_> = unused.extract_if(.., is_named).collect();
        if named.is_empty() {
            return used;
        }
        for (path, tokens) in named {
            names.extend(module_in_family(path).into_iter().flatten());
            names.extend(tokens.iter().map(String::as_str));
            used.insert(path, tokens);
        }
    }
}

/// The family and the module of a file in a family's folder. A `mod.rs` is its folder's module.
fn module_in_family(path: &str) -> Option<[&str; 2]> {
    let within = path.strip_prefix("/grid/")?.strip_suffix(".rs")?;
    let module = within.strip_suffix("/mod").unwrap_or(within).rsplit('/').next()?;
    Some([within.split_once('/')?.0, module])
}

/// Those of Rust source, without its doc attributes.
fn tokens(source: &str) -> Result<Vec<String>> {
    fn flatten(stream: TokenStream, all: &mut Vec<String>) {
        for tree in stream {
            let TokenTree::Group(group) = tree else {
                all.push(tree.to_string());
                continue;
            };
            let is_doc =
                group.stream().into_iter().next().is_some_and(|it| it.to_string() == "doc");
            match all.iter().rposition(|token| token != "!") {
                Some(at) if is_doc && group.delimiter() == Delimiter::Bracket && all[at] == "#" => {
                    all.truncate(at);
                }
                _ => {
                    all.push(format!("{:?}(", group.delimiter()));
                    flatten(group.stream(), all);
                    all.push(")".into());
                }
            }
        }
    }
    let mut all = Vec::new();
    flatten(source.parse().map_err(|error| anyhow!("{error}"))?, &mut all);
    Ok(all)
}

/// Without each `mod NAME;`, so that a new kernel in a family leaves the others' hashes alone.
fn without_declarations(tokens: Vec<String>) -> Vec<String> {
    let is_declaration = |item: &&[String]| matches!(item, [.., word, _, _] if word == "mod");
    let items = tokens.split_inclusive(|token| token == ";");
    items.filter(|item| item.len() > 4 || !is_declaration(item)).flatten().cloned().collect()
}

fn read_tree(folder: &Path, prefix: &str) -> Result<Tree> {
    let mut files = Tree::new();
    for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let (entry, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let name = format!("{prefix}/{}", entry.display());
        if path.is_dir() {
            files.extend(read_tree(&path, &name)?);
        } else if name.ends_with(".rs") {
            let all = tokens(&fs::read_to_string(&path)?).context(name.clone())?;
            let is_list = entry == "mod.rs" && module_in_family(&name).is_some();
            files.insert(name, if is_list { without_declarations(all) } else { all });
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_new_modules_leave_the_tokens_alone() {
        let plain = tokens("pub fn f() -> u8 { b'/' + 1 }").unwrap();
        let commented =
            "//! A.\n/// B.\n#[doc(hidden)]\npub fn f() -> u8 {\n// C.\nb'/' /* D */ + 1 }";
        assert_eq!(tokens(commented).unwrap(), plain);
        assert_ne!(tokens("#[inline] pub fn f() -> u8 { b'/' + 1 }").unwrap(), plain);
        assert_ne!(tokens("pub fn f() -> u8 { (b'/') + 1 }").unwrap(), plain);
        let list = |text| without_declarations(tokens(text).unwrap());
        assert_eq!(list("mod a; pub mod b; pub use a::A;"), tokens("pub use a::A;").unwrap());
    }

    #[test]
    fn a_kernel_depends_on_every_layer_and_on_the_modules_that_it_names() {
        let files = [
            ("/grid/conv/conv_fma.rs", "use crate::grid::gemm::tiled; // Unlike gemm_tma."),
            ("/grid/gemm/catalog.rs", "gemm_tma"),
            ("/grid/gemm/gemm_tma.rs", ""),
            ("/grid/gemm/mod.rs", "pub use catalog::Catalog;"),
            ("/grid/gemm/tiled.rs", ""),
            ("/mma/fma.rs", ""),
        ];
        let layers = Tree::from(files.map(|(path, text)| (path.into(), tokens(text).unwrap())));
        let used = |name| Vec::from_iter(used_by(&layers, [name].into()).into_keys().cloned());
        assert_eq!(used("attention"), ["/mma/fma.rs"]);
        assert_eq!(used("gemm_tma"), [2, 3, 5].map(|nth| files[nth].0));
        assert_eq!(used("conv_fma"), [0, 3, 4, 5].map(|nth| files[nth].0));
    }
}
