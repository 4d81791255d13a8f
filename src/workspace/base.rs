//! Base: for each path, the version that the root and the workspace last agreed on.
//!
//! It is a second tree, versioned by the workspace's own seq, so every snapshot has its base.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::facts::Fact;
use super::graft::{Graft, Scion};
use super::state::{Commit, State};
use crate::error::Result;
use crate::path::{RawPath, Subtrees};
use crate::store::{Change, Frozen, IMPORT_SEQ, Seq, Suspects, TreeId, changes};

/// With more differences than this, base keeps its older anchor.
const MOST_PENDING: usize = 1024;

/// What lets base be compared with the workspace at the cost of what changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    /// The event that last changed base.
    pub seq: Seq,
    /// Differs after each change, even if a power cut makes a seq happen twice.
    pub edition: u64,
    /// After this event, the two trees differed only at and beneath `pending`, and where
    /// `inherited` says.
    pub anchor: Seq,
    pending: Vec<RawPath>,
    /// Stretches of a parent's history before the fork.
    inherited: Vec<(TreeId, Seq, Seq)>,
}

impl Fact for Base {
    const KIND: &'static str = "base";
}

impl Default for Base {
    fn default() -> Self {
        let (pending, inherited) = Default::default();
        Self { seq: IMPORT_SEQ, edition: 0, anchor: IMPORT_SEQ, pending, inherited }
    }
}

impl Base {
    /// The base of a fork of `tree` at `seq`.
    pub fn for_fork(&self, tree: TreeId, seq: Seq) -> Self {
        let edition = if seq >= self.seq { self.edition } else { new_edition() };
        if tree.is_base() {
            return Self { edition, ..Self::default() };
        }
        let own = [tree, tree.base()].map(|tree| (tree, self.anchor, seq));
        let inherited = self.inherited.iter().copied().chain(own).collect();
        Self { edition, inherited, pending: self.pending.clone(), ..Self::default() }
    }

    /// The base of a workspace from another store, whose first tree differs from it at `pending`.
    pub fn arrived(pending: Vec<RawPath>) -> Self {
        Self { pending, ..Self::default() }
    }

    pub fn changed_at(&self, seq: Seq) -> Self {
        Self { seq, edition: new_edition(), ..self.clone() }
    }

    /// The paths that may differ between a state of base and one of the workspace.
    pub fn changes(
        &self,
        before: Frozen,
        after: Frozen,
        within: &[RawPath],
    ) -> Result<Vec<Change>> {
        let mut suspects = Suspects::default();
        self.pending.iter().for_each(|top| suspects.add_subtree(top));
        let own = [before, after].map(|side| (side.tree, self.anchor, side.seq));
        for &(tree, from, to) in self.inherited.iter().chain(&own) {
            let [from, to] = [from, to].map(|seq| Frozen { tree, seq, ..before });
            changes(from, to, within)?.iter().for_each(|change| suspects.add(&change.path));
        }
        suspects.changes(before, after, within)
    }
}

fn new_edition() -> u64 {
    uuid::Uuid::new_v4().as_u64_pair().1
}

impl State {
    /// What gives base back the versions that it had after an event.
    pub fn base_as_at(&self, seq: Seq, within: &[RawPath]) -> Result<Vec<Scion>> {
        let [now, then] = [self.head, seq].map(|seq| self.store.frozen(self.id.base(), seq));
        let mut changes = changes(now, then, within)?;
        let chosen = Subtrees::new(within);
        changes.retain(|change| within.is_empty() || chosen.contain(&change.path));
        Ok(changes.into_iter().map(|change| Scion::of(change.path, change.after)).collect())
    }

    /// Commits an event that also changes base. `pending`, if known, covers every path at which
    /// base and the workspace differ afterwards. The store must be drained.
    pub fn commit_with_base(
        &mut self,
        mut commit: Commit,
        scions: Vec<Scion>,
        pending: Option<Vec<RawPath>>,
    ) -> Result<Seq> {
        if scions.is_empty() {
            return self.commit(commit);
        }
        let taken = commit.effects.inodes.iter().map(|version| version.ino.next());
        let next_ino = taken.fold(self.tree.next_ino(), Ord::max);
        let mut graft = Graft::new(self.store.frozen(self.id.base(), self.head), next_ino, None);
        graft.set(scions)?;
        commit.effects.base = Some(Box::new(graft.finish()?));

        let seq = self.head + 1;
        let base = match pending.filter(|pending| pending.len() <= MOST_PENDING) {
            Some(pending) => Base { anchor: seq, pending, ..Base::default() },
            None => Base::clone(&self.base),
        };
        let base = base.changed_at(seq);
        commit.effects.facts.push(base.put("")?);
        self.commit(commit)?;
        self.base = Arc::new(base);
        self.store.note_garbage();
        Ok(seq)
    }
}
