//! One session of a harness: who is speaking, and what the model should be told.

use std::collections::VecDeque;
use std::iter::once;

use jiff::Timestamp;
use serde_json::json;

use super::pen::Pen;
use super::speaker::{Call, CallState, Speaker, remember};
use super::{Daemon, Reporter, advice};
use crate::api::{Advice, Happening, Hook, ModelCall, Subagent};
use crate::attribution::is_delegating;
use crate::audit::told;
use crate::error::Result;
use crate::store::Seq;

pub struct Session {
    pub has_ended: bool,
    id: String,
    harness: String,
    /// A transcript's model calls from before this are an earlier process's.
    since: Timestamp,
    main: Speaker,
    subagents: VecDeque<Speaker>,
}

impl Session {
    pub fn new(first: &Hook, head: Seq) -> Self {
        Self {
            has_ended: false,
            id: first.session.clone(),
            harness: first.harness.clone(),
            since: Timestamp::now(),
            main: Speaker { told_until: head, ..Speaker::default() },
            subagents: VecDeque::new(),
        }
    }

    pub fn hear(&mut self, call: Hook, by: &Reporter, daemon: &Daemon) -> Result<Advice> {
        if call.happening == Happening::SessionEnd {
            self.give_up_all(by)?;
        }
        let mut advice = self.answer(&call, by, daemon)?;
        self.give_up_stranded(by)?;
        let is_pause = matches!(call.happening, Happening::TurnEnd { .. } | Happening::SessionEnd);
        if is_pause && call.subagent.is_none() {
            for speaker in self.subagents.iter_mut().filter(|it| it.looks_left > 0) {
                speaker.looks_left -= 1;
                advice.ended.extend(speaker.subagent.clone());
            }
        }
        Ok(advice)
    }

    pub fn has_open_calls(&self) -> bool {
        self.calls().any(Call::is_open)
    }

    pub fn give_up_all(&mut self, by: &Reporter) -> Result<()> {
        self.subagents.iter_mut().chain([&mut self.main]).try_for_each(|speaker| {
            let pen = Pen::new(by, &self.harness, &self.id, speaker.subagent.as_ref());
            speaker.give_up(&pen, |_| true)
        })
    }

    /// A subagent is stopped with the call that started it, and its own calls report nothing more.
    fn give_up_stranded(&mut self, by: &Reporter) -> Result<()> {
        let failed = self.calls().filter(|call| call.state == CallState::Failed);
        let stopped = Vec::from_iter(failed.filter_map(|call| call.started.clone()));
        for speaker in &mut self.subagents {
            if speaker.subagent.as_ref().is_some_and(|it| stopped.contains(&it.id)) {
                let pen = Pen::new(by, &self.harness, &self.id, speaker.subagent.as_ref());
                speaker.give_up(&pen, |_| true)?;
            }
        }
        // One that is resumed later makes calls again.
        let calls = self.subagents.iter_mut().chain([&mut self.main]).flat_map(|it| &mut it.calls);
        calls.filter(|call| call.state == CallState::Failed).for_each(|call| call.started = None);
        Ok(())
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        once(&self.main).chain(&self.subagents).flat_map(|speaker| &speaker.calls)
    }

    /// The call whose result has named a new subagent, else the only one that can have started it.
    fn starter_of(&mut self, subagent: &Subagent) -> Option<Seq> {
        if let Some(call) = self.calls().find(|call| call.started.as_ref() == Some(&subagent.id)) {
            return Some(call.seq);
        }
        let calls = self.subagents.iter_mut().chain([&mut self.main]).flat_map(|it| &mut it.calls);
        let mut free = calls.filter(|call| {
            call.is_open() && call.started.is_none() && is_delegating(&call.named.tool)
        });
        let only = free.next().filter(|_| free.next().is_none())?;
        only.started = Some(subagent.id.clone());
        Some(only.seq)
    }

    fn speaker(&mut self, subagent: Option<&Subagent>, head: Seq) -> &mut Speaker {
        let Some(subagent) = subagent else { return &mut self.main };
        let is_it = |it: &Speaker| it.subagent.as_ref().is_some_and(|it| it.id == subagent.id);
        let known = self.subagents.iter().position(is_it).and_then(|at| self.subagents.remove(at));
        let speaker = known.unwrap_or_else(|| Speaker {
            subagent: Some(subagent.clone()),
            cause: self.starter_of(subagent).or(self.main.cause),
            told_until: head,
            ..Speaker::default()
        });
        remember(&mut self.subagents, speaker);
        self.subagents.back_mut().unwrap_or(&mut self.main)
    }

    fn answer(&mut self, call: &Hook, by: &Reporter, daemon: &Daemon) -> Result<Advice> {
        let (workspace, agent) = (&by.workspace, &by.origin.actor.agent);
        let pen = Pen::new(by, &call.harness, &call.session, call.subagent.as_ref());
        let (head, since) = (workspace.head(), self.since);
        if call.happening != Happening::ModelCall {
            self.has_ended = call.happening == Happening::SessionEnd;
        }
        let speaker = self.speaker(call.subagent.as_ref(), head);
        for ModelCall { model, tokens, cost, .. } in speaker.take_fresh(&call.model_calls, since) {
            let tokens = (tokens.input > 0 || tokens.output > 0).then_some(tokens);
            let metadata = json!({"model": model, "tokens": tokens, "cost": cost});
            let event = json!({"metadata": metadata});
            pen.write(told::MODEL_CALL, speaker.cause, event)?;
        }
        let is_call = matches!(call.happening, Happening::ToolCall { .. });
        if call.happening == Happening::ModelCall || speaker.is_repeated(call) {
            let block = speaker.last_block.clone().filter(|_| is_call);
            return Ok(Advice { block, ..Advice::default() });
        }

        // The check comes before a call, and after anything else.
        let mut red = is_call.then(|| daemon.red_now(workspace, agent)).transpose()?.flatten();
        let block = red.take().map(|verdict| advice::red(&verdict, true));
        let is_checked = call.is_heard && !is_call || call.happening == Happening::SubagentStart;
        speaker.last_block.clone_from(&block);
        speaker.record(call, &pen, block.as_deref())?;
        if workspace.has_step_ended(head + 1) {
            daemon.step_ended(workspace);
        }
        if is_checked {
            red = daemon.red_now(workspace, agent)?;
        }
        if !call.is_heard || block.is_some() {
            return Ok(Advice { block, ..Advice::default() });
        }
        let (mut news, head) = workspace.news_after(speaker.told_until);
        speaker.told_until = head;
        news.refusals.retain(|it| speaker.calls.iter().any(|call| Some(call.seq) == it.within));
        news.reversals.extend(speaker.missed.drain(..));
        let notice = advice::notice(&news, red.as_ref(), &*workspace.view(agent)?);
        Ok(Advice { notice, ..Advice::default() })
    }
}
