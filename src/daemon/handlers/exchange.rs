//! Forks, and the calls that run the three-way merge.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Fork, Forked};
use crate::error::Result;

impl Serve for Fork {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Forked> {
        let (parent, origin) = (daemon.workspace(&self.target)?, client.origin()?);
        Ok(daemon.workspaces.fork(&parent, &self.name, self.at.as_deref(), &origin)?.1)
    }
}
