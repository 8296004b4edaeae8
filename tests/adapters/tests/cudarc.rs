//! tilekit on cudarc's contexts, streams and slices.

use std::error::Error;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, result, sys};
use tilekit::interop::BorrowedStream;
use tilekit::{Device, Selector};

#[path = "../../tests/suite/support/operations.rs"]
mod operations;
#[path = "../../tests/suite/support/rounds.rs"]
mod rounds;

use operations::LENGTH;

type Outcome = Result<(), Box<dyn Error>>;
type Borrowed = BorrowedStream<Arc<CudaStream>>;

/// The GPU, for one test at a time: a capture forbids calls on other threads too.
fn gpu() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One that is not primary, and that cudarc destroys.
fn new_context() -> Result<Arc<CudaContext>, result::DriverError> {
    result::init()?;
    let (device, mut context) = (result::device::get(0)?, std::ptr::null_mut());
    // SAFETY: the context is new, and cudarc takes it over.
    unsafe {
        sys::cuCtxCreate_v4(&raw mut context, std::ptr::null_mut(), 0, device).result()?;
        CudaContext::from_raw_context(0, device, context)
    }
}

struct Slices {
    source: CudaSlice<f32>,
    narrow: CudaSlice<i16>,
    results: CudaSlice<f32>,
}

impl Slices {
    fn new(on: &Arc<CudaStream>) -> Result<Self, Box<dyn Error>> {
        let (source, results) = (on.alloc_zeros(LENGTH)?, on.alloc_zeros(LENGTH)?);
        Ok(Self { source, narrow: on.alloc_zeros(LENGTH)?, results })
    }

    fn run(&mut self, stream: &Borrowed) -> tilekit::Result<()> {
        stream.scope(|scope| {
            let (source, narrow) = (scope.input(&self.source)?, scope.output(&mut self.narrow)?);
            operations::run(stream, &source, &narrow, &scope.output(&mut self.results)?)
        })
    }
}

/// Queues enough of cudarc's own work that whatever comes next has to wait.
fn occupy(on: &Arc<CudaStream>) -> Outcome {
    let mut large = on.alloc_zeros::<u8>(1 << 30)?;
    Ok((0..100).try_for_each(|_| on.memset_zeros(&mut large))?)
}

