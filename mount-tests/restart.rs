//! Everything survives an unmount, a new daemon and a new mount.

use crate::harness::{Sandbox, Tree, VARIED, names, wait_until};

#[test]
fn an_import_is_the_root_before_and_after_a_restart() {
    let ward = Sandbox::mounted(VARIED);
    let root = Tree::of(&ward.root);
    Tree::of(&ward.mnt).assert_eq(&root);
    ward.remount();
    Tree::of(&ward.mnt).assert_eq(&root);
    ward.assert_sound();
}

#[test]
fn files_snapshots_and_events_outlive_the_daemon() {
    let ward = Sandbox::mounted("");
    ward.sh(VARIED);
    let before = Tree::of(&ward.mnt);
    ward.sh("wardfs snapshot before; rm -r src; echo more >> large");
    let (after, chain) = (Tree::of(&ward.mnt), ward.events(&[]));
    let first_daemon = ward.status().daemon_pid;

    ward.unmount();
    assert_eq!(names(&ward.mnt), [""; 0]);
    ward.mount();
    Tree::of(&ward.mnt).assert_eq(&after);

    ward.remount();
    assert_ne!(ward.status().daemon_pid, first_daemon);
    Tree::of(&ward.mnt).assert_eq(&after);
    assert!(ward.events(&[]).starts_with(&chain));
    ward.run(&["rollback", "before"]);
    Tree::of(&ward.mnt).assert_eq(&before);
    ward.assert_sound();
}

#[test]
fn a_killed_daemons_mount_is_cleared_by_the_next_command() {
    let ward = Sandbox::mounted("");
    ward.sh(VARIED);
    let before = Tree::of(&ward.mnt);
    ward.kill_daemon();
    assert_eq!(ward.mounts().len(), 1);
    ward.mount();
    assert_eq!(ward.mounts().len(), 1);
    Tree::of(&ward.mnt).assert_eq(&before);
    ward.assert_sound();
}

#[test]
fn a_terminated_daemon_takes_its_mounts_along() {
    let ward = Sandbox::mounted("");
    ward.sh_in(&ward.dir, &format!("echo kept > mnt/a; kill {}", ward.status().daemon_pid));
    wait_until("the daemon has ended", || !ward.has_daemon());
    assert_eq!(ward.mounts(), []);
    ward.mount();
    assert_eq!(ward.read("a"), "kept\n");
}

#[test]
fn a_workspace_outlives_its_root() {
    let ward = Sandbox::mounted("echo kept > a");
    ward.sh_in(
        &ward.dir,
        "wardfs unmount mnt; wardfs stop; mv root gone
        wardfs -w demo mount mnt; mkdir root",
    );
    assert_eq!(ward.read("a"), "kept\n");
}
