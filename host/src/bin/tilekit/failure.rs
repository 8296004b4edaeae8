//! Errors as the user sees them: one line, and an exit status.

use std::fmt::Display;
use std::io::{self, Write};

use tilekit::{Error, ErrorKind};

pub type Outcome<T> = Result<T, Failure>;

pub const RESULT_DIFFERS: u8 = 1;
const BAD_INPUT: u8 = 2;
const DEVICE_FAILED: u8 = 3;

#[derive(Debug)]
pub struct Failure {
    status: u8,
    /// There is none when all that happened is that the reader of the output has gone.
    message: Option<String>,
}

impl Failure {
    pub fn input(message: impl Display) -> Self {
        Self { status: BAD_INPUT, message: Some(message.to_string()) }
    }

    pub fn no_memory(bytes: usize) -> Self {
        Self {
            status: DEVICE_FAILED,
            ..Self::input(format!("the host has no room for {bytes} bytes"))
        }
    }

    /// Ends the command quietly with `status`, because nobody reads its output any more.
    pub fn unread(status: u8) -> Self {
        Self { status, message: None }
    }

    pub fn is_unread(&self) -> bool {
        self.message.is_none()
    }

    /// Names the file, or the file and line, that it came from.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: self.message.map(|message| format!("{place}: {message}")), ..self }
    }

    /// Prints it, and returns the exit status.
    pub fn report(&self) -> u8 {
        self.message.iter().for_each(|message| complain("error", message));
        self.status
    }
}

/// Prints a line on standard error. If that is closed, there is nobody to tell.
pub fn complain(level: &str, message: &str) {
    _ = writeln!(io::stderr(), "{level}: {}", one_line(message));
}

/// `text` with nothing that a terminal would act on.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace(char::is_control, "?")
}

/// Prints the library's warnings.
pub struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        complain("warning", &record.args().to_string());
    }

    fn flush(&self) {}
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Disagreement { .. } => RESULT_DIFFERS,
            _ if error.kind() == ErrorKind::Device => DEVICE_FAILED,
            _ => BAD_INPUT,
        };
        Self { status, message: Some(error.to_string()) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_shortage = error.kind() == io::ErrorKind::OutOfMemory;
        Self { status: if is_shortage { DEVICE_FAILED } else { BAD_INPUT }, ..Self::input(error) }
    }
}

impl From<clap::Error> for Failure {
    /// Keeps the complaint and any tip, and drops the usage.
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        let is_complaint =
            |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
        let parts: Vec<_> = text.split("\n\n").filter(is_complaint).map(str::trim).collect();
        Self::input(parts.join("; ").trim_start_matches("error: "))
    }
}
