//! The events that callers record: prompts, plans, tool calls and whatever else they choose.

use std::borrow::Cow;
use std::sync::Arc;

use super::Workspace;
use super::state::State;
use super::tasks::{Calls, OpenStep, check_task_id};
use crate::attribution::Lane;
use crate::audit::{
    Actor, CallName, Encoder, Event, Given, MAX_BATCH_BYTES, MAX_BATCH_EVENTS, Origin, Parent,
    bad_line, mask, told,
};
use crate::error::{Error, Result};
use crate::path::Printable;
use crate::store::{Demand, Effects, Record, Seq, Submission, Transaction};

/// An event that has its seq, and awaits its hash.
pub type Placed = (Arc<Origin>, Event);

/// Who hands a batch in.
pub struct Recorder {
    /// The process, with the agent that a line without an `actor` is put down to.
    pub actor: Actor,
    /// On an agent's socket. It may then speak for no other agent, nor into another's task.
    pub confined_to: Option<Lane>,
}

/// Puts the line's number in an error about it.
pub fn on_line(number: u64, error: Error) -> Error {
    let hint = error.next_step().unwrap_or("mend it; nothing of its batch was recorded").to_owned();
    bad_line(format!("line {number}: {}", error.cause())).hint(hint).detail("line", number)
}

impl Workspace {
    /// Appends one event for each line of JSON, all or none, and returns them.
    pub fn append(&self, lines: &str, first_line: u64, recorder: &Recorder) -> Result<Vec<Placed>> {
        let batch = self.parse(lines, first_line, recorder)?;
        let is_bound = |given: &Given| [told::TOOL_CALL, told::TOOL_RESULT].contains(&&*given.kind);
        let has_steps = batch.iter().any(|(_, given)| is_bound(given));
        let snapshots = has_steps && self.config().lifecycle.snapshot_on_tool_call.unwrap_or(true);
        let append = |state: &mut State| {
            state.check_phase(false)?;
            let mut placer = Placer::new(self, state, recorder);
            for (index, (line, given)) in batch.iter().enumerate() {
                placer.check(state, given, index as u64).map_err(|error| on_line(*line, error))?;
            }
            // Nothing else happens during the batch, so one snapshot serves all of its calls.
            if let Some((_, first)) = batch.iter().find(|(_, given)| snapshots && is_bound(given)) {
                let (named, lane) = placer.named(first);
                let origin = state.steps.attribution.in_lane(&lane, named.actor);
                state.snapshot_if_changed(&Arc::new(origin))?;
                placer = Placer::new(self, state, recorder);
            }
            let bytes = lines.len() as u64;
            state.store.space().claim(bytes, bytes)?;
            let events = Vec::from_iter(batch.into_iter().map(|(_, given)| placer.place(given)));
            state.commit_batch(&events, placer.calls).map(|()| events)
        };
        // Either way the writes that have returned come first.
        if has_steps {
            return self.settled(append);
        }
        let state = &mut self.state.lock();
        state.seal_all().and_then(|()| append(state))
    }

    /// Whether a tool call has ended with this event or a later one.
    pub fn has_step_ended(&self, since: Seq) -> bool {
        self.state.lock().last_tool_result >= since
    }

    fn parse(
        &self,
        lines: &str,
        first_line: u64,
        recorder: &Recorder,
    ) -> Result<Vec<(u64, Given)>> {
        if lines.len() > MAX_BATCH_BYTES {
            return Err(bad_line("the batch is over 16 MiB").hint("record it in parts"));
        }
        let masked = |text: &str| match mask(text) {
            Cow::Borrowed(_) => None,
            Cow::Owned(masked) => Some(masked),
        };
        let mut batch = Vec::new();
        for (index, text) in lines.lines().enumerate() {
            let line = first_line.saturating_add(index as u64);
            let given = Given::parse(text, &masked).map_err(|error| on_line(line, error))?;
            let Some(given) = given else { continue };
            self.check_names(&given, recorder).map_err(|error| on_line(line, error))?;
            if batch.len() == MAX_BATCH_EVENTS {
                return Err(bad_line("the batch is over 100,000 events").hint("record it in parts"));
            }
            batch.push((line, given));
        }
        Ok(batch)
    }

