//! A folder of images. Each architecture has a folder in it, which holds:
//!
//! | File | Holds |
//! |---|---|
//! | `KERNEL.tar.xz` | each instance's `.ptx` or `.hsaco` |
//! | `KERNEL.TARGET.tar.xz` | each instance's `.cubin` for that target |
//! | `manifest.tsv` | each instance's hash and registers |
//!
//! PTX that an older architecture has too is stored as its own header and then an `#include` of the
//! older file, which stands for the rest of that one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use lzma_rust2::{XzOptions, XzReader, XzWriter};
use rayon::prelude::*;
use tilekit_kernels::arch::{Arch, Vendor};

use crate::machine_code::targets;

const MANIFEST: &str = "manifest.tsv";
const INDEX: &str = "archives.rs";
/// The last line of PTX's header.
const END_OF_HEADER: &str = ".address_size 64\n";

#[derive(PartialEq)]
pub struct Image {
    pub kernel: String,
    pub hash: String,
    pub registers: usize,
    /// PTX or a code object.
    pub code: Vec<u8>,
    /// One for each of its architecture's [`targets`], or none.
    pub cubins: Vec<Vec<u8>>,
}

/// The contents of an archive, by name.
type Files = BTreeMap<String, Vec<u8>>;

pub struct Store {
    folder: PathBuf,
    /// By architecture and instance.
    images: HashMap<Arch, BTreeMap<String, Image>>,
    /// The kernels whose archives may need writing.
    changed: BTreeSet<String>,
}

pub fn file_name(arch: Arch, instance: &str) -> String {
    format!("{instance}.{}", if arch.vendor() == Vendor::Nvidia { "ptx" } else { "hsaco" })
}

/// PTX's header, and the rest.
fn split_header(ptx: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = str::from_utf8(ptx).ok()?.find(END_OF_HEADER)? + END_OF_HEADER.len();
    Some(ptx.split_at(end))
}

fn include(older: Arch, instance: &str) -> Vec<u8> {
    format!("#include \"../{older}/{instance}.ptx\"\n").into()
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let (images, changed) = Default::default();
        let mut store = Self { folder: folder.into(), images, changed };
        for &arch in Arch::ALL {
            let folder = folder.join(arch.name());
            if folder.exists() {
                store.read(arch).with_context(|| format!("{} is damaged", folder.display()))?;
            }
        }
        Ok(store)
    }

    fn read(&mut self, arch: Arch) -> Result<()> {
        let manifest = fs::read_to_string(self.folder.join(arch.name()).join(MANIFEST))?;
        let (mut archives, mut images) = (BTreeMap::<_, Files>::new(), BTreeMap::new());
        let mut take = |archive: PathBuf, file: String| {
            if !archives.contains_key(&archive) {
                archives.insert(archive.clone(), unpack(&archive)?);
            }
            anyhow::Ok(archives.get_mut(&archive).and_then(|files| files.remove(&file)))
        };
        for line in manifest.lines().skip(1) {
            let [name, kernel, hash, registers] = Vec::from_iter(line.split('\t'))[..] else {
                bail!("a line of the manifest reads `{line}`");
            };
            let code = take(self.archive(arch, kernel, None), file_name(arch, name))?;
            let code = self.expanded(name, code.with_context(|| format!("{name} is missing"))?);
            let mut cubins = Vec::new();
            for &target in targets(arch) {
                let archive = self.archive(arch, kernel, Some(target));
                cubins.extend(take(archive, format!("{name}.cubin"))?);
            }
            let (kernel, hash, registers) = (kernel.into(), hash.into(), registers.parse()?);
            images.insert(name.into(), Image { kernel, hash, registers, code, cubins });
        }
        self.images.insert(arch, images);
        Ok(())
    }

    /// Each architecture that has PTX of an instance, from the oldest, with that less its header.
    fn bodies(&self, instance: &str) -> impl Iterator<Item = (Arch, &[u8])> {
        let body =
            move |&arch: &Arch| Some((arch, split_header(&self.get(arch, instance)?.code)?.1));
        Arch::ALL.iter().filter_map(body)
    }

    /// `code` with its `#include` replaced.
    fn expanded(&self, instance: &str, code: Vec<u8>) -> Vec<u8> {
        let whole = split_header(&code).and_then(|(header, rest)| {
            let (_, body) =
                self.bodies(instance).find(|older| rest == include(older.0, instance))?;
            Some([header, body].concat())
        });
        whole.unwrap_or(code)
    }

    /// The reverse.
    fn shortened(&self, arch: Arch, instance: &str, code: &[u8]) -> Vec<u8> {
        let short = split_header(code).and_then(|(header, rest)| {
            let (oldest, _) = self.bodies(instance).find(|&(_, body)| body == rest)?;
            (oldest != arch).then(|| [header, &include(oldest, instance)].concat())
        });
        short.unwrap_or_else(|| code.into())
    }

    pub fn len(&self, arch: Arch) -> usize {
        self.images.get(&arch).map_or(0, BTreeMap::len)
    }

    pub fn get(&self, arch: Arch, instance: &str) -> Option<&Image> {
        self.images.get(&arch)?.get(instance)
    }

    pub fn insert(&mut self, arch: Arch, instance: &str, image: Image) {
        self.changed.insert(image.kernel.clone());
        self.images.entry(arch).or_default().insert(instance.into(), image);
    }

    pub fn retain(&mut self, arch: Arch, keep: impl Fn(&str) -> bool) {
        let gone = self.images.entry(arch).or_default().extract_if(.., |name, _| !keep(name));
        self.changed.extend(gone.map(|(_, image)| image.kernel));
    }

    /// Writes only the files whose contents differ, because git keeps every version of an archive.
    pub fn save(&mut self) -> Result<()> {
        let (changed, mut archives) = (std::mem::take(&mut self.changed), Vec::new());
        for (&arch, images) in &self.images {
            let mut manifest = String::from("instance\tkernel\thash\tregisters\n");
            for (name, Image { kernel, hash, registers, .. }) in images {
                writeln!(manifest, "{name}\t{kernel}\t{hash}\t{registers}")?;
            }
            fs::create_dir_all(self.folder.join(arch.name()))?;
            write_if_different(&self.folder.join(arch.name()).join(MANIFEST), &manifest)?;
            archives.extend(changed.iter().flat_map(|kernel| self.archives(arch, kernel)));
        }
        archives.par_iter().try_for_each(|(path, files)| match files {
            _ if unpack(path)? == *files => Ok(()),
            _ if files.is_empty() => Ok(fs::remove_file(path)?),
            _ => anyhow::Ok(fs::write(path, pack(files)?)?),
        })?;
        write_if_different(&self.folder.join(INDEX), &index(&self.folder)?)
    }

    /// Each archive of a kernel, and what it should hold.
    fn archives(&self, arch: Arch, kernel: &str) -> Vec<(PathBuf, Files)> {
        let own = || self.images[&arch].iter().filter(|(_, image)| image.kernel == kernel);
        let code = own()
            .map(|(name, image)| (file_name(arch, name), self.shortened(arch, name, &image.code)));
        let cubins = targets(arch).iter().enumerate().map(|(nth, &target)| {
            let files = own().filter_map(|(name, image)| {
                Some((format!("{name}.cubin"), image.cubins.get(nth)?.clone()))
            });
            (self.archive(arch, kernel, Some(target)), files.collect())
        });
        cubins.chain([(self.archive(arch, kernel, None), code.collect())]).collect()
    }

    fn archive(&self, arch: Arch, kernel: &str, target: Option<&str>) -> PathBuf {
        let target = target.map_or(String::new(), |target| format!(".{target}"));
        self.folder.join(arch.name()).join(format!("{kernel}{target}.tar.xz"))
    }

    pub fn is_indexed(&self) -> Result<bool> {
        Ok(fs::read_to_string(self.folder.join(INDEX)).ok() == Some(index(&self.folder)?))
    }
}

