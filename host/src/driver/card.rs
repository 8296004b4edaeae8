//! What each vendor's driver says about a GPU.

use std::ffi::{CStr, c_int};

use tilekit_kernels::arch::Vendor;

use super::out;
use super::table::{HipProperties, Table};
use crate::backend::Machine;
use crate::{Arch, Error, Result};

pub struct Card {
    pub name: String,
    /// Those whose images it runs, the best first.
    pub archs: Vec<Arch>,
    pub machine: Machine,
    /// Whether its driver can record a launch that starts early.
    pub starts_early: bool,
    pub memory_bytes: usize,
    pub cache_bytes: usize,
}

impl Card {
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

    fn nvidia(self) -> Result<Card> {
        const MULTIPROCESSORS: c_int = 16;
        const L2_BYTES: c_int = 38;
        const MAJOR: c_int = 75;
        const MINOR: c_int = 76;
        const F32_PER_F64: c_int = 87;
        const CUDA_12_3: c_int = 12_030;
        let archs = match (self.attribute(MAJOR)?, self.attribute(MINOR)?) {
            (9, 0) => vec![Arch::Sm90a, Arch::Sm80, Arch::Sm75],
            (8.., _) => vec![Arch::Sm80, Arch::Sm75],
            (7, 5..) => vec![Arch::Sm75],
            _ => return Err(Error::UnsupportedArch { device: self.name, arch: Arch::Sm75 }),
        };
        Ok(Card {
            machine: Machine::new(
                archs[0],
                self.attribute(MULTIPROCESSORS)?,
                self.attribute(F32_PER_F64)? <= 4,
            ),
            archs,
            starts_early: self.version >= CUDA_12_3,
            cache_bytes: self.attribute(L2_BYTES)?,
            memory_bytes: self.memory_bytes,
            name: self.name,
        })
    }

    fn amd(self) -> Result<Card> {
        const L2_BYTES: c_int = 19;
        const COMPUTE_UNITS: c_int = 63;
        /// The first whose loader knows all the generic targets.
        const ROCM_6_4: c_int = 60_400_000;
        if self.version < ROCM_6_4 {
            let (major, minor) = (self.version / 10_000_000, self.version / 100_000 % 100);
            let message = format!("this is ROCm {major}.{minor}, and the images need 6.4 or later");
            return Err(Error::Driver { call: "hipRuntimeGetVersion", code: -1, message });
        }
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
        Ok(Card {
            archs: vec![arch],
            machine: Machine::new(arch, self.attribute(COMPUTE_UNITS)?, is_cdna),
            starts_early: false,
            cache_bytes: self.attribute(L2_BYTES)?,
            memory_bytes: self.memory_bytes,
            name: self.name,
        })
    }
}
