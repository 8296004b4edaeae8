//! Hopper's `mbarrier`.

use tilekit_kernels::arch::Access;

use super::cluster::{Checked, Cluster};
use super::races::Knowledge;

#[derive(Default)]
pub struct Gate {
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
    /// The threads' copies that it has counted, which the first thread through it may publish.
    pub unpublished: Vec<Access>,
}

impl Cluster {
    pub fn create_gate(&mut self, place: (usize, u32), arrivals: u32) {
        self.gates.push(Gate { place, arrivals, ..Gate::default() });
    }

    /// The number of the gate at a block's address.
    pub fn gate(&self, place @ (block, address): (usize, u32)) -> Checked<usize> {
        let threads = self.lanes.chunks(self.block_threads).nth(block);
        if threads.is_none_or(|threads| threads.iter().all(|lane| lane.has_ended)) {
            return Err(format!("it signals block {block} of its cluster, which is not running"));
        }
        let found = self.gates.iter().position(|gate| gate.place == place);
        found.ok_or_else(|| format!("there is no gate at shared address {address:#x}"))
    }

    pub fn arrive(&mut self, thread: usize, number: usize, expected_bytes: i64) -> Checked {
        let gate = &mut self.gates[number];
        if gate.arrived == gate.arrivals {
            return Err(format!("it is one arrival too many at the gate at {:#x}", gate.place.1));
        }
        gate.arrived += 1;
        gate.gathered.learn(&self.order.known[thread]);
        self.owe(number, expected_bytes);
        Ok(())
    }

    pub fn owe(&mut self, number: usize, bytes: i64) {
        let gate = &mut self.gates[number];
        gate.owed += bytes;
        if gate.arrived == gate.arrivals && gate.owed == 0 {
            self.order.open(number, &mut gate.gathered);
            (gate.arrived, gate.parity, gate.opened) = (0, gate.parity ^ 1, gate.gathered.clone());
        }
    }

    /// Lets `thread` through, if the phase of that parity has ended.
    pub fn pass(&mut self, thread: usize, number: usize, parity: u32) -> bool {
        let gate = &mut self.gates[number];
        if gate.parity != parity {
            self.lanes[thread].unpublished.append(&mut gate.unpublished);
            self.order.known[thread].learn(&gate.opened);
        }
        gate.parity != parity
    }
}
