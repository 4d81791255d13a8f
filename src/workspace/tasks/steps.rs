//! Steps: the events of one tool call, or those of a task that fall in no tool call.

mod calls;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::calls::Calls;

use super::Tally;
use crate::attribution::{Attribution, Lane, Stamp};
use crate::audit::{CallName, Encoder, Identity, Origin, Outcome, Payload, kind};
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::facts::{Fact, Facts, numbered};
use crate::workspace::state::{Commit, State};
use crate::workspace::transfer::Travels;

const MOST_OPEN_ON_ARRIVAL: usize = 4096;

/// Keyed by `numbered(began)`. Its events lie between the two and carry its number and task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub number: u64,
    pub task_id: Option<String>,
    pub agent: String,
    pub began: Seq,
    pub ended: Option<Seq>,
}

impl Fact for Step {
    const KIND: &'static str = "step";
}

impl Travels for Step {
    fn is_sound(&self, key: &str, head: Seq) -> bool {
        let seqs = [1, self.began, self.ended.unwrap_or(self.began), head];
        key == numbered(self.began) && seqs.is_sorted()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenStep {
    pub step: Step,
    pub stamp: Stamp,
    /// Where its task began, which for the task's own step is where the step did.
    pub task: Option<Seq>,
    name: CallName,
}

impl OpenStep {
    pub fn is_task(&self) -> bool {
        self.task == Some(self.step.began)
    }

    pub fn call_id(&self) -> Option<&str> {
        self.name.id.as_deref()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    highest_number: u64,
    /// Oldest first.
    open: Vec<OpenStep>,
}

impl Fact for Progress {
    const KIND: &'static str = "open_steps";
}

impl Travels for Progress {
    fn is_sound(&self, key: &str, head: Seq) -> bool {
        let is_sound = |open: &OpenStep| {
            let is_its_task = |task: &OpenStep| task.is_task() && task.task == open.task;
            let nested =
                self.open.iter().filter(|it| it.is_task() && it.stamp.lane == open.stamp.lane);
            open.step.is_sound(&numbered(open.step.began), head)
                && nested.count() <= super::MOST_NESTED
                && (open.task.is_none() || self.open.iter().any(is_its_task))
        };
        key.is_empty()
            && self.open.len() <= MOST_OPEN_ON_ARRIVAL
            && self.open.is_sorted_by(|a, b| a.step.began < b.step.began)
            && self.open.iter().all(is_sound)
    }
}

pub struct Steps {
    identity: Identity,
    progress: Progress,
    pub attribution: Arc<Attribution>,
    /// By where each open task began.
    pub(super) tallies: BTreeMap<Seq, Tally>,
    /// The agents that have had a task of each id, once that has been asked.
    pub(super) owners: Option<BTreeMap<String, Vec<String>>>,
}

impl Steps {
    pub fn new(identity: Identity) -> Self {
        let (progress, attribution, tallies) = Default::default();
        Self { identity, progress, attribution, tallies, owners: None }
    }

    pub fn load(&mut self, facts: &Facts) -> Result<()> {
        facts.get("").map(|progress| self.set(progress.unwrap_or_default()))
    }

    fn set(&mut self, progress: Progress) {
        self.attribution.publish(progress.open.iter().map(|open| open.stamp.clone()).collect());
        self.progress = progress;
    }

    /// Oldest first.
    pub fn open(&self) -> &[OpenStep] {
        &self.progress.open
    }

    pub fn has_open_task(&self) -> bool {
        self.open().iter().any(OpenStep::is_task)
    }

    /// The lane of the step that an origin names, else of its task, else of its agent's mounts.
    pub fn lane_of(&self, origin: &Origin) -> Lane {
        let of_task = || {
            let named = |open: &&OpenStep| open.is_task() && open.step.task_id == origin.task_id;
            self.open().iter().rev().filter(named)
        };
        let of_agent = |open: &&OpenStep| open.step.agent == origin.actor.agent;
        let open = (self.open().iter().rfind(|open| open.stamp.is_on(origin) && of_agent(open)))
            .or_else(|| of_task().find(of_agent))
            .or_else(|| of_task().next());
        open.map_or_else(|| Lane::Agent(origin.actor.agent.clone()), |open| open.stamp.lane.clone())
    }

    /// Oldest first. The last is the one in force.
    pub fn in_lane<'a>(&'a self, lane: &'a Lane) -> impl DoubleEndedIterator<Item = &'a OpenStep> {
        self.open().iter().filter(move |open| open.stamp.lane == *lane)
    }

    /// Adds to a file event whose subagent it is, and whether another call may be its true cause.
    pub fn marked(&self, kind: &str, payload: Payload, origin: &Origin) -> Payload {
        if !kind::is_of_files(kind) {
            return payload;
        }
        if self.attribution.is_shared(origin) {
            return payload.with("shared", true);
        }
        let mut own = self.open().iter().rev().filter(|open| open.stamp.is_on(origin));
        let work = own.find_map(|open| open.stamp.work.as_ref());
        payload.with_some("subagent", work.and_then(|work| work.subagent.clone()))
    }

    /// Counts a refusal or a change towards the summaries of the open tasks.
    pub fn note(&mut self, outcome: Outcome, origin: &Origin) {
        let open = self.progress.open.iter().rfind(|open| open.stamp.is_on(origin));
        for tally in self.tallies.values_mut() {
            let is_own = open.is_some_and(|open| open.stamp.lane == tally.lane);
            match outcome {
                Outcome::Denied => tally.refusals += u64::from(is_own),
                _ => tally.has_company |= !is_own,
            }
        }
    }
}

impl State {
    /// The step that the next event would begin.
    pub(super) fn next_step(
        &self,
        lane: Lane,
        task_id: Option<String>,
        task: Option<Seq>,
        number: Option<u64>,
        agent: &str,
    ) -> OpenStep {
        let began = self.head + 1;
        let number = number.unwrap_or(self.steps.progress.highest_number.saturating_add(1));
        let parent_event_id = Encoder::new(&self.steps.identity).event_id(began).to_string();
        let stamp =
            Stamp { lane, task_id: task_id.clone(), step: number, parent_event_id, work: None };
        let step = Step { number, task_id, agent: agent.to_owned(), began, ended: None };
        OpenStep { step, stamp, task, name: CallName::default() }
    }

    /// The event is in the step that it opens, else in the oldest that it closes.
    pub(super) fn commit_steps(
        &mut self,
        mut commit: Commit,
        opened: Option<OpenStep>,
        closes: impl Fn(&OpenStep) -> bool,
    ) -> Result<Seq> {
        let mut progress = self.steps.progress.clone();
        let closed = Vec::from_iter(progress.open.extract_if(.., |open| closes(open)));
        let mut origin = Origin::clone(commit.origin);
        if let Some(OpenStep { stamp, .. }) = opened.as_ref().or(closed.first()) {
            (origin.task_id, origin.step) = (stamp.task_id.clone(), Some(stamp.step));
            if opened.is_none() {
                origin.parent_event_id.get_or_insert_with(|| stamp.parent_event_id.clone());
            }
        }
        let ended = closed.into_iter().map(|open| Step { ended: Some(self.head + 1), ..open.step });
        for step in ended.chain(opened.iter().map(|open| open.step.clone())) {
            progress.highest_number = progress.highest_number.max(step.number);
            commit.effects.facts.push(step.put(numbered(step.began))?);
        }
        progress.open.extend(opened);
        commit.effects.facts.push(progress.put("")?);
        let seq = self.commit(Commit { origin: &Arc::new(origin), ..commit })?;
        self.steps.set(progress);
        Ok(seq)
    }
}
