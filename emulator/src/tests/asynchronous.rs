//! The checks of asynchronous work. Each kernel is sound until the step numbered `LEFT_OUT` is left
//! out.

use tilekit_kernels::arch::{AsyncCopy, Format, Gpu, MatrixCores, Space, TensorMap};
use tilekit_kernels::layout::KTile;

use super::{Kernel, Planted, run_with};

const MBARRIER: u32 = 8192;

/// Runs the sound kernel, and then each faulty one, which must give its message.
#[track_caller]
fn check(cluster: usize, sound: Kernel, faulty: &[(Kernel, &str)]) -> Vec<u32> {
    let run = |kernel| run_with(cluster as u32, 32, [cluster, MBARRIER as usize + 8], kernel);
    for &(kernel, fault) in faulty {
        let message = run(kernel).unwrap_err();
        assert!(message.contains(fault), "`{message}` does not say `{fault}`");
    }
    run(sound).unwrap()
}

/// Four rows of 128 bytes.
fn map(address: u64) -> TensorMap {
    let (lengths, strides) = ([32, 4, 1, 1, 1], [128; 4]);
    TensorMap { address, lengths, strides, box_rows: 4, element_bytes: 4, ..TensorMap::default() }
}

#[test]
fn a_copy_is_read_only_after_its_wait_and_a_barrier() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, _: u32, thread: u32) {
        if thread == 0 {
            // SAFETY: the emulator checks it.
            unsafe {
                m.gpu.cp_async(
                    super::Access { bytes: 16, wanted: false, ..m.word(Space::Input, 0) },
                    0,
                )
            };
            m.gpu.cp_async_wait(usize::from(LEFT_OUT == 1));
        }
        if LEFT_OUT != 2 {
            m.gpu.barrier();
        }
        m.load(m.word(Space::Shared, 3));
    }
    let early = "comes before the wait for an asynchronous write";
    check(1, kernel::<0>, &[(kernel::<1>, early), (kernel::<2>, "races with the write")]);
}

#[test]
fn a_copy_that_counts_at_an_mbarrier_is_awaited_there_and_then_fenced() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, _: u32, thread: u32) {
        // SAFETY: the emulator checks it.
        unsafe {
            (thread == 0).then(|| m.gpu.mbarrier_init(MBARRIER, 32));
            m.gpu.barrier();
            if thread < 32 {
                let zeros = super::Access { bytes: 16, wanted: false, ..m.word(Space::Input, 0) };
                m.gpu.cp_async(zeros, 16 * thread);
                m.gpu.cp_async_arrive(MBARRIER);
            } else if thread == 32 {
                (LEFT_OUT != 1).then(|| m.gpu.mbarrier_wait(MBARRIER, 0));
                (LEFT_OUT != 2).then(|| m.gpu.proxy_fence());
                m.gpu.tma_store(&map(m.output), [0; 5], 0);
                m.gpu.tma_store_wait(0);
            }
        }
    }
    let early = "comes before the wait for an asynchronous write";
    check(1, kernel::<0>, &[(kernel::<1>, early), (kernel::<2>, "were not fenced")]);
}

#[test]
fn a_tma_load_is_read_only_behind_its_mbarrier_in_each_block() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, block: u32, thread: u32) {
        // SAFETY: the emulator checks it.
        unsafe {
            if thread == 0 {
                m.gpu.mbarrier_init(MBARRIER, 1);
                m.gpu.mbarrier_expect_tx(MBARRIER, if LEFT_OUT == 2 { 1024 } else { 512 });
            }
            m.gpu.cluster_barrier();
            if (block, thread) == (0, 0) {
                m.gpu.tma_load(&map(m.input & !15), [0, 1, 0, 0, 0], 0, MBARRIER, Some(0b11));
            }
            if LEFT_OUT != 1 || block == 0 {
                m.gpu.mbarrier_wait(MBARRIER, 0);
            }
        }
        m.load(m.word(Space::Shared, thread));
    }
    let early = "its read of 4 bytes at shared address 0x0 comes before the wait";
    check(2, kernel::<0>, &[(kernel::<1>, early), (kernel::<2>, "it waits for ever at")]);
}

#[test]
fn the_source_of_a_tma_store_is_fenced_and_then_left_alone() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, _: u32, thread: u32) {
        // SAFETY: the emulator checks it.
        (thread == 0).then(|| unsafe { m.gpu.mbarrier_init(MBARRIER, 1) });
        m.store(m.word(Space::Shared, thread), thread);
        (LEFT_OUT != 1).then(|| m.gpu.proxy_fence());
        m.gpu.barrier();
        if thread == 0 {
            // SAFETY: the emulator checks it.
            unsafe { m.gpu.tma_store(&map(m.output), [0; 5], 0) };
            (LEFT_OUT < 2).then(|| m.gpu.tma_store_wait(0));
            (LEFT_OUT != 3).then(|| m.store(m.word(Space::Shared, 9), 0));
        }
    }
    let output = check(
        1,
        kernel::<0>,
        &[
            (kernel::<1>, "were not fenced"),
            (kernel::<2>, "comes before the wait for an asynchronous read"),
            (kernel::<3>, "it ends before its asynchronous work"),
        ],
    );
    assert!(output.into_iter().eq((0..128).map(|word| word ^ (word / 32 * 4))));
}

#[test]
fn a_wgmma_keeps_its_operands_and_its_accumulator_until_its_wait() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, _: u32, thread: u32) {
        // SAFETY: the emulator checks it.
        (thread == 0).then(|| unsafe { m.gpu.mbarrier_init(MBARRIER, 1) });
        (0..16).for_each(|i| m.store(m.word(Space::Shared, 128 * i + thread), 2f32.to_bits()));
        m.gpu.proxy_fence();
        m.gpu.barrier();
        let (k_tile, mut acc) = (KTile { rows: 64, bytes: 4, k_major: true }, [1.0; 32]);
        (LEFT_OUT != 1).then(|| m.gpu.wgmma_fence());
        let descriptors = [k_tile.descriptor(0, 0, 0); 2];
        // SAFETY: the emulator checks it.
        unsafe { m.gpu.wgmma::<64, true, true>(Format::Tf32, descriptors, &mut acc, true) };
        m.gpu.wgmma_commit();
        assert!(acc[0].is_nan());
        m.gpu.wgmma_wait(usize::from(LEFT_OUT == 2), &mut acc);
        m.gpu.barrier();
        m.store(m.word(Space::Shared, thread), 0);
        m.store(m.word(Space::Output, thread), acc[31] as u32);
    }
    let early = "comes before the wait for an asynchronous read";
    let faulty: [(Kernel, _); 2] = [(kernel::<1>, "without `wgmma_fence`"), (kernel::<2>, early)];
    assert_eq!(check(1, kernel::<0>, &faulty), [1 + 8 * 4; 128]);
}

#[test]
fn a_block_outlives_the_signals_to_it() {
    fn kernel<const LEFT_OUT: u8>(m: Planted<'_>, block: u32, thread: u32) {
        // SAFETY: the emulator checks it.
        unsafe {
            (thread == 0).then(|| m.gpu.mbarrier_init(MBARRIER, 1));
            m.gpu.cluster_barrier();
            match (block, thread) {
                (0, 0) if LEFT_OUT != 1 => m.gpu.mbarrier_wait(MBARRIER, 0),
                (1, 0) => m.gpu.mbarrier_arrive(MBARRIER, Some(0)),
                _ => {}
            }
        }
    }
    check(2, kernel::<0>, &[(kernel::<1>, "signals block 0 of its cluster, which is not running")]);
}
