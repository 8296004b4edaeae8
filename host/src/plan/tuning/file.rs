//! Tuning files.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::atomic_write;

const FORMAT: u64 = 1;
const MOST_BYTES: usize = 16 << 20;

/// Why a file cannot be used.
pub type Outcome<T> = Result<T, Box<dyn Error>>;

/// For each card, the entry of each problem.
pub type Cards = BTreeMap<String, BTreeMap<String, Entry>>;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub instance: String,
    /// These are for the reader. Plans do not use them.
    pub time_us: Option<f64>,
    pub default_time_us: Option<f64>,
}

/// A field that is not known would be lost in writing, so it is refused.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    format: u64,
    cards: Cards,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Header {
    format: u64,
}

pub fn parse(text: &str) -> Outcome<Cards> {
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| format!("it is damaged, or is no tuning file: {error}");
    match serde_json::from_str::<Header>(text).map_err(damaged)?.format {
        FORMAT => Ok(serde_json::from_str::<Contents>(text).map_err(damaged)?.cards),
        other => Err(format!("it has format {other}, and this release reads {FORMAT}").into()),
    }
}

fn check_size(text: &str) -> Outcome<()> {
    let refusal = || format!("a tuning file has at most {MOST_BYTES} bytes").into();
    if text.len() > MOST_BYTES { Err(refusal()) } else { Ok(()) }
}

pub fn read(path: &Path) -> Outcome<Cards> {
    let text = io::read_to_string(File::open(path)?.take(MOST_BYTES as u64 + 1))?;
    check_size(&text)?;
    parse(&text)
}

/// Reads the file if there is one, and writes back what `change` makes of it. Processes take turns.
pub fn update(path: &Path, change: impl FnOnce(&mut Cards)) -> Outcome<()> {
    // A link is followed, so that all its names share one lock and it stays a link.
    let path = &atomic_write::target(path)?;
    // The file itself is replaced, so it cannot hold the lock.
    let lock = File::options().create(true).append(true).open(path.with_added_extension("lock"))?;
    lock.lock()?;
    let mut cards = if path.try_exists()? { read(path)? } else { Cards::new() };
    change(&mut cards);
    let text = serde_json::to_string_pretty(&Contents { format: FORMAT, cards })? + "\n";
    check_size(&text)?;
    Ok(atomic_write::replace(path, &[text.as_bytes()])?)
}
