//! Running one operation as a step of another.

use super::choice::arrange;
use super::search::{cheapest_launches, is_empty};
use super::{Context, Descs, Launch, Operation, Refusal, Scalars, WORKSPACE};
use crate::base::{Result, TensorDesc};
use crate::runtime::backend::PerOperand;

/// Where a step finds one of its operands: in an operand of the whole plan, or in its workspace.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    desc: &'a TensorDesc,
    operand: usize,
    offset: i64,
}

impl<'a> Place<'a> {
    /// A tensor `desc` whose first element is `offset` bytes past that of an operand, or of the
    /// [`WORKSPACE`]. Its alignment is the one that this address has.
    pub fn new(desc: &'a TensorDesc, operand: usize, offset: i64) -> Self {
        Self { desc, operand, offset }
    }

    fn workspace_bytes(&self) -> usize {
        let end = self.offset + self.desc.span().end * self.desc.dtype().bytes() as i64;
        if self.operand == WORKSPACE { end as usize } else { 0 }
    }
}

impl Context {
    /// The launches of the default plan for `step`, to go among a candidate's own. Any workspace that
    /// the step itself needs starts `workspace_offset` bytes into the whole plan's, a multiple of 16.
    pub fn chain<'a, O: Operation, S: Scalars>(
        &self,
        step: &O,
        operands: impl IntoIterator<Item = impl Into<Option<Place<'a>>>>,
        scalars: O::Scalars,
        workspace_offset: usize,
    ) -> Result<Vec<Launch<S>>, Refusal> {
        self.chain_with(step, operands, move |_| scalars, workspace_offset)
    }

    /// The same, for a step whose `scalars` follow from the whole plan's.
    pub(crate) fn chain_with<'a, O: Operation, S: Scalars>(
        &self,
        step: &O,
        operands: impl IntoIterator<Item = impl Into<Option<Place<'a>>>>,
        scalars: impl Fn(S) -> O::Scalars + Copy + Send + Sync + 'static,
        workspace_offset: usize,
    ) -> Result<Vec<Launch<S>>, Refusal> {
        const INVALID: Refusal = "one of its steps is not valid";
        let mut places: PerOperand<Option<Place<'a>>> =
            operands.into_iter().map(Into::into).collect();
        let descs = places.iter().map(|place| Some(place.as_ref()?.desc));
        let descs = arrange(step.operands(), descs).map_err(|_| INVALID)?;
        let problem = step.validate(Descs(&descs)).map_err(|_| INVALID)?;
        if is_empty(step, &descs) {
            return Ok(Vec::new());
        }
        places.resize(descs.len(), None);
        let held = places.iter().flatten().map(Place::workspace_bytes).max().unwrap_or(0);
        let starts: PerOperand<_> =
            places.iter().map(|place| place.map(|it| (it.operand, it.offset))).collect();

        let relocate = |launch: Launch<O::Scalars>| {
            let own = launch.workspace_bytes;
            let (bytes, starts) =
                (if own > 0 { workspace_offset + own } else { 0 }, starts.clone());
            launch.workspace(bytes).workspace(held).rebound(move |outer| {
                let address =
                    |(operand, offset)| outer.address(operand).wrapping_add_signed(offset);
                let addresses = starts.iter().map(|start| start.map_or(0, address)).collect();
                (addresses, outer.workspace + workspace_offset as u64, scalars(outer.scalars))
            })
        };
        let launches = cheapest_launches::<O>(&problem, step.allowed(), self.card)?;
        Ok(launches.into_iter().map(relocate).collect())
    }
}
