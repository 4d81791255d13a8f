//! Adding to the record, and asking it questions that need the store.

use serde::{Deserialize, Serialize};

use super::place::Target;
use super::{Approval, RolledBack};
use crate::audit::{Event, Origin};
use crate::path::RawPath;
use crate::story;
use crate::story::Query;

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
    pub cut_short: Vec<story::CutStep>,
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
    Lines(story::Blame),
    /// For a file whose lines cannot be read: the events that wrote it, newest first.
    Writes {
        why: String,
        writes: Vec<story::Author>,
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
