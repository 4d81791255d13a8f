//! Turns a hook's input into a call, and the daemon's advice into the hook's output.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::quality::FixedState;
use regex::bytes::{Captures, Regex};
use serde_json::{Value, json};

use super::adapters::CURSOR;
use super::{Event, Format, Harness, Kind, clip};
use crate::api::{
    Advice, Happening, Hook, MAX_HOOK_NAME_BYTES as NAME_BYTES, ModelCall, Subagent, ToolUse,
};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

const PROMPT_BYTES: usize = 256 << 10;
const ARGS_BYTES: usize = 64 << 10;
const RESULT_BYTES: usize = 16 << 10;

/// What a harness has given its hook.
pub struct Input {
    harness: &'static Harness,
    json: Value,
    digest: u64,
}

impl Harness {
    pub fn read(&'static self, bytes: &[u8]) -> Result<Input> {
        let bytes = bytes.trim_prefix("\u{feff}".as_bytes());
        let parsed = serde_json::from_slice(bytes).or_else(|error| {
            // JavaScript cuts a text in the middle of a character, and escapes the half.
            let escapes = r"(?i-u)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..";
            let Ok(escapes) = Regex::new(escapes) else { return Err(error) };
            let mend = |found: &Captures| {
                found.get(1).map_or(&br"\ufffd"[..], |whole| whole.as_bytes()).to_vec()
            };
            serde_json::from_slice(&escapes.replace_all(bytes, mend))
        });
        let json: Value = parsed.map_err(|error| {
            Error::new(Reason::BadUsage, format!("the hook's input is not JSON: {error}"))
                .hint(format!("{} runs this command; see `wardfs hooks --help`", self.title))
        })?;
        // Cursor runs Claude Code's hooks too, with its own input.
        let harness = if json["cursor_version"].is_string() { &CURSOR } else { self };
        Ok(Input { harness, json, digest: FixedState::default().hash_one(bytes) })
    }
}

impl Input {
    /// The first of these that is a text with something in it.
    pub fn text(&self, pointers: &[&str]) -> Option<&str> {
        let text = |pointer: &&str| self.json.pointer(pointer)?.as_str();
        pointers.iter().filter_map(text).find(|text| !text.is_empty())
    }

    fn clipped(&self, pointers: &[&str], bytes: usize) -> Option<String> {
        self.text(pointers).map(|text| clip::text(text, bytes))
    }

    pub fn event_name(&self) -> &str {
        self.text(&["/hook_event_name"]).unwrap_or_default()
    }

    fn event(&self) -> Option<Event> {
        self.harness.events.iter().find(|(name, ..)| *name == self.event_name()).copied()
    }

    /// None for an event that is of no interest.
    pub fn call(&self) -> Option<Hook> {
        let (_, kind, is_heard) = self.event()?;
        let name = |pointers: &[&str]| self.clipped(pointers, NAME_BYTES);
        let subagent = name(&["/agent_id", "/subagent_id"])
            .map(|id| Subagent { id, name: name(&["/agent_type", "/subagent_type"]) });
        let roots = self.json["workspace_roots"].as_array().into_iter().flatten();
        let dirs = roots.chain([&self.json["cwd"]]).filter_map(Value::as_str);
        Some(Hook {
            target: Default::default(),
            dirs: dirs.map(RawPath::from).collect(),
            harness: self.harness.name.to_owned(),
            session: name(&["/conversation_id", "/session_id"]).unwrap_or_default(),
            model_calls: self.model_calls(kind),
            subagent,
            happening: self.happening(kind),
            digest: self.digest,
            is_heard,
        })
    }

    fn happening(&self, kind: Kind) -> Happening {
        let errors = ["/error", "/error_message", "/tool_response/error/message"];
        let error = self.clipped(&errors, RESULT_BYTES);
        match kind {
            Kind::SessionStart => {
                Happening::SessionStart { is_resumed: self.text(&["/source"]) == Some("resume") }
            }
            Kind::Prompt => Happening::Prompt {
                text: self.clipped(&["/prompt"], PROMPT_BYTES).unwrap_or_default(),
            },
            Kind::ToolCall => Happening::ToolCall {
                call: self.tool_use(),
                args: clip::value(&self.json["tool_input"], ARGS_BYTES),
            },
            Kind::ToolResult => {
                let places = ["/tool_response/llmContent", "/tool_response", "/tool_output"];
                let result = places.into_iter().find_map(|pointer| self.json.pointer(pointer));
                let result = clip::value(result.unwrap_or(&Value::Null), RESULT_BYTES);
                let started = self.clipped(&["/tool_response/agentId"], NAME_BYTES);
                Happening::ToolResult { call: self.tool_use(), result, error, started }
            }
            Kind::CallsOver => Happening::CallsOver,
            Kind::ModelCall => Happening::ModelCall,
            Kind::SubagentStart => Happening::SubagentStart,
            Kind::TurnEnd => Happening::TurnEnd {
                text: self.clipped(&["/last_assistant_message", "/prompt_response"], RESULT_BYTES),
                error,
            },
            Kind::SessionEnd => Happening::SessionEnd,
        }
    }

