//! How much of each capped part of a workspace is taken.
//!
//! The tree is walked once, when a cap first matters. From then on each change adjusts the counts,
//! and they are saved when the workspace leaves memory. Without caps nothing is counted.

mod caps;
#[cfg(test)]
mod tests;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::caps::{Cap, Scope};
use super::state::State;
use crate::api::Usage;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Effects, Ino, Inode, Seq, Tree, TreeId, catalog};

/// One for each of the policy's caps.
pub type Counts = SmallVec<Usage, 2>;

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

    /// For what an agent restores by its socket: each path, with what it holds and what it would.
    pub fn require_room_for<'a>(
        &mut self,
        agent: &str,
        changes: impl Iterator<Item = (&'a RawPath, [Option<&'a Inode>; 2])> + Clone,
    ) -> Result<()> {
        let policy = self.policy.clone();
        for (cap, used) in policy.caps.iter().zip(self.counts()?).filter(|c| c.0.binds(agent)) {
            let [old, new] = [0, 1].map(|side| {
                let files = changes.clone().filter_map(|(path, sides)| Some((path, sides[side]?)));
                let files =
                    files.filter(|(path, file)| policy.covers(&cap.scope, path, file.is_dir()));
                files.fold(Usage::default(), |sum, (_, file)| sum.plus(Usage::of(file)))
            });
            if let Some(rule) = cap.rule_broken(new.minus(old), used.plus(new).minus(old)) {
                let error = Error::new(Reason::NotAllowed, format!("that would go past `{rule}`"));
                return Err(error.hint("delete some files first, or ask the operator to run it"));
            }
        }
        Ok(())
    }

    fn zero(&self) -> Counts {
        self.policy.caps.iter().map(|_| Usage::default()).collect()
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
