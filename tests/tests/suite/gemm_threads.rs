//! GEMM from many threads.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use tilekit::ndarray::{ArrayView2, ShapeBuilder};
use tilekit::{Device, Epilogue, Gemm, GemmGeometry, Stream, TensorDesc};

use crate::support::{device, download, hash, upload};

/// The elements before and after A, B and C.
const MARGINS: [(usize, usize); 3] = [(11, 67), (17, 15), (13, 29)];

fn geometries() -> Vec<GemmGeometry> {
    let mut texts = vec!["tC0_tA1_tB1_colMaj0_m400_n500_k600_lda1002_ldb1004_ldc1008".to_owned()];
    for (p, q) in [(900, 27), (1024, 27), (256, 27), (784, 75), (900, 75), (225, 75), (1024, 75)] {
        texts.push(format!("tC0_tA0_tB0_colMaj1_m{p}_n1_k{q}_lda{p}_ldb{q}_ldc{p}"));
        texts.push(format!("tC0_tA1_tB0_colMaj0_m{q}_n{p}_k1_lda{q}_ldb{p}_ldc{p}"));
        texts.push(format!("tC0_tA1_tB0_colMaj1_m{q}_n1_k{p}_lda{p}_ldb{p}_ldc{q}"));
    }
    texts.iter().map(|text| format!("{text}_ws1000000_f32").parse().unwrap()).collect()
}

fn position(desc: &TensorDesc, (row, column): (usize, usize)) -> usize {
    row * desc.strides()[0] as usize + column * desc.strides()[1] as usize
}

/// Runs one problem and checks all of the three buffers. Its `turn` picks beta and the way in.
fn run_and_check(stream: &Stream, geometry: &GemmGeometry, turn: usize) {
    let (descs, beta) = ([geometry.a(), geometry.b(), geometry.c()], [0.0, 1.0, 0.5][turn % 3]);
    let before = [0, 1, 2].map(|which| {
        let (shape, (lead, tail)) = (descs[which].shape(), MARGINS[which]);
        let length = lead + position(descs[which], (shape[0] - 1, shape[1] - 1)) + 1 + tail;
        let value = |i| hash((3 * i + which) * 1000 + turn) as i32 as f32 / 2f32.powi(31);
        (0..length).map(value).collect::<Vec<_>>()
    });
    let buffers = before.each_ref().map(|values| upload(stream, &[values.len()], values));
    let [a, b, mut c] = [0, 1, 2]
        .map(|i| buffers[i].strided(descs[i].shape(), descs[i].strides(), MARGINS[i].0).unwrap());

    let epilogue = Epilogue::new().alpha(2.0).beta(beta);
    if turn.is_multiple_of(2) {
        stream.gemm(&a, &b, &mut c, &epilogue).unwrap();
    } else {
        let op = Gemm::new().workspace(geometry.workspace_bytes());
        let plan = op.plan(stream.device(), a.desc(), b.desc(), c.desc()).unwrap();
        let mut workspace = stream.zeros::<u8>([plan.workspace_bytes()]).unwrap();
        plan.run(stream, &a, &b, &mut c, &epilogue, Some(&mut workspace)).unwrap();
    }

    let [a, b, c] = [0, 1, 2].map(|i| {
        let (shape, strides) = (descs[i].shape(), descs[i].strides());
        let layout = (shape[0], shape[1]).strides((strides[0] as usize, strides[1] as usize));
        ArrayView2::from_shape(layout, &before[i][MARGINS[i].0..]).unwrap().mapv(f64::from)
    });
    let (sums, sizes) = (2.0 * a.dot(&b) + beta * &c, 2.0 * a.abs().dot(&b.abs()) + beta * c.abs());
    let mut after = buffers.each_ref().map(|buffer| download::<f32>(stream, buffer));
    for (index, sum) in sums.indexed_iter() {
        let at = MARGINS[2].0 + position(descs[2], index);
        let found = f64::from(std::mem::replace(&mut after[2][at], before[2][at]));
        assert!(
            (found - sum).abs() <= 1e-6 * sizes[index],
            "{geometry} {index:?}: {found}, not {sum}"
        );
    }
    assert!(after == before, "{geometry} wrote outside C");
}

/// The same device with an empty plan cache.
fn cold() -> Device {
    device().with_arch(device().arch()).unwrap()
}

#[test]
fn three_threads_at_a_time_share_one_stream() {
    let (stream, geometries, next) = (cold().stream().unwrap(), geometries(), AtomicUsize::new(0));
    // Six rounds give each problem every beta with each way in.
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for turn in turns.take_while(|&turn| turn < 6 * geometries.len()) {
            let (round, problem) = (turn / geometries.len(), turn % geometries.len());
            run_and_check(&stream, &geometries[problem], round + problem);
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
}

#[test]
fn sixteen_threads_on_their_own_streams_start_with_a_cold_cache() {
    let (device, geometries, start) = (cold(), geometries(), Barrier::new(16));
    let work = |number: usize| {
        let stream = device.stream().unwrap();
        start.wait();
        for (problem, geometry) in geometries.iter().enumerate() {
            run_and_check(&stream, geometry, number + problem);
        }
    };
    thread::scope(|scope| (0..16).for_each(|number| _ = scope.spawn(move || work(number))));
}

#[test]
fn threads_that_share_a_stream_do_not_mix_their_parts_in_its_scratch() {
    let stream = cold().stream().unwrap();
    let work = |number: usize| {
        let a = upload(&stream, &[4, 512], &[number as f32; 2048]);
        let mut c = stream.zeros::<f32>([4, 4]).unwrap();
        for _ in 0..20 {
            let (b, adding) = (a.permute([1, 0]).unwrap(), Epilogue::new().beta(1.0));
            Gemm::new().splits(1 + number).run(&stream, &a, &b, &mut c, &adding).unwrap();
        }
        assert_eq!(download::<f32>(&stream, &c), [(20 * 512 * number * number) as f32; 16]);
    };
    thread::scope(|scope| (1..5).for_each(|number| _ = scope.spawn(move || work(number))));
}
