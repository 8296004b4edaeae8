//! Geometry strings, and what GEMM refuses.

use tilekit::{DType, Epilogue, ErrorKind, Gemm, GemmGeometry, TensorDesc};

use crate::support::{counting, device, download, refused, stream};

const TEXT: &str = "tC0_tA1_tB1_colMaj0_m400_n500_k600_lda1002_ldb1004_ldc1008_ws0_f32";

#[test]
fn a_geometry_parses_in_any_order_and_case_and_prints_in_one() {
    let backwards: Vec<_> = TEXT.rsplit('_').collect();
    for text in [TEXT.into(), backwards.join("_"), format!(" {}\r\n", TEXT.to_uppercase())] {
        assert_eq!(text.parse::<GemmGeometry>().unwrap().to_string(), TEXT);
    }
    let geometry: GemmGeometry = TEXT.replace("ws0_f32", "ws10_f64").parse().unwrap();
    assert_eq!(geometry.workspace_bytes(), 80);
}

#[test]
fn a_matrix_is_by_rows_when_its_flag_equals_col_maj() {
    for flags in 0..16 {
        let [c, a, b, major] = [0, 1, 2, 3].map(|bit| flags >> bit & 1);
        let text = format!("tC{c}_tA{a}_tB{b}_colMaj{major}_m2_n3_k4_lda5_ldb6_ldc7_ws0_f32");
        let geometry: GemmGeometry = text.parse().unwrap();
        let strides = |flag, pitch| if flag == major { [pitch, 1] } else { [1, pitch] };
        let found = [geometry.a(), geometry.b(), geometry.c()];
        assert_eq!(found.map(TensorDesc::shape), [[2, 4], [4, 3], [2, 3]]);
        assert_eq!(found.map(TensorDesc::strides), [strides(a, 5), strides(b, 6), strides(c, 7)]);
    }
}

#[test]
fn a_bad_geometry_names_its_key() {
    for (from, to, message) in [
        ("_ldb1004", "", "lacks ldb"),
        ("_ws0_f32", "", "lacks ws, a type"),
        ("_n500", "_n500_N500", "gives n twice"),
        ("_f32", "_f32_f64", "gives the type twice"),
        ("_ws0", "_ws0_ldd3", "`ldd3`, whose key is unknown"),
        ("_f32", "_i32", "`i32`, whose key is unknown"),
        ("tA1", "tA2", "tA is 0 or 1"),
        ("m400", "m-4", "`m-4`, but m is a whole number"),
        ("k600", "k", "`k`, but k is a whole number"),
        ("lda1002", "lda399", "lda 399, which is less than m, 400"),
        ("ldb1004", "ldb599", "ldb 599, which is less than k, 600"),
        ("ldc1008", "ldc499", "ldc 499, which is less than n, 500"),
        ("lda1002", "lda18446744073709551615", "lda 18446744073709551615 is too large"),
        ("k600_lda1002", "k600_lda9000000000000000000", "too large"),
    ] {
        let error = refused(TEXT.replace(from, to).parse::<GemmGeometry>(), message);
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}

#[test]
fn shapes_and_types_that_do_not_fit_are_refused() {
    let desc = |shape: &[usize]| TensorDesc::new(DType::F32, shape).unwrap();
    let plan =
        |op: Gemm, [a, b, c]: [&[usize]; 3]| op.plan(&device(), &desc(a), &desc(b), &desc(c));
    let right: [&[usize]; 3] = [&[2, 3], &[3, 4], &[2, 4]];
    refused(plan(Gemm::new(), [&[2, 3], &[5, 4], &[2, 4]]), "A [2, 3] times B [5, 4] cannot give");
    refused(plan(Gemm::new(), [&[3], &[3, 4], &[1, 4]]), "at least two axes");
    refused(plan(Gemm::new(), [&[2, 2, 3], &[3, 4], &[3, 2, 4]]), "broadcast");
    let unmergeable: [&[usize]; 3] = [&[2, 1, 2, 1, 2, 3], &[3, 4], &[2, 2, 2, 2, 2, 4]];
    refused(plan(Gemm::new(), unmergeable), "at most three batch axes");
    refused(plan(Gemm::new().bias(&desc(&[2])), right), "the bias [2] does not broadcast to");

    let typed = |types: [DType; 3]| {
        let [a, b, c] = types.map(|dtype| TensorDesc::new(dtype, [2, 2]).unwrap());
        Gemm::new().plan(&device(), &a, &b, &c)
    };
    refused(typed([DType::F32, DType::F64, DType::F32]), "matrix B must be f32, not f64");
    refused(typed([DType::F32, DType::F32, DType::F64]), "matrix C must be f32, not f64");
    let error = refused(typed([DType::I32; 3]), "GEMM is not built for i32");
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    let itself = desc(&[2, 4]).with_strides([1, 1]).unwrap();
    refused(Gemm::new().plan(&device(), &desc(right[0]), &desc(right[1]), &itself), "itself");
}

#[test]
fn a_run_that_differs_from_its_plan_leaves_c_alone() {
    let stream = stream();
    let all = counting(&stream, 4096);
    let part = |start: usize, shape: [usize; 2]| {
        all.strided(shape, [shape[1] as isize, 1], start).unwrap()
    };
    let (a, b, c) = (part(0, [2, 512]), part(1024, [512, 2]), part(2048, [2, 2]));
    let op = Gemm::new().splits(2).workspace(1 << 10);
    let plan = op.plan(stream.device(), a.desc(), b.desc(), c.desc()).unwrap();
    let run = |mut c, epilogue: &Epilogue<'_>, mut workspace: Option<_>| {
        plan.run(&stream, &a, &b, &mut c, epilogue, workspace.as_mut())
    };
    let (plain, workspace) = (Epilogue::new(), || Some(part(3072, [1, 8])));

    refused(run(c.clone(), &plain, None), "needs 32 bytes of contiguous workspace");
    refused(run(c.clone(), &plain, Some(part(3072, [1, 7]))), "needs 32 bytes");
    refused(run(c.clone(), &plain, Some(part(3073, [1, 8]))), "aligned to 16");
    refused(run(c.clone(), &plain, Some(part(2048, [1, 8]))), "overlaps");
    refused(run(c.clone(), &plain, Some(part(8, [1, 8]))), "overlaps A");
    refused(run(part(1032, [2, 2]), &plain, workspace()), "overlaps B");
    refused(run(part(2048, [2, 3]), &plain, workspace()), "the plan's C is");
    refused(
        run(c.clone(), &plain.bias(&c), workspace()),
        "made without a bias, but it was run with one",
    );
    refused(stream.gemm(&a, &b, &mut c.clone(), &plain.residual(&c)), "overlaps the residual");
    assert_eq!(download::<f32>(&stream, &all), download::<f32>(&stream, &counting(&stream, 4096)));

    // Disjoint parts of one buffer are fine.
    run(c.clone(), &plain.alpha(0.0).beta(2.0), workspace()).unwrap();
    assert_eq!(download::<f32>(&stream, &c), [4098., 4100., 4102., 4104.]);
}
