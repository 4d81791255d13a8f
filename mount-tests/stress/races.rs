//! Commands that race to start the daemon, and to stop it.

use std::{fs, thread};

use crate::harness::{Outcome, Sandbox};

const COMMANDS: usize = 20;

fn at_once(count: usize, command: impl Fn(usize) -> Outcome + Sync) -> Vec<Outcome> {
    thread::scope(|scope| {
        let command = &command;
        let running = Vec::from_iter((0..count).map(|n| scope.spawn(move || command(n))));
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn twenty_commands_start_one_daemon() {
    let sandbox = Sandbox::new();
    for outcome in at_once(COMMANDS, |n| sandbox.try_run(&["create", &format!("w{n}")])) {
        outcome.exits(0);
    }
    assert_eq!(sandbox.run(&["list", "--json"]).lines().count(), COMMANDS);
    let log = fs::read_to_string(sandbox.store.join("daemon.log")).unwrap();
    assert_eq!(log.matches("serves as process").count(), 1, "{log}");
}

#[test]
fn commands_that_race_with_stop_each_take_effect_once() {
    const ROUNDS: usize = 5;
    let sandbox = Sandbox::new();
    sandbox.create("echo one > file");
    for _ in 0..ROUNDS {
        let command = |n| match n % 6 {
            2 => sandbox.try_run(&["stop"]),
            4 => sandbox.try_run(&["verify"]),
            5 => sandbox.try_run(&["fsck", "--full"]),
            _ => sandbox.try_run(&["snapshot"]),
        };
        at_once(24, command).iter().for_each(|outcome| drop(outcome.exits(0)));
    }
    assert_eq!(sandbox.status().snapshots, 12 * ROUNDS as u64);
    sandbox.assert_sound();
}

#[test]
fn a_mount_that_races_with_stop_succeeds() {
    let sandbox = Sandbox::new();
    sandbox.create("echo one > file");
    for _ in 0..20 {
        let commands = [&["mount", sandbox.mnt.to_str().unwrap()][..], &["stop"]];
        let outcomes = at_once(2, |n| sandbox.try_run(commands[n]));
        outcomes[0].exits(0);
        let stop = &outcomes[1];
        assert!(stop.code == Some(0) || stop.stderr.contains("still serves"), "{stop}");
        assert_eq!(sandbox.sh("cat file"), "one\n");
        sandbox.unmount();
    }
}
