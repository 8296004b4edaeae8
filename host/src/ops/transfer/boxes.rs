//! The offer of the kernel that reorders a box at a time, and the search for a good box.

use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::copy_box::{Args, READS, Runs, Tiling};
use tilekit_kernels::layout::{Axes, Divisor, Index};

use super::Transfer;
use crate::Instance;
use crate::backend::Launch;
use crate::ops::choose::{Offer, TOO_MANY_BLOCKS, Verdict, require};

/// One side of the copy: its stride on each axis, and the axes from its fastest to its slowest.
struct Side {
    strides: Vec<i64>,
    order: Vec<usize>,
}

/// A box, and the up to two axes whose length it does not divide into ones or take whole.
struct Shape {
    lengths: Vec<i64>,
    extents: Vec<i64>,
    splits: [Option<usize>; 2],
}

/// One side's runs in a box: the axes along a run, and those that number the runs.
struct Cut {
    along: Vec<usize>,
    across: Vec<usize>,
}

fn div_ceil(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}

impl Shape {
    /// The smallest box whose runs reach `targets` elements on the two sides.
    fn reaching(lengths: &[i64], sides: &[Side; 2], targets: [i64; 2]) -> Self {
        let mut extents = vec![1; lengths.len()];
        for (side, mut target) in sides.iter().zip(targets) {
            for &axis in &side.order {
                // Equal parts, so that the last box is not mostly empty.
                let extent = div_ceil(lengths[axis], div_ceil(lengths[axis], target));
                extents[axis] = extents[axis].max(extent);
                target = (target / lengths[axis]).max(1);
            }
        }
        // The destination's split comes last, so that blocks that share its sectors run together.
        let mut split =
            sides[1].order.iter().copied().filter(|&i| 1 < extents[i] && extents[i] < lengths[i]);
        let (near, far) = (split.next(), split.next());
        Self { lengths: lengths.into(), extents, splits: [far, near] }
    }

    /// `None` if the last boxes' runs would not be the first runs of a whole box.
    fn cut(&self, side: &Side) -> Option<Cut> {
        let nests = |pair: &&[usize]| {
            let (fast, slow) = (pair[0], pair[1]);
            self.extents[fast] == self.lengths[fast]
                && side.strides[slow] == side.strides[fast] * self.lengths[fast]
        };
        let (along, across) =
            side.order.split_at(1 + side.order.windows(2).take_while(nests).count());
        let (split, mut across): (Vec<_>, Vec<_>) =
            across.iter().partition(|&&axis| self.splits.contains(&Some(axis)));
        across.extend(&split);
        (split.len() < 2).then(|| Cut { along: along.into(), across })
    }

    /// The number and length of the runs. Each bit of `edge` says that a split is at its last box.
    fn size(&self, cut: &Cut, edge: usize) -> [i64; 2] {
        let extent = |&axis: &usize| match self.splits.iter().position(|&split| split == Some(axis))
        {
            Some(bit) if edge >> bit & 1 == 1 => (self.lengths[axis] - 1) % self.extents[axis] + 1,
            _ => self.extents[axis],
        };
        [&cut.across, &cut.along].map(|axes| axes.iter().map(extent).product())
    }

    /// The axes along which boxes are one element thick, or whole.
    fn unsplit(&self) -> impl Iterator<Item = usize> {
        (0..self.lengths.len()).filter(|&axis| !self.splits.contains(&Some(axis)))
    }

    fn boxes_along(&self, axis: usize) -> i64 {
        div_ceil(self.lengths[axis], self.extents[axis])
    }

    fn boxes(&self) -> [i64; 3] {
        let [far, near] = self.splits.map(|split| split.map_or(1, |axis| self.boxes_along(axis)));
        [self.unsplit().map(|axis| self.boxes_along(axis)).product(), far, near]
    }

    fn axes<I: Index>(&self, axes: &[usize], strides: &[i64]) -> Axes<I> {
        Axes::new(axes.iter().map(|&axis| (self.extents[axis], strides[axis])))
    }

