//! A caller's memory and stream, and a caller's own catalog.

use std::sync::{Arc, mpsc};
use std::thread;

use tilekit::kernels::grid::Grid;
use tilekit::{Col2Im, DType, Device, Graph, Kernels, Selector, Tensor, Window, instances};

use crate::support::operations::{self, LENGTH};
use crate::support::{counting, device, download, refused, stream, upload};

/// The same memory as a buffer of the caller's.
fn borrowed(tensor: &Tensor, dtype: DType) -> Tensor {
    let length = tensor.desc().len() * tensor.dtype().bytes() / dtype.bytes();
    // SAFETY: each test keeps `tensor` until it has waited for its work.
    unsafe { device().borrow_memory(tensor.address(), dtype, length) }.unwrap()
}

/// Runs `work` on a thread that never exits, for the driver's deadlock that docs/embedding.md describes.
fn on_lasting_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        sender.send(work()).unwrap();
        loop {
            thread::park();
        }
    });
    receiver
}

#[test]
fn every_operation_replays_from_a_graph_on_what_its_input_then_holds() {
    let stream = stream();
    let [mut source, results] = [(); 2].map(|()| stream.zeros::<f32>([LENGTH]).unwrap());
    let narrow = stream.zeros::<i16>([LENGTH]).unwrap();
    let record = |recorder: &_| operations::run(recorder, &source, &narrow, &results);
    let graph = Graph::record(stream.device(), record).unwrap();
    for values in [1, 2].map(operations::source) {
        stream.copy(&stream.upload(&values).unwrap(), &mut source).unwrap();
        graph.run(&stream).unwrap();
        assert!(download::<f32>(&stream, &results) == operations::expected(&device(), &values));
    }
}

#[test]
fn the_default_streams_are_ordered_with_tensors_of_other_streams() {
    let (own, values) = (stream(), operations::source(3));
    let expected = operations::expected(&device(), &values);
    for handle in 0..3 {
        // SAFETY: the default streams are always there.
        let theirs = unsafe { device().borrow_stream(std::ptr::without_provenance_mut(handle)) };
        let (theirs, source) = (Arc::new(theirs.unwrap()), own.upload(&values).unwrap());
        let results = [(); 3].map(|()| own.zeros::<f32>([LENGTH]).unwrap());
        // The per-thread stream is another on each thread.
        let outcomes = results.clone().map(|results| {
            let narrow = theirs.zeros::<i16>([LENGTH]).unwrap();
            let (theirs, source) = (theirs.clone(), source.clone());
            on_lasting_thread(move || operations::run(&theirs, &source, &narrow, &results))
        });
        outcomes.iter().for_each(|outcome| outcome.recv().unwrap().unwrap());
        drop((theirs, source));
        assert!(results.iter().all(|results| download::<f32>(&own, results) == expected));
    }
}

#[test]
fn borrowed_memory_is_used_in_place_and_never_freed() {
    let stream = stream();
    let (source, result) = (counting(&stream, 9), upload(&stream, &[4], &[0i32; 4]));
    let odd = borrowed(&source.slice(0, 1..9).unwrap(), DType::F32);
    assert_eq!(odd.desc().alignment(), 4);
    refused(odd.strided([5], [2], 0), "its buffer has 8");
    stream.copy(&odd.strided([4], [-2], 7).unwrap(), &mut borrowed(&result, DType::I32)).unwrap();
    drop(odd);
    assert_eq!(download::<i32>(&stream, &result), [9, 7, 5, 3]);
    assert_eq!(download::<f32>(&stream, &source)[8], 9.0);
}

#[test]
fn two_borrows_of_the_same_memory_may_not_overlap() {
    let stream = stream();
    let all = counting(&stream, 8);
    let every_other = |first| borrowed(&all, DType::F32).strided([4], [2], first).unwrap();
    refused(stream.copy(&all, &mut borrowed(&all, DType::I32)), "overlaps its input");
    let mut halves = borrowed(&all, DType::F16).slice(0, 8..16).unwrap();
    refused(stream.copy(&all, &mut halves), "its input");
    stream.copy(&every_other(0), &mut every_other(1)).unwrap();
    assert_eq!(download::<f32>(&stream, &all), [1.0, 1.0, 3.0, 3.0, 5.0, 5.0, 7.0, 7.0]);
}

#[test]
fn an_address_or_a_context_that_cannot_be_is_refused() {
    // SAFETY: nothing is queued on any of them.
    let borrow = |address, length| unsafe { device().borrow_memory(address, DType::F32, length) };
    for address in [0, 0x1002, u64::MAX - 3] {
        refused(borrow(address, 2), "2 elements of f32 cannot be at");
    }
    refused(borrow(0x1000, usize::MAX), "too large");
    assert!(borrow(0, 0).unwrap().desc().is_empty());
    refused(borrow(0x1000, 1).unwrap().reinterpret(DType::F16), "another size");
    // SAFETY: null is refused before the driver sees it.
    refused(unsafe { Device::borrow_cuda_context(std::ptr::null_mut()) }, "no CUDA device");
}

tilekit::kernels::catalog! {
    col2im_gather::<f32> { planes: 3, taps: [2, 5] }
}

#[test]
fn an_added_tiling_runs_through_the_ordinary_plan() {
    // SAFETY: there are no images.
    static ADDED: Kernels = unsafe { Kernels::new::<Catalog>(&[]) };
    let plain = Device::open(Selector::Emulator).unwrap();
    let (device, window) = (plain.with_kernels(&ADDED), Window::new([2, 5]));
    let stream = device.stream().unwrap();
    let columns = counting(&stream, 60).reshape([1, 30, 2]).unwrap();
    let [mut found, mut expected] = [(); 2].map(|()| stream.zeros::<f32>([1, 3, 2, 6]).unwrap());

    let op = Col2Im::new(window.clone());
    let asked = op.clone().tiling("taps=2x5".parse().unwrap());
    refused(asked.plan(&plain, columns.desc(), found.desc()), "no built instance");
    let plan = asked.plan(&device, columns.desc(), found.desc()).unwrap();
    plan.run(&stream, &columns, &mut found).unwrap();
    stream.col2im(&columns, &mut expected, &window).unwrap();
    assert_eq!(download::<f32>(&stream, &found), download::<f32>(&stream, &expected));

    // It suits this filter best, but it has no image, so only a plan that asks takes it.
    let chosen = op.plan(&device, columns.desc(), found.desc()).unwrap().instance();
    assert_ne!(chosen.name(), plan.instance().name());
    refused(plan.instance().image(device.arch()), "has no image");
}

#[test]
fn a_launch_is_checked_before_it_is_queued() {
    let stream = stream();
    let function = stream.device().load(&instances()[0]).unwrap();
    let (tensor, grid) = (counting(&stream, 4), Grid { width: 1, height: 1 });
    // SAFETY: it is refused.
    let wrong = unsafe { function.launch(&stream, grid, 0u8, &[&tensor], &mut []) };
    refused(wrong, "bytes of arguments, not 1");
}
