//! A rollback is live, exact and reversible.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use wardfs::api::RolledBack;

use crate::harness::{Mapping, Sandbox, Tree, VARIED, names, read_from};

const CHANGES: &str = "
    echo more >> a.txt; rm src/also-a; ln large twin; truncate -s 70000 large
    mv src/deep moved; chmod 700 tool empty; setfattr -x user.kind src
    rm link nothing; ln -s elsewhere link; mkdir nothing; rmdir empty; echo file > empty
    mkdir -p new/dir; echo new > new/dir/file";

#[test]
fn everything_comes_back_after_rm_rf_with_warm_caches() {
    let ward = Sandbox::mounted("");
    ward.sh(VARIED);
    let before = Tree::of(&ward.mnt);
    ward.snapshot("before");
    ward.sh("rm -rf ./*; test ! -e a.txt; test ! -e src");
    assert_eq!(names(&ward.mnt), [""; 0]);

    ward.run(&["rollback", "before"]);
    Tree::of(&ward.mnt).assert_eq(&before);
    ward.remount();
    Tree::of(&ward.mnt).assert_eq(&before);
    ward.assert_sound();
}

#[test]
fn a_rollback_can_itself_be_rolled_back_and_never_shortens_the_chain() {
    let ward = Sandbox::mounted(VARIED);
    let before = Tree::of(&ward.mnt);
    ward.sh(CHANGES);
    let after = Tree::of(&ward.mnt);
    let chain = ward.events(&[]);

    let mut target = "base".to_owned();
    for expected in [&before, &after, &before, &after] {
        target = ward.json::<RolledBack>(&["rollback", &target]).undo.unwrap();
        Tree::of(&ward.mnt).assert_eq(expected);
    }
    assert!(ward.events(&[]).starts_with(&chain));
    ward.assert_sound();
}

#[test]
fn cached_bytes_go_even_if_size_and_time_are_the_same() {
    let ward = Sandbox::mounted("echo old > a; touch -d @1000 a");
    assert_eq!(ward.sh("echo new > a; touch -d @1000 a; cat a"), "new\n");
    ward.run(&["rollback", "base"]);
    assert_eq!(ward.read("a"), "old\n");
}

#[test]
fn a_shell_in_a_surviving_directory_carries_on() {
    let ward = Sandbox::mounted("mkdir -p src/deep; echo old > src/deep/a");
    let ino = ward.ino("src/deep");
    let mut shell = ward.spawn(
        "cd src/deep; rm a; touch b; chmod 700 .; ls; read -r
        env pwd -P; ls; cat a; echo later > c",
    );
    assert_eq!(shell.line(), "b");
    ward.run(&["rollback", "base"]);
    shell.send("go on");
    assert_eq!(ward.path("src/deep"), shell.line());
    assert_eq!([shell.line(), shell.line()], ["a", "old"]);
    shell.finish();
    assert_eq!((ward.ino("src/deep"), ward.read("src/deep/c")), (ino, "later\n".into()));
}

#[test]
fn an_old_handle_or_mapping_cannot_touch_the_restored_file() {
    let ward = Sandbox::mounted("echo old > a");
    let (mut file, ino) = (ward.open("a"), ward.ino("a"));
    let mut mapping = Mapping::of(&file);
    mapping.write(0, b"new");
    let undo = ward.run(&["rollback", "base"]);

    mapping.write(0, b"MAP");
    file.set_len(8).unwrap();
    file.write_all(b"H").unwrap();
    file.sync_all().unwrap();
    assert_eq!(read_from(&file), "HAP\n\0\0\0\0");
    drop((file, mapping));

    assert_ne!(ward.ino("a"), ino);
    assert_eq!(ward.read("a"), "old\n");
    assert_eq!(ward.read(format!(".snapshots/{}/a", undo.trim())), "new\n");
    ward.remount();
    assert_eq!(ward.read("a"), "old\n");
}

