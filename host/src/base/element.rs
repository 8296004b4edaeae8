//! The Rust types that host arrays hold.

use half::{bf16, f16};

use crate::base::DType;

/// A Rust type with a [`DType`]. The fp8 types have none, and travel as bytes.
pub trait Element: bytemuck::Pod + Send + Sync + sealed::Sealed {
    /// Its type on the device.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f32: F32, f64: F64, f16: F16, bf16: Bf16);
elements!(i8: I8, u8: U8, i16: I16, i32: I32, u32: U32, i64: I64);
