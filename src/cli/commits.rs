//! What `diff` says beside the patch: each repository's commits, and what must not pass unseen.

use super::Output;
use super::format::count;
use crate::api::{RefChange, RepositoryDiff};
use crate::error::Result;
use crate::path::RawPath;

const REFS_NAMED: usize = 10;

pub fn note_repository(out: &mut Output, repository: &RepositoryDiff) -> Result<()> {
    let RepositoryDiff { path, refs, commits, more_commits, .. } = repository;
    if repository.removed {
        return out.note(format_args!("{path}: the repository is removed."));
    }
    for RefChange { name, old, new } in refs.iter().take(REFS_NAMED) {
        let name = short(&name.to_string());
        out.note(match (old.as_deref().map(short), new.as_deref().map(short)) {
            (Some(old), Some(new)) => format!("{path}: {name} moved from {old} to {new}."),
            (None, Some(new)) => format!("{path}: {name} is new, at {new}."),
            (old, None) => {
                format!("{path}: {name} is deleted; it was {}.", old.unwrap_or_default())
            }
        })?;
    }
    if let Some(rest @ 1..) = refs.len().checked_sub(REFS_NAMED) {
        out.note(format_args!("{path}: {} changed.", count(rest as u64, "more ref")))?;
    }
    if !commits.is_empty() {
        let (more, number) = (if *more_commits { "over " } else { "" }, commits.len() as u64);
        out.note(format_args!("{path}: {more}{}:", count(number, "new commit")))?;
    }
    for commit in commits {
        out.note(format_args!("  {} {}", short(&commit.id), commit.subject))?;
    }
    let mut problem = repository.problem.iter();
    problem.try_for_each(|why| out.warn(format_args!("cannot read the commits in {path}: {why}")))
}

pub fn warn_unconfined<'a>(
    out: &mut Output,
    paths: impl IntoIterator<Item = &'a RawPath>,
) -> Result<()> {
    paths.into_iter().try_for_each(|path| {
        out.warn(format_args!(
            "{path} could run outside the sandbox, so `apply` takes it only when it is named"
        ))
    })
}

/// A ref's name or an object's id, as git shortens them.
fn short(target: &str) -> String {
    match target.strip_prefix("refs/") {
        Some(name) => name.trim_prefix("heads/").to_owned(),
        None => format!("{target:.10}"),
    }
}
