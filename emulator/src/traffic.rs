//! What a launch asks of memory, by NVIDIA's rules, from a sample of its blocks.
//!
//! A request is one instruction of one wave. The emulator runs a thread at a time, so it takes the
//! lanes' nth accesses of one sort since they last met to be one instruction.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use tilekit_kernels::arch::{Access, SECTOR_BYTES, Space};

use super::cluster::Cluster;
pub use super::races::Kind;
pub use super::trace::Touch;
use super::trace::Trace;
use crate::{Job, Result};

/// After this many accesses no further block is begun, and one that has this many is cut short.
const ENOUGH: usize = 1 << 21;
const BANKS: u64 = 32;
/// What shared memory serves in one pass.
const PASS_BYTES: usize = 4 * BANKS as usize;

/// Requests to shared memory or not, of one kind.
pub type Class = (bool, Kind);

/// The requests of one class. A unit is a sector of global memory, or a pass of shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub requests: u64,
    pub units: u64,
    /// With the same bytes packed, or on different banks.
    pub fewest_units: u64,
}

#[derive(Default)]
pub struct Traffic {
    pub counts: BTreeMap<Class, Count>,
    /// The whole blocks that were traced. If there are none, it is the start of one.
    pub blocks: u64,
    pub uses_tma: bool,
    /// Those of the first cluster.
    pub first: Vec<Touch>,
}

impl Traffic {
    /// No memory is touched, so the addresses in the arguments may be any.
    ///
    /// # Safety
    /// The job's `args` suit its `body`.
    pub unsafe fn of(job: &Job<'_>) -> Result<Self> {
        let (mut traffic, mut spent) = (Self::default(), 0);
        let cluster = RefCell::new(Cluster::new(job));
        for number in scattered(job.clusters()) {
            cluster.borrow_mut().trace = Some(Trace::new(job.cluster * job.threads, ENOUGH));
            // SAFETY: by the caller.
            let outcome = unsafe { job.run_some(&cluster, number..number + 1) };
            let Trace { touches, left, .. } = cluster.borrow_mut().trace.take().expect("it is set");
            let is_whole = left > 0;
            if is_whole {
                outcome?;
                traffic.blocks += job.cluster as u64;
            }
            if is_whole || number == 0 {
                traffic.add(&touches, job.lanes(), is_whole);
            }
            if number == 0 {
                traffic.first = touches;
            }
            spent += ENOUGH - left + job.threads;
            if spent >= ENOUGH {
                break;
            }
        }
        Ok(traffic)
    }

    fn add(&mut self, touches: &[Touch], lanes: usize, is_whole: bool) {
        self.uses_tma |= touches.iter().any(|touch| touch.by_tma);
        // The wave that was stopped has made only part of its last requests.
        let cut =
            touches.last().filter(|_| !is_whole).map(|last| (last.thread / lanes, last.meetings));
        let (mut made, mut requests) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for &Touch { thread, meetings, access, kind, by_tma } in touches {
            let sort = (meetings, (access.space == Space::Shared, kind), access.bytes);
            if by_tma || cut == Some((thread / lanes, meetings)) {
                continue;
            }
            let nth: &mut u32 = made.entry((thread, sort)).or_default();
            *nth += 1;
            if access.wanted {
                requests
                    .entry((thread / lanes, sort, *nth))
                    .or_default()
                    .push((thread % lanes, access));
            }
        }
        for ((_, (_, class, _), _), request) in requests {
            let [units, fewest] = if class.0 { passes(&request) } else { sectors(&request) };
            let count = self.counts.entry(class).or_default();
            count.requests += 1;
            count.units += units as u64;
            count.fewest_units += fewest as u64;
        }
    }
}

/// Each of `0..count` once, from 0, so that any first few are spread evenly.
fn scattered(count: u64) -> impl Iterator<Item = u64> {
    let common_divisor = |mut a: u64, mut b: u64| {
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    let golden = (count as f64 * 0.618) as u64;
    let step = (golden..count).find(|&step| common_divisor(count, step) == 1).unwrap_or(1);
    std::iter::successors(Some(0), move |last| Some((last + step) % count.max(1)))
        .take(count as usize)
}

fn distinct(values: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// Those that a request touches, and the fewest that could hold its bytes.
fn sectors(request: &[(usize, Access)]) -> [usize; 2] {
    let addresses = distinct(request.iter().map(|(_, access)| access.address));
    let touched = distinct(addresses.iter().map(|address| address / SECTOR_BYTES as u64));
    [touched.len(), (addresses.len() * request[0].1.bytes).div_ceil(SECTOR_BYTES)]
}

/// Those that a request takes, and those it would with no bank conflict.
///
/// Neighbouring lanes go together until they fill a pass. Twice as many do if they come in pairs
/// that share an address, the lanes of each pair being all 1 apart or all 2 apart.
fn passes(request: &[(usize, Access)]) -> [usize; 2] {
    let bytes = request[0].1.bytes.max(4);
    let is_paired = |apart: usize| {
        let agree = |a: &(usize, Access), b: &(usize, Access)| {
            a.0 ^ apart != b.0 || a.1.address == b.1.address
        };
        request.iter().all(|a| request.iter().all(|b| agree(a, b)))
    };
    let together =
        PASS_BYTES / bytes * if bytes > 4 && (is_paired(1) || is_paired(2)) { 2 } else { 1 };
    let groups = distinct(request.iter().map(|(lane, _)| (lane / together) as u64));
    let deepest = |&group: &u64| {
        let own = request.iter().filter(|(lane, _)| (lane / together) as u64 == group);
        let mut depths = [0; BANKS as usize];
        // Accesses are aligned, so those that meet at all meet in their first words.
        for word in distinct(own.map(|(_, access)| access.address / 4)) {
            depths[(word % BANKS) as usize] += 1;
        }
        depths.into_iter().max().unwrap_or(0)
    };
    [groups.iter().map(deepest).sum(), groups.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warp(bytes: usize, address: fn(u64) -> u64) -> Vec<(usize, Access)> {
        let access =
            |lane| Access { space: Space::Shared, address: address(lane), bytes, wanted: true };
        (0..32).map(|lane| (lane as usize, access(lane))).collect()
    }

    #[test]
    fn sectors_follow_stride_and_alignment() {
        assert_eq!(sectors(&warp(4, |lane| 4 * lane)), [4, 4]);
        assert_eq!(sectors(&warp(4, |lane| 4 * lane + 4)), [5, 4]);
        assert_eq!(sectors(&warp(4, |lane| 32 * lane)), [32, 4]);
        assert_eq!(sectors(&warp(16, |_| 64)), [1, 1]);
    }

    #[test]
    fn passes_follow_banks_and_broadcasts() {
        assert_eq!(passes(&warp(4, |lane| 4 * lane)), [1, 1]);
        assert_eq!(passes(&warp(1, |lane| lane)), [1, 1]);
        assert_eq!(passes(&warp(4, |lane| 8 * lane)), [2, 1]);
        assert_eq!(passes(&warp(4, |lane| 128 * lane)), [32, 1]);
        assert_eq!(passes(&warp(4, |lane| 132 * lane)), [1, 1]);
        assert_eq!(passes(&warp(16, |lane| 16 * lane)), [4, 4]);
        assert_eq!(passes(&warp(16, |lane| 32 * lane)), [8, 4]);
        assert_eq!(passes(&warp(16, |lane| 16 * (lane / 2))), [2, 2]);
    }

    #[test]
    fn a_sample_in_the_end_has_every_block_once() {
        for count in 0..50 {
            assert_eq!(distinct(scattered(count)), Vec::from_iter(0..count));
        }
    }
}
