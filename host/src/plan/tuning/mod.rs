//! The winners of earlier measurements, which plans take in place of their own estimates.

mod file;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};

use self::file::Cards;
pub(crate) use self::file::Entry;
use super::Scalars;
use super::search::Ranking;
use crate::base::{Error, Result};
use crate::runtime::{Device, Instance};

/// The fastest instance for each of some problems, on each of some cards.
///
/// ```
/// use tilekit::{DType, Device, Gemm, TensorDesc, Tuning};
///
/// let (device, matrix) = (Device::auto()?, TensorDesc::new(DType::F32, [24, 24])?);
/// let plan = |device: &Device| Gemm::new().plan(device, &matrix, &matrix, &matrix);
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("tuning.json");
///
/// let mut tuning = Tuning::new();
/// let contests = tuning.tune(&device, plan)?;
/// tuning.save(&path)?;
///
/// let tuned = device.with_tuning(&Tuning::open(&path)?);
/// assert_eq!(plan(&tuned)?.instance().name(), contests[0].winner().instance.name());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    cards: Cards,
    /// The card and the problem of each entry that was measured, and not read from a file.
    measured: BTreeSet<(String, String)>,
    /// The problems whose entries have had their warning.
    warned: Arc<Mutex<HashSet<String>>>,
}

fn card(device: &Device) -> String {
    format!("{}, {}", device.name(), device.arch())
}

fn at<T>(path: &Path, outcome: file::Outcome<T>) -> Result<T> {
    outcome.map_err(|error| Error::TuningFile { path: path.into(), problem: error.to_string() })
}

impl Tuning {
    /// With no entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file that [`save`](Self::save) or `tilekit tune` wrote, in this or an earlier release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { cards: at(path, file::read(path))?, ..Self::default() })
    }

    /// Adds its entries to the file at `path`, which need not exist. Only those that it has measured
    /// itself replace the file's own.
    ///
    /// The file changes all at once, and processes that save together lose nothing. A damaged file
    /// is an error, and stays as it is.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let merge = |stored: &mut Cards| {
            for (card, entries) in &self.cards {
                let stored = stored.entry(card.clone()).or_default();
                for (problem, entry) in entries {
                    let is_newer = self.measured.contains(&(card.clone(), problem.clone()));
                    if is_newer || !stored.contains_key(problem) {
                        stored.insert(problem.clone(), entry.clone());
                    }
                }
            }
        };
        at(path.as_ref(), file::update(path.as_ref(), merge))
    }

    /// Keeps what has been measured for a problem on the card of `device`.
    pub(crate) fn insert(&mut self, device: &Device, problem: String, entry: Entry) {
        self.cards.entry(card(device)).or_default().insert(problem.clone(), entry);
        self.measured.insert((card(device), problem));
    }

    /// What it has for a problem on the card of `device`.
    pub(crate) fn entry<'a>(&'a self, device: &Device, problem: &'a str) -> Option<Tuned<'a>> {
        let winner = &self.cards.get(&card(device))?.get(problem)?.instance;
        Some(Tuned { tuning: self, problem, winner })
    }
}

/// The text of a file, for a program that has one built in.
impl FromStr for Tuning {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self { cards: at("the tuning".as_ref(), file::parse(text))?, ..Self::default() })
    }
}

/// One entry of a [`Tuning`].
pub(crate) struct Tuned<'a> {
    tuning: &'a Tuning,
    problem: &'a str,
    winner: &'a str,
}

impl Tuned<'_> {
    pub fn names(&self, instance: &Instance) -> bool {
        instance.name().eq_ignore_ascii_case(self.winner)
    }

    /// The place among the candidates of the one to take.
    pub fn choose(&self, ranking: &Ranking<impl Scalars>) -> usize {
        let Self { tuning, problem, winner } = *self;
        ranking.interchangeable().iter().position(|one| self.names(one.instance)).unwrap_or_else(|| {
            if tuning.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(problem.into())
            {
                log::warn!(
                    "the tuning has {winner} for `{problem}`, but that is gone or does not apply, \
                     so the plan takes {}",
                    ranking.candidates[0].instance
                );
            }
            0
        })
    }
}
