//! The rules in force.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Explain, Explanation};
use crate::error::Result;

impl Serve for Explain {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Explanation> {
        let workspace = daemon.workspace(&self.target)?;
        workspace.explain(&daemon.place(&workspace, &self.target).resolve(&self.path)?)
    }
}
