//! Each workspace's snapshots.

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::store::database::{from_blob, to_blob};
use crate::store::inode::{Seq, TreeId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub seq: Seq,
    pub micros: i64,
    pub label: Option<String>,
    pub cause: Cause,
    pub pinned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Manual,
    /// Holds an agent's state too.
    Checkpoint,
    Interval,
    Rollback,
    /// Taken by itself, before a sync changes files.
    Sync,
    /// Reverses an undo, a redo, a merge, or a sync that was told to overwrite.
    Merge,
    /// At the start or end of a task, or before a tool call.
    Step,
    /// It was marked green. The next one unpins it.
    Green,
}

impl Cause {
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Interval | Self::Step | Self::Sync | Self::Green)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Checkpoint => "checkpoint",
            Self::Interval => "interval",
            Self::Rollback => "rollback",
            Self::Step => "step",
            Self::Green => "green",
            Self::Sync => "sync",
            Self::Merge => "merge",
        }
    }
}

/// Oldest first.
pub fn snapshots(db: &Connection, tree: TreeId) -> Result<Vec<Snapshot>> {
    let mut query =
        db.prepare_cached("SELECT snapshot FROM snapshots WHERE tree = ? ORDER BY seq")?;
    Ok(query.query_map([tree.0], |row| from_blob(row, 0))?.collect::<Result<_, _>>()?)
}

pub(in crate::store) fn save_snapshot(
    db: &Connection,
    tree: TreeId,
    snapshot: &Snapshot,
) -> Result<()> {
    let mut insert = db.prepare_cached("REPLACE INTO snapshots VALUES (?, ?, ?)")?;
    insert.execute(params![tree.0, snapshot.seq, to_blob(snapshot)?])?;
    Ok(())
}

pub(in crate::store) fn remove_snapshot(db: &Connection, tree: TreeId, seq: Seq) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM snapshots WHERE tree = ? AND seq = ?")?;
    Ok(delete.execute(params![tree.0, seq]).map(drop)?)
}
