//! A block's part of a tensor.

use core::marker::PhantomData;

use super::transfer::{Places, Runs};
use super::{Axis, Block, Blocked, Distribution, Fixed, PerColumn, PerRow, Setup, Tile};
use crate::element::Element;
use crate::instance::Extent;
use crate::view::{Input, Memory, Output};

/// A block's part of an input.
pub type In<S, T, Rows, Columns> = TileView<S, T, Rows, Columns, Input>;
/// A block's part of an output, which no other block can reach.
pub type Out<S, T, Rows, Columns> = TileView<S, T, Rows, Columns, Output>;

/// A block's part of a tensor of `T`, at one of its tiles of `Rows` by `Columns`.
///
/// Along an axis of the grid the part is one tile, and along any other it is the whole tensor. Past
/// its end, loads give a fill and stores do nothing.
#[derive(Clone, Copy)]
pub struct TileView<S: Setup, T, Rows, Columns, M> {
    pub(super) block: Block<S>,
    /// Of the tensor's first row and column, in the block's matrix of a batch.
    pub(super) address: u64,
    /// In bytes.
    pub(super) strides: [i64; 2],
    /// Where the tile starts in the tensor, and where the part ends.
    pub(super) origin: [i64; 2],
    pub(super) ends: [i64; 2],
    /// The tensor's.
    pub(super) lengths: [i64; 2],
    /// A power of two that divides the address of each of the tensor's rows, if they are contiguous.
    pub(super) alignment: u32,
    pub(super) marker: PhantomData<(T, Rows, Columns, M)>,
}

/// A view's axis that can fill axis `A` of a tile: the same one, or `()`, which broadcasts.
#[diagnostic::on_unimplemented(message = "the view has the axis `{Self}` where the tile has `{A}`")]
pub trait Fills<A>: Axis {}
impl<E: Extent> Fills<E> for E {}
impl<A: Axis> Fills<A> for () {}

impl<S: Setup, T: Element, R: Axis, C: Axis, M: Memory> TileView<S, T, R, C, M> {
    const TILE: [i64; 2] = [R::Extent::LENGTH as i64, C::Extent::LENGTH as i64];
    const IS_ABSENT: [bool; 2] = [R::IS_ABSENT, C::IS_ABSENT];

    /// The rows and the columns of the whole tensor.
    #[inline]
    pub fn lengths(self) -> [i64; 2] {
        self.lengths
    }

    /// The row and the column of the tensor at which this tile starts.
    #[inline]
    pub fn origin(self) -> [i64; 2] {
        self.origin
    }

    /// The view at the tile that is that many tiles down and across from this one.
    #[inline]
    pub fn tile(self, down: u32, across: u32) -> Self {
        self.moved(0, down.into()).moved(1, across.into())
    }

    /// The view at this tile and at each one below it.
    #[inline]
    pub fn down(self) -> impl Iterator<Item = Self> + Clone {
        self.along(0)
    }

    /// The view at this tile and at each one to its right.
    #[inline]
    pub fn across(self) -> impl Iterator<Item = Self> + Clone {
        self.along(1)
    }

    #[inline]
    fn along(mut self, axis: usize) -> impl Iterator<Item = Self> + Clone {
        core::iter::from_fn(move || {
            let here = self;
            self = self.moved(axis, 1);
            (here.origin[axis] < here.ends[axis]).then_some(here)
        })
    }

    /// The origin only grows, and stops at the end, so the view stays within the block's part.
    #[inline]
    fn moved(mut self, axis: usize, tiles: i64) -> Self {
        self.origin[axis] = (self.origin[axis] + tiles * Self::TILE[axis]).min(self.ends[axis]);
        self
    }

    /// The tile, with zeros past the end.
    #[inline]
    #[track_caller]
    pub fn load(self) -> Tile<T, Blocked<S, R, C>> {
        self.load_or(T::zero())
    }

    /// The tile as elements of the type of `fill`, which stands for those past the end. The fill is
    /// rounded to the tensor's type.
    #[inline]
    #[track_caller]
    pub fn load_or<U: Element>(self, fill: U) -> Tile<U, Blocked<S, R, C>> {
        self.read(Blocked::of(self.block), crate::element::cast(fill)).cast()
    }

    /// The tile, distributed as `model` is and with zeros past the end. An axis that the view lacks
    /// is broadcast.
    #[inline]
    #[track_caller]
    pub fn load_like<U: Copy, D: Distribution<Setup = S>>(self, model: Tile<U, D>) -> Tile<T, D>
    where
        R: Fills<D::Rows>,
        C: Fills<D::Columns>,
    {
        let distribution = model.distribution;
        if const { R::IS_ABSENT } {
            Tile::splat(distribution, self.read(PerColumn(distribution), T::zero()))
        } else if const { C::IS_ABSENT } {
            Tile::splat(distribution, self.read(PerRow(distribution), T::zero()))
        } else {
            self.read(distribution, T::zero())
        }
    }

    /// Whether each element of the tile is within the tensor, distributed as `model` is.
    #[inline]
    pub fn contains<U: Copy, D: Distribution<Setup = S>>(self, model: Tile<U, D>) -> Tile<bool, D>
    where
        R: Fills<D::Rows>,
        C: Fills<D::Columns>,
    {
        let places = self.places(model.distribution);
        Tile::from_registers(model.distribution, |i, j| (places.at)(i, j).1)
    }

    #[inline]
    #[track_caller]
    fn read<D: Distribution>(self, distribution: D, fill: T) -> Tile<T, D> {
        // SAFETY: a place is in bounds only within the block's part, for which the launch vouches.
        unsafe { Tile::read(distribution, &self.places(distribution), fill) }
    }

    #[inline]
    fn places<D: Distribution>(
        self,
        distribution: D,
    ) -> Places<impl Fn(usize, usize) -> (u64, bool)> {
        let left = |axis: usize| (self.ends[axis] - self.origin[axis]).min(Self::TILE[axis]) as u32;
        let (left, vector) = ([left(0), left(1)], Tile::<T, D>::VECTOR as u32);
        let has_vectors = !C::IS_ABSENT
            && self.alignment >= vector * size_of::<T>() as u32
            && left[1] % vector == 0;
        let at = move |i, j| {
            let along = |axis, nth| match Self::IS_ABSENT[axis] {
                true => 0,
                false => distribution.coordinate(axis, nth),
            };
            let (row, column) = (along(0, i), along(1, j));
            // A constant stride folds into the instructions.
            let stride = if has_vectors { size_of::<T>() as i64 } else { self.strides[1] };
            // Counted from the origin, the offsets would stay in registers through a whole loop.
            let offset = (self.origin[0] + i64::from(row))
                .wrapping_mul(self.strides[0])
                .wrapping_add((self.origin[1] + i64::from(column)).wrapping_mul(stride));
            (self.address.wrapping_add_signed(offset), (row < left[0]) & (column < left[1]))
        };
        Places {
            space: M::SPACE,
            runs: if has_vectors { Runs::Vectors } else { Runs::Scattered },
            at,
        }
    }
}

impl<S: Setup, T: Element, R: Axis, C: Axis> Out<S, T, R, C> {
    /// Stores `tile`, converted to the tensor's type, but for what is past the end.
    #[inline]
    #[track_caller]
    pub fn store<U: Element>(
        self,
        tile: Tile<U, impl Distribution<Setup = S, Rows = R, Columns = C>>,
    ) {
        // SAFETY: a place is in bounds only within the block's part, which no other block has.
        unsafe { tile.cast::<T>().write(&self.places(tile.distribution)) }
    }
}
