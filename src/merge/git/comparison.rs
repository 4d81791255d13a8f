//! What has happened to the repositories between two states of a workspace.

use std::collections::BTreeMap;
use std::path::Path;

use super::config::Format;
use super::layout::Part;
use super::repository::{Replica, Repository};
use super::{Unconfined, repositories};
use crate::api::RepositoryDiff;
use crate::error::Result;
use crate::merge::{Direction, Merge, Stored, Terms, repository_of};
use crate::path::RawPath;
use crate::store::{Chunks, Frozen};

pub struct Comparison<'a> {
    pub from: Frozen<'a>,
    pub to: Frozen<'a>,
    pub chunks: &'a Chunks,
    pub root: Option<&'a RawPath>,
    pub scratch: &'a Path,
}

impl Comparison<'_> {
    /// `changed` has the paths that differ in `.git` directories.
    pub fn describe(&self, changed: &[RawPath]) -> Result<Vec<RepositoryDiff>> {
        self.gather(changed, |repository| Ok(Vec::from_iter(repository.describe()?)))
    }

    /// Those of the paths that hold refs, in the repositories whose refs differ or are unreadable.
    pub fn moved_refs(&self, changed: &[RawPath]) -> Result<Vec<RawPath>> {
        self.gather(changed, |repository| {
            repository.format = Format::of(&mut repository.dir(Replica::Theirs))?;
            let has_moved = repository.has_moved_refs(Replica::Theirs).unwrap_or(true);
            let names =
                repository.changed.iter().filter(|n| has_moved && Part::of(n) == Part::Refs);
            Ok(names.map(|name| repository.git_dir.join(name)).collect())
        })
    }

    /// For each path, whether it would run unconfined.
    pub fn unconfined<'a>(
        &self,
        own_files: &[RawPath],
        paths: impl Iterator<Item = &'a RawPath>,
    ) -> Result<Vec<bool>> {
        let mut unconfined = Unconfined::new(own_files);
        self.as_merge(|merge| paths.map(|path| unconfined.has(merge, path)).collect())
    }

    fn gather<T>(
        &self,
        changed: &[RawPath],
        read: impl Fn(&mut Repository) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut by_git_dir = BTreeMap::<_, Vec<_>>::new();
        for (git_dir, path) in changed.iter().filter_map(|path| Some((repository_of(path)?, path)))
        {
            by_git_dir.entry(git_dir).or_default().push(path.clone());
        }
        self.as_merge(|merge| {
            let mut found = Vec::new();
            for (outer, changed) in &by_git_dir {
                for (git_dir, changed) in repositories(merge, outer, changed)? {
                    found.extend(read(&mut Repository::new(merge, &git_dir, &changed))?);
                }
            }
            Ok(found)
        })
    }

    /// A comparison is a merge into a side that has not changed.
    fn as_merge<T>(&self, read: impl FnOnce(&mut Merge) -> Result<T>) -> Result<T> {
        let Self { from, to, chunks, root, scratch } = *self;
        let [mut base, mut ours, mut theirs] = [from, from, to].map(Stored::new);
        let direction = Direction::Merge;
        let terms =
            Terms { chunks, direction, prefer: None, named: &[], workspace: "", root, scratch };
        read(&mut Merge::new(&mut base, &mut ours, &mut theirs, terms))
    }
}
