//! What `diff` shows beyond changed lines.

use serde_json::{Value, json};

use super::{repository, sh};
use crate::harness::{Sandbox, Tree};

#[test]
fn renames_are_found_and_git_applies_them() {
    let ward = Sandbox::mounted(
        r"mkdir dir; seq 100 > edited; seq 200 300 > same; seq 400 500 > gone; ln -s same link
        echo twin | tee dir/one > dir/two; (printf '\0'; seq 600 700) > binary; echo x > tool",
    );
    ward.sh(
        r"mv edited 'new name'; echo more >> 'new name'; mv same program; chmod +x program tool
        rm gone; seq 800 900 > unrelated; mv link link2; mv dir moved; mv binary b2; echo 1 >> b2",
    );
    assert_eq!(
        ward.run(&["diff", "--name-status"]),
        "R099\tbinary\tb2\nD\tgone\nR100\tlink\tlink2\nR100\tdir/one\tmoved/one\nR100\tdir/two\tmoved/two\n\
         R098\tedited\tnew name\nR100\tsame\tprogram\nM\ttool\nA\tunrelated\n"
    );
    assert!(!ward.run(&["diff", "--name-status", "--no-renames"]).contains('R'));
    let stat = ward.run(&["diff", "--stat"]);
    assert!(stat.contains(" same => program (mode 100755) |   0"), "{stat}");
    assert!(stat.contains("binary => b2 ") && stat.contains("Bin 405 -> 407 bytes"), "{stat}");
    let file: Value = ward.json(&["diff", "--", "edited", "new name"]);
    assert_eq!(
        [&file["status"], &file["old_path"], &file["similarity"], &file["lines"]["added"]],
        [&json!("renamed"), &json!("edited"), &json!(98), &json!(1)]
    );
    ward.sh_in(&ward.root, "wardfs diff | git apply");
    Tree::of(&ward.root).without_times().assert_eq(&Tree::of(&ward.mnt).without_times());
}

#[test]
fn new_commits_are_named_beside_the_patch() {
    sh(
        &repository("git branch old"),
        r#"agent status -s; agent gc -q; is "$(wardfs diff 2>&1)" ''
        commit agent a; agent commit -q --allow-empty -m $'second\e[2J'; agent branch -qD old
        says 0 '.git: 2 new commits' wardfs diff --stat
        [[ $said == *"$(agent rev-parse --short=10 HEAD~) agent a"* && $said == *'second\u{1b}[2J'* ]]
        [[ $said == *'old is deleted'* && $said != *first* ]]
        is "$(wardfs diff --name-status 2> /dev/null)" $'M\ta'
        wardfs apply; is "$(wardfs diff 2>&1)" ''"#,
    );
}

#[test]
fn only_a_terminal_gets_colour_and_a_pager() {
    sh(
        &repository(""),
        r#"commit agent a; export TERM=xterm PAGER='sed s/^/general:/'
        terminal() { script -qec "$*" /dev/null; }
        says 0 $'\e[32m+by the agent' terminal wardfs diff; [[ $said == *'general:.git: 1 new commit'* ]]
        WARDFS_PAGER='sed s/^/own:/' says 0 own: terminal wardfs diff; [[ $said != *general:* ]]
        says 0 $'\e[32m' terminal wardfs diff --no-pager; [[ $said != *general:* ]]
        says 0 '+by the agent' wardfs diff; [[ $said != *general:* && $said != *$'\e'* ]]
        PAGER=true says 0 '' terminal wardfs diff
        PAGER=no-such-pager says 2 'pager was not found' terminal wardfs diff"#,
    );
}
