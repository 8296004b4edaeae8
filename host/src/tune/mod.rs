//! Choosing instances by measurement.

pub mod bench;
mod contest;

pub use contest::{Contest, Trial};

use crate::base::{Error, Result};
use crate::plan::tuning::{Entry, Tuning};
use crate::runtime::Device;

impl Tuning {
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
            self.insert(device, choice.key, entry);
            contests.push(contest);
        }
        Ok(contests)
    }
}
