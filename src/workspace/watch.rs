//! Tells each mount what its kernel has cached that is no longer true.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};

use super::live::LiveTree;
use crate::store::{Effects, Ino, Link};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(u64);

#[derive(Clone, Debug)]
pub enum Stale {
    Entry(Link),
    /// Replies about this directory's children may be on their way, and must land first.
    Lookups(Ino),
    Attributes(Ino),
    /// The attributes, and a file's pages or a directory's listing. Dirty pages are written out.
    Pages(Ino, Option<Range<u64>>),
    /// Dropped once all before it is done.
    Barrier(Sender<()>),
}

#[derive(Default)]
pub struct Watchers {
    watchers: Vec<(SessionId, Sender<Stale>)>,
    last: u64,
    /// Two mounts have been there at once, so a kernel's idea of a file's end may lag.
    pub were_several: bool,
}

/// Waits for the mounts to catch up. Their kernels may need answers first, so it must never be
/// waited for under the workspace's lock or in a request.
#[must_use]
pub struct CaughtUp(Receiver<()>);

impl CaughtUp {
    pub fn wait(self) {
        self.0.iter().for_each(drop);
    }

    pub fn wait_at_most(self, time: Duration) -> bool {
        self.0.recv_timeout(time) == Err(RecvTimeoutError::Disconnected)
    }
}

impl Watchers {
    pub fn add(&mut self, sender: Sender<Stale>) -> SessionId {
        self.last += 1;
        self.were_several = !self.watchers.is_empty();
        self.watchers.push((SessionId(self.last), sender));
        SessionId(self.last)
    }

    pub fn remove(&mut self, session: SessionId) {
        self.watchers.retain(|(id, _)| *id != session);
    }

    pub fn tell(&self, session: SessionId, stale: Stale) {
        self.send(|id| id == session, &stale);
    }

    pub fn tell_others(&self, except: Option<SessionId>, stale: &Stale) {
        self.send(|id| Some(id) != except, stale);
    }

    fn send(&self, to: impl Fn(SessionId) -> bool, stale: &Stale) {
        for (_, sender) in self.watchers.iter().filter(|(id, _)| to(*id)) {
            drop(sender.send(stale.clone()));
        }
    }

    pub fn barrier(&self) -> CaughtUp {
        self.barrier_for(|_| true)
    }

    pub fn barrier_in(&self, session: SessionId) -> CaughtUp {
        self.barrier_for(|id| id == session)
    }

    fn barrier_for(&self, to: impl Fn(SessionId) -> bool) -> CaughtUp {
        let (sender, receiver) = channel::bounded(0);
        self.send(to, &Stale::Barrier(sender));
        CaughtUp(receiver)
    }

    /// Only names whose target changed are withdrawn: withdrawing a directory that stays would
    /// break `getcwd` in it.
    pub fn announce(
        &self,
        except: Option<SessionId>,
        tree: &mut LiveTree,
        effects: &Effects,
        truncated: Option<Ino>,
    ) {
        if self.watchers.iter().all(|(id, _)| Some(*id) == except) {
            return;
        }
        let mut listings = BTreeSet::new();
        for (link, _) in effects.entries.iter().filter(|(link, _)| tree.is_in_use(link.dir)) {
            self.tell_others(except, &Stale::Entry(link.clone()));
            listings.insert(link.dir);
        }
        let known = effects.inodes.iter().map(|version| version.ino);
        let known = Vec::from_iter(known.filter(|ino| tree.is_in_use(*ino)));
        let mut parents = BTreeSet::new();
        for &ino in &known {
            parents.extend(tree.loaded(ino).iter().flat_map(|n| &n.links).map(|link| link.dir));
        }
        let lookups = parents.difference(&listings).map(|dir| Stale::Lookups(*dir));
        let pages = listings.iter().chain(&truncated).map(|ino| Stale::Pages(*ino, None));
        for stale in lookups.chain(known.into_iter().map(Stale::Attributes)).chain(pages) {
            self.tell_others(except, &stale);
        }
    }
}
