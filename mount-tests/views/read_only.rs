//! A read-only file survives every kind of change.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown, symlink};
use std::path::Path;
use std::time::SystemTime;

use nix::errno::Errno::{EACCES, EROFS};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, mkfifo, truncate};

use super::assert_refused;
use crate::harness::{Sandbox, Tree};

const RULE: &str = "read_only: ./app/docs";

fn with_docs() -> Sandbox {
    Sandbox::configured(
        "view: {read_only: [./app/docs]}",
        "mkdir -p app/docs/empty spare; echo fixed > app/docs/a; echo free > free
        setfattr -n user.kept -v yes app/docs/a
        ln app/docs/a alias; ln -s app/docs/a pointer",
    )
}

#[track_caller]
fn assert_unchanged(ward: &Sandbox) {
    Tree::of(&ward.mnt).assert_eq(&Tree::of(&ward.root));
    ward.remount();
    Tree::of(&ward.mnt).assert_eq(&Tree::of(&ward.root));
}

#[test]
fn its_bytes_and_attributes_stay_under_each_of_its_names() {
    let changes: [fn(&Path) -> io::Result<()>; 10] = [
        |path| fs::write(path, "mine"),
        |path| File::options().append(true).open(path).map(drop),
        |path| File::options().read(true).write(true).open(path).map(drop),
        |path| File::options().read(true).custom_flags(libc::O_TRUNC).open(path).map(drop),
        |path| Ok(truncate(path, 1)?),
        |path| fs::set_permissions(path, Permissions::from_mode(0o777)),
        |path| chown(path, None, Some(getegid().as_raw())),
        |path| File::open(path)?.set_modified(SystemTime::UNIX_EPOCH),
        |path| xattr::set_deref(path, "user.new", b"no"),
        |path| xattr::remove_deref(path, "user.kept"),
    ];
    let ward = with_docs();
    for name in ["app/docs/a", "alias", "pointer"] {
        for change in changes {
            assert_refused(&ward, EROFS, RULE, || change(&ward.path(name)));
        }
    }
    assert_unchanged(&ward);
}

#[test]
fn it_cannot_be_removed_or_replaced() {
    let ward = with_docs();
    assert_refused(&ward, EROFS, RULE, || fs::remove_file(ward.path("app/docs/a")));
    assert_refused(&ward, EROFS, RULE, || fs::remove_dir(ward.path("app/docs/empty")));
    assert_refused(&ward, EROFS, RULE, || ward.rename("free", "app/docs/a"));
    assert_refused(&ward, EROFS, RULE, || ward.rename("app/docs/a", "app/docs/b"));
    ward.sh("fails rm -rf app; fails sed -i s/fixed/mine/ app/docs/a");
    assert_unchanged(&ward);
}

#[test]
fn nothing_can_be_added_to_its_directory() {
    let ward = with_docs();
    let new = ward.path("app/docs/new");
    assert_refused(&ward, EROFS, RULE, || File::create(&new));
    assert_refused(&ward, EROFS, RULE, || fs::create_dir(&new));
    assert_refused(&ward, EROFS, RULE, || symlink("a", &new));
    assert_refused(&ward, EROFS, RULE, || mkfifo(&new, Mode::S_IRWXU));
    assert_refused(&ward, EROFS, RULE, || fs::hard_link(ward.path("free"), &new));
    assert_refused(&ward, EROFS, RULE, || fs::rename(ward.path("free"), &new));
    assert_refused(&ward, EROFS, RULE, || {
        File::options().write(true).custom_flags(libc::O_TMPFILE).open(ward.path("app/docs"))
    });
    assert_unchanged(&ward);
}

#[test]
fn no_rename_or_link_makes_it_writable() {
    let ward = with_docs();
    let link = || fs::hard_link(ward.path("app/docs/a"), ward.path("mine"));
    assert_refused(&ward, EACCES, RULE, link);
    assert_refused(&ward, EACCES, RULE, || ward.rename("app/docs/a", "mine"));
    assert_refused(&ward, EACCES, RULE, || ward.rename("app/docs", "mine"));
    assert_refused(&ward, EACCES, RULE, || ward.rename("app", "mine"));
    assert_refused(&ward, EACCES, RULE, || ward.exchange("spare", "app"));
    assert_refused(&ward, EACCES, RULE, || ward.exchange("app/docs/a", "free"));
    assert_unchanged(&ward);
}

#[test]
fn the_files_around_it_change_as_usual() {
    let ward = with_docs();
    let read =
        ward.sh("cp app/docs/a app/b; echo more >> app/b; ln app/b c; mv c spare; cat spare/c");
    assert_eq!(read, "fixed\nmore\n");
    assert_eq!(ward.events(&["--denied"]), []);
}

#[test]
fn a_symlinked_ancestor_cannot_supply_a_missing_one() {
    let seed =
        "mkdir -p own outer; echo planted > own/hooks; ln -s ../own outer/conf; ln -s own link";
    let ward = Sandbox::configured("view: {read_only: [./app/conf/hooks]}", seed);
    let rule = "read_only: ./app/conf/hooks";
    assert_refused(&ward, EACCES, rule, || symlink("outer", ward.path("app")));
    assert_refused(&ward, EACCES, rule, || ward.rename("link", "app"));
    assert_refused(&ward, EACCES, rule, || fs::hard_link(ward.path("link"), ward.path("app")));
    assert_refused(&ward, EACCES, rule, || ward.rename("outer", "app"));
    symlink("own", ward.path("elsewhere")).unwrap();
}
