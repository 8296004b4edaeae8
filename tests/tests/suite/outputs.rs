//! What `--output` does to a file that is there, and in what order a run writes.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::Command;

use crate::support::command::Folder;

const CASE: &str = "copy --shape 4 --output";

fn fresh() -> Vec<u8> {
    let folder = Folder::new();
    folder.run(&format!("{CASE} new.npy")).passes();
    folder.read("new.npy")
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_links() {
    let folder = Folder::new();
    folder.write("real.npy", "old");
    fs::set_permissions(folder.path("real.npy"), Permissions::from_mode(0o640)).unwrap();
    for (link, target) in [("link.npy", "real.npy"), ("dangling.npy", "absent.npy")] {
        symlink(target, folder.path(link)).unwrap();
        folder.run(&format!("{CASE} {link}")).passes();
        assert!(folder.path(link).is_symlink() && folder.read(target) == fresh());
    }
    assert_eq!(folder.path("real.npy").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(folder.names().len(), 4);
}

#[test]
fn a_read_only_file_is_left_alone() {
    let folder = Folder::new();
    folder.write("kept.npy", "precious");
    fs::set_permissions(folder.path("kept.npy"), Permissions::from_mode(0o444)).unwrap();
    folder.run(&format!("{CASE} kept.npy")).fails(2, "kept.npy: it is read-only");
    assert_eq!(folder.read("kept.npy"), b"precious");
}

#[test]
fn a_fifo_gets_the_bytes_and_stays_a_fifo() {
    let folder = Folder::new();
    let path = folder.path("pipe.npy");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let reader = std::thread::spawn(move || fs::read(path).unwrap());
    folder.run(&format!("{CASE} pipe.npy")).passes();
    assert!(folder.path("pipe.npy").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), fresh());
}

#[test]
fn threads_leave_the_files_that_one_thread_does() {
    let cases = "copy --shape 700x700 --output a.npy
        copy --input ./a.npy --permute 1,0 --output b.npy
        copy --shape 3 --output a.npy
        copy --shape 600x600 --output c.npy
        copy --shape 5 --output c.npy
        copy --shape 600x600
        copy --input absent.npy
        copy --shape 2 --output late.npy
        copy --shape 2 --output b.npy";
    let files = |threads: usize| {
        let folder = Folder::new();
        folder.write("cases.txt", cases);
        let ran = folder.run(&format!("run cases.txt --threads {threads} --repeat 1"));
        assert!(ran.status == 2 && ran.err.contains("cases.txt:7: absent.npy"), "{}", ran.err);
        assert_eq!(folder.names(), ["a.npy", "b.npy", "c.npy", "cases.txt"]);
        folder.names().iter().map(|name| folder.read(name)).collect::<Vec<_>>()
    };
    let alone = files(1);
    assert!(files(2) == alone && files(9) == alone);
}
