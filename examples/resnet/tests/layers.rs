//! The pooling kernels and a narrow network, against plain loops. It runs on the device that
//! `TILEKIT_DEVICE` names, or else on a GPU or the emulator.

use std::collections::BTreeMap;

use pooling::{MaxPool, MeanPool};
use resnet::network::{Network, converted};
use resnet::weights::Weights;
use resnet::{channels_last, picture};
use safetensors::tensor::TensorView;
use tilekit::ndarray::{Array, ArrayD, Axis, Ix1, Ix2, s};
use tilekit::{Arch, Conv, DType, Stream, Tensor, Window, reference};

#[path = "../../../tests/tests/suite/support/devices.rs"]
mod devices;

/// On the emulator, one for each wave size.
fn streams() -> Vec<Stream> {
    let devices = devices::devices(&[Arch::Sm80, Arch::Gfx942]);
    devices.iter().map(|device| device.stream().unwrap()).collect()
}

/// Multiples of 1/64 from -1 to 1, which f16 holds exactly.
fn values(shape: &[usize], salt: usize) -> ArrayD<f64> {
    let draw = |at: usize| ((at + 977 * salt).pow(2).wrapping_mul(0x9e37_79b9) >> 16) % 129;
    let all = (0..shape.iter().product()).map(|at| draw(at) as f64 / 64.0 - 1.0);
    Array::from_iter(all).into_shape_with_order(shape).unwrap()
}

fn upload(stream: &Stream, image: &ArrayD<f64>, dtype: DType) -> Tensor {
    let mut tensor = channels_last(stream, dtype, image.shape()).unwrap();
    stream.copy(&stream.upload(image).unwrap(), &mut tensor).unwrap();
    tensor
}

fn download(stream: &Stream, tensor: &Tensor) -> ArrayD<f64> {
    stream.download(&converted(stream, tensor, DType::F64).unwrap()).unwrap()
}

fn largest(image: &ArrayD<f64>) -> ArrayD<f64> {
    let &[n, c, h, w] = image.shape() else { panic!("it is no image") };
    let under = |at: usize, end: usize| (2 * at).saturating_sub(1)..end.min(2 * at + 2);
    let pooled = Array::from_shape_fn([n, c, h.div_ceil(2), w.div_ceil(2)], |(n, c, y, x)| {
        image.slice(s![n, c, under(y, h), under(x, w)]).fold(f64::MIN, |a, &b| a.max(b))
    });
    pooled.into_dyn()
}

fn mean(image: &ArrayD<f64>) -> ArrayD<f64> {
    image.mean_axis(Axis(3)).unwrap().mean_axis(Axis(2)).unwrap()
}

#[track_caller]
fn close(found: &ArrayD<f64>, expected: &ArrayD<f64>, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let size = expected.fold(0.0, |most: f64, value| most.max(value.abs()));
    assert!((found - expected).iter().all(|error| error.abs() <= tolerance * size), "{found}");
}

#[test]
fn pooling_matches_plain_loops_on_whole_and_ragged_tiles() {
    for stream in streams() {
        for (dtype, rounding) in [(DType::F32, 2e-7), (DType::F16, 5e-4)] {
            for shape in [[2, 64, 8, 8], [3, 72, 7, 5], [1, 8, 1, 1], [1, 8, 2, 37]] {
                // Every pixel is negative, so padding that counted as 0 would win.
                let pixels = values(&shape, 1) - 2.0;
                let (image, expected) = (upload(&stream, &pixels, dtype), largest(&pixels));
                let output = channels_last(&stream, dtype, expected.shape()).unwrap();
                stream.run(&MaxPool { stride: 2 }, [&image, &output], ()).unwrap();
                assert_eq!(download(&stream, &output), expected);

                let output = stream.zeros_of(dtype, &shape[..2]).unwrap();
                stream.run(&MeanPool, [&image, &output], ()).unwrap();
                close(&download(&stream, &output), &mean(&pixels), rounding);
            }
        }
    }
}

#[test]
fn a_nan_wins_its_windows_and_unfit_tensors_are_refused() {
    let (stream, mut pixels) = (&streams()[0], values(&[1, 4, 4, 4], 2));
    pixels[[0, 3, 1, 0]] = f64::NAN;
    let image = upload(stream, &pixels, DType::F32);
    let output = channels_last(stream, DType::F32, &[1, 4, 2, 2]).unwrap();
    stream.run(&MaxPool { stride: 2 }, [&image, &output], ()).unwrap();
    let found = download(stream, &output);
    assert!(found.iter().map(|value| value.is_nan()).eq((0..16).map(|at| at == 12 || at == 14)));

    for (dtype, text) in [(DType::F16, "aligned vectors"), (DType::F64, "f64")] {
        let output = stream.zeros_of(dtype, [1, 4]).unwrap();
        let error = stream.run(&MeanPool, [&upload(stream, &pixels, dtype), &output], ());
        assert!(error.unwrap_err().to_string().contains(text));
    }
}

