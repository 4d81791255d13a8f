//! What the daemon does for each call.

mod exchange;
mod history;
mod mounts;
mod reading;
mod record;
mod upkeep;
mod views;
mod workspaces;

use std::sync::Arc;

pub use self::record::record_at_rest;

use super::Daemon;
use super::connection::Client;
use crate::api::{Call, Place, Request, Target, dispatch};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::catalog::Listed;
use crate::workspace::{self, Workspace};

trait Serve: Call {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Self::Reply>;
}

impl Daemon {
    /// Fails only if the client cannot be answered.
    pub(super) fn handle(self: &Arc<Self>, request: Request, client: &mut Client) -> Result<()> {
        dispatch!(request, call => self.answer(*call, client))
    }

    fn answer(self: &Arc<Self>, call: impl Serve, client: &mut Client) -> Result<()> {
        let result = call.serve(self, client);
        client.reply(result)
    }

    fn find(&self, target: &Target) -> Result<Listed> {
        let database = self.workspaces.store.database();
        database.read(|db| workspace::find(db, target, |dir| self.mounts.workspace_at(dir)))
    }

    pub(super) fn workspace(&self, target: &Target) -> Result<Arc<Workspace>> {
        self.workspaces.get(self.find(target)?.tree)
    }

    fn place(&self, workspace: &Workspace, target: &Target) -> Place {
        let mounts = self.mounts.of(&workspace.identity.id).into_iter().map(|mount| mount.path);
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
