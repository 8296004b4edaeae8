//! Routes for a transposed convolution or a data gradient that take a few launches, however many
//! phases the stride has.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, coalesced};
use super::layer::Layer;
use super::route::Route;
use crate::base::{DType, TensorDesc};
use crate::ops::axes::volume;
use crate::ops::col2im::Col2Im;
use crate::ops::cost::tiles;
use crate::ops::epilogue::{EpilogueScalars, Placement};
use crate::ops::gemm::product::CACHE_LINE;
use crate::ops::window::{Columns, Window};
use crate::plan::{Context, Launch, Place, Refusal, WORKSPACE};

/// A col2im of unrounded sums, and a launch that runs the epilogue on them.
#[derive(Clone)]
pub struct Folding {
    /// The pass itself.
    whole: Correlation,
    window: Window,
    /// These two are in the workspace, one after the other.
    columns: TensorDesc,
    image: TensorDesc,
}

impl Folding {
    fn image_start(&self) -> usize {
        self.columns.bytes().next_multiple_of(CACHE_LINE)
    }

    pub fn bytes(&self) -> usize {
        self.image_start() + self.image.bytes()
    }

    /// On an H100. The GEMM's own cost has too few bytes for the columns, so this has more.
    pub fn microseconds(&self) -> f64 {
        self.columns.bytes() as f64 / 1.6e6 + self.image.bytes() as f64 / 0.5e6
    }

    pub fn launches(&self, context: &Context) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        let places = [(&self.columns, 0), (&self.image, self.image_start())];
        let places = places.map(|(desc, start)| Place::new(desc, WORKSPACE, start as i64));
        let mut launches = context.chain(&Col2Im::new(self.window.clone()), places, (), 0)?;
        launches.push(self.whole.reduction(1, self.image_start(), context)?);
        Ok(launches)
    }
}

/// `[N, C, D, H, W]` of the output or an addend, if its groups and channels make one axis.
fn image_desc(all: &Correlation, tensor: usize, dtype: DType) -> Option<TensorDesc> {
    let ([n, z, y, x], [channels]) = (all.rows, coalesced(&[all.groups, all.channels], &[tensor])?);
    let axes = [n, channels, z, y, x];
    let desc = TensorDesc::new(dtype, axes.map(|axis| axis.length as usize)).ok()?;
    desc.with_strides(axes.map(|axis| axis.strides[tensor] as isize)).ok()
}

/// Gives `all` the strides in `tensor` of `columns`, whose windows are its rows and whose entries are
/// its groups and channels.
fn lay_out(all: &mut Correlation, tensor: usize, columns: &TensorDesc) {
    let (n, entry, window) = match *columns.strides() {
        [n, entry, window] => (n as i64, entry as i64, window as i64),
        _ => (volume(&all.rows[1..]) * columns.shape()[1] as i64, 1, columns.shape()[1] as i64),
    };
    let ([images, z, y, x], channels) = (all.rows.each_mut(), all.channels.length);
    let (row, plane) = (x.length * window, y.length * x.length * window);
    let strides = [(images, n), (z, plane), (y, row), (x, window)];
    let entries = [(&mut all.groups, channels * entry), (&mut all.channels, entry)];
    for (axis, stride) in strides.into_iter().chain(entries) {
        axis.strides[tensor] = if axis.length > 1 { stride } else { 0 };
    }
}

