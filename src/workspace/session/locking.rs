//! A mount's lock requests. None of them blocks: one that must wait is answered by whoever frees
//! the lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::frozen::Node;
use super::{NodeId, Session};
use crate::store::Ino;
use crate::threads;
use crate::workspace::locks::{FileKey, Holder, Lock, Waiter};
use crate::workspace::state::State;
use crate::workspace::{HandleId, Workspace};

/// The kernel reports a handle's release after `close` has returned. So that a lock which ended
/// with it is not found taken, even a request that will not wait allows it this long.
const WAIT_FOR_RELEASE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
    Unlocked,
}

#[derive(Clone, Copy, Debug)]
pub struct LockRequest {
    pub handle: HandleId,
    pub owner: u64,
    pub is_flock: bool,
    pub start: u64,
    /// The last byte.
    pub end: u64,
    pub mode: LockMode,
    pub pid: u32,
}

impl Session {
    /// It is settled when the mount begins, since the kernel asks only then.
    pub fn keeps_locks(&self) -> bool {
        self.first_policy.has_agents()
    }

    fn lock_key(&self, id: NodeId) -> FileKey {
        (id, (!matches!(self.node(id), Ok(Node::Live(_)))).then_some(self.id))
    }

    fn lock_of(&self, request: LockRequest) -> Lock {
        let LockRequest { handle, owner, is_flock, start, end, mode, pid } = request;
        let (holder, is_exclusive) =
            (Holder { session: self.id, owner, is_flock }, mode == LockMode::Exclusive);
        Lock { holder, handle, start, end, is_exclusive, pid, closed_at: None }
    }

    /// A lock that would keep this one from being taken.
    pub fn lock_in_the_way(&self, id: NodeId, request: LockRequest) -> Option<LockRequest> {
        let (file, wanted) = (self.lock_key(id), self.lock_of(request));
        let state = self.workspace.state.lock();
        let &Lock { start, end, pid, is_exclusive, .. } =
            state.locks.in_the_way(file, &wanted).next()?;
        let mode = if is_exclusive { LockMode::Exclusive } else { LockMode::Shared };
        Some(LockRequest { start, end, pid, mode, ..request })
    }

    /// `number` is the kernel's for the request, by which it may be interrupted.
    pub fn lock(
        &self,
        id: NodeId,
        request: LockRequest,
        (number, waits): (u64, bool),
        answer: impl FnOnce(Result<(), Errno>) + Send + 'static,
    ) {
        let (file, lock) = (self.lock_key(id), self.lock_of(request));
        let waiter = Waiter { request: number, file, lock, answer: Box::new(answer) };
        let (workspace, state) = (&self.workspace, &mut *self.workspace.state.lock());
        if request.mode == LockMode::Unlocked {
            (waiter.answer)(state.locks.give_up(file, &lock));
            return workspace.serve_waiters(state);
        }
        match state.locks.take(file, lock) {
            Err(Errno::EAGAIN) => {
                // As on Linux, changing the kind of a `flock` first gives the old one up.
                state.locks.retain(file, |own| !(request.is_flock && own.holder == lock.holder));
                match waits {
                    true if state.locks.would_deadlock(file, &lock) => {
                        (waiter.answer)(Err(Errno::EDEADLK));
                    }
                    true => state.locks.wait(waiter),
                    false => self.wait_for_release(state, waiter),
                }
            }
            taken => workspace.answer_waiter(state, waiter, taken),
        }
        workspace.serve_waiters(state);
    }

    fn wait_for_release(&self, state: &mut State, waiter: Waiter) {
        // This mount's own releases arrive in order.
        let closed_at = |lock: &Lock| lock.closed_at.filter(|_| lock.holder.session != self.id);
        let first_closed = state.locks.in_the_way(waiter.file, &waiter.lock).map(closed_at).min();
        let left = first_closed.flatten().and_then(|at| WAIT_FOR_RELEASE.checked_sub(at.elapsed()));
        let (workspace, session, request) = (self.workspace.clone(), self.id, waiter.request);
        let give_up_later = |left| {
            threads::spawn("lock", move || {
                std::thread::sleep(left);
                let waiter = workspace.state.lock().locks.stop_waiting(session, request);
                waiter.into_iter().for_each(|waiter| (waiter.answer)(Err(Errno::EAGAIN)));
            })
        };
        match left.map(give_up_later) {
            Some(Ok(_)) => state.locks.wait(waiter),
            _ => (waiter.answer)(Err(Errno::EAGAIN)),
        }
    }

    /// A signal has reached the caller of a request, which matters if it waits for a lock.
    pub fn interrupt(&self, request: u64) {
        let waiter = self.workspace.state.lock().locks.stop_waiting(self.id, request);
        waiter.into_iter().for_each(|waiter| (waiter.answer)(Err(Errno::EINTR)));
    }

    /// A process has closed a descriptor, which ends all of its `fcntl` locks on the file.
    pub fn close_descriptor(&self, id: NodeId, handle: HandleId, owner: u64) {
        let closer = Holder { session: self.id, owner, is_flock: false };
        self.free_locks(id, |lock| {
            if (lock.holder.session, lock.handle) == (self.id, handle) {
                lock.closed_at = Some(Instant::now());
            }
            lock.holder == closer
        });
    }

    /// Ends the locks that belong to a handle which has been released.
    pub fn release_locks(&self, id: NodeId, handle: HandleId) {
        if self.keeps_locks() {
            self.free_locks(id, |lock| (lock.holder.session, lock.handle) == (self.id, handle));
        }
    }

    fn free_locks(&self, id: NodeId, mut ends: impl FnMut(&mut Lock) -> bool) {
        let (file, state) = (self.lock_key(id), &mut *self.workspace.state.lock());
        state.locks.retain(file, |lock| !ends(lock));
        self.workspace.serve_waiters(state);
    }

    pub(super) fn end_locks(&self, state: &mut State) {
        for waiter in state.locks.end_session(self.id) {
            (waiter.answer)(Err(Errno::ENOTCONN));
        }
        self.workspace.serve_waiters(state);
    }
}

impl Workspace {
    fn serve_waiters(self: &Arc<Self>, state: &mut State) {
        while let Some((waiter, taken)) = state.locks.serve_next() {
            self.answer_waiter(state, waiter, taken);
        }
    }

    /// Whoever gets a lock must then see what its last holder wrote through another mount.
    fn answer_waiter(self: &Arc<Self>, state: &State, waiter: Waiter, taken: Result<(), Errno>) {
        let (session, ino) = (waiter.lock.holder.session, Ino(waiter.file.0.0));
        // A writer that waits to open the file may now be let in.
        self.writer_left.notify_all();
        if taken.is_err() || state.lookups.changes_elsewhere(session, ino) == 0 {
            return (waiter.answer)(taken);
        }
        let workspace = self.clone();
        // Should the thread not start, the dropped reply answers EIO.
        drop(threads::spawn("lock", move || {
            workspace.wait_for_kernel(session, ino);
            (waiter.answer)(Ok(()));
        }));
    }
}
