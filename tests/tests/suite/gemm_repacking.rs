//! GEMM of operands that the fast kernels cannot load as they lie.

use tilekit::{Arch, DType, Error, Gemm, Precision, Stream, TensorDesc};

use crate::support::products::Product;
use crate::support::streams_as;

/// Turing has no 16-bit instance that loads vectors.
fn streams() -> impl Iterator<Item = Stream> {
    streams_as(Arch::ALL).into_iter().filter(|stream| stream.device().arch() != Arch::Sm75)
}

/// Allows only an instance for bf16 that loads vectors of 16 bytes.
fn vectorised(stream: &Stream) -> Gemm {
    let name = match stream.device().arch() {
        Arch::Sm80 => "gemm_async_bf16_t64x64_r16_r4",
        Arch::Sm90a => "gemm_tma_bf16_bf16_t64x64",
        Arch::Gfx1100 => "gemm_rdna3_bf16_t128x128x32_w2x4_r2_v8x8",
        Arch::Gfx1201 => "gemm_rdna4_bf16_t128x128x32_w2x4_r2_v8x8",
        _ => "gemm_mfma_bf16_t128x64x32_w2x2_r2_v8x8",
    };
    Gemm::new().tiling(name.parse().unwrap())
}

#[test]
fn unaligned_operands_are_repacked_if_there_is_workspace() {
    for stream in streams() {
        for (size, column_major) in [
            ([24, 16, 21], [false, false]),
            ([24, 19, 16], [false, false]),
            ([19, 13, 70], [true, true]),
            ([16, 24, 70], [true, true]),
        ] {
            let [a, b] = column_major;
            let product = Product::new(DType::Bf16, size).ordered([a, b, false]);
            let refused = product.run(&stream, &vectorised(&stream));
            assert!(matches!(refused, Err(Error::TilingDoesNotApply { .. })), "{refused:?}");
            for splits in [1, 2] {
                let op = vectorised(&stream).workspace(1 << 20).splits(splits);
                product.run(&stream, &op).unwrap();
            }
        }
    }
}

#[test]
fn copies_that_do_not_fit_the_workspace_are_made_in_pieces() {
    let cut_by_batch = [vec![5, 3, 9, 11], vec![3, 11, 7], vec![5, 3, 9, 7]];
    let cut_by_rows = [vec![600, 11], vec![11, 8], vec![600, 8]];
    let cut_by_columns = [vec![8, 16], vec![16, 601], vec![8, 601]];
    let cut_by_both = [vec![300, 3], vec![3, 259], vec![300, 259]];
    for stream in streams() {
        for (shapes, bytes) in [
            (&cut_by_batch, 3000),
            (&cut_by_rows, 9000),
            (&cut_by_columns, 9000),
            (&cut_by_both, 5700),
        ] {
            let c = &shapes[2];
            let product = Product {
                shapes: shapes.clone(),
                beta: -1.0,
                addends: [Some(c[c.len() - 1..].into()), Some(c.clone())],
                ..Product::new(DType::Bf16, [0; 3])
            };
            let needs = |limit| {
                let op = vectorised(&stream).workspace(limit).splits(1);
                product.run(&stream, &op).unwrap().workspace_bytes()
            };
            assert!(needs(bytes) <= bytes && bytes < needs(1 << 20), "{shapes:?}");
        }
    }
}

#[test]
fn large_products_take_tma_whatever_their_layout() {
    for stream in streams().filter(|stream| stream.device().arch() == Arch::Sm90a) {
        for (dtype, [m, n, k]) in
            [(DType::Bf16, [4095, 4097, 1023]), (DType::F32, [4096, 1024, 4096])]
        {
            let [a, b, c] = [[m, k], [k, n], [m, n]].map(|it| TensorDesc::new(dtype, it).unwrap());
            let op = Gemm::new().precision(Precision::Tf32).workspace(32 << 20);
            let plan = op.plan(stream.device(), &a, &b, &c).unwrap();
            assert_eq!(plan.instance().kernel(), "gemm_tma", "{plan:?}");
        }
    }
}
