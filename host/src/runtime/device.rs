//! Finding and opening devices.

use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use tilekit_kernels::arch::Vendor;

use super::backend::{Backend, Card, Loaded};
use super::driver;
use super::stream::Board;
use crate::base::{Arch, Error, Result};
use crate::runtime::{Instance, Stream};

/// Which device to open. As text: `auto`, `emulator`, `cuda`, `cuda:1`, `hip` or `hip:1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Selector {
    /// The first GPU, or the emulator if there is none.
    #[default]
    Auto,
    /// The checking emulator, on the CPU.
    Emulator,
    /// An NVIDIA GPU, by its number.
    Cuda(usize),
    /// An AMD GPU, by its number. Nothing has run on one.
    Hip(usize),
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let (kind, number) = lower.split_once(':').unwrap_or((&lower, "0"));
        match (kind, number.parse()) {
            ("auto", Ok(0)) => Ok(Self::Auto),
            ("emulator", Ok(0)) => Ok(Self::Emulator),
            ("cuda", Ok(number)) => Ok(Self::Cuda(number)),
            ("hip", Ok(number)) => Ok(Self::Hip(number)),
            _ => Err(Error::Parse {
                text: text.into(),
                expected: "a device: give auto, emulator, cuda[:N] or hip[:N]".into(),
            }),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Auto => "auto".into(),
            Self::Emulator => "emulator".into(),
            Self::Cuda(number) => format!("cuda:{number}"),
            Self::Hip(number) => format!("hip:{number}"),
        })
    }
}

/// A card's memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// What the driver has left.
    pub free: usize,
    /// What tilekit keeps of dropped tensors. New ones can have this as well.
    pub cached: usize,
    /// All that the card has.
    pub total: usize,
}

/// A GPU or the emulator, and the architecture whose images it uses. Clones share everything.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) card: Card,
    selector: Selector,
    pub(super) board: Arc<OnceLock<Arc<Board>>>,
    /// What a higher layer keeps with the device: the planner's cache and settings.
    pub(crate) attachment: Arc<OnceLock<Box<dyn Any + Send + Sync>>>,
}

impl Device {
    /// The first GPU, or the emulator if there is none. A GPU that is there but fails is an error.
    pub fn auto() -> Result<Self> {
        Self::open(Selector::Auto)
    }

    /// Opens a device. A GPU is used through its primary context, and each emulator is a new one.
    pub fn open(selector: Selector) -> Result<Self> {
        let backend = match selector {
            Selector::Auto => return Self::first_present(),
            Selector::Cuda(number) => driver::open(Vendor::Nvidia, number)?,
            Selector::Hip(number) => driver::open(Vendor::Amd, number)?,
            #[cfg(feature = "emulator")]
            Selector::Emulator => Arc::new(super::emulator::Emulator),
            #[cfg(not(feature = "emulator"))]
            Selector::Emulator => {
                let reason = "the `emulator` feature is off".into();
                return Err(Error::NoDevice { driver: "usable", reason });
            }
        };
        Ok(Self::new(backend, selector))
    }

    pub(crate) fn new(backend: Arc<dyn Backend>, selector: Selector) -> Self {
        Self {
            card: backend.card(backend.arch()),
            backend,
            selector,
            board: Arc::default(),
            attachment: Arc::default(),
        }
    }

    fn first_present() -> Result<Self> {
        let mut opened = [Selector::Cuda(0), Selector::Hip(0)].into_iter().map(Self::open);
        let present = opened.find(|device| !matches!(device, Err(Error::NoDevice { .. })));
        present.unwrap_or_else(|| Self::open(Selector::Emulator))
    }

    /// The same device, planning for `arch`: an older NVIDIA one on a GPU, or any on the emulator.
    pub fn with_arch(&self, arch: Arch) -> Result<Self> {
        self.backend.check_arch(arch)?;
        Ok(Self { card: self.backend.card(arch), ..self.clone() })
    }

    pub(crate) fn load_instance(&self, instance: &'static Instance) -> Result<Loaded> {
        let (arch, bytes) = (self.arch(), instance.shared_bytes);
        let most = arch.max_shared_bytes();
        if bytes > most {
            let reason = format!("it needs {bytes} bytes of shared memory, and {arch} has {most}");
            return Err(Error::TilingDoesNotApply { instance: instance.name().into(), reason });
        }
        Ok(Loaded { function: self.backend.load(instance, arch)?, arch })
    }

    /// Which device it is. Never [`Selector::Auto`].
    pub fn selector(&self) -> Selector {
        self.selector
    }

    /// The card's name, or `emulator`.
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// The architecture whose images it uses.
    pub fn arch(&self) -> Arch {
        self.card.arch
    }

    /// A new queue of work.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(self)
    }

    /// How much of the card's memory is free. The emulator uses the host's, and gives `None`.
    pub fn memory_info(&self) -> Result<Option<MemoryInfo>> {
        self.backend.memory_info()
    }

    /// Gives the memory of dropped tensors back to the driver, for other libraries and processes. It
    /// waits for the work on that memory. An allocation that would fail does this by itself.
    pub fn empty_cache(&self) -> Result<()> {
        self.backend.empty_cache()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.selector {
            Selector::Emulator => write!(f, "emulator ({})", self.arch()),
            gpu => write!(f, "{gpu} ({}, {})", self.name(), self.arch()),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
