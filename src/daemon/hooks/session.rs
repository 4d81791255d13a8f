//! One session of a harness: turns what its hooks report into events.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde_json::json;

use super::pen::Pen;
use super::{Daemon, Reporter, advice};
use crate::api::{Advice, Happening, Hook, ModelCall, ToolUse};
use crate::audit::told;
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::news::Reversal;

const SESSION_START: &str = "session_start";
const SESSION_END: &str = "session_end";
const SUBAGENT_START: &str = "subagent_start";
const SUBAGENT_END: &str = "subagent_end";
const TURN_END: &str = "turn_end";
/// Of speakers, and of each one's calls and reports.
const MOST_REMEMBERED: usize = 128;
const MAX_NAME_BYTES: usize = 255;

pub struct Session {
    pub has_ended: bool,
    /// A transcript's model calls from before this are an earlier process's.
    since: Timestamp,
    model_calls: VecDeque<String>,
    main: Speaker,
    subagents: VecDeque<(String, Speaker)>,
}

/// The main agent or a subagent.
#[derive(Default)]
struct Speaker {
    /// Its prompt, or its start.
    cause: Option<Seq>,
    calls: VecDeque<Call>,
    /// The digest of the last report about each call, and about anything else.
    reports: VecDeque<(Option<String>, u64)>,
    last_block: Option<String>,
    told_until: Seq,
    /// Those from while the session was not running.
    missed: Vec<Reversal>,
}

struct Call {
    named: ToolUse,
    seq: Seq,
    is_open: bool,
}

fn remember<T>(all: &mut VecDeque<T>, new: T) {
    all.push_back(new);
    all.drain(..all.len().saturating_sub(MOST_REMEMBERED));
}

impl Speaker {
    /// Whether the same hook has just been run for the same event.
    fn is_repeated(&mut self, call: &Hook) -> bool {
        let about = match &call.happening {
            Happening::ToolCall { call, .. } | Happening::ToolResult { call, .. } => {
                Some(call.id.clone())
            }
            _ => None,
        };
        if self.reports.iter().any(|(known, digest)| (known, *digest) == (&about, call.digest)) {
            return true;
        }
        self.reports.retain(|(known, _)| known.is_some() && *known != about);
        remember(&mut self.reports, (about, call.digest));
        false
    }

    /// Ends the calls that will never report a result, as when the user refuses one.
    fn give_up(&mut self, pen: &Pen, is_over: impl Fn(&ToolUse) -> bool) -> Result<()> {
        for call in self.calls.iter_mut().filter(|call| call.is_open && is_over(&call.named)) {
            let event = json!({"payload": {"error": "the harness reported no result"}});
            pen.result(&call.named, Some(call.seq), event)?;
            call.is_open = false;
        }
        Ok(())
    }

    fn record(&mut self, report: &Hook, pen: &Pen, block: Option<&str>) -> Result<()> {
        let is_subagent = report.subagent.is_some();
        match &report.happening {
            Happening::SessionStart { is_resumed } => {
                if *is_resumed {
                    let kinds = [told::PROMPT, TURN_END, SESSION_END];
                    self.missed = pen.by.workspace.reversals_behind(&report.session, &kinds)?;
                }
                let payload =
                    json!({"text": report.harness, "resumed": is_resumed.then_some(true)});
                pen.write(SESSION_START, None, json!({"payload": payload}))?;
            }
            Happening::Prompt { text } => {
                self.give_up(pen, |_| true)?;
                pen.snapshot()?;
                let parent = self.cause.filter(|_| is_subagent);
                let event = json!({"payload": {"text": text}});
                self.cause = Some(pen.write(told::PROMPT, parent, event)?);
            }
            Happening::ToolCall { call, args } => {
                self.give_up(pen, |earlier| earlier.runs_alone)?;
                let payload = json!({"tool": call.tool, "call_id": call.id, "args": args});
                let seq = pen.write(told::TOOL_CALL, self.cause, json!({"payload": payload}))?;
                remember(
                    &mut self.calls,
                    Call { named: call.clone(), seq, is_open: block.is_none() },
                );
                if block.is_some() {
                    let payload = json!({"reason": "the contract is red"});
                    pen.result(call, Some(seq), json!({"outcome": "denied", "payload": payload}))?;
                }
            }
            Happening::ToolResult { call, result, error } => {
                let is_it = |known: &&mut Call| known.is_open && known.named.id == call.id;
                let seq = self.calls.iter_mut().find(is_it).map(|known| {
                    known.is_open = false;
                    known.seq
                });
                pen.result(call, seq, json!({"payload": {"result": result, "error": error}}))?;
            }
            Happening::CallsOver => self.give_up(pen, |_| true)?,
            Happening::ModelCall => {}
            Happening::SubagentStart => {
                let name = report.subagent.as_ref().map(|it| it.name.as_ref().unwrap_or(&it.id));
                let seq =
                    pen.write(SUBAGENT_START, self.cause, json!({"payload": {"text": name}}))?;
                self.cause = if is_subagent { Some(seq) } else { self.cause };
            }
            Happening::TurnEnd { text, error } => {
                self.give_up(pen, |_| true)?;
                pen.snapshot()?;
                let kind = if is_subagent { SUBAGENT_END } else { TURN_END };
                pen.write(kind, self.cause, json!({"payload": {"text": text, "error": error}}))?;
            }
            Happening::SessionEnd => {
                self.give_up(pen, |_| true)?;
                pen.snapshot()?;
                pen.write(SESSION_END, None, json!({"payload": {"text": report.harness}}))?;
            }
        }
        Ok(())
    }
}

