//! Finds the tools that the build needs. It installs nothing.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Names a prefix, such as a conda environment, to look in after the Rust sysroot.
const PREFIX: &str = "TILEKIT_TOOLS";

pub struct Tools {
    /// The folders that programs are looked for in, in order.
    folders: Vec<PathBuf>,
    /// The source of `core`.
    pub library: PathBuf,
    /// The versions of rustc and LLVM.
    pub versions: String,
}

impl Tools {
    pub fn find() -> Result<Self> {
        let rustc =
            |args: &[&str]| run(Command::new("rustc").args(args)).map(|s| s.trim().to_owned());
        let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?);
        let host = rustc(&["--print", "host-tuple"])?;
        let prefix = env::var_os(PREFIX).map(std::path::absolute).transpose()?;

        let mut folders = vec![sysroot.join("lib/rustlib").join(host).join("bin")];
        folders.extend(prefix.iter().map(|prefix| prefix.join("bin")));
        let library = (std::iter::once(&sysroot).chain(&prefix))
            .map(|root| root.join("lib/rustlib/src/rust/library"))
            .find(|library| library.is_dir())
            .with_context(|| missing("the source of `core`"))?;

        let mut tools = Self { folders, library, versions: rustc(&["--version"])? };
        let banner = run(tools.command("opt")?.arg("--version"))?;
        let version = banner.split("LLVM version ").nth(1).context("opt gives no version")?;
        // rustup's build adds a suffix to the same version.
        let number = version.split(|c: char| !c.is_ascii_digit() && c != '.').next();
        let number = number.unwrap_or(version);
        let (major, own) = (number.split('.').next().unwrap_or(number), rustc(&["-vV"])?);
        ensure!(
            own.contains(&format!("LLVM version: {major}.")),
            "{} does not write the IR of LLVM {number}, whose tools were found",
            tools.versions
        );
        tools.versions += &format!(" LLVM {number}");
        Ok(tools)
    }

    pub fn command(&self, program: &str) -> Result<Command> {
        let file = Path::new(program).with_extension(env::consts::EXE_EXTENSION);
        let found =
            self.folders.iter().map(|folder| folder.join(&file)).find(|path| path.is_file());
        let mut command = found.map(Command::new).with_context(|| missing(program))?;
        // Thousands of these run briefly, and spend less on page faults with a heap in large steps.
        command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864");
        Ok(command)
    }
}

fn missing(what: &str) -> String {
    format!(
        "{what} is neither in the Rust sysroot nor under ${PREFIX}. Install it with\n  \
         micromamba create -p DIR -c conda-forge {}\nand set {PREFIX}=DIR",
        Vec::from_iter(include_str!("../tools.txt").lines()).join(" ")
    )
}

/// Runs `command`, and returns all that it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed:\n{text}");
    Ok(text)
}
