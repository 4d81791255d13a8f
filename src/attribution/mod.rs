//! Which task and step a process is working on.

mod processes;
mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::processes::Processes;
pub use self::work::{Work, is_delegating};

use crate::audit::{Actor, Origin};
use crate::process::{self, Startup};

const MOST_PROVEN: usize = 1 << 16;
const MOST_GENERATIONS: usize = 64;

/// The processes that a step's events come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    /// The descendants of this process, which must adopt their orphans.
    Run(u32),
    /// Whatever else uses this agent's mounts.
    Agent(String),
    /// This process and its descendants, as far as they use this agent's mounts.
    Program(u32, String),
}

impl Lane {
    /// Whether a process leads it, which answers for the tasks that begin inside its own.
    pub fn is_led(&self) -> bool {
        !matches!(self, Self::Agent(_))
    }
}

/// What an open step puts in the events of its lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub lane: Lane,
    pub task_id: Option<String>,
    pub step: u64,
    pub parent_event_id: String,
    /// None for a task.
    #[serde(skip)]
    pub work: Option<Arc<Work>>,
}

/// A workspace's open steps, for those who do not hold its lock.
#[derive(Default)]
pub struct Attribution {
    epoch: AtomicU64,
    /// Oldest first. A lane's newest is the one in force.
    stamps: Mutex<Arc<[Stamp]>>,
    /// The processes that are known to work for one of several open calls, and its step.
    proven: Mutex<HashMap<u32, u64>>,
}

impl Attribution {
    /// An origin that was made after reading this holds for as long as it stays the same.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn publish(&self, stamps: Arc<[Stamp]>) {
        self.proven.lock().retain(|_, step| stamps.iter().any(|stamp| stamp.step == *step));
        *self.stamps.lock() = stamps;
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// For a process's thread: the open step of its run, else of its agent.
    pub fn trace(&self, actor: Actor, thread: u32) -> Origin {
        let stamps = self.stamps.lock().clone();
        let lane = lane_of(&stamps, &actor.agent, actor.pid);
        let mut calls = working(&stamps, &lane);
        let proven = self.proven.lock().get(&actor.pid).copied();
        if let Some((stamp, _)) = calls.iter().find(|(stamp, _)| Some(stamp.step) == proven) {
            return stamp.on(actor);
        }
        work::keep_those_of_thread(&mut calls, actor.pid, thread);
        match calls.last() {
            Some((stamp, _)) => Origin { is_guess: calls.len() > 1, ..stamp.on(actor) },
            None => newest(&stamps, &lane, actor),
        }
    }

    /// Finds out which of several open calls a process works for. It reads command lines, so it
    /// must not be called in a request's handler.
    pub fn recognise(&self, agent: &str, pid: u32) {
        let stamps = self.stamps.lock().clone();
        if stamps.iter().filter(|stamp| stamp.work.is_some()).count() < 2 {
            return;
        }
        let calls = working(&stamps, &lane_of(&stamps, agent, pid));
        let [(_, oldest), _, ..] = calls[..] else { return };
        // The oldest that began during a call is that call's shell.
        let ancestors = std::iter::successors(Some(pid), |&pid| process::parent_of(pid));
        let line = ancestors.take(MOST_GENERATIONS);
        let line =
            Vec::from_iter(line.map_while(|pid| Some((pid, Startup::since(pid, oldest.since)?))));
        let found = line.iter().rev().find_map(|(pid, startup)| {
            let known = self.proven.lock().get(pid).copied();
            known.or_else(|| Some(work::starter(startup, &calls)?.step)).map(|step| (*pid, step))
        });
        let mut proven = self.proven.lock();
        if let Some((shell, step)) = found.filter(|_| proven.len() < MOST_PROVEN) {
            proven.insert(shell, step);
            proven.insert(pid, step);
        }
    }

    /// Whether another call may be the true cause. The others may have ended since it was traced.
    pub fn is_shared(&self, origin: &Origin) -> bool {
        origin.is_guess && self.proven.lock().get(&origin.actor.pid).copied() != origin.step
    }

    /// Whether [`recognise`](Self::recognise) has put a process in another step than this.
    pub fn has_moved(&self, origin: &Origin) -> bool {
        self.proven.lock().get(&origin.actor.pid).is_some_and(|step| Some(*step) != origin.step)
    }

    pub fn in_lane(&self, lane: &Lane, actor: Actor) -> Origin {
        newest(&self.stamps.lock(), lane, actor)
    }

    /// For a caller that says which of its lane's open steps it is in.
    pub fn in_step(&self, lane: &Lane, step: Option<u64>, actor: Actor) -> Origin {
        let stamps = self.stamps.lock();
        match stamps.iter().rfind(|stamp| stamp.lane == *lane && Some(stamp.step) == step) {
            Some(stamp) => stamp.on(actor),
            None => newest(&stamps, lane, actor),
        }
    }
}

fn newest(stamps: &[Stamp], lane: &Lane, actor: Actor) -> Origin {
    match stamps.iter().rfind(|stamp| stamp.lane == *lane) {
        Some(stamp) => Origin { is_guess: working(stamps, lane).len() > 1, ..stamp.on(actor) },
        None => Origin { actor, ..Origin::default() },
    }
}

fn lane_of(stamps: &[Stamp], agent: &str, pid: u32) -> Lane {
    let lanes = || {
        let all = stamps.iter().map(|stamp| &stamp.lane);
        all.filter(|lane| match lane {
            Lane::Run(_) => true,
            Lane::Agent(own) | Lane::Program(_, own) => own == agent,
        })
    };
    let led_by = |pid| {
        lanes().find(|lane| matches!(lane, Lane::Run(it) | Lane::Program(it, _) if *it == pid))
    };
    let has_leaders = lanes().any(Lane::is_led);
    let leader = has_leaders.then(|| process::nearest_ancestor(pid, |pid| led_by(pid).is_some()));
    // A program does not adopt its orphans, so what nobody else can claim is its work.
    let lone_program = || {
        let mut others = lanes().filter(|lane| !matches!(lane, Lane::Run(_)));
        others.next().filter(|first| others.all(|lane| lane == *first))
    };
    let lane = leader.flatten().and_then(led_by).or_else(lone_program);
    lane.cloned().unwrap_or_else(|| Lane::Agent(agent.to_owned()))
}

/// The open calls of a lane's innermost task that may touch files, oldest first.
fn working<'a>(stamps: &'a [Stamp], lane: &Lane) -> Vec<(&'a Stamp, &'a Work)> {
    let own = stamps.iter().rev().filter(|stamp| stamp.lane == *lane);
    let calls = own.map_while(|stamp| Some((stamp, stamp.work.as_deref()?)));
    let mut calls = Vec::from_iter(calls.filter(|(_, work)| !work.is_delegating));
    calls.reverse();
    calls
}

impl Stamp {
    pub fn on(&self, actor: Actor) -> Origin {
        let Self { task_id, step, parent_event_id, .. } = self.clone();
        let (step, parent_event_id) = (Some(step), Some(parent_event_id));
        Origin { actor, task_id, step, parent_event_id, is_guess: false }
    }

    pub fn is_on(&self, origin: &Origin) -> bool {
        origin.step == Some(self.step) && origin.task_id == self.task_id
    }
}
