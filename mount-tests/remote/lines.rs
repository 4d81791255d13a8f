//! Two machines that take turns, or do not, through a directory.

use super::{Machine, sandboxes};
use crate::harness::Sandbox;

pub const PUSH: &str = "push file://$SHARED/remote";
pub const PULL: &str = "pull file://$SHARED/remote";

pub fn start([a, b]: [&Machine; 2]) {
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
    b.fails(PUSH, 1, "run `wardfs pull`");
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

    assert_eq!(a.json(PULL)["outcome"], "followed");
    a.tree("").without_times().assert_eq(&b.tree("").without_times());
    assert_eq!(a.work("sed -n '1p;$p' list; ls"), "again\nlast\na\na2\nlist\n");
    a.assert_sound();
    b.assert_sound();
}

#[test]
fn a_line_is_merged_from_its_last_merged_head_though_that_fork_is_gone() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    b.work("echo b > b");
    for edit in ["echo draft > draft; echo 1 > count", "rm draft; echo 2 > count"] {
        a.work(edit);
        a.json(PUSH);
        assert_eq!(b.json(PULL)["fork"], "demo-pulled");
        b.sh("wardfs merge demo-pulled; wardfs -w demo-pulled destroy");
    }
    assert_eq!(b.work("ls; cat count"), "b\ncount\ndir\nlist\n2\n");
}

#[test]
fn a_line_with_nothing_to_merge_does_not_hold_up_a_push() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    a.sh(&format!("wardfs snapshot; wardfs {PUSH}"));
    b.json(PULL);
    a.sh(&format!("wardfs snapshot; wardfs {PUSH}"));
    b.work("echo b > b");
    b.sh(&format!("wardfs {PULL}; wardfs -w demo-pulled destroy --force"));
    assert_eq!(b.json(PUSH)["outcome"], "sent");
}

#[test]
fn a_line_is_merged_from_the_last_shared_state_though_that_is_no_longer_kept() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    a.work("echo draft > draft");
    a.json(PUSH);
    b.json(PULL);
    b.work("rm draft");
    b.json(PUSH);
    for _ in 0..4 {
        a.work("echo a >> a; wardfs bundle $SHARED/x");
    }
    a.sh(&format!("wardfs archive; wardfs revive; wardfs {PULL}; wardfs merge demo-pulled"));
    assert_eq!(a.work("ls"), "a\ndir\nlist\n");
}

#[test]
fn work_that_comes_back_by_way_of_a_third_machine_is_known_as_merged() {
    let (sandboxes, third) = (sandboxes(), Sandbox::new());
    let [a, b] = Machine::pair(&sandboxes);
    let c = Machine { sandbox: &third, setup: a.setup.clone() };
    start([&a, &b]);
    c.json(PULL);
    a.work("echo draft > draft");
    a.json(PUSH);
    for (machine, name, then) in [(&b, "b", "true"), (&c, "c", "rm draft")] {
        machine.work(&format!("echo new > {name}"));
        machine.sh(&format!("wardfs {PULL}; wardfs merge demo-pulled"));
        machine.work(then);
        machine.json(PUSH);
    }
    a.work("echo new > a");
    a.sh(&format!("wardfs {PULL}; wardfs merge demo-pulled"));
    assert_eq!(a.work("ls"), "a\nb\nc\ndir\nlist\n");
}

#[test]
fn a_push_to_a_second_remote_carries_this_machines_base() {
    let (sandboxes, third) = (sandboxes(), Sandbox::new());
    let [a, b] = Machine::pair(&sandboxes);
    let c = Machine { sandbox: &third, setup: a.setup.clone() };
    start([&a, &b]);
    for (edit, remotes) in [("one", "remote second"), ("two", "remote")] {
        a.work(&format!("echo new > {edit}"));
        a.sh(&format!("wardfs apply; for it in {remotes}; do wardfs push $SHARED/$it; done"));
        b.json(PULL);
    }
    b.json("push $SHARED/second");
    c.json("pull $SHARED/second");
    assert_eq!(c.sh("wardfs diff --name-status"), b.sh("wardfs diff --name-status"));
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
    for url in ["ftp://nowhere", "s3:/bucket/x", "user@host:dir"] {
        a.fails(&format!("archive --to {url}"), 2, "no kind of remote");
    }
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
