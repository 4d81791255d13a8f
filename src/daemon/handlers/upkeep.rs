//! Checking and collecting the store, and stopping its daemon.

use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Client, Daemon, Serve};
use crate::api::{Fsck, FsckReport, Gc, GcReport, Stop};
use crate::daemon::Role;
use crate::error::{Error, Reason, Result};
use crate::store::Collected;

impl Serve for Fsck {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<FsckReport> {
        let one = self.target.map(|target| daemon.find(&target).map(|listed| vec![listed]));
        daemon.workspaces.check(&one.unwrap_or_else(|| daemon.workspaces.list())?, self.full)
    }
}

impl Serve for Gc {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<GcReport> {
        let Collected { versions, chunks, bytes, .. } = daemon.workspaces.collect(self.dry_run)?;
        Ok(GcReport { dry_run: self.dry_run, versions, chunks, bytes })
    }
}

impl Serve for Stop {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<()> {
        if self.for_service && daemon.role == Role::Service {
            let cause = format!("process {} serves this store already", std::process::id());
            return Err(Error::new(Reason::MountBusy, cause).hint("stop it first"));
        }
        daemon.mounts.refuse_more(self.for_service)?;
        // The daemon lets its clients' calls finish, so the reply still goes out.
        Ok(kill(Pid::this(), Signal::SIGTERM)?)
    }
}
