//! The steps that led to a point, leaving out those that a `resume` abandoned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::audit::{Filter, Linked, Order, Outcome, Reader, kind, told};
use crate::error::Result;

const MOST_STEPS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CutStep {
    pub step: Option<u64>,
    pub task_id: Option<String>,
    /// Of its call, or of the start of a task that made none.
    pub seq: u64,
    pub tool: Option<String>,
    /// None if it never finished.
    pub outcome: Option<Outcome>,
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

    /// The last tool call up to an event, else the last start of a task.
    pub fn step_at(&self, seq: u64) -> Result<Option<Linked>> {
        let mut task = None;
        let call = self.back(0, seq, |linked| match &*linked.event.kind {
            told::TOOL_CALL => Some(linked),
            kind::TASK_START if task.is_none() => task.replace(linked),
            _ => None,
        })?;
        Ok(call.or(task))
    }

    /// The last event at which no step was half done.
    pub fn last_boundary(&self) -> Result<Option<u64>> {
        let is_boundary = |linked: &Linked| {
            !(linked.event.kind == kind::TASK_END && linked.event.payload.is_set("failed"))
        };
        self.back(0, u64::MAX, |linked| is_boundary(&linked).then_some(linked.event.seq))
    }

    /// The last steps that began after an event, oldest first.
    pub fn steps_after(&self, seq: u64) -> Result<Vec<CutStep>> {
        let (mut steps, mut outcomes) = (Vec::<CutStep>::new(), BTreeMap::new());
        self.back(seq, u64::MAX, |Linked { event, origin, .. }| {
            let has_calls = || steps.last().is_some_and(|next| next.task_id == origin.task_id);
            match &*event.kind {
                told::TOOL_RESULT | kind::TASK_END => {
                    let outcome = if event.payload.is_set("failed") {
                        Outcome::Failed
                    } else {
                        event.outcome
                    };
                    outcomes.extend(origin.parent_seq().map(|began| (began, outcome)));
                }
                kind::TASK_START if has_calls() => {}
                _ => steps.push(CutStep {
                    step: origin.step,
                    task_id: origin.task_id.clone(),
                    seq: event.seq,
                    tool: event.payload.text("tool").map(|tool| super::clip(tool, 256)),
                    outcome: outcomes.remove(&event.seq),
                }),
            }
            (steps.len() == MOST_STEPS).then_some(())
        })?;
        steps.reverse();
        Ok(steps)
    }
}
