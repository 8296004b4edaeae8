//! What a call costs on the host, over the driver's own launch.

use std::error::Error;
use std::ffi::CString;
use std::time::{Duration, Instant};

use cudarc::driver::{CudaContext, result};
use tilekit::{CopyOp, Device, Elementwise, Epilogue, Gemm, Selector};

/// Few enough that the driver's queue never fills.
const CALLS: u32 = 200;

#[test]
#[ignore = "it needs a GPU and a release build"]
fn a_call_costs_little_more_than_a_bare_launch() -> Result<(), Box<dyn Error>> {
    let theirs = CudaContext::new(0)?.new_stream()?;
    let stream = Device::open(Selector::Cuda(0))?.stream()?;
    let (a, b) = (stream.zeros::<f32>([64, 32])?, stream.zeros::<f32>([32, 64])?);
    let (mut c, epilogue) = (stream.zeros::<f32>([64, 64])?, Epilogue::new());
    let plan = Gemm::new().plan(stream.device(), a.desc(), b.desc(), c.desc())?;

    let (x, mut y) = (stream.zeros::<f32>([4096])?, stream.zeros::<f32>([4096])?);

    // The bare launch is of a copy whose arguments are all 0, so that its views are empty.
    let copy = CopyOp::new().plan(stream.device(), a.desc(), a.desc())?.instance();
    let (ptx, mut arguments) = (CString::new(copy.image(stream.device().arch())?)?, [0u64; 128]);
    // SAFETY: the image is PTX, with an entry point of that name.
    let function = unsafe {
        let module = result::module::load_data(ptx.as_ptr().cast())?;
        result::module::get_function(module, CString::new(copy.name())?)?
    };
    let mut bare = || {
        let (block, list) = ((copy.threads() as u32, 1, 1), &mut [arguments.as_mut_ptr().cast()]);
        // SAFETY: the function and the stream are live, and the kernel touches no memory.
        unsafe { result::launch_kernel(function, (1, 1, 1), block, 0, theirs.cu_stream(), list) }
    };

    let time = |call: &mut dyn FnMut() -> bool| {
        theirs.context().synchronize().unwrap();
        let start = Instant::now();
        assert!((0..CALLS).all(|_| call()));
        start.elapsed() / CALLS
    };
    let mut times = [const { Vec::new() }; 5];
    let long = stream.zeros::<f32>([1 << 15])?;
    for round in 0..101 {
        times[0].push(time(&mut || bare().is_ok()));
        times[1].push(time(&mut || plan.run(&stream, &a, &b, &mut c, &epilogue, None).is_ok()));
        times[2].push(time(&mut || stream.gemm(&a, &b, &mut c, &epilogue).is_ok()));
        times[3].push(time(&mut || stream.map(Elementwise::Add, &[&x, &x], &mut y).is_ok()));
        let lengths = (0..CALLS as usize).map(|nth| 4097 + round * CALLS as usize + nth);
        let views = lengths.map(|length| long.slice(0, 0..length).map(|x| (x.clone(), x)));
        let mut views = views.collect::<Result<Vec<_>, _>>()?;
        let mut views = views.iter_mut();
        times[4].push(time(&mut || {
            views.next().is_some_and(|(x, y)| stream.map(Elementwise::Add, &[x, x], y).is_ok())
        }));
    }
    let [bare, planned, cached, map, new_map] =
        times.map(|mut times| *times.select_nth_unstable(50).1);
    println!("bare launch {bare:?}, plan.run {planned:?}, cached call {cached:?}");
    println!("cached map {map:?}, map of a new shape {new_map:?}");
    assert!(map <= bare + Duration::from_micros(1));
    assert!(new_map <= bare + Duration::from_micros(10));
    assert!(planned <= bare + Duration::from_micros(1));
    assert!(cached <= bare + Duration::from_micros(2));
    Ok(())
}
