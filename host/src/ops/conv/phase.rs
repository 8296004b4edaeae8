//! A correlation that every instance prices, with the answers that they all ask for.

use std::cell::OnceCell;
use std::ops::Deref;

use super::correlation::{Correlation, OUTPUT, coalesced};
use super::factor::Reading;
use super::output::Room;
use crate::ops::gemm::size::Size;
use crate::ops::waste;

/// One launch's share of a pass. Each answer is worked out when an instance first needs it.
pub struct Phase {
    all: Correlation,
    pub size: Size,
    /// For the image and the filter, by the logarithm of the vector's width.
    readings: [[OnceCell<Result<Reading, &'static str>>; 5]; 2],
    /// Whether the filter lies along the depth, if TMA can read it.
    mapped_filter: OnceCell<Option<bool>>,
    can_split: OnceCell<bool>,
    output: OnceCell<Output>,
}

/// How the output lies.
#[derive(Clone, Copy)]
pub struct Output {
    /// See [`Correlation::is_turned`].
    pub is_turned: bool,
    /// Whether TMA can store it.
    pub has_map: bool,
    /// Whether its positions, and those of its addends, are evenly spaced.
    pub is_straight: bool,
}

impl Phase {
    pub fn new(all: Correlation) -> Self {
        let (readings, mapped_filter, can_split, output) = Default::default();
        Self { size: all.size(), all, readings, mapped_filter, can_split, output }
    }

    /// See [`Correlation::gathered`].
    pub fn reading(&self, tensor: usize, vector: usize) -> Result<Reading, &'static str> {
        *self.readings[tensor][vector.ilog2() as usize]
            .get_or_init(|| self.gathered(tensor, vector))
    }

    /// The reading of the filter by TMA in tiles of `rows`, if it is a plain matrix.
    pub fn mapped_reading(&self, rows: usize) -> Option<Reading> {
        let along_depth = (*self.mapped_filter.get_or_init(|| Some(self.filter_map(rows)?.1)))?;
        let missing = rows as f64 * (1.0 - 1.0 / waste(self.channels.length, rows));
        Some(Reading { along_depth, sectors: 1.0, is_mapped: true, missing })
    }

    pub fn output(&self) -> Output {
        *self.output.get_or_init(|| {
            let is_turned = self.is_turned();
            let axes @ [_, positions] = self.lines_and_positions(is_turned);
            Output {
                is_turned,
                has_map: self.outlet_map(axes, 1).is_some(),
                is_straight: coalesced::<1>(&positions, &[OUTPUT, OUTPUT + 1, OUTPUT + 2])
                    .is_some(),
            }
        })
    }

    /// The most parts that the depth can be split into, each of at least `slab` terms.
    pub fn most_splits(&self, slab: usize, room: Room) -> i64 {
        let most = self.size.most_splits(slab, room.bytes);
        if most > 1 && *self.can_split.get_or_init(|| self.summed_axes().is_some()) {
            most
        } else {
            1
        }
    }
}

impl Deref for Phase {
    type Target = Correlation;

    fn deref(&self) -> &Correlation {
        &self.all
    }
}
