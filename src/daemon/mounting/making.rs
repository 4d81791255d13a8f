//! Makes a workspace's mount, on a directory that is fit for it.

use std::fs;
use std::sync::Arc;

use crossbeam::channel;

use super::{Mounts, Served};
use crate::api::{Mount, MountInfo, Phase};
use crate::attribution::Lane;
use crate::audit::{Origin, Payload, kind};
use crate::daemon::Daemon;
use crate::daemon::agent::{AgentSocket, Grant};
use crate::daemon::persistent;
use crate::error::{Error, Reason, Result};
use crate::guard::MountPoint;
use crate::home::Home;
use crate::path::RawPath;
use crate::workspace::session::{Owner, Session, SessionOptions};
use crate::{fuse, mounts};

impl Daemon {
    /// Keeps what a persistent mount shows, also while it is not mounted.
    pub(in crate::daemon) fn hold_frozen_state(&self, call: &Mount) {
        let Some(at) = call.at.as_deref() else { return };
        match self.workspace(&call.target).and_then(|workspace| workspace.at(Some(at))) {
            Ok(state) => self.mounts.persistent.hold(call.dir.clone(), state),
            Err(error) => tracing::warn!("the persistent mount {}: {error}", call.dir),
        }
    }

    pub(in crate::daemon) fn mount(
        self: &Arc<Self>,
        call: Mount,
        origin: Arc<Origin>,
    ) -> Result<MountInfo> {
        self.mount_for(call, origin, false)
    }

    /// A mount for runs lies in the store, and has no agent socket of its own.
    pub(in crate::daemon) fn mount_for(
        self: &Arc<Self>,
        call: Mount,
        origin: Arc<Origin>,
        is_for_runs: bool,
    ) -> Result<MountInfo> {
        let workspace = self.workspace(&call.target)?;
        let agent = workspace.config().agent_named(call.agent.as_deref())?.name;
        // When it is made again, the default may be another agent.
        let asked = Mount { agent: Some(agent.clone()), ..call.clone() };
        let is_frozen = call.at.is_some() || workspace.phase() == Phase::Archived;
        let frozen = is_frozen.then(|| workspace.at(call.at.as_deref())).transpose()?;
        let again =
            call.persist.then(|| persistent::lasting(asked.clone(), &workspace, frozen.as_ref()));
        let again = again.transpose()?;
        let is_gated = !is_for_runs && frozen.is_none();
        let cleared =
            is_gated.then(|| self.gate_mount(&workspace, &agent, &asked, &origin)).transpose()?;
        let _no_other_mount = self.mounts.begin_mounting()?;
        let mut socket = None;
        if !is_for_runs {
            let (config, home) = (workspace.config(), self.workspaces.store.home());
            self.mounts.check_mount_point(&call.dir, config.root.as_ref(), home)?;
            let (lane, is_frozen) = (Lane::Agent(agent.clone()), frozen.is_some());
            let grant =
                Grant { workspace: workspace.clone(), agent: agent.clone(), lane, is_frozen };
            socket = Some(AgentSocket::open(self, call.dir.as_path(), grant, call.allow_other)?);
        }
        mounts::check_fuse()?;

        let (path, allow_other, at) =
            (call.dir, call.allow_other, frozen.as_ref().map(|held| held.seq));
        let (name, persist) = (workspace.identity.name.clone(), call.persist);
        let info = MountInfo {
            workspace: name,
            path,
            agent,
            at,
            allow_other,
            socket: socket.as_ref().map(AgentSocket::path),
            persist,
            warnings: cleared.iter().flat_map(|cleared| cleared.warnings(true)).collect(),
        };
        let (watcher, stale) = channel::unbounded();
        let whom = SessionOptions {
            agent: Some(info.agent.clone()),
            at: frozen,
            owner: Owner { uid: call.uid, gid: call.gid },
        };
        let session =
            Arc::new(Session::new(self.workspaces.clone(), workspace.clone(), whom, watcher)?);
        let source = self.mounts.source.clone();
        let others = self.mounts.served.lock().len() as u64;
        let options = fuse::Options { dir: info.path.as_path(), source, allow_other, others };
        let mounted = mount_over(&info.path, call.guard, || fuse::mount(session.clone(), options))?;
        if !call.is_for_task {
            self.mounts.persistent.set(&info.path, again.clone())?;
        }
        again.iter().for_each(|again| self.hold_frozen_state(again));
        let payload = Payload::default()
            .with("dir", &info.path)
            .with("agent", info.agent.clone())
            .with_some("at", at)
            .with_some("uid", call.uid.map(u64::from))
            .with_some("gid", call.gid.map(u64::from));
        workspace.record(kind::MOUNT, payload.clone(), &origin)?;

        let posted = cleared.map(|cleared| cleared.guard_mount(&info.path)).transpose()?;

        let id = Some(workspace.identity.id.clone());
        let (served, ending) = Served::new(info.clone(), asked, id, origin);
        (*served.socket.lock(), *served.watcher.lock()) = (socket, posted);
        let (daemon, own) = (self.clone(), served.clone());
        let serve = move || {
            let result = mounted.serve(stale, || session.close());
            daemon.mounts.forget(&own);
            let recorded = workspace.record(kind::UNMOUNT, payload, &own.remover.lock());
            result
                .and(recorded)
                .map_or_else(|error| tracing::warn!("{}: {error}", own.info.path), drop);
            drop(ending);
        };
        self.mounts.start(&served, serve)?;
        tracing::info!("mounted {} at {}", info.workspace, info.path);
        Ok(info)
    }
}

/// Mounts on a directory that may be guarded already, and leaves it guarded if that is wanted.
pub(super) fn mount_over<T>(
    dir: &RawPath,
    guard: bool,
    mount: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let point = MountPoint::open(dir)?;
    // fusermount3 mounts only where its caller may write.
    let was_lifted = !nix::unistd::geteuid().is_root() && point.lift()?;
    let mounted = mount();
    if (was_lifted || guard && mounted.is_ok())
        && let Err(error) = point.guard()
    {
        tracing::warn!("{dir} will be writable if its mount goes away: {error}");
    }
    mounted
}

impl Mounts {
    /// The mount table comes first: a `stat` inside one of the daemon's mounts would wait for it.
    pub(super) fn check_mount_point(
        &self,
        dir: &RawPath,
        root: Option<&RawPath>,
        home: &Home,
    ) -> Result<()> {
        let refuse = |why: String, hint: &str| {
            Err(Error::new(Reason::BadMountPoint, format!("cannot mount on {dir}: {why}"))
                .hint(hint))
        };
        let elsewhere = "choose an empty directory elsewhere";
        for mount in mounts::list()? {
            if mount.path == *dir && mount.fstype.starts_with("fuse") {
                return refuse("it is busy with another mount".into(), "unmount that first");
            } else if mount.source == self.source && dir.is_within(&mount.path) {
                return refuse(format!("it is inside the mount {}", mount.path), elsewhere);
            }
        }
        if let Some(root) = root.filter(|root| dir.is_within(root)) {
            return refuse(format!("it is inside the root {root}"), elsewhere);
        } else if dir.as_path().starts_with(home.dir().canonicalize()?) {
            return refuse("it is inside the store".into(), elsewhere);
        }
        match fs::read_dir(dir.as_path()).map(|mut entries| entries.next()) {
            Ok(None) => Ok(()),
            Ok(Some(_)) => {
                refuse("it is not empty, and the mount would cover its files".into(), elsewhere)
            }
            Err(error) => refuse(error.to_string(), "make an empty directory there"),
        }
    }
}
