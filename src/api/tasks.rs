//! Tasks, and the daemon's half of `run`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Environment, Target, Verdict};
use crate::config::{SandboxConfig, SandboxMode};
use crate::path::RawPath;

calls! {
    /// From now on, what the agent does through its mounts belongs to the task.
    StartTask { target: Target, agent: Option<String>, task: Option<String>, env: Environment }
        -> (), TaskStarted;

    EndTask { target: Target, agent: Option<String>, failed: bool } -> (), TaskSummary;

    /// Starts a task for the caller's descendants, with a mount and an agent socket. The task
    /// fails if this connection closes before `EndRun`.
    StartRun {
        target: Target,
        agent: Option<String>,
        task: Option<String>,
        /// Works in a new fork.
        fresh: bool,
        sandbox: Option<SandboxMode>,
        /// The command's, which the contract is checked with.
        env: Environment,
    } -> (), RunStarted;

    /// On the connection of `StartRun`. Answers with the reason when the command must stop, or
    /// with none when the run has ended.
    WatchRun {} -> (), Option<String>;

    EndRun { workspace_id: String, began: u64, ending: Ending } -> (), TaskSummary;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskStarted {
    /// The one that it works in, which may be a new fork.
    pub workspace: String,
    pub workspace_id: String,
    pub task_id: String,
    pub agent: String,
    /// Its `task_start` event.
    pub seq: u64,
    /// The tree as it found it.
    pub snapshot: String,
    pub warnings: Vec<String>,
}

impl TaskStarted {
    /// What tells the task's processes where they are.
    pub fn variables(&self) -> Vec<(String, String)> {
        let own = [
            ("WARDFS_WORKSPACE", &self.workspace),
            ("WARDFS_AGENT", &self.agent),
            ("WARDFS_TASK", &self.task_id),
        ];
        own.map(|(name, value)| (name.into(), value.clone())).into()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunStarted {
    pub task: TaskStarted,
    pub root: Option<RawPath>,
    pub mount: RawPath,
    pub socket: RawPath,
    pub sandbox: SandboxConfig,
    pub time_limit: Option<Duration>,
    /// For the command's environment. They may be secrets.
    pub variables: Vec<(String, String)>,
    /// The view's patterns, in brief.
    pub hidden: Vec<String>,
    /// None if all is writable that no rule protects.
    pub writable: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSummary {
    pub workspace: String,
    pub task_id: String,
    pub agent: String,
    pub failed: bool,
    /// Why it was cut short.
    pub reason: Option<String>,
    /// The files that it changed, apart from those in `.git` and those that git ignores.
    pub changed: u64,
    pub ignored: u64,
    pub refusals: u64,
    /// The ids of the approvals that it filed and that are still pending.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<String>,
    /// The workspace that has them now, if it is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals_in: Option<String>,
    /// The snapshots of the tree as it found it and as it left it.
    pub before: String,
    pub after: String,
    pub root: Option<RawPath>,
    /// The workspace that was forked for it.
    pub parent: Option<String>,
    pub outcome: Results,
    /// Where its results are, in words.
    pub results: String,
    /// How the contract stood at its end, if there is one.
    pub contract: Option<Verdict>,
}

/// What `on_task_end` did with a task's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Results {
    Kept,
    Snapshot,
    Applied,
    Archived,
    Destroyed,
}

/// How a task ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub failed: bool,
    /// The exit status of a run's command.
    pub status: Option<u8>,
    /// Why it was cut short.
    pub reason: Option<String>,
}

impl Ending {
    pub fn cut_short(reason: impl Into<String>) -> Self {
        Self { failed: true, status: None, reason: Some(reason.into()) }
    }
}
