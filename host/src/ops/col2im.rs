//! col2im: adding columns back into an image.

use std::array::from_fn;

use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{Tiles, col2im_gather as gather, col2im_scatter as scatter};
use tilekit_kernels::layout::{Cover, Radix};
use tilekit_kernels::view::View;

use super::choose::{ONLY_ON_REQUEST, Offer, Problem, TOO_MANY_BLOCKS, Verdict, require};
use super::geometry::Geometry;
use super::plan::{Call, Options};
use super::transfer::{Axis, Transfer};
use super::{overlapped, tiles, waste};
use crate::backend::Launch;
use crate::fields::Index;
use crate::tuning::Key;
use crate::{
    DType, Device, Error, Instance, Plan, Result, Stream, Tensor, TensorDesc, Tiling, Window,
};

/// How col2im adds up the entries that touch a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Col2ImAlgorithm {
    /// Each pixel sums its own entries, in f32 (f64 for f64), and rounds once. Every run gives the
    /// same bits.
    Gather,
    /// A blockwise copy with atomic adds, for f32 and f64. The order of the sums varies.
    Scatter,
}

/// Sums every column entry into the pixel that it touches, and drops those in the padding.
///
/// The image is `[N, C, spatial...]` with any strides, in f32, f64, f16 or bf16.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Col2Im {
    window: Window,
    accumulate: bool,
    algorithm: Option<Col2ImAlgorithm>,
    tiling: Tiling,
}

impl Col2Im {
    /// Overwrites the image: pixels that no window touches become 0.
    pub fn new(window: Window) -> Self {
        Self { window, accumulate: false, algorithm: None, tiling: Tiling::new() }
    }

    /// Whether to add to what the image holds.
    #[must_use]
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    /// Without this it gathers, unless the tiling is one that only scatter has.
    #[must_use]
    pub fn algorithm(self, algorithm: Col2ImAlgorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it.
    pub fn plan(&self, device: &Device, columns: &TensorDesc, image: &TensorDesc) -> Result<Plan> {
        let geometry = Geometry::new(&self.window, image, columns)?;
        if !matches!(image.dtype(), DType::F32 | DType::F64 | DType::F16 | DType::Bf16) {
            return Err(Error::UnsupportedType { operation: "col2im", dtype: image.dtype() });
        }
        // Patches that only change places are a permutation.
        let patches = (geometry.as_copy().filter(|_| geometry.is_partition() && !self.accumulate))
            .map(|axes| {
                Transfer::new(axes.map(Axis::reversed), columns, image, Conversion::DEFAULT)
            });
        let problem = Folding { options: self, geometry, patches, image };
        Plan::new(device, self, &problem, columns, image)
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, columns: &Tensor, image: &mut Tensor) -> Result<()> {
        Call::Col2Im(self.clone()).run(stream, columns, image)
    }
}

impl Options for Col2Im {
    fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let algorithm = self.algorithm.map(|algorithm| match algorithm {
            Col2ImAlgorithm::Gather => "gather",
            Col2ImAlgorithm::Scatter => "scatter",
        });
        let key =
            self.window.add_to(Key::new("col2im")).with("columns", self.window.columns.name());
        key.flag("accumulate", self.accumulate).maybe("algorithm", algorithm)
    }
}

impl Stream {
    /// [`Col2Im`] with its defaults, in one call. The plan is cached.
    pub fn col2im(&self, columns: &Tensor, image: &mut Tensor, window: &Window) -> Result<()> {
        Call::Col2Im(Col2Im::new(window.clone())).run(self, columns, image)
    }
}

struct Folding<'a> {
    options: &'a Col2Im,
    geometry: Geometry,
    patches: Option<Transfer>,
    image: &'a TensorDesc,
}

impl Problem for Folding<'_> {
    fn subject(&self) -> (&'static str, DType) {
        let scatters = self.options.algorithm == Some(Col2ImAlgorithm::Scatter);
        (if scatters { "scatter col2im" } else { "col2im" }, self.geometry.dtype)
    }

    fn is_empty(&self) -> bool {
        self.image.is_empty()
    }

    fn is_narrow(&self) -> bool {
        self.geometry.is_narrow
    }

    fn considers(&self, instance: &Instance) -> bool {
        let (dtype, algorithm) = (self.geometry.dtype, self.options.algorithm);
        let allows =
            |this| algorithm.is_none_or(|asked| asked == this) && instance.serves(dtype, dtype);
        match instance.kernel() {
            "col2im_gather" => allows(Col2ImAlgorithm::Gather),
            "col2im_scatter" => allows(Col2ImAlgorithm::Scatter),
            _ => {
                algorithm.is_none()
                    && self.patches.as_ref().is_some_and(|copy| copy.considers(instance))
            }
        }
    }

    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        match (instance.tiling_as(), instance.tiling_as(), &self.patches) {
            (Some(tiling), ..) => self.gather::<I>(instance, tiling),
            (_, Some(tiling), _) => self.scatter::<I>(instance, tiling),
            (.., patches) => {
                patches.as_ref().ok_or("it is no col2im kernel")?.offer::<I>(instance, limit)
            }
        }
    }
}