/// The tensors of a model's file, made up as a plain pass asks for them.
#[derive(Default)]
struct Model(BTreeMap<String, ArrayD<f32>>);

impl Model {
    fn draw(&mut self, name: String, shape: &[usize], f: impl Fn(f64) -> f64) -> ArrayD<f64> {
        let all = values(shape, self.0.len()).mapv(|value| f(value) as f32);
        self.0.entry(name).or_insert(all).mapv(f64::from)
    }

    /// A convolution, and then its batch norm, unfolded.
    fn layer(&mut self, names: [&str; 2], x: &ArrayD<f64>, sizes: [usize; 3]) -> ArrayD<f64> {
        let ([conv, norm], [k, filter, stride]) = (names, sizes);
        let op = Conv::new(Window::new([filter; 2]).stride([stride]).pad([filter / 2]));
        let shape = op.weights_shape(x.shape(), k).unwrap();
        let weights = self.draw(format!("{conv}.weight"), &shape, |w| w / (2 * filter) as f64);
        let shape = op.output_shape(x.shape(), k).unwrap();
        let y = reference::conv(&op, x.view(), weights.view(), &shape).unwrap();
        let parts = [("weight", 1.5), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.5)];
        let [scale, shift, mean, variance] = parts.map(|(part, middle)| {
            let all = self.draw(format!("{norm}.{part}"), &[k], |value| value + middle);
            all.insert_axis(Axis(1)).insert_axis(Axis(2))
        });
        (y - mean) / (variance + 1e-5).sqrt() * scale + shift
    }

    fn logits(&mut self, images: &ArrayD<f64>) -> ArrayD<f64> {
        let relu = |all: ArrayD<f64>| all.mapv(|value| value.max(0.0));
        let mut x = largest(&relu(self.layer(["conv1", "bn1"], images, [8, 7, 2])));
        for (block, k, stride) in [("layer1.0", 8, 1), ("layer1.1", 8, 1), ("layer2.0", 16, 2)] {
            let mut layer = |conv, norm, x: &_, filter, stride| {
                let names = [conv, norm].map(|name: &str| format!("{block}.{name}"));
                self.layer([&names[0], &names[1]], x, [k, filter, stride])
            };
            let y = relu(layer("conv1", "bn1", &x, 3, stride));
            let residual =
                if stride > 1 { layer("downsample.0", "downsample.1", &x, 1, 2) } else { x };
            x = relu(layer("conv2", "bn2", &y, 3, 1) + residual);
        }
        let matrix = self.draw("fc.weight".into(), &[10, 16], |w| w).into_dimensionality::<Ix2>();
        let bias = self.draw("fc.bias".into(), &[10], |b| b).into_dimensionality::<Ix1>();
        let features = mean(&x).into_dimensionality::<Ix2>().unwrap();
        (features.dot(&matrix.unwrap().t()) + bias.unwrap()).into_dyn()
    }

    fn file(&self) -> Vec<u8> {
        let views = self.0.iter().map(|(name, all)| {
            let bytes = bytemuck::cast_slice(all.as_slice().unwrap());
            (name, TensorView::new(safetensors::Dtype::F32, all.shape().into(), bytes).unwrap())
        });
        safetensors::serialize(views, None).unwrap()
    }
}

#[test]
fn a_network_with_folded_norms_gives_the_logits_of_a_plain_pass() {
    let (images, mut model) = (values(&[2, 3, 21, 18], 3), Model::default());
    let (expected, file) = (model.logits(&images), model.file());
    for stream in streams() {
        for (dtype, tolerance) in [(DType::F32, 1e-5), (DType::F16, 1e-2)] {
            let network = Network::new(&stream, &Weights::parse(&file).unwrap(), dtype).unwrap();
            let (graph, logits) =
                network.record(&stream, &upload(&stream, &images, dtype)).unwrap();
            graph.run(&stream).unwrap();
            close(&download(&stream, &logits), &expected, tolerance);
        }
    }
}

#[test]
fn a_picture_is_cropped_to_its_middle_and_normalised() {
    let path = tempfile::Builder::new().suffix(".JPG").tempfile().unwrap().into_temp_path();
    let colour = |x, _| image::Rgb(if (20..70).contains(&x) { [255, 0, 0] } else { [0u8; 3] });
    // The name of a file does not always say what it holds.
    image::RgbImage::from_fn(90, 40, colour)
        .save_with_format(&path, image::ImageFormat::Png)
        .unwrap();
    let all = picture::load(&path).unwrap();
    assert_eq!(all.dim(), (1, 3, 224, 224));
    assert!(all.slice(s![0, 0, .., ..]).iter().all(|red| (red - 2.2489).abs() < 1e-3));
    assert!(all.slice(s![0, 2, .., ..]).iter().all(|blue| (blue + 1.8044).abs() < 1e-3));
}
