//! The rules in force.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Explain, Explanation, Target};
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

/// The agent whose mount holds the caller's directory.
fn agent_at(daemon: &Daemon, workspace: &Workspace, target: &Target) -> Option<String> {
    let (cwd, mounts) = (target.cwd.as_ref()?, daemon.mounts.of(&workspace.identity.id));
    mounts.into_iter().find(|mount| cwd.is_within(&mount.path)).map(|mount| mount.agent)
}
