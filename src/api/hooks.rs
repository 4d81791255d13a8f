//! What a harness's hooks report, in one form for all harnesses.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Target;
use crate::path::RawPath;

/// Of a hook's ids and names.
pub const MAX_HOOK_NAME_BYTES: usize = 255;

calls! {
    /// Records what has happened in a session, and answers what the model should be told.
    Hook {
        /// Without a workspace, it is the one whose mount holds one of `dirs`, else none.
        target: Target,
        dirs: Vec<RawPath>,
        harness: String,
        session: String,
        subagent: Option<Subagent>,
        happening: Happening,
        /// The latest ones, oldest first. Those that are on record already are passed over.
        model_calls: Vec<ModelCall>,
        /// Of the hook's input, which is the same for a hook that is installed twice.
        digest: u64,
        /// Whether a notice in the answer would reach the model. If not, it waits.
        is_heard: bool,
    } -> (), Advice;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Happening {
    SessionStart {
        is_resumed: bool,
    },
    Prompt {
        text: String,
    },
    ToolCall {
        call: ToolUse,
        args: Value,
    },
    ToolResult {
        call: ToolUse,
        result: Value,
        error: Option<String>,
        /// The id of a subagent that it has started.
        started: Option<String>,
    },
    /// Every call of this agent is over, whether or not it had a result.
    CallsOver,
    #[default]
    ModelCall,
    SubagentStart,
    /// Of a subagent too.
    TurnEnd {
        text: Option<String>,
        error: Option<String>,
    },
    SessionEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub id: String,
    pub tool: String,
    /// It is over by the time that its agent makes another call.
    pub runs_alone: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subagent {
    pub id: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelCall {
    pub id: String,
    pub at: Option<Timestamp>,
    pub model: Option<String>,
    pub tokens: Tokens,
    pub cost: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// With the cached ones.
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// Why the call must not go ahead.
    pub block: Option<String>,
    /// For the model.
    pub notice: Option<String>,
    /// For the user.
    pub warning: Option<String>,
    /// Subagents that have ended. Their transcripts may have gained a last model call since.
    pub ended: Vec<Subagent>,
}
