//! The short report of `tilekit check`: a row for each operation.

use std::collections::BTreeSet;
use std::fmt;

use super::measure::Measurement;
use super::registry::OPERATIONS;

#[derive(Default)]
pub struct Overview {
    device: String,
    rows: Vec<Row>,
}

#[derive(Default)]
struct Row {
    operation: String,
    passed: usize,
    failed: usize,
    instances: BTreeSet<&'static str>,
}

impl Overview {
    pub fn add(&mut self, case: &str, result: &Measurement) {
        let command = case.split(' ').next().unwrap_or_default();
        let entry = OPERATIONS.iter().find(|entry| (entry.has_subcommand)(command));
        let operation = entry.map_or(command, |entry| entry.name);
        let row = match self.rows.iter().position(|row| row.operation == operation) {
            Some(nth) => &mut self.rows[nth],
            None => self.rows.push_mut(Row { operation: operation.into(), ..Row::default() }),
        };
        let is_ok = result.verdict.as_ref().is_none_or(|verdict| verdict.is_ok());
        *(if is_ok { &mut row.passed } else { &mut row.failed }) += 1;
        row.instances.insert(result.instance.name());
        self.device = result.device.to_string();
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "device: {}", self.device)?;
        let hint = "(a pipe or --json lists each case)";
        write!(f, "{:16}{:>8}{:>8}{:>11}  {hint}", "operation", "passed", "failed", "instances")?;
        self.rows.iter().try_for_each(|Row { operation, passed, failed, instances }| {
            write!(f, "\n{operation:16}{passed:8}{failed:8}{:11}", instances.len())
        })
    }
}
