//! `apply` brings everything over, and never takes away what the user did.

use wardfs::api::Merged;

use crate::harness::{Sandbox, Tree, VARIED};

const LINES: &str = "seq 9 > a; seq 9 > b; mkdir d; seq 9 > d/c";

#[test]
fn everything_arrives_and_everything_can_be_taken_back() {
    let ward =
        Sandbox::mounted("mkdir was-dir; echo 1 > was-dir/x; echo 2 > was-file; echo 3 > mode");
    let before = Tree::of(&ward.root);
    ward.sh(&format!("{VARIED} rm -r was-dir was-file; ln -s a.txt was-dir; mkdir was-file"));
    ward.sh("echo in > was-file/in; chmod 600 mode");
    assert!(!ward.merged(&["apply", "--dry-run"]).is_empty());
    Tree::of(&ward.root).assert_eq(&before);

    ward.run(&["apply"]);
    ward.assert_sides_are_equal();
    assert!(ward.merged(&["sync"]).is_empty() && ward.merged(&["apply"]).is_empty());
    ward.run(&["gc"]);
    ward.remount();
    ward.run(&["apply", "--undo"]);
    Tree::of(&ward.root).without_times().assert_eq(&before.without_times());
    assert!(ward.try_run(&["apply", "--undo"]).stderr.contains("no apply"));
    assert!(ward.merged(&["sync"]).is_empty());
    ward.run(&["apply"]);
    ward.assert_sides_are_equal();
    ward.assert_sound();
}

#[test]
fn edits_of_one_file_combine_and_an_undo_keeps_the_users() {
    let ward = Sandbox::mounted(LINES);
    ward.sh("sed -i 1s/.*/agent/ a; chmod +x a");
    ward.user("sed -i 5s/.*/user/ a");
    assert_eq!(ward.merged(&["apply"]), ["M a"]);
    ward.user("test -x a; sed -i 9s/.*/later/ a");
    ward.run(&["sync"]);
    ward.assert_sides_are_equal();
    ward.run(&["apply", "--undo"]);
    assert_eq!(ward.user("fails test -x a; xargs < a"), "1 2 3 4 user 6 7 8 later\n");
    assert_eq!(ward.merged(&["apply"]), ["M a"]);
    assert_eq!(ward.user("xargs < a"), "agent 2 3 4 user 6 7 8 later\n");
}

