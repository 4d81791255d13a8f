//! The rules in force, and approvals.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{
    Approval, ApprovalStatus, Approvals, Approve, Deny, Explain, Explanation, SetView, ShowView,
    ViewChanged, ViewReport,
};
use crate::config::Class;
use crate::error::Result;

impl Serve for Explain {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Explanation> {
        let workspace = daemon.workspace(&self.target)?;
        let path = daemon.place(&workspace, &self.target).resolve(&self.path)?;
        let agent = self.agent.or_else(|| daemon.agent_at(&workspace, &self.target));
        let mut answer = workspace.explain(&path, agent.as_deref())?;
        if client.grant().is_some() && answer.class == Class::Hidden {
            (answer.exists, answer.via) = (false, None);
        }
        Ok(answer)
    }
}

impl Serve for ShowView {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<ViewReport> {
        daemon.workspace(&self.target)?.describe_views(self.agent.as_deref())
    }
}

impl Serve for SetView {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<ViewChanged> {
        daemon.set_views(&*daemon.workspace(&self.target)?, self.config, &client.origin()?)
    }
}

impl Serve for Approvals {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Vec<Approval>> {
        let mut approvals = daemon.approvals(&*daemon.workspace(&self.target)?)?;
        approvals.retain(|approval| self.all || approval.status == ApprovalStatus::Pending);
        if let Some(grant) = client.grant() {
            approvals.retain(|approval| approval.agent == grant.agent);
        }
        Ok(approvals)
    }
}

impl Serve for Approve {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Approval> {
        let status = if self.always { ApprovalStatus::Always } else { ApprovalStatus::Once };
        daemon.decide(&*daemon.workspace(&self.target)?, &self.id, status, &client.origin()?)
    }
}

impl Serve for Deny {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Approval> {
        let workspace = daemon.workspace(&self.target)?;
        daemon.decide(&workspace, &self.id, ApprovalStatus::Denied, &client.origin()?)
    }
}
