//! A correlation as a problem for GEMM's kernels. Those that load by TMA can slide the window
//! themselves, in im2col mode.

use std::array::from_fn;
use std::marker::PhantomData;
use std::sync::Arc;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::gemm::persistent::Overlap;
use tilekit_kernels::layout::{Divisor, I32, Index as _, KTile, Radix, Slide};
use tilekit_kernels::pipeline::Unfolding;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, coalesced};
use super::phase::{Limits, Phase};
use super::problem::ConvKernel;
use crate::ops::axes::volume;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::kernels::{GemmKernel, Loader};
use crate::ops::gemm::persistent::{Implicit, no_unfolding};
use crate::ops::gemm::problem::GemmProblem;
use crate::ops::gemm::product::{BatchedMatrix, Product};
use crate::plan::search::INDEX_32_LIMIT;
use crate::plan::{Context, Index, Launch, Refusal};

const RESULTS: [usize; 3] = [OUTPUT, OUTPUT + 1, OUTPUT + 2];

/// Matrices, and the lengths of their batch axes.
type Batch = (BatchedMatrix, [i64; 3]);

/// One of GEMM's kernels.
pub struct AsGemm<K>(PhantomData<K>);

impl<K: GemmKernel> ConvKernel for AsGemm<K> {
    type Tiling = K::Tiling;
    type Schedule = &'static K::Tiling;
    const USES_TMA: bool = matches!(K::LOADER, Loader::Tma);

    fn schedule<I: Index>(
        tiling: &'static K::Tiling,
        phase: &Phase,
        context: &Context,
    ) -> Result<(f64, Self::Schedule), Refusal> {
        let (share, context) = Self::own(phase, &Context { is_estimate: true, ..*context });
        Ok((share * phase.gemm(K::LOADER)?.candidate::<K, I>(tiling, &context)?.cost, tiling))
    }

    fn launch<I: Index>(
        tiling: &Self::Schedule,
        phase: &Phase,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        Ok(phase.gemm(K::LOADER)?.candidate::<K, I>(tiling, &Self::own(phase, context).1)?.launches)
    }
}

impl<K: GemmKernel> AsGemm<K> {
    /// A phase's share of the SMs, and the context of a card that has only those. Phases that run side by
    /// side read the image at about the same time, so it comes from DRAM once.
    fn own(phase: &Phase, context: &Context) -> (f64, Context) {
        let (all, mut card) = (context.card.multiprocessors, context.card);
        if !(Self::USES_TMA && card.has_dependent_launch) || phase.overlap.0 == Overlap::None {
            return (1.0, *context);
        }
        // The SMs of a TPC come in pairs.
        card.multiprocessors = ((phase.overlap.1 * all as f64) as usize / 2 * 2).max(2);
        (phase.overlap.1, Context { card, limit: context.limit / phase.overlap.1, ..*context })
    }
}

impl Phase {
    /// For kernels with that `loader`.
    pub fn as_gemm(&self, loader: Loader) -> Option<GemmProblem> {
        let (product, implicit) = match &self.scatter {
            None => self.as_product(loader)?,
            Some(scatter) => {
                let (product, mut implicit) = self.windows_as_rows()?;
                (implicit.scattered, implicit.unfolding.scatters) = (Some(scatter.map()), 1);
                (product, Some(implicit))
            }
        };
        let Limits { precision, workspace_bytes, forced } = self.limits;
        let mut problem = GemmProblem::new(product, precision, workspace_bytes);
        problem.implicit = implicit.map(Arc::new);
        (problem.forced, problem.splits) = forced.map_or((None, 0), |it| (Some(it.0), it.1));
        if loader == Loader::Tma {
            problem.overlap = self.overlap.0;
        }
        Some(problem)
    }
}

impl Correlation {
    /// Of two forms, TMA takes the one that has fewer and larger products.
    fn as_product(&self, loader: Loader) -> Option<(Product, Option<Implicit>)> {
        if self.spreads != [1; 3] {
            return None;
        }
        let (plain, members) = (self.plain(), |product: &Product| product.size().members());
        let most = plain.as_ref().map_or(i64::MAX, members);
        let implicit = (loader == Loader::Tma && most > self.groups.length)
            .then(|| {
                self.windows_as_rows()
                    .or_else(|| self.windows_as_k())
                    .or_else(|| self.images_as_k())
            })
            .flatten()
            .filter(|(product, _)| members(product) < most);
        let (product, implicit) = implicit.unzip();
        Some((product.or(plain)?, implicit))
    }

