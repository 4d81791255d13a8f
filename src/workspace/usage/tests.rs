//! Counts outlive the workspace's time in memory.

use std::sync::Arc;

use super::*;
use crate::config::{Limits, WorkspaceConfig};
use crate::home::Home;
use crate::workspace::Workspaces;
use crate::workspace::session::{Caller, NodeId, Session};

#[test]
fn neither_a_restart_nor_a_fork_counts_the_tree_again() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Workspaces::open(&Home::new(dir.path())).unwrap();
    let first = |all: &Workspaces| all.get(all.list().unwrap()[0].tree).unwrap();
    let caller = Caller { uid: 0, gid: 0, origin: Arc::default() };
    let limits = Limits { max_files: Some(9), ..Limits::default() };
    let config = WorkspaceConfig { name: "demo".into(), limits, ..WorkspaceConfig::default() };
    let workspaces = open();
    workspaces.create(&config, &caller.origin, &mut |_| Ok(())).unwrap();
    let watcher = crossbeam::channel::unbounded().0;
    let session = Session::new(workspaces.clone(), first(&workspaces), Default::default(), watcher);
    session.unwrap().create(&caller, NodeId::TOP, b"a", 0o644, 0).unwrap();
    workspaces.close().unwrap();
    drop(workspaces);

    let workspaces = open();
    let parent = first(&workspaces);
    let counted = Some(Counts::from_elem(Usage { bytes: 0, files: 1 }, 1));
    assert_eq!(parent.state.lock().counts, counted);
    let (fork, _) = workspaces.fork(&parent, "fork", None, &caller.origin).unwrap();
    assert_eq!(fork.state.lock().counts, counted);
}
