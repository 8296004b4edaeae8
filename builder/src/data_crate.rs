//! The crates that carry the images of tilekit's families, each under the registry's 10 MB.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::store::write_if_different;

/// Makes the `folder` of a family's images a crate.
pub fn write(folder: &Path, family: &str) -> Result<()> {
    let manifest = format!(
        r#"# Written by tilekit-build.
[package]
name = "tilekit-images-{family}"
description = "The compiled kernels of tilekit's {family} family"
version.workspace = true
edition.workspace = true
rust-version.workspace = true
license.workspace = true

[lib]
path = "lib.rs"
test = false
doctest = false
"#
    );
    let source = format!(
        r#"//! The compiled kernels of tilekit's {family} family. Written by tilekit-build.

#![no_std]

/// The architecture, the name and the bytes of each archive.
pub static ARCHIVES: &[(&str, &str, &[u8])] = include!("archives.rs");
"#
    );
    fs::create_dir_all(folder)?;
    write_if_different(&folder.join("Cargo.toml"), &manifest)?;
    write_if_different(&folder.join("lib.rs"), &source)
}
