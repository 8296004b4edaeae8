//! What the threads of the running cluster share. Most kernels have clusters of one block.

use std::collections::VecDeque;

use tilekit_kernels::arch::{Access, Space, Words};

use super::mbarrier::Mbarrier;
use super::memory::{Memory, Refusal};
use super::races::{Kind, Order};
use super::schedule::Job;
use super::tensor_cores::PendingAcc;
use super::trace::Trace;

/// What a thread did wrong, or else what it asked for.
pub type Checked<T = ()> = Result<T, String>;

/// Asynchronous work, by the shared memory that it reaches.
#[derive(Clone, Default)]
pub struct CommitGroups {
    pub open: Vec<Access>,
    committed: VecDeque<Vec<Access>>,
}

impl CommitGroups {
    pub fn commit(&mut self) {
        self.committed.push_back(std::mem::take(&mut self.open));
    }

    /// Takes all but the newest `pending` batches.
    pub fn end(&mut self, pending: usize) -> Vec<Access> {
        self.committed.drain(..self.committed.len().saturating_sub(pending)).flatten().collect()
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.committed.iter().all(Vec::is_empty)
    }
}

/// What the machine holds for one thread.
#[derive(Clone, Default)]
pub struct Lane {
    /// The operands and results of what its wave does together.
    pub a: Words,
    pub b: Words,
    pub fragments: [[u32; 8]; 2],
    pub acc: [u64; 8],
    /// Its accumulators while `wgmma`s have them. The latest `wgmma`'s is first.
    pub pending_accs: Vec<PendingAcc>,
    /// Whether it has let them start.
    pub is_fenced: bool,
    pub wgmmas: CommitGroups,
    pub copies: CommitGroups,
    pub stores: CommitGroups,
    /// Its writes to shared memory since it last fenced.
    pub unfenced: Vec<Access>,
    pub has_ended: bool,
}

pub struct Cluster {
    /// The position of its first block.
    pub position: [u32; 2],
    pub block_threads: usize,
    pub memory: Memory,
    pub order: Order,
    pub mbarriers: Vec<Mbarrier>,
    pub lanes: Vec<Lane>,
    /// If accesses are recorded. Global memory then reads as zero, and is not touched.
    pub trace: Option<Trace>,
    /// The first epoch of each cluster so far.
    starts: Vec<u64>,
}

pub fn shared(address: u32) -> Access {
    Access { space: Space::Shared, address: address.into(), bytes: 16, wanted: true }
}

impl Cluster {
    pub fn new(job: &Job<'_>) -> Self {
        Self {
            position: [0; 2],
            block_threads: job.threads,
            memory: Memory::new(job.regions, job.element_bytes, job.shared_bytes, job.cluster),
            order: Order::new(job.cluster * job.threads, job.lanes()),
            mbarriers: Vec::new(),
            lanes: vec![Lane::default(); job.cluster * job.threads],
            trace: None,
            starts: Vec::new(),
        }
    }

    pub fn start(&mut self, position: [u32; 2]) {
        self.position = position;
        self.memory.start_cluster();
        self.order.start_cluster();
        self.mbarriers.clear();
        self.lanes.fill(Lane::default());
        self.starts.push(self.order.first);
    }

    pub fn block_of(&self, thread: usize) -> usize {
        thread / self.block_threads
    }

    /// The launch's number for the block of `thread` in the cluster of `epoch`, and its own there.
    pub fn locate(&self, thread: usize, epoch: u64) -> (u64, u32) {
        let cluster = self.starts.partition_point(|&start| start <= epoch) - 1;
        let block = self.block_of(cluster * self.lanes.len() + thread);
        (block as u64, (thread % self.block_threads) as u32)
    }

    /// Calls `work` on the bytes of a wanted access. Shared memory is that of `block`.
    pub fn access_in(
        &mut self,
        block: usize,
        (thread, access, kind): (usize, Access, Kind),
        work: impl FnOnce(&mut [u8]),
    ) -> Checked {
        if !access.wanted {
            return Ok(());
        } else if let Some(trace) = &mut self.trace {
            trace.spend()?;
            if access.space != Space::Shared {
                work(&mut bytemuck::bytes_of_mut(&mut 0u128)[..access.bytes]);
                return Ok(());
            }
        }
        let done = self.memory.check(access, kind, (&self.order, thread, block)).map(work);
        done.map_err(|why| self.describe(access, kind, &why))
    }

