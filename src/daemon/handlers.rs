//! What the daemon does for each call.

use std::sync::Arc;

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Daemon;
use super::connection::Client;
use crate::api::*;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::inspect::{self, DiffOptions, Sink};
use crate::path::RawPath;
use crate::store::catalog::{self, Listed};
use crate::store::{self, Collected};
use crate::workspace::{self, RollbackOptions, Workspace, describe_snapshot};

/// Where a workspace's record is, in a store that no daemon is using.
pub fn record_at_rest(home: &Home, target: &Target) -> Result<RecordInfo> {
    let listed = workspace::find(&store::open_for_reading(&home.database())?, target, |_| None)?;
    let place = Place { tops: Vec::from_iter(listed.config.root.clone()), cwd: target.cwd.clone() };
    Ok(record_info(home, listed, place))
}

fn record_info(home: &Home, listed: Listed, place: Place) -> RecordInfo {
    let audit_db = RawPath::from(&home.audit_db(&listed.identity.id));
    RecordInfo { identity: listed.identity, audit_db, head: listed.tip.head, place }
}

impl Daemon {
    /// Fails only if the client cannot be answered.
    pub(super) fn handle(self: &Arc<Self>, request: Request, client: &mut Client) -> Result<()> {
        fn answer<C: Call>(
            call: C,
            client: &mut Client,
            handler: impl FnOnce(C, &mut Client) -> Result<C::Reply>,
        ) -> Result<()> {
            let result = handler(call, client);
            client.reply(result)
        }
        match request {
            Request::Create(call) => {
                answer(*call, client, |call, client| self.create(call, client))
            }
            Request::List(call) => answer(*call, client, |_, _| self.list()),
            Request::Status(call) => answer(*call, client, |call, _| self.status(&call.target)),
            Request::Mount(call) => {
                answer(*call, client, |call, client| self.mount(call, client.origin()?))
            }
            Request::Unmount(call) => {
                answer(*call, client, |call, client| self.mounts.remove(call, client.origin()?))
            }
            Request::Snapshot(call) => answer(*call, client, |call, client| {
                let workspace = self.workspace(&call.target)?;
                Ok(describe_snapshot(&workspace.snapshot(
                    call.label,
                    call.pin,
                    &client.origin()?,
                )?))
            }),
            Request::Snapshots(call) => answer(*call, client, |call, client| {
                let snapshots = self.workspace(&call.target)?.snapshots();
                snapshots.iter().try_for_each(|snapshot| client.item(&describe_snapshot(snapshot)))
            }),
            Request::Pin(call) => answer(*call, client, |call, client| {
                let workspace = self.workspace(&call.target)?;
                Ok(describe_snapshot(&workspace.pin(
                    &call.reference,
                    call.pinned,
                    &client.origin()?,
                )?))
            }),
            Request::Rollback(call) => {
                answer(*call, client, |call, client| self.rollback(call, client))
            }
            Request::Diff(call) => answer(*call, client, |call, client| self.diff(call, client)),
            Request::Show(call) => answer(*call, client, |call, client| self.show(call, client)),
            Request::Export(call) => answer(*call, client, |call, client| {
                inspect::export(&self.workspace(&call.target)?.at(call.at.as_deref())?, client)
            }),
            Request::Explain(call) => answer(*call, client, |call, _| {
                let workspace = self.workspace(&call.target)?;
                workspace.explain(&self.place(&workspace, &call.target).resolve(&call.path)?)
            }),
            Request::Record(call) => answer(*call, client, |call, _| self.record(&call)),
            Request::Fsck(call) => answer(*call, client, |call, _| {
                let one = call.target.map(|target| self.find(&target).map(|listed| vec![listed]));
                self.workspaces.check(&one.unwrap_or_else(|| self.workspaces.list())?, call.full)
            }),
            Request::Gc(call) => answer(*call, client, |Gc { dry_run }, _| {
                let Collected { versions, chunks, bytes, .. } = self.workspaces.collect(dry_run)?;
                Ok(GcReport { dry_run, versions, chunks, bytes })
            }),
            Request::Stop(_) => {
                let allowed = self.mounts.refuse_more();
                let replied = client.reply(allowed.clone());
                allowed.map_or(Ok(()), |()| kill(Pid::this(), Signal::SIGTERM))?;
                replied
            }
        }
    }

    fn find(&self, target: &Target) -> Result<Listed> {
        let database = self.workspaces.store.database();
        database.read(|db| workspace::find(db, target, |dir| self.mounts.workspace_at(dir)))
    }

