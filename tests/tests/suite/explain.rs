//! `tilekit explain`.

use serde_json::{Value, json};
use tilekit::kernels::arch::TensorMap;
use tilekit::kernels::grid::col2im_scatter::Args;
use tilekit::kernels::layout::I32;

use crate::support::command::{Folder, explain};

const CLASSIC: &str = "col2im --image 2x16x16x16 --filter 2 --stride 2 --tiling tile=128x128";

#[test]
fn it_names_the_instance_that_runs_and_a_reason_for_each_other() {
    for case in [
        "copy --shape 64x72 --permute 1,0",
        "col2im --image 1x4x9x9 --filter 3",
        "gemm --size 40x30x700 --dtype bf16 --bias",
        "conv --image 1x8x6x6 --out-channels 8 --filter 3 --pass data",
    ] {
        let (said, ran) =
            (explain(case), Folder::new().run(&format!("{case} --json")).json().remove(0));
        assert_eq!(
            [&said["instance"], &said["workspace_bytes"]],
            [&ran["instance"], &ran["workspace_bytes"]]
        );
        let others = said["others"].as_array().unwrap();
        assert!(others.len() > 3, "{case}");
        for other in others {
            assert!(
                other["instance"] != said["instance"]
                    && other["reason"].as_str().unwrap().len() > 10
            );
            assert!(other["relative_cost"].as_f64().is_none_or(|cost| cost >= 1.0));
        }
    }
    let text = Folder::new().run("explain col2im --image 1x4x9x9 --filter 3").passes();
    for part in [
        "registers for a thread",
        "sectors each",
        "times as long",
        "only on request",
        "its vectors need",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn it_counts_sectors_and_bank_conflicts() {
    let accesses = |case: &str| {
        let said = explain(&format!("{case} --device emulator --arch sm_80"));
        said["launches"].as_array().unwrap().last().unwrap()["accesses"].clone()
    };
    // 128 warps each move 512 bytes.
    let whole = json!({ "requests": 128, "sectors": 2048, "fewest_sectors": 2048 });
    let transposed = accesses("copy --shape 128x128 --permute 1,0 --tiling tile=64x64");
    assert_eq!([&transposed["global_loads"], &transposed["global_stores"]], [&whole; 2]);
    assert_eq!(
        transposed["shared_loads"],
        json!({ "requests": 128, "passes": 512, "bank_conflicts": 0 })
    );
    // Each of the 8,192 entries has a sector of its own, as threads are eight entries apart.
    assert_eq!(
        accesses(CLASSIC)["global_loads"],
        json!({ "requests": 256, "sectors": 8192, "fewest_sectors": 1024 })
    );
    let skewed =
        &accesses("copy --shape 255x257 --permute 1,0 --tiling tile=32x128")["shared_loads"];
    assert_eq!(skewed["bank_conflicts"], skewed["requests"]);
}

#[test]
fn a_problem_larger_than_any_memory_is_explained() {
    let said = explain("gemm --size 100000x100000x9000000 --device emulator");
    assert_eq!(said["launches"][0]["traced_blocks"], 0);
    assert!(said["launches"][0]["accesses"]["global_loads"]["requests"].as_u64() > Some(0));
    assert_eq!(explain("copy --shape 0x3")["launches"], json!([]));
}

#[test]
fn the_argument_bytes_are_the_kernels_own() {
    let launch = &explain(&format!("{CLASSIC} --accumulate"))["launches"][0];
    assert_eq!([&launch["grid"], &launch["block"]], [&json!([1, 1, 1]), &json!([256, 1, 1])]);
    let hex = launch["arguments"]["bytes"].as_str().unwrap();
    let byte = |nth: usize| u8::from_str_radix(&hex[2 * nth..][..2], 16).unwrap();
    let bytes: Vec<_> = (0..hex.len() / 2).map(byte).collect();
    assert_eq!(bytes.len(), size_of::<Args<f32, I32>>());
    // SAFETY: it has that size, and every field is a number.
    let args = unsafe { bytes.as_ptr().cast::<Args<f32, I32>>().read_unaligned() };
    assert_eq!(args.image.descriptor().lengths.map(|length| length.0), [2, 16, 1, 16, 16]);
    let [input, output] = [
        std::mem::offset_of!(Args<f32, I32>, columns),
        std::mem::offset_of!(Args<f32, I32>, image),
    ];
    assert_eq!(
        launch["arguments"]["addresses"],
        json!([{ "offset": input, "tensor": "input" }, { "offset": output, "tensor": "output" }])
    );
    let hopper = explain("gemm --size 256x192x64 --dtype f16 --device emulator --arch sm_90a");
    assert_eq!(hopper["launches"][0]["arguments"]["tensor_maps"].as_array().unwrap().len(), 3);
}

#[test]
fn the_picture_has_each_threads_elements_and_keeps_the_users_text_as_text() {
    let folder = Folder::new();
    let case = "copy --shape 40 --tiling vector=4,runs=1";
    let report = folder.run(&format!("explain {case} --svg <b>&.svg")).passes();
    let picture = String::from_utf8(folder.read("<b>&.svg")).unwrap();
    assert!(report.contains("copy_vector_b32_b32_v4_r1") && picture.contains("&lt;b&gt;&amp;.svg"));
    // Ten threads each read and write four elements.
    let cells = |thread: u32| picture.matches(&format!(">{thread}</text>")).count();
    assert_eq!([0, 9, 10].map(cells), [8, 8, 0]);
    let printed = folder.run(&format!("explain --svg {case}")).passes();
    assert!(printed.starts_with("<svg") && printed.ends_with("</svg>\n"));
    folder.run(&format!("explain {case} --svg no/folder.svg")).fails(2, "no/folder.svg: ");
}

#[test]
fn it_lists_each_tensor() {
    let said = explain("gemm --size 4x8x4096 --transpose-b --dtype f16 --to f32 --bias --splits 4");
    let brief = |one: &Value| ["name", "type", "shape", "strides"].map(|key| one[key].clone());
    let tensors: Vec<_> = said["tensors"].as_array().unwrap().iter().map(brief).collect();
    let expected = json!([
        ["A", "f16", [4, 4096], [4096, 1]],
        ["B", "f16", [4096, 8], [1, 4096]],
        ["C", "f32", [4, 8], [8, 1]],
        ["bias", "f32", [8], [1]],
        ["workspace", "u8", [said["workspace_bytes"]], [1]],
    ]);
    assert_eq!(json!(tensors), expected);
}

#[test]
fn the_padding_of_the_arguments_is_zero() {
    let case = "gemm --size 256x192x64 --dtype f16 --device emulator --arch sm_90a";
    let said = [(); 3].map(|()| explain(case)["launches"][0]["arguments"].take());
    assert!(said[0] == said[1] && said[1] == said[2]);
    for map in said[0]["tensor_maps"].as_array().unwrap() {
        let (hex, start) = (said[0]["bytes"].as_str().unwrap(), map["offset"].as_u64().unwrap());
        let fields = std::mem::offset_of!(TensorMap, element_bytes) + 4;
        let padding = &hex[2 * start as usize..][2 * fields..2 * size_of::<TensorMap>()];
        assert!(!padding.is_empty() && padding.bytes().all(|digit| digit == b'0'), "{padding}");
    }
}
