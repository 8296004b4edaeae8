//! The one table of compiled instances. The host, the emulator and the builder all read it.
//!
//! To add a tiling, add a line and run `cargo xtask build-kernels`. Where several instances suit a
//! problem equally well, the earlier one is chosen.

use crate::instance::{Kernel, Line};

/// Something done for each instance.
pub trait Visitor {
    /// Called with the instance's type and its line.
    fn visit<K: Kernel>(&mut self, line: Line);
}

macro_rules! catalog {
    ($($kernel:ident::<$($type:ident),+> { $($field:ident: $value:expr),* })*) => {
        /// Calls `visitor` for each instance, in the table's order.
        pub fn visit(visitor: &mut impl Visitor) {$({
            crate::instance!(this = $kernel::<$($type),+> { $($field: $value),* });
            visitor.visit::<this::Kernel>(Line {
                kernel: stringify!($kernel),
                types: &[$(stringify!($type)),+],
                fields: &[$(stringify!($field)),*],
                tiling: &this::TILING,
            });
        })*}
    };
}

catalog! {
    col2im_gather::<f32> { planes: 1, taps: [3, 3], vector: 1 }
    col2im_gather::<f32> { planes: 2, taps: [3, 3], vector: 1 }
    col2im_gather::<f32> { planes: 4, taps: [3, 3], vector: 1 }
    col2im_gather::<f32> { planes: 4, taps: [2, 2], vector: 1 }
    col2im_gather::<f32> { planes: 8, taps: [2, 2], vector: 1 }
    col2im_gather::<f32> { planes: 4, taps: [2, 2], vector: 2 }
    col2im_gather::<f32> { planes: 8, taps: [1, 1], vector: 1 }
    col2im_gather::<f32> { planes: 16, taps: [1, 1], vector: 1 }
    col2im_gather::<f32> { planes: 8, taps: [1, 1], vector: 2 }
    col2im_gather::<f32> { planes: 4, taps: [1, 1], vector: 4 }
    col2im_gather::<f32> { planes: 4, taps: [1, 4], vector: 1 }
    col2im_gather::<f32> { planes: 8, taps: [1, 4], vector: 1 }
    col2im_gather::<f32> { planes: 8, taps: [1, 3], vector: 1 }
    col2im_gather::<f32> { planes: 4, taps: [1, 4], vector: 2 }
    col2im_gather::<f16> { planes: 4, taps: [3, 3], vector: 1 }
    col2im_gather::<f16> { planes: 8, taps: [3, 3], vector: 1 }
    col2im_gather::<f16> { planes: 8, taps: [1, 3], vector: 1 }
    col2im_gather::<f16> { planes: 16, taps: [1, 3], vector: 1 }
    col2im_gather::<f16> { planes: 4, taps: [3, 3], vector: 2 }
    col2im_gather::<f16> { planes: 8, taps: [1, 3], vector: 2 }
    col2im_gather::<f16> { planes: 16, taps: [1, 1], vector: 1 }
    col2im_gather::<f16> { planes: 16, taps: [1, 1], vector: 2 }
    col2im_gather::<bf16> { planes: 8, taps: [2, 2], vector: 1 }
    col2im_gather::<bf16> { planes: 16, taps: [2, 2], vector: 1 }
    col2im_gather::<bf16> { planes: 4, taps: [2, 2], vector: 2 }
    col2im_gather::<bf16> { planes: 8, taps: [2, 2], vector: 2 }
    col2im_gather::<bf16> { planes: 16, taps: [1, 1], vector: 2 }
    col2im_gather::<bf16> { planes: 8, taps: [1, 2], vector: 2 }
    col2im_gather::<bf16> { planes: 4, taps: [2, 2], vector: 4 }
    col2im_gather::<bf16> { planes: 16, taps: [1, 2], vector: 1 }
    col2im_gather::<f32> { planes: 1, taps: [3, 3], vector: 4, channels_last: 1 }
    col2im_gather::<f32> { planes: 2, taps: [1, 3], vector: 4, channels_last: 1 }
    col2im_gather::<f32> { planes: 1, taps: [2, 2], vector: 4, channels_last: 1 }
    col2im_gather::<f32> { planes: 4, taps: [2, 2], channels_last: 1 }
    col2im_gather::<f32> { planes: 8, channels_last: 1 }
    col2im_gather::<f32> { index: 64 }
    col2im_gather::<f64> { index: 64 }
    col2im_gather::<f16> { index: 64 }
    col2im_gather::<bf16> { index: 64 }
    col2im_scatter::<f32> { threads: 256, tile: [128, 128], slice: [8, 8], cluster: [16, 16], vector: 1 }
    col2im_scatter::<f32> { tile: [8, 256], slice: [8, 1], cluster: [1, 256] }
    im2col_plain::<b16> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_plain::<b32> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_plain::<b64> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_windows::<b32> { planes: 4, taps: 1, vector: 1 }
    im2col_windows::<b32> { planes: 8, taps: 1, vector: 1 }
    im2col_windows::<b32> { planes: 16, taps: 1, vector: 1 }
    im2col_windows::<b32> { planes: 4, taps: 3, vector: 1 }
    im2col_windows::<b32> { planes: 8, taps: 1, vector: 2 }
    im2col_windows::<b32> { planes: 4, taps: 1, vector: 4 }
    im2col_windows::<b32> { planes: 8, taps: 1, vector: 4 }
    im2col_windows::<b16> { planes: 16, taps: 1, vector: 1 }
    im2col_windows::<b16> { planes: 8, taps: 1, vector: 2 }
    im2col_windows::<b16> { planes: 16, taps: 1, vector: 2 }
    im2col_windows::<b16> { planes: 8, taps: 1, vector: 4 }
    im2col_windows::<b16> { planes: 4, taps: 1, vector: 8 }
    im2col_entries::<b32> { planes: 8, runs: 1, vector: 1 }
    im2col_entries::<b32> { planes: 16, runs: 1, vector: 1 }
    im2col_entries::<b32> { planes: 32, runs: 1, vector: 1 }
    im2col_entries::<b32> { planes: 8, runs: 4, vector: 1 }
    im2col_entries::<b32> { planes: 8, runs: 1, vector: 2 }
    im2col_entries::<b32> { planes: 16, runs: 1, vector: 2 }
    im2col_entries::<b32> { planes: 8, runs: 1, vector: 4 }
    im2col_entries::<b16> { planes: 32, runs: 1, vector: 1 }
    im2col_entries::<b16> { planes: 16, runs: 1, vector: 2 }
    im2col_entries::<b16> { planes: 32, runs: 1, vector: 2 }
    im2col_entries::<b16> { planes: 16, runs: 1, vector: 4 }
    im2col_entries::<b16> { planes: 8, runs: 1, vector: 8 }
    im2col_entries::<b32> { planes: 1, runs: 4, vector: 4, channels_last: 1 }
    im2col_entries::<b32> { planes: 4, runs: 1, vector: 4, channels_last: 1 }
    im2col_entries::<b32> { planes: 2, runs: 2, vector: 4, channels_last: 1 }
    im2col_entries::<b32> { planes: 16, runs: 1, vector: 1, channels_last: 1 }
    copy_vector::<f16, bf16> { threads: 256, vector: 8, runs: 1 }
    copy_vector::<f16, bf16> { threads: 128, vector: 8, runs: 1 }
    copy_vector::<f16, bf16> { threads: 512, vector: 8, runs: 1 }
    copy_vector::<f16, bf16> { threads: 256, vector: 8, runs: 2 }
    copy_vector::<f16, bf16> { threads: 128, vector: 8, runs: 2 }
    copy_vector::<f16, bf16> { threads: 256, vector: 8, runs: 4 }
    copy_vector::<b32, b32> { vector: 4, runs: 2 }
    copy_vector::<b8, b8> { runs: 8 }
    copy_vector::<b16, b16> { runs: 8 }
    copy_vector::<b32, b32> { runs: 8 }
    copy_vector::<b64, b64> { runs: 8 }
    copy_vector::<b32, b32> { runs: 4, index: 64 }
    copy_transpose::<b32, b32> { threads: 256, tile: [64, 64], vector: 4 }
    copy_transpose::<b32, b32> { threads: 128, tile: [64, 64], vector: 4 }
    copy_transpose::<b32, b32> { threads: 64, tile: [32, 32], vector: 4 }
    copy_transpose::<b32, b32> { threads: 256, tile: [128, 64], vector: 4 }
    copy_transpose::<b32, b32> { threads: 256, tile: [64, 128], vector: 4 }
    copy_transpose::<b32, b32> { threads: 256, tile: [32, 128], vector: 4 }
    copy_transpose::<b32, b32> { threads: 256, tile: [128, 32], vector: 4 }
    copy_transpose::<b32, b32> { threads: 256, tile: [64, 64], vector: 1 }
    copy_transpose::<b16, b16> { threads: 64, tile: [64, 64], vector: 8 }
    copy_transpose::<b16, b16> { threads: 256, tile: [128, 128], vector: 8 }
    copy_transpose::<b16, b16> { threads: 128, tile: [128, 64], vector: 8 }
    copy_transpose::<b16, b16> { threads: 128, tile: [64, 128], vector: 8 }
    copy_transpose::<b16, b16> { threads: 256, tile: [64, 64], vector: 4 }
    copy_transpose::<b8, b8> { threads: 64, tile: [128, 128], vector: 16 }
    copy_transpose::<b8, b8> { threads: 256, tile: [128, 128], vector: 8 }
    copy_transpose::<b8, b8> { threads: 128, tile: [256, 128], vector: 16 }
}
