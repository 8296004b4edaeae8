//! The check passes right results at the ends of a type's range, and with infinite weights.

use ndarray_npy::ReadNpyExt;
use tilekit::ndarray::{Array, ArrayD, array};

use crate::support::command::Folder;
use crate::support::hash;

/// Checks each instance that applies, and gives the last one's result.
fn result(folder: &Folder, case: &str) -> Vec<f32> {
    let flags = "--input a.npy --input b.npy --output out.npy --tiling all --repeat 1";
    folder.run(&format!("{case} {flags}")).passes();
    ArrayD::<f32>::read_npy(folder.open("out.npy")).unwrap().into_iter().collect()
}

fn save(folder: &Folder, name: &str, shape: &[usize], scale: f32) {
    let values =
        (0..shape.iter().product()).map(|at| scale * (1.0 + (hash(at) % 97) as f32 / 97.0));
    folder.save(name, &Array::from_shape_vec(shape, values.collect()).unwrap());
}

#[test]
fn products_that_underflow_pass() {
    let folder = Folder::new();
    for scales in [[1e-22, 1e-22], [1e-30, 1e-30], [1e-41, 1e3]] {
        for (case, shapes) in
            [("gemm", [&[8, 64][..], &[64, 8]]), ("conv", [&[1, 8, 6], &[4, 8, 3]])]
        {
            save(&folder, "a.npy", shapes[0], scales[0]);
            save(&folder, "b.npy", shapes[1], scales[1]);
            for precision in ["full", "split", "tf32"] {
                let found = result(&folder, &format!("{case} --precision {precision}"));
                assert!(found.iter().all(|&value| (0.0..1e-35).contains(&value)));
            }
        }
    }
}

#[test]
fn a_sum_that_overflows_on_the_way_passes() {
    let folder = Folder::new();
    folder.save("a.npy", &array![[3e38f32, 3e38, -3e38]]);
    folder.save("b.npy", &array![[1f32], [1.0], [1.0]]);
    assert!(result(&folder, "gemm")[0] >= 3e38);
}

#[test]
fn padding_is_multiplied_as_zero_by_every_kernel() {
    let (folder, inf) = (Folder::new(), f32::INFINITY);
    let text = |case: &str| format!("{:?}", result(&folder, case));
    folder.save("a.npy", &array![[[1f32, 1.0]]]);
    folder.save("b.npy", &array![[[inf, 1.0, 1.0]]]);
    assert_eq!(text("conv --pad 1"), "[NaN, inf]");
}

#[test]
fn an_absent_window_adds_nan_or_nothing_to_an_image_gradient() {
    let (folder, inf) = (Folder::new(), f32::INFINITY);
    folder.save("a.npy", &array![[[1f32, 1.0]]]);
    folder.save("b.npy", &array![[[1.0, inf, 1.0]]]);
    // A third window would put the infinite weight on the last pixel.
    let found = result(&folder, "conv --pass data --image 1x1x6 --stride 2");
    assert_eq!(found[..5], [1.0, inf, 2.0, inf, 1.0]);
    assert!(found[5].is_nan() || found[5] == 0.0);
}

#[test]
fn kernels_and_reference_agree_on_an_infinite_factor_in_every_pass() {
    let folder = Folder::new();
    for (flags, shapes) in [
        ("conv --stride 2 --pad 2 --dilation 2", [&[2, 4, 7, 8][..], &[8, 4, 3, 3]]),
        ("conv --pad 1 --groups 8", [&[1, 8, 6, 8], &[8, 1, 3, 3]]),
        ("conv --pass data --image 1x8x8x9 --stride 2 --pad 1", [&[1, 8, 4, 5], &[8, 8, 3, 3]]),
        (
            "conv --pass data --image 1x8x8x8 --stride 2 --pad 1 --groups 8",
            [&[1, 8, 4, 4], &[8, 1, 3, 3]],
        ),
        ("conv --pass data --image 1x1x80x80 --stride 33", [&[1, 2, 2, 2], &[2, 1, 35, 35]]),
        ("conv --pass weights --filter 3 --pad 1 --stride 2", [&[2, 4, 7, 8], &[2, 8, 4, 4]]),
        ("conv-transpose --stride 3 --output-pad 2", [&[1, 4, 3, 3], &[4, 2, 4, 2]]),
    ] {
        for layout in ["nchw", "nhwc"] {
            save(&folder, "a.npy", shapes[0], 1.0);
            let mut second = ArrayD::<f32>::ones(shapes[1]);
            second[[0, 0, 0, 1]] = f32::INFINITY;
            folder.save("b.npy", &second);
            let found = result(&folder, &format!("{flags} --layout {layout}"));
            assert!(
                found.contains(&f32::INFINITY) && found.iter().any(|x| x.is_finite()),
                "{flags}"
            );
        }
    }
}
