//! Opens and closes the steps of tool calls, on a copy, so that a whole batch is one commit.

use std::collections::BTreeMap;

use super::{OpenStep, Step, Steps};
use crate::attribution::{Lane, Stamp, Work};
use crate::audit::{CallName, Given, Origin};
use crate::error::Result;
use crate::store::Seq;
use crate::store::facts::FactChange;
use crate::workspace::facts::{Fact, numbered};

/// Past this, the oldest tool call counts as one that will never report its result.
const MOST_OPEN_IN_LANE: usize = 64;
const MOST_OPEN: usize = 1024;

/// The steps as a batch will leave them.
pub struct Calls {
    pub steps: Steps,
    /// A call that opens and closes within the batch holds no file event, so it needs no fact.
    first_seq: Seq,
    ended: BTreeMap<Seq, Step>,
    is_changed: bool,
}

impl Steps {
    pub fn draft(&self, first_seq: Seq) -> Calls {
        let steps = Self { progress: self.progress.clone(), ..Self::new(self.identity.clone()) };
        Calls { steps, first_seq, ended: BTreeMap::new(), is_changed: false }
    }

    /// Called once the batch is committed.
    pub fn adopt(&mut self, calls: Calls) {
        if calls.is_changed {
            self.set(calls.steps.progress);
        }
    }
}

impl Calls {
    /// Begins a step with the event `began`, whose origin gets the next number if it has none.
    pub fn open(&mut self, lane: &Lane, origin: &mut Origin, call: &Given, began: Seq, id: String) {
        let calls = |steps: &Steps| steps.in_lane(lane).filter(|open| !open.is_task()).count();
        let is_crowded = self.steps.open().len() >= MOST_OPEN;
        if is_crowded || calls(&self.steps) >= MOST_OPEN_IN_LANE {
            let mut open = self.steps.open().iter().filter(|open| !open.is_task());
            let oldest = open.find(|open| is_crowded || open.stamp.lane == *lane);
            let oldest = oldest.map(|open| open.step.began);
            self.close(began, |open| Some(open.step.began) == oldest);
        }
        let task = self.steps.in_lane(lane).rfind(|open| open.is_task()).and_then(|open| open.task);
        let progress = &mut self.steps.progress;
        let number = *origin.step.get_or_insert(progress.highest_number.saturating_add(1));
        progress.highest_number = progress.highest_number.max(number);
        let (task_id, agent) = (origin.task_id.clone(), origin.actor.agent.clone());
        let name = CallName::of(&call.payload);
        let metadata = call.metadata.as_ref().map(|metadata| metadata.value()).unwrap_or_default();
        let work = Work::of(name.id.as_deref(), &call.payload, &metadata, origin.actor.pid);
        let stamp = Stamp {
            lane: lane.clone(),
            task_id: task_id.clone(),
            step: number,
            parent_event_id: id,
            work: Some(work.into()),
        };
        let step = Step { number, task_id, agent, began, ended: None };
        progress.open.push(OpenStep { step, stamp, task, name });
        self.is_changed = true;
    }

    /// The newest of the agent's open calls that agrees with all that a result says of it.
    pub fn answered_by(
        &self,
        origin: &Origin,
        name: &CallName,
        lane: Option<&Lane>,
    ) -> Option<&OpenStep> {
        fn agrees<T: PartialEq>(said: &Option<T>, known: &Option<T>) -> bool {
            said.is_none() || said == known
        }
        let calls = self.steps.open().iter().rev().filter(|open| {
            !open.is_task()
                && open.step.agent == origin.actor.agent
                && lane.is_none_or(|lane| open.stamp.lane == *lane)
        });
        let mut fitting = calls.clone().filter(|open| {
            agrees(&origin.task_id, &open.step.task_id)
                && agrees(&name.id, &open.name.id)
                && (name.id.is_some() || agrees(&name.tool, &open.name.tool))
        });
        let by_parent = calls.clone().find(|open| Some(open.step.began) == origin.parent_seq());
        let by_step = fitting.clone().find(|open| Some(open.step.number) == origin.step);
        by_parent.or(by_step).or_else(|| fitting.next())
    }

    /// A new prompt ends the calls that no result can name.
    pub fn give_up_unnamed(&mut self, lane: &Lane, at: Seq) {
        self.close(at, |open| open.stamp.lane == *lane && open.name.id.is_none());
    }

    pub fn close(&mut self, at: Seq, closes: impl Fn(&OpenStep) -> bool) {
        for open in self.steps.progress.open.extract_if(.., |open| !open.is_task() && closes(open))
        {
            self.is_changed = true;
            if open.step.began < self.first_seq {
                self.ended.insert(open.step.began, Step { ended: Some(at), ..open.step });
            }
        }
    }

    pub fn facts(&self) -> Result<Vec<FactChange>> {
        let open = self.steps.open().iter().map(|open| &open.step);
        let changed = open.filter(|step| step.began >= self.first_seq).chain(self.ended.values());
        let progress = self.is_changed.then(|| self.steps.progress.put(""));
        changed.map(|step| step.put(numbered(step.began))).chain(progress).collect()
    }
}
