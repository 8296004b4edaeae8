//! Asynchronous copies, by `cp.async` and TMA, and their mbarriers.

use super::Access;
use super::matrix::absent;

/// A TMA tensor map: a tensor, and the box of it that one copy moves. In shared memory a box is
/// rows of 128 bytes, swizzled as a [`KTile`](crate::layout::KTile) is.
///
/// The host fills in the fields, and a GPU's driver turns them into its own encoding at launch.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(128))]
pub struct TensorMap {
    /// Of the first element: a multiple of 16.
    pub address: u64,
    /// The contiguous axis first, then the rows, then three batch axes.
    pub lengths: [u64; 5],
    /// Of the last four axes, in bytes: multiples of 16.
    pub strides: [u64; 4],
    /// The rows of a box.
    pub box_rows: u32,
    /// The size of an element: 2, 4 or 8.
    pub element_bytes: u32,
    /// 0 in tiled mode. In im2col mode the axes are the channels, x, y, z and the images, and this
    /// many of x, y and z count. The rows of a box are then the pixels that it steps through.
    pub spatial_axes: u32,
    /// The first of those pixels, along x, y and z.
    pub lower: [i32; 3],
    /// How far past the image's last pixel they may go.
    pub upper: [i32; 3],
    /// From one to the next.
    pub steps: [u32; 3],
}

impl TensorMap {
    /// Whether im2col mode has the bits for its corners and steps, and for these offsets of a load.
    pub fn encodes(&self, offsets: [i64; 3]) -> bool {
        let range = 1i64 << (16 / self.spatial_axes);
        let is_corner = |corner: i32| (-range / 2..range / 2).contains(&corner.into());
        (0..self.spatial_axes as usize).all(|axis| {
            is_corner(self.lower[axis])
                && is_corner(self.upper[axis])
                && (1..=8).contains(&self.steps[axis])
                && (0..range).contains(&offsets[axis])
        })
    }
}

/// The part of [`Gpu`](super::Gpu) that is asynchronous. Addresses of type `u32` count from the
/// start of shared memory. A kernel may use only what its architectures have.
///
/// An mbarrier is 8 bytes that count arrivals and copied bytes, and begin a new phase when all have
/// come.
#[allow(unused_variables)]
pub trait AsyncCopy: Copy {
    /// Waits for every lane of the wave, and orders their accesses.
    #[track_caller]
    fn wave_barrier(self) {
        absent()
    }

    /// Waits for every thread of the cluster, whose new mbarriers are then ready.
    #[track_caller]
    fn cluster_barrier(self) {
        absent()
    }

    /// Ampere's `cp.async`: starts copying 16 bytes, or zeros if they are not wanted.
    ///
    /// # Safety
    /// As a load and a store, which both last until the copy is awaited.
    unsafe fn cp_async(self, from: Access, to: u32) {
        absent()
    }

    /// Commits the copies started since the last call as a group, and waits until at most `pending`
    /// groups, 0 to 4, are running.
    fn cp_async_wait(self, pending: usize) {
        absent()
    }

    /// `fence.proxy.async`: lets TMA and `wgmma` see what this thread wrote to shared memory, and
    /// the `cp.async` copies that it has awaited at an mbarrier.
    fn proxy_fence(self) {
        absent()
    }

    /// Makes an mbarrier whose phases each take `arrivals`.
    ///
    /// # Safety
    /// Nothing else uses those bytes.
    unsafe fn mbarrier_init(self, mbarrier: u32, arrivals: u32) {
        absent()
    }

    /// Arrives at an mbarrier of this block, or of that block of its cluster.
    ///
    /// # Safety
    /// It is an mbarrier, and its block is running.
    unsafe fn mbarrier_arrive(self, mbarrier: u32, block: Option<u32>) {
        absent()
    }

    /// Arrives at an mbarrier once the copies that this thread has started are done.
    ///
    /// # Safety
    /// It is an mbarrier.
    unsafe fn cp_async_arrive(self, mbarrier: u32) {
        absent()
    }

    /// Arrives at an mbarrier, and has its phase wait for `bytes` to be copied too.
    ///
    /// # Safety
    /// It is an mbarrier.
    unsafe fn mbarrier_expect_tx(self, mbarrier: u32, bytes: u32) {
        absent()
    }

    /// Waits until the mbarrier's running phase is not of this `parity`.
    ///
    /// # Safety
    /// It is an mbarrier.
    #[track_caller]
    unsafe fn mbarrier_wait(self, mbarrier: u32, parity: u32) {
        absent()
    }

    /// Starts fetching a map, which its first copy would otherwise wait for.
    fn prefetch_tensor_map(self, map: &TensorMap) {}

    /// Starts a TMA load of the box at `corner` to this block, or a multicast to each block of its
    /// cluster that has a bit in `blocks`. Zeros stand for what is out of bounds. The bytes count
    /// at each one's `mbarrier`.
    ///
    /// # Safety
    /// `map` is a launch argument. The store lasts until the mbarrier's phase ends.
    unsafe fn tma_load(
        self,
        map: &TensorMap,
        corner: [i32; 5],
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        absent()
    }

    /// [`tma_load`](Self::tma_load) for a map in im2col mode, which comes with its spatial axes. Each
    /// row of the box is `offsets` past a pixel that the map steps through, from `corner` on.
    ///
    /// # Safety
    /// As `tma_load`.
    unsafe fn tma_load_im2col(
        self,
        (map, spatial_axes): (&TensorMap, u32),
        (corner, offsets): ([i32; 5], [u16; 3]),
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        absent()
    }

    /// Starts a TMA store of a box, which leaves out what is out of bounds.
    ///
    /// # Safety
    /// `map` is a launch argument. The load lasts until it is awaited.
    unsafe fn tma_store(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        absent()
    }

    /// [`tma_store`](Self::tma_store) for a map in im2col mode, with three spatial axes and no padding.
    /// The rows of the box go to the pixels from `corner` on.
    ///
    /// # Safety
    /// As `tma_store`.
    unsafe fn tma_store_im2col(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        absent()
    }

    /// Waits until at most `pending` of this thread's TMA stores, 0 or 1, are still reading shared
    /// memory.
    fn tma_store_wait(self, pending: usize) {
        absent()
    }

    /// `setmaxnreg`: gives this warpgroup `N` registers for each thread. To grow, it waits for
    /// others to shrink.
    fn set_max_registers<const N: usize>(self, grows: bool) {}
}
