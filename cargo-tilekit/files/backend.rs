//! `Device::Cuda` on tilekit. `cargo tilekit patch-candle` wrote this file, and the work is in `tilekit-candle-backend`.

pub mod attention;

use std::sync::atomic::{AtomicBool, Ordering};

use tilekit::{Elementwise, MapScalars, Pool, Precision, Random, Reduction};
use tilekit_candle_backend::{Convolution, function_named};
pub use tilekit_candle_backend::{
    Device as CudaDevice, DeviceId, Storage as CudaStorage, Turn, View, tilekit,
};

use crate::backend::{BackendDevice, BackendStorage};
use crate::conv::{ParamsConv1D, ParamsConv2D, ParamsConvTranspose1D, ParamsConvTranspose2D};
use crate::op::{BinaryOpT, CmpOp, ReduceOp, UnaryOpT};
use crate::scalar::Scalar;
use crate::{
    CpuStorage, CustomOp2, CustomOp3, DType, DeviceLocation, Error, Layout, Result, Shape, Tensor,
    WithDType,
};

impl From<tilekit::Error> for Error {
    fn from(error: tilekit::Error) -> Self {
        Self::Cuda(Box::new(error)).bt()
    }
}

pub fn view<'a>(storage: &'a CudaStorage, layout: &Layout) -> Result<View<'a>> {
    Ok(storage.view(layout.dims(), layout.stride(), layout.start_offset())?)
}

/// The concatenation of `parts` along `axis` as one broadcast view, if they are all the same contiguous tensor on a GPU.
/// Models repeat their KV heads that way, and a launch for each part would be a fifth of a token's.
pub(crate) fn repeats(parts: &[impl AsRef<Tensor>], axis: usize) -> Option<Layout> {
    let first = parts.first()?.as_ref();
    let is_repeated = parts.iter().all(|part| part.as_ref().id() == first.id());
    (is_repeated && first.device().is_cuda() && first.is_contiguous()).then(|| {
        let (outer, inner) = first.dims().split_at(axis);
        let [outer, inner] = [outer, inner].map(|lengths| lengths.iter().product());
        let shape = Shape::from((outer, parts.len(), inner));
        Layout::new(shape, vec![inner, 0, 1], first.layout().start_offset())
    })
}

/// The `cuda_fwd` of a custom op, from a method of [`View`]: its other inputs, and then its options.
#[macro_export]
#[doc(hidden)]
macro_rules! on_tilekit {
    ($this:ident, $method:ident[$($storage:ident $layout:ident),*] $(, $option:expr)*) => {
        fn cuda_fwd(
            &$this,
            storage: &$crate::CudaStorage,
            layout: &$crate::Layout,
            $($storage: &$crate::CudaStorage, $layout: &$crate::Layout,)*
        ) -> $crate::Result<($crate::CudaStorage, $crate::Shape)> {
            use $crate::cuda::{Turn, tilekit::Elementwise, view};
            let y = view(storage, layout)?.$method($(&view($storage, $layout)?,)* $($option),*)?;
            let shape = y.tensor().shape().into();
            Ok((y, shape))
        }
    };
}

macro_rules! types {
    ($($theirs:ident $ours:ident),*) => {
        fn to_tilekit(dtype: DType) -> Result<tilekit::DType> {
            match dtype {
                $(DType::$theirs => Ok(tilekit::DType::$ours),)*
                DType::F8E4M3 => Ok(tilekit::DType::F8E4M3),
                other => Err(Error::UnsupportedDTypeForOp(other, "tilekit").bt()),
            }
        }

        fn to_candle(dtype: tilekit::DType) -> DType {
            match dtype {
                $(tilekit::DType::$ours => DType::$theirs,)*
                _ => DType::F8E4M3,
            }
        }

        fn download(storage: &CudaStorage) -> Result<CpuStorage> {
            Ok(match storage.dtype() {
                $(DType::$theirs => CpuStorage::$theirs(storage.download()?),)*
                _ => CpuStorage::F8E4M3(storage.download()?.into_iter().map(float8::F8E4M3::from_bits).collect()),
            })
        }

        fn upload(device: &CudaDevice, storage: &CpuStorage) -> Result<CudaStorage> {
            match storage {
                $(CpuStorage::$theirs(all) => device.storage_from_slice(all),)*
                CpuStorage::F8E4M3(all) => device.storage_from_slice(all),
                other => Err(Error::UnsupportedDTypeForOp(other.dtype(), "tilekit").bt()),
            }
        }
    };
}
types!(U8 U8, U32 U32, I16 I16, I32 I32, I64 I64, BF16 Bf16, F16 F16, F32 F32, F64 F64);

