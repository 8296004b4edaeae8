//! A way to run a pass: copies into the workspace, the correlation's launches, and what follows them.

use std::cell::OnceCell;

use super::correlation::{Correlation, OUTPUT};
use super::phase::{Limits, Phase};
use super::repack::Repack;
use super::transposed::Folding;
use crate::ops::epilogue::EpilogueScalars;
use crate::plan::{Context, Launch, Refusal};
use crate::runtime::backend::PerOperand;

/// On an H100 a launch of its own takes about this long, in microseconds.
const LAUNCH: f64 = 2.5;
/// And a copy writes this much in one.
const BYTES_PER_MICROSECOND: f64 = 1.2e6;

type Launches = Vec<Launch<EpilogueScalars>>;

#[derive(Clone)]
pub struct Route {
    /// A tensor that is repacked has its copy's strides here, and keeps its operand's number.
    pub whole: Correlation,
    /// Their copies follow one another from the start of the workspace.
    pub repacks: Vec<Repack>,
    /// What turns the correlation's output into the result, if that is a column matrix.
    pub folding: Option<Box<Folding>>,
    phases: OnceCell<Vec<Phase>>,
}

impl Route {
    pub fn new(whole: Correlation) -> Self {
        Self { whole, repacks: Vec::new(), folding: None, phases: OnceCell::new() }
    }

    /// The workspace that its copies take up. The correlation's launches have the rest.
    fn repacked_bytes(&self) -> usize {
        self.repacks.iter().map(|repack| repack.bytes).sum()
    }

    /// The least workspace that it needs.
    pub fn bytes(&self) -> usize {
        self.repacked_bytes() + self.folding.as_ref().map_or(0, |folding| folding.bytes())
    }

    /// What it costs besides the correlation's first launch.
    pub fn microseconds(&self) -> f64 {
        let launches = self.repacks.len() + self.whole.phase_count().unwrap_or(1) as usize - 1;
        let folding =
            self.folding.as_ref().map_or(0.0, |folding| 2.0 * LAUNCH + folding.microseconds());
        LAUNCH * launches as f64 + self.repacked_bytes() as f64 / BYTES_PER_MICROSECOND + folding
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
            all.into_iter().map(|one| Phase::new(one, limits)).collect()
        })
    }

    pub fn fits_32_bits(&self, limits: Limits) -> bool {
        self.phases(limits).iter().all(|phase| phase.fits_32_bits)
    }

    /// All of its launches, given those of its phases.
    pub fn launches(&self, mut own: Launches, context: &Context) -> Result<Launches, Refusal> {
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
