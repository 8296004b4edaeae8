//! Running the command in a folder of its own.

use std::fs;
use std::process::{Command, Stdio};

use ndarray_npy::WriteNpyExt;
use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// `TILEKIT_BINARY` names the command when the tests run away from where they were built.
fn binary() -> std::ffi::OsString {
    std::env::var_os("TILEKIT_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tilekit-under-test").into())
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn save(&self, name: &str, array: &impl WriteNpyExt) {
        array.write_npy(fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.run_with(arguments, |_| {})
    }

    pub fn run_with(&self, arguments: &str, adjust: impl FnOnce(&mut Command)) -> Ran {
        let mut command = self.command(arguments);
        adjust(&mut command);
        command.into()
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.within(Command::new(binary()), arguments)
    }

    /// With that much address space, and a minute of the processor's time.
    #[cfg(unix)]
    pub fn capped(&self, bytes: u64, arguments: &str) -> Command {
        let (mut shell, limits) =
            (Command::new("sh"), format!("ulimit -t 60 && ulimit -v {}", bytes >> 10));
        shell.arg("-c").arg(format!(r#"{limits} && exec "$0" "$@""#)).arg(binary());
        // Each thread takes address space for its stack and its heap.
        shell.env("RAYON_NUM_THREADS", "2");
        self.within(shell, arguments)
    }

    fn within(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self, name: &str) -> fs::File {
        fs::File::open(self.path(name)).unwrap()
    }
}

impl From<Command> for Ran {
    fn from(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap_or_else(|| panic!("{output:?}"));
        Self { status, out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn passes(self) -> String {
        assert_eq!((self.status, self.err.as_str()), (0, ""), "{}", self.out);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Vec<Value> {
        self.passes().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One line on standard error, with `text` in it, and nothing on standard output.
    #[track_caller]
    pub fn fails(self, status: i32, text: &str) {
        assert!(self.err.contains(text), "`{}` does not say `{text}`", self.err);
        assert_eq!(
            (self.status, self.err.lines().count(), self.out.as_str()),
            (status, 1, ""),
            "{}",
            self.err
        );
    }
}

/// What `tilekit explain` says of a case.
pub fn explain(case: &str) -> Value {
    Folder::new().run(&format!("explain {case} --json")).json().remove(0)
}
