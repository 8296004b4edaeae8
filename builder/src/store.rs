//! The folder of images. Each architecture has a folder in it, with a `FAMILY.tar.xz` for each
//! kernel and a `manifest.tsv` of each instance's hash and resources.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use tilekit_kernels::arch::{Arch, Vendor};

use crate::Entry;

const MANIFEST: &str = "manifest.tsv";
const INDEX: &str = "archives.rs";

pub struct Image {
    pub hash: String,
    pub registers: usize,
    pub code: Vec<u8>,
}

pub struct Store {
    folder: PathBuf,
    extension: &'static str,
    /// Each instance's family and image.
    images: BTreeMap<String, (String, Image)>,
    changed: BTreeSet<String>,
}

impl Store {
    pub fn open(images: &Path, arch: Arch) -> Result<Self> {
        let mut store = Self {
            folder: images.join(arch.name()),
            extension: if arch.vendor() == Vendor::Nvidia { "ptx" } else { "hsaco" },
            images: BTreeMap::new(),
            changed: BTreeSet::new(),
        };
        if store.folder.exists() {
            store.read().with_context(|| format!("{} is damaged", store.folder.display()))?;
        }
        Ok(store)
    }

    fn read(&mut self) -> Result<()> {
        let manifest = fs::read_to_string(self.folder.join(MANIFEST))?;
        let mut archives = BTreeMap::new();
        for line in manifest.lines().skip(1) {
            let fields: Vec<_> = line.split('\t').collect();
            let [name, family, hash, registers] = fields[..] else {
                anyhow::bail!("a line of the manifest reads `{line}`");
            };
            if !archives.contains_key(family) {
                archives.insert(family, unpack(&self.archive(family))?);
            }
            let code = archives.get_mut(family).and_then(|files| files.remove(&self.file(name)));
            let code = code.with_context(|| format!("{name} is missing"))?;
            let image = Image { hash: hash.into(), registers: registers.parse()?, code };
            self.images.insert(name.into(), (family.into(), image));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.images.len()
    }

    pub fn get(&self, name: &str) -> Option<&Image> {
        self.images.get(name).map(|(_, image)| image)
    }

    pub fn insert(&mut self, entry: &Entry, image: Image) {
        self.changed.insert(entry.family.into());
        self.images.insert(entry.name.clone(), (entry.family.into(), image));
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        let gone = self.images.extract_if(.., |name, _| !keep(name));
        self.changed.extend(gone.map(|(_, (family, _))| family));
    }

    pub fn save(&mut self) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        for changed in &std::mem::take(&mut self.changed) {
            let files: Vec<_> = (self.images.iter())
                .filter(|(_, (family, _))| family == changed)
                .map(|(name, (_, image))| (self.file(name), image.code.as_slice()))
                .collect();
            if files.is_empty() {
                fs::remove_file(self.archive(changed))?;
            } else {
                fs::write(self.archive(changed), pack(&files)?)?;
            }
        }
        let mut manifest = String::from("instance\tfamily\thash\tregisters\n");
        for (name, (family, Image { hash, registers, .. })) in &self.images {
            writeln!(manifest, "{name}\t{family}\t{hash}\t{registers}")?;
        }
        Ok(fs::write(self.folder.join(MANIFEST), manifest)?)
    }

    fn archive(&self, family: &str) -> PathBuf {
        self.folder.join(format!("{family}.tar.xz"))
    }

    pub fn file(&self, name: &str) -> String {
        format!("{name}.{}", self.extension)
    }
}

/// Rust for a slice of the architecture, the kernel and the bytes of each archive, and of each
/// manifest.
fn index(images: &Path) -> Result<String> {
    let mut rows = BTreeSet::new();
    for arch in Arch::ALL.iter().map(|arch| arch.name()).filter(|&arch| images.join(arch).exists())
    {
        for file in fs::read_dir(images.join(arch))? {
            let name = file?.file_name().display().to_string();
            if let Some(family) =
                name.strip_suffix(".tar.xz").or((name == MANIFEST).then_some(&name))
            {
                let path = format!("{arch}/{name}");
                rows.insert(format!("    ({arch:?}, {family:?}, include_bytes!({path:?})),\n"));
            }
        }
    }
    Ok(format!("// Written by tilekit-build.\n&[\n{}]\n", String::from_iter(rows)))
}

pub fn is_indexed(images: &Path) -> Result<bool> {
    Ok(fs::read_to_string(images.join(INDEX)).ok() == Some(index(images)?))
}

pub fn write_index(images: &Path) -> Result<()> {
    if !is_indexed(images)? {
        fs::write(images.join(INDEX), index(images)?)?;
    }
    Ok(())
}

/// The same files always give the same bytes: the archive holds no times or owners.
fn pack(files: &[(String, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(XzWriter::new(Vec::new(), XzOptions::with_preset(6))?);
    for (name, code) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(code.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, *code)?;
    }
    Ok(archive.into_inner()?.finish()?)
}

fn unpack(path: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
    let reader = XzReader::new(std::io::BufReader::new(File::open(path)?), false);
    let mut files = BTreeMap::new();
    for file in tar::Archive::new(reader).entries()? {
        let (mut file, mut code) = (file?, Vec::new());
        file.read_to_end(&mut code)?;
        files.insert(file.path()?.display().to_string(), code);
    }
    Ok(files)
}
