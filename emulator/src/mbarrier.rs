//! Hopper's `mbarrier`.

use tilekit_kernels::arch::Access;

use super::cluster::{Checked, Cluster};
use super::races::Knowledge;

#[derive(Default)]
pub struct Mbarrier {
    /// Its block of the cluster, and its address there.
    place: (usize, u32),
    /// The arrivals that each phase takes, and those that the running one has had.
    arrivals: u32,
    arrived: u32,
    /// Bytes expected less bytes copied.
    owed: i64,
    parity: u32,
    /// What the arrivals so far knew, and what they knew when it last opened.
    gathered: Knowledge,
    opened: Knowledge,
    /// The threads' copies that it has counted, which the first thread through it may fence.
    pub unfenced: Vec<Access>,
}

impl Cluster {
    pub fn mbarrier_init(&mut self, place: (usize, u32), arrivals: u32) {
        self.mbarriers.push(Mbarrier { place, arrivals, ..Mbarrier::default() });
    }

    /// The number of the mbarrier at a block's address.
    pub fn mbarrier(&self, place @ (block, address): (usize, u32)) -> Checked<usize> {
        let threads = self.lanes.chunks(self.block_threads).nth(block);
        if threads.is_none_or(|threads| threads.iter().all(|lane| lane.has_ended)) {
            return Err(format!("it signals block {block} of its cluster, which is not running"));
        }
        let found = self.mbarriers.iter().position(|mbarrier| mbarrier.place == place);
        found.ok_or_else(|| format!("there is no mbarrier at shared address {address:#x}"))
    }

    pub fn arrive(&mut self, thread: usize, number: usize, expected_bytes: i64) -> Checked {
        let mbarrier = &mut self.mbarriers[number];
        if mbarrier.arrived == mbarrier.arrivals {
            return Err(format!(
                "it is one arrival too many at the mbarrier at {:#x}",
                mbarrier.place.1
            ));
        }
        mbarrier.arrived += 1;
        mbarrier.gathered.learn(&self.order.known[thread]);
        self.owe(number, expected_bytes);
        Ok(())
    }

    pub fn owe(&mut self, number: usize, bytes: i64) {
        let mbarrier = &mut self.mbarriers[number];
        mbarrier.owed += bytes;
        if mbarrier.arrived == mbarrier.arrivals && mbarrier.owed == 0 {
            self.order.open(number, &mut mbarrier.gathered);
            (mbarrier.arrived, mbarrier.parity, mbarrier.opened) =
                (0, mbarrier.parity ^ 1, mbarrier.gathered.clone());
        }
    }

    /// Lets `thread` through, if the phase of that parity has ended.
    pub fn pass(&mut self, thread: usize, number: usize, parity: u32) -> bool {
        let mbarrier = &mut self.mbarriers[number];
        if mbarrier.parity != parity {
            self.lanes[thread].unfenced.append(&mut mbarrier.unfenced);
            self.order.known[thread].learn(&mbarrier.opened);
        }
        mbarrier.parity != parity
    }
}
