//! A validated pass, and its form as a [`Correlation`].

use std::array::from_fn;

use super::Conv;
use super::correlation::{Axis, Correlation, FILTER, IMAGE};
use super::shapes::Role;
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::epilogue::{FIRST_ADDEND, Placement, RESULT, broadcast_addend, check_addend_type};
use crate::ops::window::geometry::{fits_32_bits, five_axes};
use crate::ops::window::{Sweep, Window};
use crate::plan::Descs;

/// The axes that a convolution runs over. C and K count within a group.
#[derive(Clone, Copy)]
enum Along {
    N,
    Group,
    C,
    K,
    Pixel(usize),
    Tap(usize),
    Window(usize),
}

pub struct Layer {
    /// What is read through the window, what it is multiplied by, the result, the bias and the
    /// residual. Each comes with its role and its operand's number.
    pub tensors: [Option<(TensorDesc, Role, usize)>; 5],
    /// Whether its coordinates suit 32-bit kernels.
    pub has_small_windows: bool,
    /// The role of the result.
    pub gives: Role,
    /// The (length, stride) of each axis of the tensor of each role.
    axes: [[(i64, i64); 5]; 3],
    groups: i64,
    sweeps: [Sweep; 3],
}

impl Layer {
    pub fn new(op: &Conv, operands: Descs<'_>) -> Result<Self> {
        let descs: [_; 3] = operands.first();
        let ((roles, sweeps), result) = (op.cast(descs.map(TensorDesc::shape))?, descs[RESULT]);
        let dtype = descs[0].dtype();
        if !matches!(dtype, DType::F32 | DType::F64 | DType::F16 | DType::Bf16) {
            return Err(Error::UnsupportedType { operation: "convolution", dtype });
        }
        let is_wide =
            roles[RESULT] == Role::Taps && dtype.bytes() == 2 && result.dtype() == DType::F32;
        for (name, desc) in op.names().into_iter().zip(descs).take(if is_wide { RESULT } else { 3 })
        {
            Error::check_type(name, dtype, desc.dtype())?;
        }
        let mut tensors =
            from_fn(|nth| descs.get(nth).map(|&desc| (desc.clone(), roles[nth], nth)));
        for which in 0..2 {
            let Some(addend) = operands.get(FIRST_ADDEND + which) else { continue };
            let whole = match addend.shape().len() {
                1 if which == 0 => of_each_channel(addend, result)?,
                _ => broadcast_addend(which, addend, result)?,
            };
            tensors[FIRST_ADDEND + which] = Some((whole, roles[RESULT], FIRST_ADDEND + which));
        }
        if roles[1] == Role::Pixels {
            tensors.swap(0, 1);
        }

        let mut axes = [[(0, 0); 5]; 3];
        for (role, desc) in roles.into_iter().zip(descs) {
            axes[role as usize] = five_axes(desc);
        }
        let sweeps = Sweep::three(&sweeps);
        Ok(Self {
            tensors,
            has_small_windows: fits_32_bits([], &sweeps),
            gives: roles[RESULT],
            axes,
            groups: op.groups as i64,
            sweeps,
        })
    }

    pub fn desc(&self, tensor: usize) -> &TensorDesc {
        &self.tensors[tensor].as_ref().expect("only addends are optional").0
    }

    /// Its window, over three axes.
    pub fn window(&self) -> Window {
        let each = |part: fn(&Sweep) -> usize| self.sweeps.each_ref().map(part);
        let pixels = &self.axes[Role::Pixels as usize][2..];
        let ends = from_fn::<_, 3, _>(|i| {
            self.sweeps[i].padded - self.sweeps[i].pad - pixels[i].0 as usize
        });
        let window = Window::new(each(|sweep| sweep.filter)).stride(each(|sweep| sweep.stride));
        window.dilation(each(|sweep| sweep.dilation)).pad(each(|sweep| sweep.pad)).pad_end(ends)
    }