#[test]
fn a_conflict_changes_nothing_and_either_flag_settles_it_for_good() {
    let clashes = [
        ("echo user > a", "echo agent > a", "a"),
        ("rm a", "echo agent > a", "a"),
        ("echo user > a", "rm a", "a"),
        ("echo user > new", "echo agent > new", "new"),
        ("echo user > new", "mkdir new; echo agent > new/x", "new"),
        ("mv d ../elsewhere; ln -s ../elsewhere d", "echo agent > d/c", "d"),
        ("echo user > d/mine", "rm -r d; echo agent > d", "d"),
    ];
    for (user, agent, path) in clashes {
        let ward = Sandbox::mounted(LINES);
        ward.sh(&format!("{agent}; echo too > b"));
        ward.user(user);
        let users = Tree::of(&ward.root).without_times();
        assert_eq!(ward.conflicts(&["apply"]), [path], "{user}");
        assert_eq!(ward.conflicts(&["sync"]), [path], "{user}");

        ward.run(&["apply", "--theirs"]);
        ward.assert_sides_are_equal();
        ward.run(&["apply", "--undo"]);
        Tree::of(&ward.root).without_times().assert_eq(&users);

        assert_eq!(ward.merged(&["apply", "--ours"]), ["M b"], "{user}");
        assert!(ward.merged(&["apply"]).is_empty());
        ward.run(&["sync"]);
        ward.assert_sides_are_equal();
        Tree::of(&ward.root).without_times().without("b").assert_eq(&users.without("b"));
        ward.user("if test -e ../elsewhere; then seq 9 | cmp - ../elsewhere/c; fi");
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_is_still_the_users() {
    let ward = Sandbox::mounted("echo 1 > a; touch -d @1000 a");
    ward.sh("echo agent > a");
    ward.user("echo 2 > a; touch -d @1000 a");
    assert_eq!(ward.conflicts(&["apply"]), ["a"]);
}

#[test]
fn a_directory_that_the_agent_removed_stays_for_the_users_new_file() {
    let ward = Sandbox::mounted(LINES);
    ward.sh("rm -r d");
    ward.user("echo mine > d/mine");
    assert_eq!(ward.merged(&["apply"]), ["D d/c"]);
    assert_eq!(ward.merged(&["sync"]), ["A d/mine"]);
    ward.assert_sides_are_equal();
}

#[test]
fn a_rollback_past_a_sync_never_reverts_the_users_edits() {
    for paths in [&[][..], &["a", "new", "d"]] {
        let ward = Sandbox::mounted(LINES);
        ward.sh("echo agent > b");
        ward.snapshot("early");
        ward.user("echo user > a; echo user > new; rm -r d");
        ward.run(&["sync"]);
        ward.run(&[&["rollback", "early"], paths].concat());
        assert_eq!(ward.sh("wc -l < a"), "9\n");
        assert_eq!(ward.merged(&["apply"]), ["M b"]);
        assert_eq!(ward.merged(&["sync"]), ["M a", "D d/c", "A new"]);
        ward.assert_sides_are_equal();
    }
}

#[test]
fn base_follows_what_was_applied_and_synced() {
    let ward = Sandbox::mounted(LINES);
    ward.sh("echo 1 > a; echo 2 > b; mv d e");
    assert_eq!(ward.merged(&["apply", "a", "d", "e"]), ["M a", "D d/c", "A e/c"]);
    ward.user("echo 3 > new");
    ward.run(&["sync"]);
    ward.run(&["gc"]);
    assert_eq!(ward.run(&["diff", "--name-status"]), "M\tb\n");
    assert_eq!(ward.sh("cat .snapshots/base/{a,new}; wardfs show base:b | wc -l"), "1\n3\n9\n");
    ward.sh("rm -r e new; echo 4 > a");
    ward.run(&["rollback", "base"]);
    ward.assert_sides_are_equal();
    ward.assert_sound();
}

#[test]
fn ignored_files_come_only_when_named_or_asked_for_and_excluded_ones_never() {
    let seed = "git init -q; printf 'out/\\n*.o\\n' > .gitignore; echo 1 > kept.o; git add -f .";
    let ward = Sandbox::configured("exclude: [./cache]", seed);
    ward.sh("mkdir out cache; touch out/x out/y a.o cache/z; echo 2 > kept.o");
    let merged: Merged = ward.json(&["apply"]);
    assert_eq!((merged.changes.len(), merged.ignored), (1, 3));
    assert_eq!(ward.merged(&["apply", "out/x"]), ["A out/x"]);
    assert_eq!(ward.merged(&["apply", "--ignored"]), ["A a.o", "A out/y"]);
    let Merged { changes, notes, .. } = ward.json(&["apply", "cache"]);
    assert!(changes.is_empty() && notes[0].contains("`exclude`"), "{notes:?}");
    ward.user("fails test -e cache; mkdir cache; touch cache/mine");
    assert!(ward.merged(&["sync"]).is_empty());
}

#[test]
fn a_program_does_not_arrive_setuid() {
    let ward = Sandbox::mounted("");
    ward.sh("echo > tool; chmod 6755 tool");
    ward.run(&["apply"]);
    assert_eq!(ward.user("stat -c %a tool"), "755\n");
}

#[test]
fn picking_a_directory_brings_nothing_that_was_declined_or_held_back() {
    let ward =
        Sandbox::mounted("mkdir .claude d gone kept; echo old | tee d/x gone/y kept/z to-dir");
    ward.sh("chmod 700 .claude d; echo new | tee .claude/settings.json d/x; rm -r gone kept to-dir
        touch kept; mkdir to-dir; touch to-dir/in");
    // They are .claude, d, d/x, gone/y, kept, kept/z, to-dir and to-dir/in.
    let said = ward.user(r"printf '%s\n' y y n y y n n y | wardfs apply -i 2>&1");
    assert!(said.contains("settings.json was held back"), "{said}");
    let left = ward.user("stat -c %a d; ls -A . .claude | xargs; cat d/x kept/z to-dir");
    assert_eq!(left, "700\n.: .claude d kept to-dir .claude:\nold\nold\nold\n");
    ward.run(&["apply", ".", ".claude/settings.json"]);
    ward.assert_sides_are_equal();
}

#[test]
fn the_user_picks_files_one_by_one() {
    let ward = Sandbox::mounted(LINES);
    ward.sh("echo agent | tee a b d/c e");
    ward.user("printf 'y\\nq\\n' | wardfs apply -i; printf 'y\\n' | wardfs apply -i; fails grep -r agent .");
    let asked =
        ward.user("cd d; printf 'n\\nwhat\\nd\\nY\\nn\\na\\n' | wardfs apply -i 2>&1 > /dev/null");
    assert!(asked.contains("+++ b/b\n") && asked.contains("+agent"), "{asked}");
    assert_eq!(ward.user("grep -rl agent . | sort | xargs"), "./b ./e\n");
}

#[test]
fn an_ordinary_user_applies_in_read_only_directories() {
    let said = crate::users::with_nobody(
        r#"install -d -o nobody nobody/root; mkdir nobody/root/z; chmod 755 nobody/root/z
        nobody bash -euo pipefail <<'END'
        cd root; mkdir kept gone; echo old | tee kept/a > gone/b; chmod 555 kept gone
        show() { grep -r . | sort | xargs; stat -c '%n %a' [a-y]* | xargs; }
        wardfs run -- sh -ec 'echo new > kept/a; chmod +w gone; rm -r gone; mkdir made
            echo new > made/c; chmod 555 made' 2> /dev/null
        wardfs apply &> /dev/null; show
        wardfs apply --undo &> /dev/null; show
        # Root owns z here, but not in the workspace.
        wardfs run -- sh -c 'rmdir z; mkdir z; echo new > z/x' 2> /dev/null
        wardfs apply 2>&1 | grep -c 'nothing was applied' || show
END"#,
    );
    let (new, old) =
        ("kept/a:new made/c:new\nkept 555 made 555", "gone/b:old kept/a:old\ngone 555 kept 555");
    assert_eq!(said, format!("{new}\n{old}\n1\n{old}\n"));
}

#[test]
fn diff_leaves_out_what_exclude_keeps_from_an_apply() {
    let ward = Sandbox::configured("exclude: [out/]", "");
    ward.sh("mkdir out; echo 1 | tee out/a > b");
    let said = ward.try_run(&["diff", "--name-status"]);
    assert_eq!(said.exits(0), "A\tb\n");
    assert!(said.stderr.contains("1 changed file under `exclude`"), "{said}");
    assert_eq!(ward.run(&["diff", "--name-status", "--", "."]), "A\tb\n");
    assert_eq!(ward.run(&["diff", "--name-status", "--", "out"]), "A\tout/a\n");
    assert_eq!(ward.run(&["diff", "--name-status", "@1"]), "A\tb\nA\tout/a\n");
    assert_eq!(ward.merged(&["apply"]), ["A b"]);
}

#[test]
fn one_name_of_a_file_brings_the_others_that_it_had() {
    let ward = Sandbox::mounted("mkdir d; echo 1 > a; ln a d/b; ln a parted");
    ward.sh("rm parted; echo own > parted; echo 2 >> a; ln a new");
    assert_eq!(ward.merged(&["apply", "a"]), ["M a", "M d/b"]);
    assert_eq!(ward.user("test a -ef d/b -a ! -e new; cat d/b parted"), "1\n2\n1\n");
    ward.run(&["apply", "--undo"]);
    assert_eq!(ward.user("test a -ef d/b; cat d/b"), "1\n");
    assert_eq!(ward.merged(&["apply", "d"]), ["M a", "M d/b"]);
}

#[test]
fn an_ordinary_user_applies_in_a_read_only_root() {
    let said = crate::users::with_nobody(
        r#"install -d -o nobody nobody/root
        nobody bash -euo pipefail <<'END'
        cd root; echo old > a; chmod 555 .
        wardfs run -- sh -c 'echo new > a' 2> /dev/null
        wardfs apply > /dev/null; echo $(cat a; ls -A; stat -c %a .)
        wardfs apply --undo > /dev/null; echo $(cat a; ls -A; stat -c %a .)
END
        chown root nobody/root
        nobody sh -c 'cd root; wardfs apply 2>&1 | grep -c "make its directory writable"'"#,
    );
    assert_eq!(said, "new a 555\nold a 555\n1\n");
}
