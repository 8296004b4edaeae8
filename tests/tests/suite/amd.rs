//! What AMD cards get. The emulator stands in for them.

use tilekit::half::f16;
use tilekit::ndarray::Array2;
use tilekit::{
    Arch, Conv, DType, Device, Epilogue, Gemm, Instance, Kernels, Selector, Stream, TensorDesc,
    Window, instances,
};

use crate::support::command::Folder;
use crate::support::products::{Product, asking_for};

fn emulator(arch: Arch) -> Device {
    Device::open(Selector::Emulator).unwrap().with_arch(arch).unwrap()
}

#[test]
fn large_products_take_the_matrix_cores() {
    for (arch, short, wide) in [
        (Arch::Gfx90a, "mfma", "mfma"),
        (Arch::Gfx942, "mfma", "mfma"),
        (Arch::Gfx1100, "rdna3", "fma"),
        (Arch::Gfx1201, "rdna4", "fma"),
    ] {
        for (dtype, unit) in
            [(DType::F16, short), (DType::Bf16, short), (DType::F32, wide), (DType::F64, wide)]
        {
            let (device, desc) =
                (emulator(arch), |shape: &[usize]| TensorDesc::new(dtype, shape).unwrap());
            let (matrix, image) = (desc(&[3072, 3072]), desc(&[32, 192, 30, 30]));
            let plan = Gemm::new().plan(&device, &matrix, &matrix, &matrix).unwrap();
            assert_eq!(plan.instance().kernel(), format!("gemm_{unit}"), "{arch} {dtype}");
            let conv = Conv::new(Window::new([3]).pad([1]));
            let plan = conv.plan(&device, &image, &desc(&[192, 192, 3, 3]), &image).unwrap();
            assert_eq!(plan.instance().kernel(), format!("conv_{unit}"), "{arch} {dtype}");
        }
    }
}

// Tilings that a user might add, whose threads divide a K tile otherwise than the shipped ones do.
tilekit::kernels::catalog! {
    gemm_mfma::<f16> { tile: [64, 64, 32], waves: [1, 1], vector: [8, 8] }
    gemm_rdna3::<f16> { tile: [128, 64, 32], waves: [2, 2], vector: [8, 8] }
}

// SAFETY: the emulator reads no image.
static OWN: Kernels = unsafe {
    Kernels::new::<Catalog>(&[("gfx942", "gemm_mfma", &[]), ("gfx1100", "gemm_rdna3", &[])])
};

/// Calls `test` with each f16 GEMM that loads vectors for the matrix cores, on each kind of those.
fn each_double_buffered(test: impl Fn(&Stream, Gemm)) {
    let is_one = |one: &&Instance| {
        one.kernel().starts_with("gemm") && one.types() == ["f16"] && one.name().ends_with("_v8x8")
    };
    for (arch, count) in [(Arch::Gfx942, 3), (Arch::Gfx1100, 2), (Arch::Gfx1201, 1)] {
        let stream = emulator(arch).with_kernels(&OWN).stream().unwrap();
        let all = instances().iter().chain(OWN.instances()).filter(is_one);
        let built = all.filter(|one| one.is_built_for(arch));
        assert_eq!(built.map(|one| test(&stream, asking_for(one))).count(), count);
    }
}

/// NaN fills the gaps, so a load past the end of K spoils the result.
#[test]
fn the_double_buffered_loop_takes_every_order_and_direction_with_ragged_edges() {
    each_double_buffered(|stream, op| {
        for (nth, k) in [8, 32, 40, 64, 72, 104, 24, 136].into_iter().enumerate() {
            let column_major = [1, 2, 4].map(|bit| nth & bit != 0);
            let mut product = Product::new(DType::F16, [264, 136, k]).ordered(column_major);
            for (ab, layout) in product.layouts[..2].iter_mut().enumerate() {
                let is_strided = [0, 1].map(|axis| axis == layout.order[0]);
                layout.gaps = is_strided.map(|is| 8 * usize::from(is)).into();
                layout.flipped = is_strided.map(|is| is && nth / 4 == ab).into();
            }
            product.run(stream, &op).unwrap();
        }
    });
}

#[test]
fn the_double_buffered_loop_finishes_in_vectors_or_elements_of_both_widths() {
    each_double_buffered(|stream, op| {
        for (result, n) in [(DType::F16, 72), (DType::F16, 67), (DType::F32, 72), (DType::F32, 67)]
        {
            let plain = Product::new(DType::F16, [83, n, 72]).ordered([false, true, false]);
            let addends = [Some(vec![n]), Some(vec![83, n])];
            let product = Product { result, alpha: 2.0, beta: -1.0, relu: true, addends, ..plain };
            product.run(stream, &op).unwrap();
            product.run(stream, &op.clone().splits(2).workspace(1 << 20)).unwrap();
            Product { alpha: 0.0, ..product }.run(stream, &op).unwrap();
        }
    });
}

#[test]
fn a_member_of_a_family_names_its_architecture() {
    assert_eq!(Arch::named("GFX950"), Some(Arch::Gfx942));
    assert_eq!(Arch::named("gfx1152"), Some(Arch::Gfx1100));
    assert_eq!(Arch::named("gfx1030"), None);
    let ran = Folder::new().run("copy --shape 3 --device emulator --arch gfx1200").passes();
    assert!(ran.starts_with("device: emulator (gfx1201)"), "{ran}");
}

#[test]
fn only_cdna2_flushes_subnormal_operands_and_the_check_allows_for_it() {
    let filled = |value: f32| Array2::from_elem([16, 16], f16::from_f32(value));
    for (arch, expected) in [(Arch::Gfx90a, 0.0), (Arch::Gfx942, 2f32.powi(-6))] {
        let stream = emulator(arch).stream().unwrap();
        let [a, b] = [2f32.powi(-20), 1024.0].map(|value| stream.upload(&filled(value)).unwrap());
        let mut c = stream.zeros::<f32>([16, 16]).unwrap();
        let op = Gemm::new().tiling("tile=64x64x32".parse().unwrap());
        op.run(&stream, &a, &b, &mut c, &Epilogue::new()).unwrap();
        assert!(stream.download::<f32>(&c).unwrap().iter().all(|&sum| sum == expected), "{arch}");
    }
    let folder = Folder::new();
    folder.save("tiny.npy", &Array2::from_elem([16, 16], 2f32.powi(-20)));
    folder.run("copy --input tiny.npy --to f16 --output a.npy").passes();
    let case = "gemm --size 16 --input a.npy --to f32 --tiling tile=64x64x32 --device emulator";
    let errors = ["gfx90a", "gfx942"].map(|arch| {
        folder.run(&format!("{case} --arch {arch} --json")).json()[0]["max_error"].as_f64().unwrap()
    });
    assert!(errors[0] > 1e-7 && errors[1] < 1e-11, "{errors:?}");
}
