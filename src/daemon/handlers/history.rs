//! Snapshots and rollback.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Pin, Rollback, RolledBack, Snapshot, SnapshotInfo, Snapshots};
use crate::error::{Error, Reason, Result};
use crate::inspect::Sink;
use crate::workspace::{RollbackOptions, Workspace, describe_snapshot};

impl Serve for Snapshot {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        if self.pin {
            return Err(super::refusal("only the owner may pin a snapshot"));
        }
        grant.confine(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<SnapshotInfo> {
        let workspace = daemon.workspace(&self.target)?;
        let Some(state) = self.state_base64 else {
            return Ok(describe_snapshot(&workspace.snapshot(
                self.label,
                self.pin,
                &client.origin()?,
            )?));
        };
        let state = BASE64_STANDARD
            .decode(state)
            .map_err(|_| Error::new(Reason::BadUsage, "the state is not base 64"))?;
        let by = daemon.resumer(&workspace, client)?;
        Ok(describe_snapshot(&workspace.checkpoint(self.label, self.pin, &state, &by)?))
    }
}

impl Serve for Snapshots {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<()> {
        let snapshots = daemon.workspace(&self.target)?.explain_snapshots()?;
        snapshots.iter().try_for_each(|snapshot| client.item(snapshot))
    }
}

impl Serve for Pin {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<SnapshotInfo> {
        let workspace = daemon.workspace(&self.target)?;
        Ok(describe_snapshot(&workspace.pin(&self.reference, self.pinned, &client.origin()?)?))
    }
}

impl Serve for Rollback {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<RolledBack> {
        let workspace = daemon.workspace(&self.target)?;
        let paths = daemon.resolve(&workspace, &self.target, &self.paths)?;
        let agent = client.grant().map(|grant| grant.agent.clone());
        let options = RollbackOptions { paths, dry_run: self.dry_run, touch: self.touch, agent };
        let report = workspace.rollback(&self.to, &options, &client.origin()?)?;
        daemon.send_moved(&workspace, &report, client).map(|()| report)
    }
}

impl Daemon {
    pub(super) fn send_moved(
        &self,
        workspace: &Workspace,
        report: &RolledBack,
        client: &mut Client,
    ) -> Result<()> {
        let mounts = self.mounts.of(&workspace.identity.id);
        for mount in mounts.iter().filter(|mount| mount.at.is_none()) {
            report.moved.iter().try_for_each(|dir| client.item(&mount.path.join(dir)))?;
        }
        Ok(())
    }
}
