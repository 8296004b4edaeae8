//! AMD's matrix instructions.

use tilekit_kernels::arch::{Format, MatrixCores, Space};

use super::run;

const ONES: [u32; 8] = [0x3c00_3c00; 8];

#[test]
fn mfma_puts_a_row_and_a_column_where_the_documents_say() {
    // A is 1 at row 6 and k = 2, and B is 5 at k = 2 and column 9.
    let output = run(1, 64, |m, _, thread| {
        let only = |lane: u32, value: f32| [if thread == lane { value.to_bits() } else { 0 }, 0];
        let acc = m.gpu.mfma(Format::F32, only(32 + 6, 1.0), only(32 + 9, 5.0), [0; 4]);
        m.store(m.word(Space::Output, thread), acc[2] as u32);
    });
    assert!(output.unwrap().into_iter().eq((0..128).map(|lane| if lane == 16 + 9 {
        5f32.to_bits()
    } else {
        0
    })));
}

#[test]
fn wmma_on_rdna3_needs_both_halves_of_the_wave_to_agree() {
    let output = run(1, 32, |m, _, thread| {
        m.store(
            m.word(Space::Output, thread),
            m.gpu.wmma(Format::F16, &ONES, &ONES, [1.0; 8])[7] as u32,
        );
    });
    assert_eq!(output.unwrap(), [17; 128]);
    let fault =
        run(1, 32, |m, _, thread| _ = m.gpu.wmma(Format::F16, &[thread; 8], &ONES, [0.0; 8]));
    assert!(fault.unwrap_err().contains("different operands"));
}

#[test]
fn an_instruction_that_the_architecture_lacks_is_a_fault() {
    let fault = run(1, 32, |m, _, _| _ = m.gpu.mfma(Format::F64, [0; 2], [0; 2], [0; 4]));
    assert!(fault.unwrap_err().contains("gfx1100 has no such matrix instruction"));
}
