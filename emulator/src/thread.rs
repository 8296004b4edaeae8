//! [`Gpu`] for one emulated thread.

use std::cell::RefCell;
use std::panic::Location;

use corosensei::Yielder;
use tilekit_kernels::arch::{Access, Arch, Converter, Format, Gpu, Space, Update, Vendor, Words};

use super::cluster::{Checked, Cluster, Lane};
use super::races::Kind;
use super::tensor_cores::Wgmma;

pub type Site = &'static Location<'static>;

/// Why a thread has handed control back.
pub enum Pause {
    Barrier { site: Site, of_cluster: bool },
    NamedBarrier { site: Site, id: u32, threads: usize },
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
    Ballot(bool),
    Mma(Format),
    /// On AMD's matrix cores.
    MatrixCores(Format),
    Ldmatrix {
        transposes: bool,
    },
    Stmatrix,
    Wgmma(Wgmma),
}

impl Together {
    pub fn name(self) -> &'static str {
        match self {
            Self::Barrier => "wait",
            Self::Shuffle(_) => "shuffle",
            Self::Ballot(_) => "ballot",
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
    pub(super) arch: Arch,
    pub(super) cluster: &'a RefCell<Cluster>,
    pub(super) yielder: &'a Yielder<(), Pause>,
}

impl Thread<'_> {
    /// Does `work`, and stops the launch if that fails.
    #[track_caller]
    pub(super) fn checked<T>(self, work: impl FnOnce(&mut Cluster) -> Checked<T>) -> T {
        let (outcome, site) = (work(&mut self.cluster.borrow_mut()), Location::caller());
        outcome.unwrap_or_else(|fault| {
            self.yielder.suspend(Pause::Fault(format!("at {site}, {fault}")));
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

impl Converter for Thread<'_> {}

impl Gpu for Thread<'_> {
    fn arch(self) -> Arch {
        self.arch
    }

    fn thread(self) -> u32 {
        self.own
    }

    fn block(self) -> [u32; 2] {
        let [column, row] = self.cluster.borrow().position;
        [column + self.block as u32, row]
    }

    fn lanes(self) -> u32 {
        self.arch.lanes()
    }

    fn barrier(self) {
        self.yielder.suspend(Pause::Barrier { site: Location::caller(), of_cluster: false });
    }

    fn shuffle(self, value: u32, lane: u32) -> u32 {
        self.with_lane(|own| own.a[0] = value);
        self.together(Together::Shuffle(lane));
        self.with_lane(|own| own.b[0])
    }

    fn named_barrier(self, id: u32, threads: u32) {
        self.checked(|_| match self.arch.vendor() {
            Vendor::Amd => Err("it uses a named barrier, which AMD does not have".into()),
            _ if (1..16).contains(&id) && threads > 0 && threads.is_multiple_of(32) => Ok(()),
            _ => Err("a named barrier has an id from 1 to 15, and takes whole warps".into()),
        });
        let (site, threads) = (Location::caller(), threads as usize);
        self.yielder.suspend(Pause::NamedBarrier { site, id, threads });
    }

    fn ballot(self, vote: bool) -> u64 {
        self.together(Together::Ballot(vote));
        self.with_lane(|own| own.acc[0])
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

    #[inline(never)]
    unsafe fn atomic_update(self, access: Access, update: Update<u64>, is_signed: bool) -> u64 {
        let mut found = 0;
        let apply = |bytes: &mut [u8]| {
            // Shared memory is only aligned as a `Vec<u8>` is.
            let mut aligned = 0u64;
            bytemuck::bytes_of_mut(&mut aligned)[..bytes.len()].copy_from_slice(bytes);
            // SAFETY: it is a local variable of at least that size.
            found = unsafe { update.apply((&raw mut aligned).cast(), bytes.len(), is_signed) };
            bytes.copy_from_slice(&bytemuck::bytes_of(&aligned)[..bytes.len()]);
        };
        self.checked(|cluster| {
            cluster.note(self.number, access, Kind::Atomic, false);
            cluster.access_in(self.block, (self.number, access, Kind::Atomic), apply)
        });
        found
    }
}
