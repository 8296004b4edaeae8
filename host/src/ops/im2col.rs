//! im2col: laying an image's windows out as columns.

use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{
    Tiles, im2col_entries as entries, im2col_plain as plain, im2col_windows as windows,
};
use tilekit_kernels::layout::{Index, Radix};
use tilekit_kernels::view::View;

use super::choose::{Offer, Problem, TOO_MANY_BLOCKS, Verdict, require};
use super::geometry::Geometry;
use super::plan::Call;
use super::planes::Planes;
use super::transfer::Transfer;
use super::waste;
use crate::backend::Launch;
use crate::{DType, Device, Instance, Plan, Result, Stream, Tensor, TensorDesc, Tiling, Window};

const NO_VECTORS: &str = "its vectors need entries that are contiguous and aligned, in whole vectors";

/// Copies each window of an image into a column. Taps in the padding give 0.
///
/// The image is `[N, C, spatial...]` with any strides, in any type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Im2Col {
    window: Window,
    tiling: Tiling,
}

impl Im2Col {
    /// For that window.
    pub fn new(window: Window) -> Self {
        Self { window, tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it.
    pub fn plan(&self, device: &Device, image: &TensorDesc, columns: &TensorDesc) -> Result<Plan> {
        let geometry = Geometry::new(&self.window, image, columns)?;
        // With no padding, the columns are a strided view of the image.
        let view = geometry.as_copy().map(|axes| Transfer::new(axes, image, columns, Conversion::DEFAULT));
        Plan::new(device, &Unfolding { geometry, view }, &self.tiling, image, columns)
    }
}

impl Stream {
    /// [`Im2Col`] in one call. The plan is cached.
    pub fn im2col(&self, image: &Tensor, columns: &mut Tensor, window: &Window) -> Result<()> {
        Call::Im2Col(Im2Col::new(window.clone())).run(self, image, columns)
    }
}

struct Unfolding {
    geometry: Geometry,
    view: Option<Transfer>,
}

impl Problem for Unfolding {
    fn subject(&self) -> (&'static str, DType) {
        ("im2col", self.geometry.dtype)
    }

    fn is_empty(&self) -> bool {
        self.geometry.columns.len() == 0
    }

    fn is_narrow(&self) -> bool {
        self.geometry.is_narrow
    }

    fn considers(&self, instance: &Instance) -> bool {
        let dtype = self.geometry.dtype;
        (instance.kernel().starts_with("im2col") && instance.serves(dtype, dtype))
            || self.view.as_ref().is_some_and(|view| view.considers(instance))
    }

    fn offer<I: Index>(&self, instance: &'static Instance) -> Verdict {
        match (instance.tiling_as(), instance.tiling_as(), instance.tiling_as()) {
            (Some(tiling), ..) => self.by_windows::<I>(instance, tiling),
            (_, Some(tiling), _) => self.by_entries::<I>(instance, tiling),
            (.., Some(tiling)) => self.plain::<I>(instance, tiling),
            _ => self.view.as_ref().ok_or("it is no im2col kernel")?.offer::<I>(instance),
        }
    }
}

impl Unfolding {
    fn plain<I: Index>(&self, instance: &'static Instance, tiling: &plain::Tiling) -> Verdict {
        let (matrix, cost) = self.geometry.matrix(tiling)?;
        let args = plain::Args::<(), I> {
            image: View::new(0, self.geometry.image.whole()),
            columns: View::new(0, self.geometry.columns.whole()),
            matrix,
        };
        let launch = Launch::new(instance, matrix.tiles.grid, args, |args, tensors| {
            args.image.bind(tensors[0].address);
            args.columns.bind(tensors[1].address);
        });
        Ok(Offer { cost, launches: vec![launch] })
    }

    fn by_windows<I: Index>(&self, instance: &'static Instance, tiling: &windows::Tiling) -> Verdict {
        const WINDOWS: [usize; 5] = [0, 1, 5, 6, 7];
        let planes = Planes::new(self.geometry, tiling.planes, false);
        let Geometry { image, columns, .. } = planes.geometry;
        require(columns.vectorises(&[5, 6, 7], tiling.vector), NO_VECTORS)?;
        let (taps, windows) = (columns.lengths([2, 3, 4]), planes.lengths(&columns, WINDOWS));
        let tile = [tiling.threads * tiling.vector];
        let args = windows::Args::<(), I> {
            image: View::new(0, image.whole()),
            columns: View::new(0, columns.whole()),
            slides: self.geometry.slides(),
            teams: planes.teams(),
            taps: Radix::new(taps),
            windows: Radix::new(windows),
            tiles: Tiles::new([windows.iter().product()], tile).ok_or(TOO_MANY_BLOCKS)?,
        };
        let launch = Launch::new(instance, args.tiles.grid, args, |args, tensors| {
            args.image.bind(tensors[0].address);
            args.columns.bind(tensors[1].address);
        });
        let order = if self.geometry.is_channels_last() { 8.0 } else { 1.0 };
        let cost = 1.1 * order * planes.waste() * waste(taps.iter().product(), tiling.taps);
        Ok(Offer { cost, launches: vec![launch] })
    }

    fn by_entries<I: Index>(&self, instance: &'static Instance, tiling: &entries::Tiling) -> Verdict {
        let channels_last = tiling.channels_last == 1;
        let planes = Planes::new(self.geometry, tiling.planes, channels_last);
        let Geometry { image, columns, .. } = planes.geometry;
        require(
            match channels_last {
                true => image.vectorises(&[0], tiling.vector) && columns.vectorises(&[0], tiling.vector),
                false => planes.vectorises(&columns, &tiling.order(), tiling.vector),
            },
            NO_VECTORS,
        )?;
        let entries = planes.lengths(&columns, tiling.order());
        let tile = [tiling.runs * tiling.threads * tiling.vector];
        let args = entries::Args::<(), I> {
            image: View::new(0, image.whole()),
            columns: View::new(0, columns.whole()),
            slides: self.geometry.slides(),
            teams: planes.teams(),
            entries: Radix::new(entries),
            tiles: Tiles::new([entries.iter().product()], tile).ok_or(TOO_MANY_BLOCKS)?,
        };
        let launch = Launch::new(instance, args.tiles.grid, args, |args, tensors| {
            args.image.bind(tensors[0].address);
            args.columns.bind(tensors[1].address);
        });
        let order = if channels_last == self.geometry.is_channels_last() { 1.0 } else { 8.0 };
        Ok(Offer { cost: 1.1 * order * planes.waste(), launches: vec![launch] })
    }
}
