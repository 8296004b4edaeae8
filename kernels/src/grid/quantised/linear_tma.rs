//! A linear layer on Hopper whose operands are both fp8, i8 or 16-bit, on the persistent, warp-specialised pipeline of
//! [`gemm_tma`](crate::grid::gemm_tma). It adds groups of rows, scales, and the promotion of fp8's sums to f32.

use core::marker::PhantomData;
use core::num::Wrapping;
use core::ops::Range;

use super::linear_args::{LinearArgs, SCALE_BLOCK, ScaleKind, Subtile, WorkTile};
use super::linear_scales::Scales;
use super::row_groups::Cursor;
use crate::arch::{Arch, Format, Gpu, TensorMap, WARPGROUP};
use crate::element::{DType, Element};
use crate::epilogue::OUTPUT;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, KTile};
use crate::math::fma;
use crate::mma::MmaInput;
use crate::mma::wave::Half;
use crate::pipeline::{
    EpilogueStore, Multicast, Pipeline, SUBTILE_ROWS, StoreMap, Unfolding, WarpSpecialised,
    warpgroup,
};
use crate::thread::Registers;
use crate::view::Destination;

tiling! {
    /// A block's tile.
    pub struct Tiling {
        /// The rows of the activations, 64 for each warpgroup, and those of the weights: 64, 128 or 256.
        tile: [usize; 2] = [128, 256],
        /// The blocks of a cluster. The plan decides along which axis.
        cluster: usize = 1,
    }
}

impl Tiling {
    const fn block(&self) -> WarpSpecialised {
        let stage_bytes = (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES;
        WarpSpecialised {
            cluster: self.cluster,
            ..WarpSpecialised::tma(self.tile[0] / 64, stage_bytes)
        }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.tile, [64 | 128, 64 | 128 | 256]), "the tile is not one that it has");
        assert!(matches!(self.cluster, 1 | 2), "a cluster is not 1 or 2 blocks");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T> {
    /// Those of the activations, of the weights with the group as their first batch axis, and of the output.
    pub maps: [TensorMap; 3],
    pub has_output_map: bool,
    /// That of a plain matrix.
    pub unfolding: Unfolding,
    /// The clusters of the launch.
    pub clusters: u32,
    /// The operand of which each block of a cluster has its own rows. They multicast the other.
    pub divided: u32,
    /// Its work tiles are those of whole clusters.
    pub layer: LinearArgs<T, I32>,
}

/// The kernel for operands `W` and an output of `T`, with tiling `C`. 16-bit operands are `T` too.
pub struct Instance<T = (), W = (), C = ()>(PhantomData<(T, W, C)>);

impl<T: Half + MmaInput, W: Element, C: Tiled<Tiling>> Kernel for Instance<T, W, C> {
    type Args = Args<T>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(Self::FORMAT);
    const THREADS: usize = C::TILING.block().threads();
    const SHARED_BYTES: usize = C::TILING.block().layout().end();
    const RESIDENT: Option<usize> = Some(1);
    const CLUSTER: usize = C::TILING.cluster;
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Args<T>) {
        if gpu.thread() == 0 {
            (0..2).for_each(|ab| gpu.prefetch_tensor_map(&args.maps[ab]));
        }
        const { C::TILING.block() }.run(
            gpu,
            const { C::TILING.block().layout() },
            |pipeline, _| Self::produce(gpu, args, pipeline),
            |pipeline, nth| Self::consume(gpu, args, pipeline, nth),
        );
    }
}

impl<T: Half + MmaInput, W: Element, C: Tiled<Tiling>> Instance<T, W, C> {
    const FORMAT: Format = match (W::DTYPE, size_of::<W>()) {
        (Some(DType::F8E4M3), _) => Format::E4M3,
        (Some(DType::I8), _) => Format::I8,
        (None, 2) => T::FORMAT,
        _ => panic!("the operands are not f8e4m3, i8 or b16"),
    };
    const K_TILE: usize = KTile::ROW_BYTES / size_of::<W>();

    /// Calls `work` with each of this block's tiles.
    #[inline]
    fn each_tile(gpu: impl Gpu, args: &Args<T>, mut work: impl FnMut(WorkTile)) {
        let (cluster, tile) = (C::TILING.cluster as u32, C::TILING.tile.map(|rows| rows as u32));
        let (mut number, mut cursor) = (gpu.block()[0] / cluster, Cursor::default());
        let [down, across] = if args.divided == 0 { [cluster, 1] } else { [1, cluster] };
        let own = [gpu.block()[0] & (down - 1), gpu.block()[0] & (across - 1)];
        gpu.await_earlier_launches();
        let whole = [down * tile[0], across * tile[1]];
        while let Some(mut found) = args.layer.find(gpu, &mut cursor, number, whole) {
            (0..2).for_each(|ab| found.place.corner[ab] += (own[ab] * tile[ab]) as i32);
            work(found);
            number += args.clusters;
        }
    }

