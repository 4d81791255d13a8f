//! How much of each capped part of a workspace is taken.
//!
//! The tree is walked once, when a cap first matters. From then on each change adjusts the counts,
//! and they are saved when the workspace leaves memory. Without caps nothing is counted.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::policy::Policy;
use super::state::State;
use crate::api::Usage;
use crate::config::{Class, Limits, WorkspaceConfig};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Effects, Ino, Inode, Seq, Tree, TreeId, catalog};

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Whole,
    /// The paths that this agent may change. The cap binds only that agent.
    WritableBy(String),
    /// What is inside this directory.
    Beneath(RawPath),
}

#[derive(Clone, Debug)]
pub struct Cap {
    pub scope: Scope,
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
}

impl Cap {
    pub fn all_of(config: &WorkspaceConfig) -> Vec<Self> {
        let limit = |scope, Limits { max_size, max_files, .. }| Self { scope, max_size, max_files };
        let agents = config.agents.iter();
        let agents =
            agents.map(|(name, agent)| limit(Scope::WritableBy(name.clone()), agent.limits));
        let caches = config.contract.caps().map(|(dir, most)| Self {
            scope: Scope::Beneath(dir.clone()),
            max_size: Some(most),
            max_files: None,
        });
        let all = [limit(Scope::Whole, config.limits)].into_iter().chain(agents).chain(caches);
        all.filter(|cap| cap.max_size.or(cap.max_files).is_some()).collect()
    }
}

impl Usage {
    /// Of a file, however many names it has. Holes count, as they would in a copy.
    pub(super) fn of(inode: &Inode) -> Self {
        Self { bytes: if inode.is_file() { inode.content.size } else { 0 }, files: 1 }
    }

    pub(super) fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(more.bytes), files: self.files + more.files }
    }

    pub(super) fn minus(self, less: Self) -> Self {
        let files = self.files.saturating_sub(less.files);
        Self { bytes: self.bytes.saturating_sub(less.bytes), files }
    }
}

impl Policy {
    pub fn covers(&self, scope: &Scope, path: &RawPath, is_dir: bool) -> bool {
        match scope {
            Scope::Whole => !path.is_empty(),
            Scope::WritableBy(agent) => {
                !path.is_empty() && self.view_of(agent).standing(path, is_dir).class() <= Class::Ask
            }
            Scope::Beneath(dir) => path != dir && path.is_within(dir),
        }
    }

    /// True only if moving the directory leaves all that is beneath it in the same scopes.
    fn moves_within_scopes(&self, from: &RawPath, to: &RawPath) -> bool {
        self.caps.iter().all(|cap| match &cap.scope {
            Scope::Whole => true,
            Scope::WritableBy(agent) => self.view_of(agent).moves_freely(from, to),
            Scope::Beneath(dir) => {
                from.is_within(dir) == to.is_within(dir)
                    && !dir.is_within(from)
                    && !dir.is_within(to)
            }
        })
    }

    /// Whether counts made under the other policy hold under this one.
    pub fn counts_as(&self, other: &Self) -> bool {
        let is_same = |(own, theirs): (&Cap, &Cap)| match &own.scope {
            Scope::WritableBy(agent) if !self.gives_same_view(other, agent) => false,
            scope => *scope == theirs.scope,
        };
        self.caps.len() == other.caps.len() && self.caps.iter().zip(&other.caps).all(is_same)
    }
}

/// One for each of the policy's caps.
pub type Counts = SmallVec<[Usage; 2]>;

/// Counts, and the event after which they were true. Its time tells it from one that a power loss
/// took away.
#[derive(Serialize, Deserialize)]
struct Saved {
    at: (Seq, i64),
    counts: Counts,
}

/// The files that a change may move between scopes or resize, and what they took before it.
pub struct Weighed(HashSet<Ino>, Counts);

impl State {
    /// What the named files take.
    pub fn counts(&mut self) -> Result<Counts> {
        match &self.counts {
            Some(counts) => Ok(counts.clone()),
            None => self.count().map(|counts| self.counts.insert(counts).clone()),
        }
    }

    fn zero(&self) -> Counts {
        Counts::from_elem(Usage::default(), self.policy.caps.len())
    }

    /// Reads the store, so that the tree need not come into memory.
    fn count(&mut self) -> Result<Counts> {
        let (mut counts, mut linked) = (self.zero(), HashSet::default());
        if counts.is_empty() {
            return Ok(counts);
        }
        self.store.drain()?;
        self.store.frozen(self.id, self.head).walk(|path, ino, stored| {
            // Only the live node has the size after writes that are not sealed.
            let usage = Usage::of(self.tree.loaded(ino).map_or(stored, |node| &node.inode));
            for (at, (cap, count)) in self.policy.caps.iter().zip(&mut counts).enumerate() {
                if self.policy.covers(&cap.scope, path, stored.is_dir())
                    && (!stored.has_other_names() || linked.insert((at, ino)))
                {
                    *count = count.plus(usage);
                }
            }
            Ok(())
        })?;
        Ok(counts)
    }

    /// Whether a scope takes in any of a file's names, or the last that it had.
    pub fn is_in_scope(&mut self, ino: Ino, scope: &Scope) -> Result<bool> {
        if *scope == Scope::Whole {
            return Ok(ino != Ino::TOP);
        }
        let is_dir = self.tree.node(ino)?.inode.is_dir();
        for link in self.tree.links(ino)? {
            if self.policy.covers(scope, &self.tree.path(link.dir)?.join(&link.name), is_dir) {
                return Ok(true);
            }
        }
        Ok(self.tree.last_path(ino).is_some_and(|path| self.policy.covers(scope, &path, is_dir)))
    }

