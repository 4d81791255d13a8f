//! Adding to the record, and asking it questions that need the store.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::place::Target;
use super::{Approval, RolledBack};
use crate::audit::{Event, Origin, Outcome};
use crate::path::RawPath;

calls! {
    /// On an agent socket: the events that the agent may see, oldest first.
    AgentLog { target: Target, query: Query } -> (Event, Origin), LogEnd;

    /// Appends events, one JSON object a line, all or none.
    Append {
        target: Target,
        lines: String,
        /// The number that an error gives the first line, less one.
        lines_before: u64,
        /// Waits until they are durable, and sends them back as blocks of whole lines.
        echo: bool,
    } -> (), Appended;

    Blame { target: Target, path: RawPath, at: Option<String> } -> (), Blamed;

    /// Its items are those of a rollback.
    Resume { target: Target, from: Option<String>, dry_run: bool } -> RawPath, Resumed;
}

/// How to go on from a checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resumed {
    pub checkpoint: String,
    pub label: Option<String>,
    /// The checkpoint's event.
    pub cursor: u64,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub next_step: u64,
    pub cut_short: Vec<CutStep>,
    pub parent: Option<String>,
    /// Oldest first.
    pub recovery_chain: Vec<Recovery>,
    /// Those that were pending then.
    pub approvals: Vec<Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_base64: Option<String>,
    #[serde(flatten)]
    pub rollback: RolledBack,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recovery {
    /// Of the `resume` event.
    pub seq: u64,
    pub from: String,
    pub by: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blamed {
    Lines(BlamedLines),
    /// For a file whose lines cannot be read: the events that wrote it, newest first.
    Writes {
        why: String,
        writes: Vec<Author>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogEnd {
    /// The last event that was looked at.
    pub seq: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Appended {
    pub events: u64,
    /// Of the last one. The others come right before it.
    pub seq: Option<u64>,
    pub event_id: Option<String>,
}

/// An event must meet one entry of every list that is not empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Query {
    /// As typed. They are followed through renames.
    pub paths: Vec<RawPath>,
    pub kinds: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub agents: Vec<String>,
    pub tasks: Vec<String>,
    pub steps: Vec<u64>,
    /// Their calls, with the results and file events under them.
    pub tools: Vec<String>,
    /// Parts of what went wrong. An empty one stands for any refusal or failure.
    pub errors: Vec<String>,
    pub since: Option<String>,
    pub until: Option<String>,
    /// Only so many, from the end.
    pub last: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CutStep {
    pub step: Option<u64>,
    pub task_id: Option<String>,
    /// Of its call, or of the start of a task that made none.
    pub seq: u64,
    pub tool: Option<String>,
    /// None if it never finished.
    pub outcome: Option<Outcome>,
}

/// An event that changed a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Author {
    /// Whose record holds the event: that of a fork or a parent, at times.
    pub workspace: String,
    pub seq: u64,
    pub event_id: String,
    pub ts: Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    /// The file's name then.
    pub path: RawPath,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    /// `user` for what came from the root.
    pub agent: String,
    pub by_user: bool,
    pub command: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BlamedLines {
    pub lines: Vec<BlamedLine>,
    /// Each lists the events that could have made a line, newest first: one, where that is known.
    pub sources: Vec<Vec<Author>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlamedLine {
    pub text: String,
    /// In [`BlamedLines::sources`].
    pub source: usize,
}
