//! The daemon's mounts: making them, removing them, and clearing those that a dead one left.

mod browsing;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::{Mutex, MutexGuard};

use super::Daemon;
use super::agent::{AgentSocket, Grant};
use super::contract::Posted;
use super::persistent::{self, Persistent};
use crate::api::{Mount, MountInfo, Phase, Unmount, Unmounted, wire};
use crate::attribution::Lane;
use crate::audit::{Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::guard::{self, MountPoint};
use crate::home::Home;
use crate::path::RawPath;
use crate::workspace::session::{Owner, Session, SessionOptions};
use crate::{fuse, mounts};

/// A mount outlives its unmounting while a process or another mount namespace still has it.
const WAIT_FOR_END: Duration = Duration::from_secs(2);

struct Served {
    info: MountInfo,
    call: Mount,
    /// None for `browse`.
    workspace_id: Option<String>,
    /// Whom its `unmount` event names: whoever asked, else whoever mounted it.
    remover: Mutex<Arc<Origin>>,
    /// Disconnects when it has ended.
    ended: Receiver<()>,
    socket: Mutex<Option<AgentSocket>>,
    /// It watches the contract.
    watcher: Mutex<Option<Posted>>,
}

impl Served {
    /// Dropping the sender says that it has ended.
    fn new(
        info: MountInfo,
        call: Mount,
        workspace_id: Option<String>,
        mounter: Arc<Origin>,
    ) -> (Arc<Self>, Sender<()>) {
        let ((ending, ended), remover) = (channel::bounded(0), mounter.into());
        let (socket, watcher) = Default::default();
        (Arc::new(Self { info, call, workspace_id, remover, ended, socket, watcher }), ending)
    }
}

pub struct Mounts {
    source: String,
    served: Mutex<BTreeMap<RawPath, Arc<Served>>>,
    pub persistent: Persistent,
    /// Held while mounting. False once the daemon is stopping.
    may_mount: Mutex<bool>,
}

impl Mounts {
    /// Every mount of this store is dead when its daemon starts.
    pub fn clear_dead(home: &Home) -> Result<Self> {
        let source = mounts::source(home)?;
        for dead in mounts::list()?.iter().rev().filter(|mount| mount.source == source) {
            match mounts::clear(dead) {
                Ok(()) => tracing::info!("cleared the dead mount {}", dead.path),
                Err(error) => tracing::warn!("the dead mount {} stays: {error}", dead.path),
            }
        }
        let persistent = Persistent::read(home)?;
        Ok(Self { source, served: Mutex::default(), persistent, may_mount: Mutex::new(true) })
    }

    /// What the mount table names them by.
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn of(&self, workspace_id: &str) -> Vec<MountInfo> {
        let served = self.served.lock();
        served
            .values()
            .filter(|s| s.workspace_id.as_deref() == Some(workspace_id))
            .map(|s| s.info.clone())
            .collect()
    }

    /// The calls that made a workspace's mounts, but for those that are frozen or for runs.
    pub fn live_calls(&self, workspace_id: &str, agent: Option<&str>) -> Vec<Mount> {
        let served = self.served.lock();
        let own = served.values().filter(|served| {
            let MountInfo { at, socket, agent: own, .. } = &served.info;
            served.workspace_id.as_deref() == Some(workspace_id)
                && (at.is_none() && socket.is_some())
                && agent.is_none_or(|agent| agent == own)
        });
        own.map(|served| served.call.clone()).collect()
    }

    /// With the persistent ones that are not mounted now.
    pub fn dirs_of(&self, workspace_id: &str) -> Vec<RawPath> {
        let persistent = self.persistent.of(workspace_id);
        let served = self.of(workspace_id).into_iter().map(|mount| mount.path);
        let dirs = BTreeSet::from_iter(served.chain(persistent.into_iter().map(|call| call.dir)));
        dirs.into_iter().collect()
    }

    /// How many are served, and how many persistent ones are not.
    pub fn count(&self) -> (u64, u64) {
        let (persistent, served) = (self.persistent.all(), self.served.lock());
        let missing = persistent.iter().filter(|call| !served.contains_key(&call.dir));
        (served.len() as u64, missing.count() as u64)
    }

    pub fn workspace_at(&self, dir: &RawPath) -> Option<String> {
        self.served.lock().get(dir).and_then(|served| served.workspace_id.clone())
    }

    pub fn remove(&self, call: Unmount, origin: Arc<Origin>) -> Result<Unmounted> {
        let was_live = self.detach(&call, origin)?;
        if !self.give_back(&call.dir)? && !was_live {
            return Err(mounts::not_mounted(&call.dir));
        }
        Ok(Unmounted { path: call.dir, was_dead: !was_live })
    }

    /// Leaves the mount point guarded, and a persistent mount listed. False if nothing is mounted.
    pub fn detach(&self, call: &Unmount, origin: Arc<Origin>) -> Result<bool> {
        let Some(served) = self.served.lock().get(&call.dir).cloned() else { return Ok(false) };
        let mounter = std::mem::replace(&mut *served.remover.lock(), origin);
        let listed = mounts::at(&call.dir)?;
        mounts::unmount(call.dir.as_path(), call.lazy)
            .inspect_err(|_| *served.remover.lock() = mounter)?;
        self.forget(&served);
        // Each sandbox that started meanwhile has a covered copy, which would keep it alive.
        if served.info.socket.is_none() && served.workspace_id.is_some() {
            drop(fs::remove_dir(call.dir.as_path()));
        } else if !call.lazy
            && !served.info.allow_other
            && served.ended.recv_timeout(WAIT_FOR_END / 20).is_err_and(|error| error.is_timeout())
        {
            listed.iter().for_each(mounts::abort);
        }
        let patience = if call.lazy { WAIT_FOR_END / 20 } else { WAIT_FOR_END };
        served.ended.recv_timeout(patience).unwrap_or_default();
        Ok(true)
    }

    /// Makes a mount point whose mount is gone an ordinary directory. False if it was one.
    fn give_back(&self, dir: &RawPath) -> Result<bool> {
        let _no_new_mount = self.may_mount.lock();
        if self.served.lock().keys().any(|mount| dir.is_within(mount)) {
            return Ok(false);
        }
        Ok(self.persistent.set(dir, None)? | guard::lift(dir)?)
    }

    fn begin_mounting(&self) -> Result<MutexGuard<'_, bool>> {
        let may_mount = Some(self.may_mount.lock()).filter(|may_mount| **may_mount);
        may_mount.ok_or_else(|| crate::store::stopping().detail(wire::SEND_AGAIN, true))
    }

    fn start(&self, served: &Arc<Served>, serve: impl FnOnce() + Send + 'static) -> Result<()> {
        self.served.lock().insert(served.info.path.clone(), served.clone());
        crate::threads::spawn("mount", serve).map(drop).inspect_err(|_| self.forget(served))
    }

    fn forget(&self, gone: &Arc<Served>) {
        gone.socket.lock().take();
        gone.watcher.lock().take();
        self.served.lock().retain(|_, served| !Arc::ptr_eq(served, gone));
    }

    /// Prepares for stopping, unless something is mounted that would be missed.
    pub fn refuse_more(&self, for_service: bool) -> Result<()> {
        let mut may_mount = self.may_mount.lock();
        let served = Vec::from_iter(self.served.lock().values().map(|served| served.info.clone()));
        let can_go = |mount: &&MountInfo| {
            for_service && mount.persist && mounts::users(mount.path.as_path()).is_empty()
        };
        if let Some(MountInfo { path: dir, .. }) = served.iter().find(|mount| !can_go(mount)) {
            let cause = format!("the daemon still serves {dir}");
            return Err(Error::new(Reason::MountBusy, cause).hint("unmount it first"));
        }
        *may_mount = false;
        Ok(())
    }

    pub fn remove_all(&self) {
        *self.may_mount.lock() = false;
        let served = std::mem::take(&mut *self.served.lock());
        for dir in served.keys() {
            mounts::unmount(dir.as_path(), true)
                .unwrap_or_else(|error| tracing::warn!("{dir} stays: {error}"));
        }
        let deadline = std::time::Instant::now() + WAIT_FOR_END;
        served.values().for_each(|served| served.ended.recv_deadline(deadline).unwrap_or_default());
    }

    /// The mount table comes first: a `stat` inside one of the daemon's mounts would wait for it.
    fn check_mount_point(&self, dir: &RawPath, root: Option<&RawPath>, home: &Home) -> Result<()> {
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

/// Mounts on a directory that may be guarded already, and leaves it guarded if that is wanted.
fn mount_over<T>(dir: &RawPath, guard: bool, mount: impl FnOnce() -> Result<T>) -> Result<T> {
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

impl Daemon {
    /// Keeps what a persistent mount shows, also while it is not mounted.
    pub(super) fn hold_frozen_state(&self, call: &Mount) {
        let Some(at) = call.at.as_deref() else { return };
        match self.workspace(&call.target).and_then(|workspace| workspace.at(Some(at))) {
            Ok(state) => self.mounts.persistent.hold(call.dir.clone(), state),
            Err(error) => tracing::warn!("the persistent mount {}: {error}", call.dir),
        }
    }

    pub(super) fn mount(self: &Arc<Self>, call: Mount, origin: Arc<Origin>) -> Result<MountInfo> {
        self.mount_for(call, origin, false)
    }

    /// A mount for runs lies in the store, and has no agent socket of its own.
    pub(super) fn mount_for(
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
