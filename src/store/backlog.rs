//! Counts what is acknowledged but not checkpointed. It says when a checkpoint is due, and makes a
//! workspace that outruns the disk wait without holding up the others.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::inode::TreeId;
use crate::error::{Error, Reason, Result};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(500);
const CHECKPOINT_AT: Load = Load { rows: 16_000, bytes: 16 << 20 };
const WAIT_AT: Load = Load { rows: 64_000, bytes: 256 << 20 };

/// Rows take memory until they are saved; bytes take time to hash and sync.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub rows: u64,
    pub bytes: u64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { rows: self.rows + other.rows, bytes: self.bytes + other.bytes }
    }

    fn reaches(self, limit: Self) -> bool {
        self.rows >= limit.rows || self.bytes >= limit.bytes
    }
}

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    due: Condvar,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// Since the last checkpoint began.
    waiting: HashMap<TreeId, Load>,
    waiting_total: Load,
    waiting_since: Option<Instant>,
    /// In the checkpoint under way.
    saving: HashMap<TreeId, Load>,
    requested: u64,
    begun: u64,
    completed: u64,
    failure: Option<Error>,
    failures: u64,
    closed: bool,
}

impl State {
    fn is_full(&self, tree: TreeId) -> bool {
        let of = |loads: &HashMap<TreeId, Load>| loads.get(&tree).copied().unwrap_or_default();
        of(&self.waiting).plus(of(&self.saving)).reaches(WAIT_AT)
    }
}

impl Backlog {
    /// Waits until the workspace may add more. While checkpoints fail, so does whatever `grows`
    /// the store, and everything else once the backlog is full.
    pub fn admit(&self, tree: TreeId, grows: bool) -> Result<()> {
        let mut state = self.state.lock();
        loop {
            match &state.failure {
                _ if state.closed => return Err(stopping()),
                Some(failure) if grows || state.is_full(tree) => return Err(failure.clone()),
                _ if state.is_full(tree) => self.progress.wait(&mut state),
                _ => return Ok(()),
            }
        }
    }

    pub fn add(&self, tree: TreeId, load: Load) {
        let mut state = self.state.lock();
        let of_tree = state.waiting.entry(tree).or_default();
        *of_tree = of_tree.plus(load);
        state.waiting_total = state.waiting_total.plus(load);
        if state.waiting_since.is_none() {
            state.waiting_since = Some(Instant::now());
            self.due.notify_all();
        } else if state.waiting_total.reaches(CHECKPOINT_AT) && state.begun == state.completed {
            self.due.notify_all();
        }
    }

    /// Waits until all that was added is saved.
    pub fn checkpoint(&self) -> Result<()> {
        let mut state = self.state.lock();
        let needed = state.begun + u64::from(state.waiting_since.is_some());
        state.requested = state.requested.max(needed);
        self.due.notify_all();
        self.wait_until(&mut state, |state| state.completed >= needed)
    }

    /// Waits for a checkpoint that begins after this call, even if nothing was added.
    pub fn checkpoint_anew(&self) -> Result<()> {
        self.state.lock().waiting_since.get_or_insert_with(Instant::now);
        self.checkpoint()
    }

    fn wait_until(
        &self,
        state: &mut MutexGuard<State>,
        done: impl Fn(&State) -> bool,
    ) -> Result<()> {
        let failures = state.failures;
        while !done(state) {
            match &state.failure {
                _ if state.closed => return Err(stopping()),
                Some(failure) if state.failures > failures => return Err(failure.clone()),
                _ => self.progress.wait(state),
            }
        }
        Ok(())
    }

    /// Waits until a checkpoint is due and begins it; false once the store is closed.
    pub fn begin_checkpoint(&self) -> bool {
        let mut state = self.state.lock();
        while !state.closed {
            let Some(deadline) = state.waiting_since.map(|since| since + CHECKPOINT_EVERY) else {
                self.due.wait(&mut state);
                continue;
            };
            let is_urgent =
                state.requested > state.begun || state.waiting_total.reaches(CHECKPOINT_AT);
            if is_urgent || self.due.wait_until(&mut state, deadline).timed_out() {
                state.saving = std::mem::take(&mut state.waiting);
                (state.waiting_total, state.waiting_since) = Default::default();
                state.begun += 1;
                return true;
            }
        }
        false
    }

    pub fn complete_checkpoint(&self) {
        let mut state = self.state.lock();
        state.saving.clear();
        state.completed = state.begun;
        self.progress.notify_all();
    }

    /// Tells the waiting of a failure, then pauses; false if it is no use trying again.
    pub fn fail_and_pause(&self, error: &Error) -> bool {
        let mut state = self.state.lock();
        if state.failure.replace(error.clone()).is_none() {
            tracing::error!("changes cannot be saved, and wait in the journal: {error}");
        }
        state.failures += 1;
        self.progress.notify_all();
        if !state.closed {
            self.due.wait_for(&mut state, RETRY_EVERY);
        }
        !state.closed
    }

    pub fn clear_failure(&self) {
        self.state.lock().failure = None;
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
        self.due.notify_all();
        self.progress.notify_all();
    }
}

pub fn stopping() -> Error {
    Error::new(Reason::DaemonUnavailable, "the daemon is stopping").hint("run the command again")
}
