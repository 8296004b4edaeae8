//! Compiles the catalog's images.

#[path = "src/catalog.rs"]
mod catalog;

use tilekit_build::{Arch, Builder, Error};

fn main() -> Result<(), Error> {
    // Cargo also runs this again whenever the catalog or tilekit changes, since it is built of
    // them.
    println!("cargo::rerun-if-env-changed=TILEKIT_TOOLS");
    let out = std::env::var_os("OUT_DIR").expect("cargo sets it");
    Builder::new::<catalog::Catalog>(out).archs([Arch::Sm80, Arch::Sm90a]).build()
}
