//! Runs a grid: a block at a time, with a coroutine for each thread.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use tilekit_kernels::arch::{Access, Space};
use tilekit_kernels::grid::Grid;

use super::matrix::{self, Held};
use super::memory::{Memory, Refusal};
use super::races::{Clock, Kind, Turn};
use super::thread::{Block, Body, Pause, Thread, Together};
use crate::backend::Operand;
use crate::{Error, Result};

const STACK_BYTES: usize = 512 << 10;

thread_local! {
    /// Mapping a stack costs far more than running most threads, so they are kept.
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// One launch.
pub struct Job<'a> {
    pub name: &'a str,
    pub body: Body,
    pub args: *const u8,
    pub grid: Grid,
    pub threads: usize,
    pub lanes: usize,
    pub shared_bytes: usize,
    pub operands: &'a [Operand],
}

type Routine = Coroutine<(), Pause, ()>;

/// A thread that has started and not ended.
struct Waiting {
    routine: Routine,
    pause: Pause,
}

struct Run<'a> {
    job: &'a Job<'a>,
    waiting: Vec<Option<Waiting>>,
    block: &'a Block,
    /// The first turn of each block so far.
    starts: Vec<Turn>,
}

impl Job<'_> {
    /// # Safety
    /// `args` suits `body`, and the operands' memory is live and not in use elsewhere.
    pub unsafe fn run(&self) -> Result<()> {
        let block = Block {
            position: Cell::default(),
            lanes: self.lanes as u32,
            clock: Cell::new(Clock { turn: 0, phase: 0, block: 0 }),
            memory: RefCell::new(Memory::new(self.operands, self.shared_bytes)),
            held: RefCell::new(vec![Held::default(); self.threads]),
        };
        let waiting = (0..self.threads).map(|_| None).collect();
        let mut run = Run { job: self, waiting, block: &block, starts: Vec::new() };
        (0..self.grid.height).try_for_each(|row| {
            (0..self.grid.width).try_for_each(|column| run.run_block([column, row]))
        })
    }
}

