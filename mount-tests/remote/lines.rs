//! Two machines that take turns, or do not, through a directory.

use super::{Machine, sandboxes};

const PUSH: &str = "push file://$SHARED/remote";
const PULL: &str = "pull file://$SHARED/remote";

fn start([a, b]: [&Machine; 2]) {
    a.sandbox.create("seq 20 > list; mkdir dir; echo old > dir/file");
    a.json(PUSH);
    b.sh("seq 20 > list; mkdir dir; echo old > dir/file");
    b.json(&format!("{PULL} --root ."));
}

#[test]
fn machines_that_take_turns_stay_one_line_and_each_root_gets_all_changes() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    for (turn, (from, to)) in [(&a, &b), (&b, &a), (&a, &b)].into_iter().enumerate() {
        from.work(&format!("mv dir* dir{turn}; echo {turn} >> list; wardfs snapshot turn{turn}"));
        from.sh("wardfs apply");
        assert_eq!(from.json(PUSH)["outcome"], "sent");
        from.sh("wardfs gc");
        assert_eq!(from.json(PUSH)["outcome"], "up_to_date");
        assert_eq!(to.json(PUSH)["outcome"], "behind");
        assert_eq!(to.json(PULL)["outcome"], "updated");
        to.assert_same_as(from);
    }
    b.sh("wardfs sync; wardfs apply");
    assert_eq!(b.sh("ls; tail -3 list"), "dir2\nlist\n0\n1\n2\n");

    a.work("echo late > late");
    a.json(PUSH);
    b.sh("wardfs destroy --purge");
    b.json(PULL);
    b.assert_same_as(&a);
    assert_eq!(b.sh("wardfs diff --name-status"), a.sh("wardfs diff --name-status"));
}

#[test]
fn a_line_that_has_diverged_arrives_as_a_fork_and_merges_both_ways() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    a.work("sed -i 1s/.*/first/ list; wardfs snapshot theirs; echo a > a; ln a a2; rm -r dir");
    a.json(PUSH);
    b.work("sed -i 20s/.*/last/ list");
    b.sh("wardfs gc");
    let before = b.tree("");
    b.fails(PUSH, 1, "brings that line as a fork");
    assert_eq!(b.json(PULL)["fork"], "demo-pulled");
    b.tree("").assert_eq(&before);
    assert!(b.sh("wardfs -w demo-pulled show theirs:list").starts_with("first\n"));
    b.fails(PUSH, 1, "merge demo-pulled");
    b.sh("wardfs merge demo-pulled");

    a.work("sed -i 1s/.*/again/ list");
    a.json(PUSH);
    b.fails(PUSH, 1, "not merged here");
    assert_eq!(b.json(PULL)["fork"], "demo-pulled");
    b.sh("wardfs merge demo-pulled; wardfs -w demo-pulled destroy --force");
    assert_eq!(b.json(PULL)["outcome"], "up_to_date");
    assert_eq!(b.json(PUSH)["outcome"], "sent");

    assert_eq!(a.json(PULL)["outcome"], "forked");
    a.sh("wardfs merge demo-pulled");
    a.tree("").without_times().assert_eq(&b.tree("").without_times());
    assert_eq!(a.work("sed -n '1p;$p' list; ls"), "again\nlast\na\na2\nlist\n");
    a.assert_sound();
    b.assert_sound();
}

#[test]
fn a_pull_leaves_a_mounted_workspace_alone_and_refuses_a_damaged_remote() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.fails(PULL, 2, "no such directory");
    a.sandbox.create("head -c 100000 /dev/urandom > noise");
    a.sh("wardfs mount $MNT");
    a.json(PUSH);
    b.fails(&format!("{PULL} -w other"), 2, "pick one with -w: demo");
    for object in ["heads/*/*", "blobs/*/index/*", "blobs/*/packs/*"] {
        for damage in ["truncate -s -9 $0", "printf xyz | dd of=$0 bs=1 seek=60 conv=notrunc"] {
            b.sh(&format!(
                "cd $SHARED; rm -rf bad; cp -a remote bad; sh -c '{damage}' bad/{object}"
            ));
            b.fails("pull $SHARED/bad", 3, "damaged or incomplete");
        }
    }
    b.assert_is_empty();
    b.json(PULL);
    b.work("echo new > new");
    b.json(PUSH);
    a.fails(PULL, 3, "in use here");
    a.sh("test ! -e $MNT/new");
    a.assert_sound();
}

#[test]
fn an_archive_goes_to_a_remote_and_comes_back_after_it_is_destroyed() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("echo old > file");
    a.work("echo new > file; wardfs snapshot done");
    a.fails("archive --to ftp://nowhere", 2, "no kind of remote");
    assert_eq!(a.json("status")["state"], "active");
    assert_eq!(a.json("archive --to $SHARED/remote")["pushed"]["outcome"], "sent");
    assert_eq!(b.json(PULL)["state"], "archived");
    b.assert_same_as(&a);

    a.sh("wardfs destroy --force");
    assert_eq!(a.json(&format!("{PULL} --root ."))["state"], "active");
    assert_eq!(
        a.sh("wardfs apply >&2; wardfs gc >&2; cat file; wardfs show done:file"),
        "new\nnew\n"
    );
    assert_eq!(a.sh("wardfs log --type archive,destroy,revive | wc -l"), "3\n");
    a.assert_sound();
    a.json(PUSH);
    assert_eq!(b.json(PULL)["state"], "active");
    b.assert_same_as(&a);
}
