//! The daemon's mounts: listing them, removing them, and clearing those that a dead one left.

mod browsing;
mod making;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::{Mutex, MutexGuard};

use super::agent::AgentSocket;
use super::contract::Posted;
use super::persistent::Persistent;
use crate::api::{Mount, MountInfo, Unmount, Unmounted, wire};
use crate::audit::Origin;
use crate::error::{Error, Reason, Result};
use crate::guard;
use crate::home::Home;
use crate::mounts;
use crate::path::RawPath;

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
}
