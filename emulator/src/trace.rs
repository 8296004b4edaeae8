//! A record of a cluster's accesses.

use tilekit_kernels::arch::Access;

use super::cluster::Checked;
use super::races::Kind;

#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Touch {
    /// Its number in the cluster.
    pub thread: usize,
    /// How often the thread had met its wave before.
    pub meetings: u32,
    pub access: Access,
    pub kind: Kind,
    /// Whether TMA made it for the thread.
    pub by_tma: bool,
}

pub struct Trace {
    pub touches: Vec<Touch>,
    meetings: Vec<u32>,
    /// The accesses that may yet be made.
    pub left: usize,
}

impl Trace {
    pub fn new(threads: usize, limit: usize) -> Self {
        Self { touches: Vec::new(), meetings: vec![0; threads], left: limit }
    }

    pub fn note(&mut self, thread: usize, access: Access, kind: Kind, by_tma: bool) {
        self.left -= usize::from(!access.wanted && self.left > 0);
        if self.left > 0 {
            let meetings = self.meetings[thread];
            self.touches.push(Touch { thread, meetings, access, kind, by_tma });
        }
    }

    pub fn meet(&mut self, thread: usize) {
        self.meetings[thread] += 1;
    }

    /// Counts a wanted access, and stops the cluster at the limit.
    pub fn spend(&mut self) -> Checked {
        self.left = self.left.checked_sub(1).ok_or("the trace is full")?;
        Ok(())
    }
}
