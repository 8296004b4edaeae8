//! Tensor files. The fixtures are written here byte by byte, from the formats' definitions.

use ndarray_npy::ReadNpyExt;
use serde_json::{Value, json};
use tilekit::DType;
use tilekit::ndarray::Array1;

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

#[test]
fn an_output_does_not_replace_a_checkpoint() {
    let folder = Folder::new();
    let tensor =
        |start: u32| json!({ "dtype": "F32", "shape": [], "data_offsets": [start, start + 4] });
    let checkpoint = safetensors(json!({ "w": tensor(0), "b": tensor(4) }), floats(&[1.0, 2.0]));
    folder.write("ckpt.safetensors", &checkpoint);
    folder
        .run("copy --input ckpt.safetensors:w --to bf16 --output ckpt.safetensors")
        .fails(2, "ckpt.safetensors: it holds 2 tensors");
    assert_eq!(folder.read("ckpt.safetensors"), checkpoint);
}

#[test]
fn bytes_are_written_as_numpy_writes_them() {
    let folder = Folder::new();
    folder.run("copy --shape 5 --dtype u8 --output u.npy").passes();
    folder.run("copy --shape 5 --dtype i8 --output i.npy").passes();
    assert_eq!(Array1::<u8>::read_npy(folder.open("u.npy")).unwrap().len(), 5);
    assert_eq!(Array1::<i8>::read_npy(folder.open("i.npy")).unwrap().len(), 5);
}

#[test]
fn masks_and_ids_are_read_as_a_type_that_holds_them() {
    let folder = Folder::new();
    let ids = |last: u64| [7, last].map(u64::to_le_bytes).concat();
    for (name, code, stored, dtype, expected) in [
        ("BOOL", "'|b1'", vec![1, 0], "U8", vec![1, 0]),
        ("U16", "'<u2'", vec![7, 0, 255, 255], "U32", vec![7, 0, 0, 0, 255, 255, 0, 0]),
        ("U64", "'<u8'", ids(1 << 62), "I64", ids(1 << 62)),
    ] {
        let header =
            json!({ "t": { "dtype": name, "shape": [2], "data_offsets": [0, stored.len()] } });
        folder.write("in.safetensors", safetensors(header, &stored));
        folder.write("in.npy", npy(code, "False", "(2,)", &stored));
        for file in ["in.safetensors", "in.npy"] {
            let found = output(&folder, &format!("copy --input {file}"));
            assert_eq!(found, (json!(dtype), json!([2]), expected.clone()));
        }
    }
    folder.write("in.npy", npy("'<u8'", "False", "(2,)", &ids(1 << 63)));
    folder.run("copy --input in.npy").fails(2, "cannot hold element [1], 9223372036854775808");
}

#[test]
fn a_directory_is_called_one() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("d.npy")).unwrap();
    for arguments in ["copy --input d.npy", "copy --shape 1 --output d.npy", "run d.npy"] {
        folder.run(arguments).fails(2, "a directory");
    }
}
