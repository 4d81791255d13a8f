//! What a workspace knows besides its files. A fact changes with an event, as one journal record,
//! and a rollback leaves it alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Reason, Result};
use crate::store::facts::{self, FactChange};
use crate::store::{Content, Store, TreeId};

pub trait Fact: Serialize + DeserializeOwned {
    const KIND: &'static str;

    /// What must stay stored for this fact's sake. A new content needs `Store::save_contents`
    /// before the fact is committed, and collection paused from its storing until then.
    fn contents(&self) -> Vec<Content> {
        Vec::new()
    }

    /// For `Effects::facts`. A fact of which there is only one has the empty key.
    fn put(&self, key: impl Into<String>) -> Result<FactChange> {
        let json = Some(serde_json::to_string(self).map_err(std::io::Error::from)?.into());
        Ok(FactChange { json, contents: self.contents(), ..Self::remove(key) })
    }

    fn remove(key: impl Into<String>) -> FactChange {
        FactChange { kind: Self::KIND.into(), key: key.into(), json: None, contents: Vec::new() }
    }
}

/// A key that sorts as its number does.
pub fn numbered(number: u64) -> String {
    format!("{number:020}")
}

type Changed = BTreeMap<String, Option<Arc<str>>>;

pub struct Facts {
    store: Arc<Store>,
    tree: TreeId,
    /// By kind, what the database may not have yet.
    changed: BTreeMap<String, Changed>,
}

impl Facts {
    pub fn new(store: Arc<Store>, tree: TreeId) -> Self {
        Self { store, tree, changed: BTreeMap::new() }
    }

    pub fn get<F: Fact>(&self, key: &str) -> Result<Option<F>> {
        let json = match self.changed.get(F::KIND).and_then(|changed| changed.get(key)) {
            Some(json) => json.clone(),
            None => self.store.database().read(|db| facts::get(db, self.tree, F::KIND, key))?,
        };
        json.map(|json| serde_json::from_str(&json)).transpose().map_err(|error| {
            Error::new(Reason::Damaged, format!("a stored {} is unreadable: {error}", F::KIND))
        })
    }

    /// The last `limit` keys of a kind, in descending order.
    pub fn keys<F: Fact>(&self, limit: usize) -> Result<Vec<String>> {
        let changed = self.changed.get(F::KIND).into_iter().flatten();
        let removed = changed.clone().filter(|(_, json)| json.is_none()).map(|(key, _)| key);
        let removed = BTreeSet::from_iter(removed);
        let enough = limit.saturating_add(removed.len());
        let saved = self.store.database().read(|db| facts::keys(db, self.tree, F::KIND, enough))?;
        let mut keys = BTreeSet::from_iter(saved);
        keys.extend(changed.rev().take(enough).map(|(key, _)| key.clone()));
        Ok(keys.into_iter().rev().filter(|key| !removed.contains(key)).take(limit).collect())
    }

    /// Every fact of a kind, in descending order of key.
    pub fn all<F: Fact>(&self) -> Result<Vec<F>> {
        self.keys::<F>(usize::MAX)?.iter().filter_map(|key| self.get(key).transpose()).collect()
    }

    pub(super) fn apply(&mut self, changes: Vec<FactChange>) {
        for FactChange { kind, key, json, .. } in changes {
            self.changed.entry(kind.into_owned()).or_default().insert(key, json);
        }
    }

    /// Called when the database has every event.
    pub(super) fn forget_saved(&mut self) {
        self.changed.clear();
    }
}
