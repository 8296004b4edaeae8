//! The tile layer and the collectives, as every architecture.

use test_kernels::collectives::{Args, value};
use test_kernels::{attention, margins, product_transposed, transpose};
use tilekit::kernels::grid::Grid;
use tilekit::kernels::layout::Strided;
use tilekit::kernels::view::View;
use tilekit::ndarray::{ArrayD, Axis, Ix2};
use tilekit::{Arch, DType, Function, Stream, reference};

use crate::support::arrays::{assert_near, eighths, get, put};
use crate::support::kernels::KERNELS;
use crate::support::{download, streams_as, upload};

fn product(a: &ArrayD<f64>, b: &ArrayD<f64>) -> ArrayD<f64> {
    let [a, b] = [a, b].map(|it| it.view().into_dimensionality::<Ix2>().unwrap());
    a.dot(&b).into_dyn()
}

fn load(stream: &Stream, kernel: &str) -> tilekit::Result<Function> {
    stream.device().load(KERNELS.instances().iter().find(|it| it.kernel() == kernel).unwrap())
}

#[test]
fn rows_and_columns_reduce_across_lanes_and_waves() {
    let cases = [
        (DType::I32, [32, 128]),
        (DType::I32, [19, 77]),
        (DType::F64, [50, 3]),
        (DType::U8, [2, 16]),
    ];
    for stream in streams_as(Arch::ALL) {
        for (dtype, [rows, columns]) in cases {
            let x = eighths(&[3, rows, columns], 1)
                .mapv(|x| (x + 4.0).floor() - f64::from(dtype != DType::U8) * 9.0);
            let [mut sums, mut maxima] =
                [rows, columns].map(|length| stream.empty_of(dtype, [3, length]).unwrap());
            stream
                .launch(&KERNELS, margins(&put(&stream, &x, dtype), &mut sums, &mut maxima))
                .unwrap();
            assert_near(&stream, &sums, x.sum_axis(Axis(2)).view(), 0.0);
            assert_near(
                &stream,
                &maxima,
                x.fold_axis(Axis(1), f64::MIN, |a, b| a.max(*b)).view(),
                0.0,
            );
        }
    }
}

#[test]
fn any_views_are_read_and_written_and_their_gaps_are_untouched() {
    for stream in streams_as(Arch::ALL) {
        let whole = put(&stream, &eighths(&[72, 144], 2), DType::F16);
        let inner = whole.slice(0, 1..70).unwrap().slice(1, 3..134).unwrap();
        let repeated = whole.slice(0, 0..1).unwrap().broadcast([40, 144]).unwrap();
        for x in [inner.flip(1).unwrap(), inner.permute([1, 0]).unwrap(), inner, repeated, whole] {
            let [rows, columns] = [x.shape()[0], x.shape()[1]];
            let buffer = stream.zeros::<tilekit::half::f16>([columns + 2, rows + 8]).unwrap();
            let mut y = buffer.slice(0, 1..columns + 1).unwrap().slice(1, 4..rows + 4).unwrap();
            stream.launch(&KERNELS, transpose(&x, &mut y)).unwrap();
            assert_near(&stream, &y, get(&stream, &x).t(), 0.0);
            assert_eq!(get(&stream, &buffer).abs().sum(), get(&stream, &x).abs().sum());
        }
    }
}

#[test]
fn transposed_operands_multiply() {
    for stream in streams_as(Arch::ALL) {
        let (a, b, bias) = (eighths(&[70, 45], 3), eighths(&[67, 70], 4), eighths(&[45], 5));
        let expected = product(&b, &a).reversed_axes() + bias.view().insert_axis(Axis(1));
        let (a, b, bias) = (
            put(&stream, &a, DType::F16),
            put(&stream, &b, DType::F16),
            put(&stream, &bias, DType::F32),
        );
        let mut c = stream.empty::<f32>([45, 67]).unwrap();
        stream.launch(&KERNELS, product_transposed(&a, &b, &bias, &mut c)).unwrap();
        assert_near(&stream, &c, expected.view(), 0.0);
    }
}

