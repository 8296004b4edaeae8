//! The thread and block layers, seen through the accesses that they make.

use std::cell::RefCell;

use tilekit_kernels::arch::{Access, Arch, AsyncCopy, Converter, Gpu, MatrixCores, Update, Words};
use tilekit_kernels::element::{Conversion, Element, b16, bf16, f16};
use tilekit_kernels::layout::{Descriptor, I32, Index, Strided};
use tilekit_kernels::thread::Walk;
use tilekit_kernels::view::{Input, Output, View};
use tilekit_kernels::{block, thread};

/// What one thread did: the element and the width of each load and store.
#[derive(Debug, Default, PartialEq)]
struct Log {
    loads: Vec<(u64, usize)>,
    stores: Vec<(u64, usize)>,
}

/// A machine whose input holds each u32's own position, and which keeps what is stored.
#[derive(Clone, Copy)]
struct Recorder<'a> {
    thread: u32,
    log: &'a RefCell<Log>,
    output: &'a RefCell<Vec<u32>>,
}

impl MatrixCores for Recorder<'_> {}
impl AsyncCopy for Recorder<'_> {}

impl Converter for Recorder<'_> {}

impl Gpu for Recorder<'_> {
    fn arch(self) -> Arch {
        Arch::Sm80
    }

    fn ballot(self, _: bool) -> u64 {
        unreachable!("copies have no ballot")
    }

    unsafe fn atomic_update(self, _: Access, _: Update<u64>, _: bool) -> u64 {
        unreachable!("copies have no integer atomics")
    }

    fn thread(self) -> u32 {
        self.thread
    }

    fn block(self) -> [u32; 2] {
        [0, 0]
    }

    fn lanes(self) -> u32 {
        32
    }

    fn barrier(self) {
        unreachable!("copies have no barrier")
    }

    fn shuffle(self, _: u32, _: u32) -> u32 {
        unreachable!("copies have no shuffle")
    }

    fn fma_f32(self, a: f32, b: f32, c: f32) -> f32 {
        a.mul_add(b, c)
    }
    fn fma_f64(self, a: f64, b: f64, c: f64) -> f64 {
        a.mul_add(b, c)
    }
    unsafe fn load(self, access: Access) -> Words {
        if !access.wanted {
            return [0; 4];
        }
        self.log.borrow_mut().loads.push((access.address / 4, access.bytes / 4));
        [0, 1, 2, 3].map(|i| access.address as u32 / 4 + i)
    }

    unsafe fn store(self, access: Access, words: Words) {
        if access.wanted {
            let (first, width) = (access.address / 4, access.bytes / 4);
            self.log.borrow_mut().stores.push((first, width));
            self.output.borrow_mut()[first as usize..][..width].copy_from_slice(&words[..width]);
        }
    }

    unsafe fn atomic_add(self, _: Access, _: Words) {
        unreachable!("these copies overwrite")
    }
}

