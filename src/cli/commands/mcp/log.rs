//! The `log` tool, which pages from the newest events back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{AgentLog, Query};
use crate::audit::{Linked, Outcome};
use crate::cli::Output;
use crate::cli::commands::log::agent::for_each_event;
use crate::cli::commands::log::near_miss;
use crate::cli::commands::log::plain::Lines;
use crate::client::Client;
use crate::error::Result;
use crate::mcp::{Answer, Effect, PAGE_BYTES, Tool, json_size};
use crate::path::RawPath;
use crate::story::{describe, process};

const USUAL_EVENTS: usize = 30;
const MOST_EVENTS: usize = 100;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogTool {
    /// Only events on these paths or beneath them, from the workspace's top.
    paths: Vec<RawPath>,
    /// Only these types, such as open, create, write, unlink, rename, snapshot, undo or tool_call.
    types: Vec<String>,
    /// Only this agent's events.
    agent: Option<String>,
    /// Only this task's events.
    task: Option<String>,
    /// Only this step's events.
    step: Option<u64>,
    /// Only the calls of this tool, with their results and file events.
    tool: Option<String>,
    /// Only events after this snapshot, event (`@17`) or time (`10m ago`).
    since: Option<String>,
    /// Only events up to this snapshot, event or time. Give an answer's `earlier` to page back.
    until: Option<String>,
    /// Only what the view refused.
    denied: bool,
    /// Only what failed; with `denied`, both.
    failed: bool,
    /// How many of the newest matches to return: 30 by default, and up to 100.
    last: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Events {
    /// Oldest first.
    events: Vec<Brief>,
    /// Set if earlier events match too: give it as `until`.
    earlier: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Brief {
    seq: u64,
    ts: String,
    r#type: String,
    outcome: Outcome,
    agent: String,
    process: String,
    task_id: Option<String>,
    step: Option<u64>,
    path: Option<RawPath>,
    /// What happened, in words. A refusal names its rule.
    summary: String,
}

impl Brief {
    fn of(linked: &Linked) -> Self {
        let Linked { event, origin, .. } = linked;
        Self {
            seq: event.seq,
            ts: event.time().to_string(),
            r#type: event.kind.to_string(),
            outcome: event.outcome,
            agent: origin.actor.agent.clone(),
            process: process(&origin.actor),
            task_id: origin.task_id.clone(),
            step: origin.step,
            path: event.payload.path.clone(),
            summary: describe(linked),
        }
    }
}

impl Tool for LogTool {
    const NAME: &str = "log";
    const TITLE: &str = "Read the record";
    const DESCRIPTION: &str = "List the newest events of the record: your own opens, changes, \
        refusals, snapshots and tool calls, and what other agents did to files that you can see. \
        An event must pass every filter. Use `denied` to learn why something was refused, and \
        `paths` to learn who changed a file, in which step.";
    const EFFECT: Effect = Effect::Reads;
    type Reply = Events;

    fn call(self, client: &mut Client) -> Result<Answer<Events>> {
        let most = self.last.unwrap_or(USUAL_EVENTS).clamp(1, MOST_EVENTS);
        // One more shows whether there are earlier ones.
        let (query, mut found) = (self.query(most + 1), Vec::new());
        let hints = Vec::from_iter(query.kinds.iter().filter_map(|typed| near_miss(typed)));
        for_each_event(client, AgentLog { query, ..AgentLog::default() }, |linked| {
            found.push(linked);
            Ok(())
        })?;
        let mut size = 0;
        let fitting = found.iter().rev().take(most).take_while(|linked| {
            size += json_size(&Brief::of(linked));
            size <= PAGE_BYTES
        });
        let first = found.len().saturating_sub(fitting.count().max(1));
        let (before, shown) = found.split_at(first);
        let earlier = before.last().map(|linked| format!("@{}", linked.event.seq));
        let text = Output::text(|out| {
            earlier.iter().try_for_each(|until| {
                out.note(format_args!("Earlier events match too: give {until} as `until`."))
            })?;
            if shown.is_empty() {
                out.note("No event matches.")?;
                hints.iter().try_for_each(|hint| out.note(hint))?;
            }
            let mut lines = Lines::default();
            shown.iter().try_for_each(|linked| lines.push(out, linked))?;
            lines.flush(out)
        })?;
        Ok(Answer {
            text,
            reply: Events { events: shown.iter().map(Brief::of).collect(), earlier },
        })
    }
}

impl LogTool {
    fn query(self, last: usize) -> Query {
        let outcomes =
            [self.denied.then_some(Outcome::Denied), self.failed.then_some(Outcome::Failed)];
        Query {
            paths: self.paths,
            kinds: self.types,
            outcomes: outcomes.into_iter().flatten().collect(),
            agents: Vec::from_iter(self.agent),
            tasks: Vec::from_iter(self.task),
            steps: Vec::from_iter(self.step),
            tools: Vec::from_iter(self.tool),
            errors: Vec::new(),
            since: self.since,
            until: self.until,
            last: Some(last),
        }
    }
}
