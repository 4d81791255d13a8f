//! Machines whose chains have diverged, though only one at a time changes files.

use super::lines::{PULL, PUSH, start};
use super::{Machine, sandboxes};
use crate::harness::Sandbox;

fn labels(machine: &Machine) -> Vec<String> {
    machine.snapshots().into_iter().filter_map(|(_, label)| label).collect()
}

#[test]
fn machines_that_read_between_turns_need_no_fork_and_resume_each_others_checkpoints() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    for (turn, (from, to)) in [(&a, &b), (&b, &a), (&a, &b), (&a, &b)].into_iter().enumerate() {
        to.work("cat list");
        from.work(&format!(
            "mv dir* dir{turn}; echo {turn} | wardfs snapshot turn{turn} --state -; echo x > late"
        ));
        assert_eq!(from.json(PUSH)["outcome"], "sent");
        to.sh("wardfs gc");
        assert_eq!(to.json(PULL)["outcome"], "followed");
        assert_eq!(to.json(PULL)["outcome"], "up_to_date");
        to.tree("").without_times().assert_eq(&from.tree("").without_times());
        assert_eq!(to.json("resume --dry-run")["state"], turn);
    }
    for machine in [&a, &b] {
        assert_eq!(labels(machine), ["turn0", "turn1", "turn2", "turn3"]);
        assert_eq!(machine.sh("wardfs list --json | wc -l"), "1\n");
        machine.assert_sound();
    }
    assert_eq!(b.sh("wardfs apply >&2; ls"), "dir3\nlate\nlist\n");
}

#[test]
fn a_push_after_another_lines_sends_only_what_is_new() {
    let (sandboxes, third) = (sandboxes(), Sandbox::new());
    let [a, b] = Machine::pair(&sandboxes);
    a.sandbox.create("head -c 500K /dev/urandom > noise");
    a.json(PUSH);
    for (turn, machine) in [&b, &a, &b, &a].into_iter().enumerate() {
        machine.json(PULL);
        machine.work(&format!("echo new > new{turn}"));
        let bytes = machine.json(PUSH)["bytes"].as_u64().unwrap();
        assert!(bytes < 20 << 10, "{turn}: {bytes}");
        a.work("true");
    }
    a.json(PUSH);
    let c = Machine { sandbox: &third, setup: a.setup.clone() };
    c.json(PULL);
    c.assert_same_as(&a);
    assert_eq!(c.work("echo *"), "new0 new1 new2 new3 noise\n");
}

#[test]
fn a_workspace_that_is_mounted_or_was_changed_since_it_followed_gets_a_fork() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    a.work("echo draft > draft");
    a.json(PUSH);
    b.work("true");
    assert_eq!(b.json(PULL)["outcome"], "followed");

    a.work("echo more > more");
    a.json(PUSH);
    b.work(&format!("wardfs {PULL} | grep 'fork demo-pulled'; test ! -e more; rm draft"));
    a.work("echo 7 | wardfs snapshot --state -; rm more; echo last > last");
    a.json(PUSH);
    assert_eq!(b.json(PULL)["fork"], "demo-pulled");
    assert_eq!(b.json("-w demo-pulled resume --dry-run")["state"], 7);
    b.sh("wardfs merge demo-pulled");
    assert_eq!(b.work("ls"), "dir\nlast\nlist\n");
    b.assert_sound();
}

#[test]
fn the_other_lines_events_are_kept_until_the_record_is_purged() {
    let sandboxes = sandboxes();
    let [a, b] = Machine::pair(&sandboxes);
    start([&a, &b]);
    let shared = b.sh("wardfs log --json");
    a.work("echo a > a");
    a.json(PUSH);
    b.work("echo b > b");
    let file = b.json(PULL)["events"].as_str().unwrap().to_owned();
    assert_eq!(shared + &b.sh(&format!("cat {file}")), a.sh("wardfs log --json"));
    assert_eq!(b.sh(&format!("wardfs log --file {file} --path a")), a.sh("wardfs log --path a"));
    b.assert_sound();
    b.sh(&format!("wardfs destroy --force --purge; test ! -e {file}"));
}
