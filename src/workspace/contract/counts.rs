//! How many files an index or a cache has: an earlier count, and what has changed since.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Green;
use crate::contract::counts;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, Inode, Item, Seq, Tree, changes};
use crate::workspace::Workspace;
use crate::workspace::state::State;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counted {
    /// The state that was counted.
    pub seq: Seq,
    pub files: u64,
}

/// By directory.
pub type Counts = BTreeMap<RawPath, Counted>;

impl State {
    /// Carries the counts of the directories that nothing has touched up to the present, so that
    /// the next one has less to compare.
    pub(super) fn advance_counts(&mut self) {
        for (dir, counted) in &mut self.ledger.counts {
            if self.tripwires.get(dir).is_some_and(|wire| wire.quiet_after <= counted.seq) {
                counted.seq = self.head;
            }
        }
    }

    /// The latest count whose state can still be compared.
    fn known_count(&self, dir: &RawPath) -> Result<Option<Counted>> {
        let usable = |counts: &Counts| counts.get(dir).copied().filter(|c| self.is_kept(c.seq));
        match usable(&self.ledger.counts) {
            None => Ok(self.facts.get::<Green>("")?.and_then(|green| usable(&green.counts))),
            known => Ok(known),
        }
    }
}

impl Workspace {
    /// The non-empty files beneath a directory of a state that is being held.
    pub(super) fn count(self: &Arc<Self>, tree: Frozen, dir: &RawPath) -> Result<u64> {
        let known = {
            let mut state = self.state.lock();
            let known = state.known_count(dir)?.filter(|_| tree.tree == state.id);
            let is_quiet = |seq: Seq| {
                state.tripwires.get(dir).is_some_and(|wire| wire.quiet_after <= seq.min(tree.seq))
            };
            match known {
                Some(known) if is_quiet(known.seq) => return Ok(known.files),
                known => known.map(|known| (known, self.hold(&mut state, tree.tree, known.seq))),
            }
        };
        let files = match known {
            Some((known, held)) => {
                self.store.drain()?;
                count_from(held.tree(), known.files, tree, dir)?
            }
            None => count_afresh(tree, dir)?,
        };
        let state = &mut *self.state.lock();
        let is_news = state.ledger.counts.get(dir).is_none_or(|old| old.seq <= tree.seq);
        if is_news && tree.tree == state.id {
            state.ledger.counts.insert(dir.clone(), Counted { seq: tree.seq, files });
        }
        Ok(files)
    }
}

/// The count in `tree`, given that of another state.
pub(super) fn count_from(known: Frozen, files: u64, tree: Frozen, dir: &RawPath) -> Result<u64> {
    fn inode(item: &Option<Item>) -> Option<&Inode> {
        item.as_ref().map(|item| &item.inode)
    }
    let changes = changes(known, tree, std::slice::from_ref(dir))?;
    Ok(adjusted(
        files,
        dir,
        changes.iter().map(|it| (&it.path, inode(&it.before), inode(&it.after))),
    ))
}

/// A count after these paths have gone from one version to another.
pub(super) fn adjusted<'a>(
    files: u64,
    dir: &RawPath,
    changes: impl Iterator<Item = (&'a RawPath, Option<&'a Inode>, Option<&'a Inode>)>,
) -> u64 {
    let weight = |inode: Option<&Inode>| i64::from(inode.is_some_and(counts));
    let beneath = changes.filter(|(path, ..)| path.is_within(dir) && *path != dir);
    files.saturating_add_signed(beneath.map(|(_, old, new)| weight(new) - weight(old)).sum())
}

pub(super) fn count_afresh(mut tree: Frozen, dir: &RawPath) -> Result<u64> {
    let (mut pending, mut files) = (Vec::from_iter(tree.resolve(dir)?), 0);
    while let Some(dir) = pending.pop() {
        for (_, ino, inode) in tree.list(dir)? {
            pending.extend(inode.is_dir().then_some(ino));
            files += u64::from(counts(&inode));
        }
    }
    Ok(files)
}
