//! Which events a scan is after.

use std::collections::BTreeSet;

use super::chain::Linked;
use super::event::{Event, Origin, Outcome, Payload};
use crate::path::RawPath;

/// An event must meet one entry of every list that is not empty.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The event's `path`, `to` or one of its `paths` is one of these, or lies beneath it.
    pub paths: Vec<RawPath>,
    /// One of these lies in one of the event's [`subtrees`](Event::subtrees).
    pub covered: Vec<RawPath>,
    pub kinds: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub agents: Vec<String>,
    pub tasks: Vec<String>,
    pub steps: Vec<u64>,
    /// The event's `tool` is one of these, or else its parent is one of `calls`.
    pub tools: Vec<String>,
    pub calls: BTreeSet<u64>,
    /// One of the event's [`causes`](Event::causes) holds one of these, in any letter case.
    pub errors: Vec<String>,
}

impl Filter {
    pub fn of_kinds(kinds: &[&str]) -> Self {
        Self { kinds: kinds.iter().map(|&kind| kind.into()).collect(), ..Self::default() }
    }

    pub fn matches(&self, linked: &Linked) -> bool {
        let Linked { event, origin, .. } = linked;
        self.matches_but_for_payload(linked)
            && allows(&self.paths, |top| names(event, top))
            && allows(&self.covered, |path| event.subtrees().iter().any(|top| path.is_within(top)))
            && self.allows_tool(origin, &event.payload)
            && allows(&self.errors, |error| {
                let error = error.to_lowercase();
                event.causes().iter().any(|cause| cause.to_lowercase().contains(&error))
            })
    }

    pub(super) fn allows_kind(&self, kind: &str) -> bool {
        allows(&self.kinds, |allowed| allowed == kind)
    }

    pub(super) fn names_tools(&self) -> bool {
        !self.tools.is_empty() || !self.calls.is_empty()
    }

    pub(super) fn allows_tool(&self, origin: &Origin, payload: &Payload) -> bool {
        !self.names_tools()
            || self.tools.iter().any(|tool| payload.text("tool") == Some(tool))
            || origin.parent_seq().is_some_and(|parent| self.calls.contains(&parent))
    }

    pub(super) fn matches_but_for_payload(&self, Linked { event, origin, .. }: &Linked) -> bool {
        self.allows_kind(&event.kind)
            && allows(&self.outcomes, |outcome| *outcome == event.outcome)
            && allows(&self.agents, |agent| *agent == origin.actor.agent)
            && allows(&self.tasks, |task| Some(task) == origin.task_id.as_ref())
            && allows(&self.steps, |step| Some(*step) == origin.step)
    }
}

fn names(Event { payload, .. }: &Event, top: &RawPath) -> bool {
    payload.paths().any(|path| path.is_within(top)) || payload.listed().any(|p| p.is_within(top))
}

fn allows<T>(choices: &[T], fits: impl FnMut(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(fits)
}
