//! One run of the builder: which instances to compile, and what becomes of their images.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use tilekit_kernels::arch::{Arch, Vendor};

use crate::sources::Sources;
use crate::store::{Image, Store, file_name};
use crate::tools::{Tools, run};
use crate::{Builder, Entry, barriers, data_crate, frontend, inspect, lower, machine_code, panics};

fn built_for(arch: Arch, entries: &[Entry]) -> Vec<&Entry> {
    entries.iter().filter(|entry| entry.archs.contains(&arch)).collect()
}

/// The architectures, in groups that share their IR.
fn groups() -> Vec<&'static [Arch]> {
    Arch::ALL.chunk_by(|&a, &b| frontend::source_of(a) == frontend::source_of(b)).collect()
}

fn by_kernel(entries: &[Entry]) -> impl Iterator<Item = Vec<&Entry>> {
    let kernels = BTreeSet::from_iter(entries.iter().map(|entry| entry.kernel));
    kernels.into_iter().map(|kernel| entries.iter().filter(|one| one.kernel == kernel).collect())
}

/// Fails with every error among `results`.
fn all_of(results: Vec<Result<()>>) -> Result<()> {
    let errors = results.into_iter().filter_map(Result::err);
    let mut errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    errors.dedup();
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
        let mut versions = tools.versions.clone();
        if options.has_machine_code {
            versions += &run(tools.command("ptxas")?.arg("--version"))?;
        }
        let sources = Sources::read(&versions, &options.entries)?;
        options.chosen()?;
        Ok(Self { options, work: std::path::absolute(&options.work)?, tools, sources })
    }

    /// An instance that is refused holds up no other.
    pub fn build(&self) -> Result<()> {
        let mut results = Vec::new();
        for (folder, entries) in self.options.folders() {
            let folder = self.options.images.join(folder);
            if self.options.has_data_crates {
                data_crate::write(&folder, entries[0].family)?;
            }
            let mut store = Store::open(&folder)?;
            for &arch in &self.options.archs {
                let wanted = built_for(arch, entries);
                store.retain(arch, |name| wanted.iter().any(|entry| entry.name == name));
            }
            store.save()?;
            for kernel in by_kernel(entries) {
                let is_stale = |arch, entry: &Entry| !self.is_current(arch, &store, entry);
                for built in self.images(&kernel, is_stale)? {
                    results.push(built.map(|(arch, Entry { name, shared_bytes, .. }, image)| {
                        let registers = image.registers;
                        println!(
                            "{arch:8}{registers:4} registers{shared_bytes:7} B shared  {name}"
                        );
                        store.insert(arch, &name, image);
                    }));
                }
                store.save()?;
            }
        }
        println!("{} images built", results.iter().flatten().count());
        all_of(results)
    }

    pub fn check(&self) -> Result<()> {
        let Builder { images, baseline, .. } = self.options;
        let mut results = Vec::new();
        for (folder, entries) in self.options.folders() {
            let store = Store::open(&images.join(folder))?;
            self.check_stored(&store, entries)?;
            let old = baseline.as_ref().map(|old| Store::open(&old.join(folder))).transpose()?;
            let has_changed = |arch, Entry { name, .. }: &Entry| {
                old.as_ref().is_none_or(|old| old.get(arch, name) != store.get(arch, name))
            };
            for kernel in by_kernel(entries) {
                results.extend(self.images(&kernel, has_changed)?.into_iter().map(|built| {
                    let (arch, Entry { name, .. }, image) = built?;
                    let is_same = store.get(arch, &name) == Some(&image);
                    ensure!(is_same, "{name} for {arch} differs from the stored image");
                    Ok(())
                }));
            }
        }
        let rebuilt = results.len();
        all_of(results)?;
        groups().par_iter().try_for_each(|group| barriers::check(self, group))?;
        println!(
            "every image is current; no barrier is duplicated; {rebuilt} rebuilt byte for byte"
        );
        Ok(())
    }

    /// Fails unless `store` has exactly the current images of `entries`, and AMD's pass inspection.
    fn check_stored(&self, store: &Store, entries: &[Entry]) -> Result<()> {
        const ADVICE: &str = "build the images again";
        ensure!(store.is_indexed()?, "the index of the archives is stale: {ADVICE}");
        for &arch in Arch::ALL {
            let entries = built_for(arch, entries);
            if let Some(entry) = entries.iter().find(|entry| !self.is_current(arch, store, entry)) {
                bail!("{} is stale for {arch}: {ADVICE}", entry.name);
            }
            ensure!(store.len(arch) == entries.len(), "{arch} has unused images: {ADVICE}");
            if arch.vendor() == Vendor::Amd {
                fs::create_dir_all(self.work(arch))?;
                entries.par_iter().try_for_each(|entry| {
                    let file = self.work(arch).join(file_name(arch, &entry.name));
                    fs::write(&file, &store.get(arch, &entry.name).expect("it is current").code)?;
                    let registers = inspect::inspect(&self.tools, arch, &file, entry);
                    registers.map(drop).with_context(|| format!("{} for {arch}", entry.name))
                })?;
            }
        }
        Ok(())
    }

    pub fn clippy(&self) -> Result<()> {
        let clippy = |&arch: &Arch| frontend::clippy(self, arch, self.options.package);
        [Arch::Sm90a, Arch::Gfx90a].par_iter().try_for_each(clippy)
    }

    /// Compiles each chosen one of a kernel's `entries` for each chosen architecture that it
    /// `is_wanted` for.
    fn images(
        &self,
        entries: &[&Entry],
        is_wanted: impl Fn(Arch, &Entry) -> bool + Sync,
    ) -> Result<Vec<Result<(Arch, Entry, Image)>>> {
        let Builder { archs, only, has_machine_code, .. } = self.options;
        let image = |arch, entry: &Entry, file: &Path| {
            let registers = inspect::inspect(&self.tools, arch, file, entry)?;
            let may_spill = !self.options.has_data_crates;
            let cubins =
                has_machine_code.then(|| machine_code::cubins(&self.tools, arch, file, may_spill));
            let image = Image {
                kernel: entry.kernel.into(),
                hash: self.sources.hash(entry),
                registers,
                code: fs::read(file)?,
                cubins: cubins.transpose()?.unwrap_or_default(),
            };
            Ok((arch, entry.clone(), image))
        };
        let of_group = |group: &&[Arch]| {
            let task = |&entry: &&'_ Entry| {
                let is_own = |arch: &Arch| {
                    archs.contains(arch) && entry.archs.contains(arch) && is_wanted(*arch, entry)
                };
                Vec::from_iter(group.iter().copied().filter(is_own))
            };
            let chosen = entries.iter().filter(|entry| entry.name.contains(only));
            let tasks = chosen.map(|entry| (*entry, task(entry)));
            let tasks: Vec<_> = tasks.filter(|task| !task.1.is_empty()).collect();
            if tasks.is_empty() { Ok(Vec::new()) } else { self.compile(&tasks, image) }
        };
        let all: Result<Vec<_>> = groups().par_iter().map(of_group).collect();
        Ok(all?.into_iter().flatten().collect())
    }

    fn is_current(&self, arch: Arch, store: &Store, entry: &Entry) -> bool {
        store.get(arch, &entry.name).is_some_and(|image| image.hash == self.sources.hash(entry))
    }

    /// Where the intermediate files of `arch` go.
    pub fn work(&self, arch: Arch) -> PathBuf {
        self.work.join(arch.name())
    }

    /// Compiles `tasks`, of one kernel and one group, as one crate. It lowers each to a file for
    /// each of its architectures, and gives what `finish` makes of those.
    pub fn compile<T: Send>(
        &self,
        tasks: &[Task<'_>],
        finish: impl Fn(Arch, &Entry, &Path) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let source = frontend::source_of(tasks[0].1[0]);
        let entries: Vec<_> = tasks.iter().map(|task| task.0).collect();
        let ir = frontend::compile(self, source, &entries)?;
        let module = lower::link(self, source, &ir, &entries, &self.work(source))?;
        let together = if lower::depends_on_arch(&ir) { 1 } else { Arch::ALL.len() };
        let one = |(entry, archs): (&Entry, &[Arch])| {
            let own =
                lower::optimise(self, archs[0], &module, entry).context(entry.name.clone())?;
            if let Err(call) = inspect::no_calls(&fs::read_to_string(&own)?) {
                let panics = panics::find(self, archs[0], &ir, entry)?;
                return Ok(vec![Err(panics.unwrap_or(call).context(entry.name.clone()))]);
            }
            let image = |&arch: &Arch| {
                let file = lower::lower(self, arch, &own, entry);
                let finished = file.and_then(|file| finish(arch, entry, &file));
                finished.with_context(|| format!("{} for {arch}", entry.title()))
            };
            Ok(archs.iter().map(image).collect())
        };
        let parts =
            tasks.iter().flat_map(|task| task.1.chunks(together).map(|archs| (task.0, archs)));
        let all: Result<Vec<Vec<_>>> = Vec::from_iter(parts).into_par_iter().map(one).collect();
        Ok(all?.into_iter().flatten().collect())
    }
}
