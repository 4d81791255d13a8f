//! What the unit tests of workspaces begin with.

use std::path::Path;
use std::sync::Arc;

use crossbeam::channel::{self, Receiver};

use super::session::{Caller, Session};
use super::{Stale, Workspace, Workspaces};
use crate::config::WorkspaceConfig;
use crate::home::Home;

/// Opens the store in `dir` and its only workspace, `demo`, which is made if it is missing.
pub fn open_demo(dir: &Path, config: WorkspaceConfig) -> (Arc<Workspaces>, Arc<Workspace>) {
    let workspaces = Workspaces::open(&Home::new(dir)).unwrap();
    if workspaces.list().unwrap().is_empty() {
        let config = WorkspaceConfig { name: "demo".into(), ..config };
        workspaces.create(&config, &Arc::default(), &mut |_| Ok(())).unwrap();
    }
    let workspace = workspaces.get(workspaces.list().unwrap()[0].tree).unwrap();
    (workspaces, workspace)
}

/// With what a mount would be told to forget.
pub fn session(all: &Arc<Workspaces>, workspace: &Arc<Workspace>) -> (Session, Receiver<Stale>) {
    let (watcher, stale) = channel::unbounded();
    (Session::new(all.clone(), workspace.clone(), Default::default(), watcher).unwrap(), stale)
}

pub fn superuser() -> Caller {
    Caller { uid: 0, gid: 0, origin: Arc::default() }
}