#[test]
fn an_unchanged_file_keeps_its_number_and_its_handles() {
    let ward = Sandbox::mounted("touch same changed");
    let (mut file, ino) = (ward.open("same"), ward.ino("same"));
    ward.sh("echo new > changed; wardfs rollback base");
    file.write_all(b"still open").unwrap();
    assert_eq!((ward.ino("same"), ward.read("same")), (ino, "still open".into()));
}

#[test]
fn chosen_paths_are_restored_alone_and_stamped() {
    let ward = Sandbox::mounted("mkdir dir; echo old | tee a b dir/c; touch -d @1000 a b dir/c");
    ward.sh("echo new | tee a b dir/d; rm dir/c");
    ward.sh("cd dir; wardfs rollback base ../a .");
    assert_eq!(ward.sh("ls dir; cat a b dir/c"), "c\nold\nnew\nold\n");
    assert_eq!(ward.sh("find a dir/c ! -newer b"), "");
}

#[test]
fn a_chosen_path_brings_its_missing_directories() {
    let ward = Sandbox::mounted("mkdir -p x/y; touch x/y/wanted x/y/other");
    ward.sh("rm -r x; wardfs rollback base x/y/wanted");
    assert_eq!(ward.sh("find -type f"), "./x/y/wanted\n");
}

#[test]
fn touch_stamps_only_what_is_restored() {
    let ward = Sandbox::mounted("echo old | tee same changed; touch -d @1000 same changed");
    ward.sh("echo new > changed; wardfs rollback --touch base");
    assert_eq!(ward.sh("cat changed; find -type f -newermt @1000"), "old\n./changed\n");
}

#[test]
fn a_dry_run_lists_the_changes_and_makes_none() {
    let ward = Sandbox::mounted("touch edited removed");
    ward.sh("echo new | tee edited made; rm removed");
    let (before, head) = (Tree::of(&ward.mnt), ward.status().summary.head_seq);
    let report: Value = ward.json(&["rollback", "base", "--dry-run"]);
    let changes = json!([
        {"path": "edited", "status": "modified"},
        {"path": "made", "status": "deleted"},
        {"path": "removed", "status": "added"},
    ]);
    assert_eq!((&report["changes"], &report["undo"]), (&changes, &Value::Null));
    assert_eq!(ward.status().summary.head_seq, head);
    Tree::of(&ward.mnt).assert_eq(&before);
}

#[test]
fn rollbacks_return_while_tools_are_at_work() {
    let ward = Sandbox::mounted(VARIED);
    let mut tools = ward.spawn(
        "exec 2> /dev/null; set +e; echo started
        while :; do mkdir -p src/new; cp large src/new; mv src/deep src/new; rm -r src/*; done &
        while :; do grep -rq absent src; ls -lR > /dev/null; echo more >> a.txt; done",
    );
    tools.line();
    for _ in 0..30 {
        ward.run(&["rollback", "base"]);
    }
    drop(tools);
    ward.run(&["rollback", "base"]);
    Tree::of(&ward.mnt).assert_eq(&Tree::of(&ward.root));
    ward.assert_sound();
}

#[test]
fn the_root_is_never_written_and_its_later_edits_stay_out() {
    let ward = Sandbox::mounted(VARIED);
    let imported = Tree::of(&ward.root);
    ward.sh(&format!("{CHANGES}; wardfs rollback base"));
    Tree::of(&ward.root).assert_eq(&imported);
    fs::write(ward.root.join("large"), "edited outside").unwrap();
    ward.remount();
    Tree::of(&ward.mnt).assert_eq(&imported);
}

#[test]
fn a_shell_in_a_renamed_directory_moves_back_with_it() {
    let ward = Sandbox::mounted("mkdir -p old/inner");
    let path = ward.sh("mv old new; cd new/inner; wardfs rollback base >&2; /bin/pwd");
    assert_eq!(path.trim_end(), ward.path("old/inner").to_str().unwrap());
}
