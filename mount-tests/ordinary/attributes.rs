//! Modes, times and extended attributes.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;

use crate::harness::{Sandbox, assert_errno, noise};

#[test]
fn modes_follow_chmod_and_the_umask() {
    let ward = Sandbox::mounted("");
    ward.sh("umask 027; touch plain program; mkdir dir sticky shared
        chmod 4711 program; chmod 1777 sticky; chmod 2775 shared; mkdir shared/inner");
    ward.remount();
    let modes = ward.sh("stat -c %a plain dir program sticky shared/inner | xargs");
    assert_eq!(modes, "640 750 4711 1777 2750\n");
}

#[test]
fn times_keep_their_nanoseconds() {
    let ward = Sandbox::mounted("touch file; mkdir dir; ln -s file link");
    ward.sh("touch -h -a -d @1000000000.000000001 *; touch -h -m -d @5000000000.999999999 *");
    ward.remount();
    let times = ward.sh("stat -c '%.9X %.9Y' file dir link");
    assert_eq!(times, "1000000000.000000001 5000000000.999999999\n".repeat(3));
}

#[test]
fn each_change_stamps_the_times_that_it_should() {
    let ward = Sandbox::mounted("mkdir dir; touch file");
    let times = |path| {
        let stat = fs::metadata(ward.path(path)).unwrap();
        (stat.mtime(), (stat.ctime(), stat.ctime_nsec()))
    };
    for (change, path, stamps_mtime) in [
        ("echo more >> file", "file", true),
        ("truncate -s 1 file", "file", true),
        (": > file", "file", true),
        ("chmod 600 file", "file", false),
        ("setfattr -n user.a -v b file", "file", false),
        ("ln file other", "file", false),
        ("touch dir/a", "dir", true),
        ("mv dir/a dir/b", "dir", true),
        ("rm dir/b", "dir", true),
    ] {
        ward.sh(&format!("touch -d @1000 {path}"));
        let (_, old_ctime) = times(path);
        ward.sh(change);
        let (mtime, ctime) = times(path);
        assert_eq!(mtime > 1000, stamps_mtime, "the mtime after `{change}`");
        assert!(ctime > old_ctime, "the ctime after `{change}`");
    }
}

#[test]
fn user_attributes_are_set_listed_and_removed() {
    let ward = Sandbox::mounted("touch file; mkdir dir");
    let paths = ["file", "dir"].map(|name| ward.path(name));
    for path in &paths {
        xattr::set(path, "user.gone", b"soon").unwrap();
        xattr::set(path, "user.empty", b"").unwrap();
        xattr::set(path, "user.large", b"replaced").unwrap();
        xattr::set(path, "user.large", &noise(1, 3000)).unwrap();
        xattr::remove(path, "user.gone").unwrap();
    }
    ward.remount();
    for path in &paths {
        assert_eq!(Vec::from_iter(xattr::list(path).unwrap()), ["user.empty", "user.large"]);
        assert_eq!(xattr::get(path, "user.empty").unwrap(), Some(vec![]));
        assert_eq!(xattr::get(path, "user.large").unwrap(), Some(noise(1, 3000)));
        assert_errno(xattr::remove(path, "user.gone"), Errno::ENODATA);
    }
}

#[test]
fn the_mount_tells_its_room_and_its_longest_name() {
    let ward = Sandbox::mounted("");
    let room = statvfs(&ward.mnt).unwrap();
    assert_eq!(room.name_max(), 255);
    assert!((1..=room.blocks()).contains(&room.blocks_available()), "{room:?}");
}