impl Route {
    /// Where the stride divides the filter, every phase has as many taps. The phases are then the output
    /// channels of one correlation with a stride of 1, and a pixel shuffle puts them in place.
    pub fn by_shuffle(whole: Correlation) -> Option<Self> {
        let (spreads, order) =
            (whole.spreads, if whole.is_transposed() { Columns::Neb } else { Columns::Be });
        let divides = |i: usize| {
            let taps = whole.k_axes[1 + i];
            spreads[i] == 1 || (taps.moves[i] == 1 && taps.length % spreads[i] == 0)
        };
        if whole.groups.length > 1 || !(0..3).all(divides) {
            return None;
        }
        let (mut all, mut phases, mut crops) = (whole, [Axis::ONE; 3], [[0; 3]; 2]);
        for i in (0..3).filter(|&i| spreads[i] > 1) {
            let (rows, taps, stride) = (whole.rows[1 + i], whole.k_axes[1 + i], spreads[i]);
            let (pad, each) = (taps.length - 1 - whole.pads[i], taps.length / stride);
            let windows = tiles(rows.length + pad % stride, stride as usize);
            // A few more give TMA whole vectors to store.
            let is_padded = order == Columns::Neb && i == 2 && windows > 100;
            let windows = if is_padded { 8 * tiles(windows, 8) } else { windows };
            (crops[0][i], crops[1][i]) =
                (pad % stride, windows * stride - rows.length - pad % stride);
            // The filter is flipped, so the first phase starts at the last of its first taps.
            all.advance(FILTER, (stride - 1) * taps.strides[FILTER]);
            (phases[i].length, phases[i].strides[FILTER]) = (stride, -taps.strides[FILTER]);
            all.rows[1 + i] = Axis { length: windows, ..rows }.moving(i, 1, whole.pixels[i].1);
            all.k_axes[1 + i] = taps.sampled(0, stride).moving(i, 1, whole.pixels[i].1);
            (all.pads[i], all.spreads[i]) = (each - 1 - pad / stride, 1);
        }

        let ([c, z, y, x], [deep, down, across], mut route) = (all.k_axes, phases, Self::new(all));
        let mut axes = match order {
            Columns::Be => [deep, down, across, all.channels, z, y, x, c],
            _ => [all.channels, deep, down, across, z, y, x, c],
        };
        route.pack(FILTER, &mut axes, 1)?;
        let window = Window::new(spreads.map(|n| n as usize)).stride(spreads.map(|n| n as usize));
        let [pad, pad_end] = crops.map(|crop| crop.map(|n| n as usize));
        let window = window.pad(pad).pad_end(pad_end).columns(order);
        let [entries @ .., z, y, x, c] = &mut axes;
        let is_bias = |tensor: usize| whole.rows.iter().all(|axis| axis.strides[tensor] == 0);
        let given = (OUTPUT..5).filter(|&tensor| whole.tensors[tensor].is_some());
        for tensor in given.clone().filter(|&tensor| tensor != OUTPUT && is_bias(tensor)) {
            // Each phase gets a copy of it.
            route.pack(tensor, entries, 0)?;
        }
        let fastest = *entries.iter().rfind(|axis| axis.length > 1)?;
        route.whole.channels = Axis { length: volume(entries), ..fastest };
        route.whole.k_axes = [*c, *z, *y, *x];
        for tensor in given.filter(|&tensor| tensor == OUTPUT || !is_bias(tensor)) {
            let image = image_desc(&whole, tensor, whole.dtype_of(tensor))?;
            let columns =
                TensorDesc::new(image.dtype(), window.columns_shape(image.shape()).ok()?).ok()?;
            lay_out(&mut route.whole, tensor, &columns);
            route.moves(tensor, [image, columns], Some(window.clone()));
        }
        Some(route)
    }

    /// A GEMM that gives every window's share of the result, and then a col2im. It suits a result with
    /// few channels.
    pub fn by_col2im(layer: &Layer, whole: Correlation) -> Option<Self> {
        let taps: [_; 3] = from_fn(|i| Axis {
            strides: whole.k_axes[1 + i].strides.map(i64::wrapping_neg),
            ..whole.k_axes[1 + i]
        });
        let [z, y, x] = taps;
        let orders =
            [(Columns::Neb, [whole.channels, z, y, x]), (Columns::Be, [z, y, x, whole.channels])];
        let (order, [entries]) = (orders.into_iter())
            .filter(|(order, _)| *order == Columns::Neb || whole.groups.length == 1)
            .find_map(|(order, axes)| Some((order, coalesced(&axes, &[FILTER])?)))?;

        let mut all = Correlation { pads: [0; 3], spreads: [1; 3], ..whole };
        all.channels = Axis { moves: [0; 3], ..entries };
        all.channels.strides[IMAGE] = 0;
        for (i, pixels) in whole.pixel_axes().into_iter().enumerate() {
            (all.rows[1 + i], all.k_axes[1 + i]) =
                (pixels.moving(i, 1, pixels.strides[IMAGE]), Axis::ONE);
        }
        let sum = if whole.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let image = image_desc(&whole.packed(OUTPUT), OUTPUT, sum)?.with_alignment(WIDEST_ACCESS);
        let window = layer.window().columns(order);
        let columns = TensorDesc::new(sum, window.columns_shape(image.shape()).ok()?).ok()?;
        let columns = columns.with_alignment(WIDEST_ACCESS);
        lay_out(&mut all, OUTPUT, &columns);
        let weights = Placement::of(layer.desc(FILTER), whole.placement(FILTER).operand);
        all.tensors = [
            whole.tensors[IMAGE],
            Some(weights),
            Some(Placement::of(&columns, WORKSPACE)),
            None,
            None,
        ];
        all.forget_addends();

        // Output padding may leave room for windows that the image does not have.
        let applies = columns.len() as i64 == all.size().len()
            && whole.reduced_axes().is_some()
            && whole.fits_32_bits();
        let mut route = Self::new(all);
        route.folding = Some(Box::new(Folding { whole, window, columns, image }));
        applies.then_some(route)
    }
}
