//! The main agent of a session, or a subagent: turns what its hooks report into events.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde_json::json;

use super::pen::Pen;
use crate::api::{Happening, Hook, MAX_HOOK_NAME_BYTES, ModelCall, Subagent, ToolUse};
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

/// The main agent or a subagent.
#[derive(Default)]
pub struct Speaker {
    pub subagent: Option<Subagent>,
    /// Its prompt, or its start.
    pub cause: Option<Seq>,
    pub calls: VecDeque<Call>,
    /// The digest of the last report about each call, and about anything else.
    pub reports: VecDeque<(Option<String>, u64)>,
    pub model_calls: VecDeque<String>,
    pub last_block: Option<String>,
    pub told_until: Seq,
    /// Those from while the session was not running.
    pub missed: Vec<Reversal>,
    /// How many more times its transcript is read after its end.
    pub looks_left: u8,
}

pub struct Call {
    pub named: ToolUse,
    pub seq: Seq,
    pub state: CallState,
    /// The id of the subagent that it has started.
    pub started: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallState {
    Open,
    Done,
    Failed,
}

impl Call {
    pub fn is_open(&self) -> bool {
        self.state == CallState::Open
    }
}

pub fn remember<T>(all: &mut VecDeque<T>, new: T) {
    all.push_back(new);
    all.drain(..all.len().saturating_sub(MOST_REMEMBERED));
}

impl Speaker {
    /// Whether the same hook has just been run for the same event.
    pub fn is_repeated(&mut self, call: &Hook) -> bool {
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

    /// Those that are not on record yet.
    pub fn take_fresh<'a>(
        &mut self,
        calls: &'a [ModelCall],
        since: Timestamp,
    ) -> Vec<&'a ModelCall> {
        let is_fresh = |call: &&ModelCall| {
            let id = &call.id[..call.id.floor_char_boundary(MAX_HOOK_NAME_BYTES)];
            let is_fresh = call.at.is_none_or(|at| at >= since)
                && !self.model_calls.iter().any(|known| known == id);
            self.model_calls.retain(|known| known != id);
            remember(&mut self.model_calls, id.to_owned());
            is_fresh
        };
        calls.iter().take(MOST_REMEMBERED).filter(is_fresh).collect()
    }

    /// Ends the calls that will never report a result, as when the user refuses one.
    pub fn give_up(&mut self, pen: &Pen, is_over: impl Fn(&ToolUse) -> bool) -> Result<()> {
        for call in self.calls.iter_mut().filter(|call| call.is_open() && is_over(&call.named)) {
            let event = json!({"payload": {"error": "the harness reported no result"}});
            pen.result(&call.named, Some(call.seq), event)?;
            call.state = CallState::Failed;
        }
        Ok(())
    }

    pub fn record(&mut self, report: &Hook, pen: &Pen, block: Option<&str>) -> Result<()> {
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
                let state = if block.is_some() { CallState::Failed } else { CallState::Open };
                remember(&mut self.calls, Call { named: call.clone(), seq, state, started: None });
                if block.is_some() {
                    let payload = json!({"reason": "the contract is red"});
                    pen.result(call, Some(seq), json!({"outcome": "denied", "payload": payload}))?;
                }
            }
            Happening::ToolResult { call, result, error, started } => {
                let is_it = |known: &&mut Call| known.is_open() && known.named.id == call.id;
                let seq = self.calls.iter_mut().find(is_it).map(|known| {
                    known.state = if error.is_some() { CallState::Failed } else { CallState::Done };
                    known.started = started.clone().or(known.started.take());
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
                // The main agent may end a turn at that very moment, and the next one soon after.
                self.looks_left = 3;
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
