//! What the daemon reads from the host for a contract: its file, and the secrets that it pins.

use std::sync::Arc;

use crate::api::Environment;
use crate::audit::Origin;
use crate::config::{self, WorkspaceConfig};
use crate::contract::{Plain, Secrets};
use crate::daemon::Daemon;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::catalog;
use crate::workspace::Workspace;

impl Daemon {
    /// The configuration as its file has it, if that has changed. A file in one of the daemon's
    /// mounts is an agent's, and is not read.
    pub(in crate::daemon) fn reread(
        &self,
        workspace: &Workspace,
    ) -> Result<Option<WorkspaceConfig>> {
        let stored = workspace.config().or_own_file();
        let mut dirs = stored.source.iter().flat_map(|source| source.file.as_path().ancestors());
        if dirs.any(|dir| self.mounts.workspace_at(&RawPath::from(dir)).is_some()) {
            return Ok(None);
        }
        config::reread(&stored, &|name| catalog::config_of(self.workspaces.store.home(), name))
    }

    /// Takes the contract from a file that has changed, and the `exclude` that keeps its secrets
    /// out of the store. The rest of it waits for the next task.
    pub(in crate::daemon) fn reread_contract(
        &self,
        workspace: &Workspace,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let Some(new) = self.reread(workspace)? else { return Ok(()) };
        workspace.reconfigure(origin, |config| take_contract(config, new)).map(drop)
    }

    /// The configuration that [`reread_contract`](Self::reread_contract) would leave.
    pub(in crate::daemon) fn with_contract_reread(
        &self,
        workspace: &Workspace,
    ) -> Result<WorkspaceConfig> {
        let mut config = WorkspaceConfig::clone(&workspace.config());
        if let Some(new) = self.reread(workspace)? {
            take_contract(&mut config, new);
        }
        Ok(config)
    }

    /// Has the values that a contract pins masked in all that is recorded from now on.
    pub(in crate::daemon) fn mask_secrets(&self, config: &WorkspaceConfig, env: &Environment) {
        let host = &mut Plain::host(Some(self.mounts.source().to_owned()));
        Secrets::read(&config.contract, config.root.as_ref(), env, host);
    }

    /// Call this before the caller is described, since its own command line may hold a secret, even
    /// one that only a changed file pins.
    pub(in crate::daemon) fn mask_pinned(&self, workspace: &Workspace, env: &Environment) {
        let (stored, changed) = (workspace.config(), self.reread(workspace).ok().flatten());
        changed.iter().chain([&*stored]).for_each(|config| self.mask_secrets(config, env));
    }
}

fn take_contract(config: &mut WorkspaceConfig, new: WorkspaceConfig) {
    if config.contract != new.contract {
        config.exclude = new.exclude;
    }
    (config.contract, config.version) = (new.contract, new.version);
}
