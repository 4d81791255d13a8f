//! Reads a contract's keys.

use std::collections::HashMap;
use std::path::Path;

use super::contract::{Cache, Contract, Need, OnDrift, Pin, SecretSource};
use super::contract_items::{Entry, LISTS, inline, one_or_more, text, wait};
use super::contract_paths::anchored;
use super::keys::{Field, Section};
use super::values::quoted;
use super::yaml::{Node, Place, Value};
use crate::error::Result;

const MAX_ITEMS: usize = 1000;

/// A contract whose paths are still as written.
pub struct Declared {
    contract: Contract,
    /// One for each item.
    places: Vec<Place>,
}

impl Declared {
    pub fn read(workspace: &Section) -> Result<Self> {
        let allow_symlink = workspace.read("allow_symlink", Field::flag)?.unwrap_or(false);
        let (mut items, mut places) = (Vec::new(), Vec::new());
        let mut lines = HashMap::new();
        for (list, keys, lone_key, read) in LISTS {
            for field in workspace.read(list, one_or_more)?.into_iter().flatten() {
                let keys = match (field.value, lone_key) {
                    (Value::Text(_), Some(key)) => Section::of(Field { key, ..field }),
                    (Value::Text(_), None) if list == "env_pinning" => return Err(inline(field)),
                    (Value::Map(members), None)
                        if list == "env_pinning" && is_assignment(members) =>
                    {
                        return Err(inline(field));
                    }
                    _ => field.section(keys)?,
                };
                let entry = Entry { field, keys };
                let item = entry.item(read(&entry)?, allow_symlink)?;
                if let Some(line) = lines.insert(item.key.clone(), field.place.line) {
                    let cause = format!("{} is also declared on line {line}", quoted(&item.key));
                    return Err(field.place.error(cause).hint("join them, or give each a `name`"));
                } else if items.len() == MAX_ITEMS {
                    let cause = format!("a contract has more than {MAX_ITEMS} items");
                    return Err(field
                        .place
                        .error(cause)
                        .hint("require a directory's files as an index"));
                }
                items.push(item);
                places.push(field.place.clone());
            }
        }
        let contract = Contract {
            items,
            on_drift: workspace
                .read("on_drift", |f| f.choice(&OnDrift::NAMED))?
                .unwrap_or_default(),
            drift_grace: workspace.read("drift_grace", wait)?,
            notify: workspace.read("notify", text)?,
        };
        Ok(Self { contract, places })
    }

    /// Decides which paths mean the workspace. `declared_root` is the file's, if another is used.
    pub fn anchor(&self, root: Option<&Path>, declared_root: Option<&Path>) -> Result<Contract> {
        let mut contract = self.contract.clone();
        for (item, place) in contract.items.iter_mut().zip(&self.places) {
            for path in item.need.paths_mut() {
                *path = anchored(path.as_path(), root, declared_root).ok_or_else(|| {
                    let error =
                        place.error(format!("{path} leads out of a workspace with no root"));
                    error.hint("write an absolute path")
                })?;
            }
            let (cause, hint) = match &item.need {
                Need::Cache(Cache { path, is_per_session: true, .. })
                    if path.is_empty() || path.as_path().is_absolute() =>
                {
                    (
                        "only a directory in the workspace can be emptied before each task",
                        "change `path`, or remove `persistence: session`",
                    )
                }
                Need::Pin(Pin { source: SecretSource::File(path), .. })
                    if path.is_empty() || root.is_none() && path.as_path().is_relative() =>
                {
                    ("`file:` names no file on the host", "write the file's absolute path")
                }
                _ => continue,
            };
            return Err(place.error(cause).hint(hint));
        }
        Ok(contract)
    }
}

/// `{NAME=value}` or `{NAME:value}`, which the error for an unknown key would repeat.
fn is_assignment(members: &[(Node, Node)]) -> bool {
    members
        .iter()
        .any(|(key, _)| matches!(&key.value, Value::Text(key) if key.contains(['=', ':'])))
}
