//! What a plan may put in the workspace before it multiplies.

use std::array::from_fn;

use tilekit_kernels::arch::{SECTOR_BYTES, WIDEST_ACCESS};

use super::correlation::{Axis, Correlation, FILTER, IMAGE};
use super::layer::Layer;
use super::phase::Phase;
use super::shapes::Role;
use crate::base::{Error, Result, TensorDesc};
use crate::ops::copy::CopyOp;
use crate::ops::epilogue::{EpilogueScalars, Placement};
use crate::ops::im2col::Im2Col;
use crate::ops::window::geometry::Geometry;
use crate::ops::window::{Columns, Window};
use crate::plan::{Context, Launch, Place, Refusal, WORKSPACE};

/// A launch of its own takes about this long, in microseconds.
const LAUNCH: f64 = 2.5;
/// What a small copy achieves on an H100, a third of its DRAM's rate.
const BYTES_PER_MICROSECOND: f64 = 1e6;

pub struct Route {
    /// What fills the start of the workspace, and how much of it.
    repack: Option<Repack>,
    pub bytes: usize,
    pub whole: Correlation,
    /// See [`Correlation::phases`]. If there are too many, it is the whole.
    pub phases: Vec<Phase>,
}

/// An operation from one of the plan's operands to the start of the workspace.
struct Repack {
    /// With none, it is a copy.
    im2col: Option<Im2Col>,
    placement: Placement,
    source: TensorDesc,
    destination: TensorDesc,
    /// Those of the destination, with the padding of its last row.
    bytes: usize,
}

impl Route {
    pub fn plain(whole: Correlation) -> Self {
        let phases = whole.phases().map(|phases| phases.map(Phase::new).collect());
        let phases = phases.unwrap_or_else(|| vec![Phase::new(whole)]);
        Self { repack: None, bytes: 0, whole, phases }
    }

    /// What it costs besides the products.
    pub fn microseconds(&self) -> f64 {
        let launches = usize::from(self.repack.is_some()) + self.phases.len() - 1;
        LAUNCH * launches as f64 + self.bytes as f64 / BYTES_PER_MICROSECOND
    }

    /// Those that come before the products.
    pub fn launches(&self, context: &Context) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let Some(Repack { im2col, placement, source, destination, bytes }) = &self.repack else {
            return Ok(Vec::new());
        };
        let from = Place::new(source, placement.operand, placement.start);
        let operands = [from, Place::new(destination, WORKSPACE, 0)];
        let launches = match im2col {
            Some(im2col) => context.chain(im2col, operands, (), self.bytes),
            None => context.chain(&CopyOp::new(), operands, (), self.bytes),
        };
        Ok(launches?.into_iter().map(|launch| launch.workspace(*bytes)).collect())
    }

    /// Copies of the weights that fit in `spare` bytes: with the groups fastest, for the direct
    /// kernel, and as a matrix whose rows are aligned and run along K.
    pub fn reordered(layer: &Layer, whole: &Correlation, spare: usize) -> Result<Vec<Self>> {
        let weights = layer.desc(FILTER);
        if layer.gives == Role::Taps || weights.is_empty() {
            return Ok(Vec::new());
        }
        // Groups and channels are 0 and 1, and each order ends with the fastest axis.
        let [c, z, y, x] = whole.order(&whole.k_axes).map(|nth| 2 + nth);
        let vector = WIDEST_ACCESS / weights.dtype().bytes();
        let mut routes = Vec::with_capacity(2);
        for (order, pitch) in [([1, 2, 3, 4, 5, 0], 1), ([0, 1, c, z, y, x], vector)] {
            let (mut packed, mut elements) = (*whole, 1usize);
            let [c, z, y, x] = packed.k_axes.each_mut();
            let axes = [&mut packed.groups, &mut packed.channels, c, z, y, x];
            let shape = axes.each_ref().map(|axis| axis.length as usize);
            let from = axes.each_ref().map(|axis| axis.strides[FILTER] as isize);
            for nth in order.into_iter().rev() {
                elements = elements.next_multiple_of(if nth == 1 { pitch } else { 1 });
                axes[nth].strides[FILTER] = if shape[nth] > 1 { elements as i64 } else { 0 };
                elements = elements.saturating_mul(shape[nth]);
            }
            let to = axes.map(|axis| axis.strides[FILTER] as isize);
            let Placement { element_bytes, alignment, .. } = whole.placement(FILTER);
            if (from != to || alignment < WIDEST_ACCESS) && elements <= spare / element_bytes {
                let desc = |strides, alignment| {
                    let desc = TensorDesc::new(weights.dtype(), shape)?.with_strides(strides);
                    desc.map(|desc| desc.with_alignment(alignment))
                };
                let descs = [desc(from, alignment)?, desc(to, WIDEST_ACCESS)?];
                routes.push(Self::repacked(packed, FILTER, None, descs, elements));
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

        // These are [N, C, Z, Y, X, OD, OH, OW].
        let entries = Geometry::new(&window, image, &columns)?.columns.axes;
        let along = |axis: Axis, stride: i64| {
            let mut strides = axis.strides;
            strides[IMAGE] = if axis.length > 1 { stride } else { 0 };
            Axis { strides, moves: [0; 3], ..axis }
        };
        let (taps, windows) = ([1, 2, 3, 4], [0, 5, 6, 7]);
        let (rows, k_axes) =
            if layer.gives == Role::Taps { (taps, windows) } else { (windows, taps) };
        let in_a_group = entries[1].0 / whole.groups.length;
        let unfolded = Correlation {
            groups: along(whole.groups, entries[1].1 * in_a_group),
            rows: from_fn(|nth| along(whole.rows[nth], entries[rows[nth]].1)),
            k_axes: from_fn(|nth| along(whole.k_axes[nth], entries[k_axes[nth]].1)),
            pixels: [(1, 0); 3],
            pads: [0; 3],
            ..whole
        };
        let (elements, descs) = (columns.len(), [image.clone(), columns]);
        Ok(Self::repacked(unfolded, IMAGE, Some(Im2Col::new(window)), descs, elements))
    }

    /// `moved` has the strides that `tensor` has once it is in the workspace, where it takes up that
    /// many `elements`.
    fn repacked(
        mut moved: Correlation,
        tensor: usize,
        im2col: Option<Im2Col>,
        [source, destination]: [TensorDesc; 2],
        elements: usize,
    ) -> Self {
        let placement = moved.placement(tensor);
        moved.tensors[tensor] = Some(Placement::of(&destination, WORKSPACE));
        let bytes = elements * placement.element_bytes;
        let repack = Some(Repack { im2col, placement, source, destination, bytes });
        Self { repack, bytes: bytes.next_multiple_of(SECTOR_BYTES), ..Self::plain(moved) }
    }
}