/// Any of candle's four kinds of convolution.
pub(crate) trait Params {
    fn in_groups(&self, groups: usize) -> Convolution;
}

macro_rules! params {
    ($($type:ty $(: $output_pad:ident)?),*) => {$(
        impl Params for $type {
            fn in_groups(&self, groups: usize) -> Convolution {
                let output_pad = None$(.or(Some(self.$output_pad)))?;
                Convolution { pad: self.padding, stride: self.stride, dilation: self.dilation, groups, output_pad }
            }
        }
    )*};
}
params!(ParamsConv1D, ParamsConv2D, ParamsConvTranspose1D: output_padding, ParamsConvTranspose2D: output_padding);

/// A convolution of several groups in one call, which candle would make one at a time.
impl CustomOp2 for Convolution {
    fn name(&self) -> &'static str {
        "grouped-convolution"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        unreachable!("it is only made for a GPU")
    }

    on_tilekit!(self, convolve[weights weights_layout], *self);

    fn bwd(
        &self,
        x: &Tensor,
        weights: &Tensor,
        _: &Tensor,
        dy: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let of = |input: &Tensor, of_weights| {
            input
                .track_op()
                .then(|| x.apply_op3_no_bwd(weights, dy, &Gradient(*self, of_weights)))
                .transpose()
        };
        Ok((of(x, false)?, of(weights, true)?))
    }
}

/// With whether it is that of the weights.
struct Gradient(Convolution, bool);

impl CustomOp3 for Gradient {
    fn name(&self) -> &'static str {
        "grouped-convolution-gradient"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        unreachable!("it is only made for a GPU")
    }

    on_tilekit!(self, convolution_gradient[weights weights_layout, dy dy_layout], self.0, self.1);
}

macro_rules! convolutions {
    ($($method:ident: $params:ty),*) => {$(
        fn $method(&self, l: &Layout, weights: &Self, weights_l: &Layout, params: &$params) -> Result<Self> {
            Ok(view(self, l)?.convolve(&view(weights, weights_l)?, params.in_groups(1))?)
        }
    )*};
}

impl BackendStorage for CudaStorage {
    type Device = CudaDevice;

    fn try_clone(&self, _: &Layout) -> Result<Self> {
        Ok(self.whole().converted(self.tensor().dtype())?)
    }

    fn dtype(&self) -> DType {
        to_candle(self.tensor().dtype())
    }

    fn device(&self) -> &CudaDevice {
        self.owner()
    }

    fn to_cpu_storage(&self) -> Result<CpuStorage> {
        download(self)
    }

    fn to_dtype(&self, l: &Layout, dtype: DType) -> Result<Self> {
        Ok(view(self, l)?.converted(to_tilekit(dtype)?)?)
    }

    fn affine(&self, l: &Layout, scale: f64, shift: f64) -> Result<Self> {
        // candle's own backends take both in the tensor's type.
        let rounded = |scalar| match self.dtype() {
            DType::F16 => half::f16::from_f64(scalar).to_f64(),
            DType::BF16 => half::bf16::from_f64(scalar).to_f64(),
            _ => scalar,
        };
        Ok(view(self, l)?.unary(Elementwise::Affine, [scale, shift].map(rounded))?)
    }

    fn powf(&self, l: &Layout, power: f64) -> Result<Self> {
        Ok(view(self, l)?.unary(Elementwise::Powf, [power, 0.0])?)
    }

    fn elu(&self, l: &Layout, alpha: f64) -> Result<Self> {
        Ok(view(self, l)?.unary(Elementwise::Elu, [alpha, 0.0])?)
    }

    fn unary_impl<B: UnaryOpT>(&self, l: &Layout) -> Result<Self> {
        Ok(view(self, l)?.unary(function_named(B::NAME)?, [0.0; 2])?)
    }

    fn binary_impl<B: BinaryOpT>(
        &self,
        other: &Self,
        l: &Layout,
        other_l: &Layout,
    ) -> Result<Self> {
        Ok(view(self, l)?.binary(&view(other, other_l)?, function_named(B::NAME)?)?)
    }

