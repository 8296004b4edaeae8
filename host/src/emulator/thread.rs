//! [`Gpu`] for one emulated thread.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use corosensei::Yielder;
use tilekit_kernels::arch::{Access, Gpu, Words};
use tilekit_kernels::instance::Kernel;

use super::memory::{Memory, Refusal};
use super::races::{Clock, Kind};

/// A kernel with its type erased. The pointer is to its arguments.
pub type Body = unsafe fn(Thread<'_>, *const u8);

/// # Safety
/// `args` points to a `K::Args`.
pub unsafe fn body<K: Kernel>(thread: Thread<'_>, args: *const u8) {
    // SAFETY: by the caller.
    K::run(thread, unsafe { &*args.cast() });
}

/// Why a thread has handed control back.
pub enum Pause {
    Barrier(&'static Location<'static>),
    Shuffle { site: &'static Location<'static>, value: u32, lane: u32 },
    Refused(Access, Kind, Refusal),
}

/// What the threads of the running block share.
pub struct Block {
    pub position: Cell<[u32; 2]>,
    pub lanes: u32,
    pub clock: Cell<Clock>,
    pub memory: RefCell<Memory>,
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub(super) number: u32,
    pub(super) block: &'a Block,
    pub(super) yielder: &'a Yielder<u32, Pause>,
}

impl Thread<'_> {
    /// Calls `work` on the bytes of a wanted access, or stops the launch if it is refused.
    fn with_bytes(self, access: Access, kind: Kind, work: impl FnOnce(&mut [u8])) {
        if !access.wanted {
            return;
        }
        let checked = self.block.memory.borrow_mut().check(access, kind, &self.block.clock.get());
        match checked {
            // SAFETY: the bytes lie in an operand or in shared memory, and only this thread runs.
            Ok(at) => work(unsafe { std::slice::from_raw_parts_mut(at, access.bytes) }),
            Err(refusal) => _ = self.yielder.suspend(Pause::Refused(access, kind, refusal)),
        }
    }
}

impl Gpu for Thread<'_> {
    fn thread(self) -> u32 {
        self.number
    }

    fn block(self) -> [u32; 2] {
        self.block.position.get()
    }

    fn lanes(self) -> u32 {
        self.block.lanes
    }

    fn barrier(self) {
        self.yielder.suspend(Pause::Barrier(Location::caller()));
    }

    fn shuffle(self, value: u32, lane: u32) -> u32 {
        self.yielder.suspend(Pause::Shuffle { site: Location::caller(), value, lane })
    }

    #[inline(never)]
    unsafe fn load(self, access: Access) -> Words {
        let mut words = [0; 4];
        self.with_bytes(access, Kind::Read, |bytes| {
            bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        });
        words
    }

    #[inline(never)]
    unsafe fn store(self, access: Access, words: Words) {
        self.with_bytes(access, Kind::Write, |bytes| {
            bytes.copy_from_slice(&bytemuck::bytes_of(&words)[..access.bytes]);
        });
    }

    #[inline(never)]
    unsafe fn atomic_add(self, access: Access, [low, high, ..]: Words) {
        self.with_bytes(access, Kind::Atomic, |bytes| match access.bytes {
            4 => *bytemuck::from_bytes_mut::<f32>(bytes) += f32::from_bits(low),
            _ => *bytemuck::from_bytes_mut::<f64>(bytes) += bytemuck::cast::<_, f64>([low, high]),
        });
    }
}
