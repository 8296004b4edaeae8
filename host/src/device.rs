//! Finding and opening devices.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, mpsc};

use tilekit_kernels::arch::Vendor;

use crate::backend::{Backend, Handle, Launch, Loaded, Machine};
use crate::ops::Caches;
use crate::tuning::Choice;
use crate::{Arch, Error, Instance, Kernels, Result, Stream, Tiling, Tuning, driver, instances};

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
    pub(crate) plans: Arc<Caches>,
    pub(crate) machine: Machine,
    pub(crate) tuning: Option<Arc<Tuning>>,
    /// Where each plan reports its choice.
    pub(crate) watcher: Option<mpsc::Sender<Choice>>,
    /// Instances of tilekit's kernels from other catalogs.
    added: Arc<[&'static Instance]>,
    selector: Selector,
    arch: Arch,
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
            Selector::Emulator => Arc::new(crate::emulator::Emulator),
            #[cfg(not(feature = "emulator"))]
            Selector::Emulator => {
                let reason = "the `emulator` feature is off".into();
                return Err(Error::NoDevice { driver: "usable", reason });
            }
        };
        Ok(Self::new(backend, selector))
    }

    pub(crate) fn new(backend: Arc<dyn Backend>, selector: Selector) -> Self {
        let arch = backend.arch();
        Self {
            arch,
            machine: backend.machine(arch),
            tuning: None,
            watcher: None,
            backend,
            plans: Arc::default(),
            added: [].into(),
            selector,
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
        Ok(Self {
            arch,
            machine: self.backend.machine(arch),
            plans: Arc::default(),
            ..self.clone()
        })
    }

    /// The same device, whose plans also choose from the tilings that `kernels` adds to tilekit's
    /// own kernels.
    #[must_use]
    pub fn with_kernels(&self, kernels: &'static Kernels) -> Self {
        let is_known = |new: &&Instance| instances().iter().any(|own| new.is_launched_like(own));
        let added = self.added.iter().copied().chain(kernels.instances().iter().filter(is_known));
        Self { added: added.collect(), plans: Arc::default(), ..self.clone() }
    }

    /// The same device, whose plans take the winners that `tuning` now has for this card.
    #[must_use]
    pub fn with_tuning(&self, tuning: &Tuning) -> Self {
        Self { tuning: Some(tuning.clone().into()), plans: Arc::default(), ..self.clone() }
    }

    /// The choice of each plan that `work` makes on the device that it is given.
    pub(crate) fn watch<T, E>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<Vec<Choice>, E> {
        let (watcher, choices) = mpsc::channel();
        work(&Self { watcher: Some(watcher), plans: Arc::default(), ..self.clone() })?;
        Ok(choices.try_iter().collect())
    }

    pub(crate) fn load_all(&self, launches: &[Launch]) -> Result<Vec<Loaded>> {
        let load = |launch: &Launch| {
            let function = self.load_handle(launch.instance)?;
            Ok(Loaded { launch: launch.clone(), function, arch: self.arch })
        };
        launches.iter().map(load).collect()
    }

    pub(crate) fn load_handle(&self, instance: &'static Instance) -> Result<Handle> {
        let (arch, bytes, most) = (self.arch, instance.shared_bytes, self.arch.max_shared_bytes());
        if bytes > most {
            let reason = format!("it needs {bytes} bytes of shared memory, and {arch} has {most}");
            return Err(Error::TilingDoesNotApply { instance: instance.name().into(), reason });
        }
        self.backend.load(instance, arch)
    }

    /// What a plan chooses from. An added instance with no image must be asked for.
    pub(crate) fn instances(&self, tiling: &Tiling) -> impl Iterator<Item = &'static Instance> {
        let is_asked = *tiling != Tiling::new();
        let added = self.added.iter().filter(move |added| is_asked || added.has_image(self.arch));
        instances().iter().chain(added.copied())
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
        self.arch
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
            Selector::Emulator => write!(f, "emulator ({})", self.arch),
            gpu => write!(f, "{gpu} ({}, {})", self.name(), self.arch),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
