//! Plain versions of the operations on host arrays, to check results against. They are slow, and
//! share no index or rounding code with the kernels.

mod columns;
mod conv;
mod gemm;
mod number;

#[cfg(feature = "cli")]
pub(crate) use columns::Touches;
pub use columns::{col2im, im2col};
#[cfg(feature = "cli")]
pub(crate) use conv::Terms;
pub use conv::conv;
pub use gemm::gemm;
pub use number::{convert, value};
