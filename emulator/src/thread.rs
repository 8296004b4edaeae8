//! [`Gpu`] for one emulated thread.

use std::cell::RefCell;
use std::panic::Location;

use corosensei::Yielder;
use tilekit_kernels::arch::{Access, Format, Gpu, Space, Words};
use tilekit_kernels::instance::Kernel;

use super::cluster::{Checked, Cluster, Lane};
use super::races::Kind;
use super::tensor_cores::Wgmma;

/// A kernel with its type erased. The pointer is to its arguments.
pub type Body = unsafe fn(Thread<'_>, *const u8);

/// # Safety
/// `args` points to a `K::Args`.
pub unsafe fn body<K: Kernel>(thread: Thread<'_>, args: *const u8) {
    // SAFETY: by the caller.
    K::run(thread, unsafe { &*args.cast() });
}

pub type Site = &'static Location<'static>;

/// Why a thread has handed control back.
pub enum Pause {
    Barrier { site: Site, of_cluster: bool },
    Wave(Site, Together),
    Mbarrier { site: Site, mbarrier: usize, parity: u32 },
    Fault(String),
}

/// What a wave does together, with the operands that each thread has left in its [`Lane`].
#[derive(Clone, Copy)]
pub enum Together {
    Barrier,
    /// With the lane that this thread reads.
    Shuffle(u32),
    Mma(Format),
    /// On AMD's matrix cores.
    MatrixCores(Format),
    Ldmatrix {
        transposes: bool,
    },
    Wgmma(Wgmma),
}

impl Together {
    pub fn name(self) -> &'static str {
        match self {
            Self::Barrier => "wait",
            Self::Shuffle(_) => "shuffle",
            _ => "matrix instruction",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    /// Its number and its block's in the cluster, and its number in the block.
    pub(super) number: usize,
    pub(super) block: usize,
    pub(super) own: u32,
    pub(super) lanes: u32,
    pub(super) cluster: &'a RefCell<Cluster>,
    pub(super) yielder: &'a Yielder<(), Pause>,
}

impl Thread<'_> {
    /// Does `work`, and stops the launch if that fails.
    pub(super) fn checked<T>(self, work: impl FnOnce(&mut Cluster) -> Checked<T>) -> T {
        let outcome = work(&mut self.cluster.borrow_mut());
        outcome.unwrap_or_else(|fault| {
            self.yielder.suspend(Pause::Fault(fault));
            unreachable!("a thread does not go on from a fault")
        })
    }

    pub(super) fn with_lane<T>(self, work: impl FnOnce(&mut Lane) -> T) -> T {
        work(&mut self.cluster.borrow_mut().lanes[self.number])
    }

    #[track_caller]
    pub(super) fn together(self, what: Together) {
        self.yielder.suspend(Pause::Wave(Location::caller(), what));
    }
}

impl Gpu for Thread<'_> {
    fn thread(self) -> u32 {
        self.own
    }

    fn block(self) -> [u32; 2] {
        let [column, row] = self.cluster.borrow().position;
        [column + self.block as u32, row]
    }

    fn lanes(self) -> u32 {
        self.lanes
    }

    fn barrier(self) {
        self.yielder.suspend(Pause::Barrier { site: Location::caller(), of_cluster: false });
    }

    fn shuffle(self, value: u32, lane: u32) -> u32 {
        self.with_lane(|own| own.a[0] = value);
        self.together(Together::Shuffle(lane));
        self.with_lane(|own| own.b[0])
    }

    #[inline]
    fn fma_f32(self, a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }

    #[inline]
    fn fma_f64(self, a: f64, b: f64, c: f64) -> f64 {
        a.mul_add(b, c)
    }

    #[inline(never)]
    unsafe fn load(self, access: Access) -> Words {
        self.checked(|cluster| {
            cluster.note(self.number, access, Kind::Read, false);
            cluster.read(self.number, access)
        })
    }

    #[inline(never)]
    unsafe fn store(self, access: Access, words: Words) {
        self.checked(|cluster| {
            if access.wanted && access.space == Space::Shared && !cluster.mbarriers.is_empty() {
                cluster.lanes[self.number].unfenced.push(access);
            }
            cluster.note(self.number, access, Kind::Write, false);
            cluster.write_in(self.block, self.number, access, words)
        });
    }

    #[inline(never)]
    unsafe fn atomic_add(self, access: Access, [low, high, ..]: Words) {
        let add = |bytes: &mut [u8]| match access.bytes {
            4 => *bytemuck::from_bytes_mut::<f32>(bytes) += f32::from_bits(low),
            _ => *bytemuck::from_bytes_mut::<f64>(bytes) += bytemuck::cast::<_, f64>([low, high]),
        };
        self.checked(|cluster| {
            cluster.note(self.number, access, Kind::Atomic, false);
            cluster.access_in(self.block, (self.number, access, Kind::Atomic), add)
        });
    }
}