/// `writer` fills the source late, `worker` runs the operations, and `reader` takes the results.
/// Nothing waits on the host until the end.
fn relay([writer, worker, reader]: [&Arc<CudaStream>; 3]) -> Outcome {
    let (stream, values) = (Borrowed::from_cudarc(worker.clone())?, operations::source(1));
    let expected = operations::expected(stream.device(), &values);
    let (staged, mut slices) = (writer.clone_htod(&values)?, Slices::new(writer)?);
    let mut taken = reader.alloc_zeros::<f32>(LENGTH)?;
    occupy(writer)?;
    writer.memcpy_dtod(&staged, &mut slices.source)?;
    slices.run(&stream)?;
    reader.memcpy_dtod(&slices.results, &mut taken)?;
    writer.memset_zeros(&mut slices.source)?;
    drop((stream, slices));
    assert!(reader.clone_dtoh(&taken)? == expected);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn work_is_ordered_with_cudarcs_own_on_every_kind_of_stream() -> Outcome {
    let _turn = gpu();
    let context = CudaContext::new(0)?;
    let [a, b, c] = [context.new_stream()?, context.new_stream()?, context.new_stream()?];
    for one in [&a, &context.default_stream(), &context.per_thread_stream()] {
        relay([one; 3])?;
    }
    relay([&a, &b, &c])
}

#[test]
#[ignore = "it needs a GPU"]
fn a_context_of_the_callers_own_is_used_and_left_as_it_was() -> Outcome {
    let _turn = gpu();
    let primary = CudaContext::new(0)?;
    // The second is likely to have the address of the first, but has none of its modules.
    for _ in 0..2 {
        let own = new_context()?.new_stream()?;
        relay([&own; 3])?;
        let (stream, mut slices) = (Borrowed::from_cudarc(own.clone())?, Slices::new(&own)?);
        let foreign = primary.default_stream().alloc_zeros::<f32>(1)?;
        let refusal = stream.scope(|scope| scope.input(&foreign)).unwrap_err();
        assert!(refusal.to_string().contains("another device"));
        slices.run(&stream)?;

        primary.bind_to_thread()?;
        operations::expected(stream.device(), &operations::source(0));
        drop(stream);
        assert_eq!(result::ctx::get_current()?, Some(primary.cu_ctx()));
        own.synchronize()?;
    }
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn every_operation_replays_from_cudarcs_capture() -> Outcome {
    let _turn = gpu();
    // It is new, so that the modules are loaded during the capture.
    let context = new_context()?;
    // SAFETY: there is one stream. cudarc cannot capture while it tracks events.
    unsafe { context.disable_event_tracking() };
    let theirs = context.new_stream()?;
    let (stream, mut slices) = (Borrowed::from_cudarc(theirs.clone())?, Slices::new(&theirs)?);

    theirs.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL)?;
    slices.run(&stream)?;
    assert!(stream.synchronize().unwrap_err().to_string().contains("cannot wait"));
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = theirs.end_capture(flags)?.unwrap();
    drop(stream);
    assert!(theirs.clone_dtoh(&slices.results)?.iter().all(|&value| value == 0.0));

    for values in [1, 2].map(operations::source) {
        theirs.memcpy_htod(&values, &mut slices.source)?;
        graph.launch()?;
        let expected = operations::expected(&Device::open(Selector::Cuda(0))?, &values);
        assert!(theirs.clone_dtoh(&slices.results)? == expected);
    }
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_tensor_that_is_dropped_during_a_capture_is_freed_and_spoils_nothing() -> Outcome {
    const BYTES: usize = 16 << 30;
    let _turn = gpu();
    let context = new_context()?;
    // SAFETY: there is one stream. cudarc cannot capture while it tracks events.
    unsafe { context.disable_event_tracking() };
    let theirs = context.new_stream()?;
    let (stream, mut slices) = (Borrowed::from_cudarc(theirs.clone())?, Slices::new(&theirs)?);
    let own = stream.device().stream()?;
    // Together these are more than the card has.
    for _ in 0..=context.mem_get_info()?.1 / BYTES {
        let tensors = [own.zeros::<u8>([BYTES])?, stream.zeros::<u8>([1])?];
        theirs.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        slices.run(&stream)?;
        drop(tensors);
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        theirs.end_capture(flags)?.ok_or("the graph is empty")?.launch()?;
        theirs.synchronize()?;
    }
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_copy_between_two_contexts_follows_the_work_of_both() -> Outcome {
    let _turn = gpu();
    let (theirs, values) = (new_context()?.new_stream()?, operations::source(1));
    let (from, to) =
        (Borrowed::from_cudarc(theirs.clone())?, Device::open(Selector::Cuda(0))?.stream()?);
    let (staged, mut source) = (from.upload(&values)?, from.zeros::<f32>([LENGTH])?);
    let mut copy = to.empty::<f32>([LENGTH])?;
    occupy(&theirs)?;
    from.copy(&staged, &mut source)?;
    to.copy_from_device(&from, &source, &mut copy)?;
    from.copy(&from.zeros::<f32>([LENGTH])?, &mut source)?;
    assert!(to.download::<f32>(&copy)?.into_iter().eq(values));
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn ten_thousand_rounds_leak_no_memory_of_the_card_or_the_driver() -> Outcome {
    let _turn = gpu();
    let context = CudaContext::new(0)?;
    let theirs = context.new_stream()?;
    let mut slices = Slices::new(&theirs)?;
    let mut used_after = |count| {
        for nth in 0..count {
            let stream = Borrowed::from_cudarc(theirs.clone())?;
            rounds::round(&stream, nth)?;
            rounds::round(&stream.device().stream()?, nth)?;
            if nth % rounds::KINDS == 0 {
                slices.run(&stream)?;
                context.synchronize()?;
            }
        }
        context.synchronize()?;
        let ((free, total), status) =
            (context.mem_get_info()?, std::fs::read_to_string("/proc/self/statm")?);
        let pages: usize = status.split(' ').nth(1).ok_or("no resident size")?.parse()?;
        Ok::<_, Box<dyn Error>>([total - free, pages * 4096])
    };
    let (before, after) = (used_after(1000)?, used_after(10_000)?);
    println!("bytes in use on the card and on the host: {before:?}, then {after:?}");
    assert!(after[0] <= before[0] && after[1] <= before[1] + (1 << 20));
    Ok(())
}
