//! Quantised tensors on tilekit. `cargo tilekit patch-candle` wrote this file, and the work is in `tilekit-candle-backend`.

use tilekit::BlockFormat;
use tilekit_candle_backend::{Routing, Weights};

use super::{GgmlDType, GgmlType, QStorage, QTensor, QuantizedType};
use crate::backend::BackendStorage;
use crate::cuda::{View, tilekit, view};
use crate::op::BackpropOp;
use crate::{CpuStorage, CudaDevice, CudaStorage, Layout, Result, Shape, Storage, Tensor, bail};

pub struct QCudaStorage {
    dtype: GgmlDType,
    /// The bytes of its blocks, or else its floats.
    storage: CudaStorage,
}

/// The type that it is stored in, and the format of any blocks.
fn stored_as(dtype: GgmlDType) -> (tilekit::DType, Option<BlockFormat>) {
    macro_rules! formats {
        ($($name:ident)*) => {
            match dtype {
                GgmlDType::F32 => (tilekit::DType::F32, None),
                GgmlDType::F16 => (tilekit::DType::F16, None),
                GgmlDType::BF16 => (tilekit::DType::Bf16, None),
                $(GgmlDType::$name => (tilekit::DType::U8, Some(BlockFormat::$name)),)*
            }
        };
    }
    formats!(Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q8_1 Q2K Q3K Q4K Q5K Q6K Q8K)
}

pub fn load_quantized<T: GgmlType + Send + Sync + 'static>(
    device: &CudaDevice,
    blocks: &[T],
) -> Result<QStorage> {
    // SAFETY: blocks are numbers, with no padding.
    let bytes = unsafe { std::slice::from_raw_parts(blocks.as_ptr().cast(), size_of_val(blocks)) };
    Ok(QStorage::Cuda(QCudaStorage {
        dtype: T::DTYPE,
        storage: device.upload(stored_as(T::DTYPE).0, bytes)?,
    }))
}

impl QCudaStorage {
    pub fn zeros(device: &CudaDevice, count: usize, dtype: GgmlDType) -> Result<Self> {
        let (stored, bytes) =
            (stored_as(dtype).0, count.div_ceil(dtype.block_size()) * dtype.type_size());
        Ok(Self { dtype, storage: device.zeros(stored, bytes / stored.bytes())? })
    }

    pub fn dtype(&self) -> GgmlDType {
        self.dtype
    }

    pub fn device(&self) -> &CudaDevice {
        self.storage.owner()
    }

    pub fn device_ptr(&self) -> Result<*const u8> {
        Ok(self.storage.tensor().address() as *const u8)
    }

    pub fn storage_size_in_bytes(&self) -> usize {
        self.storage.tensor().desc().bytes()
    }

    pub fn data(&self) -> Result<Vec<u8>> {
        Ok(self.device().stream().download_bytes(self.storage.tensor())?)
    }

