//! Recorded work, replayed with one call.

use std::fmt;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::backend::{Backend, Handle, PerOperand, Region};
use super::stream::{Target, Watch};
use super::tensor::Buffer;
use crate::base::Result;
use crate::runtime::{Device, Event, Stream};

/// Queues an operation's launches on a stream, given the regions of its tensors.
pub(crate) trait Work:
    Fn(&dyn Backend, Handle, &[Region]) -> Result<()> + Send + Sync
{
}
impl<F: Fn(&dyn Backend, Handle, &[Region]) -> Result<()> + Send + Sync> Work for F {}

#[derive(Default)]
pub(crate) struct Recording {
    operations: Vec<(Box<dyn Work>, PerOperand<Region>)>,
    buffers: Vec<Arc<Buffer>>,
}

impl Recording {
    pub fn add(
        &mut self,
        work: Box<dyn Work>,
        regions: PerOperand<Region>,
        buffers: &[&Arc<Buffer>],
    ) {
        self.operations.push((work, regions));
        self.buffers.extend(buffers.iter().copied().cloned());
    }

    fn replay(&self, backend: &dyn Backend, stream: Handle) -> Result<()> {
        self.operations.iter().try_for_each(|(work, regions)| work(backend, stream, regions))
    }
}

/// Operations that were recorded once, and replay with little work on the host. It keeps their
/// tensors alive.
pub struct Graph {
    backend: Arc<dyn Backend>,
    recording: Recording,
    /// Where its launches report bad indices.
    watches: Vec<Watch>,
    /// The driver's own graph, where there is one.
    handle: Option<Handle>,
}

impl Graph {
    /// Records the operations that `record` runs on the stream that it is given. Nothing runs yet,
    /// and that stream cannot allocate, upload, download or wait.
    pub fn record(device: &Device, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Self> {
        let stream = Stream::recording(device);
        record(&stream)?;
        let watches = stream.watches.take();
        let Target::Graph(recording) = stream.target else { unreachable!("it was made to record") };
        let mut recording = recording.into_inner().unwrap_or_else(PoisonError::into_inner);
        recording.buffers.sort_unstable_by_key(Arc::as_ptr);
        recording.buffers.dedup_by_key(|buffer| Arc::as_ptr(buffer));

        let backend = device.backend.clone();
        let handle = backend.create_graph(&|stream| recording.replay(&*backend, stream))?;
        Ok(Self { backend, recording, watches, handle })
    }

    /// Queues the whole recording.
    pub fn run(&self, stream: &Stream) -> Result<()> {
        self.ordered(stream, |stream| self.launch(stream))
    }

    /// Runs the recording, waits, and gives the time that the device took. The emulator has no
    /// clock.
    pub fn time(&self, stream: &Stream) -> Result<Option<Duration>> {
        self.ordered(stream, |stream| {
            let start = Event::record(&self.backend, stream, true)?;
            self.launch(stream)?;
            Event::record(&self.backend, stream, true)?.elapsed_since(&start)
        })
    }

    fn ordered<T>(&self, stream: &Stream, work: impl FnOnce(Handle) -> Result<T>) -> Result<T> {
        let (handle, queue) = stream.running("run a graph")?;
        stream.owns("graph", &self.backend)?;
        let mut buffers: Vec<_> = self.recording.buffers.iter().collect();
        let outcome = Buffer::use_on((handle, queue), &mut buffers, || work(handle));
        self.watches.iter().for_each(|watch| stream.watches.add(watch));
        outcome
    }

    fn launch(&self, stream: Handle) -> Result<()> {
        match self.handle {
            Some(graph) => self.backend.launch_graph(stream, graph),
            None => self.recording.replay(&*self.backend, stream),
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(graph) = self.handle {
            self.backend.destroy_graph(graph);
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a graph of {} operations", self.recording.operations.len())
    }
}
