//! A hidden file's bytes appear nowhere in the mount.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use nix::errno::Errno::{EACCES, ENOENT, ENOTEMPTY};

use super::assert_refused;
use crate::harness::{Sandbox, assert_errno, names};

const PRIVATE: &str = "hidden: ./private";
const KEY: &str = "hidden: ./app/conf/key";
const PEM: &str = "hidden: **/*.pem";

/// Each hidden file holds `SECRET`.
fn with_secrets(more: &str) -> Sandbox {
    Sandbox::configured(
        "view: {hidden: [./private, ./app/conf/key, '**/*.pem']}",
        &format!(
            "mkdir -p private app/conf certs spare/conf
            echo SECRET | tee private/plan app/conf/key certs/site.pem
            echo public | tee open app/conf/settings certs/readme
            {more}"
        ),
    )
}

/// Reads all that can be reached, following symlinks, in the present and in every snapshot.
#[track_caller]
fn assert_nothing_leaks(ward: &Sandbox) {
    ward.snapshot("now");
    let all = ward.sh("find . .snapshots -xtype f -exec cat {} +");
    assert!(all.contains("public") && !all.contains("SECRET"), "{all}");
}

#[test]
fn a_hidden_path_is_in_no_listing() {
    let ward = with_secrets("");
    assert_eq!(names(&ward.mnt), ["app", "certs", "open", "spare"]);
    assert_eq!(names(ward.path("app/conf")), ["settings"]);
    assert_eq!(names(ward.path("certs")), ["readme"]);
    assert_nothing_leaks(&ward);
}

#[test]
fn every_lookup_of_a_hidden_path_is_refused_and_recorded() {
    let ward = with_secrets("");
    for _ in 0..3 {
        let event = assert_refused(&ward, ENOENT, KEY, || fs::read(ward.path("app/conf/key")));
        assert!(event.is("lookup", "app/conf/key"), "{event:?}");
        assert_refused(&ward, ENOENT, PRIVATE, || fs::metadata(ward.path("private/plan")));
        assert_refused(&ward, ENOENT, PRIVATE, || fs::read_dir(ward.path("private")));
        assert_refused(&ward, ENOENT, PEM, || fs::remove_file(ward.path("certs/site.pem")));
    }
}

