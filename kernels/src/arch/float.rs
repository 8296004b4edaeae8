//! Floating-point instructions. They involve no other thread, so they need no [`Gpu`](super::Gpu).

/// Declares a module of correctly rounded operations for one type.
macro_rules! exact {
    ($type:ident { $($name:ident($($argument:ident),*) = $intrinsic:literal;)* }) => {
        pub mod $type {$(
            #[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
            #[inline]
            pub fn $name($($argument: $type),*) -> $type {
                unsafe extern "C" {
                    #[link_name = concat!("llvm.", $intrinsic, ".", stringify!($type))]
                    safe fn intrinsic($($argument: $type),*) -> $type;
                }
                intrinsic($($argument),*)
            }

            #[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
            #[inline]
            pub fn $name($($argument: $type),*) -> $type {
                $type::$name($($argument),*)
            }
        )*}
    };
    ([$($type:ident),*] $list:tt) => {
        $(exact!($type $list);)*
    };
}

exact!([f32, f64] {
    mul_add(a, b, c) = "fma";
    sqrt(x) = "sqrt";
    floor(x) = "floor";
    ceil(x) = "ceil";
    trunc(x) = "trunc";
    round_ties_even(x) = "roundeven";
});

/// Declares the approximations of the special function unit, which flush subnormals.
macro_rules! approximate {
    ($($name:ident = $nvidia:literal, $amd:literal * $scale:expr, $host:expr;)*) => {$(
        #[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
        #[inline]
        pub fn $name(x: f32) -> f32 {
            unsafe extern "C" {
                #[cfg_attr(target_arch = "nvptx64", link_name = concat!("llvm.nvvm.", $nvidia))]
                #[cfg_attr(target_arch = "amdgpu", link_name = concat!("llvm.amdgcn.", $amd))]
                safe fn intrinsic(x: f32) -> f32;
            }
            intrinsic(if cfg!(target_arch = "amdgpu") { x * $scale } else { x })
        }

        #[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
        #[inline]
        pub fn $name(x: f32) -> f32 {
            let flushed = |x: f32| if x.is_subnormal() { 0f32.copysign(x) } else { x };
            flushed($host(flushed(x)))
        }
    )*};
}

// AMD's sine and cosine take turns, not radians.
approximate! {
    exp2 = "ex2.approx.ftz.f32", "exp2.f32" * 1.0, f32::exp2;
    log2 = "lg2.approx.ftz.f", "log.f32" * 1.0, f32::log2;
    recip = "rcp.approx.ftz.f", "rcp.f32" * 1.0, f32::recip;
    square_root = "sqrt.approx.ftz.f", "sqrt.f32" * 1.0, f32::sqrt;
    rsqrt = "rsqrt.approx.ftz.f", "rsq.f32" * 1.0, |x: f32| x.sqrt().recip();
    sin = "sin.approx.ftz.f", "sin.f32" * (1.0 / core::f32::consts::TAU), f32::sin;
    cos = "cos.approx.ftz.f", "cos.f32" * (1.0 / core::f32::consts::TAU), f32::cos;
}

/// The larger, or NaN if either is, where that is one instruction.
#[inline]
pub fn maximum(_a: f32, _b: f32) -> Option<f32> {
    #[cfg(target_arch = "nvptx64")]
    if super::nvptx::ARCH != super::Arch::Sm75 {
        unsafe extern "C" {
            #[link_name = "llvm.maximum.f32"]
            safe fn intrinsic(a: f32, b: f32) -> f32;
        }
        return Some(intrinsic(_a, _b));
    }
    None
}
