//! The one three-way merge behind `sync`, `apply`, `merge` and `undo`. It only plans: it brings
//! the changes from `base` to `theirs` into `ours`, the side that will be written.

pub mod git;
mod ignored;
mod leaf;
mod source;
mod walk;

use std::path::Path;
use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

pub use self::ignored::Ignored;
pub use self::source::{Overlay, Source, Stored};
pub use self::walk::Rules;

use crate::api::{Conflict, Side};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Chunks, Inode};

/// How long a lock of git's is waited for.
pub const WAIT_FOR_GIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the root to the workspace.
    Sync,
    /// From the workspace to the root.
    Apply,
    /// To the root: base has what an apply wrote, and theirs what that replaced.
    Unapply,
    /// From a fork to its parent.
    Merge,
    /// Within a workspace: base is the state after a step, and theirs the one before.
    Undo,
}

impl Direction {
    pub fn writes_root(self) -> bool {
        matches!(self, Self::Apply | Self::Unapply)
    }

    /// What messages call our side and theirs.
    pub fn sides(self) -> [&'static str; 2] {
        match self {
            Self::Sync => ["the workspace", "the root"],
            Self::Apply => ["the root", "the workspace"],
            Self::Unapply => ["the root", "undoing the apply"],
            Self::Merge => ["the workspace", "the fork"],
            Self::Undo => ["later work", "taking the step back"],
        }
    }
}

pub struct Merge<'a> {
    pub base: &'a mut dyn Source,
    pub ours: &'a mut dyn Source,
    pub theirs: &'a mut dyn Source,
    pub terms: Terms<'a>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub chunks: &'a Chunks,
    pub direction: Direction,
    pub prefer: Option<Side>,
    /// The paths that the user named; none means all.
    pub named: &'a [RawPath],
    /// The name of the workspace whose changes are brought over, for messages.
    pub workspace: &'a str,
    pub root: Option<&'a RawPath>,
    /// Where a private temporary directory may be made. It may not exist yet.
    pub scratch: &'a Path,
}

/// One change to our side. Each directory on its way exists, or an earlier edit makes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub path: RawPath,
    pub old: Option<Inode>,
    pub new: Option<Inode>,
    /// It waits for git's `NAME.lock`, and in a root holds that while it is made.
    pub takes_lock: bool,
    /// Edits that share this number make hard links to one file.
    pub link: Option<u64>,
}

impl Edit {
    pub fn new(path: RawPath, old: Option<Inode>, new: Option<Inode>) -> Self {
        Self { path, old, new, takes_lock: false, link: None }
    }

    pub fn lock(&self) -> Option<RawPath> {
        self.takes_lock.then(|| RawPath([&self.path[..], b".lock"].concat()))
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// In the order in which they are made. A path has at most one.
    pub edits: Vec<Edit>,
    /// The new base of each path that is settled. A path that is left out comes up again.
    pub agreed: Vec<(RawPath, Option<Inode>)>,
    pub conflicts: Vec<Conflict>,
    /// What reaches the root only when it is named.
    pub held_back: Vec<RawPath>,
    /// What git ignores and both sides changed, which stays as we have it.
    pub left: Vec<RawPath>,
    /// What the user should know, in sentences.
    pub notes: Vec<String>,
    /// The directories that the edits make, and the paths that they remove.
    made: HashSet<RawPath>,
    removed: HashSet<RawPath>,
}

impl Outcome {
    /// Forgets the latest plans, which are for what lies beneath `top`.
    fn withdraw(&mut self, top: &RawPath) {
        while let Some(edit) = self.edits.pop_if(|edit| edit.path.is_within(top)) {
            self.made.remove(&edit.path);
            self.removed.remove(&edit.path);
        }
        while self.agreed.pop_if(|(path, _)| path.is_within(top)).is_some() {}
        while self.conflicts.pop_if(|conflict| conflict.path.is_within(top)).is_some() {}
    }
}

/// The outermost `.git` that a path is or lies in.
pub fn repository_of(path: &RawPath) -> Option<RawPath> {
    crate::view::pattern::repository(path).map(|top| RawPath(top.to_vec()))
}

/// Whether two versions of a path are alike in all that a merge carries over.
pub fn same(a: Option<&Inode>, b: Option<&Inode>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a.same_data(b) && (a.mode, a.xattrs()) == (b.mode, b.xattrs()),
        _ => a.is_none() && b.is_none(),
    }
}

