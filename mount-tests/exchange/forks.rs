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
