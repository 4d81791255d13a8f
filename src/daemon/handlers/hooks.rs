//! Harnesses' hooks.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Advice, Hook, Target};
use crate::attribution::Lane;
use crate::audit::{Actor, Origin};
use crate::daemon::hooks::Reporter;
use crate::error::Result;
use crate::path::RawPath;
use crate::workspace::Workspace;

impl Serve for Hook {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_even_if_frozen(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Advice> {
        let (workspace, agent, lane) = match client.grant() {
            Some(grant) if grant.is_frozen => return Ok(Advice::default()),
            Some(grant) => (grant.workspace.clone(), grant.agent.clone(), grant.lane.clone()),
            None => match daemon.hooked(&self, client)? {
                Some((workspace, agent)) => (workspace, agent.clone(), Lane::Agent(agent)),
                None => return Ok(Advice::default()),
            },
        };
        let actor = Actor { agent, ..client.origin()?.actor.clone() };
        let origin = Arc::new(Origin { actor, ..Origin::default() });
        daemon.hook(self, &Reporter { workspace, lane, origin })
    }
}

impl Daemon {
    /// The workspace and the agent that a harness works as. In a root it works in no workspace.
    fn hooked(&self, call: &Hook, client: &mut Client) -> Result<Option<(Arc<Workspace>, String)>> {
        if call.target.workspace.is_some() {
            let workspace = self.workspace(&call.target)?;
            return self.agent_served(&workspace, client).map(|agent| Some((workspace, agent)));
        }
        let mut dirs =
            call.dirs.iter().flat_map(|dir| dir.as_path().ancestors()).map(RawPath::from);
        let found = dirs.find_map(|dir| {
            let id = self.mounts.workspace_at(&dir)?;
            let mount = self.mounts.of(&id).into_iter().find(|mount| mount.path == dir)?;
            mount.at.is_none().then_some((id, mount.agent))
        });
        let Some((id, agent)) = found else { return Ok(None) };
        Ok(Some((self.workspace(&Target { workspace: Some(id), cwd: None })?, agent)))
    }
}
