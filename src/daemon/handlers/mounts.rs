//! Mounting and unmounting.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Browse, Browsed, Mount, MountInfo, Unmount, Unmounted};
use crate::error::Result;

impl Serve for Mount {
    fn serve(mut self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<MountInfo> {
        daemon.follow_task(&mut self)?;
        daemon.mask_pinned(&*daemon.workspace(&self.target)?, &self.env);
        daemon.mount(self, client.origin()?)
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
