//! What a sort moves. An item is an element's key and then its index, so no two are equal.

use core::hint::select_unpredictable as select;

use crate::arch::Gpu;
use crate::element::{Element, b8, b16, b32, b64};
use crate::layout::{Descriptor, I32, I64, Index, Run};
use crate::tile::Tensor;
use crate::view::{Destination, Output, Source, View, Writable};

/// An item of 32 bits has only the low half of its index, so its list is of at most this many columns.
pub const NARROW_COLUMNS: i64 = 1 << 16;

/// An unsigned integer that holds a key and an index.
pub trait Item: Copy + Ord + Into<u128> {
    /// What it is loaded and stored as, one or two at a time.
    type Part: Element;
    const INDEX_BITS: u32;
    /// No real item is greater.
    const LAST: Self;

    fn of(bits: u128) -> Self;

    #[inline]
    fn index(self) -> i32 {
        (self.into() as u32 & u32::MAX >> (32 - Self::INDEX_BITS)) as i32
    }
}

macro_rules! items {
    ($($type:ty: $part:ty, $index_bits:literal;)*) => {$(
        impl Item for $type {
            type Part = $part;
            const INDEX_BITS: u32 = $index_bits;
            const LAST: Self = Self::MAX;

            #[inline]
            fn of(bits: u128) -> Self {
                bits as Self
            }
        }
    )*};
}
items!(u32: b32, 16; u64: b64, 32; u128: b64, 32;);

/// The widest element of an instance.
pub trait Key {
    /// Its items.
    type Item: Item;
}

impl Key for b32 {
    type Item = u64;
}

impl Key for b64 {
    type Item = u128;
}

/// A narrow `item` of the list that starts at `column`, with its whole index.
#[inline]
pub fn widened(item: u32, column: i64) -> u64 {
    u64::from(item >> 16) << 32 | (column & -NARROW_COLUMNS) as u64 | item.index() as u64
}

/// How an element's bits become a key whose unsigned order is the one wanted.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Keys {
    /// The sign bit, if there is one.
    pub sign: u64,
    /// The bits of infinity, or 0 for an integer.
    pub infinity: u64,
    /// All of an element's bits for a descending sort.
    pub flip: u64,
    /// The size of an element.
    pub bytes: u32,
}

impl Keys {
    /// The two zeros are equal, and so is every NaN, which is the greatest.
    #[inline]
    pub(super) fn item<It: Item>(&self, bits: u64, index: i32) -> It {
        // This lets the compiler work in 32 bits where it can.
        let own = |bits: u64| if size_of::<It>() > 8 { bits } else { u64::from(bits as u32) };
        let (sign, infinity) = (own(self.sign), own(self.infinity));
        let magnitude = own(bits & sign.wrapping_sub(1));
        // These are selects, where a branch would diverge.
        let number = select(own(bits) == magnitude, sign | magnitude, sign.wrapping_sub(magnitude));
        let key = select(
            infinity == 0,
            bits ^ sign,
            select(magnitude > infinity, sign + infinity + 1, number),
        );
        It::of(
            u128::from(key ^ self.flip) << It::INDEX_BITS
                | (index as u32 & u32::MAX >> (32 - It::INDEX_BITS)) as u128,
        )
    }

    /// The bits of the elements at those `columns` of a row, or 0 past its end.
    #[inline]
    pub(super) fn elements<It: Item, const N: usize>(
        &self,
        gpu: impl Gpu,
        row: Row,
        columns: [i32; N],
    ) -> [u64; N] {
        #[inline]
        fn get<E: Element>(gpu: impl Gpu, row: Row, column: i32) -> u64 {
            let mut element = [E::zero()];
            row.cast::<E>().read(gpu, [I64::of(column.into())], &mut element);
            element[0].to_bits()
        }
        match self.bytes {
            _ if size_of::<It>() > 8 => columns.map(|at| get::<b64>(gpu, row, at)),
            1 => columns.map(|at| get::<b8>(gpu, row, at)),
            4 if size_of::<It>() > 4 => columns.map(|at| get::<b32>(gpu, row, at)),
            _ => columns.map(|at| get::<b16>(gpu, row, at)),
        }
    }
}

/// A row whose type is a run-time value.
type Row = View<b8, Output, Run<I64>>;

/// Writes an element of that many `bytes`.
#[inline]
pub fn put(gpu: impl Gpu, row: Row, column: i32, bytes: u32, bits: u64) {
    let at = [I64::of(column.into())];
    match bytes {
        1 => row.write(gpu, at, &[b8::from_bits(bits)]),
        2 => row.cast().write(gpu, at, &[b16::from_bits(bits)]),
        4 => row.cast().write(gpu, at, &[b32::from_bits(bits)]),
        _ => row.cast().write(gpu, at, &[b64(bits)]),
    }
}

/// A row of a tensor whose columns are one axis. It is empty if there is no such row.
#[inline]
pub fn row_of(Tensor { address, axes: [rows, columns], .. }: &Tensor<I64>, row: i64) -> Row {
    let start = rows.place([I64::of(row)]);
    let length = if start.inside { columns.total() } else { I64::ZERO };
    View::new(*address as i64, Run { start: start.offset, stride: columns.fastest().0, length })
}

/// The `nth` item from `address` on, if it is `wanted`, and otherwise the last.
#[inline]
pub fn read<It: Item, M: Writable>(gpu: impl Gpu, address: u64, nth: i64, wanted: bool) -> It {
    let mut parts = [It::Part::zero(); 2];
    view::<It, M>(address, nth, wanted).read(
        gpu,
        [I32::ZERO],
        &mut parts[..size_of::<It>().div_ceil(8)],
    );
    if wanted {
        It::of(u128::from(parts[1].to_bits()) << 64 | u128::from(parts[0].to_bits()))
    } else {
        It::LAST
    }
}

#[inline]
pub fn write<It: Item, M: Writable>(gpu: impl Gpu, address: u64, nth: i64, item: It) {
    let parts = [0, 64].map(|shift| It::Part::from_bits((item.into() >> shift) as u64));
    view::<It, M>(address, nth, true).write(
        gpu,
        [I32::ZERO],
        &parts[..size_of::<It>().div_ceil(8)],
    );
}

#[inline]
fn view<It: Item, M>(
    address: u64,
    nth: i64,
    wanted: bool,
) -> View<It::Part, M, impl Descriptor<1, Index = I32>> {
    let parts =
        Run { start: I32::ZERO, stride: I32::ONE, length: I32::count(2 * usize::from(wanted)) };
    View::new((address as i64).wrapping_add(nth * size_of::<It>() as i64), parts.contiguous::<0>())
}
