//! Points in a stream's work.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::base::{Error, Result};
use crate::runtime::Stream;
use crate::runtime::backend::{Backend, Handle};

/// The point that a stream had reached in its queue when [`Stream::record_event`] was called.
///
/// ```
/// let stream = tilekit::Device::auto()?.stream()?;
/// let start = stream.record_event()?;
/// let _zeros = stream.zeros::<f32>([1 << 20])?;
/// if let Some(time) = stream.record_event()?.elapsed_since(&start)? {
///     println!("clearing took {time:?}");
/// }
/// # Ok::<(), tilekit::Error>(())
/// ```
pub struct Event {
    backend: Arc<dyn Backend>,
    handle: Handle,
}

impl Stream {
    /// An event that is complete once all that is queued now has run.
    pub fn record_event(&self) -> Result<Event> {
        Event::record(&self.device.backend, self.running("record an event")?.0, true)
    }

    /// Makes later work wait for `event`. The host does not wait, unless the event is of another
    /// vendor's device.
    ///
    /// Streams that share one of tilekit's own tensors are ordered without this.
    pub fn wait_event(&self, event: &Event) -> Result<()> {
        event.precede(&*self.device.backend, self.running("wait for an event")?.0)
    }
}

impl Event {
    pub(crate) fn record(
        backend: &Arc<dyn Backend>,
        stream: Handle,
        is_timed: bool,
    ) -> Result<Self> {
        let event = Self { backend: backend.clone(), handle: backend.create_event(is_timed)? };
        backend.record_event(event.handle, stream).map(|()| event)
    }

    /// Makes later work on a `stream` of `backend` wait for it.
    pub(crate) fn precede(&self, backend: &dyn Backend, stream: Handle) -> Result<()> {
        match (self.backend.peer(), backend.peer()) {
            (Some((own, _)), Some((other, _))) if own == other => {
                backend.wait_event(stream, self.handle)
            }
            _ => self.synchronize(),
        }
    }

    /// Whether the work before it has run. It does not wait.
    pub fn is_complete(&self) -> Result<bool> {
        self.backend.is_complete(self.handle)
    }

    /// Waits until it is complete.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.synchronize_event(self.handle)
    }

    /// Waits for both events, and gives the device's time from `start` to this one, or zero if
    /// `start` came later. The emulator has no clock.
    pub fn elapsed_since(&self, start: &Self) -> Result<Option<Duration>> {
        if !Arc::ptr_eq(&self.backend, &start.backend) {
            return Err(Error::WrongDevice { what: "earlier event" });
        }
        self.synchronize()?;
        start.synchronize()?;
        self.backend.elapsed(start.handle, self.handle)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.backend.destroy_event(self.handle);
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event on {}", self.backend.name())
    }
}
