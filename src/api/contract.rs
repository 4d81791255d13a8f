//! Checking a workspace's contract.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::path::RawPath;

calls! {
    /// `env` is what the agent would have. An agent socket ignores it, and takes its own run's.
    Check { target: Target, agent: Option<String>, recover: bool, rebuild: bool, env: Environment } -> (), Verdict;

    /// For just before a tool call: why it must not go ahead, if it must not. It checks only what
    /// has changed or is violated, and answers with what the agent's view shows.
    RedNow { target: Target, agent: Option<String> } -> (), Option<Verdict>;

    /// Checks, and marks the present state as green if it is.
    MarkGreen {
        target: Target,
        agent: Option<String>,
        env: Environment,
        /// The answer is for the agent, and keeps to its view.
        in_view: bool,
    } -> (), Verdict;
}

/// A process's variables, which may hold secrets: they are never stored or logged.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// This process's, less any that is not UTF-8.
    pub fn current() -> Self {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(text).collect())
    }

    /// With these over its own.
    pub fn with(&self, others: Self) -> Self {
        Self(self.0.clone().into_iter().chain(others.0).collect())
    }

    /// None for an empty value too.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Colour {
    #[default]
    Green,
    Red,
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Green { "green" } else { "red" })
    }
}

/// One way in which an item of a contract does not hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The item and the setting, such as `required-indexes[papers].min-entries`.
    pub key: String,
    pub item: String,
    pub expected: String,
    pub found: String,
    pub fix: String,
    /// Relative in the workspace, and absolute outside it.
    pub path: Option<RawPath>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: expected {}, found {}", self.key, self.expected, self.found)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub workspace: String,
    pub status: Colour,
    pub violations: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The items that were looked at.
    pub checked: Vec<String>,
    /// The configuration's `version`, and a digest of the contract.
    pub version: Option<String>,
    pub contract: String,
    /// The snapshot that is marked green.
    pub green: Option<String>,
    /// Each time that the contract broke during a task, in a sentence.
    pub drifts: Vec<String>,
    pub restored: Vec<RawPath>,
    /// The steps that ran between the damage and its recovery.
    pub damaged_steps: Vec<u64>,
    pub rebuilt: Vec<String>,
    /// By the items' keys, to tell what an agent may be told.
    #[serde(skip)]
    pub item_paths: Vec<(String, RawPath)>,
}

impl Verdict {
    pub fn is_green(&self) -> bool {
        self.status == Colour::Green
    }
}
