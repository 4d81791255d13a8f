//! Every operation is in the chain, with its process, and an edit to the chain shows.

mod attribution;
mod blaming;
mod events;
mod filters;
mod proof;
mod recording;
mod reporting;
mod resuming;
mod tracing;
mod verifying;

use serde_json::Value;

use crate::harness::Sandbox;

/// Defines `say TYPE PAYLOAD [MEMBERS]`, which records one event.
const SAY: &str = r#"say() { printf '{"type":"%s","payload":%s%s}\n' "$1" "$2" "${3:+,$3}" | wardfs record -q; }"#;

fn printed(ward: &Sandbox, filters: &[&str]) -> Vec<Value> {
    ward.json_lines(&[&["log"], filters].concat())
}
