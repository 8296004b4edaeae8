//! NVIDIA.

mod async_copy;
mod matrix;

use core::arch::asm;

use super::device::{self, Device};
use super::{Access, Arch, Converter, Gpu, Packing, Space, Update, Words};

pub(super) const ARCH: Arch = Arch::named(env!("TILEKIT_ARCH")).expect("a known architecture");

unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    safe fn thread_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    safe fn block_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.y"]
    safe fn block_y() -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shuffle(mask: u32, value: u32, lane: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.bfly.i32"]
    safe fn shuffle_xor(mask: u32, value: u32, lanes: u32, last_lane: u32) -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn ballot(mask: u32, vote: bool) -> u32;

    /// The address that instructions take for an offset in shared memory.
    #[link_name = "tilekit_shared_address"]
    safe fn shared(offset: u32) -> u32;
}

/// One instruction on `[{at}]` under a predicate. Left to itself LLVM makes a branch, and moves the
/// address arithmetic and the first use of a loaded value into it.
macro_rules! predicated {
    ($access:ident, $instruction:expr, $($operands:tt)*) => {
        asm!(
            concat!("{{ .reg .pred p; setp.ne.u32 p, {wanted}, 0; @p ", $instruction, "; }}"),
            wanted = in(reg32) u32::from($access.wanted),
            at = in(reg64) $access.address,
            $($operands)*
        )
    };
}

/// A global load of any width with the given cache behaviour.
macro_rules! load {
    ($access:ident, $load:literal, $fill:ident) => {{
        let [mut a, mut b, mut c, mut d] = $fill;
        let mut short = a as u16;
        match $access.bytes {
            1 => predicated!($access, concat!($load, ".u8 {a}, [{at}]"), a = inout(reg16) short),
            2 => predicated!($access, concat!($load, ".b16 {a}, [{at}]"), a = inout(reg16) short),
            4 => predicated!($access, concat!($load, ".b32 {a}, [{at}]"), a = inout(reg32) a),
            8 => predicated!($access, concat!($load, ".v2.b32 {{{a}, {b}}}, [{at}]"),
                a = inout(reg32) a, b = inout(reg32) b),
            _ => predicated!($access, concat!($load, ".v4.b32 {{{a}, {b}, {c}, {d}}}, [{at}]"),
                a = inout(reg32) a, b = inout(reg32) b, c = inout(reg32) c, d = inout(reg32) d),
        }
        [if matches!($access.bytes, 1 | 2) { short.into() } else { a }, b, c, d]
    }};
}

/// One conversion instruction.
macro_rules! convert {
    ($instruction:literal, $class:ident, $($operands:tt)*) => {{
        let result;
        // SAFETY: it touches registers only.
        unsafe { asm!($instruction, out($class) result, $($operands)*, options(pure, nomem)) };
        result
    }};
}

impl Gpu for Device {
    fn arch(self) -> Arch {
        ARCH
    }

    fn thread(self) -> u32 {
        thread_x()
    }

    fn block(self) -> [u32; 2] {
        [block_x(), block_y()]
    }

    fn lanes(self) -> u32 {
        ARCH.lanes()
    }

    fn barrier(self) {
        // SAFETY: it has no operands. Without `nomem` it also holds accesses on their own side.
        unsafe { asm!("bar.sync 0;") }
    }

    fn named_barrier(self, id: u32, threads: u32) {
        // SAFETY: it only waits, and holds accesses on their own side.
        unsafe { asm!("bar.sync {}, {};", in(reg32) id, in(reg32) threads) }
    }

    fn ballot(self, vote: bool) -> u64 {
        ballot(u32::MAX, vote).into()
    }

    fn shuffle(self, value: u32, lane: u32) -> u32 {
        shuffle(u32::MAX, value, lane, 31)
    }

    fn shuffle_xor(self, value: u32, mask: u32) -> u32 {
        shuffle_xor(u32::MAX, value, mask, 31)
    }

    fn await_earlier_launches(self) {
        if ARCH == Arch::Sm90a {
            // SAFETY: it has no operands, and holds accesses on their own side.
            unsafe { asm!("griddepcontrol.wait;") }
        }
    }

    fn admit_next_launch(self) {
        if ARCH == Arch::Sm90a {
            // SAFETY: it has no operands.
            unsafe { asm!("griddepcontrol.launch_dependents;") }
        }
    }

    unsafe fn load(self, access: Access) -> Words {
        // SAFETY: the same contract.
        unsafe { self.load_or(access, [0; 4]) }
    }

    /// The fill is in the registers before the load, so nothing has to wait for that to choose.
    unsafe fn load_or(self, access: Access, fill: Words) -> Words {
        // SAFETY: the caller vouches for the access.
        unsafe {
            match access.space {
                Space::Input => load!(access, "ld.global.nc", fill),
                Space::Output => load!(access, "ld.global", fill),
                Space::Shared => super::or_fill(access, device::load(access), fill),
            }
        }
    }

