//! Each operation against candle's own, on views with offsets and strides. The values are small
//! integers, so results are exact. With the `cuda` feature it needs a GPU.

use candle_core::{DType, Device, Result, Tensor, Var};
use tilekit_candle::tilekit::{Conv, Window};
use tilekit_candle::{cast, col2im, conv, conv_transpose, copy, im2col, matmul};

/// On a GPU, also candle's per-thread stream and one of its own.
fn devices() -> Result<Vec<Device>> {
    Ok(match candle_core::utils::cuda_is_available() {
        true => vec![Device::Cpu, Device::new_cuda(0)?, Device::new_cuda_with_stream(0)?],
        false => vec![Device::Cpu],
    })
}

/// A view of that shape with an offset, gaps, and its last two axes swapped in memory.
fn view(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let (mut whole, last) = (shape.to_vec(), shape.len() - 1);
    whole.swap(last - 1, last);
    whole[last] += 3;
    let count = whole.iter().product::<usize>();
    let values = (0..count).map(|at| ((at * at + count) % 251 % 5) as f32 - 2.0).collect();
    let all = Tensor::from_vec(values, whole, device)?.to_dtype(dtype)?;
    all.narrow(last, 1, shape[last - 1])?.t()
}

fn on_host(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.contiguous()
}

#[track_caller]
fn same(found: &Tensor, expected: &Tensor) -> Result<()> {
    assert_eq!(found.dims(), expected.dims());
    let values = |all| on_host(all)?.flatten_all()?.to_vec1::<f64>();
    assert_eq!(values(found)?, values(expected)?);
    Ok(())
}

#[test]
fn convolutions_and_products_match_candles() -> Result<()> {
    let op = Conv::new(Window::new([3, 3]).stride([2, 2]).pad([1, 1]));
    for device in devices()? {
        for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
            let view = |shape: &[usize]| view(shape, dtype, &device);
            let (image, weights) = (view(&[2, 6, 7, 9])?, view(&[6, 3, 3, 3])?);
            let (x, w) = (on_host(&image)?, on_host(&weights)?);
            let grouped = conv(&image, &weights, &op.clone().groups(2))?;
            assert_eq!(grouped.dtype(), dtype);
            same(&grouped, &x.conv2d(&w, 1, 2, 1, 2)?)?;
            same(
                &conv_transpose(&image, &weights, &op, [1, 1])?,
                &x.conv_transpose2d(&w, 1, 1, 2, 1)?,
            )?;

            let (a, b) = (view(&[2, 1, 5, 11])?, view(&[3, 11, 7])?);
            same(&matmul(&a, &b)?, &on_host(&a)?.broadcast_matmul(&on_host(&b)?)?)?;
        }
    }
    Ok(())
}

#[test]
fn columns_are_a_convolution_with_the_identity() -> Result<()> {
    let window = Window::new([2, 2]).pad([1, 1]);
    let identity = Tensor::eye(12, DType::F64, &Device::Cpu)?.reshape((12, 3, 2, 2))?;
    for device in devices()? {
        let image = view(&[2, 3, 4, 5], DType::F32, &device)?;
        same(
            &im2col(&image, &window)?,
            &on_host(&image)?.conv2d(&identity, 1, 1, 1, 1)?.flatten_from(2)?,
        )?;
        let columns = view(&[2, 12, 30], DType::F16, &device)?;
        let planes = on_host(&columns)?.reshape((2, 12, 5, 6))?;
        same(
            &col2im(&columns, image.dims(), &window)?,
            &planes.conv_transpose2d(&identity, 1, 0, 1, 1)?,
        )?;
    }
    Ok(())
}

#[test]
fn every_pair_of_types_converts_and_any_view_is_copied() -> Result<()> {
    use DType::*;
    let types = [U8, U32, I16, I32, I64, BF16, F16, F32, F64, F8E4M3];
    for device in devices()? {
        let values = view(&[3, 4, 5], F32, &device)?.abs()?;
        for from in types {
            let source = cast(&values, from)?.narrow(1, 1, 3)?.permute((2, 0, 1))?;
            for to in types {
                let result = cast(&source, to)?;
                assert!(result.dtype() == to && result.is_contiguous());
                same(&cast(&result, F32)?, &values.narrow(1, 1, 3)?.permute((2, 0, 1))?)?;
            }
        }
        let repeated = values.narrow(0, 2, 1)?.broadcast_as((2, 4, 4, 5))?;
        same(&copy(&repeated)?, &repeated)?;
        assert_eq!(copy(&values.narrow(1, 2, 0)?)?.dims(), [3, 0, 5]);
    }
    Ok(())
}

#[test]
fn gradients_match_candles() -> Result<()> {
    let (window, shapes) =
        (Window::new([3, 3]).pad([1, 1]), [&[2, 3, 5, 5][..], &[4, 3, 3, 3], &[5, 2]]);
    for device in devices()? {
        let ours =
            shapes.map(|shape| Var::from_tensor(&view(shape, DType::F32, &device)?.contiguous()?));
        let [x, w, m] = ours.map(Result::unwrap);
        let direct = conv(&x, &w, &Conv::new(window.clone()))?;
        let by_columns =
            matmul(&w.flatten_from(1)?, &im2col(&x, &window)?)?.reshape((2, 4, 5, 5))?;
        let sum = cast(&(direct + by_columns)?, DType::F64)?;
        let found = matmul(&sum, &cast(&m, DType::F64)?)?.sqr()?.sum_all()?.backward()?;

        let theirs =
            [&x, &w, &m].map(|one| Var::from_tensor(&on_host(one).unwrap().detach()).unwrap());
        let sum = (theirs[0].conv2d(&theirs[1], 1, 1, 1, 1)? * 2.0)?;
        let expected = sum.broadcast_matmul(&theirs[2])?.sqr()?.sum_all()?.backward()?;
        for (own, other) in [x, w, m].iter().zip(&theirs) {
            same(found.get(own).unwrap(), expected.get(other).unwrap())?;
        }
    }
    Ok(())
}

#[test]
fn bad_input_is_an_error_that_names_it() -> Result<()> {
    let refused = |result: Result<Tensor>, text: &str| {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    };
    for device in devices()? {
        let (a, window) = (view(&[1, 2, 3, 3], DType::F32, &device)?, Window::new([5, 5]));
        refused(im2col(&a, &window), "the filter spans 5");
        refused(col2im(&a, [1, 2, 6, 6], &window), "must have shape [1, 50, 4]");
        refused(conv(&a, &a, &Conv::new(Window::new([2, 2]))), "the weights must have shape");
        refused(matmul(&a, &a.to_dtype(DType::F16)?), "f32 and f16");
        refused(matmul(&a, &a.narrow(2, 0, 2)?), "cannot give");
        refused(matmul(&a, &a.flatten_all()?), "needs matrices");
        let bytes = a.abs()?.to_dtype(DType::U8)?;
        refused(matmul(&bytes, &bytes), "not built for u8");
    }
    Ok(())
}

/// candle's kernels come before and after, and each input is freed as soon as it is queued.
#[cfg(gpu = "cuda")]
#[test]
fn work_is_ordered_with_candles_own() -> Result<()> {
    for device in &devices()?[1..] {
        let mut all = Tensor::zeros((4096, 4096), DType::F32, device)?;
        for _ in 0..50 {
            all = (copy(&(all + 1.0)?.t()?)? + 1.0)?;
        }
        let range = [all.min_all()?, all.max_all()?].map(|end| end.to_scalar::<f32>().unwrap());
        assert_eq!(range, [100.0; 2]);
    }
    Ok(())
}
