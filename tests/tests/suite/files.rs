//! Tensor files. The fixtures are written here byte by byte, from the formats' definitions.

use serde_json::{Value, json};
use tilekit::DType;

use crate::support::command::Folder;

fn npy(code: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(&format!("{{'descr': {code}, 'fortran_order': {fortran}, 'shape': {shape}, }}"), data)
}

fn npy_with(header: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{header:117}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn safetensors(header: Value, data: &[u8]) -> Vec<u8> {
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

fn floats(values: &[f32]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// Runs a case, and returns the type, the shape and the bytes of its output.
fn output(folder: &Folder, case: &str) -> (Value, Value, Vec<u8>) {
    folder.run(&format!("{case} --output out.safetensors")).passes();
    let file = folder.read("out.safetensors");
    let (header, data) =
        file[8..].split_at(u64::from_le_bytes(file[..8].try_into().unwrap()) as usize);
    let out = &serde_json::from_slice::<Value>(header).unwrap()["out"];
    (out["dtype"].clone(), out["shape"].clone(), data.into())
}

#[test]
fn npy_is_read_in_either_order_either_endianness_and_each_version() {
    let folder = Folder::new();
    let (rows, columns) = ([1i16, 2, 3, 4, 5, 6], [1i16, 4, 2, 5, 3, 6]);
    let little = |values: [i16; 6]| values.map(i16::to_le_bytes).concat();
    let plain = npy("'<i2'", "False", "(2, 3)", &little(rows));
    let files = [
        npy("'<i2'", "True", "(2, 3)", &little(columns)),
        npy("'>i2'", "False", "(2, 3)", &rows.map(i16::to_be_bytes).concat()),
        npy("'>i2'", "True", "(2, 3)", &columns.map(i16::to_be_bytes).concat()),
        [b"\x93NUMPY\x02\x00", &plain[8..10], &[0, 0], &plain[10..]].concat(),
        plain,
    ];
    for file in files {
        folder.write("IN.NPY", file);
        assert_eq!(
            output(&folder, "copy --input IN.NPY"),
            (json!("I16"), json!([2, 3]), little(rows))
        );
    }
}

#[test]
fn rank_0_and_empty_files_pass_through_both_formats() {
    let folder = Folder::new();
    for (shape, expected, data) in
        [("()", json!([]), floats(&[2.5])), ("(3, 0)", json!([3, 0]), &[])]
    {
        folder.write("in.npy", npy("'<f4'", "True", shape, data));
        folder.run("copy --input in.npy --output a.safetensors").passes();
        folder.run("copy --input a.safetensors --output b.npy").passes();
        assert_eq!(output(&folder, "copy --input b.npy"), (json!("F32"), expected, data.into()));
    }
}

#[test]
fn every_type_survives_a_round_trip() {
    let folder = Folder::new();
    let lines = DType::ALL.iter().map(|dtype| {
        let middle = if dtype.name().starts_with("f8") || *dtype == DType::Bf16 {
            "m.safetensors"
        } else {
            "m.npy"
        };
        format!(
            "copy --shape 3x5 --dtype {dtype} --output {dtype}.a.safetensors
             copy --input {dtype}.a.safetensors --permute 1,0 --output {middle}
             copy --input {middle} --permute 1,0 --output {dtype}.b.safetensors\n"
        )
    });
    folder.write("cases.txt", lines.collect::<String>());
    folder.run("run cases.txt").passes();
    for dtype in DType::ALL {
        assert_eq!(
            folder.read(&format!("{dtype}.a.safetensors")),
            folder.read(&format!("{dtype}.b.safetensors"))
        );
    }
}

#[test]
fn one_safetensors_file_gives_several_operands() {
    let folder = Folder::new();
    let header = json!({
        "__metadata__": { "format": "pt" },
        "x.columns": { "dtype": "F32", "shape": [1, 2, 2], "data_offsets": [0, 16] },
        "x:image": { "dtype": "F32", "shape": [1, 1, 3], "data_offsets": [16, 28] },
    });
    folder.write(
        "both.safetensors",
        safetensors(header, floats(&[1.0, 2.0, 3.0, 4.0, 10.0, 20.0, 30.0])),
    );
    let case = "col2im --filter 2 --accumulate --input both.safetensors:x.columns --input both.safetensors:x:image";
    assert_eq!(output(&folder, case).2, floats(&[11.0, 25.0, 34.0]));
    let unfolded =
        output(&folder, "im2col --filter 2 --layout nhwc --input both.safetensors:x:image");
    assert_eq!(unfolded.2, floats(&[10.0, 20.0, 20.0, 30.0]));

    folder
        .run("copy --input both.safetensors")
        .fails(2, r#"2 tensors, starting ["x.columns", "x:image"]; name one"#);
    folder.run("copy --input both.safetensors:y").fails(2, "none is `y`");
    folder
        .run("copy --input both.safetensors:x:image --shape 3")
        .fails(2, "must have shape [3], not [1, 1, 3]");
    folder
        .run("copy --input both.safetensors:x:image --dtype f16")
        .fails(2, "must be f16, not f32");
    folder.run("copy --input a.npy --input b.npy").fails(2, "takes 1 --input, not 2");
}

#[test]
fn a_truncated_or_lying_file_is_refused() {
    let folder = Folder::new();
    let tensor = |shape: Value, end: u64| json!({ "t": { "dtype": "F32", "shape": shape, "data_offsets": [0, end] } });
    let whole = npy("'<f4'", "False", "(4,)", &[0; 16]);
    let nested = format!("{}{}", "(".repeat(200), ")".repeat(200));
    let files = [
        ("a.npy", vec![], "does not start as"),
        ("a.npy", whole[..60].into(), "header claims 118 bytes"),
        ("a.npy", whole[..whole.len() - 1].into(), "16 bytes, but 15 follow"),
        ("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".into(), "header claims 4294967295 bytes"),
        ("a.npy", npy("'<f4'", "False", "(1000000, 1000000)", &[0; 16]), "but 16 follow"),
        ("a.npy", npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), "too large"),
        ("a.npy", npy("'<f4'", "False", "(-1,)", &[]), "shape"),
        ("a.npy", npy("'<f4'", "False", &nested, &[]), "nested"),
        ("a.npy", npy("'<c8'", "False", "(1,)", &[0; 8]), "its type '<c8' is none of"),
        ("a.npy", npy("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "is none of"),
        ("a.npy", npy_with("{'descr': '<f4'}", &[]), "fortran_order"),
        ("a.safetensors", vec![0xff; 16], "not a whole safetensors file"),
        ("a.safetensors", safetensors(tensor(json!([4]), 16), &[0; 15]), "not a whole"),
        ("a.safetensors", safetensors(tensor(json!([1u64 << 40]), 16), &[0; 16]), "not a whole"),
        (
            "a.safetensors",
            safetensors(tensor(json!([1u64 << 40]), 1 << 42), &[0; 16]),
            "not a whole",
        ),
        ("a.bin", whole, "ends in .npy or .safetensors"),
    ];
    for (name, bytes, message) in files {
        folder.write(name, bytes);
        let ran = folder.run(&format!("copy --input {name}"));
        assert!(ran.err.starts_with(&format!("error: {name}: ")), "{}", ran.err);
        ran.fails(2, message);
    }
}

#[test]
fn an_output_is_written_whole_or_not_at_all() {
    let folder = Folder::new();
    folder.write("old.npy", "precious");
    folder.run("copy --shape 4 --to bf16 --output old.npy").fails(2, ".npy cannot hold bf16");
    folder.run("copy --shape 4 --tiling vector=3 --output old.npy").fails(2, "no built instance");
    folder.run("copy --shape 4 --output absent/new.npy").fails(2, "absent/new.npy: ");
    folder.run("copy --shape 4 --output new.txt").fails(2, "ends in .npy or .safetensors");
    assert_eq!(
        (folder.names(), folder.read("old.npy")),
        (vec!["old.npy".into()], b"precious".into())
    );
}

/// The f32 sum overflows where the reference's does not, which is a true difference.
#[test]
fn a_result_that_differs_gets_status_1_and_no_file() {
    let folder = Folder::new();
    let (big, none) = (f32::MAX, 0.0);
    folder.write(
        "in.npy",
        npy(
            "'<f4'",
            "False",
            "(1, 3, 3)",
            floats(&[none, none, big, none, big, none, -big, none, none]),
        ),
    );
    let ran = folder.run("col2im --image 1x1x1 --filter 3 --pad 2 --input in.npy --output out.npy");
    assert!(
        ran.status == 1
            && ran.out.contains("DIFFERS")
            && ran.err.contains("element [0, 0, 0] is inf"),
        "{}",
        ran.err
    );
    assert_eq!(folder.names(), ["in.npy"]);
}