/// Runs `work` for each thread, and returns their logs and the output.
fn record(threads: u32, work: impl Fn(Recorder<'_>)) -> (Vec<Log>, Vec<u32>) {
    let output = RefCell::new(vec![u32::MAX; 64]);
    let run = |thread| {
        let log = RefCell::default();
        work(Recorder { thread, log: &log, output: &output });
        log.into_inner()
    };
    ((0..threads).map(run).collect(), output.into_inner())
}

type Floats<M, const R: usize> = View<f32, M, Strided<I32, R>>;

fn views<const R: usize>(
    lengths: [i64; R],
    strides: [i64; R],
) -> (Floats<Input, R>, Floats<Output, R>) {
    (View::new(0, Strided::new(lengths, strides)), View::new(0, Strided::new(lengths, strides)))
}

struct Vectors<const WIDTH: usize>;

impl<const WIDTH: usize> thread::Copier<3> for Vectors<WIDTH> {
    const TILING: thread::Tiling<3> = thread::Tiling {
        slice: [2, 2, 4],
        source: Walk::rows(WIDTH),
        destination: Walk::rows(WIDTH),
    };
    type Registers<T: Element> = [T; 16];
}

fn copies_in_vectors_of<const WIDTH: usize>() {
    let (source, destination) = views([2, 4, 8], [32, 8, 1]);
    let (source, destination) =
        (source.map(Descriptor::contiguous::<2>), destination.map(Descriptor::contiguous::<2>));
    let (from, to) = ([0, 2, 4].map(I32::of), [I32::ZERO; 3]);
    let (logs, output) = record(1, |gpu| {
        thread::copy::<Vectors<WIDTH>, _, _, _>(gpu, (&source, from), (&destination, to))
    });

    let accesses = |rows: [u64; 4]| -> Vec<_> {
        rows.into_iter()
            .flat_map(|row| (row..row + 4).step_by(WIDTH))
            .map(|at| (at, WIDTH))
            .collect()
    };
    assert_eq!(logs, [Log { loads: accesses([20, 28, 52, 60]), stores: accesses([0, 8, 32, 40]) }]);
    assert_eq!(
        (&output[..5], &output[40..44]),
        (&[20, 21, 22, 23, u32::MAX][..], &[60, 61, 62, 63][..])
    );
}

#[test]
fn a_thread_copies_in_vectors_of_1_2_and_4() {
    copies_in_vectors_of::<1>();
    copies_in_vectors_of::<2>();
    copies_in_vectors_of::<4>();
}

/// Each flag turns one order from row-major to column-major.
struct Orders<const CLUSTER: bool, const SOURCE: bool, const DESTINATION: bool>;

impl<const CLUSTER: bool, const SOURCE: bool, const DESTINATION: bool> block::Copier<2>
    for Orders<CLUSTER, SOURCE, DESTINATION>
{
    const TILING: block::Tiling<2> = block::Tiling {
        cluster_order: [CLUSTER as usize, !CLUSTER as usize],
        source: Walk { order: [SOURCE as usize, !SOURCE as usize], vector: 1 },
        destination: Walk { order: [DESTINATION as usize, !DESTINATION as usize], vector: 1 },
        ..block::Tiling::rows([2, 2], [2, 2], 1)
    };
    type Registers<T: Element> = [T; 4];
}

/// The elements that thread 1 loads and stores, in a copy of a 4x4 tile that must come out right.
fn second_thread<C: block::Copier<2>>() -> [Vec<u64>; 2] {
    let ((source, destination), corner) = (views([4, 4], [4, 1]), [I32::ZERO; 2]);
    let (logs, output) =
        record(4, |gpu| block::copy::<C, _, _, _>(gpu, (&source, corner), (&destination, corner)));
    assert!(output[..16].iter().copied().eq(0..16));
    [&logs[1].loads, &logs[1].stores]
        .map(|accesses| accesses.iter().map(|access| access.0).collect())
}

#[test]
fn each_order_changes_the_accesses_and_not_the_result() {
    assert_eq!(second_thread::<Orders<false, false, false>>(), [[2, 3, 6, 7], [2, 3, 6, 7]]);
    assert_eq!(second_thread::<Orders<true, false, false>>(), [[8, 9, 12, 13], [8, 9, 12, 13]]);
    assert_eq!(second_thread::<Orders<false, true, false>>(), [[2, 6, 3, 7], [2, 3, 6, 7]]);
    assert_eq!(second_thread::<Orders<false, false, true>>(), [[2, 3, 6, 7], [2, 6, 3, 7]]);
}

#[test]
fn a_ragged_tile_touches_nothing_outside() {
    let ((source, destination), corner) = (views([3, 3], [4, 1]), [I32::ZERO; 2]);
    let copy = |gpu: Recorder<'_>| {
        block::copy::<Orders<false, false, false>, _, _, _>(
            gpu,
            (&source, corner),
            (&destination, corner),
        );
    };
    assert_eq!(record(4, copy).0[3], Log { loads: vec![(10, 1)], stores: vec![(10, 1)] });
}

#[test]
fn registers_transpose_and_convert() {
    record(1, |gpu| {
        let rows = [[0x3c00, 0x4000], [0x4200, 0x4400]].map(|row| row.map(f16));
        let columns = [[0x3f80, 0x4040], [0x4000, 0x4080]].map(|row| row.map(bf16));
        assert_eq!(thread::transpose_2x2::<f16, bf16>(gpu, rows, Conversion::DEFAULT), columns);

        let mut turned = [b16(0); 8];
        thread::transpose(
            gpu,
            &[1, 2, 3, 4, 5, 6, 7, 8].map(b16),
            [2, 4],
            &mut turned,
            Conversion::DEFAULT,
        );
        assert_eq!(turned, [1, 5, 2, 6, 3, 7, 4, 8].map(b16));
    });
}
