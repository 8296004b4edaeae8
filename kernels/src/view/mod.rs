//! A descriptor over memory.

mod typed;

use core::marker::PhantomData;

#[doc(hidden)]
pub use typed::{Typed, TypedConverting};

use crate::arch::{Access, Gpu, Space, Update, WIDEST_ACCESS};
use crate::element::{AtomicAdd, AtomicInteger, Conversion, DType, Element, convert, pack, unpack};
use crate::layout::{Batch, Batched, Descriptor, Index, Place};

/// The kinds of memory that a [`View`] can be in, as types.
pub trait Memory: Copy {
    /// The same, as a value.
    const SPACE: Space;
}

/// [`Memory`] that a kernel may store to.
pub trait Writable: Memory {}

/// Global memory that nothing writes during the launch.
#[derive(Clone, Copy)]
pub enum Input {}
/// An input of a kernel that uses [programmatic dependent
/// launch](crate::instance::Kernel::STARTS_EARLY), which the launch before may be writing. Loads of
/// an [`Input`] would be moved ahead of the wait for that.
#[derive(Clone, Copy)]
pub enum Awaited {}
/// Global memory that the launch writes.
#[derive(Clone, Copy)]
pub enum Output {}
/// The block's shared memory.
#[derive(Clone, Copy)]
pub enum Shared {}

impl Memory for Input {
    const SPACE: Space = Space::Input;
}
impl Memory for Awaited {
    const SPACE: Space = Space::Output;
}
impl Memory for Output {
    const SPACE: Space = Space::Output;
}
impl Memory for Shared {
    const SPACE: Space = Space::Shared;
}
impl Writable for Output {}
impl Writable for Shared {}

/// Elements of type `T` in memory `M`, arranged by descriptor `D`.
///
/// Out of bounds, it reads as zero and ignores writes. Its layout does not depend on `T`, so the
/// host fills in arguments once for every element type.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct View<T, M, D> {
    address: u64,
    descriptor: D,
    marker: PhantomData<(T, M)>,
}

impl<T, M, D: Copy> View<T, M, D> {
    /// A view whose offset 0 is `bytes` from the start of its memory.
    ///
    /// It gives no access by itself: that takes a [`Gpu`], and so a launch, whose contract (see
    /// [`Kernel`](crate::instance::Kernel)) covers every view of the kernel.
    #[inline]
    pub fn new(bytes: i64, descriptor: D) -> Self {
        Self { address: bytes as u64, descriptor, marker: PhantomData }
    }

    /// Places the view in the tensor at `address`. The host calls this once for each launch.
    pub fn bind(&mut self, address: u64) {
        self.address = self.address.wrapping_add(address);
    }

    /// Its descriptor.
    #[inline]
    pub fn descriptor(&self) -> &D {
        &self.descriptor
    }

    /// The same memory through a transformed descriptor.
    #[inline]
    pub fn map<'a, E>(&'a self, transform: impl FnOnce(&'a D) -> E) -> View<T, M, E> {
        View { address: self.address, descriptor: transform(&self.descriptor), marker: PhantomData }
    }

    /// The same arrangement of elements of another type.
    #[inline]
    pub fn cast<U>(&self) -> View<U, M, D> {
        View::new(self.address as i64, self.descriptor)
    }

    /// The same arrangement, `elements` further on in memory.
    #[inline]
    pub fn advanced(&self, elements: i64) -> Self {
        let bytes = elements.wrapping_mul(size_of::<T>() as i64);
        Self::new(bytes.wrapping_add(self.address as i64), self.descriptor)
    }

    /// The access to `count` elements of `size` bytes.
    #[inline]
    fn access_at(&self, place: Place<impl Index>, size: usize, count: usize) -> Access
    where
        M: Memory,
    {
        let address =
            self.address.wrapping_add_signed(place.offset.get().wrapping_mul(size as i64));
        Access { space: M::SPACE, address, bytes: size * count, wanted: place.inside }
    }
}

impl<T, M, D: Copy> View<T, M, Batched<D>> {
    /// One member of the batch.
    #[inline]
    #[doc(hidden)]
    pub fn member(&self, batch: Batch) -> View<T, M, D> {
        View::new(self.address as i64 + self.descriptor.offset(batch), self.descriptor.member)
    }
}

impl<T: Element, M: Memory, D: Copy> View<T, M, D> {
    /// As a destination that converts what it is given.
    #[inline]
    pub fn converting(self, how: Conversion) -> Converting<Self> {
        Converting(self, how)
    }

    /// As a destination that adds what it is given, atomically.
    #[inline]
    pub fn atomic(self) -> Atomic<Self> {
        Atomic(self)
    }

    /// Updates the integer at `at` atomically, and gives what it was, or 0 if it is out of bounds.
    /// It orders no other access.
    #[inline]
    #[track_caller]
    pub fn update<const R: usize>(&self, gpu: impl Gpu, at: [D::Index; R], update: Update<T>) -> T
    where
        T: AtomicInteger,
        M: Writable,
        D: Descriptor<R>,
    {
        let (update, is_signed) = (update.map(T::to_bits), T::DTYPE != Some(DType::U32));
        // SAFETY: the launch vouches for every element that is in the view's bounds.
        T::from_bits(unsafe { gpu.atomic_update(self.access(at, 1), update, is_signed) })
    }

