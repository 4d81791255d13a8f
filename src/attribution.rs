//! Which task and step a process is working on.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::audit::{Actor, Origin};
use crate::process;

/// The processes that a step's events come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    /// The descendants of this process, which must adopt their orphans.
    Run(u32),
    /// Whatever else uses this agent's mounts.
    Agent(String),
}

/// What an open step puts in the events of its lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub lane: Lane,
    pub task_id: Option<String>,
    pub step: u64,
    pub parent_event_id: String,
}

/// A workspace's open steps, for those who do not hold its lock.
#[derive(Default)]
pub struct Attribution {
    epoch: AtomicU64,
    /// Oldest first. A lane's newest is the one in force.
    stamps: Mutex<Arc<[Stamp]>>,
}

impl Attribution {
    /// An origin that was made after reading this holds for as long as it stays the same.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn publish(&self, stamps: Arc<[Stamp]>) {
        *self.stamps.lock() = stamps;
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// For a process: the open step of its run, else of its agent.
    pub fn trace(&self, actor: Actor) -> Origin {
        let stamps = self.stamps.lock().clone();
        let leads = |pid| stamps.iter().any(|stamp| stamp.lane == Lane::Run(pid));
        let has_runs = stamps.iter().any(|stamp| matches!(stamp.lane, Lane::Run(_)));
        let leader = has_runs.then(|| process::nearest_ancestor(actor.pid, leads)).flatten();
        let lane = leader.map_or_else(|| Lane::Agent(actor.agent.clone()), Lane::Run);
        self.in_lane(&lane, actor)
    }

    pub fn in_lane(&self, lane: &Lane, actor: Actor) -> Origin {
        match self.stamps.lock().iter().rfind(|stamp| stamp.lane == *lane) {
            Some(stamp) => stamp.on(actor),
            None => Origin { actor, ..Origin::default() },
        }
    }
}

impl Stamp {
    pub fn on(&self, actor: Actor) -> Origin {
        let Self { task_id, step, parent_event_id, .. } = self.clone();
        Origin { actor, task_id, step: Some(step), parent_event_id: Some(parent_event_id) }
    }

    pub fn is_on(&self, origin: &Origin) -> bool {
        origin.step == Some(self.step) && origin.task_id == self.task_id
    }
}