    fn runs<I: Index>(&self, side: &Side, cut: &Cut, sharers: i64) -> Runs<I> {
        let step = |axis: usize| side.strides[axis] * self.extents[axis];
        Runs {
            boxes: Axes::new(self.unsplit().map(|axis| (self.boxes_along(axis), step(axis)))),
            splits: self.splits.map(|split| I::of(split.map_or(0, step))),
            starts: self.axes(&cut.across, &side.strides),
            stride: I::of(side.strides[side.order[0]]),
            sizes: std::array::from_fn(|edge| self.size(cut, edge).map(I::of)),
            sharers: Divisor::new(sharers),
        }
    }
}

impl Transfer {
    pub(super) fn in_boxes<I: Index>(
        &self,
        instance: &'static Instance,
        tiling: &Tiling,
    ) -> Verdict {
        require(
            self.axes.first().is_some_and(|axis| axis.destination == 1),
            "the destination has no runs",
        )?;
        require(!self.clears, "there is nothing to read")?;
        let side = |strides: Vec<i64>| {
            let mut order: Vec<_> = (0..strides.len()).collect();
            order.sort_by_key(|&axis| (strides[axis] == 0, strides[axis].abs()));
            Side { strides, order }
        };
        let sides = [
            side(self.axes.iter().map(|axis| axis.source).collect()),
            side(self.axes.iter().map(|axis| axis.destination).collect()),
        ];
        let (cost, shape, [read, written]) = self.best_box(&sides, tiling).ok_or("no box fits")?;

        // Shared memory holds the box in the order that it is read.
        let (mut staged, mut size) = (vec![0; self.axes.len()], 1);
        for &axis in read.along.iter().chain(&read.across) {
            (staged[axis], size) = (size, size * shape.extents[axis]);
        }
        // A run's writers start at the sector that holds its first element, and fill whole sectors.
        let sector = (SECTOR_BYTES / self.destination.dtype.bytes()) as i64;
        let sectors = div_ceil(shape.size(&written, 0)[1] + sector - 1, sector);
        let readers = div_ceil(shape.size(&read, 0)[1], READS as i64);
        let boxes = shape.boxes();
        let args = Args::<(), (), I> {
            source: self.source.view(shape.runs(&sides[0], &read, readers)),
            destination: self.destination.view(shape.runs(
                &sides[1],
                &written,
                sectors * sector / tiling.vector as i64,
            )),
            staged: [&written.across, &written.along].map(|axes| shape.axes(axes, &staged)),
            tiles: Tiles::new(boxes, [1; 3]).ok_or(TOO_MANY_BLOCKS)?,
            last: [boxes[1] - 1, boxes[2] - 1].map(I::of),
            conversion: self.conversion,
        };
        let launch = launch!(instance, args.tiles, args: source, destination);
        Ok(Offer { cost, launches: vec![launch] })
    }

    /// Of the boxes that fit a block, the one with the least cost.
    fn best_box(&self, sides: &[Side; 2], tiling: &Tiling) -> Option<(f64, Shape, [Cut; 2])> {
        let lengths: Vec<_> = self.axes.iter().map(|axis| axis.length).collect();
        let capacity = (tiling.threads * tiling.registers()) as i64;
        let targets = || {
            (0..).flat_map(|shift| [4, 5, 6, 7].map(|n| n << shift)).take_while(|&n| n <= capacity)
        };
        let appraise = |shape: Shape| {
            let cuts = [shape.cut(&sides[0])?, shape.cut(&sides[1])?];
            let [[runs, read], [_, written]] = cuts.each_ref().map(|cut| shape.size(cut, 0));
            let held = shape.boxes().iter().product::<i64>() as f64 * capacity as f64;
            let memory = 1.05
                + 16.0 / (read as usize * self.source.dtype.bytes()) as f64
                + 64.0 / (written as usize * self.destination.dtype.bytes()) as f64;
            let cost = self.cost(memory, 45.0 + 35.0 * held / self.len() as f64);
            (runs * div_ceil(read, READS as i64) * READS as i64 <= capacity)
                .then_some((cost, shape, cuts))
        };
        let fitting = |read| {
            let lengths = &lengths;
            (targets().map(move |written| Shape::reaching(lengths, sides, [read, written])))
                .take_while(|shape| shape.extents.iter().product::<i64>() <= capacity)
        };
        targets().flat_map(fitting).filter_map(appraise).min_by(|a, b| a.0.total_cmp(&b.0))
    }
}
