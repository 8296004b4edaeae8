//! Fuzzes the parser that `PARSER` names. `fuzz/run` builds and starts it.
#![no_main]

use std::sync::LazyLock;

use tilekit_tests::fuzz;

static PARSER: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("geometry") => fuzz::geometry,
    Ok("tiling") => fuzz::tiling,
    Ok("case-file") => fuzz::case_file,
    Ok("tuning-file") => fuzz::tuning_file,
    _ => panic!("the parsers are geometry, tiling, case-file and tuning-file"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(&String::from_utf8_lossy(bytes)));
