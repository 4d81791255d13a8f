//! `flock` and `fcntl` locks, kept here so that they exclude across mounts.

use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;
use nix::errno::Errno;

use super::handles::HandleId;
use super::session::NodeId;
use super::watch::SessionId;

/// The last byte that a lock can cover.
pub const END_OF_FILE: u64 = i64::MAX as u64;
/// Each request weighs all of a file's locks.
const MOST_LOCKS_ON_A_FILE: usize = 10_000;
/// As far as Linux follows a chain of waiting owners.
const LONGEST_CYCLE: usize = 10;

/// A live file; or one of an earlier state, whose id only its own mount knows.
pub type FileKey = (NodeId, Option<SessionId>);

/// The two kinds of lock never meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    pub session: SessionId,
    pub owner: u64,
    pub is_flock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lock {
    pub holder: Holder,
    pub handle: HandleId,
    pub start: u64,
    /// The last byte.
    pub end: u64,
    pub is_exclusive: bool,
    pub pid: u32,
    /// When a descriptor of its handle was last closed. That may have been the last one.
    pub closed_at: Option<Instant>,
}

impl Lock {
    fn excludes(&self, other: &Self) -> bool {
        self.holder != other.holder
            && self.holder.is_flock == other.holder.is_flock
            && (self.is_exclusive || other.is_exclusive)
            && (self.start <= other.end && other.start <= self.end)
    }
}

pub struct Waiter {
    /// The kernel's number for the request.
    pub request: u64,
    pub file: FileKey,
    pub lock: Lock,
    pub answer: Box<dyn FnOnce(Result<(), Errno>) + Send>,
}

#[derive(Default)]
pub struct Locks {
    held: HashMap<FileKey, Vec<Lock>>,
    /// Oldest first.
    waiting: VecDeque<Waiter>,
}

impl Locks {
    pub fn in_the_way(&self, file: FileKey, wanted: &Lock) -> impl Iterator<Item = &Lock> {
        self.held.get(&file).into_iter().flatten().filter(|held| held.excludes(wanted))
    }

    /// Whether one holder keeps all others from the whole file.
    pub fn is_taken_whole(&self, file: FileKey) -> bool {
        let mut held = self.held.get(&file).into_iter().flatten();
        held.any(|lock| lock.is_exclusive && (lock.start, lock.end) == (0, END_OF_FILE))
    }

    /// Replaces what the holder has in the lock's range. Fails with `EAGAIN` if another's is there.
    pub fn take(&mut self, file: FileKey, mut lock: Lock) -> Result<(), Errno> {
        if self.in_the_way(file, &lock).next().is_some() {
            return Err(Errno::EAGAIN);
        }
        self.give_up(file, &lock)?;
        let held = self.held.entry(file).or_default();
        if held.len() >= MOST_LOCKS_ON_A_FILE {
            return Err(Errno::ENOLCK);
        }
        held.retain(|own| {
            let joins = (own.holder, own.is_exclusive) == (lock.holder, lock.is_exclusive)
                && (own.end.saturating_add(1) == lock.start
                    || lock.end.saturating_add(1) == own.start);
            if joins {
                (lock.start, lock.end) = (lock.start.min(own.start), lock.end.max(own.end));
            }
            !joins
        });
        held.push(lock);
        Ok(())
    }

    /// Frees the range of `freed` among its holder's locks.
    pub fn give_up(&mut self, file: FileKey, freed: &Lock) -> Result<(), Errno> {
        let Some(held) = self.held.get(&file) else { return Ok(()) };
        let mut left = Vec::with_capacity(held.len() + 1);
        for &own in held {
            if own.holder != freed.holder || own.end < freed.start || freed.end < own.start {
                left.push(own);
                continue;
            }
            left.extend((own.start < freed.start).then(|| Lock { end: freed.start - 1, ..own }));
            left.extend((freed.end < own.end).then(|| Lock { start: freed.end + 1, ..own }));
        }
        if left.len() > MOST_LOCKS_ON_A_FILE {
            return Err(Errno::ENOLCK);
        }
        match left.is_empty() {
            true => self.held.remove(&file),
            false => self.held.insert(file, left),
        };
        Ok(())
    }

