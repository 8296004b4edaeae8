//! Tells the build scripts of dependent crates, such as tilekit-candle, that this candle runs on tilekit.

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:patched=1");
}
