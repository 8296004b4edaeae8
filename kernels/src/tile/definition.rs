//! What `#[kernel]` expands to. The macro writes no `unsafe`: the checks here, which are made at
//! compile time, and those of the launch are what keep a kernel in bounds.

use core::cell::Cell;
use core::marker::PhantomData;

use super::block::Config;
use super::shared::{Pending, SharedLayout};
use super::{Axis, Block, In, Out, Setup, SharedTile, TileView};
use crate::arch::Gpu;
use crate::collective::scratch_bytes;
use crate::element::{DType, Element};
use crate::instance::{Arguments, Extent, Kernel, Signature, Template};
use crate::layout::{I32, Index};
use crate::mma::wave::{Cdna, WaveAtom, with_atom};

/// One instance of a `#[kernel]` that has that many axes, tensors and scalars.
#[allow(missing_docs)]
pub trait Definition<const AXES: usize, const TENSORS: usize, const SCALARS: usize>: Sized {
    const SIGNATURE: Signature;
    const TEMPLATE: Template;
    /// The rows, the columns and the size of an element of each shared tile.
    const SHARED: &'static [[usize; 3]];
    type Threads: Extent;
    type Vector: Extent;
    /// `()` for a kernel that does not use the matrix cores.
    type WavesN: Axis;

    fn run<S: Setup>(parameters: &Parameters<'_, S, Self, AXES, TENSORS, SCALARS>);
}

/// The [`Kernel`] of a [`Definition`].
pub struct Safe<D, const AXES: usize, const TENSORS: usize, const SCALARS: usize>(PhantomData<D>);

/// The run-time type of `T`.
pub const fn dtype<T: Element>() -> DType {
    match T::DTYPE {
        Some(dtype) if dtype.bytes() == size_of::<T>() => dtype,
        _ => panic!("a tensor's elements are of a type that has a `DType`"),
    }
}

/// Where the `nth` of the shared `tiles` starts.
const fn shared_address(threads: usize, tiles: &[[usize; 3]], nth: usize) -> usize {
    let Some(before) = nth.checked_sub(1) else { return scratch_bytes(threads) };
    let [rows, columns, bytes] = tiles[before];
    shared_address(threads, tiles, before) + SharedLayout::Padded.bytes(rows, columns * bytes)
}

const fn has(axes: &[usize], axis: usize) -> bool {
    matches!(axes, [first, rest @ ..] if *first == axis || has(rest, axis))
}

/// Panics unless each stride has an axis of its own, and blocks have separate parts of each output.
const fn check(Signature { axes, mut tensors, .. }: Signature) {
    while let [tensor, others @ ..] = tensors {
        let (mut axis, mut own) = (0, tensor.axes);
        while let [first, rest @ ..] = own {
            assert!(!has(rest, *first), "a tensor has an axis twice; give each its own name");
            own = rest;
        }
        while axis < axes.len() {
            assert!(
                !tensor.is_output || !axes[axis].is_in_grid || has(tensor.axes, axis),
                "an output lacks an axis of the grid, so that several blocks would write it"
            );
            axis += 1;
        }
        tensors = others;
    }
}

impl<D: Definition<A, T, S>, const A: usize, const T: usize, const S: usize> Kernel
    for Safe<D, A, T, S>
{
    type Args = Arguments<A, T, S>;
    const THREADS: usize = {
        check(D::SIGNATURE);
        let threads = D::Threads::LENGTH;
        assert!(64 <= threads && threads <= 1024, "a block has from 64 to 1024 threads");
        let waves_n = <D::WavesN as Axis>::Extent::LENGTH;
        assert!(64 * waves_n <= threads, "`waves_n` is at most a 64th of the threads");
        assert!(D::SHARED.len() <= 32, "a kernel has at most 32 shared tiles");
        threads
    };
    const SHARED_BYTES: usize = shared_address(Self::THREADS, D::SHARED, D::SHARED.len());
    const TEMPLATE: Template = D::TEMPLATE;
    const SIGNATURE: Option<Signature> = Some(D::SIGNATURE);

    fn run(gpu: impl Gpu, args: &Self::Args) {
        if const { D::WavesN::IS_ABSENT } {
            return Self::run_with::<_, Cdna>(gpu, args);
        }
        with_atom!(gpu, Arch::ALL, |Atom| Self::run_with::<_, Atom>(gpu, args))
    }
}

impl<D: Definition<A, T, S>, const A: usize, const T: usize, const S: usize> Safe<D, A, T, S> {
    #[inline]
    fn run_with<G: Gpu, Atom: WaveAtom>(gpu: G, args: &Arguments<A, T, S>) {
        let ([column, row], [width, blocks]) = (gpu.block(), args.blocks);
        let (number, mut origin) = (row * width + column, [0; A]);
        if number >= blocks {
            return;
        }
        let mut rest = I32::of(number.into());
        for later in 0..A {
            let (axis, tile) = (A - 1 - later, rest);
            if D::SIGNATURE.axes[axis].is_in_grid {
                let (slower, own) =
                    if axis == 0 { (rest, tile) } else { args.tiles[axis].divide(tile) };
                (rest, origin[axis]) = (slower, own.get() * D::SIGNATURE.axes[axis].tile as i64);
            }
        }
        let block = Block::<Config<G, D::Threads, D::Vector, Atom, D::WavesN>>::new(gpu);
        D::run(&Parameters { block, args, origin, pending: &Cell::default(), marker: PhantomData });
    }
}

/// What a block's parameters are made from.
pub struct Parameters<
    'a,
    S: Setup,
    D,
    const AXES: usize,
    const TENSORS: usize,
    const SCALARS: usize,
> {
    block: Block<S>,
    args: &'a Arguments<AXES, TENSORS, SCALARS>,
    /// Where the block's tile starts along each axis.
    origin: [i64; AXES],
    pending: &'a Cell<Pending>,
    marker: PhantomData<D>,
}

#[allow(missing_docs)]
impl<'a, S: Setup, D: Definition<A, T, N>, const A: usize, const T: usize, const N: usize>
    Parameters<'a, S, D, A, T, N>
{
    #[inline]
    pub fn block(&self) -> Block<S> {
        self.block
    }

    #[inline]
    pub fn scalar<E: Element, const NTH: usize>(&self) -> E {
        E::from_bits(self.args.scalars[NTH])
    }

    #[inline]
    pub fn input<E: Element, R: Axis, C: Axis, const NTH: usize>(&self) -> In<S, E, R, C> {
        const { assert!(!D::SIGNATURE.tensors[NTH].is_output) };
        self.view::<_, _, _, _, NTH>()
    }

    #[inline]
    pub fn output<E: Element, R: Axis, C: Axis, const NTH: usize>(&self) -> Out<S, E, R, C> {
        const { assert!(D::SIGNATURE.tensors[NTH].is_output) };
        self.view::<_, _, _, _, NTH>()
    }

    #[inline]
    pub fn shared<E: Element, R: Extent, C: Extent, const NTH: usize>(
        &self,
    ) -> SharedTile<'a, S, E, R, C> {
        let address = const {
            let [rows, columns, bytes] = D::SHARED[NTH];
            assert!(rows == R::LENGTH && columns == C::LENGTH && bytes == dtype::<E>().bytes());
            shared_address(D::Threads::LENGTH, D::SHARED, NTH) as u32
        };
        SharedTile {
            block: self.block,
            address,
            layout: SharedLayout::Padded,
            guard: Some((self.pending, 1 << NTH)),
            marker: PhantomData,
        }
    }

