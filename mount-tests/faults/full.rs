//! A full disk refuses growth, loses nothing, and takes writes again once files are deleted.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;
use wardfs::api::GcReport;

use super::disk::Disk;
use crate::harness::{Sandbox, Tree, assert_errno, names, noise};

const MB: usize = 1 << 20;

fn mounted(ward: Disk) -> Disk {
    ward.create("mkdir fill; seq 30000 > kept");
    ward.mount();
    ward
}

fn put(dir: &Path, number: usize, size: usize) -> io::Result<()> {
    fs::write(dir.join(format!("fill/{number}")), noise(number as u64, size))
}

/// Writes files until one does not fit, and returns how many did.
fn fill(ward: &Sandbox, size: usize) -> usize {
    let attempts = (0..).map(|number| (number, put(&ward.mnt, number, size)));
    let (count, refusal) = attempts.take(100_000).find(|(_, put)| put.is_err()).unwrap();
    assert_errno(refusal, Errno::ENOSPC);
    count
}

/// The files read back and have their events, and the commands that look at a store work.
fn assert_whole(ward: &Sandbox, count: usize, size: usize) {
    let events = ward.events(&["--type", if size == 0 { "create" } else { "write" }]);
    let whole = events.iter().filter(|e| size == 0 || e.payload["bytes"] == size);
    let recorded = HashSet::<_>::from_iter(whole.map(|event| event.text("path")));
    for number in 0..count {
        let path = format!("fill/{number}");
        assert!(recorded.contains(&*path), "{path} has no event");
        assert!(fs::read(ward.mnt.join(&path)).unwrap() == noise(number as u64, size), "{path}");
    }
    ward.sh("cmp kept $ROOT/kept; wardfs gc");
    ward.assert_sound();
}

fn assert_deleting_makes_room(ward: &Sandbox, bytes: usize) {
    ward.sh("find fill -type f -delete");
    fs::write(ward.mnt.join("after"), noise(u64::MAX, bytes)).unwrap();
    ward.remount();
    assert!(fs::read(ward.mnt.join("after")).unwrap() == noise(u64::MAX, bytes));
    assert!(names(ward.mnt.join("fill")).is_empty());
    ward.assert_sound();
}

fn fill_and_empty(ward: Disk, size: usize, at_least: usize, room_after: usize) {
    let ward = mounted(ward);
    let count = fill(&ward, size);
    assert!(count >= at_least, "only {count} files fitted");
    assert_whole(&ward, count, size);
    assert_deleting_makes_room(&ward, room_after);
}

#[test]
fn large_files_fill_tmpfs() {
    fill_and_empty(Disk::tmpfs(16), MB, 10, 8 * MB);
}

#[test]
fn large_files_fill_ext4() {
    fill_and_empty(Disk::ext4(32), MB, 16, 12 * MB);
}

#[test]
fn small_files_fill_ext4() {
    fill_and_empty(Disk::ext4(24), 10_000, 800, 6 * MB);
}

#[test]
fn tiny_files_can_be_deleted_although_that_takes_more_room_than_is_left() {
    fill_and_empty(Disk::tmpfs(8), 300, 3000, MB / 8);
}

#[test]
fn endless_reading_leaves_room_for_deleting() {
    let ward = mounted(Disk::tmpfs(16));
    fill(&ward, MB);
    let long = ward.mnt.join("n".repeat(255));
    fs::rename(ward.mnt.join("kept"), &long).unwrap();
    let refusal = (0..100_000).map(|_| File::open(&long)).find(Result::is_err);
    assert_errno(refusal.unwrap(), Errno::ENOSPC);
    assert_deleting_makes_room(&ward, 4 * MB);
}

#[test]
fn the_daemon_restarts_and_recovers_on_a_disk_that_it_filled() {
    let ward = mounted(Disk::tmpfs(16));
    let daemon = ward.status().daemon_pid;
    let count = fill(&ward, 50_000);
    ward.kill(daemon);
    ward.mount();
    ward.remount();
    assert_whole(&ward, count, 50_000);
    assert_deleting_makes_room(&ward, 6 * MB);
}

/// Each of these small changes stores most of a chunk again.
fn change_every_file(change: impl Fn(File) -> io::Result<()>) {
    let ward = Disk::tmpfs(24);
    ward.mkdir("root/fill");
    (0..250).for_each(|number| put(&ward.root, number, 60_000).unwrap());
    ward.run(&["create", "demo", "--from", "."]);
    ward.mount();
    let open = |number| File::options().append(true).open(ward.mnt.join(format!("fill/{number}")));
    let refusal = (0..250).map(|number| change(open(number)?)).find(Result::is_err);
    assert_errno(refusal.expect("more changes were taken than can be stored"), Errno::ENOSPC);
    ward.assert_sound();
    assert_deleting_makes_room(&ward, MB);
}

