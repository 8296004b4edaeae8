//! A linear layer on every architecture's 16-bit matrix cores, for weights in GGUF's blocks, in 8 bits or in 16.
//!
//! The weights are the operand A of the instruction, so a few tokens waste little of it. Each wave turns its own 16 rows into
//! 16 bits in registers. Where a tile has fewer rows than that for each, the waves divide K too.

use core::marker::PhantomData;
use core::num::Wrapping;

use super::linear_args::{LinearArgs, SCALE_BLOCK, ScaleKind, Subtile, WorkTile};
use super::linear_stage::{Stage, stage_bytes};
use super::linear_wave::{Accumulator, Wave};
use super::operand_rows::RowsOf;
use super::row_groups::Cursor;
use super::weight_runs::{Encoding, Weights};
use crate::arch::{Arch, Gpu};
use crate::element::DType;
use crate::grid::Grid;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{I32, I64, Index, Pitched};
use crate::math::fma;
use crate::mma::wave::{Half, WaveAtom, with_atom};
use crate::view::{Destination, Shared, Source, View};

tiling! {
    /// A block's tile. All its sizes are powers of two.
    pub struct Tiling {
        /// The rows of the activations, up to 32, those of the weights, and the K of a stage. That K is one part for each 32
        /// threads that share 16 rows: 128 for weights of 8 bits or more, and otherwise 256.
        tile: [usize; 3] = [16, 64, 512],
        /// 128 or 256.
        threads: usize = 256,
        /// The blocks on one of Hopper's SMs.
        resident: usize = 2,
    }
}

impl Tiling {
    /// The shared memory in which that many waves along K add up their accumulators.
    const fn sum_bytes(&self, waves_k: usize) -> usize {
        4 * waves_k * self.tile[0] * self.sum_pitch()
    }

    const fn sum_pitch(&self) -> usize {
        self.tile[1] + 4
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[0].div_ceil(16) * 8
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.threads, 128 | 256), "a block does not have 128 or 256 threads");
        assert!(
            matches!(self.tile, [1..=32, 16..=128, _]),
            "the tile is too large, or has under 16 rows of weights"
        );
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T> {
    pub grid: Grid,
    /// The activations, whose rows are whole, aligned vectors, and whether they are f32.
    pub x: RowsOf,
    pub is_wide: bool,
    /// The weights, which start at a multiple of 16 bytes. So does each row, unless its blocks would not.
    pub w: RowsOf,
    /// The size of such a row.
    pub row_bytes: i32,
    pub encoding: Encoding,
    pub layer: LinearArgs<T, I64>,
}

/// The kernel for weights `W`, which are multiplied as `T`, with tiling `C`.
pub struct Instance<T = (), W = (), C = ()>(PhantomData<(T, W, C)>);

impl<T: Half, W: Weights, C: Tiled<Tiling>> Kernel for Instance<T, W, C> {
    type Args = Args<T>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = {
        let Tiling { tile: [_, rows, tile_k], threads, .. } = C::TILING;
        assert!(
            rows / 16 * tile_k == threads / 32 * W::PART,
            "each 32 threads do not have one part of 16 rows"
        );
        threads
    };
    const SHARED_BYTES: usize = {
        let (stage, reduction) =
            (stage_bytes::<W>(&C::TILING), C::TILING.sum_bytes(C::TILING.tile[2] / W::PART));
        if stage > reduction { stage } else { reduction }
    };
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Args<T>) {
        gpu.await_earlier_launches();
        // Any sooner, and several launches would queue on the SMs, each crowding onto those that happen to have room.
        gpu.admit_next_launch();
        let (number, [tokens, rows, _]) =
            (gpu.block()[1] * args.grid.width + gpu.block()[0], C::TILING.tile.map(|it| it as u32));
        let Some(work) = args.layer.find(gpu, &mut Cursor::default(), number, [tokens, rows])
        else {
            return;
        };
        let waves_k =
            with_atom!(gpu, Arch::ALL, |Atom| Self::multiply::<Atom, _>(gpu, args, &work));
        gpu.barrier();
        Self::write(gpu, args, (work.group, work.place), waves_k);
    }
}

impl<T: Half, W: Weights, C: Tiled<Tiling>> Instance<T, W, C> {
    /// The accumulator of each wave along K, as `[wave and token, row]`.
    #[inline]
    fn shared_accumulators() -> View<f32, Shared, Pitched> {
        View::new(0, Pitched(C::TILING.sum_pitch()))
    }

