//! Two mounts of one workspace stay coherent.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use crate::harness::{Sandbox, Tree, VARIED, assert_errno, read_from, wait_until};

fn mounted_twice(seed: &str) -> (Sandbox, PathBuf) {
    let ward = Sandbox::mounted(seed);
    let other = ward.mount_at("other", &["--agent", "other"]);
    (ward, other)
}

#[test]
fn a_change_in_one_reaches_the_warm_caches_of_the_other() {
    let (ward, other) = mounted_twice(VARIED);
    for change in [
        "echo two > a.txt",
        "seq 5 >> large",
        "truncate -s 9 large",
        "touch new; ln new src/twin",
        "chmod 600 tool; setfattr -n user.new -v yes tool",
        "mv src/deep moved; ln -sfn moved link",
        "rm -r moved nothing; mkdir nothing",
    ] {
        Tree::of(&other);
        ward.sh(change);
        // No reply waits for another mount to hear of the change, but each command does.
        ward.snapshot("told");
        Tree::of(&other).assert_eq(&Tree::of(&ward.mnt));
    }
}

#[test]
fn an_open_reader_and_a_cached_absence_catch_up_by_themselves() {
    let (ward, other) = mounted_twice("echo old > a");
    let reader = File::open(other.join("a")).unwrap();
    assert_eq!(read_from(&reader), "old\n");
    assert!(!other.join("b").exists());
    let mut writer = ward.open("a");
    writer.write_all(b"new and longer\n").unwrap();
    fs::write(ward.path("b"), "").unwrap();
    wait_until("the reader sees the write", || read_from(&reader) == "new and longer\n");
    wait_until("the name appears", || other.join("b").exists());
}

#[test]
fn a_second_writer_waits_two_seconds_and_is_refused() {
    let (ward, other) = mounted_twice("echo one > a");
    let writer = ward.open("a");
    let start = Instant::now();
    assert_errno(File::create(other.join("a")), Errno::EBUSY);
    assert!(start.elapsed() >= Duration::from_secs(2));
    assert_eq!(fs::read_to_string(other.join("a")).unwrap(), "one\n");
    let failure = ward.events(&["--failed"]).pop().unwrap();
    assert_eq!((&*failure.actor.agent, failure.text("errno")), ("other", "EBUSY"));
    drop(writer);
    File::create(other.join("a")).unwrap();
}

#[test]
fn appends_through_both_lose_nothing() {
    let (ward, _) = mounted_twice("");
    ward.sh(r#"append() { for n in {1..300}; do echo "$2 $n" >> "$1/log"; done; }
        append ../other b & other=$!
        append . a; wait $other"#);
    ward.run(&["unmount", "../other"]);
    ward.remount();
    let log = ward.read("log");
    assert_eq!(log.lines().count(), 600);
    for writer in ["a", "b"] {
        let lines = log.lines().filter(|line| line.starts_with(writer));
        assert!(lines.eq((1..=300).map(|n| format!("{writer} {n}"))), "{log}");
    }
}

#[test]
fn a_rollback_reaches_both() {
    let (ward, other) = mounted_twice(VARIED);
    ward.sh("rm -r src; echo new > ../other/a.txt; ls -lR . ../other; wardfs rollback base");
    for mount in [&ward.mnt, &other] {
        Tree::of(mount).assert_eq(&Tree::of(&ward.root));
    }
}

#[test]
fn an_open_sees_what_the_other_has_just_written() {
    let (ward, other) = mounted_twice("printf 0 > count");
    for turn in 0..600 {
        let path = [&ward.mnt, &other][turn % 2].join("count");
        let file = File::options().read(true).write(true).open(path).unwrap();
        assert_eq!(read_from(&file), turn.to_string());
        file.write_all_at((turn + 1).to_string().as_bytes(), 0).unwrap();
    }
}

#[test]
fn an_append_reaches_the_file_that_the_other_has_just_renamed_into_place() {
    let (ward, other) = mounted_twice("touch a");
    for turn in 0..300 {
        fs::write(ward.path("new"), turn.to_string()).unwrap();
        ward.rename("new", "a").unwrap();
        File::options().append(true).open(other.join("a")).unwrap().write_all(b"+").unwrap();
        assert_eq!(ward.read("a"), format!("{turn}+"));
    }
}
