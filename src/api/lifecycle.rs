//! Archiving and destroying workspaces, and where their space goes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Target;
pub use crate::store::catalog::Phase;
use crate::store::{ContentsSpace, StoreSpace};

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
