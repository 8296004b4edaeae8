//! Asynchronous copies and their barriers.

use core::arch::asm;

use super::shared;
use crate::arch::device::Device;
use crate::arch::{Access, AsyncCopy, TensorMap};

/// An instruction that only waits, orders or hints, and so is safe.
macro_rules! harmless {
    ($($instruction:tt)*) => {
        // SAFETY: it changes no data.
        unsafe { asm!($($instruction)*) }
    };
}

/// A TMA load of that rank and mode. `$operands` are those of its corner and its offsets.
macro_rules! load_box {
    ($rank:literal, $mode:literal, $map:ident, $to:ident, $mbarrier:ident, $blocks:ident,
     $corner:literal, $offsets:literal, $($operands:tt)*) => {{
        let (map, to, mbarrier) = (core::ptr::from_ref($map), shared($to), shared($mbarrier));
        match $blocks {
            None => asm!(
                concat!(
                    "cp.async.bulk.tensor.", $rank, ".shared::cluster.global", $mode,
                    ".mbarrier::complete_tx::bytes [{to}], [{map}, ", $corner, "], [{mbarrier}]",
                    $offsets, ";"
                ),
                $($operands)*,
                map = in(reg64) map, to = in(reg32) to, mbarrier = in(reg32) mbarrier
            ),
            Some(blocks) => asm!(
                concat!(
                    "cp.async.bulk.tensor.", $rank, ".shared::cluster.global", $mode,
                    ".mbarrier::complete_tx::bytes.multicast::cluster [{to}], [{map}, ", $corner,
                    "], [{mbarrier}]", $offsets, ", {blocks};"
                ),
                $($operands)*,
                map = in(reg64) map, to = in(reg32) to, mbarrier = in(reg32) mbarrier,
                blocks = in(reg16) blocks
            ),
        }
    }};
}

/// A TMA store in that mode, as a group of its own.
macro_rules! store_box {
    ($mode:literal, $map:ident, $corner:ident, $from:ident) => {
        asm!(
            concat!(
                "cp.async.bulk.tensor.5d.global.shared::cta", $mode,
                ".bulk_group [{}, {{{}, {}, {}, {}, {}}}], [{}]; cp.async.bulk.commit_group;"
            ),
            in(reg64) core::ptr::from_ref($map),
            in(reg32) $corner[0], in(reg32) $corner[1], in(reg32) $corner[2],
            in(reg32) $corner[3], in(reg32) $corner[4], in(reg32) shared($from)
        )
    };
}

impl AsyncCopy for Device {
    fn wave_barrier(self) {
        harmless!("bar.warp.sync -1;");
    }

