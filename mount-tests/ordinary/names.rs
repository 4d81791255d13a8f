//! Links, renames, unnamed files and inode numbers.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt, OpenOptionsExt, symlink};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, RenameFlags};
use nix::unistd::linkat;

use crate::harness::{Sandbox, assert_errno, names, read_from};

#[test]
fn hard_links_share_one_file() {
    let ward = Sandbox::mounted("mkdir dir; echo one > a");
    ward.sh("ln a dir/b; echo two >> dir/b; chmod 600 a");
    ward.remount();
    assert_eq!(ward.ino("a"), ward.ino("dir/b"));
    assert_eq!(ward.sh("cat a; stat -c '%h %a' dir/b"), "one\ntwo\n2 600\n");
    assert_eq!(ward.sh("rm a; cat dir/b; stat -c %h dir/b"), "one\ntwo\n1\n");
    assert_errno(fs::hard_link(ward.path("dir"), ward.path("c")), Errno::EPERM);
}

#[test]
fn symlinks_keep_their_targets_and_are_followed() {
    let ward = Sandbox::mounted("mkdir dir; echo one > dir/a");
    let long = "x/".repeat(2000);
    symlink(&long, ward.path("long")).unwrap();
    ward.sh("ln -s dir/a near; ln -s loop loop; ln -s later dangling; echo made > dangling");
    ward.remount();
    assert_eq!(fs::read_link(ward.path("long")).unwrap().as_os_str(), &*long);
    assert_eq!(ward.sh("cat near later; stat -c %s near"), "one\nmade\n5\n");
    assert_errno(fs::read(ward.path("loop")), Errno::ELOOP);
}

#[test]
fn a_rename_replaces_a_file_or_an_empty_directory() {
    let ward = Sandbox::mounted("mkdir -p full/sub empty other/x; echo new > a; echo old > b");
    let (replaced, ino) = (File::open(ward.path("b")).unwrap(), ward.ino("a"));
    ward.rename("a", "b").unwrap();
    assert_eq!((ward.read("b"), ward.ino("b")), ("new\n".into(), ino));
    assert_eq!(read_from(&replaced), "old\n");

    assert_errno(ward.rename("full", "other"), Errno::ENOTEMPTY);
    assert_errno(ward.rename("full", "full/sub/in"), Errno::EINVAL);
    assert_errno(ward.rename("b", "empty"), Errno::EISDIR);
    ward.rename("full", "empty").unwrap();
    assert_eq!(names(&ward.mnt), ["b", "empty", "other"]);
    assert_eq!(names(ward.path("empty")), ["sub"]);
}

#[test]
fn a_rename_can_refuse_to_replace() {
    let ward = Sandbox::mounted("echo a > a; echo b > b");
    assert_errno(ward.rename_with("a", "b", RenameFlags::RENAME_NOREPLACE), Errno::EEXIST);
    ward.rename_with("a", "c", RenameFlags::RENAME_NOREPLACE).unwrap();
    assert_eq!(ward.sh("ls; cat b c"), "b\nc\nb\na\n");
}

#[test]
fn a_rename_can_exchange_a_file_and_a_directory() {
    let ward = Sandbox::mounted("mkdir -p left right/b; echo file > left/a; echo in > right/b/in");
    ward.exchange("left/a", "right/b").unwrap();
    assert_errno(ward.exchange("left/a", "missing"), Errno::ENOENT);
    ward.remount();
    assert_eq!(ward.sh("cat left/a/in right/b; stat -c %h left right"), "in\nfile\n3\n2\n");
}

#[test]
fn an_unlinked_file_lives_while_it_is_open() {
    let ward = Sandbox::mounted("mkdir dir; echo one > dir/a");
    let file = ward.open("dir/a");
    ward.sh("rm dir/a; rmdir dir; wardfs gc");
    file.write_all_at(b"two\n", 4).unwrap();
    file.sync_all().unwrap();
    ward.run(&["gc"]);
    assert_eq!(read_from(&file), "one\ntwo\n");
    assert_eq!(file.metadata().unwrap().nlink(), 0);
    assert_eq!(names(&ward.mnt), [""; 0]);
    drop(file);
    ward.assert_sound();
}

#[test]
fn a_temporary_file_has_no_name_until_it_is_linked() {
    let ward = Sandbox::mounted("");
    let mut options = File::options();
    options.write(true).mode(0o640).custom_flags(libc::O_TMPFILE);
    let mut file = options.open(&ward.mnt).unwrap();
    file.write_all(b"whole\n").unwrap();
    assert_eq!(names(&ward.mnt), [""; 0]);

    let handle = format!("/proc/thread-self/fd/{}", file.as_raw_fd());
    linkat(AT_FDCWD, &*handle, AT_FDCWD, &ward.path("a"), AtFlags::AT_SYMLINK_FOLLOW).unwrap();
    drop(file);
    ward.remount();
    assert_eq!(ward.sh("ls -A; cat a; stat -c '%h %a' a"), "a\nwhole\n1 640\n");
}

#[test]
fn inode_numbers_are_stable_and_never_reused() {
    let ward = Sandbox::mounted("mkdir dir; touch dir/a");
    let kept = [ward.ino("dir"), ward.ino("dir/a")];
    ward.sh("echo more >> dir/a; mv dir/a dir/b; mv dir moved; wardfs snapshot");

    let mut seen = HashSet::from(kept);
    for _ in 0..3 {
        ward.sh("touch brief");
        assert!(seen.insert(ward.ino("brief")));
        ward.sh("rm brief; wardfs gc");
        ward.remount();
    }
    assert_eq!([ward.ino("moved"), ward.ino("moved/b")], kept);
    let listed = fs::read_dir(ward.path("moved")).unwrap().next().unwrap().unwrap();
    assert_eq!(listed.ino(), kept[1]);
}

#[test]
fn a_listing_gives_each_entry_once_while_entries_are_removed() {
    let ward = Sandbox::mounted("seq -f 'a-rather-long-file-name-%04g' 3000 | xargs touch");
    let remove = |entry: std::io::Result<fs::DirEntry>| fs::remove_file(entry?.path());
    let removed: Result<Vec<()>, _> = fs::read_dir(&ward.mnt).unwrap().map(remove).collect();
    assert_eq!(removed.unwrap().len(), 3000);
    assert_eq!(names(&ward.mnt), [""; 0]);
}

#[test]
fn mistakes_get_the_usual_errors() {
    let ward = Sandbox::mounted("mkdir dir; touch dir/a");
    assert_errno(File::create_new(ward.path("dir/a")), Errno::EEXIST);
    assert_errno(fs::remove_dir(ward.path("dir")), Errno::ENOTEMPTY);
    assert_errno(fs::remove_file(ward.path("dir")), Errno::EISDIR);
    assert_errno(fs::create_dir(ward.path("dir/a/b")), Errno::ENOTDIR);
    assert_errno(File::open(ward.path("dir/A")), Errno::ENOENT);
    assert_errno(File::create(ward.path("x".repeat(256))), Errno::ENAMETOOLONG);
}
