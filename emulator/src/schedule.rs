//! Runs a grid: a cluster at a time, with a coroutine for each thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use tilekit_kernels::arch::Arch;
use tilekit_kernels::grid::Grid;

use super::bodies::Body;
use super::cluster::Cluster;
use super::thread::{Pause, Site, Thread, Together};
use crate::{Region, Result, Stop, matrix_cores, panics, tensor_cores};

const STACK_BYTES: usize = 512 << 10;

thread_local! {
    /// Mapping a stack costs far more than running most threads, so they are kept.
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// One launch.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Job<'a> {
    pub body: Body,
    pub args: *const u8,
    pub grid: Grid,
    /// Blocks in a cluster, and threads in a block.
    pub cluster: usize,
    pub threads: usize,
    pub arch: Arch,
    pub shared_bytes: usize,
    /// The size of its smallest access.
    pub element_bytes: usize,
    pub regions: &'a [Region],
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
    cluster: &'a RefCell<Cluster>,
}

impl Job<'_> {
    /// # Safety
    /// `args` suits `body`, and the regions' memory is live and not in use elsewhere.
    pub unsafe fn run(&self) -> Result<()> {
        let cluster = RefCell::new(Cluster::new(self));
        // SAFETY: the same contract.
        let outcome = unsafe { self.run_some(&cluster, 0..self.clusters()) };
        cluster.into_inner().memory.shortage.map_or(outcome, |bytes| Err(Stop::OutOfMemory(bytes)))
    }

    /// Runs the clusters of those `numbers`, under the contract of [`run`](Self::run).
    pub(crate) unsafe fn run_some(
        &self,
        cluster: &RefCell<Cluster>,
        numbers: Range<u64>,
    ) -> Result<()> {
        let waiting = (0..self.cluster * self.threads).map(|_| None).collect();
        let (mut run, width) = (Run { job: self, waiting, cluster }, u64::from(self.grid.width));
        let mut blocks = numbers.map(|number| number * self.cluster as u64);
        blocks
            .try_for_each(|block| run.run_cluster([block % width, block / width].map(|n| n as u32)))
    }

    pub(crate) fn clusters(&self) -> u64 {
        u64::from(self.grid.width) * u64::from(self.grid.height) / self.cluster as u64
    }

    pub(crate) fn lanes(&self) -> usize {
        self.arch.lanes() as usize
    }
}

