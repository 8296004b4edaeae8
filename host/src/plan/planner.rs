//! What a device's plans depend on, besides the card.

use std::any::Any;
use std::sync::{Arc, OnceLock, mpsc};

use super::cache::Cache;
use super::choice::Choice;
use super::tuning::Tuning;
use crate::base::Result;
use crate::runtime::{Device, Kernels};

#[derive(Default)]
pub(crate) struct Planner {
    pub cache: Cache,
    pub tuning: Option<Arc<Tuning>>,
    /// Where each plan reports its choice.
    pub watcher: Option<mpsc::Sender<Choice>>,
    pub added: Vec<&'static Kernels>,
}

impl Device {
    pub(crate) fn planner(&self) -> &Planner {
        let attachment = self.attachment.get_or_init(|| Box::new(Planner::default()));
        attachment.downcast_ref().expect("nothing else is attached to a device")
    }

    /// The same device, with a changed planner and so an empty cache.
    fn with_planner(&self, change: impl FnOnce(&mut Planner)) -> Self {
        let Planner { tuning, watcher, added, .. } = self.planner();
        let (tuning, watcher, added) = (tuning.clone(), watcher.clone(), added.clone());
        let (mut planner, mut device) =
            (Planner { cache: Cache::default(), tuning, watcher, added }, self.clone());
        change(&mut planner);
        device.attachment =
            Arc::new(OnceLock::<Box<dyn Any + Send + Sync>>::from(Box::new(planner) as Box<_>));
        device
    }

    /// The same device, whose plans also choose from the tilings that `kernels` adds to the kernels
    /// of their operations.
    #[must_use]
    pub fn with_kernels(&self, kernels: &'static Kernels) -> Self {
        self.with_planner(|planner| planner.added.push(kernels))
    }

    /// The same device, whose plans take the winners that `tuning` now has for this card.
    #[must_use]
    pub fn with_tuning(&self, tuning: &Tuning) -> Self {
        self.with_planner(|planner| planner.tuning = Some(tuning.clone().into()))
    }

    /// The choice of each plan that `work` makes on the device that it is given.
    pub(crate) fn watch<T, E>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<Vec<Choice>, E> {
        let (watcher, choices) = mpsc::channel();
        work(&self.with_planner(|planner| planner.watcher = Some(watcher)))?;
        Ok(choices.try_iter().collect())
    }
}