#[test]
fn one_products_result_is_the_next_ones_operand() {
    let [q, k, v] = [6, 7, 8].map(|seed| eighths(&[2, 75, 24], seed));
    let mut expected = q.clone();
    for (head, mut out) in expected.outer_iter_mut().enumerate() {
        let [q, k, v] = [&q, &k, &v].map(|all| all.index_axis(Axis(0), head).to_owned());
        let mut scores = product(&q, &k.reversed_axes()) * 0.05;
        scores
            .indexed_iter_mut()
            .filter(|(at, _)| at[1] > at[0])
            .for_each(|(_, s)| *s = f64::NEG_INFINITY);
        out.assign(&product(&reference::softmax(scores.view(), 1), &v));
    }
    for stream in streams_as(Arch::ALL) {
        // The probabilities and the result are each rounded, and the values reach 4.
        for (dtype, slack) in [(DType::F16, 4.0 / 1024.0), (DType::Bf16, 4.0 / 128.0)] {
            let [q, k, v] = [&q, &k, &v].map(|host| put(&stream, host, dtype));
            let mut out = stream.empty_of(dtype, q.shape()).unwrap();
            stream.launch(&KERNELS, attention(&q, &k, &v, &mut out, 0.05)).unwrap();
            assert_near(&stream, &out, expected.view(), slack);
        }
    }
}

#[test]
fn waves_and_blocks_shuffle_vote_reduce_scan_and_update_atomically() {
    for stream in streams_as(Arch::ALL) {
        let mut results = stream.empty::<i64>([10, 256]).unwrap();
        let mut counters = upload(&stream, &[8], &[0, 0, 0, 0, 0, 0, 0, -1]);
        let args = Args {
            results: View::new(results.address() as i64, Strided::new([10, 256], [256, 1])),
            counters: View::new(counters.address() as i64, Strided::new([8], [1])),
        };
        let (function, grid) =
            (load(&stream, "collectives").unwrap(), Grid { width: 1, height: 1 });
        // SAFETY: the views are those of the two outputs.
        unsafe { function.launch(&stream, grid, args, &[], &mut [&mut results, &mut counters]) }
            .unwrap();

        let (found, counters) =
            (download::<i64>(&stream, &results), download::<i32>(&stream, &counters));
        let (all, lanes) =
            (Vec::from_iter((0..256).map(value)), stream.device().arch().lanes() as usize);
        for thread in 0..256 {
            let (wave, lane) = (&all[thread - thread % lanes..][..lanes], thread % lanes);
            let expected = [
                wave[lanes - 1 - lane],
                wave.iter().rfold(0, |votes, &own| votes << 1 | i64::from(own > 0)),
                *wave.iter().max().unwrap(),
                all.iter().sum(),
                wave[..=lane].iter().sum(),
                all[..=thread].iter().sum(),
                all[0],
            ];
            assert_eq!(
                std::array::from_fn(|nth| found[nth * 256 + thread]),
                expected,
                "thread {thread}"
            );
        }
        // Each update finds what one other left, and only one exchange with 0 succeeds.
        for nth in 0..2 {
            let mut seen = [&found[(7 + nth) * 256..][..256], &[counters[nth].into()]].concat();
            seen.sort();
            assert_eq!(seen, Vec::from_iter(0..=256));
        }
        let winner = |thread| if thread + 1 == counters[2] { 0 } else { counters[2].into() };
        assert_eq!(found[9 * 256..], Vec::from_iter((0..256).map(winner)));
        let xor = all.iter().fold(0, |bits, &own| bits ^ own as i32);
        assert_eq!(counters[3..], [-150, 150, 255, xor, !255]);
    }
}

#[test]
fn pairs_of_warps_meet_at_named_barriers() {
    for stream in streams_as(&[Arch::Sm75, Arch::Sm90a]) {
        let Ok(function) = load(&stream, "pairs") else { continue };
        let mut partners = stream.empty::<u32>([256]).unwrap();
        let args: test_kernels::pairs::Args =
            View::new(partners.address() as i64, Strided::new([256], [1]));
        // SAFETY: the view is that of the output.
        unsafe {
            function.launch(&stream, Grid { width: 1, height: 1 }, args, &[], &mut [&mut partners])
        }
        .unwrap();
        assert_eq!(
            download::<u32>(&stream, &partners),
            Vec::from_iter((0..256).map(|thread| thread ^ 128))
        );
    }
}
