//! How a tool call and its result name each other.

use serde::{Deserialize, Serialize};

use super::Payload;

const MAX_NAME_BYTES: usize = 256;

/// What a result may know its call by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallName {
    pub tool: Option<String>,
    pub id: Option<String>,
}

impl CallName {
    pub fn of(payload: &Payload) -> Self {
        let text = |key: &str| {
            let text =
                payload.text(key).map(|text| &text[..text.floor_char_boundary(MAX_NAME_BYTES)]);
            text.map(str::to_owned).or_else(|| Some(payload.number(key)?.to_string()))
        };
        let id = ["call_id", "tool_call_id", "tool_use_id"].into_iter().find_map(text);
        Self { tool: text("tool"), id }
    }
}
