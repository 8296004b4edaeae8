//! What every other module uses, and what needs no device.

pub mod atomic_write;
mod desc;
mod element;
mod error;

pub use desc::{SIZE_LIMIT, TensorDesc};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use tilekit_kernels::arch::Arch;
pub use tilekit_kernels::element::{DType, Rounding};

/// Host memory whose size comes from the user, so that too much is an error and not an abort.
pub fn host_zeros<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::OutOfMemory { device: "the host".into(), bytes })
}

/// The same, as an array of that shape.
pub fn host_array<T: Element>(shape: &[usize]) -> Result<ndarray::ArrayD<T>> {
    let elements = host_zeros(TensorDesc::new(T::DTYPE, shape)?.len())?;
    Ok(ndarray::ArrayD::from_shape_vec(shape, elements).expect("one element for each index"))
}
