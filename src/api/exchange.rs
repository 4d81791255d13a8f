//! The calls that run the three-way merge, and `fork`.

use serde::{Deserialize, Serialize};

use super::Target;
use crate::path::RawPath;

calls! {
    Fork { target: Target, name: String, at: Option<String> } -> (), Forked;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The side that is being written.
    Ours,
    Theirs,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    pub path: RawPath,
    /// In words, with any way out besides `--ours` and `--theirs`.
    pub reason: String,
}
