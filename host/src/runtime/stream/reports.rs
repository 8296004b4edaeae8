//! Bad indices, which kernels find and a stream's next wait reports.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tilekit_kernels::grid::index_list::Report;

use crate::base::{Error, Result};
use crate::runtime::backend::Backend;
use crate::runtime::{Device, Stream};

/// Streams whose tags are this far apart share a slot. If both have a bad index at once, one is lost.
const SLOTS: usize = 1024;

/// The fields of a [`Report`].
type Slot = [AtomicI64; 4];

/// A device's reports. They are in pinned memory, so that a wait reads them with no copy.
pub(crate) struct Board {
    backend: Arc<dyn Backend>,
    address: usize,
    /// The names that the operations' numbers stand for.
    operations: Mutex<Vec<&'static str>>,
}

/// Where one stream's launches report.
#[derive(Clone)]
pub(crate) struct Watch {
    board: Arc<Board>,
    tag: i64,
}

/// What a stream has to look at when it next waits.
pub(crate) struct Watches {
    tag: i64,
    all: Mutex<Vec<Watch>>,
}

impl Device {
    pub(crate) fn board(&self) -> Result<&Arc<Board>> {
        if let Some(board) = self.board.get() {
            return Ok(board);
        }
        let address =
            self.backend.allocate_pinned(SLOTS * size_of::<Slot>())?.as_ptr().expose_provenance();
        let board = Arc::new(Board {
            backend: self.backend.clone(),
            address,
            operations: Mutex::default(),
        });
        Ok(self.board.get_or_init(|| board))
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        let start = NonNull::new(self.address as *mut u8).expect("it was allocated");
        self.backend.free_pinned(start, SLOTS * size_of::<Slot>());
    }
}

impl Watch {
    /// The memory of its slot.
    pub fn span(&self) -> Range<u64> {
        let start = self.board.address + self.tag as usize % SLOTS * size_of::<Slot>();
        start as u64..(start + size_of::<Slot>()) as u64
    }

    /// For a launch of the named operation.
    pub fn report(&self, operation: &'static str) -> Report {
        let mut names = self.board.operations.lock().unwrap_or_else(PoisonError::into_inner);
        let number = names.iter().position(|&name| name == operation).unwrap_or_else(|| {
            names.push(operation);
            names.len() - 1
        });
        Report { address: self.span().start, tag: self.tag, operation: number as i64 }
    }

    /// Fails if there is a report, which it takes.
    fn check(&self) -> Result<()> {
        // SAFETY: the slot is in the board's memory, which started as zeros.
        let [tag, fields @ ..] = unsafe { &*(self.span().start as *const Slot) };
        let [index, length, number] = fields.each_ref().map(|field| field.load(Ordering::Relaxed));
        if tag.compare_exchange(self.tag, 0, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            return Ok(());
        }
        let names = self.board.operations.lock().unwrap_or_else(PoisonError::into_inner);
        Err(Error::BadIndex { operation: names[number as usize], index, length: length as usize })
    }
}

impl Default for Watches {
    fn default() -> Self {
        static NEXT: AtomicI64 = AtomicI64::new(1);
        Self { tag: NEXT.fetch_add(1, Ordering::Relaxed), all: Mutex::default() }
    }
}

impl Watches {
    pub fn add(&self, watch: &Watch) {
        let mut all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        if all.iter().all(|known| known.tag != watch.tag) {
            all.push(watch.clone());
        }
    }

    pub fn take(&self) -> Vec<Watch> {
        std::mem::take(&mut self.all.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Stream {
    /// Where its own launches report.
    pub(crate) fn watch(&self) -> Result<Watch> {
        Ok(Watch { board: self.device.board()?.clone(), tag: self.watches.tag })
    }

    /// Calls `wait`, and then fails if the work that was queued before has reported.
    pub(crate) fn reporting(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let watches = self.watches.take();
        wait()?;
        // Every report is taken, and the first is given.
        watches.iter().map(Watch::check).fold(Ok(()), Result::and)
    }
}
