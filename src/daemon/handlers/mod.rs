//! What the daemon does for each call.

mod agent_log;
mod checkpoints;
mod contract;
mod exchange;
mod history;
mod hooks;
mod lifecycle;
mod mounts;
mod programs;
mod reading;
mod record;
mod tasks;
mod transfer;
mod upkeep;
mod views;
mod workspaces;

use std::sync::Arc;

pub use self::record::record_at_rest;

use super::Daemon;
use super::agent::{Grant, refusal};
use super::connection::Client;
use crate::api::{Call, Environment, MountInfo, Place, Request, Target, dispatch};
use crate::audit::{Payload, mask};
use crate::error::{Reason, Result};
use crate::path::RawPath;
use crate::store::catalog::Listed;
use crate::workspace::{self, Workspace};

trait Serve: Call {
    /// Opens the call to agent sockets. It must [`confine`](Grant::confine) the call's target,
    /// and `serve` must then keep to [`Client::view`].
    fn admit(&mut self, _grant: &Grant) -> Result<()> {
        Err(refusal("an agent socket does not serve this command"))
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Self::Reply>;
}

impl Daemon {
    /// Fails only if the client cannot be answered.
    pub(super) fn handle(self: &Arc<Self>, request: Request, client: &mut Client) -> Result<()> {
        dispatch!(request, call => self.answer(*call, client))
    }

    fn answer<C: Serve>(self: &Arc<Self>, mut call: C, client: &mut Client) -> Result<()> {
        let grant = client.grant();
        let admitted = grant.iter().try_for_each(|grant| call.admit(grant));
        let result = admitted.and_then(|()| call.serve(self, client));
        if let (Some(grant), Err(error)) = (grant, &result)
            && error.reason() == Reason::NotAllowed
        {
            let name = std::any::type_name::<C>().rsplit("::").next().unwrap_or_default();
            let payload = Payload::default().with("call", name).with("rule", "agent socket");
            let why = error.cause().chars().take(256).collect::<String>();
            let payload = payload.with("reason", mask(&why).into_owned());
            grant.workspace.record_refusal(payload, &client.origin()?)?;
        }
        client.reply(result)
    }

    fn agent_at(&self, workspace: &Workspace, target: &Target) -> Option<String> {
        self.mount_at(workspace, target).map(|mount| mount.agent)
    }

    /// The mount that holds the caller's directory.
    pub(super) fn mount_at(&self, workspace: &Workspace, target: &Target) -> Option<MountInfo> {
        let (cwd, mounts) = (target.cwd.as_ref()?, self.mounts.of(&workspace.identity.id));
        mounts.into_iter().find(|mount| cwd.is_within(&mount.path))
    }

    fn find(&self, target: &Target) -> Result<Listed> {
        let database = self.workspaces.store.database();
        database.read(|db| workspace::find(db, target, |dir| self.mounts.workspace_at(dir)))
    }

    pub(super) fn workspace(&self, target: &Target) -> Result<Arc<Workspace>> {
        let workspace = self.workspaces.get(self.find(target)?.tree)?;
        workspace
            .secrets_masked
            .call_once(|| self.mask_secrets(&workspace.config(), &Environment::current()));
        Ok(workspace)
    }

    fn place(&self, workspace: &Workspace, target: &Target) -> Place {
        let mounts = self.mounts.of(&workspace.identity.id).into_iter().map(|mount| mount.path);
        let mounts = mounts.chain([crate::sandbox::ROOTLESS_TOP.into()]);
        Place {
            tops: mounts.chain(workspace.config().root.clone()).collect(),
            cwd: target.cwd.clone(),
        }
    }

    fn resolve(
        &self,
        workspace: &Workspace,
        target: &Target,
        typed: &[RawPath],
    ) -> Result<Vec<RawPath>> {
        let place = self.place(workspace, target);
        typed.iter().map(|path| place.resolve(path)).collect()
    }
}
