//! The steps that led to a point, leaving out those that a `resume` abandoned.

use std::collections::BTreeMap;

use super::trace::result_of;
use crate::api::CutStep;
use crate::audit::{Filter, Linked, Order, Outcome, Reader, kind, told};
use crate::error::Result;
use crate::text::clip;

const MOST_STEPS: usize = 1000;

impl CutStep {
    fn new(Linked { event, origin, .. }: &Linked, outcome: Option<Outcome>) -> Self {
        let tool = event.payload.text("tool").map(|tool| clip(tool, 256));
        Self { step: origin.step, task_id: origin.task_id.clone(), seq: event.seq, tool, outcome }
    }
}

pub struct Attempt<'a> {
    pub reader: &'a Reader,
    /// Only this agent's steps count.
    pub agent: Option<&'a str>,
}

impl Attempt<'_> {
    /// Goes back from `last` to just after `after`, until `visit` finds something.
    fn back<T>(
        &self,
        after: u64,
        mut last: u64,
        mut visit: impl FnMut(Linked) -> Option<T>,
    ) -> Result<Option<T>> {
        let kinds = [told::TOOL_CALL, told::TOOL_RESULT, kind::TASK_START, kind::TASK_END];
        let steps = Filter {
            agents: Vec::from_iter(self.agent.map(str::to_owned)),
            ..Filter::of_kinds(&kinds)
        };
        let filters = [steps, Filter::of_kinds(&[kind::RESUME])];
        'attempts: loop {
            for stored in self.reader.scan_any(&filters, after + 1..=last, Order::NewestFirst) {
                let linked = stored?.linked;
                if linked.event.kind == kind::RESUME {
                    last = linked
                        .event
                        .payload
                        .number("cursor")
                        .unwrap_or(0)
                        .min(linked.event.seq - 1);
                    continue 'attempts;
                }
                if let Some(found) = visit(linked) {
                    return Ok(Some(found));
                }
            }
            return Ok(None);
        }
    }

    /// The last tool call up to an event, else the start of its task. An earlier task's call counts
    /// only if a resume has taken that work up.
    pub fn step_at(&self, seq: u64) -> Result<Option<Linked>> {
        // Other agents may have been at work beside the one whose event this is.
        let own = self.reader.get(seq)?.map(|stored| stored.linked.origin);
        let own = own.as_ref().filter(|origin| origin.task_id.is_some());
        let agent = self.agent.or(own.map(|origin| origin.actor.agent.as_str()));
        let mut task = None;
        let call = Attempt { reader: self.reader, agent }.back(0, seq, |linked| match &*linked
            .event
            .kind
        {
            told::TOOL_CALL => Some(linked),
            kind::TASK_START if task.is_none() => task.replace(linked),
            _ => None,
        })?;
        let (Some(made), Some(start)) = (&call, &task) else { return Ok(call.or(task)) };
        let (resumes, since) = (Filter::of_kinds(&[kind::RESUME]), made.event.seq..=seq);
        let goes_on = made.origin.task_id == start.origin.task_id
            || self.reader.first(&resumes, since, Order::NewestFirst)?.is_some();
        Ok(if goes_on { call } else { task })
    }

    /// The call, if going back to `seq` leaves it half done: it changed files after that, or it
    /// `is_last` and never finished.
    pub fn half_done(&self, call: &Linked, seq: u64, is_last: bool) -> Result<Option<CutStep>> {
        if call.event.kind != told::TOOL_CALL {
            return Ok(None);
        }
        let outcome = result_of(self.reader, call)?.map(|result| result.linked.event.outcome);
        let (calls, outcomes) = ([call.event.seq].into(), vec![Outcome::Ok]);
        let changes = Filter { calls, outcomes, ..Filter::of_kinds(&kind::CHANGES) };
        let is_cut = (is_last && outcome.is_none())
            || self.reader.first(&changes, seq + 1..=u64::MAX, Order::OldestFirst)?.is_some();
        Ok(is_cut.then(|| CutStep::new(call, outcome)))
    }

    /// The last event at which no step was half done.
    pub fn last_boundary(&self) -> Result<Option<u64>> {
        let is_boundary = |linked: &Linked| {
            !(linked.event.kind == kind::TASK_END && linked.event.outcome == Outcome::Failed)
        };
        self.back(0, u64::MAX, |linked| is_boundary(&linked).then_some(linked.event.seq))
    }

    /// The last steps that began after an event, oldest first.
    pub fn steps_after(&self, seq: u64) -> Result<Vec<CutStep>> {
        let (mut steps, mut outcomes) = (Vec::<CutStep>::new(), BTreeMap::new());
        self.back(seq, u64::MAX, |linked| {
            let Linked { event, origin, .. } = &linked;
            let has_calls = || steps.last().is_some_and(|next| next.task_id == origin.task_id);
            match &*event.kind {
                told::TOOL_RESULT | kind::TASK_END => {
                    let (agent, outcome) = (origin.actor.agent.clone(), event.outcome);
                    outcomes.extend(origin.parent_seq().map(|began| ((began, agent), outcome)));
                }
                kind::TASK_START if has_calls() => {}
                _ => steps.push(CutStep::new(
                    &linked,
                    outcomes.remove(&(event.seq, origin.actor.agent.clone())),
                )),
            }
            (steps.len() == MOST_STEPS).then_some(())
        })?;
        steps.reverse();
        Ok(steps)
    }
}
