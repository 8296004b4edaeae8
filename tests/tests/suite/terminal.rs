//! The command as a person meets it: on a terminal, in a pipe, and through its help.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::command::Folder;

#[test]
fn on_a_terminal_the_check_is_a_row_for_each_operation() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut child =
        Folder::new().command("").stdout(terminal.slave).current_dir("/").spawn().unwrap();
    // Reading fails once the other end is closed.
    let screen = BufReader::new(std::fs::File::from(terminal.master)).lines();
    let lines: Vec<_> = screen.map_while(Result::ok).collect();
    assert!(child.wait().unwrap().success());
    assert!(lines.len() < 24 && lines.iter().all(|line| line.len() <= 100), "{lines:#?}");
    for operation in ["col2im", "im2col", "copy", "gemm", "conv"] {
        assert!(lines.iter().any(|line| line.starts_with(operation)), "{lines:#?}");
    }
    assert!(lines.last().unwrap().ends_with(" passed, 0 failed"));
}

#[test]
fn a_closed_pipe_ends_the_command_quietly_but_loses_no_file() {
    let folder = Folder::new();
    folder.write("plain.txt", "copy --shape 3\n".repeat(1000));
    folder.write("bad.txt", "copy --shap 3");
    folder.write("files.txt", "copy --shape 3\ncopy --shape 3 --output out.npy");
    for (arguments, status) in [
        ("soak --list --cases 100000000", 0),
        ("run plain.txt --threads 2", 0),
        ("run bad.txt", 2),
        ("run files.txt", 0),
        ("tilings", 0),
        ("--help", 0),
    ] {
        let closed = std::io::pipe().unwrap().1;
        let mut command = folder.capped(1_000_000_000, &format!("{arguments} --device emulator"));
        command.stderr(closed.try_clone().unwrap()).stdout(closed);
        assert_eq!(command.status().unwrap().code(), Some(status), "{arguments}");
    }
    assert!(folder.path("out.npy").exists());
}

#[test]
fn a_case_that_is_too_large_for_the_emulator_says_so() {
    let folder = Folder::new();
    let mut command =
        folder.capped(1_000_000_000, "gemm --size 4096 --dtype bf16 --device emulator");
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stderr.take().unwrap()).lines().next();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(first.unwrap().unwrap().starts_with("warning: this case is sized for a GPU"));
}

#[test]
fn each_commands_help_is_wrapped_and_has_only_its_own_options() {
    for (command, listed, left_out) in [
        ("", "--device", "--bias"),
        ("devices", "--json", "--dtype"),
        ("tilings", "--arch", "--seed"),
        ("copy", "--permute", "--relu"),
        ("gemm", "--relu", "--layout"),
        ("conv", "--layout", "--columns"),
        ("soak", "--seed", "--output"),
        ("explain gemm", "--precision", "--repeat"),
    ] {
        let help = Folder::new().run(&format!("{command} --help")).passes();
        assert!(help.contains(listed) && !help.contains(left_out), "{help}");
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
    }
}