impl Run<'_> {
    fn run_cluster(&mut self, position: [u32; 2]) -> Result<()> {
        let (all, lanes, threads) = (self.waiting.len(), self.job.lanes(), self.job.threads);
        self.cluster.borrow_mut().start(position);
        for thread in 0..all {
            let routine = self.spawn(thread)?;
            self.resume(thread, routine)?;
        }
        while let Some(stuck) = self.waiting.iter().position(Option::is_some) {
            let mut has_moved = false;
            for wave in (0..all).step_by(lanes).map(|first| first..(first + lanes).min(all)) {
                while self.mbarriers(wave.clone())? | self.together(wave.clone())? {
                    has_moved = true;
                }
            }
            for first in (0..all).step_by(threads) {
                has_moved |= self.named_barriers(first..first + threads)?;
            }
            if has_moved {
                continue;
            }
            for first in (0..all).step_by(threads) {
                has_moved |= self.barrier(first..first + threads, false)?;
            }
            if !has_moved && !self.barrier(0..all, true)? {
                let waiting = (stuck..all).find_map(|thread| match self.pause(thread)? {
                    Pause::Mbarrier { site, .. } | Pause::NamedBarrier { site, .. } => {
                        Some((thread, site))
                    }
                    _ => None,
                });
                let (thread, site) = waiting.expect("every other wait ends or is a fault");
                return Err(self.fault(thread, format!("it waits for ever at {site}")));
            }
        }
        Ok(())
    }

    fn spawn(&self, number: usize) -> Result<Routine> {
        let stack =
            STACKS.with_borrow_mut(Vec::pop).map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
        let (cluster, Job { body, args, threads, arch, .. }) =
            (&raw const *self.cluster, *self.job);
        let (block, own) = (number / threads, (number % threads) as u32);
        Ok(Coroutine::with_stack(
            stack.map_err(|_| Stop::OutOfMemory(STACK_BYTES))?,
            move |yielder, ()| {
                // SAFETY: the cluster outlives the run, which owns every coroutine, and `Job::run`'s
                // caller vouches for the arguments.
                unsafe {
                    body(Thread { number, block, own, arch, cluster: &*cluster, yielder }, args)
                }
            },
        ))
    }

    /// Runs `thread` until it pauses or ends.
    fn resume(&mut self, thread: usize, mut routine: Routine) -> Result<()> {
        let fault = match panics::caught(|| routine.resume(())) {
            Ok(CoroutineResult::Return(())) => {
                STACKS.with_borrow_mut(|stacks| stacks.push(routine.into_stack()));
                let lane = &mut self.cluster.borrow_mut().lanes[thread];
                lane.has_ended = true;
                let is_idle = [&lane.wgmmas, &lane.copies, &lane.stores].map(|work| work.is_idle());
                is_idle.contains(&false).then(|| "it ends before its asynchronous work".into())
            }
            Ok(CoroutineResult::Yield(pause)) => {
                if let (Some(trace), Pause::Barrier { .. } | Pause::Wave(..)) =
                    (&mut self.cluster.borrow_mut().trace, &pause)
                {
                    trace.meet(thread);
                }
                let fault =
                    if let Pause::Fault(fault) = &pause { Some(fault.clone()) } else { None };
                self.waiting[thread] = Some(Waiting { routine, pause });
                fault
            }
            Err(panic) => Some(panic),
        };
        fault.map_or(Ok(()), |fault| Err(self.fault(thread, fault)))
    }

    fn pause(&self, thread: usize) -> Option<&Pause> {
        self.waiting[thread].as_ref().map(|waiting| &waiting.pause)
    }

    /// Lets those of `threads` go on whose mbarriers have opened, if there are any.
    fn mbarriers(&mut self, threads: Range<usize>) -> Result<bool> {
        let mut has_moved = false;
        for thread in threads {
            if let Some(&Pause::Mbarrier { mbarrier, parity, .. }) = self.pause(thread)
                && self.cluster.borrow_mut().pass(thread, mbarrier, parity)
            {
                self.release(thread..thread + 1)?;
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// Completes what the `wave` waits to do together, if anything.
    fn together(&mut self, wave: Range<usize>) -> Result<bool> {
        let wish = |thread: usize| match *self.pause(thread)? {
            Pause::Wave(site, what) => Some((site, what)),
            _ => None,
        };
        let is_held_up = |thread| matches!(self.pause(thread), Some(Pause::Mbarrier { .. }));
        let Some((site, what)) = wave.clone().find_map(wish) else { return Ok(false) };
        if wave.clone().any(is_held_up) {
            return Ok(false);
        }
        for thread in wave.clone() {
            let skipped = || self.fault(thread, skips(what.name(), site));
            let (_, own) = wish(thread).filter(|own| own.0 == site).ok_or_else(skipped)?;
            if let Together::Shuffle(lane) = own {
                if lane as usize >= wave.len() {
                    return Err(
                        self.fault(thread, format!("lane {lane} is not at the shuffle at {site}"))
                    );
                }
                let lanes = &mut self.cluster.borrow_mut().lanes;
                lanes[thread].b = lanes[wave.start + lane as usize].a;
            }
        }
        let mut cluster = self.cluster.borrow_mut();
        let mut outcome = Ok(());
        match what {
            Together::Shuffle(_) => {}
            Together::Ballot(_) => {
                let vote = |thread| matches!(wish(thread), Some((_, Together::Ballot(true))));
                let votes = wave.clone().rfold(0, |all, thread| all << 1 | u64::from(vote(thread)));
                cluster.lanes[wave.clone()].iter_mut().for_each(|lane| lane.acc[0] = votes);
            }
            Together::Barrier => cluster.order.meet(wave.clone()),
            Together::Mma(format) => {
                tensor_cores::multiply(format, &mut cluster.lanes[wave.clone()])
            }
            Together::MatrixCores(format) => {
                outcome =
                    matrix_cores::multiply(self.job.arch, format, &mut cluster.lanes[wave.clone()]);
            }
            Together::Ldmatrix { transposes } => {
                tensor_cores::ldmatrix(transposes, &mut cluster.lanes[wave.clone()]);
            }
            Together::Stmatrix => tensor_cores::stmatrix(&mut cluster.lanes[wave.clone()]),
            Together::Wgmma(wgmma) => outcome = cluster.wgmma(wave.clone(), wgmma),
        }
        drop(cluster);
        outcome.map_err(|fault| self.fault(wave.start, fault))?;
        self.release(wave).map(|()| true)
    }

    /// Completes the barrier that a block's or the cluster's `threads` wait at, if there is one.
    fn barrier(&mut self, threads: Range<usize>, is_cluster: bool) -> Result<bool> {
        let site_of = |thread| match *self.pause(thread)? {
            Pause::Barrier { site, of_cluster } if of_cluster == is_cluster => Some(site),
            _ => None,
        };
        let Some(site) = threads.clone().find_map(site_of) else { return Ok(false) };
        if let Some(thread) = threads.clone().find(|&thread| site_of(thread) != Some(site)) {
            return Err(self.fault(thread, skips("barrier", site)));
        }
        self.cluster.borrow_mut().order.meet(threads.clone());
        self.release(threads).map(|()| true)
    }

    /// Completes each named barrier of a block's `threads` that has all that it waits for.
    fn named_barriers(&mut self, threads: Range<usize>) -> Result<bool> {
        let mut arrived = BTreeMap::<_, Vec<_>>::new();
        for thread in threads {
            if let Some(&Pause::NamedBarrier { id, threads, .. }) = self.pause(thread) {
                arrived.entry((id, threads)).or_default().push(thread);
            }
        }
        arrived.retain(|&(_, threads), waiting| waiting.len() >= threads);
        for (&(id, threads), waiting) in &arrived {
            if let Some(&extra) = waiting.get(threads) {
                let fault = format!("more than {threads} threads wait at named barrier {id}");
                return Err(self.fault(extra, fault));
            }
            self.cluster.borrow_mut().order.meet(waiting.iter().copied());
            self.release(waiting.iter().copied())?;
        }
        Ok(!arrived.is_empty())
    }

    fn release(&mut self, mut threads: impl Iterator<Item = usize>) -> Result<()> {
        threads.try_for_each(|thread| {
            let waiting = self.waiting[thread].take().expect("it was seen waiting");
            self.resume(thread, waiting.routine)
        })
    }

    fn fault(&self, thread: usize, fault: String) -> Stop {
        let (block, thread) = self.cluster.borrow().locate(thread, u64::MAX);
        Stop::Fault { block, thread, fault }
    }
}

fn skips(what: &str, site: Site) -> String {
    format!(
        "it skips the {what} at {site}; move that out of any branch that only some threads take"
    )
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
