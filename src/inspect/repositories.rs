//! What a diff says of git: the new commits, and the files that would later run unconfined.

use std::collections::BTreeMap;

use super::DiffOptions;
use crate::api::RepositoryDiff;
use crate::error::Result;
use crate::merge::{Direction, Merge, Stored, Terms, git};
use crate::path::RawPath;
use crate::workspace::Held;

/// `changed` has the paths in each `.git` directory.
pub fn describe(
    states: [&Held; 2],
    options: &DiffOptions,
    changed: &BTreeMap<RawPath, Vec<RawPath>>,
) -> Result<Vec<RepositoryDiff>> {
    as_merge(states, options, |merge| {
        let mut found = Vec::new();
        for (git_dir, changed) in changed {
            found.extend(git::describe(merge, git_dir, changed)?);
        }
        Ok(found)
    })
}

/// For each path, whether it would run unconfined.
pub fn unconfined<'a>(
    states: [&Held; 2],
    options: &DiffOptions,
    paths: impl Iterator<Item = &'a RawPath>,
) -> Result<Vec<bool>> {
    let mut unconfined = git::Unconfined::default();
    as_merge(states, options, |merge| paths.map(|path| unconfined.has(merge, path)).collect())
}

/// A diff is a merge into a side that has not changed.
fn as_merge<T>(
    [from, to]: [&Held; 2],
    options: &DiffOptions,
    read: impl FnOnce(&mut Merge) -> Result<T>,
) -> Result<T> {
    let [mut base, mut ours, mut theirs] = [from, from, to].map(|state| Stored::new(state.tree()));
    let terms = Terms {
        chunks: to.chunks(),
        direction: Direction::Merge,
        prefer: None,
        named: &[],
        workspace: "",
        root: options.root,
        scratch: options.scratch,
    };
    read(&mut Merge::new(&mut base, &mut ours, &mut theirs, terms))
}
