//! A task that works in a fork is still its workspace's: it obeys that one's rules, and its
//! approvals are decided there.

use std::sync::Arc;

use super::OpenTask;
use crate::api::{Approval, ApprovalStatus, TaskSummary, ViewChanged};
use crate::audit::Origin;
use crate::config::WorkspaceConfig;
use crate::daemon::Daemon;
use crate::error::Result;
use crate::workspace::Workspace;

impl OpenTask {
    /// The workspace that it returns to, if `on_task_end` has put it in a fork.
    pub fn home(&self) -> Option<&Arc<Workspace>> {
        self.parent.as_ref().filter(|_| self.policy.forks())
    }
}

impl Daemon {
    /// The open tasks that work in forks of a workspace, oldest first.
    pub(in crate::daemon) fn tasks_in_forks(&self, workspace_id: &str) -> Vec<Arc<OpenTask>> {
        let mut open = self.tasks.open.lock().clone();
        open.retain(|open| open.parent.as_ref().is_some_and(|it| it.identity.id == workspace_id));
        open
    }

    pub(in crate::daemon) fn set_views(
        &self,
        workspace: &Workspace,
        file: WorkspaceConfig,
        origin: &Arc<Origin>,
    ) -> Result<ViewChanged> {
        self.check_agents_in_forks_stay(workspace, &file)?;
        let changed = workspace.set_views(file, origin)?;
        self.pass_on_rules(workspace, origin).map(|()| changed)
    }

    pub(super) fn check_agents_in_forks_stay(
        &self,
        parent: &Workspace,
        new: &WorkspaceConfig,
    ) -> Result<()> {
        let (old, tasks) = (parent.config(), self.tasks_in_forks(&parent.identity.id));
        tasks.iter().try_for_each(|open| new.check_keeps_agent(&old, &open.task.agent))
    }

    /// One fork that cannot follow holds up no other.
    pub(super) fn pass_on_rules(&self, parent: &Workspace, origin: &Arc<Origin>) -> Result<()> {
        let _in_turn = self.tasks.passing_on.lock();
        let (rules, mut passed) = (parent.config(), Ok(()));
        for open in self.tasks_in_forks(&parent.identity.id) {
            passed = passed.and(open.workspace.follow_rules(&rules, origin));
        }
        passed
    }

    /// For a task that has just begun in a fork. The rules may have changed since that was made.
    pub(super) fn equip(&self, open: &OpenTask, origin: &Arc<Origin>) -> Result<()> {
        let Some(parent) = &open.parent else { return Ok(()) };
        let _in_turn = self.tasks.passing_on.lock();
        open.workspace.follow_rules(&parent.config(), origin)?;
        pass_on_approvals(parent, open, origin)
    }

    /// With those that its open tasks have in their forks, oldest first.
    pub(in crate::daemon) fn approvals(&self, workspace: &Workspace) -> Result<Vec<Approval>> {
        let _in_turn = self.tasks.passing_on.lock();
        let mut all = workspace.approvals()?;
        for open in self.tasks_in_forks(&workspace.identity.id) {
            all.extend(open.workspace.approvals()?);
        }
        all.sort_by_key(|approval| approval.ts);
        Ok(all)
    }

    pub(in crate::daemon) fn decide(
        &self,
        workspace: &Workspace,
        id: &str,
        status: ApprovalStatus,
        origin: &Arc<Origin>,
    ) -> Result<Approval> {
        let _in_turn = self.tasks.passing_on.lock();
        let tasks = self.tasks_in_forks(&workspace.identity.id);
        for open in &tasks {
            if open.workspace.approvals()?.iter().any(|approval| approval.id == id) {
                return open.workspace.decide(id, status, origin);
            }
        }
        let decided = workspace.decide(id, status, origin)?;
        tasks.iter().try_for_each(|open| pass_on_approvals(workspace, open, origin))?;
        Ok(decided)
    }

    /// What an ended task leaves pending or unused would otherwise go with its fork.
    pub(super) fn take_back_approvals(
        &self,
        open: &OpenTask,
        summary: &mut TaskSummary,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let _in_turn = self.tasks.passing_on.lock();
        open.workspace.borrow_approvals(Vec::new());
        let Some(home) = open.home() else { return Ok(()) };
        let moved = open.workspace.hand_approvals_to(home, |_| true, origin)?;
        summary
            .approvals
            .iter_mut()
            .for_each(|id| moved.get(id).into_iter().for_each(|new| id.clone_from(new)));
        summary.approvals_in = Some(home.identity.name.clone());
        let others = self.tasks_in_forks(&home.identity.id);
        others.iter().try_for_each(|other| pass_on_approvals(home, other, origin))
    }
}

/// A standing approval is lent to every task. One for a single edit goes to the first.
fn pass_on_approvals(parent: &Workspace, open: &OpenTask, origin: &Arc<Origin>) -> Result<()> {
    let mut standing = parent.approvals()?;
    standing.retain(|approval| approval.status == ApprovalStatus::Always);
    open.workspace.borrow_approvals(standing);
    let is_its = |it: &Approval| it.status == ApprovalStatus::Once && it.agent == open.task.agent;
    parent.hand_approvals_to(&open.workspace, is_its, origin).map(drop)
}
