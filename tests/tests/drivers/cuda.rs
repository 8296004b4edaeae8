//! NVIDIA cards and drivers other than the ones that the suite has run on.

use crate::harness::CUDA;

const CASE: &str = "copy --shape 5000 --check none --repeat 1";

#[test]
fn a_card_with_no_pool_takes_plain_allocations() {
    for settings in [[("STATE", "no-pool")], [("TILEKIT_POOL", "0")]] {
        let (ran, calls) = CUDA.run(CASE, &settings);
        ran.passes();
        assert!(calls.count("cuMemAlloc_v2") > 0 && calls.count("cuMemAllocAsync") == 0);
        assert_eq!(calls.count("cuMemAlloc_v2"), calls.count("cuMemFree_v2"));
        calls.is_tidy();
    }
    let (ran, calls) = CUDA.run(CASE, &[]);
    ran.passes();
    assert!(calls.count("cuMemAlloc_v2") == 0 && calls.count("cuMemAllocAsync") > 0);
    calls.is_tidy();
}

#[test]
fn an_old_driver_gets_images_that_it_loads_or_the_version_to_install() {
    let hopper = |version, flags| {
        CUDA.run(&format!("{CASE} {flags}"), &[("CARDS", "9.0 9.0"), ("VERSION", version)])
    };
    for (version, target) in [("12000", "cubin 90"), ("11080", "PTX sm_80")] {
        let (ran, calls) = hopper(version, "");
        ran.passes();
        calls.has_in_order(&[&format!("cuModuleLoadData {target}")]);
    }
    hopper("11080", "--arch sm_90a").0.fails(3, "CUDA 11.8, and the images need 12.0 or later");
    hopper("11060", "").0.fails(3, "CUDA 11.6, and the images need 11.7 or later");
}

#[test]
fn a_card_gets_machine_code_if_there_is_any_and_otherwise_ptx() {
    for (card, image) in [
        ("7.5", "PTX sm_75"),
        ("8.0", "cubin 80"),
        ("8.9", "cubin 80"),
        ("9.0", "cubin 90"),
        ("10.0", "cubin 100"),
        ("11.0", "PTX sm_80"),
        ("12.0", "cubin 120"),
    ] {
        let (ran, calls) = CUDA.run(CASE, &[("CARDS", &format!("{card} {card}"))]);
        ran.passes();
        calls.has_in_order(&[&format!("cuModuleLoadData {image}")]);
    }
}

#[test]
fn ptx_stands_in_for_machine_code_that_the_driver_refuses() {
    // 209 is CUDA_ERROR_NO_BINARY_FOR_GPU.
    let (ran, calls) = CUDA.run(CASE, &[("FAIL", "cuModuleLoadData 1 209")]);
    ran.passes();
    calls.has_in_order(&["cuModuleLoadData! cubin 80", "cuModuleLoadData PTX sm_80"]);
    calls.is_tidy();
}

#[test]
fn f32_takes_the_f64_units_only_on_a_hopper_that_has_them_all() {
    for (name, kernel) in [
        ("NVIDIA H100 80GB HBM3", "gemm_warp_f32_f64"),
        ("NVIDIA GH200 480GB", "gemm_warp_f32_f64"),
        ("NVIDIA H20", "gemm_fma_f32"),
        ("NVIDIA H20-3e", "gemm_fma_f32"),
        ("NVIDIA H800 PCIe", "gemm_fma_f32"),
    ] {
        let settings = [("CARDS", "9.0 9.0"), ("NAME", name)];
        let said = CUDA.run("explain gemm --size 4096 --json", &settings).0.json().remove(0);
        assert!(
            said["instance"].as_str().unwrap().starts_with(kernel),
            "{name}: {}",
            said["instance"]
        );
    }
}

#[test]
fn a_product_takes_the_tiling_that_suits_the_cards_shared_memory() {
    // An A100 and a consumer card hold one block of 96 KB, which then needs eight warps.
    for (card, instance) in [
        ("8.0 8.0", "gemm_async_bf16_t128x256_s2_r1"),
        ("8.9 8.9", "gemm_async_bf16_t128x256_s2_r1"),
        ("9.0 9.0", "gemm_async_bf16_t128x128"),
    ] {
        let case = "explain gemm --size 4096 --dtype bf16 --arch sm_80";
        let (ran, _) = CUDA.run(case, &[("CARDS", card)]);
        assert!(ran.passes().contains(&format!("instance:  {instance},")), "{card}");
    }
}
