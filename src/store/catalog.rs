//! The store's workspaces, and each one's snapshots.

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::database::{from_blob, open_for_reading, to_blob};
use super::inode::{Ino, Seq, Time, TreeId};
use super::uses::Uses;
use crate::audit::{Head, Identity};
use crate::config::WorkspaceConfig;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;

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
    mut visit: impl FnMut(TreeId, [&str; 2], Phase, Head),
) -> Result<()> {
    let which = if only.is_some() { "id = ?" } else { "? IS NULL" };
    let mut query = db.prepare_cached(&format!(
        "SELECT tree, id, name, phase, tip FROM workspaces WHERE {which} AND +phase <= 2 AND ready"
    ))?;
    let mut rows = query.query([only])?;
    while let Some(row) = rows.next()? {
        let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
        let phase = Phase::ALL.get(row.get::<_, usize>(3)?).copied().unwrap_or(Phase::Destroyed);
        visit(TreeId(row.get(0)?), [text(1)?, text(2)?], phase, from_blob::<Tip>(row, 4)?.head);
    }
    Ok(())
}

pub fn names(db: &Connection) -> Result<Vec<String>> {
    let mut query =
        db.prepare("SELECT name FROM workspaces WHERE phase <= 1 AND ready ORDER BY 1")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The memory workspaces that have files, finished or not.
pub(super) fn in_memory(db: &Connection) -> Result<Vec<Listed>> {
    select(db, "tree IN (SELECT tree FROM workspaces WHERE in_memory AND phase <= 1)", [])
}

pub(super) fn needs_memory(db: &Connection) -> Result<bool> {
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

pub(super) fn new_id() -> String {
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
pub(super) fn empty(db: &Connection, tree: TreeId) -> Result<Uses> {
    for table in ["snapshots", "scans"] {
        db.execute(&format!("DELETE FROM {table} WHERE tree = ?"), [tree.0])?;
    }
    let mut uses = Uses::default();
    super::facts::remove_all(db, tree, &mut uses).map(|()| uses)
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

pub(super) fn save_config(db: &Connection, tree: TreeId, json: &str) -> Result<()> {
    db.execute("UPDATE workspaces SET config = ? WHERE tree = ?", params![json, tree.0])?;
    Ok(())
}

pub fn usage<T: serde::de::DeserializeOwned>(db: &Connection, tree: TreeId) -> Result<Option<T>> {
    let mut query = db.prepare("SELECT usage FROM workspaces WHERE tree = ? AND usage NOT NULL")?;
    Ok(query.query_map([tree.0], |row| from_blob(row, 0))?.next().transpose()?)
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

/// Oldest first.
pub fn snapshots(db: &Connection, tree: TreeId) -> Result<Vec<Snapshot>> {
    let mut query =
        db.prepare_cached("SELECT snapshot FROM snapshots WHERE tree = ? ORDER BY seq")?;
    Ok(query.query_map([tree.0], |row| from_blob(row, 0))?.collect::<Result<_, _>>()?)
}

pub(super) fn save_snapshot(db: &Connection, tree: TreeId, snapshot: &Snapshot) -> Result<()> {
    let mut insert = db.prepare_cached("REPLACE INTO snapshots VALUES (?, ?, ?)")?;
    insert.execute(params![tree.0, snapshot.seq, to_blob(snapshot)?])?;
    Ok(())
}

pub(super) fn remove_snapshot(db: &Connection, tree: TreeId, seq: Seq) -> Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM snapshots WHERE tree = ? AND seq = ?")?;
    Ok(delete.execute(params![tree.0, seq]).map(drop)?)
}

pub fn scan<T: DeserializeOwned>(db: &Connection, tree: TreeId) -> Result<Option<T>> {
    let mut query = db.prepare_cached("SELECT scan FROM scans WHERE tree = ?")?;
    Ok(query.query_row([tree.0], |row| from_blob(row, 0)).optional()?)
}

pub fn save_scan(db: &Connection, tree: TreeId, scan: &impl Serialize) -> Result<()> {
    db.execute("REPLACE INTO scans VALUES (?, ?)", params![tree.0, to_blob(scan)?])?;
    Ok(())
}