impl Run<'_> {
    fn run_block(&mut self, position: [u32; 2]) -> Result<()> {
        self.block.position.set(position);
        self.block.memory.borrow_mut().start_block();
        let first = self.next_phase();
        self.block.clock.set(Clock { turn: first, phase: first, block: first });
        self.starts.push(first);

        for thread in 0..self.job.threads {
            let routine = self.spawn(thread)?;
            self.resume(thread, routine)?;
        }
        loop {
            for wave in (0..self.job.threads).step_by(self.job.lanes) {
                while self.together(wave)? {}
            }
            if !self.barrier()? {
                return Ok(());
            }
        }
    }

    fn spawn(&self, thread: usize) -> Result<Routine> {
        let stack =
            STACKS.with_borrow_mut(Vec::pop).map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
        let no_room = |_| Error::OutOfMemory { device: "the emulator".into(), bytes: STACK_BYTES };
        let (block, body, args) = (&raw const *self.block, self.job.body, self.job.args);
        Ok(Coroutine::with_stack(stack.map_err(no_room)?, move |yielder, ()| {
            // SAFETY: the block outlives the run, which owns every coroutine, and `Job::run`'s
            // caller vouches for the arguments.
            unsafe { body(Thread { number: thread as u32, block: &*block, yielder }, args) }
        }))
    }

    /// Runs `thread` until it pauses or ends.
    fn resume(&mut self, thread: usize, mut routine: Routine) -> Result<()> {
        let clock = self.block.clock.get();
        self.block.clock.set(Clock { turn: clock.phase + thread as Turn, ..clock });
        match catch_unwind(AssertUnwindSafe(|| routine.resume(()))) {
            Ok(CoroutineResult::Return(())) => {
                STACKS.with_borrow_mut(|stacks| stacks.push(routine.into_stack()));
            }
            Ok(CoroutineResult::Yield(pause)) => {
                let fault = match &pause {
                    Pause::Refused(access, kind, why) => Some(self.describe(*access, *kind, why)),
                    _ => None,
                };
                self.waiting[thread] = Some(Waiting { routine, pause });
                return fault.map_or(Ok(()), |fault| Err(self.fault(thread, fault)));
            }
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                return Err(self.fault(thread, format!("it panicked: {text}")));
            }
        }
        Ok(())
    }

    /// Completes what the wave starting at thread `first` waits to do together, if anything.
    fn together(&mut self, first: usize) -> Result<bool> {
        let threads = first..(first + self.job.lanes).min(self.job.threads);
        let wish = |thread: usize| match self.waiting[thread].as_ref()?.pause {
            Pause::Wave(site, what) => Some((site, what)),
            _ => None,
        };
        let Some((site, what)) = threads.clone().find_map(wish) else { return Ok(false) };
        let mut held = self.block.held.borrow_mut();
        let held_by_wave = &mut held[threads.clone()];
        for thread in threads.clone() {
            let skipped = || self.fault(thread, format!("it skips the {} at {site}", what.name()));
            let (_, own) = wish(thread).filter(|own| own.0 == site).ok_or_else(skipped)?;
            if let Together::Shuffle(lane) = own {
                let absent =
                    || self.fault(thread, format!("lane {lane} is not at the shuffle at {site}"));
                held_by_wave[thread - first].b =
                    held_by_wave.get(lane as usize).ok_or_else(absent)?.a;
            }
        }
        if let Together::Mma(instruction) = what {
            matrix::multiply(instruction, held_by_wave);
        }
        drop(held);
        threads.into_iter().try_for_each(|thread| self.release(thread)).map(|()| true)
    }

    /// Completes the barrier that the block waits at, if there is one.
    fn barrier(&mut self) -> Result<bool> {
        let site_of = |waiting: &Option<Waiting>| match waiting.as_ref()?.pause {
            Pause::Barrier(site) => Some(site),
            _ => None,
        };
        let Some(site) = self.waiting.iter().find_map(site_of) else { return Ok(false) };
        if let Some(thread) = self.waiting.iter().position(|own| site_of(own) != Some(site)) {
            return Err(self.fault(thread, format!("it skips the barrier at {site}")));
        }
        self.block.clock.set(Clock { phase: self.next_phase(), ..self.block.clock.get() });
        (0..self.job.threads).try_for_each(|thread| self.release(thread)).map(|()| true)
    }

    fn release(&mut self, thread: usize) -> Result<()> {
        let waiting = self.waiting[thread].take().expect("it was seen waiting");
        self.resume(thread, waiting.routine)
    }

    /// Phases start at multiples of the thread count, so a turn gives its thread.
    fn next_phase(&self) -> Turn {
        self.block.clock.get().phase + self.job.threads as Turn
    }

    fn describe(&self, access: Access, kind: Kind, why: &Refusal) -> String {
        let noun = |kind| match kind {
            Kind::Read => "read",
            Kind::Write => "write",
            Kind::Atomic => "atomic add",
        };
        let problem = match *why {
            Refusal::Misaligned => "is misaligned".into(),
            Refusal::OutOfBounds => "is out of bounds".into(),
            Refusal::ReadOnly => "is to an input".into(),
            Refusal::Unwritten => "finds bytes that nothing wrote".into(),
            Refusal::Race(other, turn) => {
                let block = self.starts.partition_point(|&start| start <= turn) - 1;
                let thread = turn % self.job.threads as Turn;
                format!("races with the {} by block {block}, thread {thread}", noun(other))
            }
        };
        let space = if access.space == Space::Shared { "shared" } else { "global" };
        let Access { bytes, address, .. } = access;
        format!("its {} of {bytes} bytes at {space} address {address:#x} {problem}", noun(kind))
    }

    fn fault(&self, thread: usize, fault: String) -> Error {
        let block = self.starts.len() as u64 - 1;
        Error::Fault { kernel: self.job.name.into(), block, thread: thread as u32, fault }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        for waiting in self.waiting.iter_mut().flatten() {
            // SAFETY: kernels own nothing that needs dropping. Unwinding them instead would abort a
            // program built with `panic = "abort"`.
            unsafe { waiting.routine.force_reset() };
        }
    }
}
