//! tilekit on cust's context, streams and buffers.

use std::error::Error;

use cust::memory::AsyncCopyDestination;
use cust::prelude::*;
use tilekit::DType;
use tilekit::interop::BorrowedStream;

#[path = "../../tests/suite/support/operations.rs"]
mod operations;

use operations::LENGTH;

#[test]
#[ignore = "it needs a GPU"]
fn work_is_ordered_with_custs_own_and_nothing_of_its_is_destroyed() -> Result<(), Box<dyn Error>> {
    let _context = cust::quick_init()?;
    let (theirs, values) = (Stream::new(StreamFlags::NON_BLOCKING, None)?, operations::source(1));
    let stream = BorrowedStream::from_cust(&theirs)?;
    let expected = operations::expected(stream.device(), &values);
    let (staged, mut large) =
        (DeviceBuffer::from_slice(&values)?, DeviceBuffer::<u8>::zeroed(1 << 30)?);
    let [mut source, mut results, mut taken] =
        [(); 3].map(|()| DeviceBuffer::<f32>::zeroed(LENGTH).unwrap());
    let mut narrow = DeviceBuffer::<u16>::zeroed(LENGTH)?;
    cust::context::CurrentContext::synchronize()?;

    // SAFETY: every buffer outlives the wait below.
    unsafe {
        (0..100).try_for_each(|_| large.set_8_async(1, &theirs))?;
        source.async_copy_from(&staged, &theirs)?;
    }
    stream.scope(|scope| {
        let (source, narrow) = (scope.input(&source)?, scope.output_as(DType::Bf16, &mut narrow)?);
        operations::run(&stream, &source, &narrow, &scope.output(&mut results)?)
    })?;
    drop(stream);
    // SAFETY: as above.
    unsafe {
        taken.async_copy_from(&results, &theirs)?;
        source.set_8_async(0, &theirs)?;
    }
    theirs.synchronize()?;
    assert!(taken.as_host_vec()? == expected);
    Ok(())
}