    fn weights(&self, shape: &[usize]) -> Result<Weights<'_>> {
        Ok(self.storage.weights(stored_as(self.dtype).1, shape)?)
    }

    /// In rows of a length that suits any count, and that keeps both axes short.
    fn dequantised(&self, count: usize, dtype: tilekit::DType) -> Result<CudaStorage> {
        let row = 1 << (count | 4096).trailing_zeros();
        Ok(self.weights(&[count / row, row])?.dequantised(dtype)?)
    }

    pub fn dequantize(&self, count: usize) -> Result<CudaStorage> {
        self.dequantised(count, tilekit::DType::F32)
    }

    pub fn dequantize_f16(&self, count: usize) -> Result<CudaStorage> {
        self.dequantised(count, tilekit::DType::F16)
    }

    /// candle quantises only on the CPU.
    fn quantise_with(
        &mut self,
        source: &CpuStorage,
        quantise: impl FnOnce(&mut dyn QuantizedType, &[f32]),
    ) -> Result<()> {
        let values = source.as_slice::<f32>()?;
        let mut blocks = self.dtype.cpu_zeros(values.len());
        quantise(&mut *blocks, values);
        self.storage =
            self.device().upload(stored_as(self.dtype).0, &QStorage::Cpu(blocks).data()?)?;
        Ok(())
    }

    pub fn quantize_onto(&mut self, source: &CpuStorage) -> Result<()> {
        self.quantise_with(source, |blocks, values| blocks.from_float(values))
    }

    pub fn quantize_imatrix_onto(
        &mut self,
        source: &CpuStorage,
        importance: &[f32],
        row: usize,
    ) -> Result<()> {
        self.quantise_with(source, |blocks, values| {
            blocks.from_float_imatrix(values, importance, row)
        })
    }

    pub fn quantize(&mut self, source: &CudaStorage) -> Result<()> {
        self.quantize_onto(&source.to_cpu_storage()?)
    }

    pub fn quantize_imatrix(
        &mut self,
        source: &CudaStorage,
        importance: &[f32],
        row: usize,
    ) -> Result<()> {
        self.quantize_imatrix_onto(&source.to_cpu_storage()?, importance, row)
    }

    pub fn embedding(
        &self,
        rows: usize,
        columns: usize,
        ids: &CudaStorage,
        layout: &Layout,
    ) -> Result<CudaStorage> {
        Ok(self.weights(&[rows, columns])?.select(&view(ids, layout)?)?)
    }

    pub fn fwd(
        &self,
        shape: &Shape,
        x: &CudaStorage,
        layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let y = self.weights(shape.dims())?.multiply(&view(x, layout)?)?;
        let shape = y.tensor().shape().into();
        Ok((y, shape))
    }

    /// `x` is `[tokens, choices or 1, k]`, and `ids` has each token's experts.
    pub fn indexed_moe_forward(
        &self,
        shape: &Shape,
        x: &CudaStorage,
        x_layout: &Layout,
        ids: &CudaStorage,
        ids_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let ((tokens, choices), (_, rows, _)) =
            (ids_layout.shape().dims2()?, x_layout.shape().dims3()?);
        let experts = view(ids, ids_layout)?.converted(tilekit::DType::U32)?;
        let experts = || experts.view(&[tokens * choices], &[1], 0);
        let order = experts()?.argsort(true)?;
        let slots_per_row = if rows == 1 { choices } else { 1 };
        let routing =
            Routing { order: order.whole(), experts: experts()?, slots_per_row, factors: None };
        let y = self.weights(shape.dims())?.multiply_by_experts(&view(x, x_layout)?, &routing)?;
        Ok((y, (tokens, choices, shape.dim(1)?).into()))
    }
}

/// The arguments of candle-nn's expert products, besides their weights: the input, any factors, the sorted slots, their
/// experts, and the choices of each token.
pub type Routed<'a> = (&'a Tensor, &'a Option<Tensor>, &'a Tensor, &'a Tensor, usize);

fn on_device<'a>(device: &'a CudaDevice, tensor: &Tensor) -> Result<View<'a>> {
    match &*tensor.storage() {
        Storage::Cuda(storage) => {
            Ok(View { device, tensor: view(storage, tensor.layout())?.tensor })
        }
        _ => bail!(
            "the experts' product needs a GPU, but a tensor of shape {:?} is not on one",
            tensor.dims()
        ),
    }
}

fn by_experts(
    weights: Weights<'_>,
    (x, factors, order, experts, choices): Routed<'_>,
) -> Result<Tensor> {
    let seen = |tensor| on_device(weights.view.device, tensor);
    let routing = Routing {
        order: seen(order)?,
        experts: seen(experts)?,
        // With factors, the input is an earlier product's result, and has a row for each slot.
        slots_per_row: if factors.is_some() { 1 } else { choices },
        factors: factors.as_ref().map(seen).transpose()?,
    };
    let y = weights.multiply_by_experts(&seen(x)?, &routing)?;
    let shape = Shape::from(y.tensor().shape());
    Ok(Tensor::from_storage(Storage::Cuda(y), shape, BackpropOp::none(), false))
}

impl Tensor {
    #[doc(hidden)]
    pub fn experts_on_tilekit(&self, routed: Routed<'_>) -> Result<Tensor> {
        by_experts(
            Weights { view: on_device(self.device().as_cuda_device()?, self)?, format: None },
            routed,
        )
    }
}

impl QTensor {
    #[doc(hidden)]
    pub fn experts_on_tilekit(&self, routed: Routed<'_>) -> Result<Tensor> {
        let QStorage::Cuda(storage) = &self.storage else {
            bail!("the experts' product needs a GPU, and their weights are not on one")
        };
        by_experts(storage.weights(self.shape.dims())?, routed)
    }
}
