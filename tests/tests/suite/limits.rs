//! Input past a stated limit is refused quickly, and in little memory.
#![cfg(unix)]

use std::time::{Duration, Instant};

use crate::support::command::{Folder, Ran};

#[test]
fn input_past_each_limit_is_refused_within_a_second_and_a_gigabyte() {
    let folder = Folder::new();
    // These files are sparse, and each is one line.
    for name in ["huge.txt", "huge.json"] {
        std::fs::File::create(folder.path(name)).unwrap().set_len(8 << 30).unwrap();
    }
    folder.write("long.txt", format!("copy --shape 1{}", "x1".repeat(400_000)));
    let ones = |count| vec!["1"; count].join("x");
    for (arguments, message) in [
        ("run huge.txt".into(), "at most 1048576 bytes"),
        ("tune long.txt".into(), "long.txt:1: a line has at most 4096 bytes"),
        ("copy --shape 1 --tuning huge.json".into(), "at most 16777216 bytes"),
        (format!("copy --shape {}", ones(9)), "at most 8 axes"),
        (format!("explain copy --shape {0} --permute {0}", ones(50_000)), "at most 8 axes"),
        ("gemm --size 2 --batch 2x2x2x2 --views 1".into(), "at most three batch axes"),
        (format!("conv --image {} --filter 1 --out-channels 1", ones(6)), "1 to 3"),
        ("copy --shape 2147483648x2147483648".into(), "under 2^62"),
        ("gemm --size 4000000000".into(), "under 2^62"),
        ("im2col --image 9x9x99999999x99999999 --filter 9999".into(), "under 2^62"),
        ("copy --shape 2000000000000000000 --dtype u8".into(), "more blocks than one launch has"),
    ] {
        // The best of a few tries leaves out what other tests take of the machine.
        let is_quick = |_| {
            let start = Instant::now();
            Ran::from(folder.capped(1 << 30, &format!("{arguments} --device emulator")))
                .fails(2, message);
            start.elapsed() < Duration::from_secs(1)
        };
        assert!((0..3).any(is_quick), "{message}");
    }
}

#[test]
fn a_case_that_memory_cannot_hold_succeeds_or_gets_status_3() {
    for case in [
        "copy --shape 100000000 --dtype u8",
        "conv --image 0x1x1000000x1000000 --out-channels 1 --filter 3 --pass weights",
    ] {
        let ran =
            Ran::from(Folder::new().capped(3_000_000_000, &format!("{case} --device emulator")));
        assert!(
            ran.status == 0 || (ran.status == 3 && ran.err.contains("has no room")),
            "{}",
            ran.err
        );
    }
}
