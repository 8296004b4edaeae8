//! What a plan may put in the workspace before it multiplies.

use std::array::from_fn;
use std::cell::LazyCell;

use tilekit_kernels::arch::{SECTOR_BYTES, WIDEST_ACCESS};
use tilekit_kernels::element::Conversion;

use super::Role;
use super::correlation::{Axis, Correlation, FILTER, IMAGE, Placement};
use super::layer::Layer;
use super::phase::Phase;
use crate::backend::Launch;
use crate::ops::binary::WORKSPACE;
use crate::ops::choose::{Problem, TOO_MANY_BLOCKS, choose};
use crate::ops::im2col::Unfolding;
use crate::ops::transfer::{self, Transfer};
use crate::{Columns, Error, Result, TensorDesc, Window};

/// A launch of its own takes about this long, in microseconds.
const LAUNCH: f64 = 2.5;
const BYTES_PER_MICROSECOND: f64 = 1e6;

pub struct Route {
    /// What fills the start of the workspace, and how much of it.
    filling: Option<Filling>,
    pub bytes: usize,
    pub whole: Correlation,
    /// See [`Correlation::phases`]. If there are too many, it is the whole.
    pub phases: Vec<Phase>,
}

/// Launches that are planned only once an offer takes their route.
type Filling = LazyCell<Option<Vec<Launch>>, Box<dyn FnOnce() -> Option<Vec<Launch>>>>;

impl Route {
    pub fn plain(whole: Correlation) -> Self {
        let phases = whole.phases().unwrap_or_else(|| vec![whole]);
        Self {
            filling: None,
            bytes: 0,
            whole,
            phases: phases.into_iter().map(Phase::new).collect(),
        }
    }

    /// What it costs besides the products.
    pub fn microseconds(&self) -> f64 {
        let launches = usize::from(self.filling.is_some()) + self.phases.len() - 1;
        LAUNCH * launches as f64 + self.bytes as f64 / BYTES_PER_MICROSECOND
    }

    /// Those that come before the products.
    pub fn launches(&self) -> Result<Vec<Launch>, &'static str> {
        self.filling
            .as_deref()
            .map_or(Ok(Vec::new()), |planned| planned.clone().ok_or(TOO_MANY_BLOCKS))
    }

    /// Copies of the weights that fit in `room` bytes: with the groups fastest, for the direct
    /// kernel, and as a matrix whose lines are aligned and run along the depth.
    pub fn reordered(layer: &Layer, room: usize) -> Result<Vec<Self>> {
        let (weights, whole) = (layer.desc(FILTER), layer.correlation());
        if layer.gives == Role::Taps || weights.is_empty() {
            return Ok(Vec::new());
        }
        // Groups and channels are 0 and 1, and each order ends with the fastest axis.
        let [c, z, y, x] = whole.order(&whole.depths).map(|nth| 2 + nth);
        let vector = WIDEST_ACCESS / weights.dtype().bytes();
        let mut routes = Vec::new();
        for (order, pitch) in [([1, 2, 3, 4, 5, 0], 1), ([0, 1, c, z, y, x], vector)] {
            let (mut packed, mut copied, mut destination) = (whole, Vec::new(), 1usize);
            let [c, z, y, x] = packed.depths.each_mut();
            let axes = [&mut packed.groups, &mut packed.channels, c, z, y, x];
            for nth in order.into_iter().rev() {
                destination = destination.next_multiple_of(if nth == 1 { pitch } else { 1 });
                let Axis { length, strides, .. } = *axes[nth];
                let stride = if length > 1 { destination as i64 } else { 0 };
                copied.push(transfer::Axis {
                    length,
                    source: strides[FILTER],
                    destination: stride,
                });
                axes[nth].strides[FILTER] = stride;
                destination = destination.saturating_mul(length as usize);
            }
            let Placement { start, element_bytes, alignment, .. } = whole.placement(FILTER);
            let differs = copied.iter().any(|axis| axis.source != axis.destination)
                || alignment < WIDEST_ACCESS;
            if differs && destination <= room / element_bytes {
                let to =
                    TensorDesc::new(weights.dtype(), [destination])?.with_alignment(WIDEST_ACCESS);
                let copy = Transfer::new(copied, weights, &to, Conversion::DEFAULT);
                let copy = copy.starting_at(start / element_bytes as i64);
                routes.push(Self::filling(copy, (FILTER, &to), &whole, packed));
            }
        }
        Ok(routes)
    }

    /// Writes the image's column matrix, and reads that in its place.
    pub fn by_columns(layer: &Layer, window: &Window) -> Result<Self> {
        if layer.gives == Role::Pixels {
            let task = "give an image's gradient or a transposed convolution";
            return Err(Error::Algorithm { algorithm: "im2col", task });
        }
        let (image, whole) = (layer.desc(IMAGE), layer.correlation());
        let order = if whole.is_channels_last() { Columns::Be } else { Columns::Eb };
        let window = window.clone().columns(order);
        let columns = TensorDesc::new(image.dtype(), window.columns_shape(image.shape())?)?;
        let columns = columns.with_alignment(WIDEST_ACCESS);
        let unfolding = Unfolding::new(&window, image, &columns)?;

        // These are [N, C, Z, Y, X, OD, OH, OW].
        let entries = unfolding.geometry.columns.axes;
        let along = |axis: Axis, stride: i64| {
            let mut strides = axis.strides;
            strides[IMAGE] = if axis.length > 1 { stride } else { 0 };
            Axis { strides, moves: [0; 3], ..axis }
        };
        let (taps, windows) = ([1, 2, 3, 4], [0, 5, 6, 7]);
        let (rows, depths) =
            if layer.gives == Role::Taps { (taps, windows) } else { (windows, taps) };
        let in_a_group = entries[1].0 / whole.groups.length;
        let unfolded = Correlation {
            groups: along(whole.groups, entries[1].1 * in_a_group),
            rows: from_fn(|nth| along(whole.rows[nth], entries[rows[nth]].1)),
            depths: from_fn(|nth| along(whole.depths[nth], entries[depths[nth]].1)),
            pixels: [(1, 0); 3],
            pads: [0; 3],
            ..whole
        };
        Ok(Self::filling(unfolding, (IMAGE, &columns), &whole, unfolded))
    }

    /// `problem` takes a tensor of `whole` to `desc` in the workspace, where `moved` reads it.
    fn filling(
        problem: impl Problem + 'static,
        (tensor, desc): (usize, &TensorDesc),
        whole: &Correlation,
        mut moved: Correlation,
    ) -> Self {
        let (places, bytes) = ([whole.placement(tensor).operand, WORKSPACE], desc.bytes());
        let placed =
            move |launch: Launch| Launch { workspace_bytes: bytes, ..launch.between(places) };
        let plan = move || Some(choose(&problem).ok()?.into_iter().map(placed).collect());
        moved.tensors[tensor] = Some(Placement::of(desc, WORKSPACE));
        let bytes = bytes.next_multiple_of(SECTOR_BYTES);
        Self { filling: Some(LazyCell::new(Box::new(plan))), bytes, ..Self::plain(moved) }
    }
}
