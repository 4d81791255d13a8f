//! Agent sockets. Each is bound to one agent of one workspace, and serves only the calls that opt
//! in with `Serve::admit`.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::socket::{Shutdown, shutdown};

use super::clients::Clients;
use super::{Daemon, connection};
use crate::api::Target;
use crate::api::wire::{self, Acting};
use crate::attribution::Lane;
use crate::error::{Context, Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::sha256::Sha256;
use crate::view::View;
use crate::workspace::Workspace;

/// What the holder of an agent socket is.
pub struct Grant {
    pub workspace: Arc<Workspace>,
    pub agent: String,
    /// Its calls are in this lane's open step.
    pub lane: Lane,
    /// Its mount shows an earlier state, so the present is none of its business.
    pub is_frozen: bool,
}

impl Grant {
    /// Points a call at this workspace, and refuses one that asks for another.
    pub fn confine(&self, target: &mut Target) -> Result<()> {
        if self.is_frozen {
            return Err(refusal("this mount is frozen, and its agent socket serves only `status`"));
        }
        self.confine_even_if_frozen(target)
    }

    pub fn confine_even_if_frozen(&self, target: &mut Target) -> Result<()> {
        let own = &self.workspace.identity;
        match target.workspace.replace(own.id.clone()) {
            Some(asked) if asked != own.id && asked != own.name => {
                let asked = Printable(asked.as_bytes());
                Err(refusal(format!("this agent socket serves {}, not `{asked}`", own.name)))
            }
            _ => Ok(()),
        }
    }

    /// For a call that reads or restores earlier states.
    pub fn confine_to_history(&self, target: &mut Target) -> Result<()> {
        self.confine(target)?;
        let may = self.view()?.snapshots();
        may.ok_or_else(|| refusal("`view.snapshots: false` closes earlier states"))
    }

    /// For a call that names both a workspace and an agent.
    pub fn confine_with_agent(
        &self,
        target: &mut Target,
        agent: &mut Option<String>,
    ) -> Result<()> {
        self.confine(target).and_then(|()| self.confine_agent(agent))
    }

    /// Makes a call speak for this agent, and refuses one that names another.
    pub fn confine_agent(&self, agent: &mut Option<String>) -> Result<()> {
        match agent.replace(self.agent.clone()).filter(|asked| *asked != self.agent) {
            Some(_) => Err(refusal(format!("this agent socket serves only `{}`", self.agent))),
            None => Ok(()),
        }
    }

    /// The one in force now.
    pub fn view(&self) -> Result<Arc<View>> {
        self.workspace.view(&self.agent)
    }
}

impl Daemon {
    /// For one request. An agent socket has its `own`, and gets no other.
    pub(super) fn grant_for(&self, acting: Acting, own: Option<Arc<Grant>>) -> Result<Arc<Grant>> {
        let Acting { mut target, mut agent } = acting;
        if let Some(own) = own {
            own.confine_even_if_frozen(&mut target)?;
            return own.confine_agent(&mut agent).map(|()| own);
        }
        let workspace = self.workspace(&target).map_err(|error| match error.reason() {
            // It lists the store's workspaces, which are none of an agent's business.
            Reason::UnknownWorkspace => nowhere(error.cause()),
            _ => error,
        })?;
        let mount = self.mount_at(&workspace, &target);
        if mount.is_none() && target.workspace.is_none() && agent.is_none() {
            // What it does there is in no snapshot, and no rollback would bring it back.
            return Err(nowhere(
                "this directory has the real files, and is no mount of a workspace",
            ));
        }
        let mount = mount.filter(|mount| agent.as_ref().is_none_or(|agent| *agent == mount.agent));
        let is_frozen = mount.as_ref().is_some_and(|mount| mount.at.is_some());
        let agent = agent.or(mount.map(|mount| mount.agent));
        let agent = workspace.config().agent_named(agent.as_deref())?.name;
        Ok(Arc::new(Grant { workspace, lane: Lane::Agent(agent.clone()), agent, is_frozen }))
    }
}

fn nowhere(cause: &str) -> Error {
    Error::new(Reason::UnknownWorkspace, cause)
        .hint("start it under `wardfs run` or in a mount, or name a workspace with -w")
}

pub fn refusal(cause: impl Into<String>) -> Error {
    Error::new(Reason::NotAllowed, cause).hint("ask the workspace's owner to do it from outside")
}

/// Listens until it is dropped, which also ends its connections.
pub struct AgentSocket {
    path: PathBuf,
    inode: u64,
    listener: Arc<(UnixListener, AtomicBool)>,
}

impl AgentSocket {
    /// The path follows from `key`, so a persistent mount's socket comes back in the same place.
    /// The store's mode keeps other users from one that is open to all, until it is bound into
    /// their container.
    pub fn open(daemon: &Arc<Daemon>, key: &Path, grant: Grant, to_all: bool) -> Result<Self> {
        let dir = daemon.workspaces.store.home().sockets();
        fs::create_dir_all(&dir)?;
        let name = hex::encode(&Sha256::digest(key.as_os_str().as_bytes())[..8]);
        let path = dir.canonicalize()?.join(name);
        drop(fs::remove_file(&path));
        let listener = wire::with_address(&path, |address| UnixListener::bind(address))
            .context(|| format!("cannot listen on {}", RawPath::from(&path)))?;
        let (inode, listener) = (path.metadata()?.ino(), Arc::new((listener, false.into())));
        let socket = Self { path, inode, listener: listener.clone() };
        let mode = if to_all { 0o666 } else { 0o600 };
        fs::set_permissions(&socket.path, fs::Permissions::from_mode(mode))?;

        let (daemon, grant) = (daemon.clone(), Arc::new(grant));
        crate::threads::spawn("agent", move || {
            let ((listener, is_closed), mut clients) = (&*listener, Clients::of_agent());
            loop {
                let accepted = listener.accept();
                if is_closed.load(Ordering::SeqCst) {
                    return clients.cut_off();
                }
                connection::start(&daemon, accepted, Some(grant.clone()), &mut clients);
            }
        })?;
        Ok(socket)
    }

    pub fn path(&self) -> RawPath {
        RawPath::from(&self.path)
    }
}

impl Drop for AgentSocket {
    fn drop(&mut self) {
        let (listener, is_closed) = &*self.listener;
        is_closed.store(true, Ordering::SeqCst);
        shutdown(listener.as_raw_fd(), Shutdown::Both).unwrap_or_default();
        // A later mount on the same directory may have taken the name.
        if self.path.metadata().is_ok_and(|file| file.ino() == self.inode) {
            drop(fs::remove_file(&self.path));
        }
    }
}