    pub(super) fn workspace(&self, target: &Target) -> Result<Arc<Workspace>> {
        self.workspaces.get(self.find(target)?.tree)
    }

    fn place(&self, workspace: &Workspace, target: &Target) -> Place {
        let mounts = self.mounts.of(&workspace.identity.id).into_iter().map(|mount| mount.path);
        Place {
            tops: mounts.chain(workspace.config.root.clone()).collect(),
            cwd: target.cwd.clone(),
        }
    }

    fn resolve(
        &self,
        workspace: &Workspace,
        target: &Target,
        typed: &[RawPath],
    ) -> Result<Vec<RawPath>> {
        let place = self.place(workspace, target);
        typed.iter().map(|path| place.resolve(path)).collect()
    }

    fn create(&self, call: Create, client: &mut Client) -> Result<Vec<Created>> {
        let database = self.workspaces.store.database();
        for config in &call.workspaces {
            database.read(|db| catalog::check_name_is_free(db, &config.name))?;
            if let Some(root) = config.root.as_ref().filter(|root| !root.as_path().is_absolute()) {
                return Err(Error::new(
                    Reason::MissingRoot,
                    format!("the root {root} is not absolute"),
                ));
            }
        }
        let origin = client.origin()?;
        let mut progress = |progress| client.progress(&progress);
        call.workspaces
            .iter()
            .map(|config| self.workspaces.create(config, &origin, &mut progress))
            .collect()
    }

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

    fn list(&self) -> Result<Vec<Summary>> {
        Ok(self.workspaces.list()?.into_iter().map(|listed| self.summary(listed)).collect())
    }

    fn status(&self, target: &Target) -> Result<WorkspaceStatus> {
        let (store, listed) = (&self.workspaces.store, self.find(target)?);
        let workspace = self.workspaces.get(listed.tree)?;
        let head_seq = workspace.seal()?;
        store.checkpoint()?;
        let snapshots = workspace.snapshots();
        Ok(WorkspaceStatus {
            audit_db: RawPath::from(&store.home().audit_db(&listed.identity.id)),
            summary: Summary { head_seq, ..self.summary(listed) },
            daemon_pid: std::process::id(),
            store: store.home().dir().into(),
            snapshots: snapshots.len() as u64,
            last_snapshot: snapshots.last().map(describe_snapshot),
        })
    }

    fn record(&self, call: &Record) -> Result<RecordInfo> {
        let (store, workspace) = (&self.workspaces.store, self.workspace(&call.target)?);
        if call.seal {
            workspace.settle()?;
        }
        store.checkpoint()?;
        let by_id = Target { workspace: Some(workspace.identity.id.clone()), cwd: None };
        let listed = self.find(&by_id)?;
        self.workspaces.check_record(&listed)?;
        Ok(record_info(store.home(), listed, self.place(&workspace, &call.target)))
    }

    fn rollback(&self, call: Rollback, client: &mut Client) -> Result<RolledBack> {
        let workspace = self.workspace(&call.target)?;
        let paths = self.resolve(&workspace, &call.target, &call.paths)?;
        let options = RollbackOptions { paths, dry_run: call.dry_run, touch: call.touch };
        let report = workspace.rollback(&call.to, &options, &client.origin()?)?;
        for mount in
            self.mounts.of(&workspace.identity.id).iter().filter(|mount| mount.at.is_none())
        {
            report.moved.iter().try_for_each(|dir| client.item(&mount.path.join(dir)))?;
        }
        Ok(report)
    }

    fn diff(&self, call: Diff, client: &mut Client) -> Result<DiffSummary> {
        let workspace = self.workspace(&call.target)?;
        let from = workspace.at(Some(call.from.as_deref().unwrap_or("base")))?;
        let to = workspace.at(call.to.as_deref())?;
        let paths = &self.resolve(&workspace, &call.target, &call.paths)?;
        let Diff { ignored, stat, patch, .. } = call;
        let options =
            DiffOptions { paths, root: workspace.config.root.as_ref(), ignored, stat, patch };
        inspect::diff(&from, &to, &options, client)
    }

    fn show(&self, call: Show, client: &mut Client) -> Result<Shown> {
        let workspace = self.workspace(&call.target)?;
        let mut place = self.place(&workspace, &call.target);
        if !matches!(call.path.components().next(), Some(b"." | b"..")) {
            place.cwd = None;
        }
        inspect::show(&workspace.at(Some(&call.at))?, place.resolve(&call.path)?, client)
    }
}
