//! The rules in force, and approvals.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{
    Approval, ApprovalStatus, Approvals, Approve, Deny, Explain, Explanation, SetView, ShowView,
    Target, ViewChanged, ViewReport,
};
use crate::error::Result;
use crate::workspace::Workspace;

impl Serve for Explain {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Explanation> {
        let workspace = daemon.workspace(&self.target)?;
        let path = daemon.place(&workspace, &self.target).resolve(&self.path)?;
        let agent = self.agent.or_else(|| agent_at(daemon, &workspace, &self.target));
        workspace.explain(&path, agent.as_deref())
    }
}

impl Serve for ShowView {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<ViewReport> {
        daemon.workspace(&self.target)?.describe_views(self.agent.as_deref())
    }
}

impl Serve for SetView {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<ViewChanged> {
        daemon.workspace(&self.target)?.set_views(self.config, &client.origin()?)
    }
}

impl Serve for Approvals {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Vec<Approval>> {
        let mut approvals = daemon.workspace(&self.target)?.approvals()?;
        approvals.retain(|approval| self.all || approval.status == ApprovalStatus::Pending);
        Ok(approvals)
    }
}

impl Serve for Approve {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Approval> {
        let status = if self.always { ApprovalStatus::Always } else { ApprovalStatus::Once };
        daemon.workspace(&self.target)?.decide(&self.id, status, &client.origin()?)
    }
}

impl Serve for Deny {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Approval> {
        daemon.workspace(&self.target)?.decide(&self.id, ApprovalStatus::Denied, &client.origin()?)
    }
}

/// The agent whose mount holds the caller's directory.
fn agent_at(daemon: &Daemon, workspace: &Workspace, target: &Target) -> Option<String> {
    let (cwd, mounts) = (target.cwd.as_ref()?, daemon.mounts.of(&workspace.identity.id));
    mounts.into_iter().find(|mount| cwd.is_within(&mount.path)).map(|mount| mount.agent)
}
