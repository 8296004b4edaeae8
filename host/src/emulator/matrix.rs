//! The matrix instructions, from the layouts that their makers publish.

use tilekit_kernels::arch::{Mma, Words};

/// One lane's operands.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub a: Words,
    pub b: Words,
    pub sums: [u64; 4],
}

/// Adds the product that a warp's lanes hold to their sums.
pub fn multiply(instruction: Mma, lanes: &mut [Held]) {
    let double = |words: Words, nth: usize| bytemuck::cast::<_, [f64; 2]>(words)[nth];
    for lane in 0..lanes.len() {
        for nth in 0..4 {
            let (row, column) = (lane / 4 + nth / 2 * 8, lane % 4 * 2 + nth % 2);
            let sum = lanes[lane].sums[nth];
            lanes[lane].sums[nth] = match instruction {
                Mma::F64 => (0..4)
                    .fold(f64::from_bits(sum), |sum, k| {
                        let a = double(lanes[row % 8 * 4 + k].a, row / 8);
                        a.mul_add(double(lanes[column * 4 + k].b, 0), sum)
                    })
                    .to_bits(),
            };
        }
    }
}
