//! `copy_file_range`, which shares a whole file's chunks and copies anything less.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;

use crate::harness::{Sandbox, noise};

const SIZE: usize = 3_000_000;

/// With a file `a` that has been hashed.
fn with_original() -> Sandbox {
    let ward = Sandbox::mounted("");
    fs::write(ward.path("a"), noise(1, SIZE)).unwrap();
    ward.remount();
    ward
}

/// In one call, from the start of `a`.
fn copy_original(ward: &Sandbox, to: &File, length: usize) {
    let from = File::open(ward.path("a")).unwrap();
    // SAFETY: the call is given no memory.
    let copied = unsafe {
        libc::copy_file_range(from.as_raw_fd(), null_mut(), to.as_raw_fd(), null_mut(), length, 0)
    };
    assert_eq!(copied, length as isize);
}

fn pack_bytes(ward: &Sandbox) -> u64 {
    let packs = fs::read_dir(ward.store.join("packs")).unwrap();
    packs.map(|pack| pack.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_whole_copy_writes_no_bytes_and_has_its_event() {
    let ward = with_original();
    let before = pack_bytes(&ward);
    let events = ward.events_of(|| ward.sh("cp a b"));
    assert_eq!(pack_bytes(&ward), before);
    let [read, written] = [("open", "a"), ("write", "b")]
        .map(|(kind, path)| events.iter().find(|event| event.is(kind, path)).unwrap());
    assert_eq!(written.text("content"), read.text("content"));
    assert_eq!(written.payload["bytes"], SIZE);
    ward.sh("cmp a b");
}

#[test]
fn a_copy_and_its_edits_outlive_the_original_and_a_killed_daemon() {
    let ward = with_original();
    ward.sh("echo old > b");
    let copy = File::create(ward.path("b")).unwrap();
    copy_original(&ward, &copy, SIZE);
    copy.write_all_at(b"edit", 70_000).unwrap();

    fs::remove_file(ward.path("a")).unwrap();
    ward.kill_daemon();
    drop(copy);
    ward.mount();
    ward.sh("wardfs gc");
    let mut expected = noise(1, SIZE);
    expected[70_000..][..4].copy_from_slice(b"edit");
    assert!(fs::read(ward.path("b")).unwrap() == expected);
    ward.assert_sound();
}

#[test]
fn parts_fresh_files_and_snapshots_are_copied_too() {
    let ward = with_original();
    let copy_onto = |before: &[u8], length| {
        fs::write(ward.path("b"), before).unwrap();
        copy_original(&ward, &ward.open("b"), length);
        fs::read(ward.path("b")).unwrap()
    };
    assert!(copy_onto(b"", 10) == noise(1, SIZE)[..10]);
    assert!(copy_onto(&[7; SIZE + 1], SIZE) == [noise(1, SIZE), vec![7]].concat());
    ward.sh("wardfs snapshot kept; echo more >> a; cp a fresh; cp .snapshots/kept/a old");
    ward.remount();
    assert!(fs::read(ward.path("old")).unwrap() == noise(1, SIZE));
    ward.sh("cmp a fresh");
    ward.assert_sound();
}