    /// A warp loads each operand. Rows past a group's end are the next one's, and their results are dropped.
    #[inline]
    fn produce(gpu: impl Gpu, args: &Args<T>, mut pipeline: Pipeline) {
        let ab = gpu.shuffle(gpu.thread() / 32 % 4, 0);
        if ab > 1 {
            return;
        }
        let [rows, columns] = C::TILING.tile;
        let (rows, offset) = if ab == 0 { (rows, 0) } else { (columns, rows * KTile::ROW_BYTES) };
        let k_tile = KTile { rows, bytes: size_of::<W>(), k_major: true };
        let multicast = match C::TILING.cluster > 1 && ab != args.divided {
            true => Multicast { log2: 1, own: gpu.block()[0] % 2, mask: 3 },
            false => Multicast::ALONE,
        };
        Self::each_tile(gpu, args, |WorkTile { group, place: Subtile { corner, .. }, k_range }| {
            let (row, group) = if ab == 0 { (corner[0], 0) } else { (corner[1], group) };
            for k in k_range.step_by(Self::K_TILE) {
                let stage = pipeline.acquire(gpu);
                gpu.wave_barrier();
                stage.expect_bytes(gpu, k_tile.size());
                stage.load(
                    gpu,
                    (k_tile, offset),
                    (&args.maps[ab as usize], None),
                    [row, k, group, 0, 0],
                    multicast,
                );
            }
        });
        pipeline.close(gpu);
    }

    #[inline]
    fn consume(gpu: impl Gpu, args: &Args<T>, mut pipeline: Pipeline, warpgroup: u32) {
        let layer = &args.layer;
        let map = args
            .has_output_map
            .then_some(StoreMap { map: &args.maps[2], unfolding: &args.unfolding });
        let mut store = EpilogueStore::new(gpu, layer.finisher(), map, pipeline.layout.epilogue);
        let (row, warp) = (64 * warpgroup, gpu.shuffle(gpu.thread() / 32, 0) as i32);
        Self::each_tile(gpu, args, |WorkTile { group, place: tile, k_range }| {
            let k_range = Wrapping(k_range.start)..Wrapping(k_range.end);
            if tile.corner[0] + row as i32 >= tile.end {
                // It has no rows, and leaves the tensor cores to the other.
                for _ in (k_range.end - k_range.start).steps_of(Self::K_TILE) {
                    let stage = pipeline.wait_full(gpu);
                    gpu.wave_barrier();
                    pipeline.release(gpu, stage);
                }
                return;
            }
            let corner = [tile.corner[0] + warp * SUBTILE_ROWS as i32, tile.corner[1]];
            let lane = (gpu.thread() % 32) as i32;
            let own = Subtile { corner: [corner[0] + lane / 4, corner[1] + lane % 4 * 2], ..tile };
            let scales = Scales { gpu, layer, group, corner: own.corner, width: C::TILING.tile[1] };
            if const { size_of::<W>() == 1 } {
                scales.prefetch(k_range.start.0 / SCALE_BLOCK as i32);
            }
            let mut registers = C::Registers::<f32>::zeros();
            if k_range.is_empty() {
                // Only the epilogue is left.
            } else if const { size_of::<W>() == 2 } {
                let rows = (row, C::TILING.tile[0]);
                warpgroup::multiply::<T, _, _, true, true>(
                    gpu,
                    &mut pipeline,
                    &k_range,
                    rows,
                    &mut registers,
                );
            } else if const { matches!(Self::FORMAT, Format::I8) } {
                let start = |stage, acc: &mut [f32]| Self::start(gpu, stage, [row, 0], acc);
                let last = warpgroup::main_loop::<W, _>(
                    gpu,
                    &mut pipeline,
                    &k_range,
                    registers.as_mut(),
                    start,
                );
                warpgroup::drain(gpu, &pipeline, last, registers.as_mut());
            } else {
                let both_have_rows = C::TILING.tile[0] > 64 && tile.corner[0] + 64 < tile.end;
                let (acc, own) = (registers.as_mut(), (row, both_have_rows));
                Self::multiply_fp8(gpu, &mut pipeline, &k_range, own, &scales, acc);
            }

            let acc = registers.as_mut();
            if const { matches!(Self::FORMAT, Format::I8) } && !layer.is_integer {
                let [of_rows, [of_all, _]] = scales.factors(0);
                let value = |bits: f32| bits.to_bits() as i32 as f32;
                (0..acc.len()).for_each(|i| acc[i] = value(acc[i]) * of_rows[i / 2 % 2] * of_all);
            }
            if const { size_of::<W>() == 1 } {
                scales.scale_columns(acc);
            }
            if !layer.is_integer && corner[0] + SUBTILE_ROWS as i32 <= tile.end {
                store.write(
                    gpu,
                    [0, 0, 0, tile.split.into()],
                    corner.map(|at| I32::of(at.into())),
                    acc,
                );
            } else if corner[0] < tile.end {
                Self::write_from_registers(gpu, layer, own, acc);
            }
        });
        store.close(gpu);
    }

