//! The calls that run the three-way merge, and `fork`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PathChange, Target};
use crate::path::RawPath;

calls! {
    Sync { target: Target, prefer: Option<Side>, dry_run: bool } -> (), Merged;

    Apply {
        target: Target,
        /// None means all.
        paths: Vec<RawPath>,
        /// Of the paths that a dry run lists, those to leave out.
        declined: Vec<RawPath>,
        /// Includes the paths that git ignores.
        ignored: bool,
        /// The state to apply, if not the present one. No sync or apply may have come since.
        at: Option<String>,
        prefer: Option<Side>,
        dry_run: bool,
    } -> (), Merged;

    /// Takes back the last apply.
    Unapply { target: Target, prefer: Option<Side>, dry_run: bool } -> (), Merged;

    /// With neither a step nor an agent, takes back the last step that changed anything.
    Undo {
        target: Target,
        step: Option<u64>,
        agent: Option<String>,
        prefer: Option<Side>,
        dry_run: bool,
    } -> (), Merged;

    Redo { target: Target, prefer: Option<Side>, dry_run: bool } -> (), Merged;

    Fork { target: Target, name: String, at: Option<String> } -> (), Forked;

    /// The target is the fork's parent.
    Merge { target: Target, fork: String, prefer: Option<Side>, dry_run: bool } -> (), Merged;
}

/// What a three-way merge did, or in a dry run would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Merged {
    pub dry_run: bool,
    /// With any, nothing changed.
    pub conflicts: Vec<Conflict>,
    pub changes: Vec<PathChange>,
    /// The `.git` directories that changed.
    pub repositories: Vec<RawPath>,
    /// What would run outside the sandbox, and is applied only when named.
    pub held_back: Vec<RawPath>,
    /// Changed files that an apply left out because git ignores them.
    pub ignored: u64,
    /// The secret files that a sync brought and hid.
    pub secrets: Vec<RawPath>,
    pub notes: Vec<String>,
    /// The snapshot that reverses a change to the workspace.
    pub undo: Option<String>,
    /// The event whose state an apply took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<u64>,
    /// Whose changes an undo or a redo was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forked {
    pub name: String,
    pub id: String,
    pub parent: String,
    /// The parent's event after which it begins.
    pub at: u64,
}

/// Who wins a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The side that is being written.
    Ours,
    Theirs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub path: RawPath,
    /// In words, with any way out besides `--ours` and `--theirs`.
    pub reason: String,
}
