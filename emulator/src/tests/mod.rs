//! Each check of the emulator, with a planted fault.

mod asynchronous;
mod matrix_cores;

use tilekit_kernels::arch::{Access, Arch, Gpu, Space};
use tilekit_kernels::grid::Grid;

use super::schedule::Job;
use super::thread::Thread;
use crate::{Region, Stop};

const THREADS: u32 = 128;

/// What a planted kernel reaches: an input, an output and shared memory, each of 128 words.
#[derive(Clone, Copy)]
struct Planted<'a> {
    gpu: Thread<'a>,
    input: u64,
    output: u64,
}

impl Planted<'_> {
    fn word(self, space: Space, word: u32) -> Access {
        let start = match space {
            Space::Input => self.input,
            Space::Output => self.output,
            Space::Shared => 0,
        };
        Access { space, address: start + 4 * u64::from(word), bytes: 4, wanted: true }
    }

    fn load(self, access: Access) -> u32 {
        // SAFETY: the emulator checks it.
        unsafe { self.gpu.load(access)[0] }
    }

    fn store(self, access: Access, value: u32) {
        // SAFETY: the emulator checks it.
        unsafe { self.gpu.store(access, [value; 4]) }
    }

    fn add(self, access: Access) {
        // SAFETY: the emulator checks it.
        unsafe { self.gpu.atomic_add(access, [1f32.to_bits(); 4]) }
    }
}

