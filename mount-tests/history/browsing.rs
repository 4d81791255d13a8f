//! `.snapshots` and `mount --at`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::errno::Errno;

use crate::harness::{Sandbox, Tree, VARIED, assert_errno, names};

#[track_caller]
fn assert_frozen(top: &Path) {
    let file = top.join("a.txt");
    assert_errno(File::create(&file), Errno::EROFS);
    assert_errno(File::create(top.join("new")), Errno::EROFS);
    assert_errno(fs::set_permissions(&file, Permissions::from_mode(0o600)), Errno::EROFS);
    assert_errno(fs::rename(&file, top.join("new")), Errno::EROFS);
    assert_errno(fs::remove_file(&file), Errno::EROFS);
    assert_errno(fs::remove_dir(top.join("empty")), Errno::EROFS);
}

#[test]
fn snapshots_are_reached_by_name_but_absent_from_the_top() {
    let ward = Sandbox::mounted("echo one > a");
    let id = ward.snapshot("before");
    assert_eq!(names(ward.path(".snapshots")), ["base", "before", &id]);
    assert_eq!(ward.sh("find; grep -r one ."), ".\n./a\n./a:one\n");
    assert_eq!(ward.sh(&format!("rm a; cat .snapshots/{{before,{id}}}/a")), "one\none\n");
}

#[test]
fn a_label_appears_at_once_and_moves_to_its_newest_snapshot() {
    let ward = Sandbox::mounted("");
    assert_errno(fs::metadata(ward.path(".snapshots/latest")), Errno::ENOENT);
    for text in ["one", "two"] {
        fs::write(ward.path("a"), text).unwrap();
        ward.snapshot("latest");
        assert_eq!(ward.read(".snapshots/latest/a"), text);
    }
}

#[test]
fn nothing_under_snapshots_can_be_changed() {
    let ward = Sandbox::mounted(VARIED);
    ward.snapshot("before");
    let top = ward.path(".snapshots/before");
    assert_frozen(&top);
    assert_errno(fs::hard_link(top.join("a.txt"), ward.path("alias")), Errno::EROFS);
    assert_errno(fs::rename(top.join("a.txt"), ward.path("taken")), Errno::EROFS);
    assert_errno(fs::rename(ward.path("tool"), top.join("given")), Errno::EROFS);
    ward.sh("fails mkdir .snapshots/new; fails rm -rf .snapshots; fails mv .snapshots moved");
    Tree::of(top).assert_eq(&Tree::of(&ward.root));
}

#[test]
fn a_file_can_be_copied_out_of_a_snapshot_and_the_read_is_recorded() {
    let ward = Sandbox::mounted("echo old > a");
    let id = ward.snapshot("before");
    let events = ward.events_of(|| ward.sh("echo new > a; cp -p .snapshots/before/a a"));
    assert_eq!(ward.read("a"), "old\n");
    let read = events.iter().find(|event| event.text("access") == "read").unwrap();
    assert_eq!((read.text("path"), format!("s{}", read.payload["at"])), ("a", id));
}

#[test]
fn a_mount_at_an_earlier_state_is_read_only_and_stays_there() {
    let ward = Sandbox::mounted(VARIED);
    ward.sh("echo unsnapped > a.txt");
    let (then, seq) = (Tree::of(&ward.mnt), ward.status().summary.head_seq);
    ward.sh("echo later > a.txt");
    let frozen = ward.mount_at("frozen", &["--at", &format!("@{seq}")]);
    ward.sh("rm -rf ./*; wardfs gc; wardfs rollback base");
    assert_frozen(&frozen);
    Tree::of(&frozen).assert_eq(&then);
    assert!(ward.status().summary.mounts.iter().any(|mount| mount.at == Some(seq)));
}