    fn check_names(&self, given: &Given, recorder: &Recorder) -> Result<()> {
        given.task_id.as_deref().map(check_task_id).transpose()?;
        match given.agent.as_deref().filter(|agent| *agent != recorder.actor.agent) {
            None => Ok(()),
            Some(other) if recorder.confined_to.is_some() => Err(bad_line(format!(
                "this socket records for `{}`, not for `{}`",
                recorder.actor.agent,
                Printable(other.as_bytes())
            ))),
            Some(other) => self.config().agent_named(Some(other)).map(drop),
        }
    }
}

impl State {
    /// One journal record, so that a crash keeps all or none.
    fn commit_batch(&mut self, events: &[Placed], calls: Calls) -> Result<()> {
        let Some(((origin, first), rest)) = events.split_first() else { return Ok(()) };
        let facts = calls.facts()?;
        let effects =
            Effects { facts: facts.clone(), following: rest.to_vec(), ..Effects::default() };
        let transaction = Some(Transaction { event: first.clone(), effects });
        let record = Record { tree: self.id, edit: None, transaction };
        self.store.submit(Submission {
            record: &record,
            origin,
            demand: Demand::Grows,
            data: &[],
            draft: None,
        })?;
        (self.head, self.micros) = (self.head + events.len() as u64, first.micros);
        let result = events.iter().rfind(|(_, event)| event.kind == told::TOOL_RESULT);
        self.last_tool_result = result.map_or(self.last_tool_result, |(_, event)| event.seq);
        self.facts.apply(facts);
        self.steps.adopt(calls);
        Ok(())
    }
}

/// Gives each event of a batch its place: seq, task, step and parent.
struct Placer<'a> {
    recorder: &'a Recorder,
    encoder: Encoder,
    calls: Calls,
    seq: Seq,
    micros: i64,
    last_origin: Arc<Origin>,
}

impl<'a> Placer<'a> {
    fn new(workspace: &Workspace, state: &State, recorder: &'a Recorder) -> Self {
        let (seq, micros) = (state.head, state.store.now().max(state.micros));
        let (encoder, calls) = (Encoder::new(&workspace.identity), state.steps.draft(seq + 1));
        Self { recorder, encoder, calls, seq, micros, last_origin: Arc::default() }
    }

    /// Finds whatever could stop the event at `index`, before anything is committed.
    fn check(&self, state: &mut State, given: &Given, index: u64) -> Result<()> {
        let exists =
            |name: &str| self.encoder.seq_of(name).is_some_and(|seq| (1..=self.seq).contains(&seq));
        match &given.parent {
            None if given.kind == told::CORRECTION => {
                return Err(bad_line("a correction needs the parent_event_id of what it corrects"));
            }
            Some(Parent::Named(name)) if !exists(name) => {
                return Err(bad_line("its parent_event_id names no event of this workspace")
                    .hint("give an event_id, a seq, or -1 for the event on the line before"));
            }
            Some(Parent::Back(back)) if *back > index => {
                return Err(bad_line(
                    "its parent_event_id reaches back past the start of its batch",
                ));
            }
            _ => {}
        }
        let is_anothers = |open: &OpenStep| {
            open.step.task_id == given.task_id && open.step.agent != self.recorder.actor.agent
        };
        if let Some(id) = given.task_id.as_ref().filter(|_| self.recorder.confined_to.is_some())
            && (self.calls.steps.open().iter().any(is_anothers)
                || state.is_anothers_task(id, &self.recorder.actor.agent)?)
        {
            return Err(bad_line("its task_id is another agent's task"));
        }
        Ok(())
    }

