//! The [tiled kernels](super::tiled) on each unit.

macro_rules! kernels {
    ($($(#[$doc:meta])* $gemm:ident, $conv:ident <T $(, $more:ident)?> on $unit:ty;)*) => {$(
        kernels!(@ "GEMM" $(#[$doc])* $gemm, Matrices, $unit $(, $more)?);
        kernels!(@ "Implicit GEMM" $(#[$doc])* $conv, Windows, $unit $(, $more)?);
    )*};
    (@ $what:literal $(#[$doc:meta])* $name:ident, $factors:ident, $unit:ty $(, $more:ident)?) => {
        #[doc = $what]
        $(#[$doc])*
        pub mod $name {
            pub use crate::grid::product::Tiling;
            use crate::grid::tiled;
            use crate::wave;

            /// The kernel for elements `T`, with tiling `C`.
            pub type Instance<T, $($more,)? C> = tiled::Instance<tiled::$factors, T, $unit, C>;
        }
    };
}

kernels! {
    /// on the plain arithmetic units, which every architecture has.
    gemm_fma, conv_fma<T> on wave::Fma<<T as crate::element::Float>::Sum>;

    /// on NVIDIA's `mma.sync`, with the elements multiplied as `M`.
    ///
    /// Hopper's f64 unit has the peak of its plain f32 units and needs a sixteenth of their
    /// instructions, which leaves room for all the loads. So it multiplies f32 too. The products
    /// are then exact, and their sum is kept in f64.
    gemm_mma, conv_mma<T, M> on wave::Mma<M>;

    /// on the MFMA of AMD's CDNA, in waves of 64.
    gemm_mfma, conv_mfma<T> on wave::Mfma<T>;

    /// on the WMMA of AMD's RDNA3.
    gemm_rdna3, conv_rdna3<T> on wave::Rdna3<T>;

    /// on the WMMA of AMD's RDNA4.
    gemm_rdna4, conv_rdna4<T> on wave::Rdna4<T>;
}
