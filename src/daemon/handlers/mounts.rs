//! Mounting and unmounting.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Browse, Browsed, Mount, MountInfo, Unmount, Unmounted};
use crate::daemon::persistent::lasting;
use crate::error::Result;

impl Serve for Mount {
    fn serve(mut self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<MountInfo> {
        let (workspace, asked) = (daemon.workspace(&self.target)?, self.clone());
        daemon.follow_task(&mut self)?;
        daemon.mask_pinned(&*daemon.workspace(&self.target)?, &self.env);
        let is_for_task = self.is_for_task;
        let mount = daemon.mount(self, client.origin()?)?;
        // A task does not outlast the daemon, so what comes back is not its fork.
        if is_for_task && mount.persist {
            let asked = Mount { agent: Some(mount.agent.clone()), ..asked };
            daemon.mounts.persistent.set(&mount.path, Some(lasting(asked, &workspace, None)?))?;
        }
        Ok(mount)
    }
}

impl Serve for Browse {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Browsed> {
        daemon.browse(self, client.origin()?)
    }
}

impl Serve for Unmount {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Unmounted> {
        daemon.mounts.remove(self, client.origin()?)
    }
}
