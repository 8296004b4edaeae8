//! The operations by tilekit's host reference, on the bits of each element.

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, DType, Error, Layout, Result, bail};
use float8::F8E4M3;
use tilekit::half::{bf16, f16};
use tilekit::ndarray::{ArrayD, Dimension};
use tilekit::{Rounding, reference};

use crate::op::{Binary, Op, Unary, check_sums, dtype};

type Input<'a> = (&'a CpuStorage, &'a Layout);

pub fn unary(op: &Op<Unary>, input: Input<'_>) -> Result<CpuStorage> {
    let (from, to) = (input.0.dtype(), op.kind.gives(input.0.dtype()));
    let bits = match &op.kind {
        Unary::Cast(_) => converted(bits(input)?, dtype(from)?, dtype(to)?),
        Unary::Im2Col(window) => {
            reference::im2col(bits(input)?.view(), window).map_err(Error::wrap)?
        }
        Unary::Col2Im(window) => {
            check_sums("col2im", from)?;
            rounded(reference::col2im(values(input)?.view(), op.shape.dims(), window), to)?
        }
    };
    stored(bits, to)
}

pub fn binary(op: &Op<Binary>, [first, second]: [Input<'_>; 2]) -> Result<CpuStorage> {
    let (a, b, to) = (values(first)?, values(second)?, first.0.dtype());
    let sums = match &op.kind {
        Binary::Conv(conv) => reference::conv(conv, a.view(), b.view(), op.shape.dims()),
        Binary::Matmul => reference::gemm(a.view(), b.view(), op.shape.dims()),
    };
    stored(rounded(sums, to)?, to)
}

fn values(input: Input<'_>) -> Result<ArrayD<f64>> {
    let dtype = dtype(input.0.dtype())?;
    Ok(bits(input)?.mapv(|bits| reference::value(dtype, bits as u64)))
}

fn rounded(sums: tilekit::Result<ArrayD<f64>>, to: DType) -> Result<ArrayD<i64>> {
    let bits = sums.map_err(Error::wrap)?.mapv(|sum| sum.to_bits() as i64);
    Ok(converted(bits, tilekit::DType::F64, dtype(to)?))
}

fn converted(all: ArrayD<i64>, from: tilekit::DType, to: tilekit::DType) -> ArrayD<i64> {
    let convert = |bits| reference::convert(from, bits as u64, to, Rounding::Nearest, true) as i64;
    if from == to { all } else { all.mapv_into(convert) }
}

macro_rules! storages {
    ($($variant:ident($unsigned:ty): $to_bits:expr, $from_bits:expr;)*) => {
        fn bits((storage, layout): Input<'_>) -> Result<ArrayD<i64>> {
            let offset = |index: &[usize]| {
                let steps = index.iter().zip(layout.stride()).map(|(at, stride)| at * stride);
                layout.start_offset() + steps.sum::<usize>()
            };
            Ok(match storage {
                $(CpuStorage::$variant(all) => ArrayD::from_shape_fn(layout.dims(), |index| {
                    $to_bits(all[offset(index.slice())]) as i64
                }),)*
                _ => bail!("tilekit has no type {}", storage.dtype().as_str()),
            })
        }

        fn stored(bits: ArrayD<i64>, dtype: DType) -> Result<CpuStorage> {
            Ok(match dtype {
                $(DType::$variant => {
                    CpuStorage::$variant(bits.iter().map(|&all| $from_bits(all as $unsigned)).collect())
                })*
                _ => bail!("tilekit has no type {}", dtype.as_str()),
            })
        }
    };
}

storages! {
    U8(u8): u8::from, u8::from;
    U32(u32): u32::from, u32::from;
    I16(u16): i16::cast_unsigned, u16::cast_signed;
    I32(u32): i32::cast_unsigned, u32::cast_signed;
    I64(u64): i64::cast_unsigned, u64::cast_signed;
    BF16(u16): bf16::to_bits, bf16::from_bits;
    F16(u16): f16::to_bits, f16::from_bits;
    F32(u32): f32::to_bits, f32::from_bits;
    F64(u64): f64::to_bits, f64::from_bits;
    F8E4M3(u8): |x: F8E4M3| x.to_bits(), F8E4M3::from_bits;
}
