//! Finds which GPU backend candle has: tilekit's, if `cargo tilekit patch-candle` has run, or its own, or none.

use std::env::var_os;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(r#"cargo::rustc-check-cfg=cfg(gpu, values(none(), "tilekit", "cuda"))"#);
    let backends = [("DEP_CANDLE_TILEKIT_PATCHED", "tilekit"), ("CARGO_FEATURE_CUDA", "cuda")];
    if let Some((_, backend)) = backends.iter().find(|(name, _)| var_os(name).is_some()) {
        println!("cargo::rustc-cfg=gpu\ncargo::rustc-cfg=gpu={backend:?}");
    }
}