    /// If nothing is in the padding and the axes merge, as with 1x1 filters.
    fn plain(&self) -> Option<Product> {
        if !(0..3).all(|i| self.is_inside(i)) {
            return None;
        }
        let (rows, k_axes, all) =
            (self.ordered(&self.rows), self.ordered(&self.k_axes), [0, 1, 2, 3, 4]);
        let ([outer, inner, row], [k]) = (coalesced(&rows, &all)?, coalesced(&k_axes, &all)?);
        Some(self.product([self.groups, outer, inner], row, k)?.simplified())
    }

    pub fn is_inside(&self, i: usize) -> bool {
        self.pads[i] == 0 && self.lasts()[i] < self.pixels[i].0
    }

    fn product(&self, batch: [Axis; 3], row: Axis, k: Axis) -> Option<Product> {
        let result = |tensor| self.matrix(tensor, batch, [row, self.channels]);
        Some(Product {
            is_gated: false,
            has_sigmoid: false,
            unfolded: None,
            dtype: self.dtype,
            batch: batch.map(|axis| axis.length),
            operands: [
                self.matrix(IMAGE, batch, [row, k])?,
                self.matrix(FILTER, batch, [self.channels, k])?,
            ],
            output: result(OUTPUT)?,
            addends: [result(OUTPUT + 1), result(OUTPUT + 2)],
        })
    }

    /// A forward pass or a data gradient. K runs over the taps, each with its channels in whole K tiles.
    /// A result whose images are not evenly spaced rows is a batch of them.
    fn windows_as_rows(&self) -> Option<(Product, Implicit)> {
        let (all, backwards) = self.joined_along_x(false).with_rising_taps();
        let ([n, spatial @ ..], [c, taps @ ..]) = (all.rows, all.k_axes);
        let (images, [row]) = match coalesced(&all.rows, &RESULTS) {
            Some(row) => (Axis::ONE, row),
            None => (n, coalesced(&spatial, &RESULTS)?),
        };
        let k_of_tap = (c.length as u64).next_multiple_of(self.k_tile() as u64) as i64;
        let k = Axis { length: volume(&taps).checked_mul(k_of_tap)?, ..c };
        // Only the end of the tensor's channels reads as zeros.
        if k.length > INDEX_32_LIMIT || (all.groups.length > 1 && k_of_tap > c.length) {
            return None;
        }
        let (image, mut unfolding) = all.unfolding(all.rows, all.k_axes)?;
        (unfolding.entries, unfolding.k_of_tap) = (Divisor::new(k_of_tap), Divisor::new(k_of_tap));
        for (slide, first) in (0..3).filter(|&i| backwards[i]).map(|i| (2 - i, taps[i].length - 1))
        {
            let dilation = unfolding.slides[slide].dilation;
            (unfolding.first_tap[slide], unfolding.slides[slide].dilation) =
                (I32::of(first) * dilation, -dilation);
        }
        let product = all.product([all.groups, images, Axis::ONE], row, k)?;
        let filter;
        (filter, unfolding.tap_strides) = all.filter_by_taps()?;
        Some(all.implicit((product, true), (image, unfolding), filter))
    }

    /// A weight gradient. Unless the channels are whole swizzle atoms, it is a batch with a product for
    /// each tap.
    fn windows_as_k(&self) -> Option<(Product, Implicit)> {
        let all = self.joined_along_x(true);
        let ([c, z, y, x], (image, mut unfolding)) =
            (all.rows, all.unfolding(all.k_axes, all.rows)?);
        let (mut tap, mut row) = (coalesced::<1>(&[z, y, x], &RESULTS)?[0], c);
        if c.length % self.k_tile() == 0
            && let Some([both]) = coalesced(&[tap, c], &RESULTS)
        {
            (tap, row, unfolding.entries) = (Axis::ONE, both, Divisor::new(c.length));
        }
        let product = all.product(
            [all.groups, Axis::ONE, tap],
            row,
            coalesced::<1>(&all.k_axes, &[FILTER])?[0],
        )?;
        let other = (product.operands[1], product.batch);
        Some(all.implicit((product, false), (image, unfolding), other))
    }

