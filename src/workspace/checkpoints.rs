//! Checkpoints: snapshots that hold an agent's own state too, and resuming from them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::facts::{Fact, numbered};
use super::state::{Commit, State};
use super::transfer::Travels;
use super::{RollbackOptions, Workspace};
use crate::api::{Approval, ApprovalStatus, Recovery, Resumed};
use crate::audit::{Field, Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::reference::{check_label, snapshot_id};
use crate::store::catalog::{Cause, Snapshot};
use crate::store::facts::FactChange;
use crate::store::{Content, Seq};
use crate::story::Attempt;

pub const MAX_STATE_BYTES: usize = 16 << 20;
const MOST_RECOVERIES: usize = 1000;

/// A checkpoint or a resume. Keyed by `numbered(seq)`.
#[derive(Serialize, Deserialize)]
pub(super) struct Mark {
    seq: Seq,
    /// Whose work it belongs to. No other agent's socket sees it.
    agent: String,
    /// The snapshot that work goes on from, which for a checkpoint is its own.
    checkpoint: Seq,
    saved: Option<Saved>,
    resumed_by: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    state: Content,
    approvals: Vec<Approval>,
}

impl Fact for Mark {
    const KIND: &'static str = "checkpoint";

    fn contents(&self) -> Vec<Content> {
        Vec::from_iter(self.saved.as_ref().map(|saved| saved.state))
    }
}

impl Mark {
    /// Another line's checkpoint, as that of a snapshot here.
    pub(super) fn moved_to(self, seq: Seq) -> Result<FactChange> {
        Self { seq, checkpoint: seq, ..self }.put(numbered(seq))
    }
}

impl Travels for Mark {
    fn is_sound(&self, key: &str, head: Seq) -> bool {
        key == numbered(self.seq)
            && [1, self.checkpoint, self.seq, head].is_sorted()
            && self.saved.as_ref().is_none_or(|saved| saved.state.size <= MAX_STATE_BYTES as u64)
    }
}

/// Who takes a checkpoint or resumes from one.
pub struct Resumer {
    pub origin: Arc<Origin>,
    /// The agent that it acts for.
    pub agent: String,
    /// On that agent's socket.
    pub is_confined: bool,
}

impl Resumer {
    fn only(&self) -> Option<&str> {
        self.is_confined.then_some(&self.agent)
    }

    fn sees(&self, agent: &str) -> bool {
        self.only().is_none_or(|own| own == agent)
    }
}

impl State {
    /// Newest first.
    fn marks(&self, by: &Resumer) -> Result<impl Iterator<Item = Result<Mark>>> {
        let keys = self.facts.keys::<Mark>(usize::MAX)?.into_iter();
        let marks = keys.filter_map(|key| self.facts.get::<Mark>(&key).transpose());
        Ok(marks.filter(|mark| mark.as_ref().map_or(true, |mark| by.sees(&mark.agent))))
    }

    /// A snapshot's parent, and the resumes that it descends from, oldest first.
    fn ancestry(&self, mut seq: Seq, by: &Resumer) -> Result<(Option<Seq>, Vec<Recovery>)> {
        let (mut parent, mut chain) = (None, Vec::new());
        for mark in self.marks(by)? {
            let mark = mark?;
            if mark.seq < seq && chain.len() < MOST_RECOVERIES {
                seq = mark.checkpoint;
                parent.get_or_insert(seq);
                chain.extend(mark.resumed_by.map(|by| Recovery {
                    seq: mark.seq,
                    from: snapshot_id(seq),
                    by,
                }));
            }
        }
        chain.reverse();
        Ok((parent, chain))
    }

    /// Lets go of the states whose snapshots have expired.
    pub(super) fn outlived_checkpoints(&self) -> Result<Vec<FactChange>> {
        let marks = self.facts.all::<Mark>()?.into_iter();
        let outlived =
            marks.filter(|mark| mark.saved.is_some() && !self.snapshots.contains_key(&mark.seq));
        Ok(outlived.map(|mark| Mark::remove(numbered(mark.seq))).collect())
    }
}

impl Workspace {
    pub fn checkpoint(
        &self,
        label: Option<String>,
        pin: bool,
        bytes: &[u8],
        by: &Resumer,
    ) -> Result<Snapshot> {
        label.as_deref().map(check_label).transpose()?;
        if bytes.len() > MAX_STATE_BYTES {
            return Err(Error::new(Reason::BadUsage, "the state is over 16 MiB")
                .hint("keep large data in files"));
        }
        let _paused = self.store.pause_collection();
        self.store.space().claim(bytes.len() as u64, 0)?;
        let content = Content::put(self.chunks(), bytes)?;
        self.store.save_contents()?;
        self.settled(|state| {
            let mut approvals = state.approvals()?.to_vec();
            approvals.retain(|it| it.status == ApprovalStatus::Pending && by.sees(&it.agent));
            let parent =
                state.marks(by)?.next().transpose()?.map(|last| snapshot_id(last.checkpoint));
            let ids = Field::Texts(approvals.iter().map(|approval| approval.id.clone()).collect());
            state.snapshot_with(label, Cause::Checkpoint, pin, &by.origin, |seq, commit| {
                let payload =
                    std::mem::take(&mut commit.payload).with("state", content.id().to_string());
                commit.payload = payload.with_some("parent", parent).with("approvals", ids);
                let (agent, saved) = (by.agent.clone(), Some(Saved { state: content, approvals }));
                let mark = Mark { seq, agent, checkpoint: seq, saved, resumed_by: None };
                mark.put(numbered(seq)).map(|fact| commit.effects.facts.push(fact))
            })
        })
    }

    /// Restores a checkpoint's files, and says how to go on from it.
    pub fn resume(
        self: &Arc<Self>,
        reference: Option<&str>,
        dry_run: bool,
        by: &Resumer,
    ) -> Result<Resumed> {
        self.state.lock().check_phase(!dry_run)?;
        self.settle()?;
        self.store.checkpoint()?;
        let reader = self.store.read_record(&self.identity.id)?;
        let attempt = Attempt { reader: &reader, agent: by.only() };
        let reference =
            reference.map(str::to_owned).map_or_else(|| self.last_checkpoint(&attempt, by), Ok)?;
        let held = self.at(Some(&reference)).map_err(|error| match error.reason() {
            Reason::UnknownRef => no_checkpoint(error.cause()),
            _ => error,
        })?;
        let (seq, id) = (held.seq, snapshot_id(held.seq));
        let (snapshot, mark, (parent, recovery_chain)) = {
            let state = self.state.lock();
            let snapshot = state.snapshots.get(&seq).cloned().filter(|_| !held.id.is_base());
            (snapshot, state.facts.get::<Mark>(&numbered(seq))?, state.ancestry(seq, by)?)
        };
        let snapshot =
            snapshot.ok_or_else(|| no_checkpoint(format!("{reference} is not a snapshot")))?;
        let (agent, saved) = mark.map_or((by.agent.clone(), None), |mark| (mark.agent, mark.saved));
        if !by.sees(&agent) {
            return Err(Error::new(
                Reason::NotAllowed,
                format!("{id} is another agent's checkpoint"),
            ));
        }
        let state =
            match saved.as_ref().map(|saved| saved.state.read_all(held.chunks())).transpose() {
                Err(error) if error.reason() != Reason::Damaged => return Err(error),
                state => state,
            };
        let (step, mut cut_short) = (attempt.step_at(seq)?, attempt.steps_after(seq)?);
        let half_done =
            step.as_ref().map(|call| attempt.half_done(call, seq, cut_short.is_empty()));
        let (step, half_done) =
            (step.map(|linked| linked.origin.clone()), half_done.transpose()?.flatten());
        let onward = u64::from(half_done.is_none());
        cut_short.splice(..0, half_done);

        let agent_alone = by.only().map(str::to_owned);
        let options = RollbackOptions { dry_run, agent: agent_alone, ..RollbackOptions::default() };
        let rollback = self.rollback(&id, &options, &by.origin)?;
        let mut resumed = Resumed {
            checkpoint: id,
            label: snapshot.label,
            cursor: seq,
            task_id: step.as_ref().and_then(|origin| origin.task_id.clone()),
            step: step.as_ref().and_then(|origin| origin.step),
            next_step: step.and_then(|origin| origin.step).map_or(1, |step| step + onward),
            cut_short,
            parent: parent.map(snapshot_id),
            recovery_chain,
            approvals: saved.map(|saved| saved.approvals).unwrap_or_default(),
            state_base64: state
                .as_ref()
                .ok()
                .and_then(|state| Some(BASE64_STANDARD.encode(state.as_ref()?))),
            rollback,
        };
        if !dry_run {
            let recovery = self.state.lock().record_resume(&resumed, agent, state.is_err(), by)?;
            resumed.recovery_chain.push(recovery);
        }
        state.map(|_| ()).map_err(|error| state_lost(&resumed, &error))?;
        Ok(resumed)
    }

    /// The one that work last went on from, else the snapshot before the step that was under way.
    fn last_checkpoint(&self, attempt: &Attempt, by: &Resumer) -> Result<String> {
        let marked = self.state.lock().marks(by)?.next().transpose()?.map(|mark| mark.checkpoint);
        let boundary = if marked.is_none() { attempt.last_boundary()? } else { None };
        let before =
            |seq| self.state.lock().snapshots.range(..seq).next_back().map(|(&seq, _)| seq);
        marked
            .or_else(|| before(boundary?))
            .map(snapshot_id)
            .ok_or_else(|| no_checkpoint("there is no checkpoint"))
    }
}

impl State {
    /// The tool calls that were cut short end with it.
    fn record_resume(
        &mut self,
        resumed: &Resumed,
        agent: String,
        is_degraded: bool,
        by: &Resumer,
    ) -> Result<Recovery> {
        let (seq, who) = (self.head + 1, by.origin.actor.agent.clone());
        let payload = Payload::default()
            .with("from", resumed.checkpoint.clone())
            .with("cursor", resumed.cursor)
            .with("next_step", resumed.next_step)
            .with("cut_short", resumed.cut_short.len() as u64)
            .with_some("undo", resumed.rollback.undo.clone())
            .with_some("degraded", is_degraded.then_some(true));
        let mut calls = self.steps.draft(seq);
        calls.close(seq, |open| resumed.cut_short.iter().any(|cut| cut.seq == open.step.began));
        let mark = Mark {
            seq,
            agent,
            checkpoint: resumed.cursor,
            saved: None,
            resumed_by: Some(who.clone()),
        };
        let mut commit = Commit::new(kind::RESUME, payload, &by.origin);
        commit.effects.facts = calls.facts()?;
        commit.effects.facts.push(mark.put(numbered(seq))?);
        self.commit(commit)?;
        self.steps.adopt(calls);
        Ok(Recovery { seq, from: resumed.checkpoint.clone(), by: who })
    }
}

fn no_checkpoint(cause: impl Into<String>) -> Error {
    Error::new(Reason::NoCheckpoint, cause)
        .hint("`wardfs snapshots` lists what can be resumed; `wardfs snapshot --state FILE` makes a checkpoint")
}

fn state_lost(resumed: &Resumed, error: &Error) -> Error {
    let files = if resumed.rollback.dry_run { "can be restored" } else { "are restored" };
    let cause = format!(
        "the files of {} {files}, but its state is lost: {}",
        resumed.checkpoint,
        error.cause()
    );
    Error::new(Reason::StateLost, cause)
        .hint("go on without the state, or resume from its parent")
        .detail("resumed", serde_json::to_value(resumed).unwrap_or_default())
}
