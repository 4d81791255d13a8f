//! Making, listing and describing workspaces.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Create, Created, List, Status, Summary, WorkspaceStatus};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::catalog::{self, Listed};
use crate::workspace::describe_snapshot;

impl Serve for Create {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Vec<Created>> {
        let database = daemon.workspaces.store.database();
        for config in &self.workspaces {
            database.read(|db| catalog::check_name_is_free(db, &config.name))?;
            if let Some(root) = config.root.as_ref().filter(|root| !root.as_path().is_absolute()) {
                let cause = format!("the root {root} is not absolute");
                return Err(Error::new(Reason::MissingRoot, cause));
            }
        }
        let origin = client.origin()?;
        let mut progress = |progress| client.progress(&progress);
        self.workspaces
            .iter()
            .map(|config| daemon.workspaces.create(config, &origin, &mut progress))
            .collect()
    }
}

impl Serve for List {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Vec<Summary>> {
        Ok(daemon.workspaces.list()?.into_iter().map(|listed| daemon.summary(listed)).collect())
    }
}

impl Serve for Status {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_even_if_frozen(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<WorkspaceStatus> {
        let (store, listed) = (&daemon.workspaces.store, daemon.find(&self.target)?);
        let workspace = daemon.workspaces.get(listed.tree)?;
        let head_seq = workspace.seal()?;
        store.checkpoint()?;
        let snapshots = workspace.snapshots();
        let audit_db = RawPath::from(&store.home().audit_db(&listed.identity.id));
        let mut summary = Summary { head_seq, ..daemon.summary(listed) };
        client.grant().inspect(|grant| summary.mounts.retain(|mount| mount.agent == grant.agent));
        Ok(WorkspaceStatus {
            audit_db,
            summary,
            daemon_pid: std::process::id(),
            store: store.home().dir().into(),
            snapshots: snapshots.len() as u64,
            last_snapshot: snapshots.last().map(describe_snapshot),
        })
    }
}

impl Daemon {
    fn summary(&self, listed: Listed) -> Summary {
        Summary {
            head_seq: self.workspaces.head(&listed),
            created: Timestamp::from_microsecond(listed.created_micros).unwrap_or_default(),
            mounts: self.mounts.of(&listed.identity.id),
            name: listed.identity.name,
            id: listed.identity.id,
            root: listed.config.root,
        }
    }
}