    /// The weight gradient of a channels-first layer with a 1x1 filter. K runs over the images, each
    /// with its pixels in whole K tiles.
    fn images_as_k(&self) -> Option<(Product, Implicit)> {
        let ([n, windows @ ..], all) = (self.k_axes, [0, 1, 2, 3, 4]);
        let ([row], [pixels]) = (coalesced(&self.rows, &all)?, coalesced(&windows, &all)?);
        let k_of_image = (pixels.length as u64).next_multiple_of(self.k_tile() as u64) as i64;
        let k = Axis { length: n.length.checked_mul(k_of_image)?, ..pixels };
        let (batch, lengths) = ([self.groups, Axis::ONE, n], [self.groups.length, 1, n.length]);
        let image = self.matrix(IMAGE, batch, [row, pixels])?.k_tile_map(lengths, 1, true, 1)?;
        let other = self.matrix(FILTER, batch, [self.channels, pixels])?;
        other.k_tile_map(lengths, 1, true, 1)?;
        if !(0..3).all(|i| self.is_inside(i)) || k.length > INDEX_32_LIMIT {
            return None;
        }
        let product = self.product([self.groups, Axis::ONE, Axis::ONE], row, k)?;
        // To the kernel, each image is a tap.
        let (k_of_tap, tap_strides) = (Divisor::new(k_of_image), [1, 0, 0].map(I32::of));
        let unfolding = Unfolding { k_of_tap, tap_strides, ..no_unfolding() };
        let operand = self.placement(IMAGE).operand;
        Some((
            product,
            Implicit { operand, image, unfolding, other: (other, lengths), scattered: None },
        ))
    }

    /// The K of a K tile.
    fn k_tile(&self) -> i64 {
        (KTile::ROW_BYTES / self.dtype.bytes()) as i64
    }

    /// The image's own strides stand in for those of its column matrix, which has none.
    fn implicit(
        &self,
        (mut product, is_k_major): (Product, bool),
        (image, unfolding): (TensorMap, Unfolding),
        other: Batch,
    ) -> (Product, Implicit) {
        let (matrix, pitch) =
            (&mut product.operands[0], image.strides[0] as i64 / self.dtype.bytes() as i64);
        matrix.strides = if is_k_major { [pitch, 1] } else { [1, pitch] };
        matrix.batch_strides = [pitch; 3];
        product.unfolded = Some((0, image.lengths.iter().product::<u64>() as f64));
        (
            product,
            Implicit {
                operand: self.placement(IMAGE).operand,
                image,
                unfolding,
                other,
                scattered: None,
            },
        )
    }

    /// If the taps along x and the channels are contiguous together, and meet no padding, they are
    /// the channels of a filter that is 1 wide. Few channels then fill more of a K tile.
    fn joined_along_x(mut self, taps_are_rows: bool) -> Self {
        let (is_inside, k_tile) = (self.is_inside(2), self.k_tile());
        let [taps, windows] = if taps_are_rows {
            [&mut self.rows, &mut self.k_axes]
        } else {
            [&mut self.k_axes, &mut self.rows]
        };
        let applies = is_inside && self.groups.length == 1 && taps[0].length % k_tile != 0;
        if let Some([both]) = coalesced(&[taps[3], taps[0]], &[0, 1, 2, 3, 4]).filter(|_| applies) {
            (taps[0], taps[3]) = (Axis { moves: [0; 3], ..both }, Axis::ONE);
            self.pixels[2] = (windows[3].length, windows[3].strides[IMAGE]);
            windows[3] = windows[3].moving(2, 1, self.pixels[2].1);
        }
        self
    }

    /// With each axis of the taps in the filter's order, and whether that is backwards in the image.
    fn with_rising_taps(mut self) -> (Self, [bool; 3]) {
        let backwards = from_fn(|i| self.k_axes[1 + i].strides[FILTER] < 0);
        for i in (0..3).filter(|&i| backwards[i]) {
            let Axis { length, strides, .. } = self.k_axes[1 + i];
            self.advance(FILTER, (length - 1) * strides[FILTER]);
            self.k_axes[1 + i].strides[FILTER] = -strides[FILTER];
        }
        (self, backwards)
    }

