//! The console's calls: a JSON object in, and one out. `web/types.d.ts` declares their answers.

use std::cmp::Reverse;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::timeline::{self, Line};
use super::{Console, activity, contents};
use crate::api::{self, Call, Phase, Query, Target, wire};
use crate::audit::{Filter, Order, Reader, kind, told};
use crate::client::look_up_moved;
use crate::error::Result;
use crate::render;
use crate::story::{self, Corrections, Entry, credited, said};
use crate::text::clip;

const WORKSPACES_A_PAGE: usize = 100;
const MOST_CHANGES: usize = 500;
const MOST_CHILDREN: usize = 50;
/// Of each text in an event. A payload may have 16 MiB, and a trace hundreds of events.
const MOST_CHARACTERS: usize = 20_000;

/// What the calls that the daemon does not serve itself may be given.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ask {
    target: Target,
    query: Query,
    /// A page of the timeline ends before this event.
    before: Option<u64>,
    /// Every event, instead of steps.
    flat: bool,
    event: String,
    task: Option<String>,
    search: String,
    state: Option<Phase>,
    skip: usize,
    checkpoint: Option<String>,
    again: bool,
}

fn value(answer: impl Serialize) -> Result<Value> {
    Ok(serde_json::to_value(answer).map_err(std::io::Error::from)?)
}

impl Console {
    /// None for a name that is no call.
    pub(super) fn route(&self, name: &str, body: &[u8]) -> Result<Option<Value>> {
        let ask: Ask = wire::parse(body)?;
        let answer = match name {
            "describe" => self.forward::<api::Describe>(body),
            "approvals" => self.forward::<api::Approvals>(body),
            "approve" => self.forward::<api::Approve>(body),
            "deny" => self.forward::<api::Deny>(body),
            "blame" => self.forward::<api::Blame>(body),
            "show" => value(contents::show(&mut self.client()?, wire::parse(body)?, ask.skip)?),
            "diff" => value(contents::diff(&mut self.client()?, wire::parse(body)?, ask.skip)?),
            "rollback" => self.rollback(wire::parse(body)?),
            "snapshots" => self.snapshots(ask.target),
            "workspaces" => self.workspaces(&ask),
            "timeline" => {
                value(timeline::page(&self.reader(ask.target)?, ask.query, ask.before, ask.flat)?)
            }
            "activity" => value(activity::chart(&self.reader(ask.target)?, &ask.query)?),
            "names" => value(activity::names(&self.reader(ask.target)?)),
            "trace" => trace(&self.reader(ask.target)?, &ask.event),
            "report" => {
                value(render::html(&story::report(&self.reader(ask.target)?, ask.task.as_deref())?))
            }
            "verify" => value(self.verify(ask.target, ask.checkpoint, ask.again)?),
            "checkpoint" => value(story::sign_head(&self.home, &self.record(ask.target)?)?.note()),
            _ => return Ok(None),
        };
        answer.map(Some)
    }

    fn forward<C: Call + DeserializeOwned>(&self, body: &[u8]) -> Result<Value> {
        value(self.client()?.call(wire::parse::<C>(body)?)?)
    }

    /// The most recently changed come first.
    fn workspaces(&self, Ask { search, state, skip, .. }: &Ask) -> Result<Value> {
        let (mut all, search) =
            (self.client()?.call(api::List { all: true })?, search.to_lowercase());
        all.retain(|it| it.name.to_lowercase().contains(&search) || it.id == search);
        let count = |phase| all.iter().filter(|it| it.state == phase).count();
        let counts = json!({
            "active": count(Phase::Active),
            "archived": count(Phase::Archived),
            "destroyed": count(Phase::Destroyed),
        });
        all.retain(|it| state.is_none_or(|state| it.state == state));
        all.sort_by_key(|it| Reverse(it.updated));
        let page = Vec::from_iter(all.iter().skip(*skip).take(WORKSPACES_A_PAGE));
        let next = Some(skip.saturating_add(WORKSPACES_A_PAGE)).filter(|&next| next < all.len());
        Ok(json!({"workspaces": page, "counts": counts, "next": next}))
    }

    /// Newest first.
    fn snapshots(&self, target: Target) -> Result<Value> {
        let mut snapshots = self.client()?.collect(api::Snapshots { target })?;
        snapshots.reverse();
        value(snapshots)
    }

    fn rollback(&self, call: api::Rollback) -> Result<Value> {
        let mut rolled = self.client()?.stream(call, look_up_moved)?;
        let total = rolled.changes.len();
        rolled.changes.truncate(MOST_CHANGES);
        Ok(json!({"undo": rolled.undo, "changes": rolled.changes, "total": total}))
    }
}

/// The event's causes, and what happened under it.
fn trace(reader: &Reader, event: &str) -> Result<Value> {
    let trace = story::trace(reader, event, false)?;
    let (seq, none) = (trace.event.linked.event.seq, Corrections::default());
    let under = Filter { calls: [seq].into(), ..Filter::default() };
    let mut children = Vec::new();
    for child in reader.scan(&under, seq..=u64::MAX, Order::OldestFirst).take(MOST_CHILDREN + 1) {
        let child = child?.linked;
        if ![told::TOOL_RESULT, told::CORRECTION].contains(&&*child.event.kind) {
            children.push(Line::of(reader, &child, &none)?);
        }
    }
    let link = |entry: &Entry| {
        let mut line = Line::of(reader, &entry.linked, &none)?;
        let at_length = |entry: &Entry| clip(&said(&entry.linked.event), MOST_CHARACTERS);
        if !kind::ALL.contains(&&*line.kind) && !said(&entry.linked.event).is_empty() {
            line.text = at_length(entry);
        }
        let agent = &trace.event.linked.origin.actor.agent;
        line.text = credited(line.text, &entry.linked, agent);
        let correction = |by: &Entry| credited(at_length(by), &by.linked, agent);
        line.corrected = entry.corrections.iter().map(correction).collect();
        Ok(Line { inferred: entry.inferred, ..line })
    };
    let links = |entries: &[Entry]| entries.iter().map(link).collect::<Result<Vec<_>>>();
    let mut raw = trace.event.printed.clone();
    clip_texts(&mut raw);
    Ok(json!({
        "event": link(&trace.event)?,
        "raw": raw,
        "chain": links(&trace.chain)?,
        "result": trace.result.as_ref().map(link).transpose()?,
        "also_open": links(&trace.also_open)?,
        "told": links(&trace.told)?,
        "reads": trace.reads,
        "reads_cut": trace.reads_cut,
        "children_cut": children.len() >= MOST_CHILDREN,
        "children": children,
    }))
}

fn clip_texts(value: &mut Value) {
    match value {
        Value::String(text) => *text = clip(text, MOST_CHARACTERS),
        Value::Array(items) => items.iter_mut().for_each(clip_texts),
        Value::Object(members) => members.values_mut().for_each(clip_texts),
        _ => {}
    }
}
