//! Lists the committed archives of images, so that the library embeds whichever there are.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=compiled");
    let mut rows = Vec::new();
    for arch in fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("compiled"))? {
        let arch = arch?;
        for file in fs::read_dir(arch.path()).into_iter().flatten() {
            let file = file?;
            if let Some(family) = file.file_name().to_string_lossy().strip_suffix(".tar.xz") {
                rows.push((arch.file_name(), family.to_owned(), file.path()));
            }
        }
    }
    rows.sort();
    let mut table = String::new();
    for (arch, family, path) in rows {
        writeln!(table, "({arch:?}, {family:?}, include_bytes!({path:?})),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("archives.rs"), format!("&[{table}]"))?)
}
