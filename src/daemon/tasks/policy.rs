//! `on_task_end`: the fork that a task may need, and what becomes of its results.

use std::sync::Arc;

use super::OpenTask;
use crate::api::{Mount, Results, TaskSummary};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::config::OnTaskEnd;
use crate::daemon::Daemon;
use crate::error::{Error, Reason, Result};
use crate::reference::snapshot_id;
use crate::text::slug;
use crate::workspace::{ApplyOptions, Grounds, Workspace};

/// A fork for a task that has yet to start. Unless it does, nothing is left of the fork.
pub struct Unused<'a> {
    pub daemon: &'a Arc<Daemon>,
    /// And its parent.
    pub fork: Option<(Arc<Workspace>, Arc<Workspace>)>,
    pub origin: &'a Arc<Origin>,
}

impl Drop for Unused<'_> {
    fn drop(&mut self) {
        let Some((fork, parent)) = self.fork.take() else { return };
        let moved = self.daemon.move_mounts_back(&fork, &parent, self.origin);
        let purged = moved.and_then(|()| self.daemon.destroy_fork(&fork, true, self.origin));
        purged.unwrap_or_else(|error| tracing::warn!("{} stays: {error}", fork.identity.name));
    }
}

impl Daemon {
    /// The tasks under plain mounts that work in a workspace, or in a fork of it.
    pub(in crate::daemon) fn plain_tasks(&self, workspace: &Workspace) -> Vec<Arc<OpenTask>> {
        let is_it = |other: &Arc<Workspace>| other.identity.id == workspace.identity.id;
        let mut open = self.tasks.open.lock().clone();
        open.retain(|open| {
            matches!(open.lane, Lane::Agent(_))
                && open.parent.iter().chain([&open.workspace]).any(is_it)
        });
        open
    }

    /// The open task, if any, for which an agent's mounts of a workspace show a fork.
    fn task_in_fork(&self, parent: &Workspace, agent: &str) -> Option<Arc<OpenTask>> {
        let mut tasks = self.plain_tasks(parent).into_iter();
        tasks.find(|open| {
            open.task.agent == agent && open.workspace.identity.id != parent.identity.id
        })
    }

    pub(super) fn check_no_task_in_fork(&self, parent: &Workspace, agent: &str) -> Result<()> {
        let Some(open) = self.task_in_fork(parent, agent) else { return Ok(()) };
        let cause = format!("the task `{}` of `{agent}` is still open", open.task.id);
        Err(Error::new(Reason::BadUsage, cause).hint("end it first with `wardfs task end`"))
    }

    /// Points a new mount at the fork that its agent's open task works in.
    pub(in crate::daemon) fn follow_task(&self, call: &mut Mount) -> Result<()> {
        let workspace = self.workspace(&call.target)?;
        let agent = workspace.config().agent_named(call.agent.as_deref())?.name;
        if let Some(open) = self.task_in_fork(&workspace, &agent).filter(|_| call.at.is_none()) {
            (call.target.workspace, call.is_for_task) =
                (Some(open.workspace.identity.id.clone()), true);
        }
        Ok(())
    }

    /// A policy that cannot be carried out leaves the results where they are, and says why.
    pub(super) fn apply_policy(
        self: &Arc<Self>,
        open: &OpenTask,
        summary: &mut TaskSummary,
        origin: &Arc<Origin>,
    ) {
        let moved = match open.home() {
            Some(parent) => self.move_mounts_back(&open.workspace, parent, origin),
            None => Ok(()),
        };
        let done = moved.and_then(|()| match summary.failed {
            true => Ok(None),
            false => self.carry_out(open, summary, origin),
        });
        match done {
            Ok(Some(results)) => (summary.outcome, summary.results) = results,
            Ok(None) => {}
            Err(error) => summary.results += &format!(", since {}", error.cause()),
        }
    }

    fn carry_out(
        &self,
        open: &OpenTask,
        summary: &TaskSummary,
        origin: &Arc<Origin>,
    ) -> Result<Option<(Results, String)>> {
        let (workspace, name) = (&open.workspace, &summary.workspace);
        Ok(Some(match open.policy {
            OnTaskEnd::Keep => return Ok(None),
            OnTaskEnd::Snapshot => {
                let label = format!("task-{}", slug(&open.task.id, 64));
                let id = snapshot_id(workspace.snapshot(Some(label.clone()), false, origin)?.seq);
                (
                    Results::Snapshot,
                    format!("kept in the workspace {name}, and as its snapshot {id} ({label})"),
                )
            }
            OnTaskEnd::Apply => (Results::Applied, self.apply_results(workspace, summary, origin)?),
            OnTaskEnd::Archive => {
                self.archive(workspace, origin)?;
                (Results::Archived, format!("archived as the workspace {name}"))
            }
            OnTaskEnd::Destroy => {
                self.destroy_fork(workspace, false, origin)?;
                (
                    Results::Destroyed,
                    format!("destroyed with the workspace {name}, whose record stays"),
                )
            }
        }))
    }

    fn apply_results(
        &self,
        workspace: &Arc<Workspace>,
        summary: &TaskSummary,
        origin: &Arc<Origin>,
    ) -> Result<String> {
        if let Some(other) = self.tasks.of(&workspace.identity.id).first() {
            let cause = format!(
                "the task `{}` is still at work, and the last to end applies",
                other.task.id
            );
            return Err(Error::new(Reason::MountBusy, cause));
        }
        let applied = workspace.apply(&ApplyOptions::default(), origin)?;
        if let Some(first) = applied.conflicts.first() {
            let cause = format!("they conflict with the root at {}", first.path);
            return Err(Error::new(Reason::SyncConflict, cause));
        }
        let root = summary.root.clone().unwrap_or_default();
        let held_back = applied.held_back.iter().map(|path| format!(", but for {path}")).next();
        let more = if applied.held_back.len() > 1 { " and more" } else { "" };
        Ok(format!("applied to {root}{}{more}", held_back.unwrap_or_default()))
    }

    fn destroy_fork(&self, fork: &Workspace, purge: bool, origin: &Arc<Origin>) -> Result<()> {
        // The collector is still owed its events.
        let purge = purge && self.shipping.get().is_none();
        self.workspaces
            .destroy(fork.tree(), Grounds::Because("on_task_end"), purge, origin)
            .map(drop)
    }
}
