//! Sixteen workers under continual snapshots and rollbacks, for `WARDFS_STRESS_SECONDS`.

use std::time::{Duration, Instant};
use std::{fs, thread};

use super::setting;
use super::usage::{Usage, assert_levels_off};
use crate::harness::{Sandbox, wait_until};

const WORKERS: usize = 16;
const JOBS: [&str; 5] = ["map", "build", "execute", "rename", "delete"];
const STALLED_AFTER: Duration = Duration::from_secs(60);
const SAMPLES: u32 = 30;
/// What no rollback excuses.
const FAULTS: [&str; 7] = [
    "Input/output error",
    "Transport endpoint",
    "Bad file descriptor",
    "Bad address",
    "Bus error",
    "Segmentation fault",
    "wrong byte",
];

/// Whether each of a worker's rounds succeeded.
fn rounds(sandbox: &Sandbox, worker: usize) -> Vec<bool> {
    let statuses = fs::read_to_string(sandbox.dir.join(format!("rounds/{worker}")));
    statuses.unwrap_or_default().lines().map(|status| status == "0").collect()
}

/// Returns the number of rollbacks.
fn change_history(sandbox: &Sandbox, until: Instant) -> usize {
    let (mut random, mut snapshots) = (fastrand::Rng::with_seed(1), Vec::new());
    while Instant::now() < until {
        snapshots.push(sandbox.snapshot("latest"));
        thread::sleep(Duration::from_millis(random.u64(..200)));
        let recent = &snapshots[snapshots.len().saturating_sub(8)..];
        sandbox.run(&["rollback", random.choice(recent).unwrap()]);
        match snapshots.len() % 20 {
            5 => drop(sandbox.run(&["gc"])),
            10 => drop(sandbox.run(&["diff", "--stat"])),
            _ => {}
        }
    }
    snapshots.len()
}

/// Samples the daemon, and fails if a worker stalls.
fn watch(sandbox: &Sandbox, daemon: u32, duration: Duration) -> Vec<Usage> {
    let start = Instant::now();
    let mut progress = [(0, start); WORKERS];
    println!("seconds  RssAnon KiB  descriptors  (packs)  threads  rounds");
    let sample = |_| {
        thread::sleep(duration / SAMPLES);
        for (worker, (known, since)) in progress.iter_mut().enumerate() {
            let done = rounds(sandbox, worker).len();
            if done > *known {
                (*known, *since) = (done, Instant::now());
            }
            assert!(since.elapsed() < STALLED_AFTER, "worker {worker} has stalled");
        }
        let usage @ Usage { memory_kib, descriptors, packs, threads } = Usage::of(daemon);
        let (seconds, done) = (start.elapsed().as_secs(), progress.iter().map(|(done, _)| done));
        let done: usize = done.sum();
        println!(
            "{seconds:7}  {memory_kib:11}  {descriptors:11}  {packs:7}  {threads:7}  {done:6}"
        );
        usage
    };
    (0..SAMPLES).map(sample).collect()
}

fn withstand_load(settings: &str) {
    let duration = Duration::from_secs(setting("WARDFS_STRESS_SECONDS", 15));
    let sandbox = Sandbox::configured(settings, r#"cp "$(type -P true)" true"#);
    sandbox.allow(2 * duration + 3 * STALLED_AFTER);
    sandbox.mkdir("rounds");
    fs::write(sandbox.dir.join("worker.sh"), include_str!("worker.sh")).unwrap();
    fs::write(sandbox.mnt.join("mapper.c"), include_str!("mapper.c")).unwrap();
    sandbox.sh("cc mapper.c -o mapper");
    let daemon = sandbox.status().daemon_pid;

    let jobs = JOBS.iter().cycle().take(WORKERS).enumerate();
    let start = |(worker, job)| sandbox.spawn(&format!("bash $SANDBOX/worker.sh {job} {worker}"));
    let workers = Vec::from_iter(jobs.map(start));
    let (samples, rollbacks) = thread::scope(|scope| {
        let history = scope.spawn(|| change_history(&sandbox, Instant::now() + duration));
        (watch(&sandbox, daemon, duration), history.join().unwrap())
    });

    // With the rollbacks over, every job must work again.
    for worker in 0..WORKERS {
        let before = rounds(&sandbox, worker).len();
        let succeeds = || rounds(&sandbox, worker)[before..].contains(&true);
        wait_until(&format!("worker {worker} succeeds"), succeeds);
    }
    fs::write(sandbox.dir.join("stop"), "").unwrap();
    workers.into_iter().for_each(|worker| worker.finish());

    let all = Vec::from_iter((0..WORKERS).flat_map(|worker| rounds(&sandbox, worker)));
    let (whole, events) = (all.iter().filter(|ok| **ok).count(), sandbox.status().summary.head_seq);
    println!("{whole} of {} rounds succeeded; {rollbacks} rollbacks; {events} events", all.len());
    let errors = sandbox.sh("cat $SANDBOX/errors");
    let faults = errors.lines().filter(|line| FAULTS.iter().any(|fault| line.contains(fault)));
    assert_eq!(Vec::from_iter(faults.take(10)), [""; 0]);
    assert!(rollbacks > 1);
    assert_eq!(sandbox.status().daemon_pid, daemon);
    sandbox.assert_sound();
    assert_levels_off(&samples);
}

#[test]
fn workers_go_on_under_snapshots_and_rollbacks() {
    withstand_load("");
}

#[test]
fn workers_go_on_under_automatic_snapshots_too() {
    withstand_load("lifecycle: {snapshot_interval: 50}");
}