    fn cmp(&self, op: CmpOp, other: &Self, l: &Layout, other_l: &Layout) -> Result<Self> {
        let function = match op {
            CmpOp::Eq => Elementwise::Eq,
            CmpOp::Ne => Elementwise::Ne,
            CmpOp::Le => Elementwise::Le,
            CmpOp::Ge => Elementwise::Ge,
            CmpOp::Lt => Elementwise::Lt,
            CmpOp::Gt => Elementwise::Gt,
        };
        Ok(view(self, l)?.binary(&view(other, other_l)?, function)?)
    }

    fn where_cond(
        &self,
        l: &Layout,
        yes: &Self,
        yes_l: &Layout,
        no: &Self,
        no_l: &Layout,
    ) -> Result<Self> {
        Ok(view(self, l)?.choose(&view(yes, yes_l)?, &view(no, no_l)?)?)
    }

    fn const_set(&mut self, value: Scalar, l: &Layout) -> Result<()> {
        Ok(view(self, l)?.fill(match value {
            Scalar::I64(value) => MapScalars::integers(value, 0),
            other => MapScalars::new(other.to_f64(), 0.0),
        })?)
    }

    fn reduce_op(&self, op: ReduceOp, l: &Layout, axes: &[usize]) -> Result<Self> {
        let reduction = match op {
            ReduceOp::Sum => Reduction::Sum,
            ReduceOp::Min => Reduction::Min,
            ReduceOp::Max => Reduction::Max,
            ReduceOp::ArgMin => Reduction::ArgMin,
            ReduceOp::ArgMax => Reduction::ArgMax,
        };
        Ok(view(self, l)?.reduce(reduction, axes)?)
    }

    fn matmul(
        &self,
        other: &Self,
        _: (usize, usize, usize, usize),
        l: &Layout,
        other_l: &Layout,
    ) -> Result<Self> {
        let precision =
            if gemm_reduced_precision_f32() { Precision::Tf32 } else { Precision::Full };
        Ok(view(self, l)?.matmul(&view(other, other_l)?, precision)?)
    }

    convolutions!(
        conv1d: ParamsConv1D,
        conv2d: ParamsConv2D,
        conv_transpose1d: ParamsConvTranspose1D,
        conv_transpose2d: ParamsConvTranspose2D
    );

    fn avg_pool2d(
        &self,
        l: &Layout,
        filter: (usize, usize),
        stride: (usize, usize),
    ) -> Result<Self> {
        Ok(view(self, l)?.pool(Pool::average, filter, stride)?)
    }

    fn max_pool2d(
        &self,
        l: &Layout,
        filter: (usize, usize),
        stride: (usize, usize),
    ) -> Result<Self> {
        Ok(view(self, l)?.pool(Pool::max, filter, stride)?)
    }

    fn upsample_nearest1d(&self, l: &Layout, length: usize) -> Result<Self> {
        Ok(view(self, l)?.nearest(&[length])?)
    }

    fn upsample_nearest2d(&self, l: &Layout, height: usize, width: usize) -> Result<Self> {
        Ok(view(self, l)?.nearest(&[height, width])?)
    }

    fn upsample_bilinear2d(
        &self,
        l: &Layout,
        height: usize,
        width: usize,
        aligns_corners: bool,
        scale_y: Option<f64>,
        scale_x: Option<f64>,
    ) -> Result<Self> {
        Ok(view(self, l)?.bilinear([height, width], aligns_corners, [scale_y, scale_x])?)
    }

    fn gather(&self, l: &Layout, ids: &Self, ids_l: &Layout, axis: usize) -> Result<Self> {
        Ok(view(self, l)?.gather(&view(ids, ids_l)?, axis)?)
    }

    fn index_select(&self, ids: &Self, l: &Layout, ids_l: &Layout, axis: usize) -> Result<Self> {
        Ok(view(self, l)?.gather(&view(ids, ids_l)?, axis)?)
    }

    fn scatter_set(
        &mut self,
        l: &Layout,
        ids: &Self,
        ids_l: &Layout,
        new: &Self,
        new_l: &Layout,
        axis: usize,
    ) -> Result<()> {
        Ok(view(self, l)?.scatter(&view(ids, ids_l)?, &view(new, new_l)?, axis, false)?)
    }

    fn scatter_add_set(
        &mut self,
        l: &Layout,
        ids: &Self,
        ids_l: &Layout,
        new: &Self,
        new_l: &Layout,
        axis: usize,
    ) -> Result<()> {
        Ok(view(self, l)?.scatter(&view(ids, ids_l)?, &view(new, new_l)?, axis, true)?)
    }

