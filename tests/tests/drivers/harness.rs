//! Running a program on the double, and reading the calls that it made.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tilekit::{Device, Selector};

use crate::command::{Folder, Ran};

/// A library's name, and the settings that go with it.
pub struct Driver(pub &'static str, [(&'static str, &'static str); 3]);

pub const CUDA: Driver = Driver(
    "libcuda.so.1",
    [("CARDS", "8.0 8.0"), ("VERSION", "12040"), ("TILEKIT_DEVICE", "cuda:1")],
);
pub const HIP: Driver = Driver(
    "libamdhip64.so.7",
    [
        ("CARDS", "gfx1100 gfx90a:sramecc+:xnack-"),
        ("VERSION", "70051831"),
        ("TILEKIT_DEVICE", "hip:1"),
    ],
);
pub const HIP_6: Driver = Driver("libamdhip64.so.6", [HIP.1[0], ("VERSION", "60443484"), HIP.1[2]]);

impl Driver {
    /// An installation whose `lib` has the double under this name alone.
    pub fn prefix(&self) -> PathBuf {
        static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers");
            // The linker removes a library before it writes it, and the parent's tests load them.
            if is_child() {
                return folder;
            }
            for Driver(name, _) in [CUDA, HIP, HIP_6] {
                let libraries = folder.join(name).join("lib");
                std::fs::create_dir_all(&libraries).unwrap();
                let mut rustc = Command::new("rustc");
                rustc.args(["--edition=2024", "--crate-type=cdylib"]);
                rustc.arg(format!("-Clink-arg=-Wl,-soname,{name}"));
                rustc.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/drivers/double.rs"));
                assert!(rustc.arg("-o").arg(libraries.join(name)).status().unwrap().success());
            }
            folder
        });
        FOLDER.join(self.0)
    }

    fn serve(&self, command: &mut Command, settings: &[(&str, &str)]) {
        for name in ["TILEKIT_ARCH", "TILEKIT_POOL", "ROCM_PATH", "HIP_PATH"] {
            command.env_remove(name);
        }
        command.env("LD_LIBRARY_PATH", self.prefix().join("lib"));
        command.envs([("CALLS", "calls"), ("NAME", "Double")]).envs(self.1).envs(settings.to_vec());
    }

    /// The outcome of the `tilekit` command, and the calls that it made.
    pub fn run(&self, arguments: &str, settings: &[(&str, &str)]) -> (Ran, Calls) {
        let folder = Folder::new();
        let ran = folder.run_with(arguments, |command| self.serve(command, settings));
        (ran, Calls::read(&folder.path("calls")))
    }

    /// Runs `work` on the second card, and gives the calls that it made.
    ///
    /// The loader's path is fixed when a program starts, so the calling test is run again in
    /// another process. There, its first call of this function is its last.
    pub fn calls_of(&self, settings: &[(&str, &str)], work: impl FnOnce(Device)) -> Calls {
        if is_child() {
            let selector: Selector = std::env::var("TILEKIT_DEVICE").unwrap().parse().unwrap();
            work(Device::open(selector).unwrap());
            std::process::exit(0);
        }
        let (folder, mut again) = (Folder::new(), Command::new(std::env::current_exe().unwrap()));
        self.serve(&mut again, settings);
        again.args(["--exact", std::thread::current().name().unwrap()]);
        let output = again.current_dir(folder.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        Calls::read(&folder.path("calls"))
    }
}

/// Whether this process is one that [`Driver::calls_of`] started.
fn is_child() -> bool {
    std::env::var_os("CALLS").is_some()
}

/// Within [`Driver::calls_of`], the calls that `work` makes.
pub fn calls_during(work: impl FnOnce()) -> Calls {
    let before = Calls::read("calls".as_ref()).0.len();
    work();
    Calls(Calls::read("calls".as_ref()).0.split_off(before))
}

/// Each is a name, and some of its arguments.
#[derive(Debug)]
pub struct Calls(pub Vec<String>);

impl Calls {
    fn read(log: &Path) -> Self {
        Self(std::fs::read_to_string(log).unwrap_or_default().lines().map(Into::into).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|call| call.split(' ').next())
    }

    /// How many have `part` in their names.
    pub fn count(&self, part: &str) -> usize {
        self.names().filter(|name| name.contains(part) && !name.ends_with('!')).count()
    }

    #[track_caller]
    pub fn has_in_order(&self, expected: &[&str]) {
        let mut rest = self.0.iter();
        for call in expected {
            assert!(rest.any(|made| made == call), "`{call}` is not in its place in {self:#?}");
        }
    }

    /// All that was made has been ended, and the first card is current again.
    #[track_caller]
    pub fn is_tidy(&self) {
        for (make, end) in [
            ("StreamCreate", "StreamDestroy"),
            ("EventCreate", "EventDestroy"),
            ("hipMalloc", "hipFree"),
            ("hipHostMalloc", "hipHostFree"),
            ("cuMemAllocAsync", "cuMemFreeAsync"),
            ("cuCtxPush", "cuCtxPop"),
            ("StreamEndCapture", "GraphDestroy"),
            ("GraphInstantiate", "GraphExecDestroy"),
        ] {
            assert_eq!(self.count(make), self.count(end), "{make} in {self:#?}");
        }
        let ended = self.count("ModuleGetFunction") + self.count("ModuleUnload");
        assert_eq!(self.count("ModuleLoadData"), ended);
        let last = self.0.iter().rfind(|call| call.starts_with("hipSetDevice "));
        assert!(last.is_none_or(|call| call == "hipSetDevice 0"));
    }
}
