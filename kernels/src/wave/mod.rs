//! What the threads of a warp or wave do together: multiply small matrices.
//!
//! A [`Unit`] multiplies a left factor `[row, depth]` by a right one `[column, depth]`. Along the
//! rows of each factor its lanes take *seats*. The lanes of one seat hold the same rows at
//! different depths. A tile's rows may be dealt to the seats in any way, as long as the sums are
//! collected in the same way.

mod fma;
mod mma;
mod outlet;
mod slab;

pub use fma::Fma;
pub use mma::{Mma, Multiplicand};
pub use outlet::{OUTLET_BYTES, Outlet, STRIP};
pub use slab::{Reader, start_product};

use crate::arch::{Arch, Gpu};
use crate::element::Real;

/// The size of a [`Unit`]'s product.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The threads that take part.
    pub lanes: usize,
    /// Seats along the left and the right factor.
    pub seats: [usize; 2],
    /// The rows of the left factor that a seat has. Of the right factor it has one.
    pub rows: usize,
    /// Terms in each sum.
    pub depth: usize,
}

impl Shape {
    /// The sums that a lane holds.
    pub const fn sums(&self) -> usize {
        self.seats[0] * self.rows * self.seats[1] / self.lanes
    }
}

/// Hardware that multiplies matrices, and the way that its lanes hold them.
pub trait Unit {
    /// What a lane holds of one row of a factor: one value, or several depths packed in words.
    type Operand: Copy + 'static;
    /// The type that it adds in.
    type Sum: Real;
    /// The size of one product.
    const SHAPE: Shape;
    /// The architectures that have it.
    const ARCHS: &'static [Arch];

    /// The seat and the group of depths at which `lane` holds the left (0) or the right (1) factor.
    fn factor_seat(lane: u32, side: usize) -> [u32; 2];

    /// The left and the right seat of a lane's `nth` sum. Its sums are divided evenly and in order
    /// among the rows of the left seat.
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2];

    /// Adds one product to `sums`. Every lane must call it.
    fn multiply(
        gpu: impl Gpu,
        left: &[Self::Operand],
        right: Self::Operand,
        sums: &mut [Self::Sum],
    );
}
