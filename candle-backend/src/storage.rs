//! Storage, views of it, and copies.

use tilekit::{DType, Element, Result, Stream, Tensor};

use crate::Device;

/// A whole buffer.
#[derive(Debug)]
pub struct Storage {
    device: Device,
    /// It is row-major, and has the shape of the result that it was made for.
    tensor: Tensor,
}

/// One of candle's layouts over some storage. Its operations give new storage, in row-major order.
pub struct View<'a> {
    pub device: &'a Device,
    pub tensor: Tensor,
}

impl Storage {
    pub(crate) fn new(device: &Device, tensor: Tensor) -> Self {
        Self { device: device.clone(), tensor }
    }

    /// All of it, in the shape that it was made in.
    pub fn whole(&self) -> View<'_> {
        View { device: &self.device, tensor: self.tensor.clone() }
    }

    pub fn owner(&self) -> &Device {
        &self.device
    }

    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    pub fn view(&self, shape: &[usize], strides: &[usize], offset: usize) -> Result<View<'_>> {
        let strides = Vec::from_iter(strides.iter().map(|&stride| stride as isize));
        Ok(View { device: &self.device, tensor: self.tensor.strided(shape, strides, offset)? })
    }

    /// Waits, and reports any bad index since the last wait. The type may be another of the same size.
    pub fn download<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self
            .device
            .stream()
            .download(&self.tensor.reinterpret(T::DTYPE)?)?
            .into_raw_vec_and_offset()
            .0)
    }

    pub fn transfer_to_device(&self, device: &Device) -> Result<Self> {
        device.produce(self.tensor.dtype(), self.tensor.shape(), |stream, y| {
            stream.copy_from_device(self.device.stream(), &self.tensor, y)
        })
    }
}

impl View<'_> {
    pub fn shape(&self) -> &[usize] {
        self.tensor.shape()
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype()
    }

    pub fn converted(&self, dtype: DType) -> Result<Storage> {
        self.device.produce(dtype, self.shape(), |stream, y| stream.copy(&self.tensor, y))
    }

    pub fn copy_to(&self, mut destination: View<'_>) -> Result<()> {
        destination.device.stream().copy(&self.tensor, &mut destination.tensor)
    }
}

/// The types that an operation has kernels for. candle has it in others too, which go through a wider one.
#[derive(Clone, Copy)]
pub(crate) enum Types {
    /// All but fp8.
    Numbers,
    /// Floats of 16 bits or more.
    Floats,
}

/// The result of `work`, which has that `shape`, and the type `to` or else that of the `inputs`.
pub(crate) fn compute<const N: usize>(
    types: Types,
    inputs: [&View<'_>; N],
    (to, shape): (Option<DType>, &[usize]),
    work: impl FnOnce(&Stream, [&Tensor; N], &mut Tensor) -> Result<()>,
) -> Result<Storage> {
    let (device, dtype) = (inputs[0].device, inputs[0].dtype());
    let wide = match types {
        _ if dtype == DType::F8E4M3 => DType::F32,
        Types::Floats if !dtype.is_float() => DType::F64,
        _ => {
            return device.produce(to.unwrap_or(dtype), shape, |stream, y| {
                work(stream, inputs.map(|x| &x.tensor), y)
            });
        }
    };
    let inputs = inputs.iter().map(|x| x.converted(wide)).collect::<Result<Vec<_>>>()?;
    let inputs = std::array::from_fn(|nth| inputs[nth].tensor());
    let y = device.produce(to.unwrap_or(wide), shape, |stream, y| work(stream, inputs, y))?;
    if to.is_some() { Ok(y) } else { y.whole().converted(dtype) }
}
