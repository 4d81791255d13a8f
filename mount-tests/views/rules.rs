//! Which rule applies: defaults, built-in rules, `exclude`, and `explain`.

use std::fs::{self, File};

use nix::errno::Errno::{ENOENT, EROFS};
use serde_json::{Value, json};

use super::assert_refused;
use crate::harness::{Sandbox, assert_errno, names};

#[test]
fn a_read_write_list_makes_the_rest_read_only() {
    let ward = Sandbox::configured("view: {read_write: [./src]}", "mkdir src; touch a");
    ward.sh("touch src/new; cat a");
    assert_refused(&ward, EROFS, "default: read_only", || File::create(ward.path("a")));
    assert_refused(&ward, EROFS, "default: read_only", || File::create(ward.path("new")));
}

#[test]
fn a_missing_directory_that_a_rule_names_can_be_made() {
    let ward = Sandbox::configured("view: {read_write: [./build/out]}", "");
    assert_eq!(ward.sh("mkdir -p build/out; echo made > build/out/a; cat build/out/a"), "made\n");
    assert_refused(&ward, EROFS, "default: read_only", || fs::create_dir(ward.path("build/b")));
}

#[test]
fn a_hidden_default_shows_only_the_way_to_what_is_listed() {
    let ward = Sandbox::configured(
        "view: {default: hidden, read_write: [./a/mine]}",
        "mkdir -p a/mine a/other b; touch a/mine/file a/file",
    );
    assert_eq!(ward.sh("find"), ".\n./a\n./a/mine\n./a/mine/file\n");
    assert_refused(&ward, ENOENT, "default: hidden", || fs::read(ward.path("a/file")));
}

#[test]
fn the_strictest_class_wins_and_an_exception_lifts_one() {
    let ward = Sandbox::configured(
        "view: {read_write: [.], read_only: [./docs, '!docs/notes'], hidden: [./docs/private]}",
        "mkdir docs; touch docs/{guide,notes,private}",
    );
    ward.sh("echo mine > docs/notes");
    assert_eq!(names(ward.path("docs")), ["guide", "notes"]);
    assert_refused(&ward, EROFS, "read_only: ./docs", || File::create(ward.path("docs/guide")));
}

#[test]
fn patterns_cover_paths_that_are_made_later() {
    let ward = Sandbox::configured("view: {read_only: ['*.lock']}", "");
    ward.sh("mkdir -p new/deep");
    assert_refused(&ward, EROFS, "read_only: *.lock", || {
        File::create(ward.path("new/deep/a.lock"))
    });
}

#[test]
fn untracked_secret_files_are_hidden_by_their_own_paths() {
    let ward = Sandbox::new();
    ward.sh_in(
        &ward.root,
        "git init -q; mkdir keys; touch .env.test; git add .env.test
        touch .env .env.example .netrc keys/id_ed25519 keys/id_ed25519.pub",
    );
    let created: Value = ward.json(&["create", "--from", "."]);
    assert_eq!(created["secrets"], json!([".env", ".netrc", "keys/id_ed25519"]));
    ward.mount();
    assert_eq!(names(&ward.mnt), [".env.example", ".env.test", ".git", "keys"]);
    assert_eq!(names(ward.path("keys")), ["id_ed25519.pub"]);
    assert_refused(&ward, ENOENT, "hidden: .env (secret file)", || fs::read(ward.path(".env")));
    ward.sh("mkdir package; touch package/.env");
    ward.remount();
    assert_eq!(ward.sh("find -name .env"), "./package/.env\n");
}

#[test]
fn an_exception_shows_a_secret_file() {
    let ward = Sandbox::configured("view: {hidden: ['!.env']}", "touch .env .netrc");
    assert_eq!(names(&ward.mnt), [".env"]);
}

#[test]
fn the_configuration_is_read_only_and_the_stores_copy_rules() {
    let ward = Sandbox::mounted("touch a; echo 'workspace: {view: {hidden: [./a]}}' > wardfs.yaml");
    assert_errno(File::create(ward.path("wardfs.yaml")), EROFS);
    assert_errno(fs::remove_file(ward.path("wardfs.yaml")), EROFS);
    fs::write(ward.root.join("wardfs.yaml"), "workspace: {}").unwrap();
    ward.remount();
    assert_eq!(names(&ward.mnt), ["wardfs.yaml"]);
}

#[test]
fn hiding_a_file_that_git_tracks_gets_a_warning() {
    let ward = Sandbox::new();
    let said = ward.sh_in(
        &ward.root,
        "git init -q; touch plans; git add plans
        echo 'workspace: {view: {hidden: [./plans]}}' > wardfs.yaml
        wardfs create 2>&1 > /dev/null",
    );
    assert!(said.contains("plans") && said.contains("history"), "{said}");
}

#[test]
fn excluded_paths_are_not_imported_but_can_be_made() {
    let ward = Sandbox::configured(
        "exclude: [node_modules, '*.log']",
        "mkdir -p web/node_modules/x; touch web/index.js web/debug.log",
    );
    assert_eq!(ward.run(&["show", "base:web"]), "index.js\n");
    assert_eq!(ward.sh("mkdir web/node_modules; ls web"), "index.js\nnode_modules\n");
}

#[test]
fn a_view_can_do_without_snapshots() {
    let ward = Sandbox::configured("view: {snapshots: false}", "touch a");
    ward.snapshot("before");
    assert_errno(fs::metadata(ward.path(".snapshots")), ENOENT);
}

#[test]
fn explain_names_the_class_and_the_rule() {
    let ward = Sandbox::configured(
        "view: {read_only: [./docs], hidden: ['*.pem']}",
        "mkdir docs; touch docs/a free; ln docs/a alias",
    );
    for (path, class, rule, exists, via) in [
        ("free", "read_write", "default: read_write", true, None),
        ("docs/a", "read_only", "read_only: ./docs", true, None),
        ("alias", "read_only", "read_only: ./docs", true, Some("docs/a")),
        ("docs/new.pem", "hidden", "hidden: *.pem", false, None),
    ] {
        let expected =
            json!({"path": path, "class": class, "rule": rule, "exists": exists, "via": via});
        assert_eq!(ward.json::<Value>(&["explain", path]), expected);
    }
    let plain = ward.sh("cd docs; wardfs explain a");
    assert!(plain.contains("docs/a") && plain.contains("read_only: ./docs"), "{plain}");
}

#[test]
fn rules_for_the_projects_files_leave_git_working() {
    let ward = Sandbox::configured(
        "view: {hidden: [secrets/, '*.key', logs/], read_only: [config, .git/hooks]}",
        "git init -q; echo 1 > a; git add a; git commit -qm a; git branch secrets/x
        git branch foo.key; mkdir certs; touch certs/a.key",
    );
    ward.sh(
        "git checkout -q secrets/x; git commit -qm b --allow-empty; git branch -m foo.key b.key
        git config user.name me; git reflog | grep -c commit; git fsck
        fails touch .git/hooks/pre-push; fails mkdir logs
        mkdir other; for to in .git/certs other/.git; do fails mv certs $to; done",
    );
}