    #[inline]
    fn view<E: Element, R: Axis, C: Axis, M, const NTH: usize>(&self) -> TileView<S, E, R, C, M> {
        let axes = const {
            let Signature { axes, tensors, .. } = D::SIGNATURE;
            assert!(tensors[NTH].dtype as u32 == dtype::<E>() as u32);
            // The view has the tensor's last axes.
            let (mut own, mut rest) = ([None; 2], tensors[NTH].axes);
            if let (false, [before @ .., last]) = (C::IS_ABSENT, rest) {
                assert!(axes[*last].tile == C::Extent::LENGTH);
                (own[1], rest) = (Some(*last), before);
            }
            if let (false, [before @ .., last]) = (R::IS_ABSENT, rest) {
                assert!(axes[*last].tile == R::Extent::LENGTH);
                (own[0], rest) = (Some(*last), before);
            }
            while let [batch, others @ ..] = rest {
                assert!(
                    axes[*batch].is_in_grid && axes[*batch].tile == 1,
                    "an axis before a tensor's last two is one of the grid, with a tile of 1"
                );
                rest = others;
            }
            own
        };
        let tensor = &self.args.tensors[NTH];
        let mut view = TileView {
            block: self.block,
            address: tensor.address,
            strides: [0; 2],
            origin: [0; 2],
            ends: [1; 2],
            lengths: [1; 2],
            alignment: tensor.alignment,
            marker: PhantomData,
        };
        for axis in 0..A {
            if axes[0] != Some(axis) && axes[1] != Some(axis) {
                view.address =
                    view.address.wrapping_add_signed(self.origin[axis] * tensor.strides[axis]);
            }
        }
        for i in 0..2 {
            if let Some(axis) = axes[i] {
                let (own, length) = (D::SIGNATURE.axes[axis], self.args.lengths[axis]);
                let end = if own.is_in_grid { self.origin[axis] + own.tile as i64 } else { length };
                (view.strides[i], view.origin[i]) = (tensor.strides[axis], self.origin[axis]);
                (view.ends[i], view.lengths[i]) = (end.min(length), length);
            }
        }
        view
    }
}
