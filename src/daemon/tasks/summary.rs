//! What a task did.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::{ApprovalStatus, Ending, FileDiff, Results, TaskStarted, TaskSummary};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::inspect::{self, DiffOptions, Sink};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::workspace::tasks::{Tally, Task};
use crate::workspace::{Held, Workspace};

pub fn describe_start(workspace: &Workspace, task: &Task, warnings: Vec<String>) -> TaskStarted {
    TaskStarted {
        workspace: workspace.identity.name.clone(),
        workspace_id: workspace.identity.id.clone(),
        task_id: task.id.clone(),
        agent: task.agent.clone(),
        seq: task.began,
        snapshot: snapshot_id(task.before),
        warnings,
    }
}

impl Daemon {
    pub(in crate::daemon) fn summarize(
        &self,
        workspace: &Arc<Workspace>,
        before: &Held,
        task: &Task,
        tally: &Tally,
        ending: &Ending,
    ) -> Result<TaskSummary> {
        let (root, after) = (workspace.config().root.clone(), task.after.unwrap_or(task.before));
        let (mut counter, mut ignored) = (Counter::default(), 0);
        if after != task.before {
            counter.among =
                tally.has_company.then(|| workspace.touched_by(task, tally)).transpose()?;
            let view = workspace.view(&task.agent).unwrap_or_else(|_| workspace.shared_view());
            let options = DiffOptions {
                page: None,
                paths: &[],
                root: root.as_ref(),
                own_files: &[],
                view: Some(&view),
                exclude: &Default::default(),
                ignored: false,
                stat: false,
                patch: false,
                no_renames: true,
                scratch: &workspace.scratch(),
            };
            let after = workspace.at(Some(&format!("@{after}")))?;
            ignored = inspect::diff(before, &after, &options, &mut counter)?.ignored;
        }
        let mut approvals = workspace.approvals()?;
        approvals.retain(|filed| {
            filed.status == ApprovalStatus::Pending && filed.task_id.as_ref() == Some(&task.id)
        });
        Ok(TaskSummary {
            workspace: workspace.identity.name.clone(),
            task_id: task.id.clone(),
            agent: task.agent.clone(),
            failed: task.failed,
            reason: ending.reason.clone(),
            changed: counter.files,
            ignored,
            refusals: tally.refusals,
            approvals: approvals.into_iter().map(|filed| filed.id).collect(),
            approvals_in: None,
            before: snapshot_id(task.before),
            after: snapshot_id(after),
            root,
            parent: None,
            contract: None,
            outcome: Results::Kept,
            results: format!("kept in the workspace {}", workspace.identity.name),
        })
    }
}

#[derive(Default)]
struct Counter {
    /// If set, only what is at or beneath these counts.
    among: Option<BTreeSet<RawPath>>,
    files: u64,
}

impl Sink<FileDiff> for Counter {
    fn item(&mut self, file: &FileDiff) -> Result<()> {
        let mut ancestors = file.path.as_path().ancestors().map(RawPath::from);
        let counts = self.among.as_ref().is_none_or(|own| ancestors.any(|at| own.contains(&at)));
        self.files += u64::from(counts);
        Ok(())
    }

    fn bytes(&mut self, _: &[u8]) -> Result<()> {
        Ok(())
    }
}
