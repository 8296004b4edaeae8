//! `cargo xtask export`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tilekit_kernels::grid::col2im_scatter::Args;
use tilekit_kernels::layout::I32;

#[test]
fn each_image_is_a_plain_file_that_the_manifest_describes() {
    for (arch, marker, matrix) in [
        ("sm_80", ".target sm_80", "gemm_async"),
        ("gfx950", "amdhsa--gfx9-4-generic", "gemm_mfma"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        assert!(
            xtask.args(["export", "--arch", arch]).arg(folder.path()).status().unwrap().success()
        );
        let read = |name: &str| fs::read(folder.path().join(name)).unwrap();
        let manifest: Value = serde_json::from_slice(&read("manifest.json")).unwrap();
        let instances = manifest["instances"].as_array().unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), instances.len() + 1);
        assert!(instances.iter().any(|instance| instance["kernel"] == matrix));
        for instance in instances {
            let (image, entry) =
                (read(instance["file"].as_str().unwrap()), instance["entry"].as_str().unwrap());
            let text = String::from_utf8_lossy(&image);
            assert!(text.contains(marker) && text.contains(entry), "{entry}");
        }
        let classic =
            instances.iter().find(|instance| instance["kernel"] == "col2im_scatter").unwrap();
        assert_eq!([&classic["block"], &classic["shared_bytes"]], [&json!([256, 1, 1]), &json!(0)]);
        assert_eq!(classic["arguments"][0]["bytes"], size_of::<Args<f32, I32>>());
    }
}
