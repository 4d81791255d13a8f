//! A task's story. Every list has a limit, so that a task of any length takes bounded memory.

mod alerts;
mod changes;
mod gather;
mod usage;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

pub use self::alerts::{Alert, AlertKind};
pub use self::gather::report;
pub use self::usage::Usage;

use crate::api::PathChange;
use crate::audit::Outcome;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub workspace: String,
    /// None for a record without tasks, all of which is then told.
    pub task_id: Option<String>,
    pub agents: BTreeSet<String>,
    /// `done`, `failed` or `open`, for a task that was started.
    pub state: Option<&'static str>,
    pub began: Timestamp,
    pub ended: Timestamp,
    pub first_seq: u64,
    pub last_seq: u64,
    pub events: u64,
    #[serde(flatten)]
    pub usage: Usage,
    pub models: BTreeMap<String, Usage>,
    /// The status that the last check or drift left it in.
    pub contract: Option<String>,
    pub drifts: u64,
    pub alerts: Vec<Alert>,
    /// Prompts and plans.
    pub prompts: Vec<Note>,
    pub steps: Vec<StepReport>,
    pub changes: Vec<PathChange>,
    pub refusals: Vec<Group>,
    pub failures: Vec<Group>,
    /// What was done to the workspace meanwhile: checks, syncs, rollbacks and the like.
    pub notes: Vec<Note>,
    pub corrections: Vec<Note>,
    /// The names of the lists that reached their limit.
    pub cut: BTreeSet<&'static str>,
}

/// An event in a few words.
#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub seq: u64,
    pub ts: Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    pub agent: String,
    pub text: String,
    /// What its corrections say.
    pub corrected: Vec<String>,
}

/// A tool call, joined with its result.
#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    pub step: Option<u64>,
    pub agent: String,
    pub tool: String,
    pub call: Note,
    pub result: Option<Note>,
    /// None without a result.
    pub outcome: Option<Outcome>,
    pub duration_ms: Option<u64>,
    pub reads: u64,
    pub refusals: u64,
    pub changes: Vec<PathChange>,
    pub changes_cut: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

/// The refusals or failures with one cause.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub cause: String,
    pub count: u64,
    pub first: Note,
}
