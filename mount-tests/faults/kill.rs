//! `kill -9` of the daemon loses nothing that was acknowledged.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wardfs::api::{SnapshotInfo, Summary};

use super::rounds;
use super::worker::{Worker, events_after};
use crate::harness::{Sandbox, Tree, names, wait_until};

const ROUNDS_PER_STORE: usize = 10;
/// Stores that are worked on at once.
const LANES: usize = 4;
const SIDES: [&str; 2] = ["heads", "tails"];

#[test]
fn nothing_acknowledged_is_lost_at_any_moment() {
    let rounds = rounds("WARDFS_KILL_ROUNDS", 20);
    let steps: usize = thread::scope(|scope| {
        let lanes = rounds.chunks(rounds.len().div_ceil(LANES).max(ROUNDS_PER_STORE)).map(|lane| {
            scope.spawn(|| lane.chunks(ROUNDS_PER_STORE).map(kill_in_new_store).sum::<usize>())
        });
        Vec::from_iter(lanes).into_iter().map(|lane| lane.join().unwrap()).sum()
    });
    println!("{} kills, {steps} acknowledged steps", rounds.len());
    assert!(steps > rounds.len());
}

fn kill_in_new_store(rounds: &[u64]) -> usize {
    let ward = Sandbox::mounted("mkdir a b coin; seq 30000 > large");
    ward.sh("for side in heads tails; do
        rm -f coin/*; for n in 1 2 3; do seq $n 20000 > coin/$side$n; done
        wardfs snapshot $side
    done");
    rounds.iter().map(|&round| kill_round(&ward, round)).sum()
}

/// Returns how many steps were acknowledged.
fn kill_round(ward: &Sandbox, round: u64) -> usize {
    let mut rng = Rng::with_seed(round);
    let status = ward.status();
    let mut workers = ["a", "b"].map(|name| Worker::new(ward, name, rng.u64(..)));
    let mut operator = Operator::new(ward, round);
    // Some rounds last long enough for a checkpoint that no command asked for.
    let lifetime = if round % 50 == 7 { rng.u64(1000..1200) } else { rng.u64(..100) };
    let is_killed = AtomicBool::new(false);
    thread::scope(|scope| {
        for worker in &mut workers {
            scope.spawn(|| {
                let error = worker.until_it_fails(100);
                assert!(is_killed.load(Relaxed), "round {round}: {error}");
            });
        }
        scope.spawn(|| while lifetime < 1000 && operator.command(&is_killed) {});
        thread::sleep(Duration::from_millis(lifetime));
        is_killed.store(true, Relaxed);
        ward.kill(status.daemon_pid);
        (0..rng.u8(..3)).for_each(|_| kill_during_recovery(ward, &mut rng));
        // If the notifier was blocked, the workers wait until a command clears the dead mount.
        ward.run(&["list"]);
    });

    ward.mount();
    println!("round {round}");
    let events = events_after(ward, status.summary.head_seq);
    let steps = workers.map(|worker| {
        let acknowledged = worker.acknowledged.len();
        worker.survivors(&events, acknowledged);
        acknowledged
    });
    operator.check();
    ward.assert_sound();
    steps.iter().sum()
}

/// Starts a daemon as a command does, so as to know its pid before it answers.
fn kill_during_recovery(ward: &Sandbox, rng: &mut Rng) {
    let lock = File::open(ward.store.join("lock")).unwrap();
    // A command that was under way may have started one already.
    if lock.try_lock().is_ok() {
        let mut command = ward.command(env!("CARGO_BIN_EXE_wardfs"));
        let mut daemon = command.arg("daemon").stdin(lock).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(Duration::from_micros(rng.u64(..30_000)));
        daemon.kill().unwrap();
        daemon.wait().unwrap();
    }
}

/// Runs commands, and notes those that succeeded.
struct Operator<'a> {
    ward: &'a Sandbox,
    round: u64,
    rng: Rng,
    /// What `coin` may show: the last rollback that returned, and one that was cut short.
    sides: Vec<&'static str>,
    snapshots: Vec<String>,
    imports: Vec<(String, bool)>,
}

impl<'a> Operator<'a> {
    fn new(ward: &'a Sandbox, round: u64) -> Self {
        let showing =
            SIDES.into_iter().filter(|side| ward.mnt.join(format!("coin/{side}1")).exists());
        let (rng, sides) = (Rng::with_seed(!round), showing.collect());
        Self { ward, round, rng, sides, snapshots: Vec::new(), imports: Vec::new() }
    }

    /// False once the daemon is killed.
    fn command(&mut self, is_killed: &AtomicBool) -> bool {
        let run = |args: &[&str]| {
            let outcome = self.ward.try_run(&[args, &["-w", "demo"]].concat());
            assert!(outcome.code == Some(0) || is_killed.load(Relaxed), "{outcome}");
            outcome.code == Some(0)
        };
        let name = format!("r{}-{}", self.round, self.rng.u32(..));
        match self.rng.u8(..7) {
            0 | 1 => self.snapshots.extend(run(&["snapshot", &name]).then_some(name)),
            2 | 3 => {
                let side = SIDES[usize::from(self.sides == [SIDES[0]])];
                if run(&["rollback", side, "coin"]) {
                    self.sides.clear();
                }
                self.sides.push(side);
            }
            4 | 5 => drop(run(&["gc"])),
            _ => {
                let source = self.ward.mkdir(&name);
                fs::copy(self.ward.root.join("large"), source.join(&name)).unwrap();
                let created =
                    self.ward.try_run(&["create", &name, "--from", source.to_str().unwrap()]);
                assert!(created.code == Some(0) || is_killed.load(Relaxed), "{created}");
                self.imports.push((name, created.code == Some(0)));
            }
        }
        !is_killed.load(Relaxed)
    }

    fn check(&self) {
        let ward = self.ward;
        let coin = |top: &Path| Tree::of(top.join("coin")).without_times().0;
        let found = coin(&ward.mnt);
        let shows = |side: &&str| found == coin(&ward.mnt.join(".snapshots").join(side));
        assert!(self.sides.iter().any(shows), "{found:?} is none of {:?}", self.sides);

        if !self.snapshots.is_empty() {
            let kept = ward.json_lines::<SnapshotInfo>(&["snapshots"]);
            let labels = Vec::from_iter(kept.into_iter().filter_map(|snapshot| snapshot.label));
            self.snapshots.iter().for_each(|label| assert!(labels.contains(label), "{label}"));
        }
        for (name, was_acknowledged) in &self.imports {
            if !ward.json_lines::<Summary>(&["list"]).iter().any(|listed| listed.name == *name) {
                assert!(!was_acknowledged, "the workspace {name} is lost");
                ward.run(&["create", name, "--from", ward.dir.join(name).to_str().unwrap()]);
            }
            let imported = ward.run(&["show", "-w", name, &format!("base:{name}")]);
            assert!(imported.as_bytes() == fs::read(ward.root.join("large")).unwrap());
        }
    }
}

/// The state letter of each of a process's threads, by name.
fn thread_states(pid: u32) -> Vec<(String, char)> {
    let state = |thread: fs::DirEntry| {
        let stat = fs::read_to_string(thread.path().join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        Some((name.to_owned(), rest.chars().next()?))
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    threads.flatten().filter_map(state).collect()
}

/// Stops the daemon, and leaves it stopped if its notifier is then waiting in the kernel.
fn freeze_if_notifier_is_blocked(daemon: u32) -> bool {
    let signal = |signal| kill(Pid::from_raw(daemon as i32), signal).unwrap();
    let is_blocked = || thread_states(daemon).contains(&("notifier".into(), 'D'));
    signal(Signal::SIGSTOP);
    let stays_blocked = (0..20).all(|_| {
        thread::sleep(Duration::from_millis(2));
        is_blocked()
    });
    if !stays_blocked {
        signal(Signal::SIGCONT);
    }
    stays_blocked
}

#[test]
fn a_kill_while_invalidations_wait_for_a_busy_directory_leaves_nothing_hanging() {
    let ward = Sandbox::mounted("mkdir busy; touch busy/old{1..200}");
    let daemon = ward.status().daemon_pid;
    ward.sh("rm busy/*; touch busy/new{1..200}; wardfs snapshot new");
    let mut callers = ward.spawn(
        r#"churn='do { mkdir "busy/$$"; rmdir "busy/$$" } until $!{ENOTCONN}'
        for n in 1 2 3; do perl -e "$churn" & done
        for ref in $(yes base new | head -1000); do
            [ ! -e "$SANDBOX/enough" ] && ls busy && wardfs rollback $ref || break
        done > /dev/null 2>&1
        echo rolled; wait; echo released"#,
    );
    wait_until("the notifier is blocked", || freeze_if_notifier_is_blocked(daemon));
    ward.mkdir("enough");
    ward.kill(daemon);
    assert_eq!(callers.line(), "rolled");

    ward.mount();
    assert_eq!(callers.line(), "released");
    wait_until("the old daemon is gone", || thread_states(daemon).iter().all(|t| t.1 == 'Z'));
    let count =
        |prefix| names(ward.mnt.join("busy")).iter().filter(|n| n.starts_with(prefix)).count();
    assert!(matches!((count("old"), count("new")), (200, 0) | (0, 200)));
    ward.assert_sound();
}
