//! Forks share their parent's past, go their own way, and merge back.

use crate::harness::{Sandbox, Tree, VARIED};

impl Sandbox {
    /// Forks a workspace, and mounts the fork beside `mnt` under its name.
    fn fork(&self, parent: &str, name: &str, flags: &[&str]) -> std::path::PathBuf {
        self.run(&[&["-w", parent, "fork", name], flags].concat());
        self.mount_at(name, &["-w", name])
    }
}

#[test]
fn a_fork_outlives_what_its_parent_deletes_and_the_reverse() {
    let ward = Sandbox::mounted("echo K=1 > .env");
    ward.sh(VARIED);
    let whole = Tree::of(&ward.mnt);
    let [kept, emptied] = ["kept", "emptied"].map(|name| ward.fork("demo", name, &[]));
    ward.sh_in(&emptied, "rm -r src large; echo own > a.txt");
    let (below, own) = (ward.fork("emptied", "below", &[]), Tree::of(&emptied));
    ward.sh("rm -rf ./* ../emptied/*; wardfs gc");
    ward.kill_daemon();
    ward.sh_in(&ward.dir, "for name in kept emptied below; do wardfs -w $name mount $name; done");
    Tree::of(&kept).assert_eq(&whole);
    Tree::of(&below).assert_eq(&own);
    assert_eq!(ward.sh_in(&emptied, "ls -A; wardfs verify > /dev/null"), "");
    assert_eq!(ward.status().summary.name, "demo", "the root picks no fork");
    ward.assert_sound();
}

#[test]
fn a_fork_begins_at_any_state_and_knows_its_base() {
    let ward = Sandbox::mounted("echo 0 > a");
    ward.sh("echo 1 > a; wardfs snapshot one; echo 2 > a; echo 2 > b; wardfs apply b");
    for (at, a, unapplied) in [("one", "1\n", "M\ta\n"), ("base", "0\n", "")] {
        let fork = ward.fork("demo", &format!("at-{at}"), &["--at", at]);
        ward.run(&["gc"]);
        assert_eq!(ward.sh_in(&fork, "cat a"), a);
        assert_eq!(ward.sh_in(&fork, "wardfs diff --name-status"), unapplied);
    }
    assert_eq!(ward.merged(&["-w", "at-one", "apply"]), ["M a"]);
    assert_eq!(ward.user("cat a b"), "1\n2\n");
}

#[test]
fn ten_forks_work_side_by_side_and_merge_back() {
    let ward = Sandbox::mounted(
        "git init -q; echo deps > .gitignore; mkdir deps; echo lib > deps/lib; seq 40 > a",
    );
    let packs = || ward.sh("du -sb \"$WARDFS_HOME/packs\"");
    let stored = packs();
    let forks = Vec::from_iter((1..=10).map(|n| ward.fork("demo", &format!("f{n}"), &[])));
    assert_eq!(packs(), stored);
    let work = |(n, fork): (u32, &std::path::PathBuf)| {
        ward.spawn_in(
            fork,
            &format!("cp deps/lib deps/{n}; sed -i {}s/.*/fork/ a; echo > own{n}", n * 3),
        )
    };
    Vec::from_iter((1..).zip(&forks).map(work)).into_iter().for_each(|work| work.finish());
    for n in 1..=10 {
        assert_eq!(ward.merged(&["merge", &format!("f{n}")]).len(), 3);
    }
    assert_eq!(ward.sh("grep -c fork a; cat deps/* | wc -l; ls own* | wc -l"), "10\n11\n10\n");
}

