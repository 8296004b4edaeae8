//! Views with poison in every gap. The host lays them out, so no kernel checks itself.

use proptest::prelude::*;
use proptest::sample::select;
use tilekit::ndarray::{ArrayD, Dimension, indices};
use tilekit::{DType, Stream, Tensor};

use super::{download_bits, upload_bits};

/// How a view lies in its buffer.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The axes from the slowest to the fastest. If empty, they are row-major.
    pub order: Vec<usize>,
    /// For each axis, elements added to its stride.
    pub gaps: Vec<usize>,
    pub flipped: Vec<bool>,
    /// Elements before the lowest one.
    pub lead: usize,
}

impl Layout {
    pub fn ordered(order: &[usize]) -> Self {
        Self { order: order.into(), ..Self::default() }
    }

    /// Dense layouts, which the fast instances take, as often as awkward ones.
    pub fn any(rank: usize) -> impl Strategy<Value = Self> + Clone {
        let order = Just((0..rank).collect::<Vec<_>>()).prop_shuffle();
        let gaps = prop::collection::vec(select(&[0, 0, 0, 1, 3, 8]), rank);
        let flipped = prop::collection::vec(prop::bool::weighted(0.2), rank);
        prop_oneof![
            Just(Self::default()),
            order.clone().prop_map(|order| Self::ordered(&order)),
            (order, gaps, flipped, 0..9usize).prop_map(|(order, gaps, flipped, lead)| Self {
                order,
                gaps,
                flipped,
                lead
            }),
        ]
    }
}

pub struct Padded {
    pub view: Tensor,
    buffer: Tensor,
    /// Where each element is in the buffer.
    places: ArrayD<usize>,
}

impl Padded {
    /// Every byte of poison is 0xff, which is NaN in most float types.
    fn poison(dtype: DType) -> u64 {
        u64::MAX >> (64 - 8 * dtype.bytes())
    }

    pub fn poisoned(stream: &Stream, dtype: DType, shape: &[usize], layout: &Layout) -> Self {
        Self::new(stream, dtype, &ArrayD::from_elem(shape, Self::poison(dtype)), layout)
    }

    pub fn new(stream: &Stream, dtype: DType, bits: &ArrayD<u64>, layout: &Layout) -> Self {
        const GUARD: usize = 64;
        let (shape, mut strides) = (bits.shape(), vec![0; bits.ndim()]);
        let (mut size, mut offset) = (1, GUARD + layout.lead);
        for position in (0..shape.len()).rev() {
            let axis = *layout.order.get(position).unwrap_or(&position);
            let (stride, length) = (size + layout.gaps.get(axis).unwrap_or(&0), shape[axis].max(1));
            (strides[axis], size) = (stride as isize, stride * length);
            if layout.flipped.get(axis) == Some(&true) {
                (strides[axis], offset) = (-strides[axis], offset + stride * (length - 1));
            }
        }
        let place = |index: &[usize]| {
            offset.strict_add_signed(
                index.iter().zip(&strides).map(|(&at, stride)| at as isize * stride).sum(),
            )
        };
        let places: Vec<_> = indices(shape).into_iter().map(|index| place(index.slice())).collect();
        let mut all = vec![Self::poison(dtype); size + layout.lead + 2 * GUARD];
        places.iter().zip(bits).for_each(|(&place, &bits)| all[place] = bits);

        let buffer = upload_bits(stream, dtype, &all);
        let view = buffer.strided(shape, &strides, offset).unwrap();
        Self { view, buffer, places: ArrayD::from_shape_vec(shape, places).unwrap() }
    }

    /// The view's elements. Every other element of the buffer must still be poison.
    pub fn read(&self, stream: &Stream) -> ArrayD<u64> {
        let (mut all, poison) =
            (download_bits(stream, &self.buffer), Self::poison(self.view.dtype()));
        let elements = self.places.map(|&place| std::mem::replace(&mut all[place], poison));
        assert_eq!(all.iter().position(|&bits| bits != poison), None, "a gap was written");
        elements
    }
}
