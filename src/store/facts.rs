//! The stored form of what a workspace knows besides its files.

use std::borrow::Cow;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::database::{from_blob, to_blob};
use super::inode::TreeId;
use super::uses::Uses;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FactChange {
    pub kind: Cow<'static, str>,
    pub key: String,
    /// None removes the fact.
    pub json: Option<Arc<str>>,
    pub contents: Vec<Content>,
}

impl FactChange {
    pub(super) fn save(&self, db: &Connection, tree: TreeId, uses: &mut Uses) -> Result<()> {
        let Self { kind, key, json, contents } = self;
        let delete = "DELETE FROM facts WHERE tree = ? AND kind = ? AND key = ? RETURNING contents";
        each_content(db, delete, params![tree.0, kind, key], |content| uses.remove(content))?;
        let Some(json) = json else { return Ok(()) };
        contents.iter().for_each(|content| uses.add(content));
        let contents = (!contents.is_empty()).then(|| to_blob(contents)).transpose()?;
        let mut insert = db.prepare_cached("INSERT INTO facts VALUES (?, ?, ?, ?, ?)")?;
        insert.execute(params![tree.0, kind, key, json, contents])?;
        Ok(())
    }
}

pub fn get(db: &Connection, tree: TreeId, kind: &str, key: &str) -> Result<Option<Arc<str>>> {
    let query = "SELECT value FROM facts WHERE tree = ? AND kind = ? AND key = ?";
    let mut query = db.prepare_cached(query)?;
    Ok(query.query_row(params![tree.0, kind, key], |row| row.get(0)).optional()?)
}

/// The last `limit` keys of a kind, in descending order.
pub fn keys(db: &Connection, tree: TreeId, kind: &str, limit: usize) -> Result<Vec<String>> {
    let query = "SELECT key FROM facts WHERE tree = ? AND kind = ? ORDER BY key DESC LIMIT ?";
    let (mut query, limit) = (db.prepare_cached(query)?, limit.min(i64::MAX as usize));
    Ok(query
        .query_map(params![tree.0, kind, limit], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub(super) fn remove_all(db: &Connection, tree: TreeId, uses: &mut Uses) -> Result<()> {
    let delete = "DELETE FROM facts WHERE tree = ? RETURNING contents";
    each_content(db, delete, [tree.0], |content| uses.remove(content))
}

pub(super) fn for_each_content(db: &Connection, visit: impl FnMut(&Content)) -> Result<()> {
    each_content(db, "SELECT contents FROM facts WHERE contents IS NOT NULL", [], visit)
}

fn each_content(
    db: &Connection,
    query: &str,
    values: impl Params,
    mut visit: impl FnMut(&Content),
) -> Result<()> {
    let mut query = db.prepare_cached(query)?;
    let mut rows = query.query(values)?;
    while let Some(row) = rows.next()? {
        if row.get_ref(0)? != ValueRef::Null {
            from_blob::<Vec<Content>>(row, 0)?.iter().for_each(&mut visit);
        }
    }
    Ok(())
}
