//! [`AsyncCopy`] for one emulated thread. A copy happens at once, but its bytes stay out of reach
//! until it is awaited.

use std::panic::Location;

use tilekit_kernels::arch::{Access, AsyncCopy, Space, TensorMap};

use super::cluster::{Checked, Cluster, shared};
use super::races::Kind;
use super::thread::{Pause, Thread, Together};

/// Where the 128-byte swizzle puts a byte.
pub fn swizzled(address: u32) -> u32 {
    address ^ (address >> 7 & 7) << 4
}

/// Where each row of a box starts, in tiled mode.
fn tiled_rows(map: &TensorMap, [column, row, a, b, c]: [i32; 5]) -> Result<Vec<[i32; 5]>, String> {
    if map.spatial_axes != 0 {
        return Err(format!("a tiled copy has a map in im2col mode: {map:?}"));
    }
    Ok((0..map.box_rows as i32).map(|nth| [column, row.wrapping_add(nth), a, b, c]).collect())
}

/// And in im2col mode.
fn im2col_rows(
    (map, axes): (&TensorMap, u32),
    (mut at, offsets): ([i32; 5], [u16; 3]),
) -> Result<Vec<[i32; 5]>, String> {
    let pixels = |axis: usize| map.lower[axis]..map.lengths[1 + axis] as i32 + map.upper[axis];
    let is_valid = axes == map.spatial_axes
        && (1..=3).contains(&axes)
        && map.encodes(offsets.map(i64::from))
        && (0..3).all(|axis| pixels(axis).contains(&at[1 + axis]))
        && (axes as usize..3).all(|axis| pixels(axis) == (0..1) && offsets[axis] == 0);
    if !is_valid {
        return Err(format!("TMA cannot start from {at:?} with offsets {offsets:?} in {map:?}"));
    }
    let next = |_| {
        let mut row = at;
        (0..3).for_each(|axis| row[1 + axis] += i32::from(offsets[axis]));
        let wraps = |axis: usize| {
            at[1 + axis] += map.steps[axis] as i32;
            let is_past = !pixels(axis).contains(&at[1 + axis]);
            at[1 + axis] = if is_past { map.lower[axis] } else { at[1 + axis] };
            is_past
        };
        at[4] += i32::from((0..3).all(wraps));
        row
    };
    Ok((0..map.box_rows).map(next).collect())
}

/// Calls `copy` with each 16 bytes of a box in shared memory, and the access to each of their
/// elements in the tensor, which is wanted if it is in bounds.
fn each_vector(
    map: &TensorMap,
    rows: &[[i32; 5]],
    address: u32,
    mut copy: impl FnMut(Access, &[Access]) -> Checked,
) -> Checked {
    let is_aligned = |bytes: &u64| bytes.is_multiple_of(16) && *bytes < 1 << 40;
    let can_move = map.address.is_multiple_of(16)
        && map.strides.iter().all(is_aligned)
        && map.lengths.iter().all(|length| (1..=1 << 32).contains(length))
        && (1..=256).contains(&map.box_rows)
        && address.is_multiple_of(1024);
    if !can_move {
        return Err(format!("TMA cannot move {map:?} at shared address {address:#x}"));
    }
    let (size, mut elements) = (map.element_bytes, Vec::new());
    (0..128 * map.box_rows).step_by(16).try_for_each(|first| {
        elements.clear();
        elements.extend((first..first + 16).step_by(size as usize).map(|byte| {
            let mut at = rows[byte as usize / 128].map(|at| at as u32 as u64);
            at[0] += u64::from(byte % 128 / size);
            let past = at[1..].iter().zip(map.strides).map(|(at, stride)| at.wrapping_mul(stride));
            Access {
                space: Space::Output,
                address: past.fold(map.address + at[0] * u64::from(size), u64::wrapping_add),
                bytes: size as usize,
                wanted: at.iter().zip(map.lengths).all(|(&at, length)| at < length),
            }
        }));
        copy(shared(swizzled(address + first)), &elements)
    })
}

impl Cluster {
    /// Loads a box into `block`, and counts it at the mbarrier there.
    fn tma_load(
        &mut self,
        thread: usize,
        (map, rows): (&TensorMap, &[[i32; 5]]),
        (block, to, mbarrier): (usize, u32, u32),
    ) -> Checked {
        let mbarrier = self.mbarrier((block, mbarrier))?;
        let stamp = self.order.stamp_of_mbarrier(mbarrier);
        each_vector(map, rows, to, |vector, elements| {
            let mut bits = 0;
            for element in elements.iter().rev() {
                self.note(thread, *element, Kind::Read, true);
                let [low, high, ..] = self.read(thread, *element)?.map(u128::from);
                bits = bits << (8 * element.bytes) | high << 32 | low;
            }
            self.write_in(block, thread, vector, bytemuck::cast(bits))?;
            self.mark(block, vector, |cell| {
                (cell.history.writer, cell.is_unfenced) = (stamp, false)
            });
            Ok(())
        })?;
        self.owe(mbarrier, -128 * i64::from(map.box_rows));
        Ok(())
    }
}