    pub fn correlation(&self) -> Correlation {
        let (sweeps, read) = (self.sweeps, five_axes(self.desc(IMAGE)));
        let pixels: [_; 3] = from_fn(|i| read[2 + i]);
        // An axis, and then three that each move over the image.
        let four = |first, spatial: fn(usize) -> Along, step: fn(&Sweep) -> usize| {
            let moving =
                |i: usize| self.axis(spatial(i)).moving(i, step(&sweeps[i]) as i64, pixels[i].1);
            [self.axis(first), moving(0), moving(1), moving(2)]
        };
        let taps = |first| four(first, Along::Tap, |sweep| sweep.dilation);
        let windows = || four(Along::N, Along::Window, |sweep| sweep.stride);
        let (channels, rows, k_axes) = match self.gives {
            Role::Windows => (Along::K, windows(), taps(Along::C)),
            Role::Taps => (Along::K, taps(Along::C), windows()),
            Role::Pixels => (Along::C, four(Along::N, Along::Pixel, |_| 1), taps(Along::K)),
        };
        let place = |(desc, _, operand): &(TensorDesc, Role, usize)| Placement::of(desc, *operand);
        let mut all = Correlation {
            dtype: self.desc(IMAGE).dtype(),
            groups: self.axis(Along::Group),
            channels: self.axis(channels),
            rows,
            k_axes,
            pixels,
            pads: sweeps.map(|sweep| sweep.pad as i64),
            spreads: [1; 3],
            tensors: self.tensors.each_ref().map(|tensor| tensor.as_ref().map(place)),
        };
        if self.gives == Role::Pixels {
            // A pixel meets the windows, spread a stride apart, under the flipped filter.
            for (i, sweep) in sweeps.iter().enumerate() {
                let (taps, last) = (all.k_axes[1 + i], sweep.filter as i64 - 1);
                all.advance(FILTER, last * taps.strides[FILTER]);
                all.k_axes[1 + i].strides[FILTER] = -taps.strides[FILTER];
                all.pads[i] = last * sweep.dilation as i64 - sweep.pad as i64;
                all.spreads[i] = if sweep.windows > 1 { sweep.stride as i64 } else { 1 };
            }
        }
        all
    }

    fn axis(&self, along: Along) -> Axis {
        let [pixels, taps, windows] = self.axes;
        let (c, k) = (taps[1].0, taps[0].0 / self.groups);
        let length = match along {
            Along::N => pixels[0].0,
            Along::Group => self.groups,
            Along::C => c,
            Along::K => k,
            Along::Pixel(i) => pixels[2 + i].0,
            Along::Tap(i) => taps[2 + i].0,
            Along::Window(i) => windows[2 + i].0,
        };
        let stride = |(desc, role, _): &(TensorDesc, Role, usize)| {
            let (axis, step) = match (role, along) {
                (Role::Pixels | Role::Windows, Along::N) | (Role::Taps, Along::K) => (0, 1),
                (Role::Pixels | Role::Taps, Along::C) | (Role::Windows, Along::K) => (1, 1),
                (Role::Pixels, Along::Group) => (1, c),
                (Role::Taps, Along::Group) => (0, k),
                (Role::Windows, Along::Group) => (1, k),
                (Role::Pixels, Along::Pixel(i))
                | (Role::Taps, Along::Tap(i))
                | (Role::Windows, Along::Window(i)) => (2 + i, 1),
                _ => return 0,
            };
            if length > 1 { five_axes(desc)[axis].1 * step } else { 0 }
        };
        let strides = self.tensors.each_ref().map(|tensor| tensor.as_ref().map_or(0, stride));
        Axis { length, strides, moves: [0; 3] }
    }
}

/// A bias of rank 1, along the second axis of `result`.
fn of_each_channel(bias: &TensorDesc, result: &TensorDesc) -> Result<TensorDesc> {
    check_addend_type(0, bias, result)?;
    Error::check_shape("bias", &result.shape()[1..2], bias.shape())?;
    let mut strides = vec![0; result.shape().len()];
    strides[1] = bias.strides()[0];
    Ok(TensorDesc::new(bias.dtype(), result.shape())?
        .with_strides(strides)?
        .with_alignment(bias.alignment()))
}
