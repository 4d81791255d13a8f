//! Which workspaces have something to reclaim, and when, so that upkeep loads no other.

use rusqlite::{Connection, OptionalExtension, Params, params};

use super::inode::{Seq, TreeId};
use super::record::Effects;
use crate::audit::Event;
use crate::error::Result;

/// How often a workspace is visited while it has versions between snapshots, in microseconds.
pub const REVISIT: i64 = 15 * 60 * 1_000_000;

/// What a batch of events means for upkeep.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stir {
    /// The last event after which some versions may have no use.
    pub loose: Option<Seq>,
    pub due: Option<i64>,
}

impl Stir {
    pub(super) fn note(&mut self, event: &Event, effects: &Effects) {
        let is_urgent =
            effects.snapshot.is_some() || effects.phase.is_some() || effects.config.is_some();
        let has_versions = !effects.inodes.is_empty() || effects.base.is_some();
        if is_urgent || has_versions {
            self.loose = Some(event.seq);
        }
        if self.loose.is_some() || !effects.facts.is_empty() || !effects.expired.is_empty() {
            let due = event.micros + if is_urgent { 0 } else { REVISIT };
            self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        }
    }

    pub fn save(self, db: &Connection, tree: TreeId) -> Result<()> {
        let update = "UPDATE workspaces SET due = min(coalesce(due, ?1), ?1),
            loose = max(coalesce(loose, ?2), coalesce(?2, loose)) WHERE tree = ?3";
        if let Some(due) = self.due {
            db.prepare_cached(update)?.execute(params![due, self.loose, tree.0])?;
        }
        Ok(())
    }
}

fn trees(db: &Connection, query: &str, values: impl Params) -> Result<Vec<TreeId>> {
    let mut query = db.prepare_cached(query)?;
    Ok(query.query_map(values, |row| row.get(0).map(TreeId))?.collect::<Result<_, _>>()?)
}

/// The most overdue first.
pub fn due(db: &Connection, now: i64) -> Result<Vec<TreeId>> {
    trees(db, "SELECT tree FROM workspaces WHERE due <= ? AND ready ORDER BY due", [now])
}

pub fn loose_or_due(db: &Connection, now: i64) -> Result<Vec<TreeId>> {
    let query = "SELECT tree FROM workspaces INDEXED BY workspaces_by_due
        WHERE due IS NOT NULL AND (due <= ? OR loose IS NOT NULL) AND ready";
    trees(db, query, [now])
}

pub fn with_more_snapshots_than(db: &Connection, count: usize) -> Result<Vec<TreeId>> {
    trees(db, "SELECT tree FROM snapshots GROUP BY tree HAVING count(*) > ?", [count])
}

pub fn loose(db: &Connection, tree: TreeId) -> Result<Option<Seq>> {
    let mut query = db.prepare_cached("SELECT loose FROM workspaces WHERE tree = ?")?;
    Ok(query.query_row([tree.0], |row| row.get(0)).optional()?.flatten())
}

/// Notes a visit, after which no version up to `pruned` is left without a use.
pub fn visited(
    db: &Connection,
    tree: TreeId,
    pruned: Option<Seq>,
    next: Option<i64>,
    now: i64,
) -> Result<()> {
    let clear = "UPDATE workspaces SET loose = NULL WHERE tree = ? AND loose <= ?";
    db.prepare_cached(clear)?.execute(params![tree.0, pruned])?;
    let plan = "UPDATE workspaces
        SET due = iif(loose IS NULL, ?1, min(coalesce(?1, ?2), ?2)) WHERE tree = ?3";
    db.prepare_cached(plan)?.execute(params![next, now + REVISIT, tree.0])?;
    Ok(())
}
