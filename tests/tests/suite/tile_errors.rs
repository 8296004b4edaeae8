//! What a safe launch refuses, and the mistakes in a `#[kernel]` that are left to the emulator.

use test_kernels::{counting, transpose};
use tilekit::half::f16;
use tilekit::{Device, Graph, Kernels, Selector, Tensor};
use tilekit_kernels::tile::{Accumulator, Block, Blocked, In, Out, SharedTile, Tile, kernel};

use crate::support::kernels::KERNELS;
use crate::support::{download, refused, stream};

#[test]
fn a_launch_checks_types_shapes_and_overlap() {
    let stream = stream();
    let matrix = |rows, columns| stream.zeros::<f16>([rows, columns]).unwrap();
    let run = |x: &Tensor, mut y: Tensor| stream.launch(&KERNELS, transpose(x, &mut y));
    let (x, square) = (matrix(3, 5), matrix(8, 8));
    run(&x, matrix(5, 3)).unwrap();
    run(&matrix(0, 5), matrix(5, 0)).unwrap();
    run(&square.slice(0, 0..4).unwrap(), square.slice(0, 4..8).unwrap().permute([1, 0]).unwrap())
        .unwrap();

    refused(
        run(&x, stream.zeros::<f32>([5, 3]).unwrap()),
        "no line in the catalog for tensors of f16, f32",
    );
    refused(run(&x, matrix(5, 4)), "has M = 3 in x, but 4 in y");
    refused(run(&x.reshape([15]).unwrap(), matrix(5, 3)), "takes x as [M, N], not [15]");
    refused(run(&square, square.clone()), "overlaps another tensor");
    refused(run(&x, matrix(1, 3).broadcast([5, 3]).unwrap()), "overlaps itself");
    let huge = matrix(1, 1).broadcast([1 << 22, 1 << 22]).unwrap();
    refused(run(&huge, huge.clone()), "use larger tiles");

    let other = stream.device().load(&KERNELS.instances()[0]).unwrap();
    refused(
        other.call(&stream, transpose(&x, &mut matrix(5, 3))),
        "is not an instance of transpose",
    );
    refused(other.call(&stream, counting(&mut stream.zeros::<i32>([4]).unwrap(), 0)), "numbers");
}

#[test]
fn a_loaded_instance_replays_from_a_graph() {
    let stream = stream();
    let (function, mut numbers) = (
        stream.device().load(&KERNELS.instances()[0]).unwrap(),
        stream.zeros::<u32>([1500]).unwrap(),
    );
    let graph =
        Graph::record(stream.device(), |stream| function.call(stream, counting(&mut numbers, 7)))
            .unwrap();
    graph.run(&stream).unwrap();
    assert_eq!(download::<u32>(&stream, &numbers), Vec::from_iter(7..1507));
}

#[kernel(grid(M = 32, N = 32), threads = 64, waves_n = 1)]
fn faulty(
    block: Block,
    x: In<f32, M, N>,
    y: Out<f32, M, N>,
    shared: SharedTile<f32, M, N>,
    mistake: u32,
) {
    let (x, other): (_, Tile<f32, Accumulator<S, M, N>>) = (x.load(), block.splat(1.0));
    y.store(x);
    match mistake {
        0 => y.store(shared.load::<Blocked<S, M, N>>()), // unwritten
        1 => y.store(other),                             // twice
        2 => y.store(x.map_indexed(|value, row, _| if row == 0 { reduce(x) } else { value })),
        _ => y.store(x.map(|value| (7 / value as i32) as f32)), // divides
    }
}

fn reduce(x: Tile<f32, impl tilekit_kernels::tile::Distribution>) -> f32 {
    x.row_sum().map(drop); // diverges
    0.0
}

tilekit_kernels::catalog! {
    faulty::<> {}
}

#[test]
fn the_emulator_gives_the_line_of_a_mistake_and_the_way_out() {
    // SAFETY: the emulator reads no image.
    static FAULTY: Kernels = unsafe { Kernels::new::<Catalog>(&[]) };
    let stream = Device::open(Selector::Emulator).unwrap().stream().unwrap();
    let [x, mut y] = [(); 2].map(|()| stream.zeros::<f32>([32, 32]).unwrap());
    let mistakes = [
        ("unwritten", "store to shared memory before loading from it"),
        ("twice", "let only one thread touch an element of an output"),
        ("diverges", "move that out of any branch"),
        ("divides", "attempt to divide by zero"),
    ];
    for (number, (mark, way_out)) in (0..).zip(mistakes) {
        let line = 1 + include_str!("tile_errors.rs")
            .lines()
            .position(|it| it.ends_with(&format!("// {mark}")))
            .unwrap();
        let call = faulty(&x, &mut y, number);
        let error = refused(stream.launch(&FAULTY, call), way_out).to_string();
        assert!(error.contains(&format!("{}:{line}:", file!())), "{error}");
    }
}