    /// The filter as a matrix for each tap, if TMA can load that, and how far apart the taps are in the
    /// last batch axis. A phase of a stride skips some taps, so that axis counts vectors.
    fn filter_by_taps(&self) -> Option<(Batch, [I32; 3])> {
        let [c, taps @ ..] = self.k_axes;
        let vector = (WIDEST_ACCESS / self.dtype.bytes()) as i64;
        if taps.iter().any(|axis| axis.strides[FILTER] % vector != 0) {
            return None;
        }
        let steps = taps.map(|axis| axis.strides[FILTER] / vector);
        let last: i64 = (0..3).map(|i| (taps[i].length - 1).max(0) * steps[i]).sum();
        let member = Axis { length: last + 1, strides: [vector; 5], ..Axis::ONE };
        let batch = [self.groups, Axis::ONE, member];
        let matrix = self.matrix(FILTER, batch, [self.channels, c])?;
        let lengths = batch.map(|axis| axis.length);
        matrix.k_tile_map(lengths, 1, !matrix.is_column_major(), 1)?;
        Some(((matrix, lengths), steps.map(I32::of)))
    }

    /// Whether `wgmma` can read it so. It takes tf32 only K-major.
    pub fn has_filter_for_tma(&self) -> bool {
        let filter = self.with_rising_taps().0.filter_by_taps();
        filter.is_some_and(|((matrix, _), _)| self.dtype.bytes() == 2 || !matrix.is_column_major())
    }

    /// The image's map in im2col mode, if it has one, and how a kernel finds its boxes.
    fn unfolding(&self, windows: [Axis; 4], taps: [Axis; 4]) -> Option<(TensorMap, Unfolding)> {
        let (placement, groups, c) = (self.placement(IMAGE), self.groups, taps[0]);
        let vector = (WIDEST_ACCESS / placement.element_bytes) as i64;
        let [z, y, x] = self.pixels;
        let axes = [x, y, z, (windows[0].length, windows[0].strides[IMAGE])];
        let is_aligned = |(length, stride): (i64, i64)| {
            length == 1 || (length > 1 && stride > 0 && stride % vector == 0)
        };
        let is_reached = self.fits_32_bits()
            && self.has_window()
            && (c.strides[IMAGE], placement.alignment % WIDEST_ACCESS) == (1, 0)
            && (groups.length == 1
                || (groups.strides[IMAGE] == c.length && c.length % vector == 0))
            && axes.into_iter().all(is_aligned)
            && volume(&windows) * volume(&taps) > 0;
        if !is_reached {
            return None;
        }

        // From here on x is first.
        let step = |axes: [Axis; 4], i: usize| axes[3 - i].moves[2 - i].max(1);
        let travel = |axes: [Axis; 4], i: usize| (axes[3 - i].length - 1) * step(axes, i);
        let narrow = |number: i64| number.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let is_used = |&i: &usize| {
            axes[i].0 > 1 || self.pads[2 - i] != 0 || travel(windows, i) + travel(taps, i) > 0
        };
        let map = TensorMap {
            address: placement.start as u64,
            lengths: [groups.length * c.length, x.0, y.0, z.0, axes[3].0].map(|length| length as u64),
            strides: axes.map(|(length, stride)| if length > 1 { stride } else { vector } as u64 * placement.element_bytes as u64),
            box_rows: 0,
            element_bytes: placement.element_bytes as u32,
            spatial_axes: (0..3).rfind(is_used).map_or(1, |i| i as u32 + 1),
            lower: from_fn(|i| narrow(-self.pads[2 - i])),
            upper: from_fn(|i| narrow(travel(windows, i) - self.pads[2 - i] - (axes[i].0 - 1))),
            steps: from_fn(|i| narrow(step(windows, i)) as u32),
        };
        let slide = |i: usize| {
            let [stride, dilation, pad] =
                [step(windows, i), step(taps, i), self.pads[2 - i]].map(I32::of);
            Slide { stride, dilation, pad }
        };
        let unfolding = || Unfolding {
            spatial_axes: map.spatial_axes,
            windows: Radix::new(windows.map(|axis| axis.length)),
            taps: Radix::new(from_fn(|i| taps[1 + i].length)),
            channels: I32::of(c.length),
            slides: from_fn(slide),
            ..no_unfolding()
        };
        map.encodes(from_fn(|i| travel(taps, i))).then(|| (map, unfolding()))
    }
}