    fn tool_use(&self) -> ToolUse {
        let tool = self.clipped(&["/tool_name"], NAME_BYTES).unwrap_or_else(|| "unknown".into());
        // Gemini gives no id, but repeats the arguments with the result.
        let id = self.clipped(&["/tool_use_id"], NAME_BYTES).unwrap_or_else(|| {
            let arguments = self.json["tool_input"].to_string();
            format!("{:016x}", FixedState::default().hash_one((&tool, arguments)))
        });
        // Codex reports no result for a patch that fails.
        let runs_alone = self.harness.format == Format::Codex && tool == "apply_patch";
        ToolUse { id, tool, runs_alone }
    }

    fn model_calls(&self, kind: Kind) -> Vec<ModelCall> {
        let mut calls = match (kind, self.harness.transcript.as_ref().zip(self.transcript())) {
            (Kind::ModelCall, _) => {
                Vec::from_iter(serde_json::from_value(self.json["model_call"].clone()).ok())
            }
            (Kind::SessionStart | Kind::SubagentStart | Kind::ToolResult | Kind::CallsOver, _) => {
                Vec::new()
            }
            (_, Some((format, path))) => format.last_calls(&path),
            // Cursor names its model, but counts no tokens.
            (Kind::Prompt, None) if self.harness.format == Format::Cursor => {
                let id = self.clipped(&["/generation_id"], NAME_BYTES);
                Vec::from_iter(id.map(|id| ModelCall { id, ..ModelCall::default() }))
            }
            (_, None) => Vec::new(),
        };
        for call in &mut calls {
            call.model = call.model.take().or_else(|| self.clipped(&["/model"], NAME_BYTES));
        }
        calls
    }

    fn transcript(&self) -> Option<PathBuf> {
        if let Some(own) = self.text(&["/agent_transcript_path"]) {
            return Some(own.into());
        }
        let of_subagent = self.text(&["/agent_id"]).and_then(|id| self.transcript_of(id));
        of_subagent.or_else(|| Some(self.text(&["/transcript_path"])?.into()))
    }

    fn transcript_of(&self, subagent: &str) -> Option<PathBuf> {
        let main =
            self.text(&["/transcript_path"]).filter(|_| self.harness.format == Format::Claude)?;
        Some(Path::new(main).with_extension("").join(format!("subagents/agent-{subagent}.jsonl")))
    }

    /// Claude Code writes a subagent's last model call down only after the hook for its end.
    pub fn afterthought(&self, call: &Hook, subagent: &Subagent) -> Option<Hook> {
        let model_calls =
            self.harness.transcript.as_ref()?.last_calls(&self.transcript_of(&subagent.id)?);
        Some(Hook {
            subagent: Some(subagent.clone()),
            happening: Happening::ModelCall,
            model_calls,
            ..call.clone()
        })
    }

    /// It never allows a call, which would skip the harness's own permissions.
    pub fn answer(&self, Advice { block, notice, .. }: Advice) -> Option<Value> {
        let event = self.event_name();
        Some(match (self.harness.format, block) {
            (Format::Cursor, Some(why)) => {
                json!({"permission": "deny", "agent_message": why, "user_message": why})
            }
            (Format::Gemini, Some(why)) => json!({"decision": "deny", "reason": why}),
            (_, Some(why)) => json!({"hookSpecificOutput": {
                "hookEventName": event,
                "permissionDecision": "deny",
                "permissionDecisionReason": why,
            }}),
            (Format::Cursor, None) => json!({"additional_context": notice?}),
            (_, None) => json!({"hookSpecificOutput": {
                "hookEventName": event,
                "additionalContext": notice?,
            }}),
        })
    }
}
