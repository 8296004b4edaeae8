//! The command line and case files.

use tilekit::Arch;

use crate::support::command::Folder;
use crate::support::{device, on_gpu};

const CASES: &str = "col2im --image 2x3x5x5 --filter 3 --pad 1 --columns eb\ncopy --shape 4x5 --permute 1,0 --to bf16\n";

#[test]
fn with_no_arguments_it_checks_every_kernel() {
    let table = Folder::new().run("").passes();
    assert!(
        table.starts_with(&format!("device: {}\n", device()))
            && table.ends_with(" passed, 0 failed\n")
    );
    for instance in tilekit::instances().iter().filter(|one| one.is_built_for(device().arch())) {
        assert!(table.contains(instance.kernel()), "{} is not checked", instance.kernel());
    }
}

#[test]
fn json_has_the_promised_fields() {
    let case = "col2im --image 2,3,5,5 --filter 3x3 --accumulate --dtype f64 --repeat 3 --json";
    let [result] = &Folder::new().run(case).json()[..] else { panic!("one object") };
    assert_eq!(
        (result["case"].as_str(), result["device"].as_str()),
        (Some(case), Some(&*device().to_string()))
    );
    assert!(result["instance"].as_str().unwrap().starts_with("col2im_gather_f64"));
    assert!(result["ok"] == true && result["max_error"].as_f64().unwrap() < 1e-14);
    assert_eq!(result["time_us"].is_f64(), on_gpu());
    assert_eq!(result["bytes"], 8 * (2 * 27 * 9 + 2 * 150));
    assert!(result["flops"] == 0 && result["workspace_bytes"] == 0);
}

#[test]
fn devices_and_tilings_are_listed() {
    let folder = Folder::new();
    let devices = folder.run("devices").passes();
    assert!(["cuda:0 ", "hip:0 ", "emulator "].iter().all(|name| devices.contains(name)));
    let all = folder.run_with("tilings --json", |command| _ = command.env_remove("TILEKIT_ARCH"));
    assert_eq!(all.json().len(), tilekit::instances().len());
    let tilings = folder.run("tilings col2im").passes();
    assert!(tilings.contains("tile=128x128,slice=8x8,cluster=16x16") && !tilings.contains("copy"));

    let name = tilings.split_whitespace().next().unwrap();
    let case = "col2im --image 2x3x5x5 --filter 3 --json --tiling";
    assert_eq!(folder.run(&format!("{case} {name}")).json()[0]["instance"], name);
    assert!(folder.run(&format!("{case} all --check sample")).json().len() > 10);
}

#[test]
fn the_seed_decides_the_data_and_repeats_do_not() {
    let folder = Folder::new();
    let result = |flags: &str| {
        folder
            .run(&format!("col2im --image 2x3x5x5 --filter 3 --accumulate --output o.npy {flags}"))
            .passes();
        folder.read("o.npy")
    };
    assert_eq!(result("--seed 1"), result("--seed 1 --repeat 5 --layout nhwc"));
    assert_ne!(result("--seed 1"), result("--seed 2"));
}

#[test]
fn case_files_as_people_save_them_give_the_same_results() {
    let folder = Folder::new();
    let results = |text: &str| -> Vec<_> {
        folder.write("cases.txt", text);
        let from_stdin =
            folder.run_with("run - --json", |command| _ = command.stdin(folder.open("cases.txt")));
        let all = folder.run("run cases.txt --json").json().into_iter().chain(from_stdin.json());
        all.map(|result| ["instance", "max_error", "bytes"].map(|field| result[field].clone()))
            .collect()
    };
    let clean = results(CASES);
    assert_eq!(clean.len(), 4);
    let variants = [
        format!("\u{feff}{}", CASES.replace('\n', "\r\n")),
        format!(
            "# don't mind \"this\n\n  \n{}",
            CASES.replace('\n', " # why\n\n").replace(' ', " \t")
        ),
        CASES
            .trim_end()
            .replace("eb", "EB")
            .replace("bf16", "BF16")
            .replace('x', "X")
            .replace("copy", "Copy"),
    ];
    variants.iter().for_each(|text| assert_eq!(results(text), clean, "{text:?}"));
}

#[test]
fn a_line_has_its_own_options_and_inherits_the_rest() {
    let folder = Folder::new();
    folder.write("cases.txt", "copy --shape 10\ncopy --shape 10 --dtype u8\n");
    let results =
        folder.run("run cases.txt --dtype f64 --json --device emulator --arch gfx942").json();
    assert!(
        results[0]["bytes"] == 160
            && results[1]["bytes"] == 20
            && results[1]["device"] == "emulator (gfx942)"
    );
}

#[test]
fn a_bad_case_file_is_refused_with_its_line_before_anything_runs() {
    let folder = Folder::new();
    let refuses = |text: &[u8], message| {
        folder.write("cases.txt", text);
        folder.run("run cases.txt").fails(2, message);
    };
    refuses(
        format!("{CASES}\ncopy --shap 3").as_bytes(),
        "cases.txt:4: unexpected argument '--shap'",
    );
    refuses(b"fold --shape 3", "cases.txt:1: unrecognized subcommand 'fold'");
    refuses(b"run cases.txt", "cases.txt:1: unrecognized subcommand 'run'");
    refuses(b"copy --shape '3", "cases.txt:1: a quote is not closed");
    refuses(b"\nim2col --image 1x1x2 --filter 3", "cases.txt:2: the filter spans 3");
    refuses(b"# old\rcopy --shape 3\r", "not in CR alone");
    refuses(b"\xff\xfec\0o\0", "cases.txt: stream did not contain valid UTF-8");
    refuses(b"# nothing\n", "it has no cases");
    refuses(&[b'x'; 5000], "at most 4096 bytes");
    refuses(&vec![b'\n'; 2 << 20], "at most 1048576 bytes");
    folder.run("run absent.txt").fails(2, "absent.txt: ");
}

