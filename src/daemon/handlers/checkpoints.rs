//! Resuming from a checkpoint.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Resume, Resumed};
use crate::error::Result;
use crate::workspace::{Resumer, Workspace};

impl Serve for Resume {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Resumed> {
        let workspace = daemon.workspace(&self.target)?;
        let by = daemon.resumer(&workspace, client)?;
        let resumed = workspace.resume(self.from.as_deref(), self.dry_run, &by)?;
        daemon.send_moved(&workspace, &resumed.rollback, client).map(|()| resumed)
    }
}

impl Daemon {
    pub(super) fn resumer(&self, workspace: &Workspace, client: &mut Client) -> Result<Resumer> {
        let (origin, agent) = (client.origin()?, self.agent_served(workspace, client)?);
        Ok(Resumer { origin, agent, is_confined: client.grant().is_some() })
    }
}
