//! What each vendor's driver says about a GPU.

use std::ffi::{CStr, c_int};

use tilekit_kernels::arch::Vendor;

use super::out;
use super::table::{HipProperties, Table};
use crate::base::{Arch, Error, Result};
use crate::runtime::backend::Card;

pub struct Properties {
    pub name: String,
    /// Those whose images the card can run, the best first. Its driver may be too old for some.
    archs: Vec<Arch>,
    /// The driver's, as it encodes it.
    version: c_int,
    pub card: Card,
    /// The major version of its compute capability, if it is NVIDIA's.
    major: Option<usize>,
    /// Whether memory comes from the driver's stream-ordered pool.
    pub uses_pool: bool,
    pub memory_bytes: usize,
    /// Those of its last-level cache.
    pub cache_bytes: usize,
}

/// The first version of the driver that loads the images of `arch`.
fn first_version(arch: Arch) -> c_int {
    match (arch, arch.vendor()) {
        // PTX 8.0 and 7.7.
        (Arch::Sm90a, _) => 12_000,
        (_, Vendor::Nvidia) => 11_070,
        // The first loader that knows all the generic targets.
        (_, Vendor::Amd) => 60_400_000,
    }
}

fn check_version(arch: Arch, version: c_int) -> Result<()> {
    let (call, product, [major, minor]) = match arch.vendor() {
        Vendor::Nvidia => ("cuDriverGetVersion", "a driver for CUDA", [1000, 10]),
        Vendor::Amd => ("hipRuntimeGetVersion", "ROCm", [10_000_000, 100_000]),
    };
    if version >= first_version(arch) {
        return Ok(());
    }
    let [found, needed] = [version, first_version(arch)]
        .map(|version| format!("{}.{}", version / major, version % major / minor));
    let message =
        format!("this is {product} {found}, and the images need {needed} or later for {arch}");
    Err(Error::Driver { call, code: -1, message })
}

impl Properties {
    pub fn query(table: &Table, device: c_int) -> Result<Self> {
        let mut name = [0; 256];
        // SAFETY: these need no context, and write only through the pointers. The name ends in 0.
        let (name, version, memory_bytes) = unsafe {
            table.device_name(name.as_mut_ptr(), name.len() as c_int - 1, device)?;
            (
                CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned(),
                out(|version| table.version(version))?,
                out(|bytes| table.device_memory(bytes, device))?,
            )
        };
        let query = Query { table, device, name, version, memory_bytes };
        match table.vendor {
            Vendor::Nvidia => query.nvidia(),
            Vendor::Amd => query.amd(),
        }
    }

    /// The best architecture whose images its driver loads.
    pub fn arch(&self) -> Arch {
        let loads = |arch: &&Arch| self.version >= first_version(**arch);
        *self.archs.iter().find(loads).expect("the query saw to it")
    }

    /// The target whose cubins of `arch` the card runs, if there are any.
    pub fn cubin_target(&self, arch: Arch) -> Option<String> {
        let major = self.major?;
        Some(if arch == Arch::Sm90a { arch.name().into() } else { format!("sm_{major}0") })
    }

    pub fn check_arch(&self, arch: Arch) -> Result<()> {
        if !self.archs.contains(&arch) {
            return Err(Error::UnsupportedArch { device: self.name.clone(), arch });
        }
        check_version(arch, self.version)
    }
}

/// What both vendors give in the same way.
struct Query<'a> {
    table: &'a Table,
    device: c_int,
    name: String,
    version: c_int,
    memory_bytes: usize,
}

impl Query<'_> {
    fn attribute(&self, which: c_int) -> Result<usize> {
        // SAFETY: it writes one number.
        let value = out(|value| unsafe { self.table.device_attribute(value, which, self.device) });
        value.map(|value| value as usize)
    }

    fn nvidia(self) -> Result<Properties> {
        const MULTIPROCESSORS: c_int = 16;
        const L2_BYTES: c_int = 38;
        const MAJOR: c_int = 75;
        const MINOR: c_int = 76;
        const SHARED_BYTES: c_int = 81;
        const F32_PER_F64: c_int = 87;
        const HAS_POOL: c_int = 115;
        const CUDA_12_3: c_int = 12_030;
        let archs = match (self.attribute(MAJOR)?, self.attribute(MINOR)?) {
            (9, 0) => vec![Arch::Sm90a, Arch::Sm80, Arch::Sm75],
            (8.., _) => vec![Arch::Sm80, Arch::Sm75],
            (7, 5..) => vec![Arch::Sm75],
            _ => return Err(Error::UnsupportedArch { device: self.name, arch: Arch::Sm75 }),
        };
        check_version(*archs.last().expect("there is one"), self.version)?;
        // The H20 and the H800 are Hoppers with most of their f64 units switched off, which the
        // driver's ratio need not show. Taking fast units for slow costs far less than the reverse.
        let is_cut = archs[0] == Arch::Sm90a
            && !["H100", "H200"].iter().any(|model| self.name.contains(model));
        let has_fast_f64 = self.attribute(F32_PER_F64)? <= 4 && !is_cut;
        let is_pool_off = std::env::var_os("TILEKIT_POOL").is_some_and(|value| value == "0");
        let card = Card::new(archs[0], self.attribute(MULTIPROCESSORS)?, has_fast_f64);
        Ok(Properties {
            card: Card {
                shared_bytes: self.attribute(SHARED_BYTES)?,
                has_dependent_launch: self.version >= CUDA_12_3,
                ..card
            },
            archs,
            major: Some(self.attribute(MAJOR)?),
            version: self.version,
            uses_pool: self.attribute(HAS_POOL)? != 0 && !is_pool_off,
            cache_bytes: self.attribute(L2_BYTES)?,
            memory_bytes: self.memory_bytes,
            name: self.name,
        })
    }

    fn amd(self) -> Result<Properties> {
        const L2_BYTES: c_int = 19;
        const COMPUTE_UNITS: c_int = 63;
        // Every AMD image needs the same version.
        check_version(Arch::Gfx90a, self.version)?;
        let mut properties = HipProperties::ZERO;
        // SAFETY: it fills in the version of the structure that its name gives.
        unsafe { self.table.properties(&raw mut properties, self.device) }?;
        // Features follow the name, as in `gfx90a:sramecc+:xnack-`. The images suit any setting.
        let target = properties.target.split(|&byte| byte == b':' || byte == 0).next();
        let target = String::from_utf8_lossy(target.unwrap_or_default()).into_owned();
        let Some(arch) = Arch::named(&target) else {
            return Err(Error::UnknownArch { device: self.name, target });
        };
        let is_cdna = matches!(arch, Arch::Gfx90a | Arch::Gfx942);
        // HIP reports only the L2. Behind it is the Infinity Cache, here the largest of each family.
        let infinity_cache = match arch {
            Arch::Gfx942 => 256 << 20,
            Arch::Gfx1100 => 96 << 20,
            Arch::Gfx1201 => 64 << 20,
            _ => 0,
        };
        Ok(Properties {
            archs: vec![arch],
            major: None,
            version: self.version,
            // Stores to fresh memory from `hipMallocAsync` are reported lost on Radeon with ROCm 7.
            uses_pool: false,
            card: Card::new(arch, self.attribute(COMPUTE_UNITS)?, is_cdna),
            cache_bytes: self.attribute(L2_BYTES)?.max(infinity_cache),
            memory_bytes: self.memory_bytes,
            name: self.name,
        })
    }
}
