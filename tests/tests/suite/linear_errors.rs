//! What a linear layer refuses.

use tilekit::DType::{Bf16, F8E4M3, F16, F32, I8, I32, U8, U32};
use tilekit::{BlockFormat, Epilogue, Linear, LinearOperands, Result, Tensor};

use crate::support::command::Folder;
use crate::support::{download, refused, stream, upload};

#[test]
fn bad_problems_are_refused_with_their_numbers_and_leave_the_output() -> Result<()> {
    let stream = stream();
    let zeros = |dtype, shape: &[usize]| stream.zeros_of(dtype, shape).unwrap();
    let (y, none) = (upload(&stream, &[2, 3], &[7f32; 6]), LinearOperands::new());
    let run = |op: Linear, x: &Tensor, w: &Tensor, more| {
        op.run(&stream, x, w, &mut y.clone(), more, &Epilogue::new())
    };
    let of_blocks = |k, w: &[usize]| {
        run(Linear::new().blocks(BlockFormat::Q6K), &zeros(F16, &[2, k]), &zeros(U8, w), none)
    };
    refused(
        of_blocks(300, &[3, 210]),
        "q6_k has blocks of 256 weights, which do not divide a row of 300",
    );
    refused(
        of_blocks(512, &[3, 419]),
        "takes 420 bytes, at 210 for each 256, but the rows have 419",
    );
    refused(of_blocks(256, &[4, 210]), "[2, 4], not [2, 3]");
    refused(of_blocks(256, &[5, 3, 210]), "as there are no groups' sizes");

    let (x, w, sizes) = (zeros(F8E4M3, &[2, 256]), zeros(F8E4M3, &[3, 256]), zeros(U32, &[4]));
    let (of_rows, of_blocks, floats) = (zeros(F32, &[2, 1]), zeros(F32, &[2, 2]), zeros(F32, &[1]));
    refused(
        run(Linear::new(), &x, &w, none.scales(&of_rows, &of_blocks)),
        "[2, 2] and [1, 1, 2] for blocks",
    );
    refused(run(Linear::new(), &x, &w, none.scales(&sizes, &floats)), "must be f32, not u32");
    refused(run(Linear::new(), &x, &zeros(I8, &[3, 256]), none), "must be f8e4m3, not i8");
    refused(run(Linear::new(), &x, &w, none.groups(&sizes)), "[groups, N, K]");
    let experts = w.broadcast([1, 3, 256])?;
    refused(run(Linear::new(), &x, &experts, none.groups(&sizes)), "[1], not [4]");
    refused(run(Linear::new(), &x, &experts, none.groups(&floats)), "u8, u32, i32 or i64, not f32");
    let (halves, long) = (zeros(Bf16, &[3, 8]), zeros(Bf16, &[1, 1]).broadcast([2, 1 << 40])?);
    refused(
        run(Linear::new(), &halves.slice(0, 0..2)?, &halves, none.scales(&floats, &floats)),
        "not for bf16",
    );
    refused(run(Linear::new(), &long, &long, none), "up to 536870912");
    assert_eq!(download::<f32>(&stream, &y), [7.0; 6]);

    let (bytes, mut sums) = (zeros(I8, &[1, 16]), zeros(I32, &[1, 1]));
    refused(
        Linear::new().run(&stream, &bytes, &bytes, &mut sums, none, &Epilogue::new().alpha(2.0)),
        "an i32 output",
    );
    refused(
        Linear::new().run(
            &stream,
            &bytes,
            &bytes,
            &mut sums,
            none.scales(&floats, &floats),
            &Epilogue::new(),
        ),
        "an i32 output",
    );
    Ok(())
}

#[test]
fn the_command_names_what_is_wrong() {
    let folder = Folder::new();
    for (flags, status, text) in [
        ("--size 1x8x300 --weights q4_k", 2, "do not divide a row of 300"),
        ("--size 8 --weights q9", 2, "one of q4_0, "),
        ("--size 8 --dtype i8 --relu", 2, "give --to a float"),
        ("--size 256 --dtype i8 --scales block", 2, "only fp8"),
        ("--size 8 --dtype f16 --group-sizes 5,4", 2, "9 rows, but A has 8"),
        ("--size 8 --dtype f16 --groups 0", 2, "--groups"),
        ("--size 8 --dtype f16 --groups 2 --gated", 2, "--gated"),
        ("--size 8 --groups 2", 2, "not built for f32"),
    ] {
        folder.run(&format!("gemm {flags}")).fails(status, text);
    }
}
