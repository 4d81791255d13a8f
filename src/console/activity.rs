//! The chart above the timeline, and the names that its filters offer. Neither reads every event.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Place, Query};
use crate::audit::{Filter, Linked, Order, Outcome, Reader, kind, told};
use crate::error::Result;
use crate::story::Selection;
use crate::text::clip;

const BARS: i64 = 60;
/// How many of the latest tasks and tool calls are read for their names.
const RECENT: usize = 100;

/// All the events of one stretch of time.
#[derive(Serialize)]
pub struct Bar {
    ts: Timestamp,
    first_seq: u64,
    events: u64,
    /// Whether one of them was refused or failed.
    trouble: bool,
}

#[derive(Default, Serialize)]
pub struct Chart {
    bars: Vec<Bar>,
    ended: Option<Timestamp>,
}

/// It spans the query's times and tasks. Times never decrease, so a count is a difference of seqs.
pub fn chart(reader: &Reader, Query { since, until, tasks, .. }: &Query) -> Result<Chart> {
    let times = Query { since: since.clone(), until: until.clone(), ..Query::default() };
    let seqs = Selection::new(reader, &times, &Place::default())?.seqs;
    let tasks = Filter { tasks: tasks.clone(), ..Filter::default() };
    let edge = |order| reader.first(&tasks, seqs.clone(), order).map(|it| Some(it?.linked.event));
    let (Some(first), Some(last)) = (edge(Order::OldestFirst)?, edge(Order::NewestFirst)?) else {
        return Ok(Chart::default());
    };
    let troubles = Filter { outcomes: vec![Outcome::Denied, Outcome::Failed], ..Filter::default() };
    let width = (last.micros - first.micros).max(0) / BARS + 1;
    let (mut bars, mut first_seq) = (Vec::new(), first.seq);
    for start in (0..BARS).map(|bar| first.micros + bar * width) {
        let end = reader.seq_at(start + width - 1)?.unwrap_or(0).min(last.seq).max(first_seq - 1);
        let trouble = reader.scan(&troubles, first_seq..=end, Order::OldestFirst).next().is_some();
        let ts = Timestamp::from_microsecond(start).unwrap_or_default();
        bars.push(Bar { ts, first_seq, events: end + 1 - first_seq, trouble });
        first_seq = end + 1;
    }
    Ok(Chart { bars, ended: Some(last.time()) })
}

#[derive(Serialize)]
pub struct Names {
    tasks: BTreeSet<String>,
    tools: BTreeSet<String>,
}

pub fn names(reader: &Reader) -> Names {
    let recent = |kinds: &[&str], name: fn(&Linked) -> Option<String>| {
        let filter = Filter::of_kinds(kinds);
        let events = reader.scan(&filter, 1..=u64::MAX, Order::NewestFirst).take(RECENT);
        events.flatten().filter_map(|stored| name(&stored.linked)).collect()
    };
    Names {
        tasks: recent(&[kind::TASK_START, told::PROMPT], |it| it.origin.task_id.clone()),
        tools: recent(&[told::TOOL_CALL], |it| Some(clip(it.event.payload.text("tool")?, 100))),
    }
}
