//! The calls that run the three-way merge, and `fork`.

use serde::{Deserialize, Serialize};

use crate::path::RawPath;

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
