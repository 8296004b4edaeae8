//! The memory cache, pinned transfers and copies between cards, by the calls that they make.

use tilekit::{DType, Device, Epilogue, Selector, Stream};

use crate::harness::{CUDA, Calls, HIP, calls_during};

/// Runs `work` on CUDA with a pool and without one, and on HIP.
fn everywhere(state: &str, work: impl Fn(Device)) -> [Calls; 3] {
    [(CUDA, ""), (CUDA, "no-pool"), (HIP, "")]
        .map(|(driver, pool)| driver.calls_of(&[("STATE", &format!("{state} {pool}"))], &work))
}

fn per_thread_stream(device: &Device) -> Stream {
    // SAFETY: the default streams are always there.
    unsafe { device.borrow_stream(std::ptr::without_provenance_mut(2)) }.unwrap()
}

#[test]
fn once_warm_allocating_and_dropping_call_no_driver() {
    let all = everywhere("busy", |device| {
        let stream = device.stream().unwrap();
        let round = || drop([1000, 1001, 1 << 20].map(|length| stream.empty::<f32>([length])));
        round();
        assert_eq!(calls_during(round).0, [""; 0]);
    });
    all.iter().for_each(Calls::is_tidy);
}

#[test]
fn a_block_is_not_reused_while_another_stream_may_have_work_on_it() {
    let reuses = |device: Device| {
        let [first, second] = [(); 2].map(|()| device.stream().unwrap());
        let tensor = first.empty::<f32>([64]).unwrap();
        second.copy(&tensor, &mut second.empty::<f32>([64]).unwrap()).unwrap();
        let address = tensor.address();
        drop(tensor);
        let is_busy = std::env::var("STATE").unwrap() == "busy";
        assert_eq!(first.empty::<f32>([64]).unwrap().address() == address, !is_busy);
    };
    for state in ["busy", ""] {
        HIP.calls_of(&[("STATE", state)], reuses).is_tidy();
    }
}

#[test]
fn the_cache_is_given_back_when_an_allocation_fails() {
    everywhere("", |device| {
        let (stream, info) = (device.stream().unwrap(), || device.memory_info().unwrap().unwrap());
        let total = info().total;
        drop(stream.empty::<u8>([total / 32]).unwrap());
        assert_eq!((info().cached, info().free), (total / 32, total - total / 32));
        let whole = stream.empty::<u8>([total]).unwrap();
        let refusal = stream.empty::<u8>([1]).unwrap_err();
        assert!(refusal.to_string().contains("has no room for 1 byte"), "{refusal}");
        drop(whole);
        device.empty_cache().unwrap();
        assert_eq!((info().cached, info().free), (0, total));
    });
}

#[test]
fn every_operation_survives_a_full_device() {
    everywhere("", |device| crate::calls::survive_a_full_device(&device).unwrap());
}

#[test]
fn nothing_on_another_stream_spoils_a_capture() {
    // The double aborts at a call that would.
    let all = everywhere("capturing", |device| {
        let [first, second] = [(); 2].map(|()| device.stream().unwrap());
        let tensors = [1, 1 << 28].map(|length| first.empty::<u8>([length]).unwrap());
        second.download_bytes(&tensors[0]).unwrap();
        drop((tensors, device.pinned(1).unwrap()));
    });
    all.iter().for_each(Calls::is_tidy);
}

#[test]
fn without_a_pool_a_callers_graph_holds_its_own_workspace() {
    let calls = HIP.calls_of(&[("STATE", "capturing")], |device| {
        // SAFETY: the double runs no kernel.
        let [a, b, mut c] = [(1 << 20, [4, 4096]), (2 << 20, [4096, 8]), (3 << 20, [4, 8])].map(
            |(address, [rows, columns])| unsafe {
                let flat = device.borrow_memory(address, DType::F32, rows * columns).unwrap();
                flat.reshape([rows, columns]).unwrap()
            },
        );
        let stream = per_thread_stream(&device);
        (0..2).for_each(|_| stream.gemm(&a, &b, &mut c, &Epilogue::new()).unwrap());
    });
    calls.has_in_order(&["hipUserObjectCreate 1 1", "hipGraphRetainUserObject 77 1 1"]);
    assert_eq!(["hipMalloc", "hipFree"].map(|name| calls.count(name)), [1, 0]);
}

#[test]
fn pinned_transfers_wait_only_when_the_host_looks() {
    let all = everywhere("busy", |device| {
        let (stream, mut pinned) = (device.stream().unwrap(), device.pinned(64).unwrap());
        let mut tensor = stream.empty::<f32>([16]).unwrap();
        let queued = calls_during(|| {
            stream.upload_async(&pinned, &mut tensor).unwrap();
            stream.download_async(&tensor, &mut pinned).unwrap();
            assert!(!stream.record_event().unwrap().is_complete().unwrap());
        });
        assert_eq!(
            [queued.count("Memcpy") + queued.count("memcpy"), queued.count("Synchronize")],
            [2, 0]
        );
        assert_eq!(calls_during(|| _ = pinned.as_slice::<f32>()).count("EventSynchronize"), 1);
    });
    all.iter().for_each(Calls::is_tidy);
}

#[test]
fn a_copy_between_two_cards_is_the_drivers_and_does_not_wait() {
    let all = everywhere("", |device| {
        let first = device.selector().to_string().replace('1', "0").parse::<Selector>().unwrap();
        let (from, to) = (Device::open(first).unwrap().stream().unwrap(), device.stream().unwrap());
        let (source, mut copy) =
            (from.upload(&[1i32, 2, 3]).unwrap(), to.empty::<i32>([3]).unwrap());
        let queued = calls_during(|| to.copy_from_device(&from, &source, &mut copy).unwrap());
        assert_eq!(["StreamWaitEvent", "Synchronize"].map(|name| queued.count(name)), [2, 0]);
        assert!(to.download::<i32>(&copy).unwrap().into_iter().eq([1, 2, 3]));
    });
    all[0].has_in_order(&["cuMemcpyPeerAsync 1 0"]);
    all[2].has_in_order(&["hipMemcpyPeerAsync 1 0"]);
    all.iter().for_each(Calls::is_tidy);
}
