//! The commands that run the three-way merge, and what they share.

mod apply;
mod merge;
mod pending;
mod receive;
mod secrets;
mod segments;
mod stamps;
mod sync;
mod synced;
mod timeline;
mod unapply;
mod undo;
mod writing;

use std::collections::BTreeSet;

pub use self::apply::ApplyOptions;
pub use self::undo::Undoing;

use super::Workspace;
use crate::api::{ChangeStatus, Merged, PathChange, Side};
use crate::audit::Payload;
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Edit, Outcome, repository_of, same};
use crate::path::RawPath;
use crate::store::{Change, Inode};

const MOST_PATHS_RECORDED: usize = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct MergeOptions {
    pub prefer: Option<Side>,
    pub dry_run: bool,
}

impl Workspace {
    fn root(&self) -> Result<RawPath> {
        self.config().root.clone().ok_or_else(|| {
            let cause = format!("{} has no root: it was created empty", self.identity.name);
            Error::new(Reason::BadUsage, cause).hint("`wardfs export DIR` writes its files out")
        })
    }
}

fn sides(change: &Change) -> [Option<&Inode>; 2] {
    [&change.before, &change.after].map(|item| item.as_ref().map(|item| &item.inode))
}

pub(super) fn differs(change: &Change) -> bool {
    let [before, after] = sides(change);
    !change.path.is_empty() && !same(before, after)
}

/// The edits outside repositories, less the directories that only come and go with their contents.
fn path_changes(edits: &[Edit]) -> Vec<PathChange> {
    let holders =
        BTreeSet::from_iter(edits.iter().filter_map(|edit| Some(edit.path.split_last()?.0)));
    let is_shown = |edit: &&Edit| {
        let is_holder = [&edit.old, &edit.new].into_iter().flatten().all(Inode::is_dir)
            && (edit.old.is_none() || edit.new.is_none())
            && holders.contains(&edit.path);
        !is_holder && repository_of(&edit.path).is_none()
    };
    let change = |edit: &Edit| {
        let status = match (&edit.old, &edit.new) {
            (None, _) => ChangeStatus::Added,
            (_, None) => ChangeStatus::Deleted,
            _ => ChangeStatus::Modified,
        };
        PathChange { path: edit.path.clone(), status }
    };
    let mut changes = Vec::from_iter(edits.iter().filter(is_shown).map(change));
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    changes
}

fn report(outcome: &Outcome, options: MergeOptions, direction: Direction) -> Merged {
    let edits = if outcome.conflicts.is_empty() { &outcome.edits[..] } else { &[] };
    let repositories =
        BTreeSet::from_iter(edits.iter().filter_map(|edit| repository_of(&edit.path)));
    let [we, _] = direction.sides();
    let left = outcome.left.first().map(|first| {
        let path = super::import::and_more(first, outcome.left.len());
        format!("Left {path} as {we} has it: git ignores it, and both sides changed it.")
    });
    Merged {
        dry_run: options.dry_run,
        changes: path_changes(edits),
        conflicts: outcome.conflicts.clone(),
        repositories: Vec::from_iter(repositories),
        held_back: outcome.held_back.clone(),
        notes: outcome.notes.iter().cloned().chain(left).collect(),
        ..Merged::default()
    }
}

/// Adds to an event what was changed.
fn with_changes(payload: Payload, report: &Merged, prefer: Option<Side>) -> Payload {
    let paths = report.changes.iter().map(|change| &change.path).chain(&report.repositories);
    let count = paths.clone().count() as u64;
    let paths = Vec::from_iter(paths.take(MOST_PATHS_RECORDED).cloned());
    let prefer = prefer.map(|side| if side == Side::Ours { "ours" } else { "theirs" });
    payload.with("changes", count).with("paths", &paths[..]).with_some("prefer", prefer)
}