#[test]
fn a_symlink_does_not_reach_a_hidden_file() {
    let ward = with_secrets("ln -s private/plan imported");
    ward.sh(r#"ln -s app/conf/key relative; ln -s "$MNT/private" absolute"#);
    assert_refused(&ward, ENOENT, PRIVATE, || fs::read(ward.path("imported")));
    assert_refused(&ward, ENOENT, KEY, || fs::read(ward.path("relative")));
    assert_refused(&ward, ENOENT, PRIVATE, || fs::read(ward.path("absolute/plan")));
    assert_refused(&ward, EACCES, KEY, || fs::write(ward.path("relative"), "mine"));
    assert_nothing_leaks(&ward);
}

#[test]
fn a_hard_link_from_before_the_import_is_hidden_too() {
    let ward = with_secrets("ln private/plan alias; ln private/plan spare/alias");
    assert_refused(&ward, ENOENT, PRIVATE, || fs::read(ward.path("alias")));
    assert_refused(&ward, EACCES, PRIVATE, || fs::write(ward.path("alias"), "mine"));
    assert_eq!(names(ward.path("spare")), ["conf"]);
    assert_nothing_leaks(&ward);
    ward.remount();
    assert_refused(&ward, ENOENT, PRIVATE, || fs::read(ward.path("spare/alias")));
}

#[test]
fn no_hard_link_to_a_hidden_file_can_be_made() {
    let ward = with_secrets("");
    let link = || fs::hard_link(ward.path("app/conf/key"), ward.path("alias"));
    assert_refused(&ward, ENOENT, KEY, link);
    assert_nothing_leaks(&ward);
}

#[test]
fn nothing_can_be_put_at_a_hidden_name() {
    let ward = with_secrets("");
    let open = ward.path("open");
    for (name, rule) in [("app/conf/key", KEY), ("private", PRIVATE), ("new.pem", PEM)] {
        let path = ward.path(name);
        assert_refused(&ward, EACCES, rule, || File::create(&path));
        assert_refused(&ward, EACCES, rule, || fs::create_dir(&path));
        assert_refused(&ward, EACCES, rule, || symlink("open", &path));
        assert_refused(&ward, EACCES, rule, || fs::hard_link(&open, &path));
        assert_refused(&ward, EACCES, rule, || fs::rename(&open, &path));
    }
    assert_eq!(ward.run(&["diff"]), "");
}

#[test]
fn an_ancestor_cannot_be_renamed_or_exchanged_out_of_its_rule() {
    let ward = with_secrets("");
    assert_refused(&ward, EACCES, KEY, || ward.rename("app", "moved"));
    assert_refused(&ward, EACCES, KEY, || ward.rename("app/conf", "app/moved"));
    assert_refused(&ward, EACCES, KEY, || ward.exchange("app", "spare"));
    assert_refused(&ward, EACCES, KEY, || ward.exchange("spare/conf", "app/conf"));
    assert_refused(&ward, EACCES, KEY, || ward.exchange("open", "app"));
    assert_nothing_leaks(&ward);
}

#[test]
fn a_pattern_for_any_depth_lets_directories_be_renamed() {
    let ward = with_secrets("");
    ward.rename("spare", "ordinary").unwrap();
    ward.rename("certs", "ordinary/tls").unwrap();
    assert_eq!(names(ward.path("ordinary/tls")), ["readme"]);
    assert_refused(&ward, ENOENT, PEM, || fs::read(ward.path("ordinary/tls/site.pem")));
    assert_nothing_leaks(&ward);
}

#[test]
fn a_directory_of_hidden_files_is_not_empty() {
    let ward = with_secrets("mkdir empty");
    ward.sh("rm certs/readme");
    let event = assert_refused(&ward, ENOTEMPTY, PEM, || fs::remove_dir(ward.path("certs")));
    assert!(event.is("rmdir", "certs") && event.text("reason").contains("hidden"), "{event:?}");
    assert_errno(ward.rename("empty", "certs"), ENOTEMPTY);
    assert_eq!(ward.run(&["show", "base:certs/site.pem"]), "SECRET\n");
    assert_eq!(ward.run(&["diff", "--name-status"]), "D\tcerts/readme\n");
}

#[test]
fn the_past_hides_what_the_present_does() {
    let ward = with_secrets("ln private/plan alias");
    ward.snapshot("before");
    let frozen = ward.mount_at("frozen", &["--at", "before"]);
    for top in [ward.path(".snapshots/before"), ward.path(".snapshots/base"), frozen] {
        assert_eq!(names(&top), ["app", "certs", "open", "spare"]);
        assert_refused(&ward, ENOENT, KEY, || fs::read(top.join("app/conf/key")));
        assert_refused(&ward, ENOENT, PRIVATE, || fs::read(top.join("alias")));
    }
}

#[test]
fn a_rollback_reveals_nothing() {
    let ward = with_secrets("ln private/plan alias");
    ward.sh("mv certs tls; fails rm -rf ./*; wardfs rollback base");
    assert_nothing_leaks(&ward);
}

#[test]
fn an_absolute_symlink_does_not_lead_back_into_the_root() {
    let seed = "mkdir private sub; echo secret > private/k; echo old > a
        ln -s $PWD/private/k sub/to-secret; ln -s $PWD/a sub/to-a";
    let ward = Sandbox::configured("view: {hidden: [./private]}", seed);
    assert_errno(std::fs::read(ward.path("sub/to-secret")), ENOENT);
    ward.sh("echo new > sub/to-a");
    assert_eq!(ward.read("a"), "new\n");
    assert_eq!(ward.sh_in(&ward.root, "cat a"), "old\n");
}

#[test]
fn a_secret_that_is_a_symlink_is_hidden_with_its_target() {
    let ward = Sandbox::mounted("mkdir conf; echo KEY=1 > conf/dev; ln -s conf/dev .env");
    assert_eq!(ward.sh("find . -mindepth 1"), "./conf\n");
}

#[test]
fn an_export_into_a_mount_is_refused() {
    let ward = Sandbox::mounted("echo KEY=1 > .env");
    assert!(ward.try_sh_in(&ward.mnt, "wardfs export copy 2>&1").exits(2).contains("hidden"));
    assert!(!ward.path("copy").exists());
}
