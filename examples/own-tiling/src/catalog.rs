//! The tilings that this program adds. The build script reads the same file.

tilekit_kernels::catalog! {
    col2im_gather::<f32> { planes: 2, taps: [5, 5] }
}
