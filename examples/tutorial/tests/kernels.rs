//! Each kernel on the emulator as every architecture, and on a GPU if there is one.

#![forbid(unsafe_code)]

use tilekit::ndarray::{Array2, ArrayD};
use tilekit::{Arch, DType, Device, Result, Selector, Stream, Tensor, reference};

fn streams() -> Result<Vec<Stream>> {
    let (emulator, best) = (Device::open(Selector::Emulator)?, Device::auto()?);
    let gpu = Some(best).filter(|device| device.selector() != Selector::Emulator);
    let each = Arch::ALL.iter().flat_map(|&arch| {
        gpu.iter().chain([&emulator]).filter_map(move |it| it.with_arch(arch).ok())
    });
    each.map(|device| device.with_kernels(&tutorial::KERNELS).stream()).collect()
}

/// Small whole numbers, which every type holds.
fn numbers(shape: [usize; 2]) -> Array2<f64> {
    Array2::from_shape_fn(shape, |(i, j)| ((i * 31 + j * j + i * j) % 7) as f64 - 3.0)
}

fn converted(stream: &Stream, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    let mut new = stream.empty_of(dtype, tensor.shape())?;
    stream.copy(tensor, &mut new).map(|()| new)
}

fn assert_near(
    stream: &Stream,
    found: &Tensor,
    expected: ArrayD<f64>,
    relative: f64,
) -> Result<()> {
    let found = stream.download::<f64>(&converted(stream, found, DType::F64)?)?;
    assert_eq!(found.shape(), expected.shape());
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            (found - expected).abs() <= relative * expected.abs(),
            "{found} is not {expected} on {}",
            stream.device()
        );
    }
    Ok(())
}

#[test]
fn the_fused_map() -> Result<()> {
    for stream in streams()? {
        for shape in [[8, 2048], [5, 1027]] {
            let (x, bias) = (numbers(shape), numbers(shape).row(3).to_owned());
            let expected = (&x * 0.5 + &bias).mapv(|z| z / (1.0 + (-z).exp()));
            let (x, bias) =
                (stream.upload(&x.mapv(|x| x as f32))?, stream.upload(&bias.mapv(|x| x as f32))?);
            assert_near(
                &stream,
                &tutorial::bias_silu(&stream, &x, &bias, 0.5)?,
                expected.into_dyn(),
                1e-6,
            )?;
        }
    }
    Ok(())
}

#[test]
fn softmax_of_any_length() -> Result<()> {
    for stream in streams()? {
        for (dtype, relative) in [(DType::F32, 2e-6), (DType::Bf16, 4e-3)] {
            for length in [0, 1, 197, 4096, 10_001] {
                let mut x = numbers([3, length]).into_dyn();
                x.iter_mut().take(length.saturating_sub(1)).for_each(|x| *x = f64::NEG_INFINITY);
                let y =
                    tutorial::softmax(&stream, &converted(&stream, &stream.upload(&x)?, dtype)?)?;
                assert_near(&stream, &y, reference::softmax(x.view(), 1), relative)?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_matrix_product() -> Result<()> {
    for stream in streams()? {
        for (dtype, relative) in [(DType::F16, 0.0), (DType::Bf16, 4e-3)] {
            for [m, n, k] in [[128, 128, 128], [131, 72, 67], [3, 5, 0]] {
                let (a, b) = (numbers([m, k]), numbers([k, n]));
                let expected = a.dot(&b).into_dyn();
                let [a, b] = [a, b].map(|host| converted(&stream, &stream.upload(&host)?, dtype));
                let mut c = stream.empty_of(dtype, [m, n])?;
                tutorial::matmul(&stream, &a?, &b?, &mut c)?;
                assert_near(&stream, &c, expected, relative)?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_soft_cap_ends_a_shipped_product() -> Result<()> {
    for stream in streams()? {
        for [m, n, k] in [[40, 72, 24], [3, 8, 1024]] {
            let (x, w) = (numbers([m, k]), numbers([k, n]));
            let expected = x.dot(&w).mapv(|sum| 30.0 * (sum / 30.0).tanh()).into_dyn();
            let [x, w] = [x, w].map(|all| converted(&stream, &stream.upload(&all)?, DType::Bf16));
            let mut y = stream.empty_of(DType::Bf16, [m, n])?;
            tutorial::capped_logits(&stream, &x?, &w?, &mut y)?;
            assert_near(&stream, &y, expected, 1e-2)?;
        }
    }
    Ok(())
}

#[test]
fn the_tutorial_and_the_readme_quote_these_files() {
    let sources = [
        include_str!("../kernels/src/lib.rs"),
        include_str!("../src/lib.rs"),
        include_str!("../build.rs"),
    ];
    let quotes = |page: &'static str| {
        page.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next())
    };
    let kernel = quotes(include_str!("../../../README.md")).find(|code| code.contains("#[kernel"));
    for code in quotes(include_str!("../../../docs/tutorial.md")).chain([kernel.expect("a kernel")])
    {
        assert!(sources.iter().any(|source| source.contains(code)), "no file has\n{code}");
    }
}
