//! What a call costs on the host, over the driver's own launch.

use std::time::{Duration, Instant};

use tilekit_kernels::thread::Scaling;

use super::*;
use crate::backend::{Binding, Loaded, Operand};
use crate::{Device, Epilogue, Gemm, Selector};

/// Few enough that the driver's queue never fills.
const CALLS: u32 = 200;

#[test]
#[ignore = "it needs a GPU and a release build"]
fn a_gemm_costs_little_more_than_a_bare_launch() -> Result<()> {
    let gpu = Arc::new(Gpu::new(Context::primary(Table::get(Vendor::Nvidia)?, 0)?)?);
    let stream = Device::new(gpu.clone(), Selector::Cuda(0)).stream()?;
    let (a, b) = (stream.zeros::<f32>([64, 32])?, stream.zeros::<f32>([32, 64])?);
    let (mut c, epilogue) = (stream.zeros::<f32>([64, 64])?, Epilogue::new());
    let plan = Gemm::new().plan(stream.device(), a.desc(), b.desc(), c.desc())?;

    let [Loaded { launch, function, .. }] = &plan.0.prepared.launches[..] else {
        panic!("one launch")
    };
    let operands = [&a, &b, &c].map(|tensor| tensor.operand(true).unwrap()).into_iter();
    let operands = operands.chain(vec![Operand::default(); 3]).collect();
    let (binding, handle) = (Binding { operands, scaling: Scaling::NONE }, stream.queue("")?.0);
    let (threads, shared) = (launch.instance.threads as u32, launch.instance.shared_bytes as u32);

    let time = |call: &mut dyn FnMut() -> Result<()>| {
        stream.synchronize()?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call()).map(|()| start.elapsed() / CALLS)
    };
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..101 {
        (launch.arguments)(&binding, &mut |block| {
            let (list, extra, blocks) =
                ((&raw const block).cast(), std::ptr::null(), launch.grid.width);
            times[0].push(gpu.context.enter(|table| {
                // SAFETY: the function, the stream and the arguments are live.
                time(&mut || unsafe {
                    table
                        .launch(*function, blocks, 1, 1, threads, 1, 1, shared, handle, list, extra)
                })
            })?);
            Ok(())
        })?;
        times[1].push(time(&mut || plan.run(&stream, &a, &b, &mut c, &epilogue, None))?);
        times[2].push(time(&mut || stream.gemm(&a, &b, &mut c, &epilogue))?);
    }
    let [bare, planned, cached] = times.map(|mut times| *times.select_nth_unstable(50).1);
    println!("bare launch {bare:?}, plan.run {planned:?}, cached call {cached:?}");
    assert!(
        planned <= bare + Duration::from_micros(1) && cached <= bare + Duration::from_micros(2)
    );
    Ok(())
}
