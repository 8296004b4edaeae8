//! Prints results, as a table or as JSON.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::failure::{Outcome, RESULT_DIFFERS};
use super::measure::Measurement;
use crate::Device;

/// Prints a line. A reader that has gone away, as `head` does, is no error.
pub fn print(line: impl std::fmt::Display) -> Outcome<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[derive(Default)]
pub struct Reporter {
    json: bool,
    /// The device of the last heading.
    device: String,
    case_width: usize,
    progress: Option<ProgressBar>,
    passed: usize,
    failed: usize,
}

impl Reporter {
    pub fn new(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    /// Sizes the table and the progress bar, which shows only on a terminal, for these cases.
    pub fn expect<'a>(&mut self, cases: impl ExactSizeIterator<Item = &'a str>) {
        self.progress =
            Some(ProgressBar::new(cases.len() as u64).with_finish(ProgressFinish::AndClear));
        self.case_width = cases.map(str::len).max().unwrap_or(0);
    }

    pub fn add(&mut self, case: &str, device: &Device, result: &Measurement) -> Outcome<()> {
        let mismatch = result.verdict.as_ref().and_then(|verdict| verdict.mismatch.as_ref());
        *(if mismatch.is_some() { &mut self.failed } else { &mut self.passed }) += 1;
        let text =
            if self.json { object(case, device, result) } else { self.row(case, device, result) };
        let progress = self.progress.get_or_insert_with(ProgressBar::hidden);
        progress.inc(1);
        progress.suspend(|| {
            print(text)?;
            mismatch.inspect(|mismatch| eprintln!("error: {case}: {mismatch}"));
            Ok(())
        })
    }

    fn row(&mut self, case: &str, device: &Device, result: &Measurement) -> String {
        let width = self.case_width.max(case.len());
        let line = |[case, status, error, time, rate, instance]: [&str; 6]| {
            format!("{case:width$}  {status:9} {error:>9} {time:>9} {rate:>6}  {instance}")
        };
        let mut text = String::new();
        if self.device != device.to_string() {
            self.device = device.to_string();
            let heading = line(["case", "result", "max error", "time, us", "GB/s", "instance"]);
            text = format!("device: {device}\n{heading}\n");
        }
        let (status, error) = match &result.verdict {
            Some(verdict) => (
                if verdict.is_ok() { "ok" } else { "DIFFERS" },
                format!("{:.1e}", verdict.max_error),
            ),
            None => ("unchecked", "-".into()),
        };
        let (time, rate) = result.time.map_or(("-".into(), "-".into()), |time| {
            let seconds = time.as_secs_f64().max(1e-9);
            (format!("{:.1}", seconds * 1e6), format!("{:.0}", result.bytes as f64 / seconds / 1e9))
        });
        text + &line([case, status, &error, &time, &rate, result.instance.name()])
    }

    /// Prints the totals, and returns the exit status.
    pub fn finish(mut self) -> Outcome<u8> {
        self.progress = None;
        if !self.json && self.passed + self.failed > 1 {
            print(format!("{} passed, {} failed", self.passed, self.failed))?;
        }
        Ok(if self.failed > 0 { RESULT_DIFFERS } else { 0 })
    }
}

fn object(case: &str, device: &Device, result: &Measurement) -> String {
    let object = json!({
        "case": case,
        "device": device.to_string(),
        "instance": result.instance.name(),
        "ok": result.verdict.as_ref().is_none_or(|verdict| verdict.is_ok()),
        "max_error": result.verdict.as_ref().map(|verdict| verdict.max_error),
        "time_us": result.time.map(|time| time.as_nanos() as f64 / 1e3),
        "bytes": result.bytes,
        "flops": 0,
        "workspace_bytes": 0,
    });
    object.to_string()
}
