//! The calls about views and approvals.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::config::{Limits, ViewConfig, WorkspaceConfig};
use crate::path::RawPath;

calls! {
    /// With an agent, leaves the others out.
    ShowView { target: Target, agent: Option<String> } -> (), ViewReport;

    /// Takes `view`, `agent`, `agents`, `sandbox` and `limits` from the configuration, and returns
    /// once every mount obeys them.
    SetView { target: Target, config: WorkspaceConfig } -> (), ViewChanged;

    /// Oldest first.
    Approvals {
        target: Target,
        /// Includes those that are granted and not used up.
        all: bool,
    } -> (), Vec<Approval>;

    Approve { target: Target, id: String, always: bool } -> (), Approval;

    /// Also withdraws one that was granted.
    Deny { target: Target, id: String } -> (), Approval;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewReport {
    pub workspace: String,
    /// What holds for every agent.
    #[serde(flatten)]
    pub shared: Restrictions,
    /// What each adds to that.
    pub agents: std::collections::BTreeMap<String, Restrictions>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restrictions {
    pub view: ViewConfig,
    /// With the built-in ones, as refusals in the record name them.
    pub rules: Vec<String>,
    pub limits: Limits,
    /// What counts against `max_size` and `max_files`, if either is set.
    pub used: Option<Usage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub bytes: u64,
    pub files: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewChanged {
    pub changed: bool,
    #[serde(flatten)]
    pub report: ViewReport,
    pub warnings: Vec<String>,
}

/// A change that an `ask` rule refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// `a` and the seq of the first refusal; in a fork also `-` and the start of the fork's id.
    pub id: String,
    pub ts: Timestamp,
    pub agent: String,
    /// The type of the refused event.
    pub operation: String,
    pub path: RawPath,
    /// The other end of a rename or link, if that needs approval too.
    pub to: Option<RawPath>,
    pub rule: String,
    pub command: Option<String>,
    pub task_id: Option<String>,
    pub status: ApprovalStatus,
    /// The user who decided.
    pub decided_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalStatus {
    Pending,
    Once,
    Always,
    Denied,
}