    /// The origin as the line gives it, and the lane that this puts it in.
    fn named(&self, given: &Given) -> (Origin, Lane) {
        let (steps, confined_to) = (&self.calls.steps, &self.recorder.confined_to);
        let mut actor = self.recorder.actor.clone();
        let named_task = steps.open().iter().rfind(|open| {
            confined_to.is_none() && given.task_id.is_some() && open.step.task_id == given.task_id
        });
        if let Some(agent) = given.agent.as_ref().or(named_task.map(|open| &open.step.agent)) {
            actor.agent.clone_from(agent);
        }
        let parent = given.parent.as_ref().and_then(|parent| match parent {
            Parent::Named(name) => self.encoder.seq_of(name),
            Parent::Back(back) => self.seq.checked_sub(*back),
        });
        let parent_event_id = parent.map(|seq| self.encoder.event_id(seq).to_string());
        let (task_id, step) = (given.task_id.clone(), given.step);
        let origin = Origin { actor, task_id, step, parent_event_id, is_guess: false };
        let lane = confined_to.clone().unwrap_or_else(|| {
            let lane = steps.lane_of(&origin);
            let tasks = steps.open().iter().filter(|open| open.is_task());
            let mut tasks = tasks.filter(|open| open.step.agent == origin.actor.agent);
            // An agent that is at work in one run alone is taken to speak of that.
            match tasks.next().map(|open| &open.stamp.lane) {
                Some(only) if named_task.is_none() && tasks.all(|o| o.stamp.lane == *only) => {
                    only.clone()
                }
                _ => lane,
            }
        });
        (origin, lane)
    }

    fn place(&mut self, given: Given) -> Placed {
        self.seq += 1;
        let (seq, (mut origin, lane)) = (self.seq, self.named(&given));
        let newest = |is_task_only: bool| {
            self.calls.steps.in_lane(&lane).rfind(|open| {
                (open.is_task() || !is_task_only)
                    && (origin.task_id.is_none() || origin.task_id == open.step.task_id)
            })
        };
        match &*given.kind {
            told::TOOL_CALL => {
                let task_id = newest(true).and_then(|open| open.step.task_id.clone());
                origin.task_id = origin.task_id.or(task_id);
                let id = self.encoder.event_id(seq).to_string();
                self.calls.open(&lane, &mut origin, &given, seq, id);
            }
            told::TOOL_RESULT => {
                let (name, within) =
                    (CallName::of(&given.payload), self.recorder.confined_to.as_ref());
                let call = self.calls.answered_by(&origin, &name, within);
                let began = call.map(|open| open.step.began);
                let step = call.or_else(|| newest(true));
                inherit(&mut origin, step);
                self.calls.close(seq, |open| Some(open.step.began) == began);
            }
            kind => {
                let is_between_calls = [told::PROMPT, told::PLAN, told::MODEL_CALL].contains(&kind);
                let is_parent = |open: &&OpenStep| Some(open.step.began) == origin.parent_seq();
                let parent = self.calls.steps.in_lane(&lane).find(is_parent);
                let step = parent.or_else(|| newest(is_between_calls));
                inherit(&mut origin, step);
                if kind == told::PROMPT {
                    self.calls.give_up_unnamed(&lane, seq);
                }
            }
        }
        if *self.last_origin != origin {
            self.last_origin = Arc::new(origin);
        }
        let Given { kind, outcome, payload, metadata, .. } = given;
        let event =
            Event { seq, micros: self.micros, kind: kind.into(), outcome, payload, metadata };
        (self.last_origin.clone(), event)
    }
}

/// Fills in what the line left out from the step that it falls in.
fn inherit(origin: &mut Origin, open: Option<&OpenStep>) {
    let Some(open @ OpenStep { stamp, .. }) = open else { return };
    origin.task_id = origin.task_id.take().or_else(|| stamp.task_id.clone());
    origin.step.get_or_insert(stamp.step);
    if !open.is_task() {
        origin.parent_event_id.get_or_insert_with(|| stamp.parent_event_id.clone());
    }
}
