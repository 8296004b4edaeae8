//! `tilekit gemm` and `tilekit run --threads`.

use ndarray_npy::ReadNpyExt;
use tilekit::ndarray::{ArrayD, array};

use crate::support::command::Folder;

#[test]
fn files_give_the_sizes_the_batch_and_the_epilogue() {
    let folder = Folder::new();
    folder.save("a.npy", &array![[[1f32, 2.], [3., 4.], [5., 6.]], [[0., 1.], [1., 0.], [0., 0.]]]);
    folder.save("b.npy", &array![[1f32], [10.], [100.]]);
    folder.save("c.npy", &array![[[2f32], [4.]], [[6.], [8.]]]);
    folder.save("bias.npy", &array![[1f32], [-20.]]);
    let result = |flags: &str| {
        folder.run(&format!("gemm --input a.npy --input b.npy --output o.npy {flags}")).passes();
        ArrayD::<f32>::read_npy(&folder.read("o.npy")[..]).unwrap()
    };
    let plain = array![[[531.], [642.]], [[10.], [1.]]].into_dyn();
    assert_eq!(result("--transpose-a"), plain);
    assert_eq!(
        result("tC1_tA1_tB0_colMaj1_m2_n1_k3_lda9_ldb4_ldc3_ws0_f32 --offsets 1,2,3"),
        plain
    );
    assert_eq!(
        result("--transpose-a --input c.npy --alpha 2 --beta -0.5 --bias bias.npy --relu"),
        array![[[1062.], [1262.]], [[18.], [0.]]].into_dyn()
    );
    folder.run("gemm --input a.npy --input b.npy").fails(2, "b.npy: the tensor must have shape");
}

#[test]
fn json_counts_the_operations_and_the_workspace() {
    let results =
        Folder::new().run("gemm --size 5x6x700 --batch 2 --splits 2 --beta 1 --json").json();
    assert!(results[0]["ok"] == true && results[0]["flops"] == 2 * 2 * 5 * 6 * 700);
    assert_eq!(results[0]["bytes"], 4 * 2 * (5 * 700 + 700 * 6 + 2 * 30));
    assert_eq!(results[0]["workspace_bytes"], 4 * 2 * 2 * 30);
}

#[test]
fn bad_flags_are_refused() {
    let geometry = "tC0_tA0_tB0_colMaj0_m2_n3_k4_lda4_ldb3_ldc3_ws0_f32";
    for (flags, message) in [
        ("gemm".into(), "a geometry or --size is needed"),
        ("gemm --size 2x3".into(), "three numbers"),
        ("gemm --size 9999999999x9999999999x1".into(), "too large"),
        ("gemm --size 2 --offsets 18446744073709551615".into(), "too large"),
        ("gemm --size 2 --dtype i16".into(), "GEMM is not built for i16"),
        (format!("gemm {geometry} --size 2"), "cannot be used with"),
        (format!("gemm {geometry} --dtype f64"), "--dtype is f64, but the geometry has f32"),
        (format!("gemm {}", geometry.replace("lda4", "lda3")), "lda 3, which is less than k, 4"),
        (
            "gemm --size 8 --dtype bf16 --arch sm_75 --tiling gemm_tma_bf16_bf16_t64x64".into(),
            "it is not built for this architecture",
        ),
        ("copy --shape 4 --relu".into(), "--relu is only for gemm and conv"),
        ("copy --shape 4 --workspace 0".into(), "--workspace is only for gemm and conv"),
        ("gemm --size 32 --weights q4_0 --workspace 0".into(), "--gated or --workspace"),
        ("run x.txt --threads 0".into(), "--threads"),
    ] {
        let flags: String = flags;
        Folder::new().run(&flags).fails(2, message);
    }
}

#[test]
fn threads_report_in_order_and_end_with_a_summary() {
    let folder = Folder::new();
    let case = |i| format!("gemm --size {}x7x{i} --transpose-b\n", 200 / i);
    folder.write("cases.txt", (1..=9).map(case).collect::<String>() + "copy --shape 5\n");
    let results = |threads| {
        let all = folder.run(&format!("run cases.txt --json --threads {threads}")).json();
        all.iter().map(|one| ["case", "max_error"].map(|key| one[key].clone())).collect::<Vec<_>>()
    };
    assert_eq!(results(4), results(1));

    let table = folder.run("run cases.txt --threads 3").passes();
    let summary: Vec<_> = table.split_once("10 passed, 0 failed\n\n").unwrap().1.lines().collect();
    let words = |line: usize| summary[line].split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words(0), "m n k transpositions type time, us TFLOP/s instance");
    assert!(summary.len() == 10 && words(2).starts_with("100 7 2 tC0 tA0 tB1 colMaj0 f32 "));

    folder.write("cases.txt", "gemm --size 2 --dtype u8\n".to_owned() + &case(1).repeat(9));
    folder.run("run cases.txt --threads 3").fails(2, "cases.txt:1: GEMM is not built for u8");
}
