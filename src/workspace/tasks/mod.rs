//! Tasks: one `run`, one session of a harness, or the time from `task start` to `task end`.

mod steps;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::steps::{Calls, OpenStep, Progress, Step, Steps};

use super::Workspace;
use super::facts::{Fact, numbered};
use super::state::{Commit, State};
use crate::api::Ending;
use crate::attribution::{Attribution, Lane};
use crate::audit::{Actor, Filter, Order, Origin, Outcome, Payload, kind, mask};
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::store::catalog::Cause;
use crate::store::{Seq, changes};
use crate::transfer::is_time;
use crate::workspace::transfer::Travels;

const MAX_ID_BYTES: usize = 256;
/// Tasks begin inside others where a harness reports its sessions during a `run`.
const MOST_NESTED: usize = 16;

/// Keyed by `numbered(began)`, since several tasks may be given one id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub agent: String,
    pub began: Seq,
    pub ended: Option<Seq>,
    pub ended_micros: i64,
    pub failed: bool,
    /// The snapshots of the tree as it was at those two events.
    pub before: Seq,
    pub after: Option<Seq>,
}

impl Fact for Task {
    const KIND: &'static str = "task";
}

impl Travels for Task {
    fn is_sound(&self, key: &str, head: Seq) -> bool {
        let seqs = [self.began, self.ended.unwrap_or(self.began), head];
        key == numbered(self.began)
            && self.began > 0
            && seqs.is_sorted()
            && self.before.max(self.after.unwrap_or(0)) <= head
            && is_time(self.ended_micros)
    }
}

/// What happened while a task was open.
#[derive(Clone, Debug)]
pub struct Tally {
    lane: Lane,
    /// Its own, and those of the tasks inside it.
    pub task_ids: Vec<String>,
    pub refusals: u64,
    /// Whether anything else changed the tree.
    pub has_company: bool,
}

pub fn check_task_id(id: &str) -> Result<()> {
    if (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) {
        return Ok(());
    }
    let cause = format!("'{}' cannot name a task", Printable(id.as_bytes()));
    Err(Error::new(Reason::BadUsage, cause)
        .hint(format!("give 1 to {MAX_ID_BYTES} bytes, with no control character")))
}

impl State {
    /// A snapshot of the present tree: the last one if nothing has changed since.
    /// Mapped pages must have been written out.
    pub fn snapshot_if_changed(&mut self, origin: &Arc<Origin>) -> Result<Seq> {
        self.seal_all()?;
        if let Some(&last) = self.snapshots.keys().next_back() {
            let is_current = match self.last_change {
                Some(seq) => seq <= last,
                None => {
                    self.store.drain()?;
                    let [then, now] = [last, self.head].map(|seq| self.store.frozen(self.id, seq));
                    changes(then, now, &[])?.is_empty()
                }
            };
            if is_current {
                self.last_change.get_or_insert(last);
                return Ok(last);
            }
        }
        Ok(self.snapshot(None, Cause::Step, false, origin)?.seq)
    }

    fn task(&self, began: Seq) -> Result<Task> {
        let task = self.facts.get(&numbered(began))?;
        task.ok_or_else(|| Error::new(Reason::Damaged, "an open task is missing from the store"))
    }

    /// Whether other agents have had a task of this id, and this agent none.
    pub fn is_anothers_task(&mut self, id: &str, agent: &str) -> Result<bool> {
        if self.steps.owners.is_none() {
            let tasks = self.facts.all::<Task>()?;
            self.steps.owners = Some(BTreeMap::new());
            tasks.iter().for_each(|task| self.note_owner(task));
        }
        let owners = self.steps.owners.as_ref().and_then(|owners| owners.get(id));
        Ok(owners.is_some_and(|owners| owners.iter().all(|owner| owner != agent)))
    }

    fn note_owner(&mut self, task: &Task) {
        if let Some(owners) = &mut self.steps.owners {
            owners.entry(task.id.clone()).or_default().push(task.agent.clone());
        }
    }

    fn check_room_for_task(&self, lane: &Lane) -> Result<()> {
        let open = Vec::from_iter(self.steps.in_lane(lane).filter(|open| open.is_task()));
        let most = if lane.is_led() { MOST_NESTED } else { 1 };
        let Some(OpenStep { step, .. }) = open.get(most - 1) else { return Ok(()) };
        let id = step.task_id.as_deref().unwrap_or_default();
        let cause = format!("the task `{id}` of `{}` is still open", step.agent);
        Err(Error::new(Reason::BadUsage, cause).hint("end it first with `wardfs task end`"))
    }

