//! [`Gpu`] for one emulated thread.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use corosensei::Yielder;
use tilekit_kernels::arch::{Access, Gpu, Mma, Words};
use tilekit_kernels::instance::Kernel;

use super::matrix::Held;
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
    /// At something that a whole wave does together, with its part in [`Block::held`].
    Wave(&'static Location<'static>, Together),
    Refused(Access, Kind, Refusal),
}

/// What a wave does together.
#[derive(Clone, Copy)]
pub enum Together {
    /// With the lane that this thread reads.
    Shuffle(u32),
    Mma(Mma),
}

impl Together {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shuffle(_) => "shuffle",
            Self::Mma(_) => "matrix instruction",
        }
    }
}

/// What the threads of the running block share.
pub struct Block {
    pub position: Cell<[u32; 2]>,
    pub lanes: u32,
    pub clock: Cell<Clock>,
    pub memory: RefCell<Memory>,
    /// Each thread's registers, while its wave works on them.
    pub held: RefCell<Vec<Held>>,
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    pub(super) number: u32,
    pub(super) block: &'a Block,
    pub(super) yielder: &'a Yielder<(), Pause>,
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
            Err(refusal) => self.yielder.suspend(Pause::Refused(access, kind, refusal)),
        }
    }

    /// Hands `held` to the wave, and takes back what the wave makes of it.
    #[track_caller]
    fn together(self, what: Together, held: Held) -> Held {
        self.block.held.borrow_mut()[self.number as usize] = held;
        self.yielder.suspend(Pause::Wave(Location::caller(), what));
        self.block.held.borrow()[self.number as usize]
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
        self.together(Together::Shuffle(lane), Held { a: [value; 4], ..Held::default() }).b[0]
    }

    fn fma_f32(self, a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    fn fma_f64(self, a: f64, b: f64, c: f64) -> f64 {
        a.mul_add(b, c)
    }

    fn mma(self, instruction: Mma, a: Words, b: Words, sums: [u64; 4]) -> [u64; 4] {
        self.together(Together::Mma(instruction), Held { a, b, sums }).sums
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
