//! `undo` takes back one step and keeps the rest.

use wardfs::api::Merged;

use crate::harness::{Sandbox, Tree, VARIED};

#[test]
fn a_step_goes_whole_and_redo_returns_it() {
    let ward = Sandbox::mounted(VARIED);
    let before = Tree::of(&ward.mnt).without_times();
    ward.step(
        "rm -r src a.txt pipe; mv large big; echo more >> tool; chmod 644 binary; mkdir -p x/y",
    );
    let after = Tree::of(&ward.mnt).without_times();
    for _ in 0..2 {
        ward.run(&["undo"]);
        Tree::of(&ward.mnt).without_times().assert_eq(&before);
        ward.run(&["gc"]);
        ward.run(&["redo"]);
        Tree::of(&ward.mnt).without_times().assert_eq(&after);
    }
    assert!(ward.try_run(&["redo"]).stderr.contains("no undo"));
    ward.assert_sound();
}

#[test]
fn it_walks_back_past_steps_that_only_read() {
    let ward = Sandbox::mounted("git init -q; echo 0 > a; git add .; git commit -qm one");
    ward.step("echo 1 > a");
    ward.step("cat a; echo > scratch; rm scratch");
    ward.step("echo 2 > a");
    ward.step("touch a; git status");
    for (step, left) in [(3, "1\n"), (1, "0\n")] {
        assert_eq!(ward.json::<Merged>(&["undo"]).step, Some(step));
        assert_eq!(ward.read("a"), left);
    }
    assert!(ward.try_run(&["undo"]).stderr.contains("no step is left"));
    assert!(ward.try_run(&["undo", "--step", "2"]).stderr.contains("changed nothing"));
    assert!(ward.try_run(&["undo", "--step", "9"]).stderr.contains("no step 9"));
    assert_eq!(ward.sh("for _ in 1 2; do wardfs redo > /dev/null; cat a; done"), "1\n2\n");
}

#[test]
fn later_and_synced_work_stays_even_after_the_versions_between_are_reclaimed() {
    for gc in ["true", "wardfs gc"] {
        let ward = Sandbox::mounted("seq 9 > a");
        ward.step(
            r#"sed -i 1s/.*/first/ a; mkdir d; echo 1 > d/first
            sed -i 5s/.*/user/ "$ROOT/a"; echo 1 > "$ROOT/users"; wardfs sync
            sed -i 3s/.*/first/ a"#,
        );
        ward.step("sed -i 9s/.*/second/ a; echo 2 > d/second");
        ward.sh(gc);
        assert_eq!(ward.merged(&["undo", "--step", "1"]), ["M a", "D d/first"]);
        assert_eq!(
            ward.sh("xargs < a; ls users d/*"),
            "1 2 3 4 user 6 7 8 second\nd/second\nusers\n"
        );
    }
}

#[test]
fn later_work_on_the_same_lines_is_a_conflict() {
    let ward = Sandbox::mounted("echo 0 > a");
    ward.step("echo 1 > a; echo 1 > b");
    ward.step("echo 2 > a");
    assert_eq!(ward.conflicts(&["undo", "--step", "1"]), ["a"]);
    assert_eq!(ward.merged(&["undo", "--step", "1", "--ours"]), ["D b"]);
    assert_eq!(ward.read("a"), "2\n");
}

#[test]
fn a_rollback_takes_steps_and_undos_out_of_the_walk() {
    let ward = Sandbox::mounted("echo 0 > a");
    ward.step("echo 1 > a");
    ward.snapshot("one");
    ward.step("echo 2 > a");
    ward.step("echo 3 > a");
    ward.run(&["rollback", "one"]);
    for _ in 0..2 {
        assert_eq!(ward.json::<Merged>(&["undo"]).step, Some(1));
        assert_eq!(ward.read("a"), "0\n");
        ward.run(&["rollback", "one"]);
    }
}

#[test]
fn one_agents_changes_go_from_between_anothers() {
    let ward = Sandbox::mounted("seq 9 > shared");
    ward.mount_at("other", &["--agent", "other"]);
    let turn = |line: u32| {
        ward.sh(&format!(
            "echo > own{line}; cd ../other; echo > others{line}; echo > others{line}b"
        ));
    };
    (1..4).for_each(turn);
    ward.snapshot("disjoint");
    ward.sh(
        "sed -i 1s/.*/own/ shared; sed -i 5s/.*/other/ ../other/shared; sed -i 9s/.*/own/ shared",
    );
    ward.run(&["undo", "--agent", "other"]);
    assert_eq!(
        ward.sh("xargs < shared; ls | xargs"),
        "own 2 3 4 5 6 7 8 own\nown1 own2 own3 shared\n"
    );

    // With only the snapshots left, changes to one file cannot be told apart.
    ward.run(&["redo"]);
    ward.run(&["gc"]);
    let refused = ward.try_run(&["undo", "--agent", "other"]);
    assert!(refused.stderr.contains("other work also changed"), "{refused}");
    ward.run(&["rollback", "disjoint"]);
    ward.run(&["undo", "--agent", "other"]);
    assert_eq!(ward.sh("ls | xargs"), "own1 own2 own3 shared\n");
}
