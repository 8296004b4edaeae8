//! Jobs that run on several threads, and finish in order on one.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, mpsc};
use std::thread;

use super::failure::Outcome;

/// Calls `work` for each job on one of `threads`, and `finish` with the results in order, until that
/// fails. Job `n` starts only once the first `prerequisites[n]` are finished, which is at most `n`.
pub fn run<T: Send>(
    prerequisites: &[usize],
    threads: usize,
    work: impl Fn(usize) -> T + Sync,
    mut finish: impl FnMut(usize, T) -> Outcome<()>,
) -> Outcome<()> {
    let ((starter, jobs), (sender, results)) = (mpsc::channel(), mpsc::channel());
    let jobs = Mutex::new(jobs);
    thread::scope(|scope| {
        // Returning drops these, which ends each worker after the job that it has.
        let (starter, results) = (starter, results);
        for sender in vec![sender; threads.min(prerequisites.len())] {
            let (next, work) = (|| jobs.lock().ok()?.recv().ok(), &work);
            thread::Builder::new().spawn_scoped::<_, Option<()>>(scope, move || {
                loop {
                    let number = next()?;
                    sender.send((number, catch_unwind(AssertUnwindSafe(|| work(number))))).ok()?;
                }
            })?;
        }
        let (mut waiting, mut early) = (Vec::from_iter(0..prerequisites.len()), BTreeMap::new());
        waiting.sort_by_key(|&job| prerequisites[job]);
        let mut waiting = waiting.into_iter().peekable();
        for number in 0..prerequisites.len() {
            while let Some(job) = waiting.next_if(|&job| prerequisites[job] <= number) {
                starter.send(job).expect("`jobs` is still there");
            }
            while !early.contains_key(&number) {
                early.extend([results.recv().expect("a worker has the job")]);
            }
            let result = early.remove(&number).expect("it has come");
            finish(number, result.unwrap_or_else(|panic| resume_unwind(panic)))?;
        }
        Ok(())
    })
}
