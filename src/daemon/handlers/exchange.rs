//! Forks, and the calls that run the three-way merge.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Apply, Fork, Forked, Merge, Merged, Redo, Sync, Target, Unapply, Undo};
use crate::error::Result;
use crate::workspace::{ApplyOptions, MergeOptions, Undoing};

impl Serve for Fork {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Forked> {
        let (parent, origin) = (daemon.workspace(&self.target)?, client.origin()?);
        Ok(daemon.workspaces.fork(&parent, &self.name, self.at.as_deref(), &origin)?.1)
    }
}

impl Serve for Sync {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        let (workspace, origin) = (daemon.workspace(&self.target)?, client.origin()?);
        // A running task keeps its contract, so that is the one to hold the sync to.
        let config = if !daemon.tasks.of(&workspace.identity.id).is_empty() {
            workspace.config()
        } else if self.dry_run {
            daemon.with_contract_reread(&workspace)?.into()
        } else {
            daemon.reread_contract(&workspace, &origin)?;
            workspace.config()
        };
        workspace.sync_unless_red(&config, options, &origin)
    }
}

impl Serve for Apply {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        let workspace = daemon.workspace(&self.target)?;
        let paths = daemon.resolve(&workspace, &self.target, &self.paths)?;
        let Apply { declined, ignored, at, .. } = self;
        let options = ApplyOptions { paths, declined, ignored, at, merge: options };
        workspace.apply(&options, &client.origin()?)
    }
}

impl Serve for Unapply {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        daemon.workspace(&self.target)?.unapply(options, &client.origin()?)
    }
}

impl Serve for Undo {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)?;
        grant.confine_agent(&mut self.agent.clone())
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        let what = self.step.map(Undoing::Step).or(self.agent.map(Undoing::Agent));
        let what = what.unwrap_or(Undoing::LastStep(client.grant().map(|it| it.agent.clone())));
        let view = client.view()?;
        daemon.workspace(&self.target)?.undo(&what, view.as_deref(), options, &client.origin()?)
    }
}

impl Serve for Redo {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        daemon.workspace(&self.target)?.undo(&Undoing::LastUndo, None, options, &client.origin()?)
    }
}

impl Serve for Merge {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Merged> {
        let options = MergeOptions { prefer: self.prefer, dry_run: self.dry_run };
        let fork = daemon.workspace(&Target { workspace: Some(self.fork), cwd: None })?;
        daemon.workspaces.merge(&daemon.workspace(&self.target)?, &fork, options, &client.origin()?)
    }
}