/// Takes the machine, the block's number and the thread's.
type Kernel = fn(Planted<'_>, u32, u32);

/// The output, or the fault's message.
fn run(blocks: u32, lanes: usize, kernel: Kernel) -> Result<Vec<u32>, String> {
    run_with(blocks, lanes, [1, 4 * THREADS as usize], kernel)
}

fn run_with(
    blocks: u32,
    lanes: usize,
    [cluster, shared_bytes]: [usize; 2],
    kernel: Kernel,
) -> Result<Vec<u32>, String> {
    unsafe fn body(gpu: Thread<'_>, args: *const u8) {
        // SAFETY: `run` passes this type.
        let (kernel, input, output) = unsafe { *args.cast::<(Kernel, u64, u64)>() };
        kernel(Planted { gpu, input, output }, gpu.block()[0], gpu.thread());
    }
    // A gap between the two, so that a step past one is not in the other.
    let mut memory = vec![0u32; 3 * THREADS as usize];
    let start = memory.as_mut_ptr().expose_provenance() as u64;
    let region =
        |address, writable| Region { span: address..address + 4 * u64::from(THREADS), writable };
    let regions = [region(start + 8 * u64::from(THREADS), false), region(start, true)];
    let args = (kernel, regions[0].span.start, start);
    let job = Job {
        body,
        args: (&raw const args).cast(),
        grid: Grid { width: blocks, height: 1 },
        cluster,
        element_bytes: 1,
        threads: THREADS as usize,
        arch: if lanes == 64 { Arch::Gfx942 } else { Arch::Gfx1100 },
        shared_bytes,
        regions: &regions,
    };
    // SAFETY: the operands lie in `memory`.
    unsafe { job.run() }.map_err(|stop| match stop {
        Stop::Fault { block, thread, fault } => format!("block {block}, thread {thread}: {fault}"),
        Stop::OutOfMemory(bytes) => panic!("the host has refused {bytes} bytes"),
    })?;
    Ok(memory[..THREADS as usize].into())
}

#[track_caller]
fn stops(blocks: u32, kernel: Kernel, at: &str, fault: &str) {
    for lanes in [32, 64] {
        let message = run(blocks, lanes, kernel).unwrap_err();
        assert!(message.starts_with(&format!("{at}: ")) && message.contains(fault), "{message}");
    }
}

#[test]
fn a_sound_kernel_runs() {
    let reverse: Kernel = |m, _, thread| {
        m.store(m.word(Space::Shared, thread), thread);
        m.gpu.barrier();
        m.store(m.word(Space::Output, thread), m.load(m.word(Space::Shared, THREADS - 1 - thread)));
        m.load(Access { wanted: false, ..m.word(Space::Input, 1 << 20) });
    };
    assert!(run(1, 32, reverse).unwrap().into_iter().eq((0..THREADS).rev()));
    assert_eq!(run(3, 32, |m, _, _| m.add(m.word(Space::Output, 0))).unwrap()[0], 384f32.to_bits());
}

#[test]
fn an_access_out_of_bounds() {
    stops(
        2,
        |m, block, thread| _ = m.load(m.word(Space::Input, thread + block)),
        "block 1, thread 127",
        "out of bounds",
    );
    stops(
        1,
        |m, _, thread| m.store(m.word(Space::Output, thread + 2), 0),
        "block 0, thread 126",
        "out of bounds",
    );
    let message = "its write of 4 bytes at shared address 0x200 is out of bounds";
    stops(
        1,
        |m, _, thread| m.store(m.word(Space::Shared, 2 * thread), 0),
        "block 0, thread 64",
        message,
    );
    stops(1, |m, _, _| m.store(m.word(Space::Input, 0), 0), "block 0, thread 0", "is to an input");
}

#[test]
fn a_misaligned_access() {
    let kernel: Kernel =
        |m, _, thread| m.store(Access { bytes: 16, ..m.word(Space::Shared, 6 * thread) }, 0);
    stops(1, kernel, "block 0, thread 1", "16 bytes at shared address 0x18 is misaligned");
}

#[test]
fn a_read_of_shared_memory_that_only_another_block_wrote() {
    let kernel: Kernel = |m, block, thread| {
        if block == 0 || thread != 5 {
            m.store(m.word(Space::Shared, thread), 0);
        }
        m.load(m.word(Space::Shared, thread));
    };
    stops(2, kernel, "block 1, thread 5", "finds bytes that nothing wrote");
}

#[test]
fn a_race_on_shared_memory() {
    let no_barrier: Kernel = |m, _, thread| {
        m.store(m.word(Space::Shared, thread), 0);
        m.load(m.word(Space::Shared, thread / 2));
    };
    stops(1, no_barrier, "block 0, thread 1", "races with the write by block 0, thread 0");
    let no_second_barrier: Kernel = |m, _, thread| {
        m.store(m.word(Space::Shared, thread), 0);
        m.gpu.barrier();
        m.load(m.word(Space::Shared, THREADS - 1));
        m.store(m.word(Space::Shared, thread), 1);
    };
    stops(1, no_second_barrier, "block 0, thread 127", "races with the read by block 0, thread 0");
    stops(
        1,
        |m, _, _| m.store(m.word(Space::Shared, 0), 0),
        "block 0, thread 1",
        "races with the write",
    );
}

#[test]
fn a_race_between_blocks() {
    let both_write: Kernel = |m, _, thread| {
        m.gpu.barrier();
        m.store(m.word(Space::Output, thread), 0);
        m.gpu.barrier();
    };
    stops(2, both_write, "block 1, thread 0", "races with the write by block 0, thread 0");
    let read_then_write: Kernel = |m, block, thread| match (block, thread) {
        (0, 9) | (1, 3) => _ = m.load(m.word(Space::Output, 0)),
        (2, 4) => m.store(m.word(Space::Output, 0), 0),
        _ => {}
    };
    stops(3, read_then_write, "block 2, thread 4", "races with the read by block 0, thread 9");
    let add_then_read: Kernel = |m, block, _| match block {
        0 => m.add(m.word(Space::Output, 0)),
        _ => _ = m.load(m.word(Space::Output, 0)),
    };
    stops(2, add_then_read, "block 1, thread 0", "races with the atomic update by block 0");
}

#[test]
fn a_barrier_that_some_threads_skip() {
    let early_exit: Kernel = |m, _, thread| {
        if thread < 100 {
            m.gpu.barrier();
        }
    };
    stops(1, early_exit, "block 0, thread 100", "it skips the barrier at");
    let one_in_each_branch: Kernel = |m, _, thread| match thread % 2 {
        0 => m.gpu.barrier(),
        _ => m.gpu.barrier(),
    };
    stops(1, one_in_each_branch, "block 0, thread 1", "it skips the barrier at");
}

#[test]
fn shuffles_stay_within_a_wave_and_need_every_lane() {
    for lanes in [32, 64] {
        let kernel: Kernel = |m, _, thread| {
            m.store(m.word(Space::Output, thread), m.gpu.shuffle(thread, m.gpu.lanes() - 1))
        };
        assert!(
            run(1, lanes, kernel)
                .unwrap()
                .into_iter()
                .eq((0..THREADS).map(|thread| thread | (lanes as u32 - 1)))
        );
    }
    let divergent: Kernel = |m, _, thread| _ = (thread != 7).then(|| m.gpu.shuffle(0, 0));
    stops(1, divergent, "block 0, thread 7", "it skips the shuffle at");
    let assumes_64: Kernel = |m, _, _| _ = m.gpu.shuffle(0, 40);
    assert!(
        run(1, 64, assumes_64).is_ok()
            && run(1, 32, assumes_64).unwrap_err().contains("lane 40 is not")
    );
}

#[test]
fn a_panic_is_a_fault() {
    stops(
        1,
        |_, _, thread| assert!(thread != 3, "planted"),
        "block 0, thread 3",
        concat!("it panicked at ", file!()),
    );
}
