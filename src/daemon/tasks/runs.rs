//! What the daemon keeps for a `run`: a share in its view's mount, and an agent socket.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::api::{Mount, Target, Unmount};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::daemon::Daemon;
use crate::daemon::agent::{AgentSocket, Grant};
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::workspace::Workspace;

/// By workspace id and agent.
#[derive(Default)]
pub struct RunMounts(Mutex<HashMap<(String, String), Weak<RunMount>>>);

/// Unmounted when the last holder lets go.
pub struct RunMount {
    pub dir: RawPath,
    daemon: Arc<Daemon>,
    mounter: Arc<Origin>,
    /// Those that have a seat.
    lanes: Mutex<Vec<Lane>>,
}

pub struct Seat {
    pub socket: AgentSocket,
    pub mount: Arc<RunMount>,
    lane: Lane,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.mount.lanes.lock().retain(|lane| *lane != self.lane);
    }
}

impl Daemon {
    pub(super) fn seat(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        agent: &str,
        lane: &Lane,
        origin: &Arc<Origin>,
    ) -> Result<Seat> {
        let mount = self.run_mount(workspace, agent, origin)?;
        let mut lanes = mount.lanes.lock();
        if lanes.contains(lane) {
            let name = &workspace.identity.name;
            let cause = format!("this process has a task of `{agent}` open in {name} already");
            return Err(Error::new(Reason::BadUsage, cause)
                .hint("their files could not be told apart: use another agent, or a fresh fork"));
        }
        let (workspace, agent, lane) = (workspace.clone(), agent.to_owned(), lane.clone());
        let grant = Grant { workspace, agent, lane: lane.clone(), is_frozen: false };
        let socket = AgentSocket::open(self, Path::new(&unique_name()), grant, false)?;
        lanes.push(lane.clone());
        drop(lanes);
        Ok(Seat { socket, mount, lane })
    }

    /// The mount that an agent's sandboxes share. It lies in the store, which each of them covers.
    pub(in crate::daemon) fn run_mount(
        self: &Arc<Self>,
        workspace: &Workspace,
        agent: &str,
        origin: &Arc<Origin>,
    ) -> Result<Arc<RunMount>> {
        let key = (workspace.identity.id.clone(), agent.to_owned());
        let mut all = self.tasks.mounts.0.lock();
        all.retain(|_, mount| mount.strong_count() > 0);
        let shared = all.get(&key).and_then(Weak::upgrade);
        if let Some(mount) = shared.filter(|mount| self.mounts.workspace_at(&mount.dir).is_some()) {
            return Ok(mount);
        }
        let dir = self.workspaces.store.home().run_mounts().join(unique_name());
        fs::create_dir_all(&dir)?;
        let dir = RawPath::from(&dir.canonicalize()?);
        let (daemon, mounter) = (self.clone(), origin.clone());
        let mount = Arc::new(RunMount { dir, daemon, mounter, lanes: Mutex::default() });
        let target = Target { workspace: Some(key.0.clone()), cwd: None };
        let (dir, agent) = (mount.dir.clone(), Some(key.1.clone()));
        self.mount_for(Mount { target, dir, agent, ..Mount::default() }, origin.clone(), true)?;
        all.insert(key, Arc::downgrade(&mount));
        Ok(mount)
    }
}

fn unique_name() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl Drop for RunMount {
    fn drop(&mut self) {
        let call = Unmount { dir: self.dir.clone(), lazy: true };
        // It fails for one that was never mounted, or that the owner has unmounted.
        drop(self.daemon.mounts.remove(call, self.mounter.clone()));
        drop(fs::remove_dir(self.dir.as_path()));
    }
}

/// Removes the sockets and mount points of a daemon that died, once its mounts are cleared.
pub fn clear_leftovers(home: &Home) {
    let entries = |dir| fs::read_dir(dir).into_iter().flatten().flatten();
    entries(home.sockets()).for_each(|socket| drop(fs::remove_file(socket.path())));
    entries(home.run_mounts()).for_each(|point| drop(fs::remove_dir(point.path())));
}
