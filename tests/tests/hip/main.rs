//! The HIP loader, against a double of the library. No AMD GPU has run it.
#![cfg(target_os = "linux")]

#[path = "../suite/support/command.rs"]
#[expect(dead_code, reason = "the suite uses the rest")]
mod command;
#[cfg(clippy)]
mod double;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use command::{Folder, Ran};
use tilekit::{DType, Device, Selector};

const CASE: &str = "copy --shape 5000 --to f16 --check none --repeat 1 --device hip:1";
const CARDS: &str = "gfx1100 gfx90a:sramecc+:xnack-";

/// Points `command` at the double, as the library of that major version of ROCm.
fn with_double(command: &mut Command, major: u32) -> &mut Command {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hip");
        let library = |major| folder.join(format!("{major}/libamdhip64.so.{major}"));
        [6, 7]
            .iter()
            .for_each(|major| std::fs::create_dir_all(folder.join(major.to_string())).unwrap());
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hip/double.rs");
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).arg(library(7)).arg(source);
        assert!(rustc.status().unwrap().success());
        std::fs::copy(library(7), library(6)).unwrap();
        folder
    });
    let settings = [("CALLS", "calls"), ("CARDS", CARDS), ("ROCM", "70051831")];
    command
        .env("LD_LIBRARY_PATH", FOLDER.join(major.to_string()))
        .envs(settings)
        .env_remove("TILEKIT_ARCH")
}

/// The command's outcome, and the calls that it made.
fn run(arguments: &str, settings: &[(&str, &str)]) -> (Ran, Vec<String>) {
    let folder = Folder::new();
    let ran =
        folder.run_with(arguments, |command| _ = with_double(command, 7).envs(settings.to_vec()));
    (ran, calls(&folder.read("calls")))
}

fn calls(log: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(log).lines().map(Into::into).collect()
}

fn name(call: &str) -> &str {
    call.split(' ').next().unwrap()
}

#[track_caller]
fn has_in_order(calls: &[String], expected: &[&str]) {
    let mut rest = calls.iter();
    for call in expected {
        assert!(rest.any(|made| made == call), "`{call}` is not in its place in {calls:#?}");
    }
}

/// All that was made has been ended, and the first card is current again.
#[track_caller]
fn is_tidy(calls: &[String]) {
    let count = |wanted| calls.iter().filter(|call| name(call) == wanted).count();
    for (make, end) in [
        ("hipStreamCreateWithFlags", "hipStreamDestroy"),
        ("hipEventCreateWithFlags", "hipEventDestroy"),
        ("hipMallocAsync", "hipFreeAsync"),
        ("hipStreamEndCapture", "hipGraphDestroy"),
        ("hipGraphInstantiateWithFlags", "hipGraphExecDestroy"),
    ] {
        assert_eq!(count(make), count(end), "{make} in {calls:#?}");
    }
    assert_eq!(
        count("hipModuleLoadData"),
        count("hipModuleGetFunction") + count("hipModuleUnload")
    );
    let last = calls.iter().rfind(|call| name(call) == "hipSetDevice");
    assert!(last.is_none_or(|call| call == "hipSetDevice 0"));
}

#[test]
fn a_case_loads_launches_and_times_on_the_card_that_is_asked_for() {
    let (ran, calls) = run(&format!("{CASE} --json"), &[]);
    let result = &ran.json()[0];
    assert_eq!(result["device"], "hip:1 (Double, gfx90a)");
    assert_eq!(result["time_us"], 250.0);
    // 5,000 elements are three tiles of 2,048.
    let launch = "hipModuleLaunchKernel 3 1 1 256 1 1 0 3 0";
    has_in_order(
        &calls,
        &[
            "hipInit 0",
            "hipDeviceGet 1",
            "hipDeviceGetAttribute 63",
            "hipSetDevice 1",
            "hipModuleLoadData 0x3f",
            "hipModuleGetFunction copy_vector_f32_f16_v4_r2",
            "hipStreamCreateWithFlags 1",
            "hipMallocAsync",
            launch,
            "hipStreamSynchronize",
            "hipStreamBeginCapture 2",
            launch,
            "hipStreamEndCapture",
            "hipGraphInstantiateWithFlags 0",
            "hipEventRecord 3",
            "hipGraphLaunch",
            "hipEventRecord 3",
            "hipEventSynchronize",
            "hipEventElapsedTime",
        ],
    );
    is_tidy(&calls);
}

