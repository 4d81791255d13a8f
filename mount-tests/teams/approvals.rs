//! `ask` rules, and what an approval lets through.

use std::fs;
use std::io::Write;

use nix::errno::Errno;
use wardfs::api::{Approval, ApprovalStatus};

use super::{pair, set_view};
use crate::harness::{Sandbox, assert_errno, names};

const SEED: &str = "mkdir deploy src; echo one > deploy/a; echo one > deploy/b; echo one > conf";

fn asking() -> Sandbox {
    Sandbox::configured("view: {ask: [./deploy, ./conf]}", SEED)
}

fn pending(ward: &Sandbox) -> Vec<Approval> {
    ward.json_lines(&["approvals"])
}

/// Approves the one change that awaits it, which must be to `path`.
#[track_caller]
fn approve(ward: &Sandbox, path: &str, flags: &[&str]) -> String {
    let [approval] = &pending(ward)[..] else { panic!("expected one: {:?}", pending(ward)) };
    assert_eq!(approval.path.to_string(), path);
    ward.run(&[&["approve", &approval.id], flags].concat());
    approval.id.clone()
}

#[test]
fn a_change_is_refused_then_let_through_once_and_all_of_it_is_recorded() {
    let ward = asking();
    let write = |path, text| fs::write(ward.path(path), text);
    assert_eq!(ward.read("deploy/a"), "one\n");
    for _ in 0..3 {
        assert_errno(write("deploy/a", "two"), Errno::EACCES);
    }
    let id = approve(&ward, "deploy/a", &[]);
    ward.kill_daemon();
    ward.mount();
    assert_errno(write("deploy/new", "two"), Errno::EACCES);
    write("deploy/a", "two").unwrap();
    assert_errno(write("deploy/a", "three"), Errno::EACCES);
    assert_errno(fs::remove_file(ward.path("deploy/a")), Errno::EACCES);
    assert_eq!(ward.read("deploy/a"), "two");

    let mut story = ward.events(&[]);
    story.retain(|event| event.text("approval") == id);
    let told = Vec::from_iter(story.iter().map(|e| format!("{} {}", e.kind, e.outcome)));
    assert_eq!(told, ["open denied", "open denied", "open denied", "approve ok", "open ok"]);
    assert_eq!(story[0].text("rule"), "ask: ./deploy");
    assert_eq!(format!("{}\n", story[3].text("by")), ward.sh("id -un"));
    ward.assert_sound();
}

#[test]
fn one_approval_is_one_save_however_the_editor_goes_about_it() {
    let by_backup = r#"perl -e '$f = shift; rename $f, "$f~" or die; open F, ">", $f or die;
        print F "two\n"; close F; chmod 0640, $f or die; unlink "$f~" or die'"#;
    let by_temporary = r#"f() { echo two > "$1.tmp.7"; mv "$1.tmp.7" "$1"; }; f"#;
    let by_mkstemp = r#"f() { t=$(mktemp "$1.XXXXXXXXXXXX"); echo two > $t; mv $t "$1"; }; f"#;
    let ward = asking();
    let editors = [
        "sed -i s/one/two/",
        "perl -i -pe s/one/two/",
        "install -m 600 ../new",
        "cp -p ../new",
        by_backup,
        by_mkstemp,
        by_temporary,
    ];
    fs::write(ward.dir.join("new"), "two\n").unwrap();
    for (editor, path) in editors.iter().flat_map(|editor| [(editor, "deploy/a"), (editor, "conf")])
    {
        let edit = || ward.try_sh_in(&ward.mnt, &format!("{editor} {path}"));
        assert_ne!(edit().code, Some(0), "{editor}");
        assert_eq!(ward.read(path), "one\n", "{editor}");
        approve(&ward, path, &[]);
        edit().exits(0);
        assert_eq!((&*ward.read(path), names(ward.path("deploy")).len()), ("two\n", 2), "{editor}");
        assert!(ward.json_lines::<Approval>(&["approvals", "--all"]).is_empty(), "{editor}");
        ward.run(&["rollback", "base"]);
    }
    ward.assert_sound();
}

