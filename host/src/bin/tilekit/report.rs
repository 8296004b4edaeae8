//! Prints results, as a table or as JSON.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::case_file::Line;
use super::failure::{Failure, Outcome, RESULT_DIFFERS, complain};
use super::measure::Measurement;
use super::overview::Overview;
use tilekit::{Contest, Trial};

/// Prints a line. A reader that has gone away, as `head` does, ends the command, but is no error.
pub fn print(line: impl std::fmt::Display) -> Outcome<()> {
    printed(writeln!(io::stdout(), "{line}"))
}

/// What becomes of a write to standard output.
pub fn printed(outcome: io::Result<()>) -> Outcome<()> {
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::unread(0),
        _ => error.into(),
    })
}

fn progress(cases: u64) -> ProgressBar {
    ProgressBar::new(cases).with_finish(ProgressFinish::AndClear)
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
    /// Whether the table has only the cases that fail.
    is_quiet: bool,
    /// What stands for the rows of the cases that pass.
    overview: Option<Overview>,
    /// Whether the cases go on when nobody reads the report, because they write files.
    outlasts_reader: bool,
    /// For each tuned case, the default's time over the winner's.
    gains: Vec<f64>,
    passed: usize,
    failed: usize,
}

impl Reporter {
    pub fn new(json: bool, summarises: bool) -> Self {
        Self { json, summary: (summarises && !json).then(Vec::new), ..Self::default() }
    }

    /// Sizes the table and the progress bar, which shows only on a terminal, for these cases.
    pub fn expect(&mut self, lines: &[Line]) {
        self.progress = Some(progress(lines.len() as u64));
        self.case_width = lines.iter().map(|line| line.text.len()).max().unwrap_or(0);
    }

    /// For that many cases, of which only failures get a row.
    pub fn quiet(json: bool, cases: u64) -> Self {
        Self { json, is_quiet: !json, progress: Some(progress(cases)), ..Self::default() }
    }

    /// With a row for each operation, and for each case only if it fails.
    pub fn by_operation() -> Self {
        Self { is_quiet: true, overview: Some(Overview::default()), ..Self::default() }
    }

    pub fn outlast_reader(&mut self) {
        self.outlasts_reader = true;
    }

    /// Prints a line. If the reader has gone, the command ends with the status so far.
    pub fn print(&self, line: impl std::fmt::Display) -> Outcome<()> {
        match print(line) {
            Err(failure) if failure.is_unread() && self.outlasts_reader => Ok(()),
            Err(failure) if failure.is_unread() => Err(Failure::unread(self.status())),
            outcome => outcome,
        }
    }

    fn status(&self) -> u8 {
        if self.failed > 0 { RESULT_DIFFERS } else { 0 }
    }

    /// Writes a result's file, and reports it.
    pub fn add(&mut self, case: &str, result: Measurement) -> Outcome<()> {
        result.output.iter().try_for_each(|(file, data)| file.write(data))?;
        self.overview.iter_mut().for_each(|overview| overview.add(case, &result));
        self.summary.iter_mut().for_each(|rows| rows.extend(summary_row(&result)));
        let mismatch = result.verdict.as_ref().and_then(|verdict| verdict.mismatch.as_ref());
        *(if mismatch.is_some() { &mut self.failed } else { &mut self.passed }) += 1;
        self.gains.extend(result.contest.as_ref().and_then(gain));
        let is_shown = !self.is_quiet || mismatch.is_some();
        let text = is_shown
            .then(|| if self.json { object(case, &result) } else { self.row(case, &result) });
        let progress = self.progress.get_or_insert_with(ProgressBar::hidden).clone();
        progress.inc(1);
        progress.suspend(|| {
            let printed = text.map_or(Ok(()), |text| self.print(text));
            mismatch.inspect(|mismatch| complain("error", &format!("{case}: {mismatch}")));
            printed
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
        let [time, rate] = speed(result, result.bytes as f64 / 1e9, 0);
        text += &line([case, status, &error, &time, &rate, result.instance.name()]);
        if let Some(contest) = &result.contest {
            text += &format!(", of {}", contest.trials().len());
            if let Some(gain) = gain(contest).filter(|&gain| gain > 1.0) {
                text += &format!("; {gain:.2}x as fast as {}", contest.untuned().instance);
            }
        }
        text
    }

    /// Prints the totals, and returns the exit status.
    pub fn finish(mut self) -> Outcome<u8> {
        self.progress = None;
        self.overview.iter().try_for_each(|overview| self.print(overview))?;
        if !self.json && self.passed + self.failed > 1 {
            self.print(format!("{} passed, {} failed", self.passed, self.failed))?;
        }
        if let Some(most) = self.gains.iter().copied().reduce(f64::max).filter(|_| !self.json) {
            let logarithms = self.gains.iter().map(|gain| gain.ln());
            let mean = (logarithms.sum::<f64>() / self.gains.len() as f64).exp();
            self.print(format!(
                "tuning gains {mean:.3}x in geometric mean, and {most:.3}x at most"
            ))?;
        }
        if let Some(rows) = self.summary.as_ref().filter(|rows| !rows.is_empty()) {
            let heading =
                ["m", "n", "k", "transpositions", "type", "time, us", "TFLOP/s", "instance"];
            self.print(format!("\n{}\n{}", summary_line(heading), rows.join("\n")))?;
        }
        Ok(self.status())
    }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

fn gain(contest: &Contest) -> Option<f64> {
    Some(contest.untuned().time?.div_duration_f64(contest.winner().time?))
}

/// The time in microseconds, and `amount` for each second to that many `decimals`.
fn speed(result: &Measurement, amount: f64, decimals: usize) -> [String; 2] {
    result.time.map_or(["-".into(), "-".into()], |time| {
        let seconds = time.as_secs_f64().max(1e-9);
        [format!("{:.1}", seconds * 1e6), format!("{:.decimals$}", amount / seconds)]
    })
}

fn summary_row(result: &Measurement) -> Option<String> {
    let (size, flags, dtype) = result.product?;
    let ([m, n, k], [a, b, c, major]) = (size.map(|n| n.to_string()), flags.map(u8::from));
    let flags = format!("tC{c} tA{a} tB{b} colMaj{major}");
    let [time, rate] = speed(result, result.flops as f64 / 1e12, 2);
    Some(summary_line([&m, &n, &k, &flags, dtype.name(), &time, &rate, result.instance.name()]))
}

fn summary_line([m, n, k, flags, dtype, time, rate, instance]: [&str; 8]) -> String {
    format!("{m:>7} {n:>7} {k:>7}  {flags:19}  {dtype:4} {time:>9} {rate:>7}  {instance}")
}

fn object(case: &str, result: &Measurement) -> String {
    let mut object = json!({
        "case": case,
        "device": result.device.to_string(),
        "instance": result.instance.name(),
        "ok": result.verdict.as_ref().is_none_or(|verdict| verdict.is_ok()),
        "max_error": result.verdict.as_ref().map(|verdict| verdict.max_error),
        "time_us": result.time.map(microseconds),
        "bytes": result.bytes,
        "flops": u64::try_from(result.flops).unwrap_or(u64::MAX),
        "workspace_bytes": result.workspace_bytes,
    });
    if let Some(contest) = &result.contest {
        let trial = |one: &Trial| json!({ "instance": one.instance.name(), "time_us": one.time.map(microseconds) });
        object["trials"] = contest.trials().iter().map(trial).collect();
    }
    object.to_string()
}
