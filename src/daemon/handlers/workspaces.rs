//! Making, listing and describing workspaces.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Create, Created, Describe, List, Phase, Space, Status, Summary, WorkspaceStatus};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::catalog::{self, Listed};
use crate::workspace::describe_snapshot;

impl Serve for Create {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Vec<Created>> {
        let database = daemon.workspaces.store.database();
        for config in &self.workspaces {
            daemon.mask_secrets(config, &self.env);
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
        let last = if self.all { Phase::Destroyed } else { Phase::Active };
        let listed = daemon.workspaces.store.database().read(|db| catalog::up_to(db, last))?;
        Ok(listed.into_iter().map(|listed| daemon.summary(listed)).collect())
    }
}

impl Serve for Describe {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Summary> {
        Ok(daemon.summary(daemon.find(&self.target)?))
    }
}

impl Serve for Status {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        // The sizes would count hidden files.
        self.measure_up_to = 0;
        grant.confine_even_if_frozen(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<WorkspaceStatus> {
        let (store, listed) = (&daemon.workspaces.store, daemon.find(&self.target)?);
        let workspace = daemon.workspaces.get_if_it_has_files(listed.tree)?;
        let head_seq = workspace.as_ref().map_or(Ok(listed.tip.head.seq), |found| found.seal())?;
        store.checkpoint()?;
        let snapshots = workspace.as_ref().map(|found| found.snapshots()).unwrap_or_default();
        // A damaged index is for `fsck` to report.
        let contents =
            workspace.as_ref().and_then(|found| found.contents_space(self.measure_up_to).ok()?);
        let record = store.record_space(&listed.identity.id);
        // Like the space, it is left out where the store is damaged.
        let mut contract =
            workspace.as_ref().and_then(|found| daemon.contract_status(found).ok()?);
        let expires = workspace.map_or(Ok(None), |found| daemon.workspaces.archive_ends(&found))?;
        let (in_memory, audit_db) =
            (listed.config.in_memory, store.home().audit_db(&listed.identity.id));
        let mut summary = Summary { head_seq, ..daemon.summary(listed) };
        for open in daemon.tasks_in_forks(&summary.id) {
            summary.mounts.extend(daemon.mounts.of(&open.workspace.identity.id));
        }
        client.grant().inspect(|grant| summary.mounts.retain(|mount| mount.agent == grant.agent));
        if let Some(grant) = client.grant() {
            let view = grant.view()?;
            contract =
                contract.filter(|_| !grant.is_frozen).map(|verdict| verdict.seen_through(&view));
        }
        Ok(WorkspaceStatus {
            expires: expires.and_then(|end| Timestamp::from_microsecond(end).ok()),
            in_memory,
            contract,
            space: Space { contents, record, store: store.store_space()? },
            audit_db: RawPath::from(&audit_db),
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
        let (head_seq, micros) = self.workspaces.head(&listed);
        Summary {
            head_seq,
            created: Timestamp::from_microsecond(listed.created_micros).unwrap_or_default(),
            updated: Timestamp::from_microsecond(micros).unwrap_or_default(),
            state: listed.phase,
            mounts: self.mounts.of(&listed.identity.id),
            name: listed.identity.name,
            id: listed.identity.id,
            root: listed.config.root,
        }
    }
}
