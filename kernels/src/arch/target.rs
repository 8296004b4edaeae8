//! The architectures that images are built for.

use core::fmt;

/// A GPU maker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vendor {
    /// Runs PTX.
    Nvidia,
    /// Runs AMDGPU code objects.
    Amd,
}

/// An architecture that images are built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Arch {
    /// NVIDIA Turing.
    Sm75,
    /// NVIDIA Ampere, and every later card but Hopper.
    Sm80,
    /// NVIDIA Hopper only.
    Sm90a,
    /// AMD CDNA2.
    Gfx90a,
    /// AMD CDNA3.
    Gfx942,
    /// AMD RDNA3.
    Gfx1100,
    /// AMD RDNA4.
    Gfx1201,
}

impl Arch {
    /// Every architecture.
    pub const ALL: &[Self] = &[
        Self::Sm75,
        Self::Sm80,
        Self::Sm90a,
        Self::Gfx90a,
        Self::Gfx942,
        Self::Gfx1100,
        Self::Gfx1201,
    ];

    /// The name that LLVM and the vendor use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sm75 => "sm_75",
            Self::Sm80 => "sm_80",
            Self::Sm90a => "sm_90a",
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx1100 => "gfx1100",
            Self::Gfx1201 => "gfx1201",
        }
    }

    /// The architecture of that name, in any letter case.
    pub const fn named(name: &str) -> Option<Self> {
        let mut i = 0;
        while i < Self::ALL.len() {
            if Self::ALL[i].name().eq_ignore_ascii_case(name) {
                return Some(Self::ALL[i]);
            }
            i += 1;
        }
        None
    }

    /// Who makes it.
    pub const fn vendor(self) -> Vendor {
        match self {
            Self::Sm75 | Self::Sm80 | Self::Sm90a => Vendor::Nvidia,
            Self::Gfx90a | Self::Gfx942 | Self::Gfx1100 | Self::Gfx1201 => Vendor::Amd,
        }
    }

    /// Threads in a warp or wave.
    pub const fn lanes(self) -> u32 {
        match self {
            Self::Gfx90a | Self::Gfx942 => 64,
            _ => 32,
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
