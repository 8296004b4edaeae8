//! Runs tilekit on the stream and the buffers of candle's own CUDA backend.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use candle_core::backend::BackendStorage;
use candle_core::cuda::cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};
use candle_core::cuda::{CudaStorageSlice, DeviceId};
use candle_core::{CudaDevice, CudaStorage, DType, Error, Layout, Result, Shape, bail};
use tilekit::interop::BorrowedStream;
use tilekit::{Stream, Tensor};

use crate::gpu::Input;
use crate::op::dtype;

type Borrowed = BorrowedStream<Arc<CudaStream>>;

/// Calls `work` with `inputs` and a new result as tilekit's tensors. It writes all of the result.
pub fn run<const N: usize>(
    inputs: [Input<'_>; N],
    (to, shape): (DType, &Shape),
    work: impl FnOnce(&Stream, &[Tensor], &mut Tensor) -> tilekit::Result<()>,
) -> Result<CudaStorage> {
    let device = inputs[0].0.device.clone();
    let stream = borrowed(&device)?;
    let borrow = |of: DType, (address, length), layout: &Layout| {
        let strides: Vec<_> = layout.stride().iter().map(|&stride| stride as isize).collect();
        // SAFETY: the slice outlives the tensor, and its guard orders the work with its other uses.
        let all = unsafe { stream.device().borrow_memory(address, dtype(of)?, length) };
        let view = all.and_then(|all| all.strided(layout.dims(), strides, layout.start_offset()));
        view.map_err(Error::wrap)
    };
    // This refuses a shape whose size overflows, before candle multiplies it out.
    let length = tilekit::TensorDesc::new(dtype(to)?, shape.dims()).map_err(Error::wrap)?.len();
    let mut slice = allocate(&device, to, length)?;

    let (mut tensors, mut guards) = (Vec::new(), Vec::new());
    for (storage, layout) in inputs {
        let (memory, guard) = for_reading(&storage.slice, stream.lender())?;
        tensors.push(borrow(storage.dtype(), memory, layout)?);
        guards.push(guard);
    }
    let (address, guard) = for_writing(&mut slice, stream.lender());
    let mut output = borrow(to, (address, length), &Layout::contiguous(shape))?;
    work(&stream, &tensors, &mut output).map_err(Error::wrap)?;
    drop((guards, guard));
    Ok(CudaStorage { slice, device })
}

/// The stream of each of candle's devices, which holds that device's plans.
fn borrowed(device: &CudaDevice) -> Result<Arc<Borrowed>> {
    static ALL: LazyLock<Mutex<HashMap<DeviceId, Arc<Borrowed>>>> = LazyLock::new(Mutex::default);
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = all.get(&device.id()) {
        return Ok(known.clone());
    }
    // A stream that only this table holds is that of a device that is gone.
    all.retain(|_, stream| Arc::strong_count(stream.lender()) > 1);
    let stream = BorrowedStream::from_cudarc(device.cuda_stream()).map_err(Error::wrap)?;
    Ok(all.entry(device.id()).or_insert(Arc::new(stream)).clone())
}

macro_rules! slices {
    ($($variant:ident),*) => {
        fn allocate(device: &CudaDevice, dtype: DType, length: usize) -> Result<CudaStorageSlice> {
            Ok(match dtype {
                // SAFETY: every element is written before candle sees it.
                $(DType::$variant => CudaStorageSlice::$variant(unsafe { device.alloc(length) }?),)*
                _ => bail!("tilekit has no type {}", dtype.as_str()),
            })
        }

        /// The address and the length, and cudarc's guard.
        fn for_reading<'a>(
            slice: &'a CudaStorageSlice,
            stream: &'a CudaStream,
        ) -> Result<((u64, usize), SyncOnDrop<'a>)> {
            let ((address, guard), length) = match slice {
                $(CudaStorageSlice::$variant(all) => (all.device_ptr(stream), all.len()),)*
                _ => bail!("tilekit has no type that is narrower than a byte, or is only a scale"),
            };
            Ok(((address, length), guard))
        }

        fn for_writing<'a>(
            slice: &'a mut CudaStorageSlice,
            stream: &'a CudaStream,
        ) -> (u64, SyncOnDrop<'a>) {
            match slice {
                $(CudaStorageSlice::$variant(all) => all.device_ptr_mut(stream),)*
                _ => unreachable!("`allocate` made it"),
            }
        }
    };
}

slices!(U8, U32, I16, I32, I64, BF16, F16, F32, F64, F8E4M3);
