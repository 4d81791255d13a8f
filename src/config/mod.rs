//! Configuration: from a YAML file to the checked form that the store keeps.
//!
//! `yaml` reads a tree that remembers its lines, `tables` lists what each section may hold, `inherit`
//! merges in the parents, `schema` turns the tree into declarations, `rules` checks their patterns,
//! and `select` picks among them and finds their roots. A new key takes an entry in `tables`, a line
//! in `schema` and a field here.

mod agents;
pub mod contract;
mod contract_declared;
mod contract_items;
mod contract_paths;
mod inherit;
mod inherit_merge;
mod json_schema;
mod keys;
mod limits;
mod rebuilding;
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

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agents::{Agent, AgentConfig};
pub use self::contract::Contract;
pub use self::inherit::{Parent, Source};
pub use self::json_schema::json_schema;
pub use self::limits::Limits;
pub use self::rebuilding::{rebuilder, rebuilds_for};
pub use self::sandbox::{SandboxConfig, SandboxMode};
pub use self::select::{Loaded, Selection, load, reread, select};
pub use self::template::template;
pub use self::values::{check_name, parse_duration, parse_size};
use crate::path::RawPath;

/// The name of a directory's own configuration file.
pub const FILE_NAME: &str = "wardfs.yaml";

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
pub struct ViewConfig {
    /// An empty list differs from none: it makes `read_only` the default.
    pub read_write: Option<Vec<String>>,
    pub ask: Vec<String>,
    pub read_only: Vec<String>,
    pub hidden: Vec<String>,
    pub default: Option<Class>,
    pub snapshots: Option<bool>,
    /// The secret files that the import found; no configuration file sets this.
    pub secrets: Vec<RawPath>,
}

impl ViewConfig {
    /// The class of the paths that no list covers.
    pub fn default_class(&self) -> Class {
        let implied = if self.read_write.is_some() { Class::ReadOnly } else { Class::ReadWrite };
        self.default.unwrap_or(implied)
    }
}

/// What an agent may do with a path, from loosest to strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    ReadWrite,
    Ask,
    ReadOnly,
    Hidden,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ReadWrite => "read_write",
            Self::Ask => "ask",
            Self::ReadOnly => "read_only",
            Self::Hidden => "hidden",
        })
    }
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
