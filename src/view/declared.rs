//! A view as it is declared: lists of patterns, each under a class.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::path::RawPath;

/// The name of a directory's own configuration file.
pub const FILE_NAME: &str = "wardfs.yaml";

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