#[test]
fn appends_are_refused_before_their_chunks_outgrow_the_disk() {
    change_every_file(|mut file| file.write_all(b"!"));
}

#[test]
fn truncations_are_refused_before_their_chunks_outgrow_the_disk() {
    change_every_file(|file| file.set_len(59_999));
}

/// Another program takes the last block after `before` has put the store in some state.
fn outsider_fills(ward: Disk, before: impl FnOnce(&Disk, u32), after: impl FnOnce(&Disk)) {
    let ward = mounted(ward);
    (0..190).for_each(|number| put(&ward.mnt, number, 50_000).unwrap());
    // This saves them, so that what is left to save fits the reserve.
    let daemon = ward.status().daemon_pid;
    (190..200).for_each(|number| put(&ward.mnt, number, 50_000).unwrap());
    before(&ward, daemon);
    ward.fill_from_outside();
    after(&ward);
    assert_errno(put(&ward.mnt, 200, 16 * MB), Errno::ENOSPC);
    assert_whole(&ward, 200, 50_000);
    assert_deleting_makes_room(&ward, 2 * MB);
}

#[test]
fn an_outsider_fills_tmpfs_under_a_running_daemon() {
    outsider_fills(Disk::tmpfs(32), |_, _| {}, |_| {});
}

#[test]
fn an_outsider_fills_ext4_under_a_running_daemon() {
    outsider_fills(Disk::ext4(48), |_, _| {}, |_| {});
}

#[test]
fn an_outsider_fills_the_disk_before_recovery() {
    outsider_fills(Disk::tmpfs(32), |ward, daemon| ward.kill(daemon), |ward| ward.mount());
}

#[test]
fn the_record_of_a_store_at_rest_is_read_on_a_disk_with_no_block_left() {
    let stop = |ward: &Disk, _| {
        ward.unmount();
        ward.run(&["stop"]);
    };
    outsider_fills(Disk::tmpfs(32), stop, |ward| {
        ward.run(&["verify"]);
        ward.mount();
    });
}

#[test]
fn a_record_that_the_daemon_has_not_opened_is_read_on_a_disk_with_no_block_left() {
    let restart = |ward: &Disk, _| {
        ward.unmount();
        ward.sh_in(&ward.root, "wardfs stop; wardfs status");
    };
    outsider_fills(Disk::tmpfs(32), restart, |ward| {
        ward.run(&["log"]);
        ward.mount();
    });
}

#[test]
fn work_resumes_after_an_outsider_has_taken_even_the_reserve() {
    let ward = mounted(Disk::tmpfs(32));
    (0..100).for_each(|number| put(&ward.mnt, number, 50_000).unwrap());
    let mut deleted = 0;
    for number in (50..100).rev() {
        ward.fill_from_outside();
        match fs::remove_file(ward.mnt.join(format!("fill/{number}"))) {
            Ok(()) => deleted += 1,
            refused => {
                assert_errno(refused, Errno::ENOSPC);
                break;
            }
        }
        ward.try_run(&["status"]);
    }
    assert!((1..50).contains(&deleted), "{deleted} were deleted");

    fs::remove_file(ward.dir.join("disk/outsider")).unwrap();
    fs::write(ward.mnt.join("resumed"), noise(0, 4 * MB)).unwrap();
    assert_eq!(
        ward.events(&["--type", "unlink"]).iter().filter(|e| e.outcome == "ok").count(),
        deleted
    );
    assert_eq!(names(ward.mnt.join("fill")).len(), 100 - deleted);
    assert_whole(&ward, 100 - deleted, 50_000);
}

#[test]
fn a_write_right_after_a_deletion_gets_its_room() {
    let ward = mounted(Disk::tmpfs(16));
    let count = fill(&ward, MB);
    for number in 0..count {
        fs::remove_file(ward.mnt.join(format!("fill/{number}"))).unwrap();
        put(&ward.mnt, 100 + number, MB * 3 / 4).unwrap();
    }
}

#[test]
fn a_deleted_file_that_the_kernel_has_not_forgotten_gives_up_its_room() {
    let ward = mounted(Disk::tmpfs(16));
    put(&ward.mnt, 1000, 4 * MB).unwrap();
    put(&ward.mnt, 1001, MB).unwrap();
    fill(&ward, MB);
    let mut by_path = File::options();
    by_path.read(true).custom_flags(libc::O_PATH);
    let known = by_path.open(ward.path("fill/1000")).unwrap();
    let mut open = File::open(ward.path("fill/1001")).unwrap();
    ward.sh("rm fill/100[01]");
    put(&ward.mnt, 1002, 2 * MB).unwrap();

    let mut bytes = Vec::new();
    open.read_to_end(&mut bytes).unwrap();
    assert!(bytes == noise(1001, MB));
    assert!(fs::read(format!("/proc/thread-self/fd/{}", known.as_raw_fd())).is_err());
    drop((known, open));
    ward.assert_sound();
}

