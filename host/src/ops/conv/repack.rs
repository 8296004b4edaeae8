//! Routes that copy tensors to the workspace, in the layouts that the fast kernels read and write.

use std::array::from_fn;

use arrayvec::ArrayVec;
use tilekit_kernels::arch::{SECTOR_BYTES, WIDEST_ACCESS};
use tilekit_kernels::layout::MAX_RANK;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT};
use super::layer::Layer;
use super::route::Route;
use super::shapes::Role;
use crate::base::{Error, Result, TensorDesc};
use crate::ops::col2im::Col2Im;
use crate::ops::copy::CopyOp;
use crate::ops::epilogue::{EpilogueScalars, Placement};
use crate::ops::gemm::product::CACHE_LINE;
use crate::ops::im2col::Im2Col;
use crate::ops::window::geometry::Geometry;
use crate::ops::window::{Columns, Window};
use crate::plan::{Context, Launch, Place, Refusal, WORKSPACE};

/// A tensor, and its copy in the workspace.
#[derive(Clone)]
pub struct Repack {
    pub tensor: usize,
    pub home: Placement,
    /// Those of the copy, in whole cache lines.
    pub bytes: usize,
    descs: [TensorDesc; 2],
    /// With one, the copy is the tensor's column matrix.
    window: Option<Window>,
}

impl Repack {
    fn places(&self, start: usize) -> [Place<'_>; 2] {
        let ([original, copy], Placement { operand, start: offset, .. }) = (&self.descs, self.home);
        [Place::new(original, operand, offset), Place::new(copy, WORKSPACE, start as i64)]
    }

    /// The launches that make the copy, `start` bytes into the workspace.
    pub fn fill(
        &self,
        start: usize,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let launches = match &self.window {
            Some(window) => context.chain(&Im2Col::new(window.clone()), self.places(start), (), 0),
            None => context.chain(&CopyOp::new(), self.places(start), (), 0),
        };
        // TMA reads the whole of the last vector.
        let whole = |launch: Launch<_>| {
            let bytes = launch.workspace_bytes.next_multiple_of(WIDEST_ACCESS);
            launch.workspace(bytes)
        };
        Ok(launches?.into_iter().map(whole).collect())
    }

    /// Those that copy it back.
    pub fn empty(
        &self,
        start: usize,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let places = self.places(start).into_iter().rev();
        match &self.window {
            Some(window) => context.chain(&Col2Im::new(window.clone()), places, (), 0),
            None => context.chain(&CopyOp::new(), places, (), 0),
        }
    }
}

impl Route {
    /// Records that `tensor` is copied from the first of `descs` to the second.
    pub fn moves(
        &mut self,
        tensor: usize,
        [original, copy]: [TensorDesc; 2],
        window: Option<Window>,
    ) {
        let home = self.whole.placement(tensor);
        // No access needs more than a vector's alignment, but a copy is priced by the sectors that it cuts.
        let descs = [original.with_alignment(home.alignment), copy.with_alignment(SECTOR_BYTES)];
        self.whole.tensors[tensor] = Some(Placement::of(&descs[1], home.operand));
        let bytes =
            (descs[1].span().end as usize * home.element_bytes).next_multiple_of(CACHE_LINE);
        self.repacks.push(Repack { tensor, home, bytes, descs, window });
    }

    /// Packs a tensor along `axes`, the last fastest, unless it already lies so. The last `row` of them
    /// are padded to whole vectors.
    pub fn pack(&mut self, tensor: usize, axes: &mut [Axis], row: usize) -> Option<()> {
        let (dtype, home) = (self.whole.dtype_of(tensor), self.whole.placement(tensor));
        let (mut kept, mut elements) = (ArrayVec::<_, MAX_RANK>::new(), 1u64);
        for (nth, axis) in axes.iter_mut().rev().enumerate() {
            if nth == row && row > 0 {
                elements = elements.next_multiple_of((WIDEST_ACCESS / dtype.bytes()) as u64);
            }
            if axis.length > 1 {
                let from = std::mem::replace(&mut axis.strides[tensor], elements as i64);
                kept.try_insert(0, [axis.length, from, elements as i64]).ok()?;
                elements = elements.checked_mul(axis.length as u64).filter(|&all| all < 1 << 62)?;
            }
        }
        if home.alignment < WIDEST_ACCESS || kept.iter().any(|[_, from, to]| from != to) {
            let shape: ArrayVec<_, MAX_RANK> = kept.iter().map(|axis| axis[0] as usize).collect();
            let desc = |side: usize| {
                let strides: ArrayVec<_, MAX_RANK> =
                    kept.iter().map(|axis| axis[side] as isize).collect();
                TensorDesc::new(dtype, &shape).ok()?.with_strides(strides).ok()
            };
            self.moves(tensor, [desc(1)?, desc(2)?], None);
        }
        Some(())
    }

