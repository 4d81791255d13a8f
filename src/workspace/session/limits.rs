//! A mount's limits: what it may add to the workspace, how fast, and what `df` says.

use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::access::Placed;
use super::fault::{Fault, FsResult};
use super::frozen::Node;
use super::operation::{Operation, Slot};
use super::{NodeId, Session};
use crate::api::Usage;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Ino, Tree};
use crate::workspace::state::State;
use crate::workspace::usage::Scope;

/// An agent that has been idle may make this much of its allowance at once.
const BURST: Duration = Duration::from_secs(1);
/// A file takes about this much of a disk at least.
const BYTES_OF_A_FILE: u64 = 4096;

/// What `df` shows.
pub struct Room {
    pub total: Usage,
    pub free: Usage,
}

impl State {
    /// What the files take that have no name and are still in use.
    fn nameless_usage(&mut self, scope: &Scope) -> Result<Usage> {
        let is_held = |ino: &Ino| self.handles.count(*ino) > 0 || self.scratch.holds(*ino);
        let mut usage = Usage::default();
        for ino in Vec::from_iter(self.tree.orphans().filter(is_held)) {
            if self.is_in_scope(ino, scope)? {
                usage = usage.plus(Usage::of(&self.tree.node(ino)?.inode));
            }
        }
        Ok(usage)
    }
}

impl Session {
    /// The store's disk, or less where a cap binds this mount at this node.
    pub fn room(&self, id: NodeId) -> FsResult<Room> {
        let (disk, free) = self.workspace.store.space_for(self.workspace.tree).measure()?;
        let [mut total, mut free] = [disk.blocks() * disk.fragment_size(), free]
            .map(|bytes| Usage { bytes, files: bytes / BYTES_OF_A_FILE });
        let state = &mut *self.workspace.state.lock();
        let policy = state.policy.clone();
        for (cap, named) in policy.caps.iter().zip(state.counts()?) {
            let applies = match (&cap.scope, self.node(id)?) {
                (Scope::Beneath(dir), Node::Live(ino)) => state.tree.path(ino)?.is_within(dir),
                (Scope::Beneath(_), _) => false,
                _ => cap.binds(&self.agent),
            };
            let used = named.plus(state.nameless_usage(&cap.scope)?);
            for (most, used, total, free) in [
                (cap.max_size, used.bytes, &mut total.bytes, &mut free.bytes),
                (cap.max_files, used.files, &mut total.files, &mut free.files),
            ] {
                if let Some(most) = most.filter(|_| applies) {
                    (*total, *free) = (most.min(*total), most.saturating_sub(used).min(*free));
                }
            }
        }
        Ok(Room { total, free })
    }

    /// Counts a change against the agent's `rate_limit`, which all of its mounts share. Says when
    /// the caller may go on, unless that is at once.
    pub fn pace(&self) -> Option<Instant> {
        let rate = self.workspace.policy.read().rate_limit_of(&self.agent)?;
        let (now, mut paces) = (Instant::now(), self.workspace.paces.lock());
        paces.retain(|_, paid_until| *paid_until > now);
        let paid_until = paces.entry(self.agent.clone()).or_insert(now);
        *paid_until += Duration::from_secs(1) / rate.max(1);
        paid_until.checked_sub(BURST).filter(|due| *due > now)
    }
}

impl Operation<'_> {
    /// Refuses what would take a scope past its cap. `need` says what it adds to a scope.
    fn require_quota(
        &mut self,
        mut need: impl FnMut(&mut State, &Scope) -> Result<Usage>,
    ) -> FsResult<()> {
        if self.policy.caps.is_empty() {
            return Ok(());
        }
        let caps = self.policy.caps.iter().zip(self.state.counts()?);
        for (cap, named) in caps.filter(|(cap, _)| cap.binds(&self.session.agent)) {
            let need = need(self.state, &cap.scope)?;
            if need == Usage::default() {
                continue;
            }
            let after = named.plus(self.state.nameless_usage(&cap.scope)?).plus(need);
            if let Some(rule) = cap.rule_broken(need, after) {
                return Err(Fault::Denied { errno: Errno::EDQUOT, rule, reason: None });
            }
        }
        Ok(())
    }

    pub fn require_quota_to_make(&mut self, path: &RawPath, is_dir: bool) -> FsResult<()> {
        self.require_quota(|state, scope| {
            Ok(Usage { bytes: 0, files: state.policy.covers(scope, path, is_dir).into() })
        })
    }

    pub fn require_quota_to_resize(&mut self, ino: Ino, size: u64) -> FsResult<()> {
        self.require_quota(|state, scope| {
            let bytes = size.saturating_sub(state.tree.node(ino)?.inode.content.size);
            let counts = bytes > 0 && state.is_in_scope(ino, scope)?;
            Ok(Usage { bytes: if counts { bytes } else { 0 }, files: 0 })
        })
    }

    /// A rename or link adds only to a capped directory that it brings files into.
    pub fn require_quota_to_name(&mut self, file: &Placed, to: &Slot) -> FsResult<()> {
        self.require_quota(|state, scope| {
            let Scope::Beneath(capped) = scope else { return Ok(Usage::default()) };
            let entering = match capped.strip_prefix(&*to.path) {
                _ if file.inode.is_dir() && file.path.is_within(capped) => None,
                _ if to.path.is_within(capped) => Some(file.ino),
                Some([b'/', rest @ ..]) if file.inode.is_dir() => {
                    state.tree.resolve(&file.path.join(rest))?
                }
                _ => None,
            };
            let Some(top) = entering else { return Ok(Usage::default()) };
            let mut need = Usage::default();
            for ino in state.tree.descendants(top)?.into_iter().chain([top]) {
                if !state.is_in_scope(ino, scope)? {
                    need = need.plus(Usage::of(&state.tree.node(ino)?.inode));
                }
            }
            let replaced = to.existing.as_ref().filter(|old| !old.inode.has_other_names());
            Ok(need.minus(replaced.map(|old| Usage::of(&old.inode)).unwrap_or_default()))
        })
    }
}
