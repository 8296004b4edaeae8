//! Buffers outlive and order the work that is queued on them.

use tilekit::half::bf16;
use tilekit::{Col2Im, CopyOp, Device, Graph, Im2Col, Plan, Rounding, Stream, Tensor, Window};

use crate::support::{counting, device, download, on_gpu, refused, stream};

/// On a GPU, large enough that the host gets far ahead.
fn length() -> usize {
    if on_gpu() { 1 << 24 } else { 1 << 10 }
}

fn is_counting(stream: &Stream, tensor: &Tensor) -> bool {
    download::<f32>(stream, tensor).into_iter().eq((1..=length()).map(|i| i as f32))
}

/// Queues enough work that whatever comes next has to wait.
fn occupy(stream: &Stream) {
    let [from, mut to] = [(); 2].map(|()| stream.zeros::<f32>([length()]).unwrap());
    (0..100).for_each(|_| stream.copy(&from, &mut to).unwrap());
}

#[test]
fn a_buffer_may_be_dropped_just_after_its_work_is_queued() {
    let (first, second) = (stream(), stream());
    // Made on one stream and last used on another, whose progress its release must follow.
    let source = counting(&first, length());
    let mut result = second.zeros::<f32>([length()]).unwrap();
    occupy(&second);
    second.copy(&source, &mut result).unwrap();
    drop(source);
    // These would take over its memory, and zero it, if it were free already.
    let _others = [(); 4].map(|()| first.zeros::<f32>([length()]).unwrap());
    assert!(is_counting(&second, &result));
}

#[test]
fn a_second_stream_waits_for_writes_and_for_reads() {
    let (first, second) = (stream(), stream());
    let mut source = counting(&first, length());
    let [zeros, mut middle, mut last] = [(); 3].map(|()| second.zeros::<f32>([length()]).unwrap());
    occupy(&first);
    first.copy(&source, &mut middle).unwrap();
    second.copy(&zeros, &mut source).unwrap();
    second.copy(&middle, &mut last).unwrap();
    drop(first);
    assert!(is_counting(&second, &last));
}

#[test]
fn a_graph_runs_only_when_asked_and_keeps_its_tensors() {
    let stream = stream();
    let mut result = stream.zeros::<f32>([length()]).unwrap();
    let (source, mut middle) =
        (counting(&stream, length()), stream.zeros::<f64>([length()]).unwrap());
    let graph = Graph::record(stream.device(), |recorder| {
        refused(recorder.zeros::<f32>([1]), "cannot allocate");
        refused(recorder.synchronize(), "cannot wait");
        recorder.copy(&source, &mut middle)?;
        recorder.copy(&middle, &mut result)
    });
    drop((source, middle));
    assert!(download::<f32>(&stream, &result).iter().all(|&x| x == 0.0));

    let (graph, other) = (graph.unwrap(), device().stream().unwrap());
    occupy(&other);
    graph.run(&other).unwrap();
    assert!(is_counting(&stream, &result));
    assert_eq!(graph.time(&stream).unwrap().is_some(), on_gpu());
}

#[test]
fn threads_share_a_device_a_stream_and_a_source() {
    fn is_shared<T: Send + Sync>() {}
    let _ = [
        is_shared::<Device>,
        is_shared::<Stream>,
        is_shared::<Plan>,
        is_shared::<Tensor>,
        is_shared::<Graph>,
    ];
    let common = stream();
    let source = counting(&common, 600);
    std::thread::scope(|scope| {
        for thread in 1..=8 {
            let (common, source) = (&common, &source);
            scope.spawn(move || {
                let own = stream();
                for (round, stream) in [common, &own].into_iter().cycle().take(20).enumerate() {
                    let start = thread * round;
                    let mut result = stream.zeros::<i32>([thread * 50]).unwrap();
                    stream
                        .copy(&source.slice(0, start..start + thread * 50).unwrap(), &mut result)
                        .unwrap();
                    assert!(
                        download::<i32>(&own, &result)
                            .into_iter()
                            .eq((start as i32 + 1..).take(thread * 50))
                    );
                }
            });
        }
    });
}

#[test]
fn each_operation_runs_in_one_call_with_its_options() {
    let (stream, window) = (stream(), Window::new([2]));
    let image = counting(&stream, 3).reshape([1, 1, 3]).unwrap();
    let mut columns = stream.zeros::<f32>([1, 2, 2]).unwrap();
    Im2Col::new(window.clone()).run(&stream, &image, &mut columns).unwrap();
    Col2Im::new(window).accumulate(true).run(&stream, &columns, &mut image.clone()).unwrap();
    assert_eq!(download::<f32>(&stream, &image), [2.0, 6.0, 6.0]);

    let (source, mut rounded) =
        (stream.upload(&[259f32]).unwrap(), stream.zeros::<bf16>([1]).unwrap());
    CopyOp::new().rounding(Rounding::TowardZero).run(&stream, &source, &mut rounded).unwrap();
    assert_eq!(download::<bf16>(&stream, &rounded), [bf16::from_f32(258.0)]);
}
