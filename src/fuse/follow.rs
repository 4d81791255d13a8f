//! Runs a mount's worker on the core of a lone, busy caller, which halves a round trip.
//!
//! Pinning alone is not enough: the scheduler would wake the caller on another, idle core. A core
//! that runs only a thread of the idle policy counts as idle, so the caller stays. Such a thread
//! starves beside any other, so a watchdog ends the arrangement as soon as requests stop moving.
//! The worker takes that policy itself where it can come back, and else leaves its replies to a
//! [`Courier`].

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};
use nix::unistd::{Pid, gettid};

use super::courier::Courier;
use super::gaps::Gaps;
use crate::process::ThreadStat;
use crate::threads;

/// How many requests in a row make a caller worth following. Each short spell doubles it.
const LEAST_STREAK: u64 = 16;
const MOST_STREAK: u64 = 16 << 10;
const SHORT_SPELL: u64 = 128;
/// The caller's core is looked up after this many requests.
const LOOK_EVERY: u64 = 64;
/// A courier costs more than it saves where cores wake cheaply, or are all busy. So its spell is
/// judged after this many requests, and ended after that many to be judged anew.
const JUDGE_AT: u64 = 48;
const LONGEST_WITH_COURIER: u64 = 4096;
const WATCH_EVERY: Duration = Duration::from_millis(2);

/// Odd while a worker follows; one at a time, since the background threads need the other cores.
static SPELL: AtomicU64 = AtomicU64::new(0);
/// How many workers are changing their core and policy right now.
static SHARING: AtomicU64 = AtomicU64::new(0);
static PROGRESS: AtomicU64 = AtomicU64::new(0);

/// The threads that following takes.
struct Crew {
    watchdog: Sender<Pid>,
    /// Where a worker could not come back from the idle policy.
    courier: Option<Courier>,
}

static CREW: OnceLock<Crew> = OnceLock::new();

impl Crew {
    /// Starts them on first use. It stays none where following cannot work.
    fn get() -> Option<&'static Self> {
        static STARTED: Once = Once::new();
        STARTED.call_once(|| drop(threads::spawn("courier", Self::assemble)));
        CREW.get()
    }

    fn assemble() {
        let (watchdog, workers) = channel::unbounded();
        // The watchdog first, since it would inherit the idle policy.
        if threads::spawn_background("watchdog", move || watch(&workers)).is_err() {
            return;
        }
        threads::ask_for_shortest_slice();
        if threads::take_idle_policy().is_ok() {
            let courier = threads::leave_idle_policy().is_err().then(Courier::of_this_thread);
            if let Some(courier) = &CREW.get_or_init(|| Self { watchdog, courier }).courier {
                courier.serve();
            }
        }
    }
}

fn courier() -> Option<&'static Courier> {
    CREW.get()?.courier.as_ref()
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
            unshare(worker);
            std::thread::sleep(WATCH_EVERY);
        }
        unshare(worker);
    }
}

struct Spell {
    number: u64,
    caller: Option<ThreadStat>,
    core: usize,
    requests: u64,
    round_trip_before: Duration,
    /// It makes no more progress, so the watchdog ends it.
    is_spent: bool,
}

impl Spell {
    fn new(number: u64, caller: Option<ThreadStat>, core: usize, gaps: &Gaps) -> Self {
        let round_trip_before = gaps.round_trip();
        Self { number, caller, core, requests: 0, round_trip_before, is_spent: false }
    }

    fn is_on(&self) -> bool {
        self.number == SPELL.load(Ordering::SeqCst)
    }
}

pub struct Follower {
    last_caller: u32,
    streak: u64,
    streak_began: Instant,
    streak_needed: u64,
    gaps: Gaps,
    spell: Option<Spell>,
}

impl Follower {
    pub fn new() -> Self {
        Self {
            last_caller: 0,
            streak: 0,
            streak_began: Instant::now(),
            streak_needed: LEAST_STREAK,
            gaps: Gaps::default(),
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
        if courier().is_some() {
            self.gaps.note(Instant::now());
        }
        match self.spell.take() {
            Some(spell) if spell.is_on() && spell.is_spent => self.spell = Some(spell),
            Some(spell) if spell.is_on() => self.keep_up(spell),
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

    /// Sends a reply in the way that leaves its caller on the worker's core.
    pub fn send(&self, reply: impl FnOnce() + Send + 'static) {
        let is_on = || self.spell.as_ref().is_some_and(Spell::is_on);
        let Some(courier) = courier().filter(|_| is_on()) else { return reply() };
        courier.hand_over(Box::new(reply));
        // Once the spell is over, the watchdog no longer stands in for a courier that starves.
        if !is_on() {
            courier.send_waiting();
        }
    }

    fn begin(&mut self) {
        let is_busy = self.streak_began.elapsed() < WATCH_EVERY / 8 * self.streak as u32;
        (self.streak, self.streak_began) = (0, Instant::now());
        let before = SPELL.load(Ordering::SeqCst);
        if is_busy
            && before.is_multiple_of(2)
            && threads::may_share_cores()
            && let Some(crew) = Crew::get()
            && let Some(caller) = ThreadStat::open(self.last_caller)
            && let Some(core) = caller.core()
            && SPELL
                .compare_exchange(before, before + 1, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok()
        {
            // The watchdog first, since this thread may not run again without it.
            crew.watchdog.send(gettid()).unwrap_or_default();
            self.spell = Some(Spell::new(before + 1, Some(caller), core, &self.gaps));
            share(before + 1, core);
        }
    }

    fn keep_up(&mut self, mut spell: Spell) {
        // Callers that take turns do not count, so the watchdog ends the spell.
        if self.streak > LEAST_STREAK / 2 || spell.requests == 0 || spell.caller.is_some() {
            spell.requests += 1;
            PROGRESS.fetch_add(1, Ordering::Relaxed);
            spell.is_spent = courier().is_some()
                && match spell.requests {
                    JUDGE_AT => !self.gaps.is_faster_than(spell.round_trip_before),
                    requests => requests >= LONGEST_WITH_COURIER,
                };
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
    let take = || match courier() {
        Some(courier) => threads::share_core(&[courier.id, gettid()], core),
        None => threads::share_core(&[gettid()], core).and_then(|()| threads::take_idle_policy()),
    };
    SHARING.fetch_add(1, Ordering::SeqCst);
    if SPELL.load(Ordering::SeqCst) == spell && take().is_err() {
        unshare(gettid());
    }
    SHARING.fetch_sub(1, Ordering::SeqCst);
}

fn unshare(worker: Pid) {
    threads::unshare_core(worker);
    if let Some(courier) = courier() {
        courier.send_waiting();
        threads::unshare_core(courier.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_goes_out_though_the_courier_starves() {
        let ((watchdog, workers), (sent, received)) = (channel::unbounded(), channel::unbounded());
        let crew = CREW.get_or_init(|| Crew { watchdog, courier: Some(Courier::of_this_thread()) });
        let number = SPELL.fetch_add(1, Ordering::SeqCst) + 1;
        let spell = Some(Spell::new(number, None, 0, &Gaps::default()));
        let follower = Follower { spell, ..Follower::new() };
        let send = |text| {
            let sent = sent.clone();
            follower.send(move || sent.send(text).unwrap());
        };

        send("during the spell");
        assert!(received.is_empty());
        crew.watchdog.send(gettid()).unwrap();
        std::thread::spawn(move || watch(&workers));
        assert_eq!(received.recv_timeout(Duration::from_secs(60)), Ok("during the spell"));
        send("after it");
        assert_eq!(received.try_recv(), Ok("after it"));
    }
}