impl<'a> Merge<'a> {
    pub fn new(
        base: &'a mut dyn Source,
        ours: &'a mut dyn Source,
        theirs: &'a mut dyn Source,
        terms: Terms<'a>,
    ) -> Self {
        Self { base, ours, theirs, terms, outcome: Outcome::default() }
    }

    /// Plans to make `path` hold `new`, after any missing directories. A directory's contents
    /// must be removed before it.
    pub fn write(&mut self, path: &RawPath, new: Option<Inode>) -> Result<()> {
        self.push_edit(path, new, false)
    }

    /// The same, for a file that git locks.
    pub fn write_locked(&mut self, path: &RawPath, new: Option<Inode>) -> Result<()> {
        self.push_edit(path, new, true)
    }

    /// Settles a path: their version becomes its base.
    pub fn agree(&mut self, path: &RawPath) -> Result<()> {
        let theirs = self.theirs.get(path)?;
        self.outcome.agreed.push((path.clone(), theirs));
        Ok(())
    }

    pub fn conflict(&mut self, path: &RawPath, reason: impl Into<String>) {
        self.outcome.conflicts.push(Conflict { path: path.clone(), reason: reason.into() });
    }

    fn push_edit(&mut self, path: &RawPath, new: Option<Inode>, takes_lock: bool) -> Result<()> {
        if let Some(new) = &new {
            self.make_way(path, new)?;
        }
        let old = self.ours.get(path)?;
        let mut link = None;
        match &new {
            None => drop(self.outcome.removed.insert(path.clone())),
            Some(new) if new.is_dir() => drop(self.outcome.made.insert(path.clone())),
            Some(new)
                if new.has_other_names() && same(self.theirs.get(path)?.as_ref(), Some(new)) =>
            {
                link = self.theirs.identity(path)?;
            }
            Some(_) => {}
        }
        self.outcome.edits.push(Edit { path: path.clone(), old, new, takes_lock, link });
        Ok(())
    }

    /// Whether the edits remove all that we have in a directory.
    fn is_emptied(&mut self, dir: &RawPath) -> Result<bool> {
        Ok(self.ours.names(dir)?.iter().all(|name| self.outcome.removed.contains(&dir.join(name))))
    }

    /// Writes a file's unchanged names along with its changed ones, so that they stay one file and
    /// a new link to a hidden file is hidden too.
    fn keep_links_together(&mut self) -> Result<()> {
        let linked =
            self.outcome.edits.iter().filter_map(|edit| Some((edit.link?, edit.path.clone())));
        let (links, written): (HashSet<_>, HashSet<_>) = linked.unzip();
        let agreed = self.outcome.agreed.iter().filter(|(path, version)| {
            version.as_ref().is_some_and(Inode::has_other_names)
                && !written.contains(path)
                && repository_of(path).is_none()
        });
        for (path, version) in Vec::from_iter(agreed.cloned()) {
            if self.theirs.identity(&path)?.is_some_and(|link| links.contains(&link))
                && same(self.ours.get(&path)?.as_ref(), version.as_ref())
            {
                self.write(&path, version)?;
            }
        }
        Ok(())
    }

    fn make_way(&mut self, path: &RawPath, child: &Inode) -> Result<()> {
        let Some((dir, _)) = path.split_last() else { return Ok(()) };
        if self.outcome.made.contains(&dir) || self.ours.get(&dir)?.is_some_and(|d| d.is_dir()) {
            return Ok(());
        }
        let model = self.theirs.get(&dir)?.filter(Inode::is_dir);
        self.write(&dir, Some(model.unwrap_or_else(|| child.directory_for())))
    }
}
