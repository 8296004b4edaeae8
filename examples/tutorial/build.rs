fn main() -> Result<(), tilekit_build::Error> {
    println!("cargo::rerun-if-env-changed=TILEKIT_TOOLS");
    let out = std::env::var_os("OUT_DIR").expect("cargo sets it");
    tilekit_build::Builder::new::<tutorial_kernels::Catalog>(out).build()
}