    /// Starts copying the 16 bytes at `at` to the same coordinate of `to`, or zeros if they are out
    /// of bounds. See [`AsyncCopy::cp_async_wait`](crate::arch::AsyncCopy::cp_async_wait).
    #[inline]
    #[doc(hidden)]
    pub fn cp_async<const R: usize>(
        &self,
        gpu: impl Gpu,
        at: [usize; R],
        to: &View<T, Shared, impl Descriptor<R>>,
    ) where
        D: Descriptor<R>,
    {
        let count = WIDEST_ACCESS / size_of::<T>();
        let to = to.access(at.map(Index::count), count).address as u32;
        // SAFETY: the launch vouches for every element that is in either view's bounds.
        unsafe { gpu.cp_async(self.access(at.map(Index::count), count), to) }
    }

    /// Prefetches the element at `at` into L2.
    #[inline]
    #[doc(alias = "prefetch")]
    pub fn warm<const R: usize>(&self, gpu: impl Gpu, at: [usize; R])
    where
        D: Descriptor<R>,
    {
        gpu.prefetch_l2(self.access(at.map(Index::count), 1));
    }

    /// How many elements `at` lies past an address that is a multiple of `bytes`.
    #[inline]
    #[doc(hidden)]
    pub fn past_boundary<const R: usize>(&self, at: [D::Index; R], bytes: usize) -> D::Index
    where
        D: Descriptor<R>,
    {
        Index::count(self.access(at, 1).address as usize % bytes / size_of::<T>())
    }

    /// The access to the `count` elements from `at` on.
    #[inline]
    #[track_caller]
    fn access<const R: usize>(&self, at: [D::Index; R], count: usize) -> Access
    where
        D: Descriptor<R>,
    {
        let (place, bytes) = (self.descriptor.place(at), count * size_of::<T>());
        assert!(bytes.is_power_of_two() && bytes <= WIDEST_ACCESS, "no access is that size");
        if count > 1 {
            let axis = D::CONTIGUOUS.expect("a vector needs an axis of stride 1");
            if cfg!(not(any(target_arch = "nvptx64", target_arch = "amdgpu"))) {
                let mut last = at;
                last[axis] = at[axis] + Index::count(count - 1);
                let expected = place.get().map(|first| first + count as i64 - 1);
                assert_eq!(self.descriptor.place(last).get(), expected, "a vector is broken");
            }
        }
        self.access_at(place, size_of::<T>(), count)
    }
}

/// Something of rank `R` that a thread reads vectors from.
pub trait Source<const R: usize> {
    /// What it holds.
    type Element: Element;
    /// The type of its coordinates.
    type Index: Index;
    /// The axis that vectors run along.
    const CONTIGUOUS: Option<usize>;

    /// Fills `vector` with the elements from `at` on, in one access.
    #[track_caller]
    fn read(&self, gpu: impl Gpu, at: [Self::Index; R], vector: &mut [Self::Element]);
}

/// Something of rank `R` that a thread writes vectors of `T` to.
pub trait Destination<T, const R: usize> {
    /// The type of its coordinates.
    type Index: Index;
    /// The axis that vectors run along.
    const CONTIGUOUS: Option<usize>;

    /// Writes `vector` to the elements from `at` on, in one access.
    #[track_caller]
    fn write(&self, gpu: impl Gpu, at: [Self::Index; R], vector: &[T]);
}

impl<T: Element, M: Memory, D: Descriptor<R>, const R: usize> Source<R> for View<T, M, D> {
    type Element = T;
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = D::CONTIGUOUS;

    #[inline]
    fn read(&self, gpu: impl Gpu, at: [D::Index; R], vector: &mut [T]) {
        // SAFETY: the launch vouches for every element that is in the view's bounds.
        unpack(unsafe { gpu.load(self.access(at, vector.len())) }, vector);
    }
}

impl<T: Element, M: Writable, D: Descriptor<R>, const R: usize> Destination<T, R>
    for View<T, M, D>
{
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = D::CONTIGUOUS;

    #[inline]
    fn write(&self, gpu: impl Gpu, at: [D::Index; R], vector: &[T]) {
        // SAFETY: as in `read`.
        unsafe { gpu.store(self.access(at, vector.len()), pack(vector)) }
    }
}

/// See [`View::converting`].
#[derive(Clone, Copy)]
pub struct Converting<V>(V, Conversion);

impl<S: Element, T: Element, M: Writable, D: Descriptor<R>, const R: usize> Destination<S, R>
    for Converting<View<T, M, D>>
{
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = D::CONTIGUOUS;

    #[inline]
    fn write(&self, gpu: impl Gpu, at: [D::Index; R], vector: &[S]) {
        let mut converted = [T::zero(); WIDEST_ACCESS];
        for pair in 0..vector.len().div_ceil(2) {
            let (first, second) = (2 * pair, (2 * pair + 1).min(vector.len() - 1));
            [converted[first], converted[first + 1]] =
                convert(gpu, [vector[first], vector[second]], self.1);
        }
        self.0.write(gpu, at, &converted[..vector.len()]);
    }
}

/// See [`View::atomic`].
#[derive(Clone, Copy)]
pub struct Atomic<V>(V);

impl<T: AtomicAdd, D: Descriptor<R>, const R: usize> Destination<T, R>
    for Atomic<View<T, Output, D>>
{
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = None;

    #[inline]
    fn write(&self, gpu: impl Gpu, at: [D::Index; R], vector: &[T]) {
        assert!(vector.len() == 1, "atomic adds take one element");
        // SAFETY: as in `read`.
        unsafe { gpu.atomic_add(self.0.access(at, 1), pack(vector)) }
    }
}
