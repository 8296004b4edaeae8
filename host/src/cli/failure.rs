//! Errors as the user sees them: one line, and an exit status.

use std::fmt::Display;

use crate::{Error, ErrorKind};

pub type Outcome<T> = Result<T, Failure>;

pub const RESULT_DIFFERS: u8 = 1;
const BAD_INPUT: u8 = 2;
const DEVICE_FAILED: u8 = 3;

#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: String,
}

impl Failure {
    pub fn input(message: impl Display) -> Self {
        Self { status: BAD_INPUT, message: message.to_string() }
    }

    /// Names the file, or the file and line, that it came from.
    pub fn at(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Prints it, and returns the exit status.
    pub fn report(&self) -> u8 {
        eprintln!("error: {}", one_line(&self.message));
        self.status
    }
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
        eprintln!("warning: {}", one_line(&record.args().to_string()));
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
        Self { status, message: error.to_string() }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::input(error)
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
