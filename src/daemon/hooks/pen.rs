//! Appends the events of one agent of a session.

use serde_json::{Value, json};

use super::Reporter;
use crate::api::{Subagent, ToolUse};
use crate::audit::told;
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::Recorder;

pub struct Pen<'a> {
    pub by: &'a Reporter,
    metadata: Value,
}

impl<'a> Pen<'a> {
    pub fn new(by: &'a Reporter, harness: &str, session: &str, who: Option<&Subagent>) -> Self {
        Self { by, metadata: json!({"harness": harness, "session": session, "subagent": who}) }
    }

    pub fn write(&self, kind: &str, parent: Option<Seq>, mut event: Value) -> Result<Seq> {
        let mut metadata = self.metadata.clone();
        let more = event["metadata"].as_object().into_iter().flatten();
        more.for_each(|(key, value)| metadata[key] = value.clone());
        (event["type"], event["parent_event_id"]) = (kind.into(), parent.into());
        event["metadata"] = metadata;
        for part in ["payload", "metadata"] {
            event[part].as_object_mut().into_iter().for_each(|it| it.retain(|_, v| !v.is_null()));
        }
        let Reporter { workspace, lane, origin } = self.by;
        let recorder = Recorder { actor: origin.actor.clone(), confined_to: Some(lane.clone()) };
        let placed = workspace.append(&event.to_string(), 1, &recorder)?;
        Ok(placed.first().map_or(0, |(_, event)| event.seq))
    }

    pub fn snapshot(&self) -> Result<()> {
        let Reporter { workspace, lane, origin } = self.by;
        let origin = workspace.attribution().in_lane(lane, origin.actor.clone());
        workspace.snapshot_if_changed(&origin.into()).map(drop)
    }

    pub fn result(&self, call: &ToolUse, seq: Option<Seq>, mut event: Value) -> Result<()> {
        let payload = &mut event["payload"];
        (payload["tool"], payload["call_id"]) = (call.tool.clone().into(), call.id.clone().into());
        self.write(told::TOOL_RESULT, seq, event).map(drop)
    }
}
