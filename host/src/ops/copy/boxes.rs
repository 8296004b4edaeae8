//! The candidates of the kernel that reorders a box at a time, and the search for a good box.

use arrayvec::ArrayVec;
use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::copy_box::{Args, READS, Runs, Tiling};
use tilekit_kernels::layout::{Axes, Divisor, MAX_RANK};

use super::problem::Transfer;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Refusal};

/// Something for each axis. The search makes hundreds of these, so they stay off the heap.
type PerAxis<T> = ArrayVec<T, MAX_RANK>;

/// One side of the copy: its stride on each axis, and the axes from its fastest to its slowest.
struct Side {
    strides: PerAxis<i64>,
    order: PerAxis<usize>,
}

/// A box, and the up to two axes whose length it does not divide into ones or take whole.
struct Shape {
    lengths: PerAxis<i64>,
    extents: PerAxis<i64>,
    splits: [Option<usize>; 2],
}

/// One side's runs in a box: the axes along a run, and those that number the runs.
struct Cut {
    along: PerAxis<usize>,
    across: PerAxis<usize>,
}

fn div_ceil(a: i64, b: i64) -> i64 {
    (a + b - 1) / b
}

impl Side {
    /// The extents of the smallest box whose runs on this side reach `target` elements.
    fn reaching(&self, lengths: &[i64], mut target: i64) -> PerAxis<i64> {
        let mut extents: PerAxis<_> = lengths.iter().map(|_| 1).collect();
        for &axis in &self.order {
            // Equal parts, so that the last box is not mostly empty.
            extents[axis] = div_ceil(lengths[axis], div_ceil(lengths[axis], target));
            target /= lengths[axis];
            if target <= 1 {
                break;
            }
        }
        extents
    }
}

impl Shape {
    fn new(lengths: &PerAxis<i64>, extents: PerAxis<i64>, written: &Side) -> Self {
        // The destination's split comes last, so that blocks that share its sectors run together.
        let mut split =
            written.order.iter().copied().filter(|&i| 1 < extents[i] && extents[i] < lengths[i]);
        let (near, far) = (split.next(), split.next());
        Self { lengths: lengths.clone(), extents, splits: [far, near] }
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
        let (split, mut across): (PerAxis<usize>, PerAxis<usize>) =
            across.iter().copied().partition(|&axis| self.splits.contains(&Some(axis)));
        across.extend(split.iter().copied());
        (split.len() < 2).then(|| Cut { along: along.iter().copied().collect(), across })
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
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        require(
            self.axes.first().is_some_and(|axis| axis.destination == 1),
            "the destination has no runs",
        )?;
        require(!self.clears, "there is nothing to read")?;
        let side = |strides: PerAxis<i64>| {
            let mut order: PerAxis<_> = (0..strides.len()).collect();
            order.sort_by_key(|&axis| (strides[axis] == 0, strides[axis].abs()));
            Side { strides, order }
        };
        let sides = [
            side(self.axes.iter().map(|axis| axis.source).collect()),
            side(self.axes.iter().map(|axis| axis.destination).collect()),
        ];
        let capacity = (tiling.threads * tiling.registers()) as i64;
        context.within(self.least_box_cost(capacity, self.len().min(capacity)))?;
        let best = self.best_box(&sides, capacity, context.limit);
        let (cost, shape, [read, written]) = best.ok_or("no box fits")?;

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
        let launch = launch!(context, args.tiles, args: source, destination);
        Ok(Candidate::new(cost, [launch]))
    }

    /// The cost of boxes whose runs have `read` and `written` elements, when the blocks could
    /// hold `held` times the tensor.
    fn box_cost(&self, [read, written]: [i64; 2], held: f64) -> f64 {
        let memory = 1.05
            + 16.0 / (read as usize * self.source.dtype.bytes()) as f64
            + 64.0 / (written as usize * self.destination.dtype.bytes()) as f64;
        self.cost(memory, 45.0 + 35.0 * held)
    }

    /// No box of at most `volume` elements costs less.
    fn least_box_cost(&self, capacity: i64, volume: i64) -> f64 {
        self.box_cost([volume + 1; 2], capacity as f64 / volume as f64)
    }

    /// Of the boxes that fit a block of that `capacity`, the one with the least cost within `limit`.
    fn best_box(
        &self,
        sides: &[Side; 2],
        capacity: i64,
        limit: f64,
    ) -> Option<(f64, Shape, [Cut; 2])> {
        let lengths: PerAxis<_> = self.axes.iter().map(|axis| axis.length).collect();
        // Four lengths of run for each doubling.
        let targets = (0..).flat_map(|shift| [4, 5, 6, 7].map(|n| n << shift));
        let [reads, writes] = sides.each_ref().map(|side| {
            let fitting = targets.clone().take_while(|&target| target <= capacity);
            let mut all: Vec<_> = fitting.map(|target| side.reaching(&lengths, target)).collect();
            all.dedup();
            all
        });
        let appraise = |shape: Shape| {
            let cuts = [shape.cut(&sides[0])?, shape.cut(&sides[1])?];
            let [[runs, read], [_, written]] = cuts.each_ref().map(|cut| shape.size(cut, 0));
            let slots = shape.boxes().iter().product::<i64>() as f64 * capacity as f64;
            (runs * div_ceil(read, READS as i64) * READS as i64 <= capacity)
                .then(|| (self.box_cost([read, written], slots / self.len() as f64), shape, cuts))
        };
        // Large boxes come first, and rule the small ones out. Of equals, the last is kept.
        let (mut best, mut lowest) = (None, limit);
        for read in reads.iter().rev() {
            let extents = |written: &PerAxis<i64>| -> PerAxis<_> {
                read.iter().zip(written).map(|(&a, &b)| a.max(b)).collect()
            };
            let volume = |written: &PerAxis<i64>| extents(written).iter().product::<i64>();
            let fitting = writes.partition_point(|written| volume(written) <= capacity);
            for written in writes[..fitting].iter().rev() {
                if self.least_box_cost(capacity, volume(written)) > lowest {
                    break;
                }
                let found = appraise(Shape::new(&lengths, extents(written), &sides[1]));
                if let Some(found) = found.filter(|found| found.0 <= lowest) {
                    (lowest, best) = (found.0, Some(found));
                }
            }
        }
        best
    }
}
