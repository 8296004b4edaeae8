//! `tilekit conv` and `tilekit conv-transpose`.

use ndarray_npy::ReadNpyExt;
use tilekit::ndarray::{ArrayD, array};

use crate::support::command::Folder;

#[test]
fn files_give_the_shapes_of_each_pass() {
    let folder = Folder::new();
    folder.save("x.npy", &array![[[1f32, 2., 3.]]]);
    folder.save("w.npy", &array![[[1f32, 10.]], [[-1., 0.]]]);
    folder.save("wt.npy", &array![[[1f32, 10.]]]);
    folder.save("dy.npy", &array![[[1f32, 2.], [3., 4.]]]);
    folder.save("b.npy", &array![100f32, 1.5]);
    let result = |case: &str| {
        let case = case.replace('<', "--input ");
        folder.run(&format!("{case} --output o.npy")).passes();
        ArrayD::<f32>::read_npy(&folder.read("o.npy")[..]).unwrap().into_iter().collect::<Vec<_>>()
    };
    for flags in ["", "--layout nhwc", "--algorithm im2col", "--algorithm DIRECT"] {
        assert_eq!(result(&format!("conv <x.npy <w.npy {flags}")), [21., 32., -1., -2.]);
    }
    assert_eq!(result("conv <x.npy <w.npy <b.npy --relu"), [121., 132., 0.5, 0.]);
    assert_eq!(result("conv <x.npy <w.npy --bias b.npy --residual dy.npy"), [122., 134., 3.5, 3.5]);
    assert_eq!(result("conv --pass data --image 1x1x3 <dy.npy <w.npy"), [-2., 8., 20.]);
    assert_eq!(result("conv --pass weights --filter 2 <x.npy <dy.npy"), [5., 8., 11., 18.]);
    assert_eq!(
        result("conv-transpose <x.npy <wt.npy --stride 2 --output-pad 1"),
        [1., 10., 2., 20., 3., 30., 0.]
    );
    folder
        .run("conv --input x.npy --input w.npy --input b.npy --bias")
        .fails(2, "the bias is given twice");
    folder
        .run("conv --input x.npy --input w.npy --filter 3")
        .fails(2, "w.npy: the tensor must have shape");
}

#[test]
fn json_counts_the_operations_and_the_columns() {
    let case =
        "conv --image 2x6x5x5 --out-channels 4 --groups 2 --filter 3 --algorithm im2col --json";
    let results = Folder::new().run(case).json();
    assert!(results[0]["ok"] == true && results[0]["flops"] == 2 * (2 * 4 * 9) * (3 * 9));
    assert_eq!(results[0]["bytes"], 4 * (300 + 108 + 72));
    assert_eq!(results[0]["workspace_bytes"], 4 * 2 * 54 * 9);
}

#[test]
fn a_limit_on_workspace_changes_the_route_and_not_the_result() {
    let folder = Folder::new();
    let split_k = "gemm --size 8x8x4096";
    let by_col2im = "conv-transpose --image 1x64x40 --out-channels 1 --filter 64 --stride 16";
    for case in [split_k, by_col2im] {
        let taken = |flags: &str| {
            let results = folder.run(&format!("{case} {flags} --json")).json();
            assert!(results[0]["ok"] == true && results[0]["max_error"].is_f64());
            results[0]["workspace_bytes"].as_u64().unwrap()
        };
        let most = taken("");
        assert!(most > 0 && taken(&format!("--workspace {}", most - 1)) < most, "{case}");
        assert_eq!(taken("--workspace 0"), 0);
    }
}

#[test]
fn bad_cases_are_refused_in_one_line() {
    let folder = Folder::new();
    for (flags, text) in [
        ("--filter 3", "--out-channels is needed"),
        ("--out-channels 2", "--filter is needed"),
        ("--out-channels 3 --filter 3 --groups 2", "2 groups do not divide 4 input and 3 output"),
        ("--out-channels 2 --filter 3 --pass back", "one of forward, data, weights"),
        ("--out-channels 2 --filter 3 --algorithm scatter", "is only for col2im"),
        ("--out-channels 2 --filter 3 --algorithm im2col --pass data", "im2col algorithm cannot"),
        ("--out-channels 2 --filter 3 --dtype u8", "not built for u8"),
        ("--out-channels 2 --filter 3 --output-pad 1", "--output-pad"),
    ] {
        folder.run(&format!("conv --image 1x4x5x5 {flags}")).fails(2, text);
    }
}