    fn advance(self, address: u64, count: i32, bytes: i32) -> u64 {
        let result;
        // SAFETY: it touches registers only. It is not `pure`, so that it stays in its place.
        unsafe {
            asm!("mad.wide.s32 {}, {}, {}, {};", out(reg64) result, in(reg32) count,
                in(reg32) bytes, in(reg64) address, options(nomem));
        }
        result
    }

    fn prefetch_l2(self, access: Access) {
        // SAFETY: it changes no data, and cannot fault.
        unsafe { predicated!(access, "prefetch.global.L2 [{at}]",) }
    }

    fn prefetch_l2_bulk(self, access: Access) {
        if ARCH == Arch::Sm90a {
            // SAFETY: it changes no data.
            unsafe {
                predicated!(access, "cp.async.bulk.prefetch.L2.global [{at}], {bytes}",
                    bytes = in(reg32) access.bytes as u32)
            }
        }
    }

    unsafe fn store(self, access: Access, words: Words) {
        let [a, b, c, d] = words;
        // SAFETY: the caller vouches for the access.
        unsafe {
            match access.bytes {
                _ if access.space == Space::Shared => device::store(access, words),
                1 => predicated!(access, "st.global.u8 [{at}], {a}", a = in(reg16) a as u16),
                2 => predicated!(access, "st.global.b16 [{at}], {a}", a = in(reg16) a as u16),
                4 => predicated!(access, "st.global.b32 [{at}], {a}", a = in(reg32) a),
                8 => predicated!(access, "st.global.v2.b32 [{at}], {{{a}, {b}}}",
                    a = in(reg32) a, b = in(reg32) b),
                _ => predicated!(access, "st.global.v4.b32 [{at}], {{{a}, {b}, {c}, {d}}}",
                    a = in(reg32) a, b = in(reg32) b, c = in(reg32) c, d = in(reg32) d),
            }
        }
    }

    unsafe fn atomic_add(self, access: Access, [low, high, ..]: Words) {
        // SAFETY: the caller vouches for the access.
        unsafe {
            match access.bytes {
                4 => predicated!(access, "red.global.add.f32 [{at}], {a}", a = in(reg32) low),
                _ => predicated!(access, "red.global.add.f64 [{at}], {a}",
                    a = in(reg64) u64::from(high) << 32 | u64::from(low)),
            }
        }
    }

    unsafe fn atomic_update(self, access: Access, update: Update<u64>, is_signed: bool) -> u64 {
        // SAFETY: the same contract.
        unsafe { device::atomic_update(access, update, is_signed) }
    }
}

impl Converter for Device {
    fn narrow(self, to: Packing, [low, high]: [f32; 2]) -> Option<[u16; 2]> {
        // The packed instructions put their first operand in the high half.
        macro_rules! pair {
            ($instruction:literal, $class:ident) => {
                convert!($instruction, $class, in(reg32) high, in(reg32) low)
            };
        }
        let halves = |word: u32| [word as u16, (word >> 16) as u16];
        let bytes = |short: u16| [short & 0xff, short >> 8];
        Some(match (to, ARCH) {
            (Packing::F16, Arch::Sm75) => {
                [low, high].map(|x| convert!("cvt.rn.f16.f32 {}, {};", reg16, in(reg32) x))
            }
            (Packing::F16TowardZero, Arch::Sm75) => {
                [low, high].map(|x| convert!("cvt.rz.f16.f32 {}, {};", reg16, in(reg32) x))
            }
            (_, Arch::Sm75) | (Packing::E4M3 | Packing::E5M2, Arch::Sm80) => return None,
            (Packing::F16, _) => halves(pair!("cvt.rn.f16x2.f32 {}, {}, {};", reg32)),
            (Packing::F16TowardZero, _) => halves(pair!("cvt.rz.f16x2.f32 {}, {}, {};", reg32)),
            (Packing::Bf16, _) => halves(pair!("cvt.rn.bf16x2.f32 {}, {}, {};", reg32)),
            (Packing::Bf16TowardZero, _) => halves(pair!("cvt.rz.bf16x2.f32 {}, {}, {};", reg32)),
            (Packing::E4M3, _) => bytes(pair!("cvt.rn.satfinite.e4m3x2.f32 {}, {}, {};", reg16)),
            (Packing::E5M2, _) => bytes(pair!("cvt.rn.satfinite.e5m2x2.f32 {}, {}, {};", reg16)),
        })
    }

    fn widen(self, from: Packing, bits: u16) -> Option<f32> {
        let half = match (from, ARCH) {
            (Packing::F16, _) => bits,
            (Packing::E5M2, _) => bits << 8,
            (Packing::E4M3, Arch::Sm90a) => {
                let pair: u32 = convert!("cvt.rn.f16x2.e4m3x2 {}, {};", reg32, in(reg16) bits);
                pair as u16
            }
            _ => return None,
        };
        Some(convert!("cvt.f32.f16 {}, {};", reg32, in(reg16) half))
    }
}
