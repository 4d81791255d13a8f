//! What a workspace has that its root has not.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ApplyOptions, differs, sides};
use crate::error::{Error, Reason, Result};
use crate::merge::git::Comparison;
use crate::merge::{Ignored, repository_of};
use crate::path::{RawPath, Subtrees};
use crate::store::{Change, Ino, Inode, Tree};
use crate::view::Patterns;
use crate::workspace::{Held, Workspace, Workspaces};

pub struct Pending {
    /// Every path that differs, of those that were looked at.
    pub all: Vec<RawPath>,
    pub chosen: Vec<Change>,
    /// The number of changed files that git ignores.
    pub ignored: u64,
}

impl Workspace {
    pub(super) fn pending(
        &self,
        base: &Held,
        now: &Held,
        options: &ApplyOptions,
    ) -> Result<Pending> {
        let (config, named) = (self.config(), &options.paths);
        for path in named {
            if base.tree().resolve(path)?.or(now.tree().resolve(path)?).is_none() {
                let cause = format!("{path} exists neither in the workspace nor in its base");
                return Err(Error::new(Reason::UnknownPath, cause).hint("check its spelling"));
            }
        }
        let mut chosen = base.changes_to(now, named)?;
        let mut wanted = named.clone();
        if !named.is_empty() {
            wanted.extend(other_names(base, now, &chosen, &Subtrees::new(named))?);
        }
        if wanted.len() > named.len() {
            chosen = base.changes_to(now, &wanted)?;
        }
        chosen.retain(differs);
        let all = chosen.iter().map(|change| change.path.clone()).collect();
        let (exclude, tops) = (Patterns::excluding(&config.exclude)?, Subtrees::new(&wanted));
        chosen.retain(|change| {
            // A socket or a device means nothing elsewhere, or too much.
            let travels = |new: &Inode| {
                !matches!(new.file_type(), libc::S_IFSOCK | libc::S_IFCHR | libc::S_IFBLK)
            };
            let is_dir = sides(change).into_iter().flatten().any(Inode::is_dir);
            (named.is_empty() || tops.contain(&change.path))
                && sides(change)[1].is_none_or(travels)
                && !exclude.covers(&change.path, is_dir)
        });
        leave_out(&options.declined, &mut chosen);
        let mut ignored = 0;
        if !options.ignored {
            let outside = chosen.iter().filter(|change| repository_of(&change.path).is_none());
            let [before, after] = [base, now].map(|held| Ignored::new(held.tree(), held.chunks()));
            let paths = outside.map(|change| (&change.path, sides(change)));
            let left_out = before.shared_with(after, paths, named, config.root.as_ref())?;
            let is_file =
                |change: &Change| sides(change).into_iter().flatten().any(|side| !side.is_dir());
            ignored = chosen
                .extract_if(.., |change| left_out.contains(&change.path))
                .filter(is_file)
                .count();
        }
        Ok(Pending { all, chosen, ignored: ignored as u64 })
    }
}

/// The names outside `named` that the changed files had in base and still have. Applying only some
/// of a file's names would part them for good.
fn other_names(
    base: &Held,
    now: &Held,
    changes: &[Change],
    named: &Subtrees,
) -> Result<Vec<RawPath>> {
    let linked = changes.iter().filter(|change| differs(change)).filter_map(|change| {
        let (old, new) = change.before.as_ref().zip(change.after.as_ref())?;
        (old.inode.has_other_names() && new.inode.has_other_names()).then_some((old.ino, new.ino))
    });
    let (mut base, mut now, mut names) = (base.tree(), now.tree(), Vec::new());
    for (old, new) in BTreeSet::from_iter(linked) {
        for link in base.links(old)? {
            let path = base.path(link.dir)?.join(&link.name);
            if !named.contain(&path) && now.resolve(&path)? == Some(new) {
                names.push(path);
            }
        }
    }
    Ok(names)
}

/// Drops the declined changes, and those that cannot be made without them.
fn leave_out(declined: &[RawPath], changes: &mut Vec<Change>) {
    let mut whole = BTreeSet::from_iter(declined);
    // Of a directory that stays one, only the mode was declined.
    changes.retain(|change| {
        let stays_dir = sides(change).into_iter().all(|side| side.is_some_and(Inode::is_dir));
        !(stays_dir && repository_of(&change.path).is_none() && whole.remove(&change.path))
    });
    let whole = Subtrees::new(whole);
    changes.retain(|change| {
        let is_leaf = sides(change)[1].is_some_and(|new| !new.is_dir());
        !(whole.contain(&change.path) || is_leaf && whole.begin_within(&change.path))
    });
}

impl Workspaces {
    /// The work that exists only in this workspace: changed files that git does not ignore, and
    /// moved refs. What a fork began with, or has merged into its parent, is not its alone.
    pub fn unapplied(&self, workspace: &Arc<Workspace>) -> Result<Vec<RawPath>> {
        let (base, now) = (workspace.at(Some("base"))?, workspace.at(None)?);
        let changes = workspace.pending(&base, &now, &ApplyOptions::default())?.chosen.into_iter();
        let files =
            changes.filter(|change| sides(change).into_iter().flatten().any(|s| !s.is_dir()));
        let (in_git, paths): (Vec<_>, Vec<_>) =
            files.map(|change| change.path).partition(|path| repository_of(path).is_some());
        let (chunks, scratch) = (now.chunks(), &self.store.home().scratch());
        let git = Comparison { from: base.tree(), to: now.tree(), chunks, root: None, scratch };
        let paths = BTreeSet::from_iter(paths.into_iter().chain(git.moved_refs(&in_git)?));
        if let Some(shared) = self.shared_with_parent(workspace)?.filter(|_| !paths.is_empty()) {
            let own = shared.changes_to(&now, &[])?.into_iter().filter(differs);
            return Ok(own.map(|change| change.path).filter(|path| paths.contains(path)).collect());
        }
        Ok(Vec::from_iter(paths))
    }

    /// What counts as applied is safe only while the root has it. An empty root may be the mount
    /// point of a disk that is away.
    pub fn check_is_not_last_copy(&self, workspace: &Arc<Workspace>) -> Result<()> {
        let Some(root) = workspace.config().root.clone() else { return Ok(()) };
        if std::fs::read_dir(root.as_path()).is_ok_and(|mut entries| entries.next().is_some())
            || self.shared_with_parent(workspace)?.is_some()
            || workspace.at(None)?.tree().list(Ino::TOP)?.is_empty()
        {
            return Ok(());
        }
        let name = &workspace.identity.name;
        let cause = format!("the root {root} is gone or empty, so {name} may be the last copy");
        let hint =
            format!("save it with `wardfs -w {name} export DIR`, or give it up with --force");
        Err(Error::new(Reason::Unapplied, cause).hint(hint))
    }
}
