//! The host crate's structure, read from its source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each uses only those before it.
const LAYERS: [&str; 6] = ["base", "runtime", "plan", "ops", "transfer", "tune"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The tokens of each of a layer's files, without comments, tests and the command's part.
fn files(layer: &str) -> Vec<(PathBuf, Vec<String>)> {
    fn flatten(stream: TokenStream, all: &mut Vec<String>) {
        for tree in stream {
            match tree {
                TokenTree::Group(group) if group.stream().to_string().starts_with("doc ") => {}
                TokenTree::Group(group) => {
                    let is_braced = group.delimiter() == Delimiter::Brace;
                    all.push(if is_braced { "{" } else { "(" }.into());
                    flatten(group.stream(), all);
                    all.push(if is_braced { "}" } else { ")" }.into());
                }
                other => all.push(other.to_string()),
            }
        }
    }
    let mut paths = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../host/src").join(layer));
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    paths.retain(|path| !path.ends_with("command.rs") && !path.ends_with("tests.rs"));
    let read = |path: PathBuf| {
        let (text, mut tokens) = (std::fs::read_to_string(&path).unwrap(), Vec::new());
        flatten(text.split("mod tests {").next().unwrap().parse().unwrap(), &mut tokens);
        (path, tokens)
    };
    paths.into_iter().map(read).collect()
}

#[test]
fn each_layer_names_only_those_before_it() {
    for (nth, layer) in LAYERS.iter().enumerate() {
        for (path, tokens) in files(layer) {
            // An exported macro's `$crate` is expanded in the caller's crate.
            let is_path = |it: &&[String]| it[0] != "$" && it[1..4] == ["crate", ":", ":"];
            for path_start in tokens.windows(5).filter(is_path) {
                let module = &*path_start[4];
                assert!(LAYERS[..=nth].contains(&module), "{path:?} uses crate::{module}");
            }
        }
    }
}

/// A layer may add methods to an earlier layer's types, and calling one takes no import.
#[test]
fn no_layer_calls_a_method_that_a_later_one_adds() {
    const EXTENDED: [&str; 5] = ["Stream", "Device", "Tensor", "Tiling", "Tuning"];
    let all = LAYERS.map(files);
    let mut first_definitions = BTreeMap::new();
    let mut added = BTreeSet::new();
    for (nth, files) in all.iter().enumerate() {
        for (_, tokens) in files {
            let mut is_extension = false;
            for item in tokens.windows(12) {
                if item[0] == "impl" {
                    is_extension = EXTENDED.contains(&&*item[1]);
                } else if item[0] == "fn" && item.iter().any(|token| token == "self") {
                    first_definitions.entry(&item[1]).or_insert(nth);
                    added.extend(is_extension.then_some(&item[1]));
                }
            }
        }
    }
    assert!(added.iter().any(|name| *name == "gemm"));
    for (nth, files) in all.iter().enumerate() {
        for (path, tokens) in files {
            for call in tokens.windows(4).filter(|it| it[1] == "." && it[3] == "(") {
                // The standard library has these too, so only their receiver tells.
                if ["map", "fill"].contains(&&*call[2]) && call[0] != "stream" {
                    continue;
                }
                let is_later = added.contains(&call[2]) && first_definitions[&call[2]] > nth;
                assert!(!is_later, "{path:?} calls {}", call[2]);
            }
        }
    }
}

#[test]
fn no_operation_reads_the_name_of_a_kernel() {
    for (path, tokens) in ["ops", "tune"].into_iter().flat_map(files) {
        let reads_name = tokens.windows(3).any(|call| call == [".", "kernel", "("]);
        let spells_name = tokens.iter().filter(|token| token.starts_with('"')).any(|text| {
            tilekit::instances().iter().any(|instance| text.contains(instance.kernel()))
        });
        assert!(!reads_name && !spells_name, "{path:?}");
    }
}
