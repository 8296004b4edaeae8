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
    let plain = Pace::tiled(instance, tiling, machine);
    let sectors =
        |side: usize| (tiling.tile[side] * tiling.tile[2]) as f64 * readings[side].sectors;
    let slab = 1.334 * plain.slab + 0.008 * (sectors(0) + sectors(1));
    Pace { slab, finish: 1.95 * plain.finish, ahead: 1.45, ..plain }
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
        Reading { is_mapped: true, .. } => 0.15,
        _ if splits => {
            if loaders == Some(1) {
                32.0
            } else {
                24.0
            }
        }
        Reading { sectors, .. } if vector == 1 => 17.0 + 0.3 * sectors,
        _ => 3.4,
    };
    // Along its rows, a thread has several depths to find in each slab.
    let finding =
        |reading: &Reading| if reading.along_depth || reading.is_mapped { 80.0 } else { 260.0 };
    let reading =
        |side: usize| finding(&readings[side]) + lines[side] * for_a_line(&readings[side]);
    let loading = reading(0) + reading(1);
    let multiplying = entries / if splits { 3.75 } else { 23.5 };
    // The copy engine is slower over a line that is out of bounds than over one it loads.
    let missing = 5.0 * (readings[0].missing + readings[1].missing);
    let finish = 600.0 + entries * if stores_boxes && loaders.is_some() { 0.08 } else { 0.3 };
    match loaders {
        Some(_) => Pace {
            slab: (multiplying.powi(4) + loading.powi(4)).powf(0.25) + missing,
            finish,
            ahead: 16.0,
            cached_bytes: 128.0 * (lines[0] + lines[1]),
            filling: 0.3,
            ..Pace::ALONE
        },
        None => Pace { slab: multiplying + loading, finish, ahead: 3.0, ..Pace::ALONE },
    }
}
