//! Copies that run while their thread goes on, and the barriers that tell of them.

use super::Access;
use super::matrix::absent;

/// A tensor and a box of it, for Hopper's copy engine. In shared memory a box is lines of 128
/// bytes, swizzled as [`Slab`](crate::layout::Slab) has them.
///
/// The host fills in the fields, and a GPU's driver turns them into its own encoding at launch.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(128))]
pub struct TensorMap {
    /// Of the first element: a multiple of 16.
    pub address: u64,
    /// The contiguous axis first, then the lines, then three batch axes.
    pub lengths: [u64; 5],
    /// Of the last four axes, in bytes: multiples of 16.
    pub strides: [u64; 4],
    /// The lines of a box.
    pub lines: u32,
    /// The size of an element: 2 or 4.
    pub element_bytes: u32,
}

/// The part of [`Gpu`](super::Gpu) that is asynchronous. Addresses of type `u32` count from the
/// start of shared memory. Only kernels that are built for an engine may use it.
///
/// A *gate* is Hopper's `mbarrier`: 8 bytes that count arrivals and copied bytes, and begin a new
/// phase when all have come.
#[allow(unused_variables)]
pub trait Engines: Copy {
    /// Waits for every lane of the wave, and orders their accesses.
    #[track_caller]
    fn wave_barrier(self) {
        absent()
    }

    /// Waits for every thread of the cluster, whose new gates are then ready.
    #[track_caller]
    fn cluster_barrier(self) {
        absent()
    }

    /// Ampere's `cp.async`: starts copying 16 bytes, or zeros if they are not wanted.
    ///
    /// # Safety
    /// As a load and a store, which both last until the copy is awaited.
    unsafe fn start_copy(self, from: Access, to: u32) {
        absent()
    }

    /// Makes a batch of the copies started since the last call, and waits until at most `pending`
    /// batches, 0 to 2, are running.
    fn await_copies(self, pending: usize) {
        absent()
    }

    /// Lets the copy engine and the warpgroup products see what this thread wrote to shared memory,
    /// and the copies that it has awaited at a gate.
    fn publish(self) {
        absent()
    }

    /// Makes a gate whose phases each take `arrivals`.
    ///
    /// # Safety
    /// Nothing else uses those bytes.
    unsafe fn create_gate(self, gate: u32, arrivals: u32) {
        absent()
    }

    /// Arrives at a gate of this block, or of that block of its cluster.
    ///
    /// # Safety
    /// It is a gate, and its block is running.
    unsafe fn arrive(self, gate: u32, block: Option<u32>) {
        absent()
    }

    /// Arrives at a gate once the copies that this thread has started are done.
    ///
    /// # Safety
    /// It is a gate.
    unsafe fn arrive_after_copies(self, gate: u32) {
        absent()
    }

    /// Arrives at a gate, and has its phase wait for `bytes` to be copied too.
    ///
    /// # Safety
    /// It is a gate.
    unsafe fn arrive_expecting(self, gate: u32, bytes: u32) {
        absent()
    }

    /// Waits until the gate's running phase is not of this `parity`.
    ///
    /// # Safety
    /// It is a gate.
    #[track_caller]
    unsafe fn await_gate(self, gate: u32, parity: u32) {
        absent()
    }

    /// Starts fetching a map, which its first copy would otherwise wait for.
    fn prefetch(self, map: &TensorMap) {}

    /// Starts copying the box at `corner` to this block, or to each block of its cluster that has a
    /// bit in `blocks`. Zeros stand for what is out of bounds. The bytes count at each one's
    /// `gate`.
    ///
    /// # Safety
    /// `map` is a launch argument. The store lasts until the gate's phase ends.
    unsafe fn load_box(
        self,
        map: &TensorMap,
        corner: [i32; 5],
        to: u32,
        gate: u32,
        blocks: Option<u16>,
    ) {
        absent()
    }

    /// Starts copying a box out, leaving out what is out of bounds.
    ///
    /// # Safety
    /// `map` is a launch argument. The load lasts until it is awaited.
    unsafe fn store_box(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        absent()
    }

    /// Waits until at most `pending` of this thread's boxes, 0 or 1, are still being read.
    fn await_stores(self, pending: usize) {
        absent()
    }

    /// Gives this warpgroup `N` registers for each thread. To grow, it waits for others to shrink.
    fn resize_registers<const N: usize>(self, grows: bool) {}
}
