//! Memory that checks each access before allowing it.

use tilekit_kernels::arch::{Access, Space};

use super::races::{Clock, History, Kind, Turn};
use crate::backend::Operand;

/// Histories are kept only for the pages that a launch touches.
const PAGE: usize = 1024;

/// Why an access is refused.
pub enum Refusal {
    Misaligned,
    OutOfBounds,
    ReadOnly,
    Unwritten,
    Race(Kind, Turn),
}

struct Region {
    operand: Operand,
    pages: Vec<Option<Box<[History; PAGE]>>>,
}

pub struct Memory {
    /// The writable ones first, so that where spans interleave, a byte has one history.
    regions: Vec<Region>,
    shared: Vec<u8>,
    shared_history: Vec<History>,
}

impl Memory {
    pub fn new(operands: &[Operand], shared_bytes: usize) -> Self {
        let region = |operand: &Operand| {
            let bytes = (operand.span.end - operand.span.start) as usize;
            Region { operand: operand.clone(), pages: vec![None; bytes.div_ceil(PAGE)] }
        };
        let mut regions: Vec<_> = operands.iter().map(region).collect();
        regions.sort_by_key(|region| !region.operand.writable);
        let shared_history = vec![History::default(); shared_bytes];
        Self { regions, shared: vec![0; shared_bytes], shared_history }
    }

    pub fn start_block(&mut self) {
        self.shared_history.fill(History::default());
    }

    /// A pointer to the bytes of `access`, if it is allowed.
    pub fn check(&mut self, access: Access, kind: Kind, clock: &Clock) -> Result<*mut u8, Refusal> {
        let Access { space, address, bytes, .. } = access;
        let end = address.checked_add(bytes as u64).ok_or(Refusal::OutOfBounds)?;
        if !address.is_multiple_of(bytes as u64) {
            return Err(Refusal::Misaligned);
        }
        let touch = |history: &mut History| {
            history.touch(kind, clock).map_err(|(kind, turn)| Refusal::Race(kind, turn))
        };

        if space == Space::Shared {
            let range = address as usize..end as usize;
            for history in self.shared_history.get_mut(range.clone()).ok_or(Refusal::OutOfBounds)? {
                if kind != Kind::Write && !history.is_written() {
                    return Err(Refusal::Unwritten);
                }
                touch(history)?;
            }
            return Ok(self.shared[range].as_mut_ptr());
        }

        let holds = |span: &std::ops::Range<u64>| span.start <= address && end <= span.end;
        let region = self.regions.iter_mut().find(|region| holds(&region.operand.span));
        let Region { operand, pages } = region.ok_or(Refusal::OutOfBounds)?;
        if operand.writable {
            let first = (address - operand.span.start) as usize;
            for byte in first..first + bytes {
                let fresh = || Box::new([History::default(); PAGE]);
                touch(&mut pages[byte / PAGE].get_or_insert_with(fresh)[byte % PAGE])?;
            }
        } else if kind != Kind::Read {
            return Err(Refusal::ReadOnly);
        }
        Ok(address as *mut u8)
    }
}
