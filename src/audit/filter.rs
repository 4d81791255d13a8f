//! Which events a scan is after.

use super::chain::Linked;
use super::event::Outcome;
use crate::path::RawPath;

/// An event must meet one entry of every list that is not empty.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The event's `path` or `to` is one of these, or lies beneath it.
    pub paths: Vec<RawPath>,
    pub kinds: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub agents: Vec<String>,
    pub tasks: Vec<String>,
}

impl Filter {
    pub fn matches(&self, Linked { event, origin, .. }: &Linked) -> bool {
        allows(&self.kinds, |kind| *kind == event.kind)
            && allows(&self.outcomes, |outcome| *outcome == event.outcome)
            && allows(&self.agents, |agent| *agent == origin.actor.agent)
            && allows(&self.tasks, |task| Some(task) == origin.task_id.as_ref())
            && allows(&self.paths, |top| event.payload.paths().any(|path| path.is_within(top)))
    }
}

fn allows<T>(choices: &[T], fits: impl FnMut(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(fits)
}