    /// Records an access, wanted or not, if there is a trace.
    pub fn note(&mut self, thread: usize, access: Access, kind: Kind, by_tma: bool) {
        if let Some(trace) = &mut self.trace {
            trace.note(thread, access, kind, by_tma);
        }
    }

    pub fn read(&mut self, thread: usize, access: Access) -> Checked<Words> {
        let mut words = [0; 4];
        self.access_in(self.block_of(thread), (thread, access, Kind::Read), |bytes| {
            bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        })?;
        Ok(words)
    }

    pub fn write_in(
        &mut self,
        block: usize,
        thread: usize,
        access: Access,
        words: Words,
    ) -> Checked {
        self.access_in(block, (thread, access, Kind::Write), |bytes| {
            bytes.copy_from_slice(&bytemuck::bytes_of(&words)[..access.bytes]);
        })
    }

    /// Changes the elements of shared memory that an allowed access reached.
    pub fn mark(
        &mut self,
        block: usize,
        access: Access,
        change: impl FnMut(&mut super::memory::Cell),
    ) {
        self.memory.cells(block, access).into_iter().flatten().for_each(change);
    }

    /// Reads shared memory for TMA or `wgmma`, which keeps it until it is [given back](Self::give_back).
    pub fn borrow(&mut self, thread: usize, access: Access) -> Checked<Words> {
        let (words, mut is_unfenced) = (self.read(thread, access)?, false);
        self.mark(self.block_of(thread), access, |cell| {
            cell.borrowers += 1;
            is_unfenced |= cell.is_unfenced;
        });
        if is_unfenced {
            Err(self.describe(access, Kind::Read, &Refusal::Unfenced))
        } else {
            Ok(words)
        }
    }

    /// TMA's reads count as the thread's own, made now.
    pub fn give_back(&mut self, thread: usize, accesses: Vec<Access>) -> Checked {
        accesses.into_iter().try_for_each(|access| {
            self.mark(self.block_of(thread), access, |cell| cell.borrowers -= 1);
            self.read(thread, access).map(drop)
        })
    }

    fn describe(&self, access: Access, kind: Kind, why: &Refusal) -> String {
        let noun = |kind| match kind {
            Kind::Read => "read",
            Kind::Write => "write",
            Kind::Atomic => "atomic update",
        };
        let problem = match *why {
            Refusal::Misaligned => "is misaligned".into(),
            Refusal::OutOfBounds => "is out of bounds".into(),
            Refusal::NoRoom => "cannot be checked in the memory that is left".into(),
            Refusal::ReadOnly => "is to an input".into(),
            Refusal::Unwritten => "finds bytes that nothing wrote".into(),
            Refusal::Unfenced => "is by TMA or wgmma, and finds bytes that were not fenced".into(),
            Refusal::Race(other, stamp) if let Some(thread) = stamp.thread() => {
                let (block, thread) = self.locate(thread, stamp.epoch());
                format!("races with the {} by block {block}, thread {thread}", noun(other))
            }
            Refusal::Race(other, _) | Refusal::Unawaited(other) => {
                format!("comes before the wait for an asynchronous {}", noun(other))
            }
        };
        let advice = match (why, access.space) {
            (Refusal::Misaligned, _) => "; use a narrower vector",
            (Refusal::OutOfBounds, Space::Shared) => "; raise the kernel's `SHARED_BYTES`",
            (Refusal::OutOfBounds, _) => "; give the view the lengths and strides of its tensor",
            (Refusal::ReadOnly, _) => "; launch with that tensor among the outputs",
            (Refusal::Unwritten, _) => "; store to shared memory before loading from it",
            (Refusal::Race(..), Space::Shared) => "; put a barrier between the two",
            (Refusal::Race(..), _) => "; let only one thread touch an element of an output",
            _ => "",
        };
        let space = if access.space == Space::Shared { "shared" } else { "global" };
        let Access { bytes, address, .. } = access;
        format!(
            "its {} of {bytes} bytes at {space} address {address:#x} {problem}{advice}",
            noun(kind)
        )
    }
}
