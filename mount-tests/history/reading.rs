//! REFs, `show`, `diff` and `export`.

use std::fs;

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{Sandbox, Tree, VARIED, noise, wait_until};

#[test]
fn every_form_of_ref_names_its_state() {
    let ward = Sandbox::mounted("echo imported > a");
    ward.sh("echo first > a");
    let first = ward.snapshot("label");
    ward.sh("echo second > a; wardfs snapshot label; echo between > a");
    let write = ward.events(&["--type", "write"]).pop().unwrap();
    let time: Timestamp = write.ts.parse().unwrap();
    ward.sh("echo last > a");

    for (reference, expected) in [
        ("base".to_owned(), "imported\n"),
        (first, "first\n"),
        ("label".to_owned(), "second\n"),
        (format!("@{}", write.seq), "between\n"),
        (write.ts.clone(), "between\n"),
        (time.display_with_offset(Offset::constant(8)).to_string(), "between\n"),
        (write.ts.replace('T', " ").replace('Z', ""), "between\n"),
    ] {
        assert_eq!(ward.run(&["show", &format!("{reference}:a")]), expected, "{reference}");
        ward.run(&["rollback", &reference]);
        assert_eq!(ward.read("a"), expected, "{reference}");
    }
}

#[test]
fn a_ref_can_be_some_time_ago() {
    let ward = Sandbox::mounted("echo imported > a");
    ward.sh("echo edited > a; wardfs status");
    let ripe = Timestamp::now() + SignedDuration::from_secs(1);
    wait_until("a second has passed", || Timestamp::now() > ripe);
    assert_eq!(ward.run(&["show", "1s ago:a"]), "edited\n");
    let before_the_import = ward.try_run(&["show", "1h30m ago:a", "--json"]).exits(2);
    assert!(before_the_import.contains("unknown_ref"), "{before_the_import}");
}

#[test]
fn show_prints_files_links_and_directories() {
    let ward = Sandbox::mounted(VARIED);
    let bytes = noise(1, 300_000);
    fs::write(ward.path("src/noise"), &bytes).unwrap();
    ward.sh("wardfs snapshot before; rm -r src/noise link");
    assert!(ward.try_run(&["show", "before:src/noise"]).stdout == bytes);
    assert_eq!(ward.run(&["show", "before:link"]).trim_end(), "src/main.rs");
    assert_eq!(ward.sh("cd src/deep; wardfs show before:./er"), "file\n");
    let shown: Value = ward.json(&["show", "before:a.txt"]);
    assert_eq!((&shown["text"], &shown["size"]), (&json!("one\n"), &json!(4)));
}

#[test]
fn git_applies_a_diff_forwards_and_backwards() {
    let ward = Sandbox::mounted(
        r"mkdir dir; seq 1000 > long; printf 'no end' > open; printf 'a\r\n' > dos
        printf '\0\1\2' > binary; echo x | tee tool removed becomes-link dir/a; ln -s long link",
    );
    let imported = Tree::of(&ward.root).without_times();
    ward.sh(r"sed -i '5d; 500s/$/ edited/' long; printf ' yet' >> open; printf 'b\r\n' >> dos
        printf '\377\0' >> binary; chmod +x tool; rm removed; mv dir moved; touch empty
        ln -sf open link; ln -sf long becomes-link; echo new > 'with space'");
    ward.sh_in(&ward.root, "wardfs diff | git apply");
    Tree::of(&ward.root).without_times().assert_eq(&Tree::of(&ward.mnt).without_times());
    ward.sh_in(&ward.root, r#"wardfs diff "$(wardfs snapshot)" base | git apply"#);
    Tree::of(&ward.root).without_times().assert_eq(&imported);
}

#[test]
fn a_diff_takes_two_refs_paths_and_shorter_forms() {
    let ward = Sandbox::mounted("mkdir dir; seq 3 | tee a dir/b");
    ward.sh("seq 2 5 > a; wardfs snapshot half; rm dir/b; echo new > c");
    assert_eq!(ward.run(&["diff", "--name-status"]), "M\ta\nA\tc\nD\tdir/b\n");
    assert_eq!(ward.run(&["diff", "--name-status", "half"]), "A\tc\nD\tdir/b\n");
    assert_eq!(ward.run(&["diff", "--name-status", "--", "dir"]), "D\tdir/b\n");
    let stat: Value = ward.json(&["diff", "--stat", "base", "half"]);
    assert_eq!((&stat["path"], &stat["lines"]), (&json!("a"), &json!({"added": 2, "removed": 1})));
    assert_eq!(ward.run(&["diff", "half", "half"]), "");
}

#[test]
fn a_diff_leaves_out_git_directories_and_ignored_files_and_says_so() {
    let ward = Sandbox::mounted("git init -q; echo '*.log' > .gitignore");
    ward.sh("touch a debug.log; git add .; git commit -qm first");
    let usual = ward.try_run(&["diff", "--name-status"]);
    assert_eq!(usual.exits(0), "A\ta\n");
    assert!(usual.stderr.contains("--ignored") && usual.stderr.contains(".git"), "{usual}");
    assert_eq!(ward.run(&["diff", "--name-status", "--ignored"]), "A\ta\nA\tdebug.log\n");
    assert_eq!(ward.run(&["diff", "--name-status", "--", "debug.log"]), "A\tdebug.log\n");
}

#[test]
fn an_export_is_the_whole_tree_now_or_earlier() {
    let ward = Sandbox::mounted(&format!("echo secret > .env; {VARIED}"));
    ward.sh("rm -r src; echo more >> a.txt");
    ward.run(&["export", "../now"]);
    ward.run(&["export", "../then", "--at", "base"]);
    Tree::of(ward.dir.join("now")).without(".env").assert_eq(&Tree::of(&ward.mnt));
    Tree::of(ward.dir.join("then")).assert_eq(&Tree::of(&ward.root));
}
