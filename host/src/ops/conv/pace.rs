//! How fast the implicit GEMM kernels go. The constants are fitted to an H100.

use tilekit_kernels::grid::{conv_hopper, product};

use super::factor::Reading;
use crate::Instance;
use crate::backend::Machine;
use crate::ops::gemm::cost::Pace;

pub fn tiled_pace(
    instance: &Instance,
    tiling: &product::Tiling,
    readings: &[Reading; 2],
    machine: &Machine,
) -> Pace {
    let (plain, [rows, columns, slab]) =
        (Pace::tiled(instance, tiling, machine), tiling.tile.map(|n| n as f64));
    let [left, right] = readings.map(|reading| 0.012 * reading.sectors);
    let gathering = 70.0 + slab * (rows * (0.02 + left) + columns * (0.005 + right));
    Pace { slab: plain.slab + gathering, finish: 1.3 * plain.finish, ..plain }
}

pub fn slab_pace(
    instance: &Instance,
    tile: [usize; 2],
    vector: usize,
    readings: &[Reading; 2],
    stores_boxes: bool,
) -> Pace {
    let (lines, entries) = (tile.map(|n| n as f64), (tile[0] * tile[1]) as f64);
    let loaders = instance.tiling_as::<conv_hopper::Tiling>().map(|tiling| tiling.loaders);
    let splits = instance.types()[0] == "f32";
    let for_a_line = |reading: &Reading| match reading {
        Reading { map: Some(_), .. } => 0.15,
        _ if splits => {
            if loaders == Some(1) {
                32.0
            } else {
                24.0
            }
        }
        Reading { sectors, .. } if vector == 1 => 17.0 + 0.3 * sectors,
        Reading { along_depth: true, .. } => 3.6,
        Reading { along_depth: false, .. } => 4.2,
    };
    let loading = 150.0 + lines[0] * for_a_line(&readings[0]) + lines[1] * for_a_line(&readings[1]);
    let multiplying = entries / if splits { 3.75 } else { 22.5 };
    // The copy engine is slower over a line that is out of bounds than over one it loads.
    let missing = 5.0 * (readings[0].missing + readings[1].missing);
    let finish = 600.0 + entries * if stores_boxes && loaders.is_some() { 0.08 } else { 0.3 };
    match loaders {
        Some(_) => Pace {
            slab: (multiplying.powi(3) + loading.powi(3)).cbrt() + missing,
            finish,
            ahead: 16.0,
            ..Pace::ALONE
        },
        None => Pace { slab: multiplying + loading, finish, ahead: 3.0, ..Pace::ALONE },
    }
}
