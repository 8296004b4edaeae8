//! Each architecture's build must give the lines of `expected.txt`.

#![no_std]

use tilekit_kernels::tile::*;

#[kernel(grid(N = 1024))]
pub fn look_up(x: In<u32, N>, y: Out<u32, N>, divisor: u32) {
    let x = x.load().map(|x| x / divisor);
    y.store(x.map(|x| [2u32, 3, 5][x as usize]));
}

tilekit_kernels::catalog! {
    look_up::<> {}
}
