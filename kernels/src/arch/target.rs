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
#[repr(u8)]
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
    /// AMD CDNA3 and CDNA4.
    Gfx942,
    /// AMD RDNA3 and RDNA3.5.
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

    /// The vendor's name for it, or for one member of its family.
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

    /// What LLVM compiles for. A generic target runs on a whole family.
    #[doc(hidden)]
    pub const fn processor(self) -> &'static str {
        match self {
            Self::Gfx942 => "gfx9-4-generic",
            Self::Gfx1100 => "gfx11-generic",
            Self::Gfx1201 => "gfx12-generic",
            _ => self.name(),
        }
    }

    /// The other members of its family, which run its images.
    const fn siblings(self) -> &'static [&'static str] {
        match self {
            Self::Sm80 => &[
                "sm_86", "sm_87", "sm_88", "sm_89", "sm_100", "sm_101", "sm_103", "sm_110",
                "sm_120", "sm_121",
            ],
            Self::Sm90a => &["sm_90"],
            Self::Gfx942 => &["gfx950"],
            Self::Gfx1100 => {
                &["gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"]
            }
            Self::Gfx1201 => &["gfx1200"],
            _ => &[],
        }
    }

    /// The architecture of that name, or of that member of its family, in any letter case.
    pub const fn named(name: &str) -> Option<Self> {
        let mut all = Self::ALL;
        while let [arch, others @ ..] = all {
            let (mut is_it, mut siblings) =
                (arch.name().eq_ignore_ascii_case(name), arch.siblings());
            while let [sibling, rest @ ..] = siblings {
                (is_it, siblings) = (is_it || sibling.eq_ignore_ascii_case(name), rest);
            }
            if is_it {
                return Some(*arch);
            }
            all = others;
        }
        None
    }

    /// Who makes it.
    #[doc(hidden)]
    pub const fn vendor(self) -> Vendor {
        match self {
            Self::Sm75 | Self::Sm80 | Self::Sm90a => Vendor::Nvidia,
            Self::Gfx90a | Self::Gfx942 | Self::Gfx1100 | Self::Gfx1201 => Vendor::Amd,
        }
    }

    /// The most shared memory that a block can have. For `sm_80` that is the A100's; the other
    /// cards that run its images may have only 99 KB.
    pub const fn max_shared_bytes(self) -> usize {
        match self {
            Self::Sm80 => 163 << 10,
            Self::Sm90a => 227 << 10,
            _ => 64 << 10,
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
