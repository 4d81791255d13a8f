//! What every command is given: the global flags, standard output, and a way to the daemon.

use std::env;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Exit, Output};
use crate::api::{Call, Record, RecordInfo, Target};
use crate::client::{self, Client};
use crate::daemon;
use crate::error::{Context as _, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sandbox;
use crate::store::Store;

pub struct Context {
    /// The `-w` flag alone; [`target`](Self::target) adds the defaults.
    pub workspace: Option<String>,
    pub json: bool,
    pub out: Output,
}

impl Context {
    pub fn new(workspace: Option<String>, json: bool) -> Self {
        Self { workspace, json, out: Output::stdout() }
    }

    pub fn home(&self) -> Result<Home> {
        // A container's user may have no home, and with an agent socket needs no store.
        Home::from_env().or_else(|error| sandbox::agent_socket().map(Home::new).ok_or(error))
    }

    pub fn target(&self) -> Target {
        let from_env = || env::var_os("WARDFS_WORKSPACE").filter(|name| !name.is_empty());
        Target {
            workspace: self.workspace.clone().or_else(|| Some(from_env()?.display().to_string())),
            cwd: env::current_dir().ok().map(|cwd| RawPath::from(&as_daemon_knows(cwd))),
        }
    }

    /// Connects to the daemon of a store that exists already.
    pub fn client(&self) -> Result<Client> {
        connect(&self.home()?)
    }

    pub fn call<C: Call>(&self, call: C) -> Result<C::Reply> {
        self.client()?.call(call)
    }

    /// Brings the workspace's record up to date, and says where it is. A store at rest needs no
    /// daemon for that.
    pub fn record(&self, seal: bool) -> Result<RecordInfo> {
        let home = self.home()?;
        if sandbox::agent_socket().is_none() && home.database().exists() && !Store::is_in_use(&home)
        {
            match daemon::record_at_rest(&home, &self.target()) {
                // Even reading takes a little space, which a daemon can free.
                Err(error) if matches!(error.reason(), Reason::Io | Reason::NoSpace) => {}
                found => return found,
            }
        }
        self.call(Record { target: self.target(), seal })
    }

    /// Prints a result: as it is with `--json`, else through `plain`.
    pub fn report<T: Serialize>(
        &mut self,
        result: &T,
        plain: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<Exit> {
        if self.json { self.out.json(result) } else { plain(&mut self.out) }?;
        Ok(Exit::Done)
    }

    /// Prints a list: one object a line with `--json`, else through `plain`.
    pub fn report_list<T: Serialize>(
        &mut self,
        items: &[T],
        plain: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<Exit> {
        if self.json {
            items.iter().try_for_each(|item| self.out.json(item))?;
        } else {
            plain(&mut self.out)?;
        }
        Ok(Exit::Done)
    }

    /// Prints the result of a check. A finding stands even if nobody reads to the end.
    pub fn report_check<T: Serialize>(
        &mut self,
        result: &T,
        ok: bool,
        plain: impl FnOnce(&mut Output) -> Result<()>,
    ) -> Result<Exit> {
        match self.report(result, plain) {
            Err(error) if !self.out.is_closed() => Err(error),
            _ => Ok(if ok { Exit::Done } else { Exit::Finding }),
        }
    }
}

/// A container has the mount at a path of its own, which stands for the top as well.
fn as_daemon_knows(cwd: PathBuf) -> PathBuf {
    let mount = sandbox::agent_socket().and_then(|_| client::enclosing_mount(&cwd).ok()?);
    let within = mount.and_then(|mount| cwd.strip_prefix(mount.as_path()).ok());
    within.map_or_else(|| cwd.clone(), |dir| Path::new(sandbox::ROOTLESS_TOP).join(dir))
}

pub fn connect(home: &Home) -> Result<Client> {
    Client::connect_if_store_exists(home)?.ok_or_else(|| no_workspaces(home))
}

pub const HOW_TO_BEGIN: &str =
    "`wardfs run -- CMD` in a project makes one, and so does `wardfs create --from DIR`";

pub fn no_workspaces(home: &Home) -> Error {
    let cause = format!("there are no workspaces in {}", RawPath::from(home.dir()));
    Error::new(Reason::UnknownWorkspace, cause).hint(HOW_TO_BEGIN)
}

pub fn current_dir() -> Result<PathBuf> {
    env::current_dir().context(|| "cannot find the current directory")
}
