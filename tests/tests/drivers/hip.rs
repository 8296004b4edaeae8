//! The HIP loader. No AMD GPU has run it.

use std::collections::BTreeSet;

use tilekit::DType;

use crate::command::Folder;
use crate::harness::{HIP, HIP_6};

const CASE: &str = "copy --shape 5000 --to f16 --check none --repeat 1";

#[test]
fn a_case_loads_launches_and_times_on_the_card_that_is_asked_for() {
    let (ran, calls) = HIP.run(&format!("{CASE} --json"), &[]);
    let result = &ran.json()[0];
    assert_eq!(result["device"], "hip:1 (Double, gfx90a)");
    assert_eq!(result["time_us"], 250.0);
    // 5,000 elements are three tiles of 2,048.
    let launch = "hipModuleLaunchKernel 3 1 1 256 1 1 0 3 0";
    calls.has_in_order(&[
        "hipInit 0",
        "hipDeviceGet 1",
        "hipDeviceGetAttribute 63",
        "hipSetDevice 1",
        "hipModuleLoadData 0x3f",
        "hipModuleGetFunction copy_vector_f32_f16_v4_r2",
        "hipStreamCreateWithFlags 1",
        "hipMalloc 22528",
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
    ]);
    calls.is_tidy();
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
        let (ran, calls) = HIP.run(CASE, &[("CARDS", &format!("gfx90a {card}"))]);
        ran.passes();
        calls.has_in_order(&[&format!("hipModuleLoadData 0x{number}")]);
    }
}

#[test]
fn a_card_or_a_runtime_that_cannot_serve_is_named() {
    let cards = [("CARDS", "gfx942 gfx906:xnack- gfx1201")];
    HIP.run(CASE, &cards).0.fails(2, "`cargo xtask build-kernels --arch gfx906`");
    let listed = HIP.run("devices", &cards).0.passes();
    assert!(listed.contains("Double is a gfx906") && listed.contains("Double, as gfx1201"));
    HIP.run(CASE, &[("CARDS", "gfx942")])
        .0
        .fails(3, "number 1 was asked for, and the driver finds 1");
    HIP.run(CASE, &[("VERSION", "60342134")])
        .0
        .fails(3, "this is ROCm 6.3, and the images need 6.4");
    HIP.run(CASE, &[("FAIL", "hipInit 1 100")])
        .0
        .fails(3, "no HIP device: the driver finds no GPU");
    HIP.run("copy --shape 300000000", &[]).0.fails(3, "Double has no room for");
    HIP.run(&format!("{CASE} --arch gfx942"), &[]).0.fails(2, "cannot run images for gfx942");
}

#[test]
fn the_library_of_rocm_6_is_found_too() {
    assert!(HIP_6.run(CASE, &[]).0.passes().contains("hip:1"));
}

#[test]
fn an_installation_that_a_variable_names_is_found() {
    for variable in ["ROCM_PATH", "HIP_PATH"] {
        let prefix = HIP.prefix();
        HIP.run(CASE, &[("LD_LIBRARY_PATH", ""), (variable, prefix.to_str().unwrap())]).0.passes();
    }
}

#[test]
fn the_copy_that_the_process_has_loaded_comes_before_any_other() {
    let (loaded, other) = (HIP_6.prefix().join("lib").join(HIP_6.0), HIP.prefix());
    let settings =
        [("LD_PRELOAD", loaded.to_str().unwrap()), ("ROCM_PATH", other.to_str().unwrap())];
    HIP.calls_of(&settings, |_| {
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(mapped.contains(HIP_6.0) && !mapped.contains(HIP.0));
    });
}

#[test]
fn timing_cycles_through_four_times_the_infinity_cache() {
    let (ran, calls) = HIP.run("copy --shape 1000000 --check none", &[("CARDS", "gfx90a gfx942")]);
    ran.passes();
    let sizes = calls.0.iter().filter_map(|call| call.strip_prefix("hipMalloc "));
    assert!(sizes.map(|size| size.parse::<usize>().unwrap()).sum::<usize>() >= 4 * (256 << 20));
}

#[test]
fn a_result_that_differs_gets_status_1_and_no_file() {
    let folder = Folder::new();
    let case = format!("copy --shape 5 --output {}", folder.path("out.npy").display());
    let ran = HIP.run(&case, &[]).0;
    assert!(ran.status == 1 && ran.out.contains("DIFFERS"), "{}", ran.out);
    assert!(ran.err.starts_with(&format!("error: {case}: ")), "{}", ran.err);
    assert_eq!(folder.names(), [""; 0]);
}

#[test]
fn a_failure_of_any_call_is_reported_and_leaves_nothing_behind() {
    let all = HIP.run(CASE, &[]).1;
    // Ending a thing has nobody to report to.
    let reports =
        |call: &&str| call.starts_with("hip") && !call.contains("Destroy") && *call != "hipFree";
    let names: BTreeSet<_> = all.names().filter(reports).collect();
    assert!(names.len() > 20, "{names:?}");
    for call in names {
        let (ran, calls) = HIP.run(CASE, &[("FAIL", &format!("{call} 1 999"))]);
        assert_eq!((ran.status, ran.err.lines().count()), (3, 1), "{call}: {}", ran.err);
        assert!(ran.err.contains(&format!("{call} failed: planted (error 999)")), "{}", ran.err);
        calls.has_in_order(&["hipGetLastError"]);
        calls.is_tidy();
    }
}

#[test]
fn a_borrowed_stream_gets_the_work_and_meets_the_queue_of_an_owned_tensor() {
    let calls = HIP.calls_of(&[], |device| {
        // SAFETY: 2 is the per-thread stream, and the double runs no kernel.
        let (stream, source) = unsafe {
            let stream = device.borrow_stream(std::ptr::without_provenance_mut(2)).unwrap();
            (stream, device.borrow_memory(4096, DType::F32, 4).unwrap())
        };
        let mut owned = stream.upload(&[1f32, 2.0, 3.0, 4.0]).unwrap();
        stream.copy(&source, &mut owned).unwrap();
        assert!(stream.download::<f32>(&owned).unwrap().into_iter().eq([1.0, 2.0, 3.0, 4.0]));
    });
    calls.has_in_order(&[
        "hipEventCreateWithFlags 2",
        "hipEventRecord 3",
        "hipStreamWaitEvent 2 0",
        "hipModuleLaunchKernel 1 1 1 256 1 1 0 2 0",
        "its first word 4096",
        "hipEventRecord 2",
        "hipStreamWaitEvent 3 0",
    ]);
    calls.is_tidy();
}

#[test]
#[ignore = "it needs ROCm's library on the loader's path, and no AMD GPU"]
fn the_real_hip_library_finds_no_device() {
    let listed = Folder::new().run("devices").passes();
    assert!(listed.contains("there is no HIP device: the driver finds no GPU"), "{listed}");
}
