//! Compiles the instances of a [`catalog!`](tilekit_kernels::catalog!) into images that `tilekit`
//! loads.
//!
//! ```no_run
//! // build.rs
//! tilekit_kernels::catalog! {
//!     col2im_gather::<f32> { planes: 2, taps: [5, 5] }
//! }
//!
//! fn main() -> Result<(), tilekit_build::Error> {
//!     let out = std::env::var("OUT_DIR").unwrap();
//!     tilekit_build::Builder::new::<Catalog>(out).build()
//! }
//! ```
//!
//! It needs the source of `core`, LLVM's tools and `ptxas`. It looks for them in the Rust sysroot
//! and then under the folder that `TILEKIT_TOOLS` names, and installs nothing.

mod barriers;
mod code_object;
mod data_crate;
mod disassembly;
mod edit;
#[cfg(test)]
mod edit_tests;
mod entry;
mod export;
mod frontend;
mod inspect;
mod job;
mod lower;
mod machine_code;
mod main_loop;
mod panics;
mod sources;
mod store;
mod tools;
mod wait_states;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
pub use tilekit_kernels::arch::Arch;
use tilekit_kernels::instance::Catalog;

use entry::{Entry, Package};
use job::Job;

/// What to build, and where.
#[derive(Clone, Debug)]
pub struct Builder {
    package: Package,
    entries: Vec<Entry>,
    images: PathBuf,
    work: PathBuf,
    archs: Vec<Arch>,
    only: String,
    has_machine_code: bool,
    has_data_crates: bool,
    baseline: Option<PathBuf>,
}

impl Builder {
    /// For every instance of `C` and every architecture. The folder `images` gets an archive for
    /// each kernel and architecture, and `archives.rs`, an expression that embeds them all.
    pub fn new<C: Catalog>(images: impl Into<PathBuf>) -> Self {
        let images = images.into();
        Self {
            package: Package::of::<C>(),
            entries: Entry::all::<C>(),
            work: images.join("work"),
            images,
            archs: Arch::ALL.into(),
            only: String::new(),
            has_machine_code: false,
            has_data_crates: false,
            baseline: None,
        }
    }

    /// Where intermediate files go. By default it is `work` in the folder of images.
    #[must_use]
    pub fn work(self, folder: impl Into<PathBuf>) -> Self {
        Self { work: folder.into(), ..self }
    }

    /// Compiles only for these architectures. The first build of each takes about 20 seconds more.
    #[must_use]
    pub fn archs(self, archs: impl AsRef<[Arch]>) -> Self {
        Self { archs: archs.as_ref().into(), ..self }
    }

    /// Compiles only the instances whose name contains `pattern`.
    #[must_use]
    pub fn only(self, pattern: impl Into<String>) -> Self {
        Self { only: pattern.into(), ..self }
    }

    /// Whether to store cubins for sm_80, sm_90a, sm_100 and sm_120 beside the PTX, so that the
    /// driver need not compile it. That takes `ptxas` 12.8 or later. A driver that is a major version
    /// older than `ptxas` refuses them, and gets the PTX.
    #[must_use]
    pub fn machine_code(self, has_machine_code: bool) -> Self {
        Self { has_machine_code, ..self }
    }

    /// Has [`check`](Self::check) compile only the images that differ from those in `folder`, which
    /// is an earlier copy of the folder of images.
    #[must_use]
    pub fn baseline(self, folder: impl Into<PathBuf>) -> Self {
        Self { baseline: Some(folder.into()), ..self }
    }

    /// For tilekit's own catalog: each family's images go in a crate of their own.
    #[must_use]
    #[doc(hidden)]
    pub fn data_crates(self) -> Self {
        Self { has_data_crates: true, ..self }
    }

    /// Compiles what is out of date, and drops the images of instances that are gone. It refuses
    /// an image that spills registers to memory, has a stack frame, can panic, or does not fit its
    /// architecture.
    pub fn build(&self) -> Result<(), Error> {
        Job::new(self).and_then(|job| job.build()).map_err(Error)
    }

    /// Changes no image. It fails unless those of all architectures are up to date, those for AMD
    /// pass inspection, and the chosen ones come out the same, byte for byte, when they are
    /// compiled again.
    pub fn check(&self) -> Result<(), Error> {
        Job::new(self).and_then(|job| job.check()).map_err(Error)
    }

    /// Writes each chosen image for `arch` to `folder` as a plain `.ptx` or `.hsaco` file, with a
    /// `manifest.json` of how to launch them. It compiles nothing, and so needs no tools.
    pub fn export(&self, arch: Arch, folder: impl AsRef<Path>) -> Result<(), Error> {
        export::export(self, arch, folder.as_ref()).map_err(Error)
    }

    /// Runs clippy on the catalog's package for both vendors' targets.
    pub fn clippy(&self) -> Result<(), Error> {
        Job::new(self).and_then(|job| job.clippy()).map_err(Error)
    }

    /// Each folder of images, from the top one, and its instances.
    fn folders(&self) -> impl Iterator<Item = (&str, &[Entry])> {
        let families = self.entries.chunk_by(|a, b| a.family == b.family);
        let families = families.map(|entries| (entries[0].family, entries));
        let whole = (!self.has_data_crates).then_some(("", &self.entries[..]));
        families.filter(|_| self.has_data_crates).chain(whole)
    }

    fn chosen(&self) -> anyhow::Result<Vec<&Entry>> {
        let Self { entries, only, .. } = self;
        let chosen: Vec<_> = entries.iter().filter(|entry| entry.name.contains(only)).collect();
        ensure!(!chosen.is_empty() || only.is_empty(), "no instance has `{only}` in its name");
        Ok(chosen)
    }
}

/// Why a build failed. It reads the same in `Debug`, which is how `main` prints it.
pub struct Error(anyhow::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
