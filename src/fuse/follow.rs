//! Runs a mount's worker on the core of a lone, busy caller, which halves a round trip.
//!
//! Pinning alone is not enough: the scheduler would wake the caller on another, idle core. A core
//! that runs only a thread of the idle policy counts as idle, so the caller stays. Such a thread
//! starves beside any other, so a watchdog ends the arrangement as soon as requests stop moving.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};
use nix::unistd::{Pid, gettid};

use crate::process::ThreadStat;
use crate::threads;

/// How many requests in a row make a caller worth following. Each short spell doubles it.
const LEAST_STREAK: u64 = 16;
const MOST_STREAK: u64 = 16 << 10;
const SHORT_SPELL: u64 = 128;
/// The caller's core is looked up after this many requests.
const LOOK_EVERY: u64 = 64;
const WATCH_EVERY: Duration = Duration::from_millis(2);

/// Odd while a worker follows; one at a time, since the background threads need the other cores.
static SPELL: AtomicU64 = AtomicU64::new(0);
/// How many workers are changing their core and policy right now.
static SHARING: AtomicU64 = AtomicU64::new(0);
static PROGRESS: AtomicU64 = AtomicU64::new(0);

/// Starts the watchdog on first use. It stays none where a worker could not come back from the
/// idle policy.
fn watchdog() -> Option<&'static Sender<Pid>> {
    static STARTED: Once = Once::new();
    static WORKERS: OnceLock<Sender<Pid>> = OnceLock::new();
    let run = || {
        let (workers, to_watch) = channel::unbounded();
        if threads::may_share_cores() && WORKERS.set(workers).is_ok() {
            watch(&to_watch);
        }
    };
    STARTED.call_once(|| drop(threads::spawn_background("watchdog", run)));
    WORKERS.get()
}

fn watch(workers: &Receiver<Pid>) {
    for worker in workers {
        let mut seen = None;
        while seen.replace(PROGRESS.load(Ordering::Relaxed)) != seen {
            std::thread::sleep(WATCH_EVERY);
        }
        SPELL.fetch_add(1, Ordering::SeqCst);
        // A worker that is still on its way to the core would undo this.
        while SHARING.load(Ordering::SeqCst) > 0 {
            threads::unshare_core(worker);
            std::thread::sleep(WATCH_EVERY);
        }
        threads::unshare_core(worker);
    }
}

struct Spell {
    number: u64,
    caller: Option<ThreadStat>,
    core: usize,
    requests: u64,
}

pub struct Follower {
    last_caller: u32,
    streak: u64,
    streak_began: Instant,
    streak_needed: u64,
    spell: Option<Spell>,
}

impl Follower {
    pub fn new() -> Self {
        Self {
            last_caller: 0,
            streak: 0,
            streak_began: Instant::now(),
            streak_needed: LEAST_STREAK,
            spell: None,
        }
    }

    /// Called by the worker for each request that a thread waits for.
    pub fn note(&mut self, caller: u32) {
        if caller != std::mem::replace(&mut self.last_caller, caller) {
            (self.streak, self.streak_began) = (0, Instant::now());
            self.spell.iter_mut().for_each(|spell| spell.caller = None);
        }
        self.streak += 1;
        match self.spell.take() {
            Some(spell) if spell.number == SPELL.load(Ordering::SeqCst) => self.keep_up(spell),
            Some(ended) => {
                let is_short = ended.requests < SHORT_SPELL;
                self.streak_needed =
                    if is_short { MOST_STREAK.min(2 * self.streak_needed) } else { LEAST_STREAK };
                (self.streak, self.streak_began) = (0, Instant::now());
            }
            None if self.streak >= self.streak_needed => self.begin(),
            None => {}
        }
    }

    fn begin(&mut self) {
        let is_busy = self.streak_began.elapsed() < WATCH_EVERY / 8 * self.streak as u32;
        (self.streak, self.streak_began) = (0, Instant::now());
        let before = SPELL.load(Ordering::SeqCst);
        if is_busy
            && before.is_multiple_of(2)
            && let Some(watchdog) = watchdog()
            && let Some(caller) = ThreadStat::open(self.last_caller)
            && let Some(core) = caller.core()
            && SPELL
                .compare_exchange(before, before + 1, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok()
        {
            // The watchdog first, since this thread may not run again without it.
            watchdog.send(gettid()).unwrap_or_default();
            self.spell =
                Some(Spell { number: before + 1, caller: Some(caller), core, requests: 0 });
            share(before + 1, core);
        }
    }

    fn keep_up(&mut self, mut spell: Spell) {
        // Callers that take turns do not count, so the watchdog ends the spell.
        if self.streak > LEAST_STREAK / 2 || spell.requests == 0 || spell.caller.is_some() {
            spell.requests += 1;
            PROGRESS.fetch_add(1, Ordering::Relaxed);
            if spell.caller.is_none() || spell.requests.is_multiple_of(LOOK_EVERY) {
                spell.caller = spell.caller.or_else(|| ThreadStat::open(self.last_caller));
                if let Some(core) =
                    spell.caller.as_ref().and_then(ThreadStat::core).filter(|&c| c != spell.core)
                {
                    spell.core = core;
                    share(spell.number, core);
                }
            }
        }
        self.spell = Some(spell);
    }
}

fn share(spell: u64, core: usize) {
    SHARING.fetch_add(1, Ordering::SeqCst);
    if SPELL.load(Ordering::SeqCst) == spell && threads::share_core(gettid(), core).is_err() {
        threads::unshare_core(gettid());
    }
    SHARING.fetch_sub(1, Ordering::SeqCst);
}