    fn start_task(&mut self, id: Option<&str>, lane: Lane, origin: &Arc<Origin>) -> Result<Task> {
        self.check_room_for_task(&lane)?;
        let before = self.snapshot_if_changed(origin)?;
        let (began, agent) = (self.head + 1, origin.actor.agent.clone());
        let id = id.map_or_else(|| format!("t{began}"), |id| mask(id).into_owned());
        let step = self.next_step(lane.clone(), Some(id.clone()), Some(began), None, &agent);
        let task = Task {
            id,
            agent,
            began,
            ended: None,
            ended_micros: 0,
            failed: false,
            before,
            after: None,
        };
        let payload = Payload::default().with("snapshot", crate::reference::snapshot_id(before));
        let mut commit = Commit::new(kind::TASK_START, payload, origin);
        commit.effects.facts.push(task.put(numbered(began))?);
        self.commit_steps(commit, Some(step), |_| false)?;
        self.note_owner(&task);

        let tallies = &mut self.steps.tallies;
        tallies.insert(began, Tally::new(lane.clone()));
        let around = tallies.values_mut().filter(|tally| tally.lane == lane);
        around.for_each(|tally| tally.task_ids.push(task.id.clone()));
        Ok(task)
    }

    /// The tasks and tool calls that are open inside it end with it.
    fn end_task(&mut self, began: Seq, ending: &Ending, actor: &Actor) -> Result<(Task, Tally)> {
        let task = self.task(began)?;
        let Some(own) = self.steps.open().iter().find(|open| open.step.began == began) else {
            let cause = format!("the task `{}` has ended already", task.id);
            return Err(Error::new(Reason::BadUsage, cause));
        };
        let lane = own.stamp.lane.clone();
        let origin = Arc::new(own.stamp.on(Actor { agent: task.agent.clone(), ..actor.clone() }));
        let inner =
            self.steps.in_lane(&lane).find(|open| open.is_task() && open.step.began > began);
        if let Some(inner) = inner.map(|open| open.step.began) {
            self.end_task(inner, ending, actor)?;
        }
        let after = self.snapshot_if_changed(&origin)?;
        let Ending { failed, status, reason } = ending.clone();
        let task = Task {
            ended: Some(self.head + 1),
            ended_micros: self.store.now(),
            failed,
            after: Some(after),
            ..task
        };
        let payload = Payload::default()
            .with("snapshot", crate::reference::snapshot_id(after))
            .with("failed", failed)
            .with_some("status", status.map(u64::from))
            .with_some("reason", reason.map(|reason| mask(&reason).into_owned()));
        let mut commit = Commit::new(kind::TASK_END, payload, &origin);
        commit.outcome = if failed { Outcome::Failed } else { Outcome::Ok };
        commit.effects.facts.push(task.put(numbered(began))?);
        self.commit_steps(commit, None, |open| open.task == Some(began))?;
        Ok((task, self.steps.tallies.remove(&began).unwrap_or_else(|| Tally::new(lane))))
    }
}

impl Tally {
    fn new(lane: Lane) -> Self {
        Self { lane, task_ids: Vec::new(), refusals: 0, has_company: false }
    }
}

impl Workspace {
    pub fn attribution(&self) -> Arc<Attribution> {
        self.state.lock().steps.attribution.clone()
    }

    /// Fails if no further task can start in the lane.
    pub fn check_room_for_task(&self, lane: &Lane) -> Result<()> {
        self.state.lock().check_room_for_task(lane)
    }

    /// The task is the actor's agent's. Without an id, it is named after its first event.
    pub fn start_task(&self, id: Option<&str>, lane: Lane, actor: Actor) -> Result<Task> {
        id.map(check_task_id).transpose()?;
        let origin = Arc::new(Origin { actor, ..Origin::default() });
        self.settled(|state| state.start_task(id, lane, &origin))
    }

    pub fn end_task(&self, began: Seq, ending: &Ending, actor: &Actor) -> Result<(Task, Tally)> {
        self.settled(|state| state.end_task(began, ending, actor))
    }

    /// The paths that an ended task's changes name, as the record has them.
    pub fn touched_by(&self, task: &Task, tally: &Tally) -> Result<BTreeSet<RawPath>> {
        self.store.checkpoint()?;
        let record = self.store.read_record(&self.identity.id)?;
        let filter = Filter {
            kinds: kind::CHANGES.map(str::to_owned).into(),
            outcomes: vec![Outcome::Ok],
            tasks: tally.task_ids.clone(),
            ..Filter::default()
        };
        let mut paths = BTreeSet::new();
        for stored in
            record.scan(&filter, task.began..=task.ended.unwrap_or(Seq::MAX), Order::OldestFirst)
        {
            paths.extend(stored?.linked.event.payload.paths().cloned());
        }
        Ok(paths)
    }

    /// Oldest first.
    pub fn open_steps(&self) -> Vec<OpenStep> {
        self.state.lock().steps.open().to_vec()
    }

    /// Ends every open task as failed.
    pub fn abandon_tasks(&self, reason: &str) -> Result<()> {
        let mut state = self.state.lock();
        while let Some(began) = state.steps.open().iter().rev().find_map(|open| open.task) {
            let actor = Actor { pid: std::process::id(), ..Actor::default() };
            let actor = Actor { uid: nix::unistd::geteuid().as_raw(), ..actor };
            state.end_task(began, &Ending::cut_short(reason), &actor)?;
        }
        Ok(())
    }
}