    fn weigh<'a>(&mut self, files: impl IntoIterator<Item = &'a Ino>) -> Result<Counts> {
        let (policy, mut counts) = (self.policy.clone(), self.zero());
        for &ino in files {
            let named = self.tree.loaded(ino).filter(|node| node.inode.nlink > 0);
            let Some(usage) = named.map(|node| Usage::of(&node.inode)) else { continue };
            for (cap, count) in policy.caps.iter().zip(&mut counts) {
                if self.is_in_scope(ino, &cap.scope)? {
                    *count = count.plus(usage);
                }
            }
        }
        Ok(counts)
    }

    /// Before a write to one file.
    pub fn weigh_file(&mut self, ino: Ino) -> Result<Option<Weighed>> {
        if self.counts.as_ref().is_none_or(Counts::is_empty) {
            return Ok(None);
        }
        Ok(Some(Weighed(HashSet::from_iter([ino]), self.weigh([&ino])?)))
    }

    /// Before effects that the tree has been prepared for.
    pub fn weigh_effects(&mut self, effects: &Effects) -> Result<Option<Weighed>> {
        if self.counts.as_ref().is_none_or(Counts::is_empty) || effects.inodes.is_empty() {
            return Ok(None);
        }
        let mut files = HashSet::from_iter(effects.inodes.iter().map(|version| version.ino));
        let targets = effects.entries.iter().filter_map(|(link, ino)| Some((link, (*ino)?)));
        let mut is_dir = |ino| self.tree.loaded(ino).is_some_and(|node| node.inode.is_dir());
        let moved = Vec::from_iter(targets.filter(|(_, ino)| is_dir(*ino)));
        let stays_within = match moved[..] {
            [(link, dir)] if link.dir < self.tree.next_ino() => {
                let to = self.tree.path(link.dir)?.join(&link.name);
                self.policy.moves_within_scopes(&self.tree.path(dir)?, &to)
            }
            _ => self.policy.caps.iter().all(|cap| cap.scope == Scope::Whole),
        };
        for (_, dir) in moved.into_iter().filter(|_| !stays_within) {
            files.extend(self.tree.descendants(dir)?);
        }
        let before = self.weigh(&files)?;
        Ok(Some(Weighed(files, before)))
    }

    /// After the change. Should the store be unreadable, the tree is counted again.
    pub fn recount(&mut self, weighed: Option<Weighed>) {
        let Some(Weighed(files, before)) = weighed else { return };
        let after = self.weigh(&files).ok();
        self.counts = self.counts.take().zip(after).map(|(counts, after)| {
            let changes = after.into_iter().zip(before);
            counts
                .into_iter()
                .zip(changes)
                .map(|(count, (new, old))| count.plus(new).minus(old))
                .collect()
        });
    }

    pub fn load_counts(&mut self) -> Result<()> {
        if !self.policy.caps.is_empty() {
            let saved = self.store.database().read(|db| catalog::usage::<Saved>(db, self.id))?;
            self.counts = saved.filter(|s| s.at == (self.head, self.micros)).map(|s| s.counts);
        }
        Ok(())
    }

    /// A failure only costs a walk of the tree.
    pub fn save_counts(&self) {
        if let Some(counts) = self.counts.clone().filter(|counts| !counts.is_empty()) {
            let saved = Saved { at: (self.head, self.micros), counts };
            drop(self.store.database().write_lazily(|db| catalog::save_usage(db, self.id, &saved)));
        }
    }

    /// The counts for a fork with the same configuration, if it begins at the present.
    pub fn counts_for_fork(&mut self, tree: TreeId, seq: Seq) -> Result<Option<Counts>> {
        let is_present = (tree, seq) == (self.id, self.head) && !self.edits.has_unsealed();
        is_present.then(|| self.counts()).transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::home::Home;
    use crate::workspace::Workspaces;
    use crate::workspace::session::{Caller, NodeId, Session};

    #[test]
    fn neither_a_restart_nor_a_fork_counts_the_tree_again() {
        let dir = tempfile::tempdir().unwrap();
        let open = || Workspaces::open(&Home::new(dir.path())).unwrap();
        let first = |all: &Workspaces| all.get(all.list().unwrap()[0].tree).unwrap();
        let caller = Caller { uid: 0, gid: 0, origin: Arc::default() };
        let limits = Limits { max_files: Some(9), ..Limits::default() };
        let config = WorkspaceConfig { name: "demo".into(), limits, ..WorkspaceConfig::default() };
        let workspaces = open();
        workspaces.create(&config, &caller.origin, &mut |_| Ok(())).unwrap();
        let watcher = crossbeam::channel::unbounded().0;
        let session =
            Session::new(workspaces.clone(), first(&workspaces), Default::default(), watcher);
        session.unwrap().create(&caller, NodeId::TOP, b"a", 0o644, 0).unwrap();
        workspaces.close().unwrap();
        drop(workspaces);

        let workspaces = open();
        let parent = first(&workspaces);
        let counted = Some(Counts::from_elem(Usage { bytes: 0, files: 1 }, 1));
        assert_eq!(parent.state.lock().counts, counted);
        let (fork, _) = workspaces.fork(&parent, "fork", None, &caller.origin).unwrap();
        assert_eq!(fork.state.lock().counts, counted);
    }
}