    /// The main loop, which leaves its accumulators in shared memory. It gives the number of waves that divide K.
    #[inline]
    fn multiply<A: WaveAtom, G: Gpu>(gpu: G, args: &Args<T>, work: &WorkTile) -> usize {
        let ([tokens, _, tile_k], wave) = (C::TILING.tile, Wave::<G, A, T, W, C>::new(gpu));
        let (&WorkTile { group, place, .. }, mut k) = (work, work.k_range.start);
        let rows =
            [args.x.between(place.corner[0], place.end), args.w.of_group(group, place.corner[1])];
        let stage = Stage::new(gpu, args, rows, work.k_range.end);

        let (zeros, mut weights) = (Accumulator::default(), stage.fetch_weights(k));
        let mut acc = zeros;
        while k < stage.end {
            // These come from the cache, so they need no registers for longer.
            let activations = stage.fetch_activations(k);
            gpu.barrier();
            stage.deposit(k, weights, activations);
            // After the barrier, ptxas would move these loads far down.
            weights = stage.fetch_weights(k + tile_k as i32);
            gpu.barrier();
            for part in wave.parts() {
                if const { W::IS_PROMOTED } {
                    let promote = Self::promotion(
                        gpu,
                        args,
                        (group, place),
                        k / SCALE_BLOCK as i32 + part as i32,
                    );
                    wave.each_register(&mut acc, wave.multiply(&stage, k, part, zeros), promote);
                } else {
                    acc = wave.multiply(&stage, k, part, acc);
                }
            }
            k += tile_k as i32;
        }

        gpu.barrier();
        wave.each_register(&mut acc, zeros, |&mut sum, _, [token, row]| {
            if token < tokens as u32 {
                let at = [wave.along_k * tokens as u32 + token, row];
                Self::shared_accumulators().write(gpu, at.map(|at| I32::of(at.into())), &[sum]);
            }
        });
        Wave::<G, A, T, W, C>::WAVES_K
    }

    /// What adds the sum of one `block` of K to a total: as an integer for i8, and otherwise times any scales of that block.
    #[inline]
    fn promotion(
        gpu: impl Gpu,
        args: &Args<T>,
        (group, Subtile { corner, .. }): (i32, Subtile),
        block: i32,
    ) -> impl Fn(&mut f32, f32, [u32; 2]) {
        let scale = move |ab, row| match args.layer.scale_kind {
            ScaleKind::Blocks => args.layer.scale(gpu, ab, [group, row, block]),
            _ => 1.0,
        };
        let of_weights = scale(1, corner[1] / SCALE_BLOCK as i32);
        move |total, sum, [token, _]| {
            *total = match Self::has_integers(args) {
                true => Self::plus(args, *total, f32::from_bits(sum as i32 as u32)),
                false => fma(sum, of_weights * scale(0, corner[0] + token as i32), *total),
            }
        }
    }

    /// With i8, an accumulator holds the bits of i32s.
    #[inline]
    fn has_integers(args: &Args<T>) -> bool {
        W::IS_PROMOTED && args.encoding.dtype == DType::I8
    }

    #[inline]
    fn plus(args: &Args<T>, a: f32, b: f32) -> f32 {
        if Self::has_integers(args) {
            f32::from_bits(a.to_bits().wrapping_add(b.to_bits()))
        } else {
            a + b
        }
    }

    /// Adds up the waves' accumulators in order, and runs the epilogue. A thread takes a column of the output, in a few rows at a time.
    #[inline]
    fn write(gpu: impl Gpu, args: &Args<T>, (group, place): (i32, Subtile), waves_k: usize) {
        let ([tokens, rows, _], layer) = (C::TILING.tile, &args.layer);
        let (together, column) = (tokens.min(4), (gpu.thread() % rows as u32) as i32);
        let mut token = (gpu.thread() / rows as u32) as i32 * together as i32;
        while place.corner[0] + token < place.end {
            let corner = [place.corner[0] + token, place.corner[1] + column];
            let mut acc = [0.0; 4];
            for i in 0..together {
                for wave in 0..waves_k {
                    let (at, mut sum) = ([token + (wave * tokens + i) as i32, column], [0.0]);
                    Self::shared_accumulators().read(gpu, at.map(Wrapping), &mut sum);
                    acc[i] = Self::plus(args, acc[i], sum[0]);
                }
                if Self::has_integers(args) && !layer.is_integer {
                    acc[i] = acc[i].to_bits() as i32 as f32;
                }
                if W::IS_PROMOTED && layer.scale_kind == ScaleKind::Rows {
                    let scale = |ab, row| layer.scale(gpu, ab, [group, row, 0]);
                    acc[i] = acc[i] * scale(0, corner[0] + i as i32) * scale(1, corner[1]);
                }
            }
            let own = Subtile { corner, ..place };
            layer.write_each(gpu, own, |nth| [nth, 0], &mut acc[..together]);
            token += (Self::THREADS / rows * together) as i32;
        }
    }
}
