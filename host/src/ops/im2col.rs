//! im2col: laying an image's windows out as columns.

use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{Tiles, im2col_entries as entries, im2col_plain as plain};
use tilekit_kernels::layout::{Divisor, Radix};
use tilekit_kernels::view::View;

use super::choose::{Offer, Problem, TOO_MANY_BLOCKS, Verdict, require};
use super::geometry::{Geometry, Side};
use super::plan::{Call, Options};
use super::transfer::Transfer;
use super::{overlapped, waste};
use crate::backend::Launch;
use crate::fields::Index;
use crate::tuning::Key;
use crate::{DType, Device, Instance, Plan, Result, Stream, Tensor, TensorDesc, Tiling, Window};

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
        Plan::new(device, self, &Unfolding::new(&self.window, image, columns)?, image, columns)
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, image: &Tensor, columns: &mut Tensor) -> Result<()> {
        Call::Im2Col(self.clone()).run(stream, image, columns)
    }
}

impl Options for Im2Col {
    fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        self.window.add_to(Key::new("im2col")).with("columns", self.window.columns.name())
    }
}

impl Stream {
    /// [`Im2Col`] in one call. The plan is cached.
    pub fn im2col(&self, image: &Tensor, columns: &mut Tensor, window: &Window) -> Result<()> {
        Call::Im2Col(Im2Col::new(window.clone())).run(self, image, columns)
    }
}

pub(super) struct Unfolding {
    pub geometry: Geometry,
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

    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        match (instance.tiling_as(), instance.tiling_as()) {
            (Some(tiling), _) => self.by_entries::<I>(instance, tiling),
            (_, Some(tiling)) => self.plain::<I>(instance, tiling),
            _ => self.view.as_ref().ok_or("it is no im2col kernel")?.offer::<I>(instance, limit),
        }
    }
}

impl Unfolding {
    pub fn new(window: &Window, image: &TensorDesc, columns: &TensorDesc) -> Result<Self> {
        let geometry = Geometry::new(window, image, columns)?;
        // With no padding, the columns are a strided view of the image.
        let view =
            geometry.as_copy().map(|axes| Transfer::new(axes, image, columns, Conversion::DEFAULT));
        Ok(Self { geometry, view })
    }

    fn plain<I: Index>(&self, instance: &'static Instance, tiling: &plain::Tiling) -> Verdict {
        let (matrix, cost) = self.geometry.matrix(tiling, tiling.vector)?;
        let args = plain::Args::<(), I> {
            image: View::new(0, self.geometry.image.whole()),
            columns: View::new(0, self.geometry.columns.whole()),
            matrix,
        };
        let launch = launch!(instance, matrix.tiles, args: image, columns);
        Ok(Offer { cost, launches: vec![launch] })
    }

    fn by_entries<I: Index>(
        &self,
        instance: &'static Instance,
        tiling: &entries::Tiling,
    ) -> Verdict {
        let channels_last = tiling.channels_last == 1;
        let geometry @ Geometry { image, columns, dtype, .. } =
            self.geometry.in_planes(channels_last);
        let (all_planes, plane_stride) = columns.axes[1];
        let sector = (SECTOR_BYTES / dtype.bytes()) as i64;
        let members = sector >> (plane_stride | sector).trailing_zeros();
        let members = if members * tiling.planes as i64 <= all_planes { members } else { 1 };
        let team = members as usize * tiling.planes;

        // A vector may run on into a team's next member, and so must not straddle the end of
        // either.
        let mut in_team = columns;
        in_team.axes[1].0 = members;
        let holds_vectors = |side: Side<8>| side.vectorises(&[1, 2, 3, 4, 5, 6, 7], tiling.vector);
        require(
            match channels_last {
                true => geometry.vectorises_channels(tiling.vector),
                false => holds_vectors(columns) && holds_vectors(in_team),
            },
            "its vectors need entries that are contiguous and aligned, in whole vectors",
        )?;

        let teams = super::tiles(all_planes, team);
        let entries =
            tiling.order().map(|axis| in_team.axes.get(axis).map_or(teams, |axis| axis.0));
        let tile = [tiling.runs * tiling.threads * tiling.vector];
        let args = entries::Args::<(), I> {
            image: View::new(0, image.whole()),
            columns: View::new(0, columns.whole()),
            slides: geometry.slides(),
            plane_steps: [image.axes[1].1, plane_stride].map(|stride| I::of(stride * members)),
            members: Divisor::new(members),
            entries: Radix::new(entries),
            tiles: Tiles::new([entries.iter().product()], tile).ok_or(TOO_MANY_BLOCKS)?,
        };
        let launch = launch!(instance, args.tiles, args: image, columns);

        Ok(Offer {
            cost: self.entries_cost(tiling, waste(all_planes, team)),
            launches: vec![launch],
        })
    }

    /// The constants are counted from the sm_90 code, or fitted to an H100.
    fn entries_cost(&self, tiling: &entries::Tiling, waste: f64) -> f64 {
        let (size, channels_last) = (self.geometry.dtype.bytes(), tiling.channels_last == 1);
        let width = if channels_last { tiling.vector } else { 1 };
        let instructions = (100.0 / tiling.planes as f64 + 6.0) * waste / (width * size) as f64;
        // Neighbouring threads read pixels a stride apart, and the farther, the more cache lines.
        let apart = if channels_last {
            0
        } else {
            self.geometry.sweeps[2].stride.min(32) * tiling.vector * size
        };
        let lines = 0.03 * apart.saturating_sub(8) as f64;
        let starved = 2.0 * waste / (tiling.registers() * size) as f64;
        let uncoalesced = if channels_last == self.geometry.is_channels_last() { 0.0 } else { 8.0 };
        let narrow_stores = 0.1 / (tiling.vector * size) as f64;
        overlapped(1.0 + narrow_stores + lines + starved + uncoalesced, instructions)
    }
}