#[test]
fn bad_arguments_get_one_line_and_status_2() {
    let folder = Folder::new();
    let refusals = [
        ("col2im --image 1x1x4x4", "--filter"),
        ("col2im --filter 3", "--image is needed"),
        ("im2col --image 1x1x4x4 --filter 3 --dilation 2 --stride 2", "the filter spans 5 along H"),
        ("im2col --image 1x1x4x --filter 3", "`` is not a whole number"),
        (
            "im2col --image 1x1x4 --filter 1 --pad 9223372036854775806 --stride 9223372036854775807",
            "too large",
        ),
        ("col2im --image 1x1x4 --filter 3 --dtype i32", "not built for i32"),
        ("col2im --image 1x1x4 --filter 3 --tiling tile=64x64", "catalog.rs in kernels/src/grid"),
        ("col2im --image 1x1x4 --filter 3 --algorithm magic", "one of gather, scatter"),
        ("copy --shape 4294967296x4294967296", "too large"),
        ("copy --shape 1x1x1x1x1x1x1x1x1", "at most 8 axes"),
        ("copy --shape 2x3 --permute 1,1", "the permutation [1, 1]"),
        ("copy --shape 2 --to f8", "one of f32, f64"),
        ("copy --shape 2 --device tpu", "`tpu` is not a device"),
        ("copy --shape 2 --repeat 0", "--repeat"),
    ];
    for (arguments, message) in refusals {
        folder.run(&format!("{arguments} --output o.npy")).fails(2, message);
    }
    folder
        .run_with("check", |command| _ = command.env("TILEKIT_DEVICE", "tpu"))
        .fails(2, "TILEKIT_DEVICE: `tpu`");
    assert_eq!(folder.names(), [""; 0]);
}

#[test]
fn the_check_passes_on_other_architectures_too() {
    for arch in [Arch::Sm75, Arch::Gfx90a, Arch::Gfx1100]
        .into_iter()
        .filter(|&a| device().with_arch(a).is_ok())
    {
        let table = Folder::new().run(&format!("check --arch {arch} --repeat 1")).passes();
        assert!(table.ends_with(" passed, 0 failed\n"), "{table}");
    }
}

#[test]
fn a_missing_device_or_too_little_memory_gets_status_3() {
    let folder = Folder::new();
    let hide_gpus =
        |command: &mut std::process::Command| _ = command.env("CUDA_VISIBLE_DEVICES", "");
    folder
        .run_with("copy --shape 2 --device cuda --output o.npy", hide_gpus)
        .fails(3, "there is no CUDA device");
    folder.run("copy --shape 2 --device hip:99").fails(3, "there is no HIP device");
    folder.run("copy --shape 1000000x1000000x10 --output o.npy").fails(3, "has no room for");
    assert_eq!(folder.names(), [""; 0]);
    assert!(
        folder
            .run_with("copy --shape 2 --device auto", hide_gpus)
            .passes()
            .starts_with("device: emulator")
    );
}

#[test]
fn a_message_names_the_true_cause() {
    let folder = Folder::new();
    folder.write("cases.txt", "copy --shape 3 \\\n  --to f16");
    for (arguments, message) in [
        ("run cases.txt", "cases.txt:1: it ends in a backslash"),
        ("explain", "explain needs a case"),
        ("gemm --size 8 --dtype f8e4m3fnuz --to bf16", "not built for f8e4m3fnuz"),
        (
            "explain conv --image 1x2x50000x50000 --out-channels 8 --filter 3 --pass weights \
             --algorithm implicit",
            "2^31 elements",
        ),
        (
            "gemm --size 256 --dtype bf16 --device emulator --arch sm_90a --tiling tile=192x64",
            "gemm_swapped::<bf16, bf16> { tile: [192, 64]",
        ),
    ] {
        folder.run(arguments).fails(2, message);
    }
}

#[test]
fn cards_and_types_go_by_their_usual_names() {
    for (flags, arch, bytes) in [
        ("--arch sm_86 --dtype fp16", "sm_80", 4),
        ("--arch sm_89 --dtype float32", "sm_80", 8),
        ("--arch sm_90 --dtype bfloat16", "sm_90a", 4),
        ("--arch SM_100 --dtype double", "sm_80", 16),
        ("--arch sm_120 --dtype uint8", "sm_80", 2),
    ] {
        let ran = Folder::new().run(&format!("copy --shape 1 --device emulator --json {flags}"));
        let result = ran.json().remove(0);
        assert!(result["device"] == format!("emulator ({arch})") && result["bytes"] == bytes);
    }
}

#[test]
fn tilings_are_those_of_the_architecture_and_the_type() {
    let listed = Folder::new().run("tilings --arch gfx942 --dtype f16").passes();
    for (part, is_listed) in [
        ("gemm_mfma_f16", true),
        ("copy_vector_b16", true),
        ("copy_vector_f16_f32", true),
        ("copy_any", true),
        ("gemm_tma", false),
        ("gemm_mfma_bf16", false),
        ("copy_vector_b32", false),
    ] {
        assert_eq!(listed.contains(part), is_listed, "{part}");
    }
}