#[test]
fn a_workspace_is_made_on_a_full_disk_only_once_there_is_room() {
    let ward = mounted(Disk::tmpfs(16));
    (0..8).for_each(|number| put(&ward.mnt, number, MB).unwrap());
    ward.status();
    ward.fill_from_outside();
    let create = ["--json", "create", "other", "--from", "."];
    assert!(ward.try_run(&create).exits(3).contains("no_space"));
    assert_whole(&ward, 8, MB);
    ward.sh("rm fill/*");
    ward.run(&create);
    ward.run(&["fsck", "--full"]);
}

#[test]
fn an_import_that_does_not_fit_leaves_nothing_behind() {
    for (files, size) in [(2, 12 * MB), (500, 50_000)] {
        let ward = mounted(Disk::tmpfs(16));
        let source = ward.mkdir("source");
        ward.mkdir("source/fill");
        (0..files).for_each(|number| put(&source, number, size).unwrap());
        let create = ["--json", "create", "big", "--from", source.to_str().unwrap()];
        assert!(ward.try_run(&create).exits(3).contains("no_space"));
        assert!(ward.free_bytes() > 11 * MB as u64, "{}", ward.free_bytes());
        assert!(!ward.run(&["list"]).contains("big"));
        ward.sh_in(&source, "rm fill/*; echo fits > fill/0");
        ward.run(&create);
        assert_deleting_makes_room(&ward, 8 * MB);
    }
}

#[test]
fn a_read_only_disk_is_refused_and_serves_again_once_writable() {
    let ward = mounted(Disk::ext4(32));
    ward.unmount();
    ward.run(&["stop"]);
    ward.sudo("mount -o remount,ro disk");
    let refused = ward.try_run(&["snapshot"]);
    refused.exits(3);
    assert!(refused.stderr.contains("Read-only file system"), "{refused}");
    ward.sudo("mount -o remount,rw disk");
    ward.mount();
    assert_whole(&ward, 0, 0);
}

#[test]
fn gc_keeps_what_is_held_and_frees_the_rest() {
    let ward = Disk::tmpfs(32);
    let content = |name: &str| noise(name.len() as u64, MB);
    fs::write(ward.root.join("base"), content("base")).unwrap();
    ward.run(&["create", "demo", "--from", "."]);
    ward.mount();
    let write = |name| fs::write(ward.mnt.join(name), content(name)).unwrap();
    let remove = |name| fs::remove_file(ward.mnt.join(name)).unwrap();
    remove("base");
    write("snapshot");
    ward.snapshot("held");
    remove("snapshot");
    write("mounted");
    let at = ward.mount_at("at", &["--at", &format!("@{}", ward.status().summary.head_seq)]);
    remove("mounted");
    write("still open");
    let mut open = File::open(ward.mnt.join("still open")).unwrap();
    remove("still open");
    write("unused");
    remove("unused");

    let assert_frees = |megabytes| {
        ward.status();
        let before = ward.free_bytes();
        assert_eq!(ward.json::<GcReport>(&["gc"]).bytes as usize / (MB * 9 / 10), megabytes);
        assert!(ward.free_bytes() >= before + (megabytes * MB * 9 / 10) as u64);
    };
    assert_frees(1);
    nix::fcntl::posix_fadvise(&open, 0, 0, nix::fcntl::PosixFadviseAdvice::POSIX_FADV_DONTNEED)
        .unwrap();
    let mut still_open = Vec::new();
    open.read_to_end(&mut still_open).unwrap();
    assert!(still_open == content("still open"));
    assert!(fs::read(at.join("mounted")).unwrap() == content("mounted"));

    drop(open);
    ward.run(&[Path::new("unmount"), &at]);
    assert_frees(2);
    assert!(ward.try_run(&["show", "held:snapshot"]).stdout == content("snapshot"));
    ward.run(&["rollback", "base"]);
    Tree::of(&ward.mnt).assert_eq(&Tree::of(&ward.root));
    ward.assert_sound();
}

#[test]
fn a_file_rewritten_in_place_through_one_handle_never_fills_the_disk() {
    use std::os::unix::fs::FileExt;
    let ward = mounted(Disk::tmpfs(32));
    let file = File::create(ward.path("large")).unwrap();
    (0..120).for_each(|round| file.write_all_at(&noise(round, MB), 0).unwrap());
    drop(file);
    assert!(fs::read(ward.path("large")).unwrap() == noise(119, MB));
    ward.assert_sound();
}
