//! One run of the builder: which instances to compile, and what becomes of their images.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tilekit_kernels::arch::{Arch, Vendor};

use crate::sources::Sources;
use crate::store::{self, Image, Store};
use crate::tools::Tools;
use crate::{Builder, Entry, assembly, barriers, frontend, inspect, lower};

fn built_for<'a>(arch: Arch, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<&'a Entry> {
    entries.into_iter().filter(|entry| entry.archs.contains(&arch)).collect()
}

/// `archs`, in groups that share their IR.
fn groups(archs: &[Arch]) -> Vec<Vec<Arch>> {
    let archs: Vec<_> = Arch::ALL.iter().copied().filter(|arch| archs.contains(arch)).collect();
    archs
        .chunk_by(|&a, &b| frontend::source_of(a) == frontend::source_of(b))
        .map(Vec::from)
        .collect()
}

/// Fails with every error among `results`.
fn all_of(results: Vec<Result<()>>) -> Result<()> {
    let errors = results.into_iter().filter_map(Result::err);
    let errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

/// An instance, and the architectures to compile it for.
pub type Task<'a> = (&'a Entry, Vec<Arch>);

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
        let Builder { archs, images, .. } = self.options;
        let results: Vec<_> =
            groups(archs).par_iter().map(|archs| self.build_group(archs)).collect();
        store::write_index(images)?;
        all_of(results)
    }

    fn build_group(&self, archs: &[Arch]) -> Result<()> {
        let (Builder { images, entries, .. }, mut stores) = (self.options, HashMap::new());
        for &arch in archs {
            let mut store = Store::open(images, arch)?;
            store.retain(|name| built_for(arch, entries).iter().any(|entry| entry.name == name));
            store.save()?;
            stores.insert(arch, store);
        }
        let stale =
            self.tasks(archs, |arch, entry| !self.is_current(arch, &stores[&arch], entry))?;
        let inspected = |arch, entry: &Entry, file: &Path| {
            let registers = inspect::inspect(&self.tools, arch, file, entry)?;
            let (hash, shared) = (self.sources.hash(arch, entry), entry.shared_bytes);
            println!("{arch:8}{registers:4} registers{shared:7} B shared  {}", entry.name);
            Ok((arch, entry.clone(), Image { hash, registers, code: fs::read(file)? }))
        };
        let mut results = Vec::new();
        for family in stale.chunk_by(|a, b| a.0.family == b.0.family) {
            for built in self.compile(family, inspected)? {
                results.push(built.map(|(arch, entry, image)| {
                    stores.get_mut(&arch).expect("it was opened").insert(&entry, image);
                }));
            }
            stores.par_iter_mut().try_for_each(|(_, store)| store.save())?;
        }
        all_of(results)?;
        for arch in archs {
            let built = stale.iter().filter(|(_, archs)| archs.contains(arch)).count();
            println!("{arch}: {built} built, {} in all", stores[arch].len());
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        const ADVICE: &str = "build the images again";
        let (Builder { archs, images, entries, .. }, mut stores) = (self.options, HashMap::new());
        ensure!(store::is_indexed(images)?, "the index of the archives is stale: {ADVICE}");
        for &arch in Arch::ALL {
            let (store, entries) = (Store::open(images, arch)?, built_for(arch, entries));
            if let Some(entry) = entries.iter().find(|entry| !self.is_current(arch, &store, entry))
            {
                bail!("{} is stale for {arch}: {ADVICE}", entry.name);
            }
            ensure!(store.len() == entries.len(), "{arch} has unused images: {ADVICE}");
            stores.insert(arch, store);
        }
        let stored =
            |arch, entry: &Entry| &stores[&arch].get(&entry.name).expect("it is current").code;

        for &arch in Arch::ALL.iter().filter(|arch| arch.vendor() == Vendor::Amd) {
            fs::create_dir_all(self.work(arch))?;
            built_for(arch, entries).par_iter().try_for_each(|entry| {
                let file = self.work(arch).join(stores[&arch].file(&entry.name));
                fs::write(&file, stored(arch, entry))?;
                let registers = inspect::inspect(&self.tools, arch, &file, entry);
                registers.map(drop).with_context(|| format!("{} for {arch}", entry.name))
            })?;
            println!("{arch}: {} images pass inspection", stores[&arch].len());
        }

        groups(Arch::ALL).par_iter().try_for_each(|group| {
            barriers::check(self, group)?;
            let tasks = self.tasks(group, |arch, _| archs.contains(&arch))?;
            let compare = |arch, entry: &Entry, file: &Path| {
                ensure!(
                    fs::read(file)? == *stored(arch, entry),
                    "it differs from the stored image"
                );
                Ok(())
            };
            for family in tasks.chunk_by(|a, b| a.0.family == b.0.family) {
                all_of(self.compile(family, compare)?)?;
            }
            for arch in group {
                let rebuilt = tasks.iter().filter(|(_, archs)| archs.contains(arch)).count();
                println!("{arch}: no barrier is duplicated; {rebuilt} rebuilt byte for byte");
            }
            Ok(())
        })
    }

    pub fn clippy(&self) -> Result<()> {
        let clippy = |&arch: &Arch| frontend::clippy(self, arch, self.options.package);
        [Arch::Sm90a, Arch::Gfx90a].par_iter().try_for_each(clippy)
    }

    /// Each chosen instance, with those of `archs` that it `is_wanted` for.
    fn tasks(
        &self,
        archs: &[Arch],
        is_wanted: impl Fn(Arch, &Entry) -> bool,
    ) -> Result<Vec<Task<'a>>> {
        let task = |entry: &'a Entry| {
            let is_own = |arch: &Arch| entry.archs.contains(arch) && is_wanted(*arch, entry);
            (entry, archs.iter().copied().filter(is_own).collect::<Vec<_>>())
        };
        Ok(self.options.chosen()?.into_iter().map(task).filter(|task| !task.1.is_empty()).collect())
    }

    fn is_current(&self, arch: Arch, store: &Store, entry: &Entry) -> bool {
        store.get(&entry.name).is_some_and(|image| image.hash == self.sources.hash(arch, entry))
    }

    /// Where the intermediate files of `arch` go.
    pub fn work(&self, arch: Arch) -> PathBuf {
        self.work.join(arch.name())
    }

    /// Compiles `tasks`, of one family and one group, as one crate. It lowers each to a file for
    /// each of its architectures, and gives what `finish` makes of those.
    pub fn compile<T: Send>(
        &self,
        tasks: &[Task<'_>],
        finish: impl Fn(Arch, &Entry, &Path) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let source = frontend::source_of(tasks[0].1[0]);
        let entries: Vec<_> = tasks.iter().map(|task| task.0).collect();
        let ir = assembly::mark_convergent(&frontend::compile(self, source, &entries)?);
        let module = lower::link(self, source, &ir, &entries)?;
        let one = |(entry, archs): &Task<'_>| {
            let own = lower::optimise(self, source, &module, entry).context(entry.name.clone())?;
            if let Err(call) = inspect::no_calls(&fs::read_to_string(&own)?) {
                return Ok(vec![Err(call.context(entry.name.clone()))]);
            }
            let image = |&arch: &Arch| {
                let file = lower::lower(self, arch, &own, entry);
                let finished = file.and_then(|file| finish(arch, entry, &file));
                finished.with_context(|| format!("{} for {arch}", entry.name))
            };
            Ok(archs.iter().map(image).collect())
        };
        let all: Result<Vec<Vec<_>>> = tasks.par_iter().map(one).collect();
        Ok(all?.into_iter().flatten().collect())
    }
}