impl Thread<'_> {
    /// Loads a box into each of `blocks`, or into its own.
    fn multicast(
        self,
        rows: (&TensorMap, &[[i32; 5]]),
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        for block in (0..16).filter(|block| blocks.unwrap_or(1 << self.block) >> block & 1 == 1) {
            self.checked(|cluster| cluster.tma_load(self.number, rows, (block, to, mbarrier)));
        }
    }

    /// Stores a box, as a group of its own.
    fn store_box(self, map: &TensorMap, rows: &[[i32; 5]], from: u32) {
        self.checked(|cluster| {
            each_vector(map, rows, from, |vector, elements| {
                let bits: u128 = bytemuck::cast(cluster.borrow(self.number, vector)?);
                cluster.lanes[self.number].stores.open.push(vector);
                elements.iter().enumerate().try_for_each(|(nth, &element)| {
                    let words = bytemuck::cast(bits >> (8 * nth * element.bytes));
                    cluster.note(self.number, element, Kind::Write, true);
                    cluster.write_in(self.block, self.number, element, words)
                })
            })
        });
        self.cluster.borrow_mut().lanes[self.number].stores.commit();
    }
}

impl AsyncCopy for Thread<'_> {
    fn wave_barrier(self) {
        self.together(Together::Barrier);
    }

    fn cluster_barrier(self) {
        self.yielder.suspend(Pause::Barrier { site: Location::caller(), of_cluster: true });
    }

    unsafe fn cp_async(self, from: Access, to: u32) {
        self.checked(|cluster| {
            cluster.note(self.number, from, Kind::Read, false);
            cluster.note(self.number, shared(to), Kind::Write, false);
            let words = cluster.read(self.number, from)?;
            cluster.write_in(self.block, self.number, shared(to), words)?;
            cluster.mark(self.block, shared(to), |cell| cell.is_arriving = true);
            cluster.lanes[self.number].copies.open.push(shared(to));
            Ok(())
        });
    }

    fn cp_async_wait(self, pending: usize) {
        let cluster = &mut *self.cluster.borrow_mut();
        let (copies, now) =
            (&mut cluster.lanes[self.number].copies, cluster.order.stamp(self.number));
        copies.commit();
        for access in copies.end(pending) {
            cluster.mark(self.block, access, |cell| {
                (cell.history.writer, cell.is_arriving) = (now, false)
            });
        }
    }

    fn proxy_fence(self) {
        let cluster = &mut *self.cluster.borrow_mut();
        for access in std::mem::take(&mut cluster.lanes[self.number].unfenced) {
            cluster.mark(self.block, access, |cell| cell.is_unfenced = false);
        }
    }

    unsafe fn mbarrier_init(self, mbarrier: u32, arrivals: u32) {
        let bytes = Access { bytes: 8, ..shared(mbarrier) };
        self.checked(|cluster| cluster.write_in(self.block, self.number, bytes, [0; 4]));
        self.cluster.borrow_mut().mbarrier_init((self.block, mbarrier), arrivals);
    }

    unsafe fn mbarrier_arrive(self, mbarrier: u32, block: Option<u32>) {
        let block = block.map_or(self.block, |block| block as usize);
        self.checked(|cluster| {
            cluster.arrive(self.number, cluster.mbarrier((block, mbarrier))?, 0)
        });
    }

    unsafe fn cp_async_arrive(self, mbarrier: u32) {
        self.checked(|cluster| {
            let mbarrier = cluster.mbarrier((self.block, mbarrier))?;
            let stamp = cluster.order.stamp_of_mbarrier(mbarrier);
            for access in std::mem::take(&mut cluster.lanes[self.number].copies.open) {
                cluster.mark(self.block, access, |cell| {
                    (cell.history.writer, cell.is_arriving) = (stamp, false)
                });
                cluster.mbarriers[mbarrier].unfenced.push(access);
            }
            cluster.arrive(self.number, mbarrier, 0)
        });
    }

    unsafe fn mbarrier_expect_tx(self, mbarrier: u32, bytes: u32) {
        self.checked(|cluster| {
            cluster.arrive(self.number, cluster.mbarrier((self.block, mbarrier))?, bytes.into())
        });
    }

    unsafe fn mbarrier_wait(self, mbarrier: u32, parity: u32) {
        let mbarrier = self.checked(|cluster| cluster.mbarrier((self.block, mbarrier)));
        // A thread that is free to go on does, so producers run as far ahead as the mbarriers allow.
        if !self.cluster.borrow_mut().pass(self.number, mbarrier, parity) {
            self.yielder.suspend(Pause::Mbarrier { site: Location::caller(), mbarrier, parity });
        }
    }

    unsafe fn tma_load(
        self,
        map: &TensorMap,
        corner: [i32; 5],
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        let rows = self.checked(|_| tiled_rows(map, corner));
        self.multicast((map, &rows), to, mbarrier, blocks);
    }

    unsafe fn tma_load_im2col(
        self,
        map: (&TensorMap, u32),
        at: ([i32; 5], [u16; 3]),
        to: u32,
        mbarrier: u32,
        blocks: Option<u16>,
    ) {
        let rows = self.checked(|_| im2col_rows(map, at));
        self.multicast((map.0, &rows), to, mbarrier, blocks);
    }

    unsafe fn tma_store(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        self.store_box(map, &self.checked(|_| tiled_rows(map, corner)), from);
    }

    unsafe fn tma_store_im2col(self, map: &TensorMap, corner: [i32; 5], from: u32) {
        let rows = self.checked(|_| match (map.lower, map.upper) {
            ([0, 0, 0], [0, 0, 0]) => im2col_rows((map, 3), (corner, [0; 3])),
            _ => Err(format!("a TMA store has a map with padding: {map:?}")),
        });
        self.store_box(map, &rows, from);
    }

    fn tma_store_wait(self, pending: usize) {
        self.checked(|cluster| {
            let ended = cluster.lanes[self.number].stores.end(pending);
            cluster.give_back(self.number, ended)
        });
    }
}
