//! Counts outlive the workspace's time in memory.

use super::*;
use crate::config::{Limits, WorkspaceConfig};
use crate::workspace::fixtures::{open_demo, session, superuser};
use crate::workspace::session::NodeId;

#[test]
fn neither_a_restart_nor_a_fork_counts_the_tree_again() {
    let dir = tempfile::tempdir().unwrap();
    let limits = Limits { max_files: Some(9), ..Limits::default() };
    let config = WorkspaceConfig { limits, ..WorkspaceConfig::default() };
    let (caller, (workspaces, workspace)) = (superuser(), open_demo(dir.path(), config.clone()));
    let (session, _) = session(&workspaces, &workspace);
    session.create(&caller, NodeId::TOP, b"a", 0o644, 0).unwrap();
    drop((session, workspace));
    workspaces.close().unwrap();
    drop(workspaces);

    let (workspaces, parent) = open_demo(dir.path(), config);
    let counted = Some(Counts::from([Usage { bytes: 0, files: 1 }]));
    assert_eq!(parent.state.lock().counts, counted);
    let (fork, _) = workspaces.fork(&parent, "fork", None, &caller.origin).unwrap();
    assert_eq!(fork.state.lock().counts, counted);
}
