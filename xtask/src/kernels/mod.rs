//! Builds the catalog's instances into the images that the host crate embeds.

mod assembly;
mod barriers;
mod frontend;
mod inspect;
mod lower;
mod sources;
mod store;
mod tools;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tilekit_kernels::arch::Arch;
use tilekit_kernels::catalog::{self, Visitor};
use tilekit_kernels::instance::{Kernel, Line};

use sources::Sources;
use store::{Image, Store};
use tools::Tools;

/// One kernel to compile.
struct Entry {
    name: String,
    family: &'static str,
    /// Rust that defines the kernel as the type `This`.
    definition: String,
    archs: &'static [Arch],
    threads: usize,
    resident: Option<usize>,
    cluster: usize,
    shared_bytes: usize,
    args_bytes: usize,
    args_alignment: usize,
}

#[derive(Default)]
struct Entries(Vec<Entry>);

impl Visitor for Entries {
    fn visit<K: Kernel>(&mut self, line: Line) {
        self.0.push(Entry {
            name: line.to_string(),
            family: line.kernel,
            definition: format!(
                "tilekit_kernels::instance!(this = {}); use this::Kernel as This;",
                line.source()
            ),
            archs: K::ARCHS,
            threads: K::THREADS,
            resident: K::RESIDENT,
            cluster: K::CLUSTER,
            shared_bytes: K::SHARED_BYTES,
            args_bytes: size_of::<K::Args>(),
            args_alignment: align_of::<K::Args>(),
        });
    }
}

fn built_for<'a>(arch: Arch, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a Entry> {
    entries.into_iter().filter(|entry| entry.archs.contains(&arch)).collect()
}

pub struct Builder {
    root: PathBuf,
    tools: Tools,
    sources: Sources,
    entries: Vec<Entry>,
}

impl Builder {
    pub fn new(root: &Path) -> Result<Self> {
        let mut entries = Entries::default();
        catalog::visit(&mut entries);
        let mut names = BTreeSet::new();
        for entry in &entries.0 {
            ensure!(names.insert(&entry.name), "the catalog has {} twice", entry.name);
        }
        let tools = Tools::find()?;
        let sources = Sources::read(root, &tools, &entries.0)?;
        Ok(Self { root: root.to_owned(), tools, sources, entries: entries.0 })
    }

    /// Rebuilds what is out of date, and drops the images of instances that are gone. An instance
    /// that is refused does not hold up the others of its architecture.
    pub fn build(&self, archs: &[Arch], only: &str) -> Result<()> {
        let chosen = self.matching(only)?;
        archs.par_iter().try_for_each(|&arch| {
            let mut store = Store::open(&self.root, arch)?;
            store.retain(|name| built_for(arch, &self.entries).iter().any(|e| e.name == name));
            let chosen = built_for(arch, chosen.iter().copied());
            let stale: Vec<_> = chosen
                .iter()
                .copied()
                .filter(|entry| !self.is_current(arch, &store, entry))
                .collect();
            let mut failures = Vec::new();
            for family in stale.chunk_by(|a, b| a.family == b.family) {
                for (entry, image) in family.iter().zip(self.compile(arch, family)?) {
                    let Ok(image) = image.map_err(|error| failures.push(format!("{error:#}")))
                    else {
                        continue;
                    };
                    let (registers, shared) = (image.registers, entry.shared_bytes);
                    println!("{arch:8}{registers:4} registers{shared:7} B shared  {}", entry.name);
                    store.insert(entry, image);
                }
                store.save()?;
            }
            store.save()?;
            ensure!(failures.is_empty(), "{}", failures.join("\n"));
            println!("{arch}: {} built, {} up to date", stale.len(), chosen.len() - stale.len());
            Ok(())
        })
    }

    /// Fails unless every image is current, `archs` rebuild byte for byte, and barriers stay
    /// single.
    pub fn check(&self, archs: &[Arch], only: &str) -> Result<()> {
        const ADVICE: &str = "run `cargo xtask build-kernels`";
        let chosen = self.matching(only)?;
        for &arch in Arch::ALL {
            let store = Store::open(&self.root, arch)?;
            let entries = built_for(arch, &self.entries);
            for entry in &entries {
                let name = &entry.name;
                ensure!(
                    self.is_current(arch, &store, entry),
                    "{name} is stale for {arch}: {ADVICE}"
                );
            }
            ensure!(store.len() == entries.len(), "{arch} has unused images: {ADVICE}");
        }
        Arch::ALL.par_iter().try_for_each(|&arch| {
            barriers::check(self, arch)?;
            println!("{arch}: the hashes match, and barriers are not duplicated");
            if !archs.contains(&arch) {
                return Ok(());
            }
            let store = Store::open(&self.root, arch)?;
            let chosen = built_for(arch, chosen.iter().copied());
            for family in chosen.chunk_by(|a, b| a.family == b.family) {
                for (entry, image) in family.iter().zip(self.compile(arch, family)?) {
                    let image = image?;
                    let same = store.get(&entry.name).is_some_and(|old| old.code == image.code);
                    ensure!(same, "{} for {arch} differs from the committed image", entry.name);
                }
            }
            println!("{arch}: {} images rebuilt byte for byte", chosen.len());
            Ok(())
        })
    }

    pub fn clippy(&self) -> Result<()> {
        [Arch::Sm90a, Arch::Gfx942].par_iter().try_for_each(|&arch| frontend::clippy(self, arch))
    }

    fn matching(&self, pattern: &str) -> Result<Vec<&Entry>> {
        let chosen: Vec<_> = self.entries.iter().filter(|e| e.name.contains(pattern)).collect();
        ensure!(!chosen.is_empty(), "no instance has `{pattern}` in its name");
        Ok(chosen)
    }

    fn is_current(&self, arch: Arch, store: &Store, entry: &Entry) -> bool {
        store.get(&entry.name).is_some_and(|image| image.hash == self.sources.hash(arch, entry))
    }

    /// Where the intermediate files of `arch` go.
    fn work(&self, arch: Arch) -> PathBuf {
        self.root.join("target/kernels").join(arch.name())
    }

    /// Compiles `entries` as one crate, and lowers each to an image of its own.
    fn compile(&self, arch: Arch, entries: &[&Entry]) -> Result<Vec<Result<Image>>> {
        let ir = assembly::mark_convergent(&frontend::compile(self, arch, entries)?);
        let module = lower::link(self, arch, &ir, entries)?;
        let finish = |entry: &Entry| {
            let file = lower::lower(self, arch, &module, entry)?;
            let registers = inspect::inspect(&self.tools, arch, &file, entry)?;
            anyhow::Ok(Image {
                hash: self.sources.hash(arch, entry),
                registers,
                code: std::fs::read(file)?,
            })
        };
        let context = |entry: &Entry| format!("{} for {arch}", entry.name);
        Ok(entries.par_iter().map(|entry| finish(entry).with_context(|| context(entry))).collect())
    }
}
