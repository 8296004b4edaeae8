//! A way to run a pass: copies into the workspace, the correlation's launches, and what follows them.

use std::cell::OnceCell;

use tilekit_kernels::grid::gemm::persistent::Overlap;

use super::correlation::{Correlation, OUTPUT};
use super::phase::{Limits, Phase};
use super::repack::Repack;
use super::scatter::Scatter;
use super::transposed::Folding;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::product::CACHE_LINE;
use crate::plan::{Context, Launch, Refusal};
use crate::runtime::backend::PerOperand;

/// On an H100 a launch of its own takes about this long, in microseconds.
pub const LAUNCH: f64 = 2.5;
/// Or this long, if it overlaps the one before.
pub const OVERLAPPING_LAUNCH: f64 = 1.0;
/// The most phases whose launches overlap.
pub const MOST_OVERLAPPING: i64 = 8;
/// A copy writes this much in a microsecond.
const BYTES_PER_MICROSECOND: f64 = 1.2e6;

/// An epilogue takes about as long as this much K.
const EPILOGUE_K: i64 = 128;

pub type Launches = Vec<Launch<EpilogueScalars>>;

#[derive(Clone)]
pub struct Route {
    /// A tensor that is repacked has its copy's strides here, and keeps its operand's number.
    pub whole: Correlation,
    /// Their copies follow one another from the start of the workspace.
    pub repacks: Vec<Repack>,
    /// What turns the correlation's output into the result, if that is a column matrix.
    pub folding: Option<Box<Folding>>,
    /// Whether each phase has a [`Scatter`].
    pub scatters: bool,
    pub(super) phases: OnceCell<Vec<Phase>>,
}

impl Route {
    pub fn new(whole: Correlation) -> Self {
        Self { whole, repacks: Vec::new(), folding: None, scatters: false, phases: OnceCell::new() }
    }

    /// The workspace that its copies take up. The correlation's launches have the rest.
    fn repacked_bytes(&self) -> usize {
        self.repacks.iter().map(|repack| repack.bytes).sum()
    }

    /// The least workspace that it needs.
    pub fn bytes(&self) -> usize {
        let result = self.whole.size().len() as usize * self.whole.dtype.bytes();
        let scattered =
            if self.scatters { result + MOST_OVERLAPPING as usize * CACHE_LINE } else { 0 };
        self.repacked_bytes()
            + scattered
            + self.folding.as_ref().map_or(0, |folding| folding.bytes())
    }

    /// What it costs besides the correlation's first launch, if the others overlap that.
    pub fn microseconds(&self) -> f64 {
        let phases = OVERLAPPING_LAUNCH * (self.whole.phase_count().unwrap_or(1) - 1) as f64;
        let folding =
            self.folding.as_ref().map_or(0.0, |folding| 2.0 * LAUNCH + folding.microseconds());
        let copying = self.repacked_bytes() as f64 / BYTES_PER_MICROSECOND;
        LAUNCH * self.repacks.len() as f64 + copying + phases + folding
    }

    /// The correlation, with a launch for each phase of its stride, and in pieces if that lets it have
    /// 32-bit offsets.
    pub fn phases(&self, limits: Limits) -> &[Phase] {
        self.phases.get_or_init(|| {
            let mut all = self.whole.phases();
            if !self.whole.fits_32_bits() {
                let pieces: Option<Vec<_>> = all.iter().map(Correlation::pieces).collect();
                all = pieces.map_or(all, |pieces| pieces.concat());
            }
            let has_spare = all.len() == 1 && self.folding.is_none();
            let spare =
                if has_spare { limits.workspace_bytes.saturating_sub(self.bytes()) } else { 0 };
            let limits = Limits { workspace_bytes: spare, ..limits };
            let work =
                |one: &Correlation| one.size().len() as f64 * (one.size().k + EPILOGUE_K) as f64;
            let overlaps =
                self.whole.fits_32_bits() && (2..=MOST_OVERLAPPING).contains(&(all.len() as i64));
            if overlaps {
                // The short work tiles of the last ones then fill the gaps that the first leave.
                all.sort_by_key(|one| -one.size().k);
            }
            let (total, mut end): (f64, _) = (all.iter().map(work).sum(), 0);
            let phase = |(nth, mut one): (usize, Correlation)| {
                let scatter = self.scatters.then(|| Scatter::new(&mut one, end)).flatten();
                end = scatter.as_ref().map_or(end, Scatter::end);
                let overlap = match nth {
                    _ if !overlaps => (Overlap::None, 1.0),
                    0 => (Overlap::First, work(&one) / total),
                    _ => (Overlap::Later, work(&one) / total),
                };
                Phase::new(one, limits, overlap, scatter)
            };
            all.into_iter().enumerate().map(phase).collect()
        })
    }

    pub fn fits_32_bits(&self, limits: Limits) -> bool {
        self.phases(limits).iter().all(|phase| phase.fits_32_bits)
    }

    /// All of its launches, given those of its phases.
    pub fn launches(&self, mut own: Launches, context: &Context) -> Result<Launches, Refusal> {
        if let Some(phases) = self.phases.get().filter(|_| self.scatters) {
            own = Self::with_copies(phases, own, context)?;
        }
        if let Some(folding) = &self.folding {
            own.extend(folding.launches(context)?);
        }
        if self.repacks.is_empty() {
            return Ok(own);
        }
        let (mut before, mut after, mut moved) = (Vec::new(), Vec::new(), PerOperand::new());
        let mut start = 0;
        for repack in &self.repacks {
            let filling = repack.fill(start, context)?.into_iter();
            if repack.tensor == OUTPUT {
                before.extend(filling.map(|one| one.only_if(EpilogueScalars::reads_output)));
                after = repack.empty(start, context)?;
            } else {
                before.extend(filling);
            }
            moved.push((repack.home.operand, start as u64));
            start += repack.bytes;
        }
        let redirect = |launch: Launch<EpilogueScalars>| {
            let (own, moved) = (launch.workspace_bytes, moved.clone());
            let bytes = if own > 0 { start + own } else { 0 };
            launch.workspace(bytes).rebound(move |outer| {
                let mut addresses = PerOperand::from(outer.addresses);
                moved.iter().for_each(|&(operand, at)| addresses[operand] = outer.workspace + at);
                (addresses, outer.workspace + start as u64, outer.scalars)
            })
        };
        Ok(before.into_iter().chain(own.into_iter().map(redirect)).chain(after).collect())
    }
}
