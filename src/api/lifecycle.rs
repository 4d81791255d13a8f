//! Archiving and destroying workspaces, and where their space goes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Target;
pub use crate::store::catalog::Phase;

calls! {
    Archive { target: Target } -> (), Retired;

    Revive { target: Target } -> (), Retired;

    Destroy {
        target: Target,
        /// Despite unapplied changes, and detaching its mounts.
        force: bool,
        /// The record too.
        purge: bool,
    } -> (), Retired;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    pub name: String,
    pub id: String,
    pub state: Phase,
    pub freed_bytes: u64,
    /// When `retention_days` will destroy an archive.
    pub expires: Option<Timestamp>,
    /// The forks for which a destroyed workspace's state at their start stays.
    pub forks: u64,
}

/// Bytes on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Space {
    /// None for a large workspace, unless asked for.
    pub contents: Option<ContentsSpace>,
    pub record: u64,
    pub store: StoreSpace,
}

/// Each heading leaves out what an earlier one has. Other workspaces may share any of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ContentsSpace {
    pub files: u64,
    /// With `base` and the states that forks began as.
    pub snapshots: u64,
    /// The versions between snapshots.
    pub recent: u64,
}

/// Of all workspaces together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoreSpace {
    pub contents: u64,
    /// The contents on tmpfs.
    pub memory: u64,
    pub versions: u64,
    pub journal: u64,
    /// What workspaces may still take.
    pub room: u64,
}
