//! Choosing instances by measurement.

mod contest;
mod file;
mod key;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

pub use contest::{Contest, Trial};
#[cfg(feature = "cli")]
pub(crate) use file::parse;
pub(crate) use key::Key;

use self::file::{Cards, Entry};
use crate::ops::Ranking;
use crate::{Device, Error, Instance, Result, TensorDesc};

/// What one plan chose from.
pub(crate) struct Choice {
    pub key: String,
    /// The name and the description of each tensor, in the order of a binding.
    pub operands: Vec<Option<(&'static str, TensorDesc)>>,
    pub ranking: Ranking,
    /// Its place among the offers.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "it is for `explain`"))]
    pub chosen: usize,
}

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

    /// Holds a [`Contest`] for each problem that `work` plans on the device that it is given, and
    /// keeps the winners. The one-call forms plan too, so `work` may be a pass of a whole model, on
    /// a stream of that device.
    ///
    /// The contests have tensors of their own, which total four times the card's cache or more.
    pub fn tune<T, E: From<Error>>(
        &mut self,
        device: &Device,
        work: impl FnOnce(&Device) -> Result<T, E>,
    ) -> Result<Vec<Contest>, E> {
        let mut contests: Vec<Contest> = Vec::new();
        for choice in device.watch(work)? {
            if contests.iter().any(|earlier| earlier.problem() == choice.key) {
                continue;
            }
            let contest = Contest::hold(device, &choice)?;
            let entry = Entry {
                instance: contest.winner().instance.name().into(),
                time_us: contest.winner().microseconds(),
                default_time_us: contest.untuned().microseconds(),
            };
            self.cards.entry(card(device)).or_default().insert(choice.key.clone(), entry);
            self.measured.insert((card(device), choice.key));
            contests.push(contest);
        }
        Ok(contests)
    }

    /// What it has for a problem on the card of `device`.
    pub(crate) fn entry(&self, device: &Device, problem: String) -> Option<Tuned<'_>> {
        let winner = &self.cards.get(&card(device))?.get(&problem)?.instance;
        Some(Tuned { tuning: self, problem, winner })
    }
}

/// One entry of a [`Tuning`].
pub(crate) struct Tuned<'a> {
    tuning: &'a Tuning,
    problem: String,
    winner: &'a str,
}

impl Tuned<'_> {
    pub fn names(&self, instance: &Instance) -> bool {
        instance.name().eq_ignore_ascii_case(self.winner)
    }

    /// The place among the offers of the one to take.
    pub fn choose(&self, ranking: &Ranking) -> usize {
        let Self { tuning, problem, winner } = self;
        ranking.rivals().iter().position(|(own, _)| self.names(own)).unwrap_or_else(|| {
            if tuning.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(problem.clone())
            {
                log::warn!(
                    "the tuning has {winner} for `{problem}`, but that is gone or does not apply, \
                     so the plan takes {}",
                    ranking.offers[0].0
                );
            }
            0
        })
    }
}
