//! One run of the builder: which instances to compile, and what becomes of their images.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use tilekit_kernels::arch::Arch;

use crate::sources::Sources;
use crate::store::{self, Image, Store};
use crate::tools::Tools;
use crate::{Builder, Entry, assembly, barriers, frontend, inspect, lower};

fn built_for<'a>(arch: Arch, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a Entry> {
    entries.into_iter().filter(|entry| entry.archs.contains(&arch)).collect()
}

pub struct Job<'a> {
    options: &'a Builder,
    work: PathBuf,
    pub tools: Tools,
    sources: Sources,
}

impl<'a> Job<'a> {
    pub fn new(options: &'a Builder) -> Result<Self> {
        let mut names = BTreeSet::new();
        for entry in &options.entries {
            ensure!(names.insert(&entry.name), "the catalog has {} twice", entry.name);
        }
        let tools = Tools::find()?;
        let sources = Sources::read(&tools, &options.entries)?;
        Ok(Self { options, work: std::path::absolute(&options.work)?, tools, sources })
    }

    /// An instance that is refused holds up no other.
    pub fn build(&self) -> Result<()> {
        let (Builder { archs, images, entries, .. }, chosen) = (self.options, self.chosen()?);
        let build = |&arch: &Arch| {
            let mut store = Store::open(images, arch)?;
            store.retain(|name| built_for(arch, entries).iter().any(|e| e.name == name));
            let chosen = built_for(arch, chosen.iter().copied());
            let stale: Vec<_> = chosen
                .iter()
                .copied()
                .filter(|entry| !self.is_current(arch, &store, entry))
                .collect();
            let mut failures = Vec::new();
            for family in stale.chunk_by(|a, b| a.family == b.family) {
                for (entry, image) in family.iter().zip(self.images(arch, family)?) {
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
        };
        let results: Vec<_> = archs.par_iter().map(build).collect();
        store::write_index(images)?;
        let failures: Vec<_> =
            results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        ensure!(failures.is_empty(), "{}", failures.join("\n"));
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        const ADVICE: &str = "build the images again";
        let (Builder { archs, images, entries, .. }, chosen) = (self.options, self.chosen()?);
        ensure!(store::is_indexed(images)?, "the index of the archives is stale: {ADVICE}");
        for &arch in Arch::ALL {
            let store = Store::open(images, arch)?;
            let entries = built_for(arch, entries);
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
            let store = Store::open(images, arch)?;
            let chosen = built_for(arch, chosen.iter().copied());
            // The same bytes were inspected when they were built.
            let compare = |entry: &Entry, file: &Path| {
                let (code, old) = (fs::read(file)?, store.get(&entry.name));
                ensure!(
                    old.is_some_and(|old| old.code == code),
                    "it differs from the stored image"
                );
                Ok(())
            };
            for family in chosen.chunk_by(|a, b| a.family == b.family) {
                self.compile(arch, family, compare)?.into_iter().collect::<Result<()>>()?;
            }
            println!("{arch}: {} images rebuilt byte for byte", chosen.len());
            Ok(())
        })
    }

    pub fn clippy(&self) -> Result<()> {
        let clippy = |&arch: &Arch| frontend::clippy(self, arch, self.options.package);
        [Arch::Sm90a, Arch::Gfx942].par_iter().try_for_each(clippy)
    }

    fn chosen(&self) -> Result<Vec<&Entry>> {
        let Builder { entries, only, .. } = self.options;
        let chosen: Vec<_> = entries.iter().filter(|entry| entry.name.contains(only)).collect();
        ensure!(!chosen.is_empty() || only.is_empty(), "no instance has `{only}` in its name");
        Ok(chosen)
    }

    fn is_current(&self, arch: Arch, store: &Store, entry: &Entry) -> bool {
        store.get(&entry.name).is_some_and(|image| image.hash == self.sources.hash(arch, entry))
    }

    /// Where the intermediate files of `arch` go.
    pub fn work(&self, arch: Arch) -> PathBuf {
        self.work.join(arch.name())
    }

    /// Compiles `entries`, of one family, as one crate. It lowers each to a file of its own, and
    /// gives what `finish` makes of that.
    fn compile<T: Send>(
        &self,
        arch: Arch,
        entries: &[&Entry],
        finish: impl Fn(&Entry, &Path) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let ir = assembly::mark_convergent(&frontend::compile(self, arch, entries)?);
        let module = lower::link(self, arch, &ir, entries)?;
        let one = |entry: &Entry| finish(entry, &lower::lower(self, arch, &module, entry)?);
        let context = |entry: &Entry| format!("{} for {arch}", entry.name);
        Ok(entries.par_iter().map(|entry| one(entry).with_context(|| context(entry))).collect())
    }

    /// The images of `entries`, of one family, or why each is refused.
    pub fn images(&self, arch: Arch, entries: &[&Entry]) -> Result<Vec<Result<Image>>> {
        self.compile(arch, entries, |entry, file| {
            let registers = inspect::inspect(&self.tools, arch, file, entry)?;
            Ok(Image { hash: self.sources.hash(arch, entry), registers, code: fs::read(file)? })
        })
    }
}