/// Cargo rebuilds whatever includes a file that was written.
pub fn write_if_different(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).ok().as_deref() != Some(text.as_bytes()) {
        fs::write(path, text)?;
    }
    Ok(())
}

/// Rust for a slice of the architecture, the kernel and the bytes of each archive, and of each
/// manifest.
fn index(images: &Path) -> Result<String> {
    let mut rows = BTreeSet::new();
    for arch in Arch::ALL.iter().map(|arch| arch.name()).filter(|&arch| images.join(arch).exists())
    {
        for file in fs::read_dir(images.join(arch))? {
            let name = file?.file_name().display().to_string();
            if let Some(kernel) =
                name.strip_suffix(".tar.xz").or((name == MANIFEST).then_some(&name))
            {
                let path = format!("{arch}/{name}");
                rows.insert(format!("    ({arch:?}, {kernel:?}, include_bytes!({path:?})),\n"));
            }
        }
    }
    Ok(format!("// Written by tilekit-build.\n&[\n{}]\n", String::from_iter(rows)))
}

/// The same files always give the same bytes: the archive holds no times or owners.
fn pack(files: &Files) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(XzWriter::new(Vec::new(), XzOptions::with_preset(6))?);
    for (name, code) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(code.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, &code[..])?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// An archive that is not there is empty.
fn unpack(path: &Path) -> Result<Files> {
    let mut files = Files::new();
    if !path.exists() {
        return Ok(files);
    }
    let reader = XzReader::new(std::io::BufReader::new(File::open(path)?), false);
    for file in tar::Archive::new(reader).entries()? {
        let (mut file, mut code) = (file?, Vec::new());
        file.read_to_end(&mut code)?;
        files.insert(file.path()?.display().to_string(), code);
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(arch: Arch, body: &str, hash: &str) -> Image {
        let code = format!(".target {arch}\n{END_OF_HEADER}{body}").into();
        let cubins = targets(arch).iter().map(|target| target.as_bytes().into()).collect();
        Image { kernel: "k".into(), hash: hash.into(), registers: 8, code, cubins }
    }

    #[test]
    fn identical_ptx_is_stored_once_and_an_unchanged_archive_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let save = |images: &[(Arch, &str)], hash| {
            let mut store = Store::open(folder.path()).unwrap();
            images
                .iter()
                .for_each(|&(arch, body)| store.insert(arch, "i", image(arch, body, hash)));
            store.save().unwrap();
            Store::open(folder.path()).unwrap()
        };
        let store = save(&[(Arch::Sm75, "ret;"), (Arch::Sm80, "ret;")], "1");
        let archive = store.archive(Arch::Sm80, "k", None);
        assert!(store.get(Arch::Sm80, "i") == Some(&image(Arch::Sm80, "ret;", "1")));
        assert!(unpack(&archive).unwrap()["i.ptx"].ends_with(b"\"../sm_75/i.ptx\"\n"));

        let long_ago = std::time::UNIX_EPOCH;
        File::options().write(true).open(&archive).unwrap().set_modified(long_ago).unwrap();
        save(&[(Arch::Sm80, "ret;")], "2");
        assert_eq!(archive.metadata().unwrap().modified().unwrap(), long_ago);

        let store = save(&[(Arch::Sm75, "exit;")], "3");
        assert!(store.get(Arch::Sm80, "i") == Some(&image(Arch::Sm80, "ret;", "2")));
    }
}
