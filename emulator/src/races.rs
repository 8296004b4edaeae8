//! Finds accesses that nothing orders.
//!
//! Clusters run one after another, and nothing orders two of them. Within one, each wave and each
//! mbarrier has an *epoch*, which ends when its lanes meet or its phase ends. Each thread knows of some
//! epochs that they have ended, and passes that on at barriers and mbarriers. An access follows another
//! if it is by the same thread, or its thread knows that the other's epoch has ended.
//!
//! So a thread that arrives at an mbarrier vouches only for what it did before its wave last met.

use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(hidden)]
pub enum Kind {
    Read,
    Write,
    Atomic,
}

/// An epoch, above the number of a thread of the cluster or of an mbarrier. 0 is nobody.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

/// The numbers of mbarriers start here.
const MBARRIERS: usize = 1 << 12;

impl Stamp {
    fn new(epoch: u64, number: usize) -> Self {
        Self(epoch * 2 * MBARRIERS as u64 + number as u64)
    }

    pub fn epoch(self) -> u64 {
        self.0 / (2 * MBARRIERS as u64)
    }

    fn number(self) -> usize {
        self.0 as usize % (2 * MBARRIERS)
    }

    /// Whose it is, unless it is TMA's.
    pub fn thread(self) -> Option<usize> {
        Some(self.number()).filter(|&number| number < MBARRIERS)
    }
}

/// For each wave and then each mbarrier, the first epoch that is not known to have ended.
#[derive(Clone, Default)]
pub struct Knowledge(Rc<Vec<u64>>);

impl Knowledge {
    pub fn learn(&mut self, other: &Self) {
        if !Rc::ptr_eq(&self.0, &other.0) {
            other.0.iter().enumerate().for_each(|(slot, &epoch)| self.raise(slot, epoch));
        }
    }

    fn get(&self, slot: usize) -> u64 {
        self.0.get(slot).copied().unwrap_or(0)
    }

    fn raise(&mut self, slot: usize, epoch: u64) {
        if self.get(slot) < epoch {
            let all = Rc::make_mut(&mut self.0);
            all.resize(all.len().max(slot + 1), 0);
            all[slot] = epoch;
        }
    }
}

/// What each thread of the running cluster knows.
pub struct Order {
    lanes_log2: u32,
    waves: usize,
    /// The newest epoch, and the cluster's first.
    latest: u64,
    pub first: u64,
    /// The running epoch of each wave and mbarrier, where it is past the first.
    epochs: Knowledge,
    pub known: Vec<Knowledge>,
}

impl Order {
    pub fn new(threads: usize, lanes: usize) -> Self {
        let (lanes_log2, waves) = (lanes.ilog2(), threads.div_ceil(lanes));
        let (epochs, known) = (Knowledge::default(), vec![Knowledge::default(); threads]);
        Self { lanes_log2, waves, latest: 0, first: 0, epochs, known }
    }

    pub fn start_cluster(&mut self) {
        self.latest += 1;
        (self.first, self.epochs) = (self.latest, Knowledge::default());
        self.known.fill(Knowledge::default());
    }

    /// Whole waves meet at a barrier.
    pub fn meet(&mut self, threads: impl Iterator<Item = usize> + Clone) {
        let (mut common, mut last) = (Knowledge::default(), None::<usize>);
        for thread in threads.clone() {
            if last.is_none_or(|last| !Rc::ptr_eq(&self.known[last].0, &self.known[thread].0)) {
                common.learn(&self.known[thread]);
            }
            if last.is_none_or(|last| self.slot(last) != self.slot(thread)) {
                self.end_epoch(self.slot(thread), &mut common);
            }
            last = Some(thread);
        }
        threads.for_each(|thread| self.known[thread] = common.clone());
    }

    /// Ends an mbarrier's epoch, and adds that to `knowledge`.
    pub fn open(&mut self, mbarrier: usize, knowledge: &mut Knowledge) {
        self.end_epoch(self.waves + mbarrier, knowledge);
    }

    /// For a write that is done when an mbarrier opens.
    pub fn stamp_of_mbarrier(&self, mbarrier: usize) -> Stamp {
        self.stamp(MBARRIERS + mbarrier)
    }

    pub fn stamp(&self, number: usize) -> Stamp {
        Stamp::new(self.epochs.get(self.slot(number)).max(self.first), number)
    }

    /// Whether nothing puts `earlier` before what `thread` does now.
    fn races(&self, earlier: Stamp, thread: usize) -> bool {
        let (epoch, number) = (earlier.epoch(), earlier.number());
        epoch < self.first
            || (number != thread && epoch >= self.known[thread].get(self.slot(number)))
    }

    fn slot(&self, number: usize) -> usize {
        number
            .checked_sub(MBARRIERS)
            .map_or(number >> self.lanes_log2, |mbarrier| self.waves + mbarrier)
    }

    fn end_epoch(&mut self, slot: usize, knowledge: &mut Knowledge) {
        self.latest += 1;
        self.epochs.raise(slot, self.latest);
        knowledge.raise(slot, self.latest);
    }
}

/// Who has touched one element.
#[derive(Clone, Copy, Default)]
pub struct History {
    pub writer: Stamp,
    /// Two of each are enough between barriers, for any later thread differs from one of them.
    readers: [Stamp; 2],
    adders: [Stamp; 2],
}

impl History {
    /// Records an access, or returns the earlier one that it races with.
    #[inline]
    pub fn touch(&mut self, kind: Kind, order: &Order, thread: usize) -> Result<(), (Kind, Stamp)> {
        let races = |stamp: Stamp| stamp.0 != 0 && order.races(stamp, thread);
        let check = |earlier: Kind, stamps: [Stamp; 2]| match stamps {
            _ if earlier == kind => Ok(()),
            [stamp, _] | [_, stamp] if races(stamp) => Err((earlier, stamp)),
            _ => Ok(()),
        };
        if races(self.writer) {
            return Err((Kind::Write, self.writer));
        }
        check(Kind::Read, self.readers)?;
        check(Kind::Atomic, self.adders)?;
        let now = order.stamp(thread);
        let note = |stamps: &mut [Stamp; 2]| stamps[usize::from(races(stamps[0]))] = now;
        match kind {
            Kind::Write => self.writer = now,
            Kind::Read => note(&mut self.readers),
            Kind::Atomic => note(&mut self.adders),
        }
        Ok(())
    }
}