    fn index_add(
        &self,
        l: &Layout,
        ids: &Self,
        ids_l: &Layout,
        new: &Self,
        new_l: &Layout,
        axis: usize,
    ) -> Result<Self> {
        Ok(view(self, l)?.index_add(&view(ids, ids_l)?, &view(new, new_l)?, axis)?)
    }

    fn copy_strided_src(&self, to: &mut Self, offset: usize, l: &Layout) -> Result<()> {
        Ok(view(self, l)?.copy_to(view(to, &Layout::contiguous_with_offset(l.shape(), offset))?)?)
    }

    fn copy2d(
        &self,
        to: &mut Self,
        rows: usize,
        columns: usize,
        pitch: usize,
        to_pitch: usize,
        offset: usize,
        to_offset: usize,
    ) -> Result<()> {
        let shape = [rows, columns];
        Ok(self.view(&shape, &[pitch, 1], offset)?.copy_to(to.view(
            &shape,
            &[to_pitch, 1],
            to_offset,
        )?)?)
    }
}

impl BackendDevice for CudaDevice {
    type Storage = CudaStorage;

    fn new(ordinal: usize) -> Result<Self> {
        Ok(Self::open(ordinal)?)
    }

    fn location(&self) -> DeviceLocation {
        DeviceLocation::Cuda { gpu_id: self.ordinal() }
    }

    fn same_device(&self, other: &Self) -> bool {
        self.id() == other.id()
    }

    fn zeros_impl(&self, shape: &Shape, dtype: DType) -> Result<CudaStorage> {
        Ok(self.zeros(to_tilekit(dtype)?, shape.elem_count())?)
    }

    unsafe fn alloc_uninit(&self, shape: &Shape, dtype: DType) -> Result<CudaStorage> {
        Ok(self.produce(to_tilekit(dtype)?, &[shape.elem_count()], |_, _| Ok(()))?)
    }

    fn storage_from_slice<T: WithDType>(&self, all: &[T]) -> Result<CudaStorage> {
        let dtype = to_tilekit(T::DTYPE)?;
        // SAFETY: each of those types is a plain number, with no padding.
        let bytes = unsafe { std::slice::from_raw_parts(all.as_ptr().cast(), size_of_val(all)) };
        Ok(self.upload(dtype, bytes)?)
    }

    fn storage_from_cpu_storage(&self, storage: &CpuStorage) -> Result<CudaStorage> {
        upload(self, storage)
    }

    fn storage_from_cpu_storage_owned(&self, storage: CpuStorage) -> Result<CudaStorage> {
        upload(self, &storage)
    }

    fn rand_uniform(
        &self,
        shape: &Shape,
        dtype: DType,
        low: f64,
        high: f64,
    ) -> Result<CudaStorage> {
        Ok(self.random(&Random::uniform(), to_tilekit(dtype)?, shape.elem_count(), [low, high])?)
    }

    fn rand_normal(
        &self,
        shape: &Shape,
        dtype: DType,
        mean: f64,
        deviation: f64,
    ) -> Result<CudaStorage> {
        Ok(self.random(
            &Random::normal(),
            to_tilekit(dtype)?,
            shape.elem_count(),
            [mean, deviation],
        )?)
    }

    fn set_seed(&self, seed: u64) -> Result<()> {
        self.reseed(seed);
        Ok(())
    }

    fn get_current_seed(&self) -> Result<u64> {
        Ok(self.seed())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.stream().synchronize()?)
    }
}

macro_rules! switches {
    ($($(#[$doc:meta])* $value:ident $get:ident $set:ident;)*) => {$(
        static $value: AtomicBool = AtomicBool::new(false);

        $(#[$doc])*
        pub fn $get() -> bool {
            $value.load(Ordering::Relaxed)
        }

        $(#[$doc])*
        pub fn $set(is_allowed: bool) {
            $value.store(is_allowed, Ordering::Relaxed);
        }
    )*};
}
switches! {
    /// Whether a product of f32 may use tf32.
    F32 gemm_reduced_precision_f32 set_gemm_reduced_precision_f32;
    /// It has no effect: tilekit always accumulates in f32.
    F16 gemm_reduced_precision_f16 set_gemm_reduced_precision_f16;
    /// It has no effect: tilekit always accumulates in f32.
    BF16 gemm_reduced_precision_bf16 set_gemm_reduced_precision_bf16;
}
