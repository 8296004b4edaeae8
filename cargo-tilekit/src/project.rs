//! A user's project, which is changed whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use atomic_write_file::AtomicWriteFile;
use toml_edit::{Document, Item};

use crate::copies::{self, CRATES, FLASH_ATTN, Source, VERSIONS};
use crate::manifest::{self, FOLDER};

/// It keeps candle's source out of the user's repository, and shows that the folder is ours.
const IGNORE: &str = "# `cargo tilekit patch-candle` writes this folder.\n*\n";
const CRATES_IO: &str = "registry+https://github.com/rust-lang/crates.io-index";

pub struct Project {
    /// That of the workspace, where cargo reads `[patch]`.
    root: PathBuf,
    /// The manifest as it is, and with none of our lines.
    text: String,
    unpatched: String,
}

/// One of candle's crates in the lock file.
struct Locked {
    name: &'static str,
    version: String,
    /// A path has none.
    source: Option<String>,
}

/// What cargo prints, in the `folder` whose configuration it is to follow.
fn cargo(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    let output = command
        .current_dir(folder)
        .args(arguments)
        .arg("--quiet")
        .output()
        .context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cargo {} failed:\n{}",
        arguments[0],
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = AtomicWriteFile::open(path.canonicalize()?)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

impl Project {
    pub fn find() -> Result<Self> {
        let found =
            cargo(Path::new("."), &["locate-project", "--workspace", "--message-format", "plain"])?;
        let path = Path::new(found.trim_end_matches(['\r', '\n']));
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let root = path.parent().context("a manifest is in a folder")?.to_owned();
        let folder = root.join(FOLDER);
        let is_ours =
            fs::read_to_string(folder.join(".gitignore")).is_ok_and(|text| text == IGNORE);
        ensure!(
            is_ours || !folder.exists(),
            "{} is in the way: this command did not write it",
            folder.display()
        );
        Ok(Self { root, unpatched: manifest::without_patches(&text)?, text })
    }

    pub fn patch(&self, source: &Source) -> Result<String> {
        self.whole_or_not_at_all(|scratch| {
            // Resolving a patched project would need the copies, which a fresh clone lacks.
            let is_patched = self.text != self.unpatched && self.root.join("Cargo.lock").exists();
            if !is_patched {
                self.set_manifest(&self.unpatched)?;
                cargo(&self.root, &["update", "--workspace"])?;
            }
            let locked = self.locked()?;
            ensure!(
                locked.iter().any(|it| it.name == CRATES[0]),
                "this project does not depend on candle-core"
            );
            let names = Vec::from_iter(locked.iter().map(|it| it.name));
            let patched = manifest::with_patches(&self.unpatched, &names)?;
            for Locked { name, version, source } in &locked {
                let is_published = source.as_ref().map_or(is_patched, |source| source == CRATES_IO);
                ensure!(
                    is_published,
                    "{name} comes from {}, and only a release from crates.io can be patched",
                    source.as_deref().unwrap_or("a path")
                );
                ensure!(
                    VERSIONS.contains(&&**version),
                    "{name} {version} is not a version that this command knows. It knows {}",
                    VERSIONS.join(", ")
                );
            }

            let folder = self.root.join(FOLDER);
            let (replaced, copied): (Vec<_>, Vec<_>) =
                locked.iter().partition(|it| it.name == FLASH_ATTN);
            let originals = self.originals(&copied, scratch)?;
            fs::create_dir(&folder)?;
            fs::write(folder.join(".gitignore"), IGNORE)?;
            for (Locked { name, .. }, original) in copied.into_iter().zip(originals) {
                copies::write(name, &original, &folder.join(name), source)?;
            }
            for Locked { name, version, .. } in replaced {
                copies::write_flash_attn(version, &folder.join(name))?;
            }
            self.set_manifest(&patched)?;
            cargo(&self.root, &["update", "--workspace"])?;
            if let Some(Locked { name, version, .. }) =
                self.locked()?.iter().find(|it| it.source.is_some())
            {
                bail!("cargo takes {name} {version} in place of the patched copy");
            }
            Ok(format!("candle {} will run on tilekit: {}", locked[0].version, names.join(", ")))
        })
    }

    pub fn undo(&self) -> Result<String> {
        self.whole_or_not_at_all(|_| {
            if self.text == self.unpatched {
                return Ok("candle is not patched here".into());
            }
            self.set_manifest(&self.unpatched)?;
            let locked = self.locked()?;
            // Cargo moves on to candle's newest release, and is then sent back.
            cargo(&self.root, &["update", "--workspace"])?;
            for Locked { name, version, .. } in locked.into_iter().rev() {
                if self.locked()?.iter().any(|now| now.name == name && now.version != version) {
                    cargo(&self.root, &["update", name, "--precise", &version])?;
                }
            }
            Ok("candle is no longer patched".into())
        })
    }

    /// Runs `change` with the folder of copies out of the way, and gives it a scratch folder. If it fails, the
    /// folder, the manifest and the lock file are put back.
    fn whole_or_not_at_all(&self, change: impl FnOnce(&Path) -> Result<String>) -> Result<String> {
        let (lock_path, folder) = (self.root.join("Cargo.lock"), self.root.join(FOLDER));
        let lock = lock_path.exists().then(|| fs::read(&lock_path)).transpose()?;
        let scratch = tempfile::Builder::new().prefix(FOLDER).tempdir_in(&self.root)?;
        let earlier = scratch.path().join("earlier");
        if folder.exists() {
            fs::rename(&folder, &earlier)?;
        }
        let outcome = change(scratch.path());
        if outcome.is_err() {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            if earlier.exists() {
                fs::rename(&earlier, &folder)?;
            }
            self.set_manifest(&self.text)?;
            match lock {
                Some(lock) => replace(&lock_path, &lock)?,
                None if lock_path.exists() => fs::remove_file(&lock_path)?,
                None => {}
            }
        }
        outcome
    }

    fn set_manifest(&self, text: &str) -> Result<()> {
        let path = self.root.join("Cargo.toml");
        if fs::read(&path)? == text.as_bytes() { Ok(()) } else { replace(&path, text.as_bytes()) }
    }

    fn locked(&self) -> Result<Vec<Locked>> {
        let path = self.root.join("Cargo.lock");
        let text = if path.exists() { fs::read_to_string(path)? } else { String::new() };
        let lock = Document::parse(text).context("cannot read Cargo.lock")?;
        let packages = lock.get("package").and_then(Item::as_array_of_tables).into_iter().flatten();
        Ok(Vec::from_iter(packages.filter_map(|package| {
            let field = |key| package.get(key).and_then(Item::as_str).map(str::to_owned);
            let name = CRATES.into_iter().find(|&name| field("name").as_deref() == Some(name))?;
            Some(Locked { name, version: field("version")?, source: field("source") })
        })))
    }

    /// Where the published crates are in cargo's cache. A project that has only them, and the user's lock file,
    /// finds them whether or not the user's own is patched.
    fn originals(&self, locked: &[&Locked], scratch: &Path) -> Result<Vec<PathBuf>> {
        let dependencies =
            String::from_iter(locked.iter().map(|it| format!("{} = '={}'\n", it.name, it.version)));
        let header =
            "[package]\nname = 'originals'\nedition = '2021'\n[lib]\npath = 'lib.rs'\n[workspace]";
        fs::write(scratch.join("Cargo.toml"), format!("{header}\n[dependencies]\n{dependencies}"))?;
        fs::write(scratch.join("Cargo.lock"), fs::read(self.root.join("Cargo.lock"))?)?;
        let metadata = cargo(
            scratch,
            &["metadata", "--format-version", "1", "--filter-platform", "host-tuple"],
        )?;
        let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
        let folder = |name: &str| {
            let package =
                metadata["packages"].as_array()?.iter().find(|package| package["name"] == name)?;
            Some(Path::new(package["manifest_path"].as_str()?).parent()?.to_owned())
        };
        locked
            .iter()
            .map(|it| folder(it.name).with_context(|| format!("cargo has no {}", it.name)))
            .collect()
    }
}