    fn cluster_barrier(self) {
        harmless!("fence.mbarrier_init.release.cluster;");
        harmless!("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    }

    unsafe fn cp_async(self, from: Access, to: u32) {
        // SAFETY: the caller vouches for both sides.
        unsafe {
            asm!(
                "{{ .reg .pred p; setp.eq.u32 p, {}, 0; \
                 cp.async.cg.shared.global.L2::128B [{}], [{}], 16, p; }}",
                in(reg32) u32::from(from.wanted), in(reg32) shared(to), in(reg64) from.address
            );
        }
    }

    fn cp_async_wait(self, pending: usize) {
        harmless!("cp.async.commit_group;");
        match pending {
            0 => harmless!("cp.async.wait_group 0;"),
            1 => harmless!("cp.async.wait_group 1;"),
            2 => harmless!("cp.async.wait_group 2;"),
            3 => harmless!("cp.async.wait_group 3;"),
            _ => harmless!("cp.async.wait_group 4;"),
        }
    }

    fn proxy_fence(self) {
        harmless!("fence.proxy.async.shared::cta;");
    }

    unsafe fn mbarrier_init(self, mbarrier: u32, arrivals: u32) {
        // SAFETY: the caller vouches for the bytes.
        unsafe {
            asm!("mbarrier.init.shared.b64 [{}], {};", in(reg32) shared(mbarrier), in(reg32) arrivals)
        }
    }

    unsafe fn mbarrier_arrive(self, mbarrier: u32, block: Option<u32>) {
        // SAFETY: the caller vouches for the mbarrier.
        unsafe {
            match block {
                None => asm!("mbarrier.arrive.shared.b64 _, [{}];", in(reg32) shared(mbarrier)),
                Some(block) => asm!(
                    "{{ .reg .b32 at; mapa.shared::cluster.u32 at, {}, {}; \
                     mbarrier.arrive.shared::cluster.b64 _, [at]; }}",
                    in(reg32) shared(mbarrier), in(reg32) block
                ),
            }
        }
    }

    unsafe fn cp_async_arrive(self, mbarrier: u32) {
        // SAFETY: the caller vouches for the mbarrier.
        unsafe {
            asm!("cp.async.mbarrier.arrive.noinc.shared.b64 [{}];", in(reg32) shared(mbarrier))
        }
    }

    unsafe fn mbarrier_expect_tx(self, mbarrier: u32, bytes: u32) {
        // SAFETY: the caller vouches for the mbarrier.
        unsafe {
            asm!(
                "mbarrier.arrive.expect_tx.shared.b64 _, [{}], {};",
                in(reg32) shared(mbarrier), in(reg32) bytes
            );
        }
    }

    #[allow(named_asm_labels, reason = "the braces make the label local")]
    unsafe fn mbarrier_wait(self, mbarrier: u32, parity: u32) {
        // SAFETY: the caller vouches for the mbarrier.
        unsafe {
            asm!(
                "{{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [{}], {}; \
                 @!p bra again; }}",
                in(reg32) shared(mbarrier), in(reg32) parity
            );
        }
    }

    fn prefetch_tensor_map(self, map: &TensorMap) {
        harmless!("prefetch.tensormap [{}];", in(reg64) core::ptr::from_ref(map));
    }

    unsafe fn tma_load(
        self,
        map: &TensorMap,
        [a, b, c, d, e]: [i32; 5],
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        // SAFETY: the caller vouches for the map, the destination and the mbarrier.
        unsafe {
            load_box!("5d", "", map, to, mbarrier, blocks, "{{{}, {}, {}, {}, {}}}", "",
                in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d, in(reg32) e)
        }
    }

    unsafe fn tma_load_im2col(
        self,
        (map, spatial_axes): (&TensorMap, u32),
        ([c, x, y, z, n], offsets): ([i32; 5], [u16; 3]),
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        // SAFETY: the caller vouches for the map, the destination and the mbarrier.
        unsafe {
            match spatial_axes {
                1 => load_box!("3d", ".im2col", map, to, mbarrier, blocks,
                    "{{{}, {}, {}}}", ", {{{}}}",
                    in(reg32) c, in(reg32) x, in(reg32) n, in(reg16) offsets[0]),
                2 => load_box!("4d", ".im2col", map, to, mbarrier, blocks,
                    "{{{}, {}, {}, {}}}", ", {{{}, {}}}",
                    in(reg32) c, in(reg32) x, in(reg32) y, in(reg32) n,
                    in(reg16) offsets[0], in(reg16) offsets[1]),
                _ => load_box!("5d", ".im2col", map, to, mbarrier, blocks,
                    "{{{}, {}, {}, {}, {}}}", ", {{{}, {}, {}}}",
                    in(reg32) c, in(reg32) x, in(reg32) y, in(reg32) z, in(reg32) n,
                    in(reg16) offsets[0], in(reg16) offsets[1], in(reg16) offsets[2]),
            }
        }
    }

    unsafe fn tma_store(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        // SAFETY: the caller vouches for the map and the box.
        unsafe { store_box!("", map, corner, from) }
    }

    unsafe fn tma_store_im2col(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        // SAFETY: the caller vouches for the map and the box.
        unsafe { store_box!(".im2col_no_offs", map, corner, from) }
    }

    fn tma_store_wait(self, pending: usize) {
        match pending {
            0 => harmless!("cp.async.bulk.wait_group.read 0;"),
            _ => harmless!("cp.async.bulk.wait_group.read 1;"),
        }
    }

    fn set_max_registers<const N: usize>(self, grows: bool) {
        match grows {
            true => harmless!("setmaxnreg.inc.sync.aligned.u32 {};", const N),
            false => harmless!("setmaxnreg.dec.sync.aligned.u32 {};", const N),
        }
    }
}