#[test]
fn a_second_merge_brings_only_what_is_new_unless_the_first_was_rolled_back() {
    let ward = Sandbox::mounted("echo 0 > a");
    let fork = ward.fork("demo", "fork", &[]);
    ward.sh("echo parent > a; wardfs snapshot before; echo fork | tee ../fork/a ../fork/b");
    assert_eq!(ward.conflicts(&["merge", "fork"]), ["a"]);
    assert_eq!(ward.merged(&["merge", "fork", "--ours"]), ["A b"]);
    ward.sh_in(&fork, "echo again > b; wardfs gc");
    assert_eq!(ward.merged(&["merge", "fork"]), ["M b"]);
    ward.run(&["rollback", "before"]);
    assert_eq!(ward.merged(&["merge", "fork", "--theirs"]), ["M a", "A b"]);

    let refused = ward.try_run(&["-w", "fork", "merge", "demo"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("not a fork of"), "{refused}");
    ward.run(&["-w", "fork", "fork", "below"]);
    assert!(ward.try_run(&["merge", "below"]).stderr.contains("wardfs -w fork merge below"));
}

#[test]
fn what_a_fork_synced_stays_the_users_and_its_secrets_stay_hidden() {
    let ward = Sandbox::mounted("echo 0 > a");
    ward.fork("demo", "fork", &[]);
    ward.user(
        "echo trial > a; echo K=1 > .env; wardfs -w fork sync; wardfs merge fork; echo 0 > a",
    );
    assert_eq!(ward.sh("cat a; ls -A"), "trial\na\n");
    assert!(ward.merged(&["apply"]).is_empty());
    assert_eq!(ward.merged(&["sync"]), ["M a"]);
}

#[test]
fn where_both_have_synced_only_the_forks_own_edits_are_merged() {
    let ward = Sandbox::mounted("seq 9 | tee a b > c");
    ward.sh("sed -i 7s/.*/parent/ c");
    let fork = ward.fork("demo", "fork", &[]);
    ward.user("sed -i 1s/.*/trial/ a b c; mkdir d; echo user > d/new; wardfs -w fork sync");
    ward.user("sed -i '1s/.*/1/;9s/.*/user/' a c; wardfs sync");
    ward.sh_in(&fork, "sed -i 5s/.*/fork/ a; sed -i 1s/.*/fork/ b d/new");
    ward.user("wardfs merge fork; wardfs apply");
    assert_eq!(
        ward.user("for name in a b c d/new; do xargs < $name; done"),
        "1 2 3 4 fork 6 7 8 user\nfork 2 3 4 5 6 7 8 9\n1 2 3 4 5 6 parent 8 user\nfork\n"
    );
    ward.assert_sides_are_equal();
}

#[test]
fn a_users_edit_that_loses_in_a_merge_is_not_overwritten_by_the_next_apply() {
    let ward = Sandbox::mounted("echo 0 > a; mkdir d");
    ward.fork("demo", "fork", &[]);
    ward.sh("rmdir d; echo agent | tee a d");
    ward.user("echo user | tee a d/new; wardfs -w fork sync; wardfs merge fork --ours");
    assert_eq!(ward.conflicts(&["apply"]), ["a", "d"]);
}

#[test]
fn a_commit_that_a_fork_synced_and_the_user_dropped_does_not_come_back() {
    for meanwhile in ["", "wardfs sync"] {
        let ward = Sandbox::mounted("git init -q; echo 0 > a; git add a; git commit -qm first");
        let fork = ward.fork("demo", "fork", &[]);
        ward.user(
            "echo 1 > a; git commit -qam trial; wardfs -w fork sync; git reset -q --hard HEAD~",
        );
        ward.sh_in(&fork, "touch new");
        ward.user(&format!("{meanwhile}\nwardfs merge fork; wardfs apply; wardfs sync"));
        for side in [&ward.root, &ward.mnt] {
            let said =
                ward.sh_in(side, "git fsck --no-dangling; git log --format=%s; git status -s");
            assert_eq!(said, "first\n?? new\n", "{meanwhile}");
        }
    }
}

#[test]
fn the_command_that_reverses_names_the_same_workspace() {
    let ward = Sandbox::mounted("");
    ward.sh_in(&ward.fork("demo", "fork", &[]), "touch new");
    let said = ward.try_run(&["-w", "fork", "apply"]).stderr;
    assert!(said.contains("`wardfs -w fork apply --undo`"), "{said}");
}
