//! Reading a workspace's states.

use std::sync::Arc;

use super::{Client, Daemon, Serve};
use crate::api::{Diff, DiffSummary, Export, ExportSummary, Show, Shown};
use crate::error::Result;
use crate::inspect::{self, DiffOptions};

impl Serve for Diff {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<DiffSummary> {
        let workspace = daemon.workspace(&self.target)?;
        let from = workspace.at(Some(self.from.as_deref().unwrap_or("base")))?;
        let to = workspace.at(self.to.as_deref())?;
        let paths = &daemon.resolve(&workspace, &self.target, &self.paths)?;
        let Diff { ignored, stat, patch, no_renames, .. } = self;
        let (config, scratch) = (workspace.config(), &daemon.workspaces.store.home().scratch());
        let options = DiffOptions {
            paths,
            root: config.root.as_ref(),
            ignored,
            stat,
            patch,
            no_renames,
            scratch,
        };
        inspect::diff(&from, &to, &options, client)
    }
}

impl Serve for Show {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Shown> {
        let workspace = daemon.workspace(&self.target)?;
        let mut place = daemon.place(&workspace, &self.target);
        if !matches!(self.path.components().next(), Some(b"." | b"..")) {
            place.cwd = None;
        }
        inspect::show(&workspace.at(Some(&self.at))?, place.resolve(&self.path)?, client)
    }
}

impl Serve for Export {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<ExportSummary> {
        inspect::export(&daemon.workspace(&self.target)?.at(self.at.as_deref())?, client)
    }
}
