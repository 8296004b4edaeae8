//! Memory that checks each access before allowing it.

use std::ops::Range;

use tilekit_kernels::arch::{Access, Space};

use super::races::{History, Kind, Order, Stamp};
use crate::Region;

/// Histories are kept only for the pages that a launch touches.
const PAGE: usize = 1024;

/// Why an access is refused.
pub enum Refusal {
    Misaligned,
    OutOfBounds,
    ReadOnly,
    Unwritten,
    Race(Kind, Stamp),
    /// Something asynchronous that reads or writes there has not been awaited.
    Unawaited(Kind),
    Unfenced,
    /// The host has no memory left for the histories.
    NoRoom,
}

struct Tracked {
    region: Region,
    pages: Vec<Option<Box<[History]>>>,
}

impl Tracked {
    /// That of an element, unless the host has no room for it.
    #[inline]
    fn history(&mut self, element: usize) -> Option<&mut History> {
        let number = element / PAGE;
        if number >= self.pages.len() {
            self.pages.try_reserve(number + 1 - self.pages.len()).ok()?;
            self.pages.resize(number + 1, None);
        }
        let page = &mut self.pages[number];
        if page.is_none() {
            let mut fresh = Vec::new();
            fresh.try_reserve_exact(PAGE).ok()?;
            fresh.resize(PAGE, History::default());
            *page = Some(fresh.into());
        }
        Some(&mut page.as_mut()?[element % PAGE])
    }
}

/// One element of shared memory.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub history: History,
    /// The products and outgoing boxes that are reading it.
    pub borrowers: u16,
    /// Whether a thread's asynchronous copy is writing it.
    pub is_arriving: bool,
    /// Whether a thread wrote it and has not fenced it.
    pub is_unfenced: bool,
}

pub struct Memory {
    /// The writable ones first, so that where spans interleave, an element has one history.
    regions: Vec<Tracked>,
    /// No access is smaller than 2 to this power, so bytes are tracked that many together.
    element_log2: u32,
    /// The bytes and the elements of each block of the cluster.
    shared: Vec<(Vec<u8>, Vec<Cell>)>,
    /// The bytes that all the histories would take, once the host has refused some.
    pub shortage: Option<usize>,
}

impl Memory {
    pub fn new(
        regions: &[Region],
        element_bytes: usize,
        shared_bytes: usize,
        blocks: usize,
    ) -> Self {
        let tracked = |region: &Region| Tracked { region: region.clone(), pages: Vec::new() };
        let mut regions: Vec<_> = regions.iter().map(tracked).collect();
        regions.sort_by_key(|one| !one.region.writable);
        let shared = (vec![0; shared_bytes], vec![Cell::default(); shared_bytes / element_bytes]);
        Self {
            regions,
            element_log2: element_bytes.ilog2(),
            shared: vec![shared; blocks],
            shortage: None,
        }
    }

    pub fn start_cluster(&mut self) {
        self.shared.iter_mut().for_each(|(_, cells)| cells.fill(Cell::default()));
    }

    /// The elements of a block's shared memory that `access` reaches.
    pub fn cells(&mut self, block: usize, access: Access) -> Result<&mut [Cell], Refusal> {
        let first = access.address as usize >> self.element_log2;
        let cells =
            self.shared[block].1.get_mut(first..first + (access.bytes >> self.element_log2));
        cells.ok_or(Refusal::OutOfBounds)
    }

    /// The bytes of `access` by `thread`, if it is allowed. Shared memory is that of `block`.
    pub fn check(
        &mut self,
        access: Access,
        kind: Kind,
        (order, thread, block): (&Order, usize, usize),
    ) -> Result<&mut [u8], Refusal> {
        let Access { space, address, bytes, .. } = access;
        let end = address.checked_add(bytes as u64).ok_or(Refusal::OutOfBounds)?;
        if !address.is_multiple_of(bytes as u64) || bytes >> self.element_log2 == 0 {
            return Err(Refusal::Misaligned);
        }
        let touch = |history: &mut History| {
            history.touch(kind, order, thread).map_err(|(kind, stamp)| Refusal::Race(kind, stamp))
        };

        if space == Space::Shared {
            for cell in self.cells(block, access)? {
                match kind {
                    _ if cell.is_arriving => return Err(Refusal::Unawaited(Kind::Write)),
                    Kind::Write if cell.borrowers > 0 => {
                        return Err(Refusal::Unawaited(Kind::Read));
                    }
                    Kind::Write => cell.is_unfenced = true,
                    _ if cell.history.writer == Stamp::default() => return Err(Refusal::Unwritten),
                    _ => {}
                }
                touch(&mut cell.history)?;
            }
            return Ok(&mut self.shared[block].0[address as usize..end as usize]);
        }

        let holds = |span: &Range<u64>| span.start <= address && end <= span.end;
        let tracked = self.regions.iter_mut().find(|one| holds(&one.region.span));
        let tracked = tracked.ok_or(Refusal::OutOfBounds)?;
        if tracked.region.writable {
            let Range { start, end } = tracked.region.span;
            let first = (address - start) as usize >> self.element_log2;
            for element in first..first + (bytes >> self.element_log2) {
                let Some(history) = tracked.history(element) else {
                    // Reporting this takes a little memory too.
                    tracked.pages = Vec::new();
                    let elements = (end - start) as usize >> self.element_log2;
                    self.shortage = Some(elements.saturating_mul(size_of::<History>()));
                    return Err(Refusal::NoRoom);
                };
                touch(history)?;
            }
        } else if kind != Kind::Read {
            return Err(Refusal::ReadOnly);
        }
        // SAFETY: the bytes lie in an operand, which the launch has to itself.
        Ok(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) })
    }
}
