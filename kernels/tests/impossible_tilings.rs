//! A tiling that cannot work fails to compile, with a sentence that says why.

mod compiler;

use compiler::{complaints, fails};

#[test]
fn catalog_lines_are_checked_where_they_are_written() {
    let line =
        |fields| format!("tilekit_kernels::instance!(it = col2im_scatter::<f32> {{ {fields} }});");
    assert_eq!(complaints("line", &line("tile: [64, 64], slice: [4, 4], vector: 4")), None);
    let faults = [
        ("tile: [128, 128, 1]", "expected an array with a size of 2"),
        ("vector: 16", "the vector width does not divide the slice"),
        ("vector: 3", "the vector width is not a power of two"),
        ("threads: 128", "the cluster does not match the block"),
        ("slice: [4, 8]", "the slices do not cover the tile"),
        ("source_order: [1, 1]", "an order does not name each axis once"),
        ("index: 16", "a tiling's index is 32 or 64 bits wide"),
    ];
    faults.iter().for_each(|&(fields, sentence)| fails("line", &line(fields), sentence));
}

#[test]
fn elements_that_a_matrix_instruction_would_misread_are_refused() {
    let line = |kernel| format!("tilekit_kernels::instance!(it = {kernel} {{}});");
    for kernel in ["gemm_tma::<f32, tf32>", "conv_gather::<f32, bf16>", "gemm_mma::<f16, f64>"] {
        assert_eq!(complaints("types", &line(kernel)), None);
    }
    for kernel in [
        "gemm_tma::<f16, bf16>",
        "gemm_tma::<f32, f16>",
        "gemm_tma::<f32, f64>",
        "conv_gather::<bf16, f16>",
        "conv_gather::<f32, tf32>",
        "gemm_gather::<bf16, f16>",
        "gemm_warp::<f64, tf32>",
        "gemm_mma::<f16, bf16>",
        "conv_mma::<f64, tf32>",
    ] {
        fails("types", &line(kernel), "the elements cannot be multiplied as the second type");
    }
}

/// A copy in vectors of `vector` along the last axis, between descriptors of `rank` made by
/// `chain`.
fn copy(rank: usize, chain: &str, vector: usize) -> String {
    format!(
        "use tilekit_kernels::{{arch::*, element::*, layout::*, thread, view::*}};
        #[derive(Clone, Copy)]
        pub struct Idle;
        impl MatrixCores for Idle {{}}
        impl AsyncCopy for Idle {{}}
        impl Converter for Idle {{}}
        impl Gpu for Idle {{
            fn thread(self) -> u32 {{ 0 }}
            fn block(self) -> [u32; 2] {{ [0; 2] }}
            fn lanes(self) -> u32 {{ 32 }}
            fn barrier(self) {{}}
            fn shuffle(self, value: u32, _: u32) -> u32 {{ value }}
            fn arch(self) -> Arch {{ Arch::Sm80 }}
            fn ballot(self, _: bool) -> u64 {{ 0 }}
            unsafe fn atomic_update(self, _: Access, _: Update<u64>, _: bool) -> u64 {{ 0 }}
            unsafe fn load(self, _: Access) -> Words {{ [0; 4] }}
            unsafe fn store(self, _: Access, _: Words) {{}}
            unsafe fn atomic_add(self, _: Access, _: Words) {{}}
        }}
        impl thread::Copier<2> for Idle {{
            const TILING: thread::Tiling<2> = thread::Tiling {{
                slice: [2, 8], source: thread::Walk::rows({vector}), destination: thread::Walk::rows(1),
            }};
            type Registers<T: Element> = [T; 16];
        }}
        pub fn copy(view: View<f32, Output, Strided<I32, {rank}>>) {{
            let (view, at) = (view.map(|d| {chain}), [I32::ZERO; 2]);
            thread::copy::<Idle, _, _, _>(Idle, (&view, at), (&view, at));
        }}"
    )
}

#[test]
fn a_copy_is_checked_against_its_descriptors() {
    const CROSSES: &str = "a vector crosses a stride other than 1";
    assert_eq!(complaints("copy", &copy(2, "d.contiguous::<1>()", 4)), None);
    fails("copy", &copy(2, "d", 4), CROSSES);
    fails("copy", &copy(2, "d.contiguous::<0>()", 4), CROSSES);
    fails("copy", &copy(2, "d.contiguous::<1>().pad([I32::ONE; 2])", 4), CROSSES);
    fails("copy", &copy(2, "d.contiguous::<1>()", 8), "a vector is wider than 16 bytes");
    fails("copy", &copy(3, "d", 1), "the ranks differ");
    fails(
        "copy",
        &copy(4, "d.merge::<2, 2>(0, Radix::new([2, 2]))", 1),
        "merging N axes lowers the rank",
    );
}
