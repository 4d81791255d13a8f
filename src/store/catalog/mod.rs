//! The store's workspaces, and each one's snapshots.

mod find;
mod save;
mod snapshots;

use rusqlite::Row;
use serde::{Deserialize, Serialize};

pub use self::find::*;
pub use self::save::*;
pub use self::snapshots::*;
use super::inode::{Ino, Seq, TreeId};
use crate::audit::{Head, Identity};
use crate::config::WorkspaceConfig;

#[derive(Clone, Debug)]
pub struct Listed {
    pub tree: TreeId,
    pub identity: Identity,
    pub config: WorkspaceConfig,
    pub created_micros: i64,
    /// As of the last checkpoint.
    pub tip: Tip,
    pub horizon: Seq,
    pub budget: Budget,
    pub parent: Option<Parent>,
    pub phase: Phase,
    /// When it was last archived, revived or destroyed.
    pub phase_micros: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Active,
    Archived,
    /// Only its record is left, and the states that its forks began as.
    Destroyed,
    /// Its record is gone too, so it is listed nowhere.
    Purged,
}

impl Phase {
    pub const ALL: [Self; 4] = [Self::Active, Self::Archived, Self::Destroyed, Self::Purged];

    pub fn name(self) -> &'static str {
        ["active", "archived", "destroyed", "purged"][self as usize]
    }

    pub fn has_files(self) -> bool {
        matches!(self, Self::Active | Self::Archived)
    }
}

/// Where a fork began. The parent's versions at `seq` and `anchor` must outlive the fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parent {
    pub tree: TreeId,
    pub seq: Seq,
    pub anchor: Seq,
    /// The fork began as the parent's base.
    pub is_base: bool,
}

impl Parent {
    const COLUMNS: &str = "parent, parent_seq, parent_anchor, parent_is_base";

    fn from_row(row: &Row, first: usize) -> rusqlite::Result<Option<Self>> {
        let Some(tree) = row.get::<_, Option<u32>>(first)?.map(TreeId) else { return Ok(None) };
        let (seq, anchor, is_base) =
            (row.get(first + 1)?, row.get(first + 2)?, row.get(first + 3)?);
        Ok(Some(Self { tree, seq, anchor, is_base }))
    }
}

/// How much of its allowance for history a workspace has used. A crash forgets the latest part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Budget {
    /// Roughly how many stored bytes were superseded since `next_horizon` was the head.
    pub churn: u64,
    /// How far the next automatic collection reclaims.
    pub next_horizon: Seq,
}

/// Where a workspace goes on from.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tip {
    pub head: Head,
    pub micros: i64,
    pub next_ino: Ino,
}