impl Folding<'_> {
    fn gather<I: Index>(&self, instance: &'static Instance, tiling: &gather::Tiling) -> Verdict {
        let channels_last = tiling.channels_last == 1;
        let geometry @ Geometry { image, columns, .. } = self.geometry.in_planes(channels_last);
        require(
            match channels_last {
                true => geometry.vectorises_channels(tiling.vector),
                false => image.vectorises(&[4], tiling.vector),
            },
            "its vectors need rows or channels that are contiguous and aligned, in whole vectors",
        )?;

        let slides = geometry.slides();
        let covers =
            from_fn(|axis| Cover::<I>::new(columns.strided([2 + axis, 5 + axis]), slides[axis]));
        let planes = image.axes[1].0;
        let teams = tiles(planes, tiling.planes);
        let pixels = tiling.order().map(|axis| if axis == 1 { teams } else { image.axes[axis].0 });
        let tile = [tiling.threads * tiling.vector];
        let args = gather::Args::<(), I> {
            columns: View::new(0, columns.strided([0, 1])),
            image: View::new(0, image.whole()),
            covers,
            pixels: Radix::new(pixels),
            tiles: Tiles::new([pixels.iter().product()], tile).ok_or(TOO_MANY_BLOCKS)?,
            accumulate: self.options.accumulate,
        };
        let launch = launch!(instance, args.tiles, args: columns, image);

        let cost = self.gather_cost(tiling, planes, covers.map(|cover| cover.most_pairs.get()));
        Ok(Offer { cost, launches: vec![launch] })
    }

    /// Gathering is bound by memory if its threads have enough bytes in flight, and few enough
    /// instructions for each byte. The constants are counted from the sm_90 code.
    fn gather_cost(&self, tiling: &gather::Tiling, planes: i64, pairs: [i64; 3]) -> f64 {
        const SETUP: f64 = 200.0;
        const PER_BATCH: f64 = 30.0;
        const PER_LOAD: f64 = 6.0;
        let Geometry { image, columns, dtype, .. } = self.geometry;
        let (size, is_last) = (dtype.bytes() as f64, tiling.channels_last == 1);
        let width = if is_last { tiling.vector } else { 1 } as f64;
        let batches = pairs[0] as f64
            * (pairs[1] as f64 / tiling.taps[0] as f64).ceil()
            * (pairs[2] as f64 / tiling.taps[1] as f64).ceil();
        let pixels = (tiling.planes * tiling.vector) as f64 / waste(planes, tiling.planes);
        let read = pixels * size * columns.len() as f64 / image.len() as f64;

        let loads = batches * tiling.registers() as f64 / width;
        let instructions =
            (SETUP + PER_BATCH * batches + PER_LOAD * (loads + pixels)) / (read + pixels * size);
        // A thread waits out the memory's latency once for each batch.
        let starved = 3.0 * batches / (read + pixels * size);
        // Each plane or pixel is another stream of addresses, and DRAM does best with few.
        let streams = 0.008 * tiling.planes as f64
            + if is_last { 0.0 } else { 0.03 * (tiling.vector - 1) as f64 };
        let uncoalesced = if is_last == self.geometry.is_channels_last() { 0.0 } else { 4.0 };
        overlapped(1.0 + starved + streams + uncoalesced, instructions)
    }

    fn scatter<I: Index>(&self, instance: &'static Instance, tiling: &scatter::Tiling) -> Verdict {
        let Geometry { image, columns, .. } = self.geometry;
        let (matrix, cost) = self.geometry.matrix(tiling, 1)?;
        let args = scatter::Args::<(), I> {
            columns: View::new(0, columns.whole()),
            image: View::new(0, image.whole()),
            matrix,
        };
        let mut launches =
            if self.options.accumulate { Vec::new() } else { Transfer::clear(self.image)? };
        launches.push(launch!(instance, matrix.tiles, args: columns, image));
        // A gather's results repeat, so it always comes first.
        Ok(Offer { cost: ONLY_ON_REQUEST * cost, launches })
    }
}
