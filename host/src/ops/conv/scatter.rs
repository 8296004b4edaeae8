//! The route on which TMA scatters each phase of a stride to its own pixels of the result.

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::pipeline::SUBTILE_ROWS;

use super::correlation::{Axis, Correlation, OUTPUT, coalesced};
use super::phase::Phase;
use super::repack::Repack;
use super::route::{Launches, MOST_OVERLAPPING, Route};
use crate::ops::epilogue::{EpilogueScalars, Placement};
use crate::plan::{Binding, Context, Refusal};

/// The operand that stands for the copies. An epilogue takes the workspace itself to hold partial sums.
const COPIES: usize = 5;

/// A phase's pixels of the result. An epilogue can read only evenly spaced rows, so for beta it reads a
/// copy of them.
#[derive(Clone)]
pub struct Scatter {
    /// `[n, z, y, x, channel]`, in the result.
    axes: [Axis; 5],
    copy: Repack,
    /// Where that is in the workspace.
    start: usize,
}

impl Scatter {
    /// Gives `phase` the output of a copy that is `start` bytes into the workspace, unless its rows are
    /// packed already.
    pub fn new(phase: &mut Correlation, start: usize) -> Option<Self> {
        let ([n, z, y, x], mut route) = (phase.rows, Route::new(*phase));
        let axes = [n, z, y, x, phase.channels];
        let mut packed = axes;
        route.pack(OUTPUT, &mut packed, 0)?;
        let (copy, [rows @ .., channels]) = (route.repacks.pop()?, packed);
        (phase.rows, phase.channels) = (rows, channels);
        let placement = Placement::in_workspace(start, copy.home.element_bytes);
        phase.tensors[OUTPUT] = Some(Placement { operand: COPIES, ..placement });
        Some(Self { axes, copy, start })
    }

    /// Where its copy ends in the workspace.
    pub fn end(&self) -> usize {
        self.start + self.copy.bytes
    }

    /// Its map in im2col mode, with the number of the result's operand.
    pub fn map(&self) -> (TensorMap, usize) {
        let ([n, z, y, x, channels], home) = (self.axes, self.copy.home);
        let bytes = |axis: Axis| axis.strides[OUTPUT] as usize * home.element_bytes;
        let map = TensorMap {
            address: home.start as u64,
            lengths: [channels, x, y, z, n].map(|axis| axis.length as u64),
            strides: [x, y, z, n].map(|axis| bytes(axis).max(WIDEST_ACCESS) as u64),
            box_rows: SUBTILE_ROWS as u32,
            element_bytes: home.element_bytes as u32,
            spatial_axes: 3,
            steps: [1; 3],
            ..TensorMap::default()
        };
        (map, home.operand)
    }
}

impl Route {
    /// The launches of its `phases`, after those that make their copies if the epilogue reads them.
    /// Nothing may come between launches that overlap.
    pub(super) fn with_copies(
        phases: &[Phase],
        own: Launches,
        context: &Context,
    ) -> Result<Launches, Refusal> {
        let mut all = Vec::new();
        for Scatter { copy, start, .. } in phases.iter().flat_map(|phase| &phase.scatter) {
            let filling = copy.fill(*start, context)?.into_iter();
            all.extend(filling.map(|launch| launch.only_if(EpilogueScalars::reads_output)));
        }
        let with_operand = |outer: &Binding<'_, _>| {
            let addresses = outer.addresses[..COPIES].iter().copied().chain([outer.workspace]);
            (addresses.collect(), outer.workspace, outer.scalars)
        };
        all.extend(own.into_iter().map(|launch| launch.rebound(with_operand)));
        Ok(all)
    }

    /// With its phases scattered, if the result is channels-last and their rows are not evenly spaced.
    pub fn scattering(&self) -> Option<Self> {
        let all = &self.whole;
        let few = 2..=MOST_OVERLAPPING;
        let vector = WIDEST_ACCESS / all.dtype.bytes();
        let applies = all.phase_count().is_some_and(|count| few.contains(&count))
            && all.groups.length == 1
            && all.fits_32_bits()
            && all.vectorises(OUTPUT, &[all.channels], &all.rows, vector)
            && all.rows.iter().all(|axis| axis.strides[OUTPUT] >= 0)
            && all.rows.iter().all(|axis| axis.strides[OUTPUT + 1..] == [0; 2])
            && all.phases().iter().any(|phase| coalesced::<1>(&phase.rows, &[OUTPUT]).is_none());
        applies.then(|| Self { scatters: true, ..self.clone() })
    }
}
