//! Sharing out a batch's planes among the threads of the fast window kernels.

use tilekit_kernels::grid::planes::Teams;
use tilekit_kernels::layout::Index;

use super::geometry::{Geometry, Side};

/// A geometry whose first two axes are G and P, with P dealt out into teams.
pub struct Planes {
    pub geometry: Geometry,
    pub teams: i64,
    size: i64,
    interleaved: bool,
}

impl Planes {
    /// Teams of `size` planes. If `channels_last`, G is the channels. Otherwise P is as long as it
    /// can be.
    pub fn new(mut geometry: Geometry, size: usize, channels_last: bool) -> Self {
        let Geometry { image, columns, .. } = &mut geometry;
        let [(n, _), (c, _)] = [image.axes[0], image.axes[1]];
        let nests = |axes: &[(i64, i64)]| axes[0].1 == axes[1].1 * c;
        if !channels_last && nests(&image.axes) && nests(&columns.axes) {
            for axes in [&mut image.axes[..], &mut columns.axes] {
                (axes[0], axes[1].0) = ((1, 0), n * c);
            }
        } else if channels_last || n > c {
            image.axes.swap(0, 1);
            columns.axes.swap(0, 1);
        }
        let size = size as i64;
        let mut teams = (geometry.image.axes[1].0 + size - 1) / size;
        let interleaved = std::env::var_os("TK_CONSECUTIVE").is_none();
        if interleaved && teams >= 64 && std::env::var_os("TK_NOALIGN").is_none() {
            teams = (teams + 7) / 8 * 8;
        }
        Self { geometry, teams, size, interleaved }
    }

    pub fn teams<I: Index>(&self) -> Teams<I> {
        let (team_step, plane_step) = if self.interleaved { (1, self.teams) } else { (self.size, 1) };
        Teams { team_step: I::of(team_step), plane_step: I::of(plane_step) }
    }

    /// The lengths that threads are laid along: those of `side`, with teams in place of P.
    pub fn lengths<const R: usize, const N: usize>(&self, side: &Side<R>, axes: [usize; N]) -> [i64; N] {
        axes.map(|axis| if axis == 1 { self.teams } else { side.axes[axis].0 })
    }

    /// Whether vectors of `width` can run along `axes` of `side`, with teams in place of P.
    pub fn vectorises<const R: usize>(&self, side: &Side<R>, axes: &[usize], width: usize) -> bool {
        let mut in_teams = *side;
        in_teams.axes[1].0 = self.teams;
        let within_plane = axes.rsplit(|&axis| axis == 1).next().unwrap_or(axes);
        side.vectorises(within_plane, width)
            || (self.interleaved && side.vectorises(axes, width) && in_teams.vectorises(axes, width))
    }

    /// How many times the work grows because the last teams are short.
    pub fn waste(&self) -> f64 {
        (self.teams * self.size) as f64 / self.geometry.image.axes[1].0 as f64
    }
}