    /// With the groups of its filter fastest, for the direct kernel.
    pub fn groups_last(mut self) -> Option<Self> {
        let Correlation { groups, channels, k_axes: [c, z, y, x], .. } = self.whole;
        let mut axes = [channels, c, z, y, x, groups];
        self.pack(FILTER, &mut axes, 0)?;
        let [channels, k_axes @ .., groups] = axes;
        Some(self.with(|all| Correlation { groups, channels, k_axes, ..all }))
    }

    /// With its filter as a K-major matrix, whose K runs as the image's memory does.
    pub fn filter_as_matrix(mut self) -> Option<Self> {
        let Correlation { groups, channels, mut k_axes, .. } = self.whole;
        let order = self.whole.order(&k_axes);
        let [a, b, c, d] = order.map(|nth| k_axes[nth]);
        let mut axes = [groups, channels, a, b, c, d];
        self.pack(FILTER, &mut axes, 4)?;
        let [groups, channels, ordered @ ..] = axes;
        (0..4).for_each(|nth| k_axes[order[nth]] = ordered[nth]);
        Some(self.with(|all| Correlation { groups, channels, k_axes, ..all }))
    }

    /// With both inputs channels-last. The result has the role that it `gives`.
    pub fn inputs_last(mut self, gives: Role) -> Option<Self> {
        let Correlation { groups, mut rows, mut k_axes, .. } = self.whole;
        let [n, c] = if gives == Role::Taps {
            [&mut k_axes[0], &mut rows[0]]
        } else {
            [&mut rows[0], &mut k_axes[0]]
        };
        let [z, y, x] = self.whole.pixel_axes();
        let mut axes = [*n, z, y, x, groups, *c];
        self.pack(IMAGE, &mut axes, 2)?;
        (*n, *c) = (axes[0], axes[5]);
        let pixels: [_; 3] = from_fn(|i| (axes[1 + i].length, axes[1 + i].strides[IMAGE]));
        for side in [&mut rows, &mut k_axes] {
            (0..3).for_each(|i| {
                side[1 + i] = side[1 + i].moving(i, side[1 + i].moves[i], pixels[i].1)
            });
        }
        self = self.with(|all| Correlation { groups: axes[4], rows, k_axes, pixels, ..all });

        let Correlation { mut groups, mut channels, k_axes: [mut c, mut z, mut y, mut x], .. } =
            self.whole;
        if gives == Role::Taps {
            let mut axes = [c, z, y, x, groups, channels];
            self.pack(FILTER, &mut axes, 2)?;
            [c, z, y, x, groups, channels] = axes;
        } else if !self.whole.has_filter_for_tma() {
            let mut axes = [groups, channels, z, y, x, c];
            self.pack(FILTER, &mut axes, 1)?;
            [groups, channels, z, y, x, c] = axes;
        }
        Some(self.with(|all| Correlation { groups, channels, k_axes: [c, z, y, x], ..all }))
    }

    /// With its result channels-last too, and the addends that differ from row to row.
    pub fn result_last(mut self, gives: Role) -> Option<Self> {
        let Correlation { groups, channels, rows: [first, z, y, x], .. } = self.whole;
        let mut axes = match gives {
            Role::Taps => [groups, channels, z, y, x, first],
            _ => [first, z, y, x, groups, channels],
        };
        for tensor in OUTPUT..5 {
            if tensor == OUTPUT || self.whole.rows.iter().any(|axis| axis.strides[tensor] != 0) {
                self.pack(tensor, &mut axes, 0)?;
            }
        }
        let (groups, channels, rows) = match (gives, axes) {
            (Role::Taps, [groups, channels, z, y, x, c]) => (groups, channels, [c, z, y, x]),
            (_, [rows @ .., groups, channels]) => (groups, channels, rows),
        };
        Some(self.with(|all| Correlation { groups, channels, rows, ..all }))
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
        let mut route = Self::new(unfolded);
        route.moves(IMAGE, [image.clone(), columns], Some(window));
        Ok(route)
    }

    fn with(mut self, change: impl FnOnce(Correlation) -> Correlation) -> Self {
        self.whole = change(self.whole);
        self
    }
}