impl Session {
    pub fn new(head: Seq) -> Self {
        Self {
            has_ended: false,
            since: Timestamp::now(),
            model_calls: VecDeque::new(),
            main: Speaker { told_until: head, ..Speaker::default() },
            subagents: VecDeque::new(),
        }
    }

    pub fn hear(&mut self, call: Hook, by: &Reporter, daemon: &Daemon) -> Result<Advice> {
        let (workspace, agent) = (&by.workspace, &by.origin.actor.agent);
        let metadata =
            json!({"harness": call.harness, "session": call.session, "subagent": call.subagent});
        let (pen, head) = (Pen { by, metadata }, workspace.head());
        if call.happening == Happening::SessionEnd {
            self.subagents.iter_mut().try_for_each(|(_, it)| it.give_up(&pen, |_| true))?;
        }
        let fresh = self.take_fresh(&call.model_calls);
        let speaker = match &call.subagent {
            None => &mut self.main,
            Some(subagent) => {
                let known = self.subagents.iter().position(|(id, _)| *id == subagent.id);
                let delegation = self.main.calls.iter().rfind(|call| call.is_open);
                let cause = delegation.map(|call| call.seq).or(self.main.cause);
                let new = || {
                    (subagent.id.clone(), Speaker { cause, told_until: head, ..Speaker::default() })
                };
                let entry = known.and_then(|at| self.subagents.remove(at)).unwrap_or_else(new);
                remember(&mut self.subagents, entry);
                self.subagents.back_mut().map_or(&mut self.main, |(_, speaker)| speaker)
            }
        };
        for ModelCall { model, tokens, cost, .. } in fresh {
            let tokens = (tokens.input > 0 || tokens.output > 0).then_some(tokens);
            let metadata = json!({"model": model, "tokens": tokens, "cost": cost});
            let event = json!({"metadata": metadata});
            pen.write(told::MODEL_CALL, speaker.cause, event)?;
        }
        let is_call = matches!(call.happening, Happening::ToolCall { .. });
        if call.happening == Happening::ModelCall || speaker.is_repeated(&call) {
            let block = speaker.last_block.clone().filter(|_| is_call);
            return Ok(Advice { block, ..Advice::default() });
        }
        self.has_ended = call.happening == Happening::SessionEnd;

        // The check comes before a call, and after anything else.
        let mut red = is_call.then(|| daemon.red_now(workspace, agent)).transpose()?.flatten();
        let block = red.take().map(|verdict| advice::red(&verdict, true));
        let is_checked = call.is_heard && !is_call || call.happening == Happening::SubagentStart;
        speaker.last_block.clone_from(&block);
        speaker.record(&call, &pen, block.as_deref())?;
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

    fn take_fresh<'a>(&mut self, calls: &'a [ModelCall]) -> Vec<&'a ModelCall> {
        let is_fresh = |call: &&ModelCall| {
            let id = &call.id[..call.id.floor_char_boundary(MAX_NAME_BYTES)];
            let is_fresh = call.at.is_none_or(|at| at >= self.since)
                && !self.model_calls.iter().any(|known| known == id);
            self.model_calls.retain(|known| known != id);
            remember(&mut self.model_calls, id.to_owned());
            is_fresh
        };
        calls.iter().take(MOST_REMEMBERED).filter(is_fresh).collect()
    }
}
