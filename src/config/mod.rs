//! Configuration: from a YAML file to the checked form that the store keeps.
//!
//! `yaml` reads a tree that remembers its lines, `tables` lists what each section may hold, `inherit`
//! merges in the parents, `schema` turns the tree into declarations, `rules` checks their patterns,
//! `select` finds the file, and `file` picks among them and finds their roots. A new key takes an
//! entry in `tables`, a line in `schema` and a field here.

mod agents;
pub mod contract;
mod contract_declared;
mod contract_items;
mod contract_paths;
mod file;
mod inherit;
mod inherit_merge;
mod json_schema;
mod keys;
mod limits;
mod own_files;
mod rebuilding;
mod rule_list;
mod rules;
mod sandbox;
mod schema;
mod select;
mod tables;
mod template;
#[cfg(test)]
mod tests;
mod values;
pub mod version;
mod yaml;
mod yaml_edit;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::agents::{Agent, AgentConfig};
pub use self::contract::Contract;
pub use self::inherit::Source;
pub use self::json_schema::json_schema;
pub use self::limits::Limits;
pub use self::rebuilding::{rebuilder, rebuilds_for};
pub use self::sandbox::{SandboxConfig, SandboxMode};
pub use self::select::{Loaded, Selection, load, reread, select};
pub use self::template::template;
pub use self::values::{check_name, parse_duration};
use crate::path::RawPath;
pub use crate::view::{Class, FILE_NAME, ViewConfig};

/// One workspace's checked configuration, in the form that the store keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceConfig {
    pub name: String,
    pub version: Option<String>,
    /// The agent's name in events when a mount names none.
    pub agent: Option<String>,
    /// Absolute and free of symlinks.
    pub root: Option<RawPath>,
    /// `physical.type: memory`, which is fixed when the workspace is made.
    pub in_memory: bool,
    pub exclude: Vec<String>,
    pub view: ViewConfig,
    /// The secret files that are shown only because git tracks them; no configuration file sets this.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub tracked_secrets: BTreeSet<RawPath>,
    pub sandbox: SandboxConfig,
    pub agents: BTreeMap<String, AgentConfig>,
    pub limits: Limits,
    pub lifecycle: Lifecycle,
    pub contract: Contract,
    /// None if no file declared it.
    pub source: Option<Source>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lifecycle {
    pub on_task_end: OnTaskEnd,
    /// A snapshot is taken after this many changes.
    pub snapshot_interval: Option<u64>,
    pub snapshot_on_tool_call: Option<bool>,
    pub retention_days: Option<u32>,
    pub keep_last: Option<u32>,
    pub keep_within_seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnTaskEnd {
    #[default]
    Keep,
    Apply,
    Snapshot,
    Archive,
    Destroy,
}

impl OnTaskEnd {
    /// Whether each task works in a fork of its own.
    pub fn forks(self) -> bool {
        matches!(self, Self::Archive | Self::Destroy)
    }
}