#[test]
fn a_temporary_file_never_enters_the_workspace_unasked() {
    let (ward, b) = pair("view: {ask: [./deploy]}, agents: {a: {}, b: {}}", SEED);
    ward.sh("echo draft > deploy/x.tmp; grep -q draft deploy/x.tmp; for n in {1..70}; do : > deploy/$n.tmp; done");
    assert!(pending(&ward).is_empty() && !b.join("deploy/70.tmp").exists());
    assert_eq!(ward.run(&["diff", "--name-status"]), "");
    ward.sh("rm deploy/70.tmp; fails test -e deploy/70.tmp; fails mv deploy/69.tmp deploy/c");
    approve(&ward, "deploy/c", &[]);
    ward.sh("mv deploy/69.tmp deploy/c; test $(stat -c %h deploy/c) = 1");
    ward.sh("fails sed -i s/one/two/ deploy/a");
    approve(&ward, "deploy/a", &[]);
    let blamed = ward.sh("sed -i s/one/two/ deploy/a; wardfs blame --json deploy/a");
    assert!(blamed.contains("sed -i"), "{blamed}");
    ward.assert_sound();
}

#[test]
fn always_holds_for_that_agent_and_path_until_it_is_withdrawn() {
    let (ward, b) = pair("view: {ask: [./deploy]}, agents: {a: {}, b: {}}", SEED);
    ward.sh("fails touch deploy/a");
    let id = approve(&ward, "deploy/a", &["--always"]);
    ward.sh("for n in 1 2 3; do echo $n >> deploy/a; sed -i 1d deploy/a; done; fails rm deploy/b");
    assert_errno(fs::write(b.join("deploy/a"), ""), Errno::EACCES);
    assert_eq!(ward.json::<Approval>(&["deny", &id]).status, ApprovalStatus::Denied);
    ward.sh("fails rm deploy/a");
    assert_eq!(ward.read("deploy/a"), "3\n");
    assert_eq!(ward.events(&["--type", "deny"])[0].text("approval"), id);
    ward.try_run(&["approve", &id]).exits(2);
}

#[test]
fn moves_and_links_across_the_rule_are_asked_about_too() {
    let ward = asking();
    ward.sh("touch src/x; ln src/x src/y; echo > src/y");
    for (change, path) in [
        ("ln src/x deploy/x", "deploy/x"),
        ("mv deploy/b src/b", "deploy/b"),
        ("mv deploy elsewhere", "deploy"),
        ("mv elsewhere deploy", "deploy"),
    ] {
        ward.sh(&format!("fails {change}"));
        approve(&ward, path, &[]);
        ward.sh(change);
    }
    assert_errno(fs::write(ward.path("src/y"), "through another name"), Errno::EACCES);
}

#[test]
fn an_open_handle_is_asked_about_when_the_rule_arrives() {
    let ward = Sandbox::configured("", SEED);
    let mut file = ward.open("conf");
    set_view(&ward, "view: {ask: [./conf]}");
    assert_errno(file.write_all(b"t"), Errno::EACCES);
    approve(&ward, "conf", &[]);
    [b"t", b"w", b"o"].iter().for_each(|byte| file.write_all(*byte).unwrap());
    assert_eq!(ward.read("conf"), "two\n");
}

#[test]
fn a_flood_files_a_bounded_number_and_leaves_room_for_other_agents() {
    let (ward, b) = pair("view: {ask: [./deploy]}, agents: {a: {}, b: {}}", SEED);
    for n in 0..300 {
        assert_errno(fs::write(ward.path(format!("deploy/{n}")), ""), Errno::EACCES);
    }
    assert_errno(fs::write(b.join("deploy/a"), ""), Errno::EACCES);
    let filed = pending(&ward);
    assert_eq!((filed.len(), &*filed[100].agent), (101, "b"));
    assert_eq!(ward.events(&["--denied"]).len(), 301);
}

#[test]
fn an_agent_lists_only_its_own_approvals_and_decides_none() {
    let (ward, b) = pair("view: {ask: [./deploy]}, agents: {a: {}, b: {}}", SEED);
    assert_errno(fs::write(b.join("deploy/b"), ""), Errno::EACCES);
    let script = r#"echo two > deploy/a
        test "$(wardfs approvals --json | wc -l)" = 1 || exit 1
        id=$(wardfs approvals --json | cut -d'"' -f4)
        ! wardfs approve $id && ! wardfs deny $id && ! wardfs view set -c ../settings.yaml"#;
    let said = ward.try_run(&["run", "--agent", "a", "--", "sh", "-c", script]);
    said.exits(0);
    assert!(said.to_string().contains("awaits approval"), "{said}");
    assert_eq!(pending(&ward).len(), 2);
}
