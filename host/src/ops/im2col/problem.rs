//! A validated im2col, and each kernel's candidate for it.

use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::grid::{
    Tiles, im2col_channels as channels, im2col_entries as entries, im2col_plain as plain,
};
use tilekit_kernels::layout::{Divisor, Radix};
use tilekit_kernels::view::View;

use super::Im2Col;
use crate::base::DType;
use crate::ops::copy::problem::Transfer;
use crate::ops::cost::{overlapped, tiles, waste};
use crate::ops::window::geometry::{Geometry, Side};
use crate::plan::fields::structures;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Implements, Index, Problem, Refusal};
use crate::runtime::Instance;

pub struct Im2ColProblem {
    pub(super) geometry: Geometry,
    /// The type of the columns.
    pub(super) to: DType,
    /// The same as a copy. With no padding, the columns are a strided view of the image.
    pub(super) view: Option<Transfer>,
}

impl Problem for Im2ColProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.serves(self.geometry.dtype, self.to)
    }

    fn fits_32_bits(&self) -> bool {
        self.geometry.fits_32_bits || self.geometry.pieces().is_some()
    }
}

/// Implements each kernel by its method.
macro_rules! kernels {
    ($($kernel:ident: $method:ident),*) => {$(
        // SAFETY: the views are those of the geometry's pieces, whose vectors are checked.
        unsafe impl Implements<Im2Col> for $kernel::Instance {
            type Tiling = $kernel::Tiling;

            fn launches<I: Index>(
                tiling: &Self::Tiling,
                &Im2ColProblem { geometry, to, .. }: &Im2ColProblem,
                context: &Context,
            ) -> Result<Candidate, Refusal> {
                geometry.in_pieces::<I>(([geometry.dtype, to].map(DType::bytes), 1), |&geometry| {
                    Im2ColProblem { geometry, to, view: None }.$method::<I>(tiling, context)
                })
            }
        }
    )*};
}

kernels!(entries: by_entries, channels: by_channels, plain: plain);

impl Im2ColProblem {
    fn plain<I: Index>(
        &self,
        tiling: &plain::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (matrix, cost) = self.geometry.matrix(tiling, tiling.vector)?;
        let args = plain::Args::<(), I> {
            image: View::new(0, self.geometry.image.whole()),
            columns: View::new(0, self.geometry.columns.whole()),
            matrix,
        };
        let launch = launch!(context, matrix.tiles, args: image, columns);
        Ok(Candidate::new(cost, [launch]))
    }

    fn by_channels<I: Index>(
        &self,
        tiling: &channels::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let Geometry { image, columns, dtype, .. } = self.geometry;
        require(
            tiling.vector == 1 || columns.vectorises(&[1], tiling.vector),
            "its vectors need channels that are contiguous and aligned, in whole vectors",
        )?;
        let (windows, [c, z, y, x]) =
            (columns.lengths([0, 5, 6, 7]), columns.lengths([1, 2, 3, 4]));
        let [down, across] = tiling.tile();
        let tiles = Tiles::new([windows.iter().product(), z, y, x, c], [down, 1, 1, 1, across]);
        let args = channels::Args::<(), (), I> {
            image: View::new(0, image.whole()),
            columns: View::new(0, columns.whole()),
            slides: self.geometry.slides(),
            windows: Radix::new(windows),
            tiles: tiles.ok_or(TOO_MANY_BLOCKS)?,
            types: [dtype, self.to],
        };
        let launch = launch!(context, args.tiles, args: image, columns);

        let uncoalesced =
            if (tiling.sharers > 1) == self.geometry.is_channels_last() { 0.0 } else { 8.0 };
        let converting = if context.instance.types()[0] == "any" { 60.0 } else { 0.0 };
        let instructions =
            (150.0 / tiling.registers() as f64 + 5.0 + converting) * waste(c, across);
        Ok(Candidate::new(
            overlapped(1.5 + uncoalesced, instructions / self.to.bytes() as f64),
            [launch],
        ))
    }

    fn by_entries<I: Index>(
        &self,
        tiling: &entries::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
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

        let teams = tiles(all_planes, team);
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
        let launch = launch!(context, args.tiles, args: image, columns);

        Ok(Candidate::new(self.entries_cost(tiling, waste(all_planes, team)), [launch]))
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
        // Channels that are far apart in the image take a sector each.
        let scattered =
            if channels_last && self.geometry.image.axes[1].1.abs() > 1 { 3.0 } else { 0.0 };
        let narrow_stores = 0.1 / (tiling.vector * size) as f64;
        overlapped(1.0 + narrow_stores + lines + starved + uncoalesced + scattered, instructions)
    }
}

structures! {
    [I: Index] entries::Args<(), I> { image, columns, slides, members, plane_steps, entries, tiles }
    [I: Index] channels::Args<(), (), I> { image, columns, slides, windows, tiles, types }
    [I: Index] plain::Args<(), I> { image, columns, matrix }
}