    /// Keeps those of a file's locks that `keep` picks, which may also change them.
    pub fn retain(&mut self, file: FileKey, keep: impl FnMut(&mut Lock) -> bool) {
        let Some(held) = self.held.get_mut(&file) else { return };
        held.retain_mut(keep);
        if held.is_empty() {
            self.held.remove(&file);
        }
    }

    /// Returns the mount's waiters.
    pub fn end_session(&mut self, session: SessionId) -> Vec<Waiter> {
        self.held.retain(|_, held| {
            held.retain(|lock| lock.holder.session != session);
            !held.is_empty()
        });
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        let (own, others): (VecDeque<_>, _) =
            waiting.partition(|waiter| waiter.lock.holder.session == session);
        self.waiting = others;
        own.into()
    }

    /// Whether the holder of a lock in the way waits, at some remove, for the one who asks.
    pub fn would_deadlock(&self, mut file: FileKey, wanted: &Lock) -> bool {
        let mut blocked = wanted;
        for _ in 0..LONGEST_CYCLE {
            let Some(holder) = self.in_the_way(file, blocked).next().map(|lock| lock.holder) else {
                return false;
            };
            if holder == wanted.holder {
                return !holder.is_flock;
            }
            let Some(next) = self.waiting.iter().find(|w| w.lock.holder == holder) else {
                return false;
            };
            (file, blocked) = (next.file, &next.lock);
        }
        false
    }

    pub fn wait(&mut self, waiter: Waiter) {
        self.waiting.push_back(waiter);
    }

    pub fn stop_waiting(&mut self, session: SessionId, request: u64) -> Option<Waiter> {
        let is_it = |w: &Waiter| (w.lock.holder.session, w.request) == (session, request);
        self.waiting.remove(self.waiting.iter().position(is_it)?)
    }

    /// Serves the first waiter who need wait no longer.
    pub fn serve_next(&mut self) -> Option<(Waiter, Result<(), Errno>)> {
        let is_free = |w: &Waiter| self.in_the_way(w.file, &w.lock).next().is_none();
        let waiter = self.waiting.remove(self.waiting.iter().position(is_free)?)?;
        let taken = self.take(waiter.file, waiter.lock);
        Some((waiter, taken))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::watch::Watchers;

    /// Compares ranges with a table that has a cell for each owner and byte.
    #[test]
    fn ranges_split_and_join_as_single_bytes_would() {
        let session = Watchers::default().add(crossbeam::channel::unbounded().0);
        let (file, mut random) = ((NodeId(2), None), fastrand::Rng::with_seed(6));
        let (mut locks, mut cells) = (Locks::default(), [[None::<bool>; 12]; 3]);
        for _ in 0..3000 {
            let (owner, start) = (random.usize(..3), random.usize(..12));
            let (end, mode) =
                (random.usize(start..12), [None, Some(false), Some(true)][random.usize(..3)]);
            let lock = Lock {
                holder: Holder { session, owner: owner as u64, is_flock: false },
                handle: HandleId(1),
                start: start as u64,
                end: end as u64,
                is_exclusive: mode == Some(true),
                pid: 0,
                closed_at: None,
            };
            let others = (0..3).filter(|&other| other != owner);
            let mut theirs = others.flat_map(|other| &cells[other][start..=end]).flatten();
            let is_blocked = mode.is_some_and(|mine| theirs.any(|&theirs| mine || theirs));
            let done =
                if mode.is_some() { locks.take(file, lock) } else { locks.give_up(file, &lock) };
            assert_eq!(done, if is_blocked { Err(Errno::EAGAIN) } else { Ok(()) });
            if !is_blocked {
                cells[owner][start..=end].fill(mode);
            }
            let runs = cells.iter().flat_map(|row| row.chunk_by(|a, b| a == b));
            let held = locks.held.get(&file).map_or(0, Vec::len);
            assert_eq!(held, runs.filter(|run| run[0].is_some()).count());
        }
    }
}
