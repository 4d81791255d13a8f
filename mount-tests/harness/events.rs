//! Events as `wardfs log --json` prints them, declared apart from the product's own types.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Event {
    pub seq: u64,
    pub ts: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub actor: Actor,
    pub payload: Value,
    pub outcome: String,
    pub metadata: Value,
    pub hash: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Actor {
    pub agent: String,
    pub pid: u32,
    pub uid: u32,
    pub exe: Option<String>,
    pub command: Option<String>,
}

impl Event {
    /// A text member of the payload, or nothing.
    pub fn text(&self, member: &str) -> &str {
        self.payload[member].as_str().unwrap_or_default()
    }

    /// Whether it is of this type and about this path.
    pub fn is(&self, kind: &str, path: &str) -> bool {
        self.kind == kind && self.text("path") == path
    }
}
