//! Looks workspaces up.

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::de::DeserializeOwned;

use super::{Budget, Listed, Parent, Phase, Tip};
use crate::audit::{Head, Identity};
use crate::config::WorkspaceConfig;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::store::database::{from_blob, open_for_reading};
use crate::store::inode::{Seq, TreeId};

fn select(db: &Connection, condition: &str, values: impl Params) -> Result<Vec<Listed>> {
    let columns =
        "tree, id, name, config, created, tip, horizon, churn, next_horizon, phase, phase_since";
    let parent = Parent::COLUMNS;
    let query =
        format!("SELECT {columns}, {parent} FROM workspaces WHERE {condition} ORDER BY name");
    let mut query = db.prepare_cached(&query)?;
    query.query_and_then(values, listed)?.collect()
}

fn listed(row: &Row) -> Result<Listed> {
    let identity = Identity { id: row.get(1)?, name: row.get(2)? };
    let config = serde_json::from_str(&row.get::<_, String>(3)?).map_err(|error| {
        let cause = format!("the stored configuration of {} is unreadable: {error}", identity.name);
        Error::new(Reason::Damaged, cause)
    })?;
    let (tree, created_micros, horizon) = (TreeId(row.get(0)?), row.get(4)?, row.get(6)?);
    let budget = Budget { churn: row.get(7)?, next_horizon: row.get(8)? };
    let (tip, parent) = (from_blob(row, 5)?, Parent::from_row(row, 11)?);
    let phase = Phase::ALL.get(row.get::<_, usize>(9)?).copied().unwrap_or(Phase::Destroyed);
    let phase_micros = row.get(10)?;
    Ok(Listed {
        tree,
        identity,
        config,
        created_micros,
        tip,
        horizon,
        budget,
        parent,
        phase,
        phase_micros,
    })
}

/// Those in this phase and the earlier ones.
pub fn up_to(db: &Connection, phase: Phase) -> Result<Vec<Listed>> {
    select(db, "phase <= ? AND ready", [phase as u8])
}

/// Visits the id, name, phase and durable head of the workspace with the id `only`, or of each that
/// has a record, oldest first. It reads no configuration, so it is quick with thousands.
pub fn for_each_head(
    db: &Connection,
    only: Option<&str>,
    mut visit: impl FnMut([&str; 2], Phase, Head),
) -> Result<()> {
    let which = if only.is_some() { "id = ?" } else { "? IS NULL" };
    let mut query = db.prepare_cached(&format!(
        "SELECT id, name, phase, tip FROM workspaces WHERE {which} AND +phase <= 2 AND ready"
    ))?;
    let mut rows = query.query([only])?;
    while let Some(row) = rows.next()? {
        let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
        let phase = Phase::ALL.get(row.get::<_, usize>(2)?).copied().unwrap_or(Phase::Destroyed);
        visit([text(0)?, text(1)?], phase, from_blob::<Tip>(row, 3)?.head);
    }
    Ok(())
}

pub fn names(db: &Connection) -> Result<Vec<String>> {
    let mut query =
        db.prepare("SELECT name FROM workspaces WHERE phase <= 1 AND ready ORDER BY 1")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The memory workspaces that have files, finished or not.
pub(in crate::store) fn in_memory(db: &Connection) -> Result<Vec<Listed>> {
    select(db, "tree IN (SELECT tree FROM workspaces WHERE in_memory AND phase <= 1)", [])
}

pub(in crate::store) fn needs_memory(db: &Connection) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM workspaces WHERE in_memory AND phase <= 1")?.exists([])?)
}

pub fn count(db: &Connection, phase: Phase) -> Result<u64> {
    let query = "SELECT count(*) FROM workspaces WHERE phase = ? AND ready";
    Ok(db.query_row(query, [phase as u8], |row| row.get(0))?)
}

pub fn unfinished(db: &Connection) -> Result<Vec<Listed>> {
    select(db, "tree IN (SELECT tree FROM workspaces WHERE NOT ready)", [])
}

pub fn by_tree(db: &Connection, tree: TreeId) -> Result<Option<Listed>> {
    Ok(select(db, "tree = ?", [tree.0])?.pop())
}

/// In any phase, finished or not.
pub fn by_id(db: &Connection, id: &str) -> Result<Option<Listed>> {
    Ok(select(db, "id = ?", [id])?.pop())
}

/// Among those that have files.
pub fn by_name_or_id(db: &Connection, name: &str) -> Result<Vec<Listed>> {
    select(db, "(name = ?1 OR id = ?1) AND +phase <= 1 AND ready", [name])
}

/// For `inherits`. It needs no daemon, and the store need not exist.
pub fn config_of(home: &Home, name: &str) -> Result<Option<WorkspaceConfig>> {
    if !home.database().exists() {
        return Ok(None);
    }
    let mut found = by_name_or_id(&open_for_reading(&home.database())?, name)?;
    Ok(found.pop().map(|listed| listed.config))
}

/// The last one of that name.
pub fn destroyed(db: &Connection, name: &str) -> Result<Option<Listed>> {
    let last =
        "tree = (SELECT max(tree) FROM workspaces WHERE (name = ?1 OR id = ?1) AND +phase = 2)";
    Ok(select(db, last, [name])?.pop())
}

pub fn by_root(db: &Connection, root: &RawPath) -> Result<Vec<Listed>> {
    select(db, "root = ? AND +phase <= 1 AND ready", [&root.0])
}

pub fn parent(db: &Connection, tree: TreeId) -> Result<Option<Parent>> {
    let query = format!("SELECT {} FROM workspaces WHERE tree = ?", Parent::COLUMNS);
    let parent = db.prepare_cached(&query)?.query_row([tree.0], |row| Parent::from_row(row, 0));
    Ok(parent.optional()?.flatten())
}

pub fn forks(db: &Connection, parent: TreeId) -> Result<Vec<Listed>> {
    select(db, "parent = ? AND +phase <= 1 AND ready", [parent.0])
}

/// The states of a workspace that its forks need.
pub fn fork_points(db: &Connection, tree: TreeId) -> Result<Vec<Seq>> {
    let query = "SELECT parent_seq FROM workspaces WHERE parent = ?1
        UNION SELECT parent_anchor FROM workspaces WHERE parent = ?1";
    Ok(db
        .prepare_cached(query)?
        .query_map([tree.0], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub fn check_name_is_free(db: &Connection, name: &str) -> Result<()> {
    if select(db, "id = ?1 OR (name = ?1 AND +phase <= 1)", [name])?.is_empty() {
        return Ok(());
    }
    Err(Error::new(Reason::WorkspaceExists, format!("a workspace named {name} exists already"))
        .hint(format!("use it with `-w {name}`, or choose another name")))
}

pub fn usage<T: serde::de::DeserializeOwned>(db: &Connection, tree: TreeId) -> Result<Option<T>> {
    let mut query = db.prepare("SELECT usage FROM workspaces WHERE tree = ? AND usage NOT NULL")?;
    Ok(query.query_map([tree.0], |row| from_blob(row, 0))?.next().transpose()?)
}

pub fn scan<T: DeserializeOwned>(db: &Connection, tree: TreeId) -> Result<Option<T>> {
    let mut query = db.prepare_cached("SELECT scan FROM scans WHERE tree = ?")?;
    Ok(query.query_row([tree.0], |row| from_blob(row, 0)).optional()?)
}
