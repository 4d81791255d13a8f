//! The types that callers record and that wardfs gives a meaning to.

pub const PROMPT: &str = "prompt";
pub const PLAN: &str = "plan";
pub const MODEL_CALL: &str = "model_call";
pub const TOOL_CALL: &str = "tool_call";
pub const TOOL_RESULT: &str = "tool_result";
pub const CORRECTION: &str = "correction";

pub const ALL: [&str; 6] = [PROMPT, PLAN, MODEL_CALL, TOOL_CALL, TOOL_RESULT, CORRECTION];