#[test]
fn each_card_takes_the_code_object_of_its_family() {
    // The numbers are LLVM's `EF_AMDGPU_MACH`.
    for (card, number) in [
        ("gfx942:sramecc+:xnack+", "5f"),
        ("gfx950:sramecc+:xnack-", "5f"),
        ("gfx1100", "54"),
        ("gfx1103", "54"),
        ("gfx1151", "54"),
        ("gfx1200", "59"),
        ("gfx1201", "59"),
    ] {
        let (ran, calls) = run(CASE, &[("CARDS", &format!("gfx90a {card}"))]);
        ran.passes();
        has_in_order(&calls, &[&format!("hipModuleLoadData 0x{number}")]);
    }
}

#[test]
fn a_card_or_a_runtime_that_cannot_serve_is_named() {
    let cards = [("CARDS", "gfx942 gfx906:xnack- gfx1201")];
    run(CASE, &cards).0.fails(2, "`cargo xtask build-kernels --arch gfx906`");
    let listed = run("devices", &cards).0.passes();
    assert!(listed.contains("Double is a gfx906") && listed.contains("Double, as gfx1201"));
    run(CASE, &[("CARDS", "gfx942")]).0.fails(3, "number 1 was asked for, and the driver finds 1");
    run(CASE, &[("ROCM", "60342134")]).0.fails(3, "this is ROCm 6.3, and the images need 6.4");
    run(CASE, &[("FAIL", "hipInit 1 100")]).0.fails(3, "no HIP device: the driver finds no GPU");
    run(CASE, &[("FAIL", "hipMallocAsync 1 2")]).0.fails(3, "Double has no room for");
    run(&format!("{CASE} --arch gfx942"), &[]).0.fails(2, "cannot run images for gfx942");
}

#[test]
fn the_library_of_rocm_6_is_found_too() {
    let ran =
        Folder::new().run_with(CASE, |command| _ = with_double(command, 6).env("ROCM", "60443484"));
    assert!(ran.passes().contains("hip:1"));
}

#[test]
fn a_failure_of_any_call_is_reported_and_leaves_nothing_behind() {
    let all = run(CASE, &[]).1;
    // Ending a thing has nobody to report to.
    let reports = |call: &&str| {
        call.starts_with("hip") && !call.contains("Destroy") && *call != "hipFreeAsync"
    };
    let names: std::collections::BTreeSet<_> =
        all.iter().map(|call| name(call)).filter(reports).collect();
    assert!(names.len() > 20, "{names:?}");
    for call in names {
        let (ran, calls) = run(CASE, &[("FAIL", &format!("{call} 1 999"))]);
        assert_eq!((ran.status, ran.err.lines().count()), (3, 1), "{call}: {}", ran.err);
        assert!(ran.err.contains(&format!("{call} failed: planted (error 999)")), "{}", ran.err);
        has_in_order(&calls, &["hipGetLastError"]);
        is_tidy(&calls);
    }
}

#[test]
fn a_borrowed_stream_gets_the_work_and_meets_the_queue_of_an_owned_tensor() {
    const NAME: &str = "a_borrowed_stream_gets_the_work_and_meets_the_queue_of_an_owned_tensor";
    // The loader's path is fixed when a program starts, so the work is done in another.
    if std::env::var_os("CALLS").is_some() {
        let device = Device::open(Selector::Hip(1)).unwrap();
        // SAFETY: 2 is the per-thread stream, and the double runs no kernel.
        let (stream, source) = unsafe {
            let stream = device.borrow_stream(std::ptr::without_provenance_mut(2)).unwrap();
            (stream, device.borrow_memory(4096, DType::F32, 4).unwrap())
        };
        let mut owned = stream.upload(&[1f32, 2.0, 3.0, 4.0]).unwrap();
        stream.copy(&source, &mut owned).unwrap();
        assert!(stream.download::<f32>(&owned).unwrap().into_iter().eq([1.0, 2.0, 3.0, 4.0]));
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output =
        with_double(&mut again, 7).args(["--exact", NAME]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let calls = calls(&std::fs::read(folder.path().join("calls")).unwrap());
    has_in_order(
        &calls,
        &[
            "hipEventCreateWithFlags 2",
            "hipEventRecord 3",
            "hipStreamWaitEvent 2 0",
            "hipModuleLaunchKernel 1 1 1 256 1 1 0 2 0",
            "its first word 4096",
            "hipEventRecord 2",
            "hipStreamWaitEvent 3 0",
        ],
    );
    is_tidy(&calls);
}

#[test]
#[ignore = "it needs ROCm's library on the loader's path, and no AMD GPU"]
fn the_real_hip_library_finds_no_device() {
    let listed = Folder::new().run("devices").passes();
    assert!(listed.contains("there is no HIP device: the driver finds no GPU"), "{listed}");
}