    /// Starts the `wgmma`s of a stage of 8-bit operands, from those `rows` of each. For fp8 they replace `acc`.
    #[inline]
    fn start(gpu: impl Gpu, stage: u32, rows: [u32; 2], acc: &mut [f32]) {
        let k_tile = KTile { rows: 64, bytes: 1, k_major: true };
        let starts = [rows[0], C::TILING.tile[0] as u32 + rows[1]]
            .map(|row| stage + row * KTile::ROW_BYTES as u32);
        for step in 0..KTile::STEPS {
            let at = starts.map(|start| gpu.place_descriptor(k_tile.descriptor(start, 0, step)));
            let accumulates = step > 0 || Self::FORMAT == Format::I8;
            warpgroup::with_width!(Self::WIDTH => N in [64, 128, 256], {
                // SAFETY: the stage is full, and the caller waits before it releases it or reads `acc`.
                unsafe { gpu.wgmma_of_bytes::<N>(Self::FORMAT, at, acc, accumulates) }
            });
        }
    }

    /// The N of those `wgmma`s. For fp8 it is one block of the weights' scales at most.
    const WIDTH: usize = match (Self::FORMAT, C::TILING.tile[1]) {
        (Format::E4M3, SCALE_BLOCK..) => SCALE_BLOCK,
        (_, all) => all,
    };

    /// The tensor cores keep only 14 bits of a sum of fp8 products. So each K tile has a sum of its own, which is added to `acc`
    /// in f32, times all the scales but those of single columns.
    ///
    /// Two warpgroups take turns at starting their `wgmma`s. They would otherwise fall into step, and leave the tensor cores idle
    /// while both add. That does not pay where each turn also loads scales.
    #[inline]
    fn multiply_fp8<G: Gpu>(
        gpu: G,
        pipeline: &mut Pipeline,
        k_range: &Range<I32>,
        (row, both_have_rows): (u32, bool),
        scales: &Scales<'_, G, T>,
        acc: &mut [f32],
    ) {
        let (registers, mut partial) = (Self::WIDTH / 2, [0.0; SCALE_BLOCK / 2]);
        let (partial, count) = (&mut partial[..registers], acc.len() / registers);
        let [first, end] =
            [k_range.start, k_range.end].map(|k| (k.0 as u32).div_ceil(SCALE_BLOCK as u32) as i32);
        let (mut next, has_blocks) =
            (scales.factors(first), scales.layer.scale_kind == ScaleKind::Blocks);
        let take_turns = both_have_rows && (count > 1 || !has_blocks);
        let meet = |is_wanted: bool| {
            if take_turns && is_wanted {
                gpu.named_barrier(1, 2 * WARPGROUP as u32);
            }
        };

        meet(row > 0);
        for block in first..end {
            let stage = pipeline.wait_full(gpu);
            let mut factors = [[0.0; 2]; 2];
            for nth in 0..count {
                meet(true);
                gpu.wgmma_fence();
                Self::start(gpu, stage.address, [row, (nth * Self::WIDTH) as u32], partial);
                gpu.wgmma_commit();
                meet(true);
                if nth == 0 {
                    factors = next[1].map(|of_columns| next[0].map(|of_row| of_row * of_columns));
                    gpu.pin(factors.as_flattened_mut());
                    if has_blocks {
                        next = scales.of_blocks(block + 1);
                    }
                }
                gpu.wgmma_wait(0, partial);
                if nth + 1 == count {
                    pipeline.release(gpu, stage);
                }
                let acc = &mut acc[nth * registers..][..registers];
                (0..registers)
                    .for_each(|i| acc[i] = fma(partial[i], factors[nth][i / 2 % 2], acc[i]));
                gpu.pin(acc);
            }
        }
        meet(row == 0);
    }

    /// For i32, and for a subtile in which its group ends.
    #[inline]
    fn write_from_registers(
        gpu: impl Gpu,
        layer: &LinearArgs<T, I32>,
        own: Subtile,
        acc: &mut [f32],
    ) {
        let at = |nth: usize| [nth / 2 % 2 * 8, nth / 4 * 8 + nth % 2];
        if Self::FORMAT == Format::I8 && layer.is_integer && layer.epilogue.has_vectors {
            let output = layer.view::<f32>(OUTPUT, own);
            let output = output.map(|all| (*all).contiguous::<1>());
            let pairs = (0..acc.len() / 2).map(|pair| 2 * pair);
            return pairs
                .for_each(|nth| output.write(gpu, at(nth).map(I32::count), &acc[nth..][..2]));
        }
        let columns =
            layer.finisher().lengths()[1].0 - own.corner[1] + (gpu.thread() % 4 * 2) as i32;
        layer.write_accumulator(gpu, own, (1, columns.min(2 * acc.len() as i32)), at, acc);
    }
}
