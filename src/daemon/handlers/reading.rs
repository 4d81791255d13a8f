//! Reading a workspace's states.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Diff, DiffSummary, Export, ExportSummary, FileDiff, Show, Shown};
use crate::error::Result;
use crate::inspect::{self, DiffOptions, Sink};
use crate::view::Patterns;

impl Serve for Diff {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<DiffSummary> {
        let workspace = daemon.workspace(&self.target)?;
        let from = self.from.as_deref().unwrap_or("base");
        let (is_unapplied, from) = (from == "base", workspace.at(Some(from))?);
        let to = workspace.at(self.to.as_deref())?;
        let paths = &daemon.resolve(&workspace, &self.target, &self.paths)?;
        let Diff { ignored, stat, patch, no_renames, page, .. } = self;
        let config = workspace.config();
        let (root, view) = (config.root.as_ref(), client.view()?);
        let (view, scratch) = (view.as_deref(), &workspace.scratch());
        let own_files = &config.own_files();
        let exclude = &Patterns::excluding(if is_unapplied { &config.exclude } else { &[] })?;
        let options = DiffOptions {
            exclude,
            paths,
            root,
            own_files,
            view,
            ignored,
            stat,
            patch,
            no_renames,
            page,
            scratch,
        };
        inspect::diff(&from, &to, &options, &mut Recorded { client, at: patch.then_some(to.seq) })
    }
}

/// Puts on the record each file whose contents an agent is sent.
struct Recorded<'a, 'b> {
    client: &'a mut Client<'b>,
    at: Option<u64>,
}

impl Sink<FileDiff> for Recorded<'_, '_> {
    fn item(&mut self, file: &FileDiff) -> Result<()> {
        if let Some((grant, at)) = self.client.grant().zip(self.at) {
            grant.workspace.record_reading(&file.path, at, &self.client.origin()?)?;
        }
        self.client.item(file)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Sink::<FileDiff>::bytes(self.client, bytes)
    }
}

impl Serve for Show {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_to_history(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Shown> {
        let workspace = daemon.workspace(&self.target)?;
        let mut place = daemon.place(&workspace, &self.target);
        if !matches!(self.path.components().next(), Some(b"." | b"..")) {
            place.cwd = None;
        }
        let (state, path) = (workspace.at(Some(&self.at))?, place.resolve(&self.path)?);
        let view = client.view()?;
        if let Some(view) = &view {
            workspace.record_showing(view, &state, &path, &client.origin()?)?;
        }
        inspect::show(&state, path, view.as_deref(), client)
    }
}

impl Serve for Export {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<ExportSummary> {
        inspect::export(&daemon.workspace(&self.target)?.at(self.at.as_deref())?, client)
    }
}
