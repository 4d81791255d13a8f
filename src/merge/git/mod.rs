//! A `.git` directory in a merge.

mod config;
mod dir;
mod unconfined;

pub use self::unconfined::Unconfined;
use super::Merge;
use crate::error::Result;
use crate::path::RawPath;

/// Merges the `.git` at `git_dir`, which is a directory or absent on each side. `changed` has the
/// paths at and beneath it where theirs may differ from base, directories too, parents first.
pub fn merge(merge: &mut Merge, git_dir: &RawPath, _changed: &[RawPath]) -> Result<()> {
    merge.outcome.held_back.push(git_dir.clone());
    Ok(())
}
