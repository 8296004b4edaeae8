//! Prints results, as a table or as JSON.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::failure::{Outcome, RESULT_DIFFERS};
use super::measure::Measurement;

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
    /// The rows of the closing table of products, if there is to be one.
    summary: Option<Vec<String>>,
    passed: usize,
    failed: usize,
}

impl Reporter {
    pub fn new(json: bool, summarises: bool) -> Self {
        Self { json, summary: (summarises && !json).then(Vec::new), ..Self::default() }
    }

    /// Sizes the table and the progress bar, which shows only on a terminal, for these cases.
    pub fn expect<'a>(&mut self, cases: impl ExactSizeIterator<Item = &'a str>) {
        self.progress =
            Some(ProgressBar::new(cases.len() as u64).with_finish(ProgressFinish::AndClear));
        self.case_width = cases.map(str::len).max().unwrap_or(0);
    }

    pub fn add(&mut self, case: &str, result: Measurement) -> Outcome<()> {
        self.summary.iter_mut().for_each(|rows| rows.extend(summary_row(&result)));
        let mismatch = result.verdict.as_ref().and_then(|verdict| verdict.mismatch.as_ref());
        *(if mismatch.is_some() { &mut self.failed } else { &mut self.passed }) += 1;
        let text = if self.json { object(case, &result) } else { self.row(case, &result) };
        let progress = self.progress.get_or_insert_with(ProgressBar::hidden);
        progress.inc(1);
        progress.suspend(|| {
            print(text)?;
            mismatch.inspect(|mismatch| eprintln!("error: {case}: {mismatch}"));
            Ok(())
        })
    }

    fn row(&mut self, case: &str, result: &Measurement) -> String {
        let (width, device) = (self.case_width.max(case.len()), &result.device);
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
        let [time, rate] = timing(result, result.bytes as f64 / 1e9, 0);
        text + &line([case, status, &error, &time, &rate, result.instance.name()])
    }

    /// Prints the totals, and returns the exit status.
    pub fn finish(mut self) -> Outcome<u8> {
        self.progress = None;
        if !self.json && self.passed + self.failed > 1 {
            print(format!("{} passed, {} failed", self.passed, self.failed))?;
        }
        if let Some(rows) = self.summary.filter(|rows| !rows.is_empty()) {
            let heading =
                ["m", "n", "k", "transpositions", "type", "time, us", "TFLOP/s", "instance"];
            print(format!("\n{}\n{}", summary_line(heading), rows.join("\n")))?;
        }
        Ok(if self.failed > 0 { RESULT_DIFFERS } else { 0 })
    }
}

/// The time in microseconds, and `amount` for each second to that many `decimals`.
fn timing(result: &Measurement, amount: f64, decimals: usize) -> [String; 2] {
    result.time.map_or(["-".into(), "-".into()], |time| {
        let seconds = time.as_secs_f64().max(1e-9);
        [format!("{:.1}", seconds * 1e6), format!("{:.decimals$}", amount / seconds)]
    })
}

fn summary_row(result: &Measurement) -> Option<String> {
    let (size, flags, dtype) = result.product?;
    let ([m, n, k], [a, b, c, major]) = (size.map(|n| n.to_string()), flags.map(u8::from));
    let flags = format!("tC{c} tA{a} tB{b} colMaj{major}");
    let [time, rate] = timing(result, result.flops as f64 / 1e12, 2);
    Some(summary_line([&m, &n, &k, &flags, dtype.name(), &time, &rate, result.instance.name()]))
}

fn summary_line([m, n, k, flags, dtype, time, rate, instance]: [&str; 8]) -> String {
    format!("{m:>7} {n:>7} {k:>7}  {flags:19}  {dtype:4} {time:>9} {rate:>7}  {instance}")
}

fn object(case: &str, result: &Measurement) -> String {
    let object = json!({
        "case": case,
        "device": result.device.to_string(),
        "instance": result.instance.name(),
        "ok": result.verdict.as_ref().is_none_or(|verdict| verdict.is_ok()),
        "max_error": result.verdict.as_ref().map(|verdict| verdict.max_error),
        "time_us": result.time.map(|time| time.as_nanos() as f64 / 1e3),
        "bytes": result.bytes,
        "flops": u64::try_from(result.flops).unwrap_or(u64::MAX),
        "workspace_bytes": result.workspace_bytes,
    });
    object.to_string()
}
