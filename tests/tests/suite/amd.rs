//! What AMD cards get. The emulator stands in for them.

use tilekit::half::f16;
use tilekit::ndarray::Array2;
use tilekit::{Arch, Conv, DType, Device, Epilogue, Gemm, Selector, TensorDesc, Window};

use crate::support::command::Folder;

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
