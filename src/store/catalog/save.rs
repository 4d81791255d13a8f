//! Adds, changes and removes the rows of workspaces.

use rusqlite::{Connection, params};
use serde::Serialize;

use super::{Budget, Listed, Parent, Phase, Tip, check_name_is_free, parent};
use crate::audit::{Head, Identity};
use crate::config::WorkspaceConfig;
use crate::error::Result;
use crate::store::database::to_blob;
use crate::store::inode::{Ino, Time, TreeId};
use crate::store::uses::Uses;

pub(in crate::store) fn new_id() -> String {
    hex::encode(&uuid::Uuid::new_v4().as_bytes()[..8])
}

/// Reserves the name for a workspace that stays unlisted until [`finish`].
pub fn begin(db: &Connection, config: &WorkspaceConfig) -> Result<Listed> {
    check_name_is_free(db, &config.name)?;
    let id = new_id();
    let created_micros = Time::now().micros();
    let tip = Tip { head: Head::default(), micros: 0, next_ino: Ino::TOP };
    let root = config.root.as_ref().map(|root| &root.0);
    db.execute(
        "INSERT INTO workspaces (id, name, root, config, created, tip, in_memory)
        VALUES (?, ?, ?, '{}', ?, ?, ?)",
        params![id, config.name, root, created_micros, to_blob(&tip)?, config.in_memory],
    )?;
    let tree = TreeId(db.last_insert_rowid() as u32);
    let identity = Identity { id, name: config.name.clone() };
    Ok(Listed {
        tree,
        identity,
        config: config.clone(),
        created_micros,
        tip,
        horizon: 0,
        budget: Budget::default(),
        parent: None,
        phase: Phase::Active,
        phase_micros: 0,
    })
}

/// Makes an unfinished workspace a fork, which its root's directory does not pick.
pub fn adopt(db: &Connection, fork: &Listed, parent: Parent) -> Result<()> {
    let Parent { tree, seq, anchor, is_base } = parent;
    let update = format!(
        "UPDATE workspaces SET ({}, root) = (?, ?, ?, ?, NULL) WHERE tree = ?",
        Parent::COLUMNS
    );
    db.execute(&update, params![tree.0, seq, anchor, is_base, fork.tree.0])?;
    save_tip(db, fork.tree, &fork.tip)
}

pub fn finish(db: &Connection, tree: TreeId, config: &WorkspaceConfig) -> Result<()> {
    let config = serde_json::to_string(config).map_err(std::io::Error::from)?;
    db.execute(
        "UPDATE workspaces SET ready = 1, config = ? WHERE tree = ?",
        params![config, tree.0],
    )?;
    Ok(())
}

/// Deletes all that a workspace has besides its versions and its own row.
pub(in crate::store) fn empty(db: &Connection, tree: TreeId) -> Result<Uses> {
    for table in ["snapshots", "scans"] {
        db.execute(&format!("DELETE FROM {table} WHERE tree = ?"), [tree.0])?;
    }
    let mut uses = Uses::default();
    crate::store::facts::remove_all(db, tree, &mut uses).map(|()| uses)
}

/// Lets an emptied workspace go of its parent, which it returns, unless forks of its own still read
/// through it. Of a purged or unfinished one, nothing is then left.
pub fn detach(db: &Connection, tree: TreeId) -> Result<Option<TreeId>> {
    if db.prepare_cached("SELECT 1 FROM workspaces WHERE parent = ?")?.exists([tree.0])? {
        return Ok(None);
    }
    let parent = parent(db, tree)?.map(|parent| parent.tree);
    db.execute("UPDATE workspaces SET parent = NULL WHERE tree = ?", [tree.0])?;
    db.execute("DELETE FROM workspaces WHERE tree = ? AND (phase = 3 OR NOT ready)", [tree.0])?;
    Ok(parent)
}

/// A destroyed workspace's root picks it no longer.
pub fn save_phase(db: &Connection, tree: TreeId, phase: Phase, micros: i64) -> Result<()> {
    let update = "UPDATE workspaces
        SET phase = ?1, phase_since = ?2, root = iif(?1 <= 1, root, NULL) WHERE tree = ?3";
    Ok(db.execute(update, params![phase as u8, micros, tree.0]).map(drop)?)
}

pub fn save_tip(db: &Connection, tree: TreeId, tip: &Tip) -> Result<()> {
    let mut update = db.prepare_cached("UPDATE workspaces SET tip = ? WHERE tree = ?")?;
    update.execute(params![to_blob(tip)?, tree.0])?;
    Ok(())
}

pub(in crate::store) fn save_config(db: &Connection, tree: TreeId, json: &str) -> Result<()> {
    db.execute("UPDATE workspaces SET config = ? WHERE tree = ?", params![json, tree.0])?;
    Ok(())
}

pub fn save_usage(db: &Connection, tree: TreeId, usage: &impl Serialize) -> Result<()> {
    let update = "UPDATE workspaces SET usage = ?1 WHERE tree = ?2 AND usage IS NOT ?1";
    db.execute(update, params![to_blob(usage)?, tree.0])?;
    Ok(())
}

pub fn save_budget(db: &Connection, tree: TreeId, budget: Budget) -> Result<()> {
    let update = "UPDATE workspaces SET churn = ?1, next_horizon = ?2
        WHERE tree = ?3 AND (churn, next_horizon) != (?1, ?2)";
    db.execute(update, params![budget.churn, budget.next_horizon, tree.0])?;
    Ok(())
}

pub fn save_scan(db: &Connection, tree: TreeId, scan: &impl Serialize) -> Result<()> {
    db.execute("REPLACE INTO scans VALUES (?, ?)", params![tree.0, to_blob(scan)?])?;
    Ok(())
}
