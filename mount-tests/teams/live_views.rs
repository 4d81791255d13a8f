//! `view set` under mounts whose caches are warm and whose files are open.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;

use super::{pair, set_view, try_set_view};
use crate::harness::{Mapping, Sandbox, assert_errno, names, read_from};

const SEED: &str = "mkdir -p private open; echo secret > private/a; echo b > open/b
    echo s > open/s; ln -s target private/link; echo KEY=1 > .env";

#[test]
fn hiding_reaches_cached_names_listings_pages_and_snapshots_and_can_be_lifted() {
    let ward = Sandbox::configured("", SEED);
    ward.snapshot("then");
    let frozen = ward.mount_at("frozen", &["--at", "then"]);
    let tops = [ward.mnt.clone(), ward.path(".snapshots/then"), frozen];
    let mut open = Vec::new();
    for top in &tops {
        ward.sh_in(top, "ls -lR; cat private/a open/s; fails test -e open/missing");
        open.push(File::open(top.join("private/a")).unwrap());
    }
    let unread = fs::read_dir(ward.path(".snapshots/base/open")).unwrap();
    let mut shell = ward.spawn_in(&ward.path("open"), "echo in; read; /bin/pwd");
    shell.line();

    set_view(&ward, "view: {hidden: [./private, ./open/s, ./open/missing]}");
    for (top, file) in tops.iter().zip(&open) {
        assert_eq!((names(top), names(top.join("open"))), (vec!["open".into()], vec!["b".into()]));
        for path in ["private", "private/a", "private/link", "open/s"] {
            assert_errno(fs::symlink_metadata(top.join(path)), Errno::ENOENT);
        }
        assert_errno(file.read_at(&mut [0; 8], 0), Errno::ENOENT);
    }
    assert_eq!(unread.count(), 1);
    let asked = ward.events_of(|| assert!(!ward.path("open/missing").exists()));
    assert!(asked.iter().any(|event| event.is("lookup", "open/missing")));
    shell.send("");
    assert_eq!(shell.line(), ward.path("open").to_str().unwrap());
    shell.finish();

    set_view(&ward, "");
    for (top, file) in tops.iter().zip(&open) {
        assert_eq!(names(top), ["open", "private"]);
        assert_eq!(names(top.join("open")), ["b", "s"]);
        assert_eq!(read_from(file), "secret\n");
    }
}

#[test]
fn a_handle_stops_writing_once_its_file_is_read_only() {
    let ward = Sandbox::configured("", "echo 12345 > a; ln a twin; echo 12345 > b");
    let (mut file, mapped) = (ward.open("a"), ward.open("b"));
    file.write_all(b"x").unwrap();
    let mut mapping = Mapping::of(&mapped);
    mapping.write(0, b"m");
    set_view(&ward, "view: {read_only: [./twin, ./b]}");
    assert_errno(file.write_all(b"y"), Errno::EROFS);
    assert_errno(file.set_len(0), Errno::EROFS);
    mapping.write(1, b"n");
    assert_errno(mapped.sync_all(), Errno::EROFS);
    assert_eq!(ward.run(&["show", &format!("{}:b", ward.snapshot("now"))]), "m2345\n");
    set_view(&ward, "");
    file.write_all(b"z").unwrap();
    assert_eq!(ward.read("a"), "xz345\n");
}

#[test]
fn snapshots_go_and_come() {
    let ward = Sandbox::configured("", "touch a");
    for is_there in [true, false, true] {
        set_view(&ward, &format!("view: {{snapshots: {is_there}}}"));
        assert_eq!(ward.path(".snapshots/base/a").exists(), is_there);
    }
}

#[test]
fn the_change_is_recorded_and_survives_a_crash() {
    let ward = Sandbox::configured("view: {read_only: [./open]}", SEED);
    for _ in 0..2 {
        set_view(&ward, "view: {hidden: [./private]}");
    }
    ward.kill_daemon();
    ward.mount();
    assert_eq!(names(&ward.mnt), ["open"]);
    let [event] = &ward.events(&["--type", "view"])[..] else { panic!("expected one event") };
    assert_eq!(event.payload["added"], serde_json::json!(["hidden: ./private"]));
    assert_eq!(event.payload["removed"], serde_json::json!(["read_only: ./open"]));
    ward.assert_sound();
}

#[test]
fn only_the_agent_concerned_is_affected_and_a_bad_file_changes_nothing() {
    let (ward, b) = pair("agents: {a: {}, b: {}}", SEED);
    set_view(&ward, "agents: {a: {}, b: {view: {hidden: [./private]}}}");
    for settings in ["", "agents: {a: {}}", "agents: {a: {}, b: {view: {hiden: []}}}"] {
        try_set_view(&ward, settings).exits(2);
    }
    assert_eq!(names(&ward.mnt), ["open", "private"]);
    assert_eq!(names(b), ["open"]);
}

#[test]
fn rules_from_another_file_are_said_not_to_last() {
    let ward = Sandbox::configured("", SEED);
    fs::write(ward.dir.join("other.yaml"), "workspace: {view: {hidden: [./private]}}").unwrap();
    let said = ward.try_run(&["view", "set", "-c", "../other.yaml"]);
    assert!(said.stderr.contains("settings.yaml changed"), "{said}");
    assert!(!try_set_view(&ward, "").stderr.contains("settings.yaml changed"));
}

#[test]
fn a_file_that_declares_another_workspace_is_refused() {
    let ward = Sandbox::configured("view: {hidden: [./private]}", SEED);
    fs::write(ward.dir.join("other.yaml"), "workspace: {name: other}").unwrap();
    let said = ward.try_run(&["view", "set", "-c", "../other.yaml"]);
    assert!(said.code == Some(2) && said.stderr.contains("declares `other`"), "{said}");
    assert_eq!(names(&ward.mnt), ["open"]);
    // `create NAME` replaces the name in a workspace's own file.
    ward.run(&["create", "renamed", "-c", "../other.yaml"]);
    ward.run(&["-w", "renamed", "view", "set", "-c", "../other.yaml"]);
}
