//! Descriptors, transforms and the arithmetic under them.

use tilekit_kernels::grid::Grid;
use tilekit_kernels::layout::{
    Axes, Descriptor, Divisor, I32, I64, Index, Radix, Scrambled, Strided, Swizzled, along,
};

fn at<const R: usize>(descriptor: impl Descriptor<R, Index = I32>, at: [i64; R]) -> Option<i64> {
    descriptor.place(at.map(I32::of)).get()
}

fn divides_exactly<I: Index>(largest: i64) {
    let near_powers = (0..I::BITS - 1).flat_map(|bit| [-1, 0, 1].map(|step| (1i64 << bit) + step));
    let values: Vec<_> =
        near_powers.chain(0..50).chain([641, 6_700_417, largest - 1, largest]).collect();
    for &divisor in values.iter().filter(|&&divisor| divisor > 0) {
        let last_multiple = largest / divisor * divisor;
        for &value in values.iter().chain(&[last_multiple - 1, last_multiple]) {
            let expected = (I::of(value / divisor), I::of(value % divisor));
            assert_eq!(
                Divisor::<I>::new(divisor).divide(I::of(value)),
                expected,
                "{value} / {divisor}"
            );
        }
    }
}

#[test]
fn multipliers_divide_exactly_over_the_whole_range() {
    divides_exactly::<I32>(i32::MAX.into());
    divides_exactly::<I64>(i64::MAX);
}

#[test]
fn each_transform_moves_coordinates_and_carries_validity() {
    let matrix = Strided::<I32, 2>::new([3, 4], [10, -1]);
    assert_eq!([[2, 3], [3, 0], [0, -1]].map(|point| at(matrix, point)), [Some(17), None, None]);

    let padded = matrix.pad([1, 2].map(I32::of));
    assert_eq!([[1, 2], [0, 2], [3, 6]].map(|point| at(padded, point)), [Some(0), None, None]);

    let sliced = matrix.slice([1, 1].map(I32::of), [1, 2].map(I32::of));
    assert_eq!([[0, 1], [0, 2], [-1, 0]].map(|point| at(sliced, point)), [Some(8), None, None]);

    assert_eq!(
        at(Strided::<I32, 3>::new([2, 3, 4], [100, 10, 1]).permute([2, 0, 1]), [3, 1, 2]),
        Some(123)
    );

    let diagonal = matrix.embed(along(1, I32::ONE), [[I32::ONE; 2]]);
    assert_eq!([[2], [3]].map(|point| at(diagonal, point)), [Some(17), None]);

    let merged = matrix.merge::<1, 2>(0, Radix::new([2, 4]));
    assert_eq!([[5], [8], [-1]].map(|point| at(merged, point)), [Some(9), None, None]);

    let unmerged = matrix.unmerge::<3>(1, I32::of(2));
    assert_eq!(
        [[1, 1, 1], [1, 0, 2], [1, 2, 0]].map(|point| at(unmerged, point)),
        [Some(7), None, None]
    );
}

#[test]
fn run_time_axes_agree_with_a_merge_at_every_rank() {
    for rank in 0..=8 {
        let lengths: [i64; 8] =
            std::array::from_fn(|axis| if axis < rank { 2 + axis as i64 % 2 } else { 1 });
        let strides = [7, -5, 0, 11, 1, 100, 6, 2];
        let merged = Strided::<I32, 8>::new(lengths, strides).merge::<1, 8>(0, Radix::new(lengths));
        let axes = Axes::new(lengths.into_iter().zip(strides).rev());
        (-1..=lengths.iter().product()).for_each(|i| assert_eq!(at(axes, [i]), at(merged, [i])));
    }
}

#[test]
fn shared_tiles_are_permutations_that_spread_a_column_over_the_banks() {
    fn check(tile: impl Descriptor<2, Index = I32>, row_step: i64, banks: usize) {
        let mut offsets: Vec<_> = (0..64 * 64).filter_map(|i| at(tile, [i / 64, i % 64])).collect();
        offsets.sort_unstable();
        assert!(offsets.into_iter().eq(0..64 * 64));
        let column = (0..banks as i64).map(|row| at(tile, [row * row_step, 0]).unwrap() % 32);
        assert_eq!(column.collect::<std::collections::BTreeSet<_>>().len(), banks);
    }
    check(Swizzled { lengths: [64, 64], vector: 4 }, 4, 8);
    check(Scrambled { inner: Strided::new([64, 64], [64, 1]), bytes: 4 }, 1, 32);
}

#[test]
fn grids_stay_within_both_vendors_limits() {
    for blocks in [1, 65_536, (1 << 22) - 1, 1 << 22, 1 << 31, (1 << 37) + 5] {
        let Grid { width, height } = Grid::new(blocks).unwrap();
        assert!(u64::from(width) * 1024 < 1 << 32 && height <= 65_535);
        assert!(
            (blocks..blocks + u64::from(height)).contains(&(u64::from(width) * u64::from(height)))
        );
    }
    assert_eq!(Grid::new(1 << 40), None);
}
