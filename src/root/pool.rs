//! Walks a tree with several threads, as jobs that make more jobs.

use std::thread::Builder;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::error::{Error, Result};

const MOST_THREADS: usize = 8;
/// In a tree that is not cached, a thread mostly waits for the disk.
const THREADS_FOR_A_CORE: usize = 2;
const REPORT_EVERY: Duration = Duration::from_millis(80);

struct Jobs<J> {
    /// Newest first, so that only a few directories are open at once.
    stack: Vec<J>,
    running: usize,
    failure: Option<Error>,
}

impl<J> Jobs<J> {
    fn is_over(&self) -> bool {
        self.failure.is_some() || (self.stack.is_empty() && self.running == 0)
    }
}

pub struct Pool<J> {
    jobs: Mutex<Jobs<J>>,
    work: Condvar,
    over: Condvar,
}

impl<J: Send> Pool<J> {
    pub fn new(first: J) -> Self {
        let jobs = Mutex::new(Jobs { stack: vec![first], running: 0, failure: None });
        Self { jobs, work: Condvar::new(), over: Condvar::new() }
    }

    /// `perform` gets a buffer of its thread's own. An error from `report` calls the work off.
    pub fn run(
        &self,
        perform: impl Fn(J, &mut Vec<u8>) -> Result<Vec<J>> + Sync,
        mut report: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let threads = MOST_THREADS.min(THREADS_FOR_A_CORE * crate::threads::cores());
        std::thread::scope(|scope| {
            let start = |_| Builder::new().spawn_scoped(scope, || self.work(&perform)).map(drop);
            // One thread is enough.
            let started = (0..threads).map(start).reduce(Result::or);
            let mut jobs = self.jobs.lock();
            if let Some(Err(error)) = started {
                jobs.failure = Some(error.into());
            }
            while !jobs.is_over() && self.over.wait_for(&mut jobs, REPORT_EVERY).timed_out() {
                let reported = MutexGuard::unlocked(&mut jobs, &mut report);
                jobs.failure = jobs.failure.take().or(reported.err());
            }
            self.work.notify_all();
        });
        self.check()
    }

    /// Fails once any job has.
    pub fn check(&self) -> Result<()> {
        self.jobs.lock().failure.clone().map_or(Ok(()), Err)
    }

    fn work(&self, perform: &impl Fn(J, &mut Vec<u8>) -> Result<Vec<J>>) {
        let mut buffer = Vec::new();
        let mut jobs = self.jobs.lock();
        while !jobs.is_over() {
            let Some(job) = jobs.stack.pop() else {
                self.work.wait(&mut jobs);
                continue;
            };
            jobs.running += 1;
            let done = MutexGuard::unlocked(&mut jobs, || perform(job, &mut buffer));
            jobs.running -= 1;
            match done {
                Ok(more) => jobs.stack.extend(more),
                Err(error) => drop(jobs.failure.get_or_insert(error)),
            }
            self.work.notify_all();
        }
        self.over.notify_all();
    }
}
