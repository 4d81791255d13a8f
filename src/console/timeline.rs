//! One page of a workspace's timeline, newest first. Its cost does not grow with the record, nor
//! with the size of a step.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;

use crate::api::Query;
use crate::audit::{Event, Filter, Linked, Order, Outcome, Reader, kind, told};
use crate::error::Result;
use crate::store::catalog::Cause;
use crate::story::{Corrections, Fold, Folder, Selection, Usage, credited, describe, said};
use crate::text::clip;

const MOST_ROWS: usize = 60;
const MOST_FLAT_ROWS: usize = 200;
const MOST_EVENTS: usize = 20_000;
/// After so many file events in a row, the rest of them are passed over.
const LONGEST_RUN: usize = 2000;
const MOST_TROUBLES: usize = 3;
const MOST_CHARACTERS: usize = 400;

/// An event in a few words.
#[derive(Serialize)]
pub struct Line {
    pub seq: u64,
    pub ts: Timestamp,
    #[serde(rename = "type")]
    pub kind: String,
    pub outcome: Outcome,
    pub agent: String,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub tool: Option<String>,
    pub text: String,
    /// What its corrections say.
    pub corrected: Vec<String>,
    /// In a trace: nothing names it as a parent, and it is only the nearest before.
    pub inferred: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Line {
    pub fn of(reader: &Reader, linked: &Linked, corrections: &Corrections) -> Result<Self> {
        let Linked { event, origin, .. } = linked;
        let words = |linked: &Linked| match kind::ALL.contains(&&*linked.event.kind) {
            true => describe(linked),
            false => clip(&said(&linked.event), MOST_CHARACTERS),
        };
        let (text, metadata) = (words(linked), event.metadata());
        let model = metadata["model"].as_str().filter(|_| text.is_empty());
        Ok(Self {
            seq: event.seq,
            ts: event.time(),
            kind: event.kind.to_string(),
            outcome: event.outcome,
            agent: origin.actor.agent.clone(),
            task_id: origin.task_id.clone(),
            step: origin.step,
            tool: event.payload.text("tool").map(|tool| clip(tool, 100)),
            text: model.map_or(text, |model| clip(model, 100)),
            corrected: corrections
                .of(reader, event.seq)?
                .iter()
                .map(|by| credited(words(&by.linked), &by.linked, &origin.actor.agent))
                .collect(),
            inferred: false,
            usage: Usage::of(&metadata),
        })
    }
}

/// An event; a tool call with what happened under it; or file events under no call.
#[derive(Default, Serialize)]
pub struct Row {
    line: Option<Line>,
    result: Option<Line>,
    files: Vec<Fold>,
    /// The first few refusals and failures, and how many there are.
    troubles: Vec<Line>,
    trouble_count: u64,
    /// The first and last of a long run of file events that was not read.
    passed: Option<(u64, u64)>,
    #[serde(skip)]
    folder: Folder,
}

#[derive(Serialize)]
pub struct Page {
    rows: Vec<Row>,
    /// The `before` of the next page.
    older: Option<u64>,
    /// Why a row of the record could not be read.
    damage: Option<String>,
}

enum Found {
    /// The payloads of callers' events may be large, so only their words are kept.
    Line(Line, Option<u64>),
    File(Linked),
    Passed(u64, u64),
}

/// The snapshots that bound each step.
fn is_routine(event: &Event) -> bool {
    event.kind == kind::SNAPSHOT && event.payload.text("cause") == Some(Cause::Step.name())
}

pub fn page(reader: &Reader, query: Query, before: Option<u64>, flat: bool) -> Result<Page> {
    let last = before.map_or(u64::MAX, |before| before.saturating_sub(1));
    let (selection, has_earlier) = Selection::latest(reader, &query, last)?;
    let (first, end) = selection.seqs.clone().into_inner();
    let mut walk = Walk { reader, selection, flat, found: Vec::new(), rows: 0, damage: None };
    // With a filter, the events that are passed over might not match it.
    let may_pass = !flat && query.paths.is_empty() && query.errors.is_empty();
    let older = walk.back(end, may_pass)?.or(has_earlier.then_some(first));
    let corrections = Corrections::among(reader, older.unwrap_or(first)..=u64::MAX);
    let rows = group(reader, walk.found, &corrections, flat)?;
    Ok(Page { rows, older, damage: walk.damage })
}

struct Walk<'a> {
    reader: &'a Reader,
    selection: Selection<'a>,
    flat: bool,
    /// Newest first.
    found: Vec<Found>,
    rows: usize,
    damage: Option<String>,
}

impl Walk<'_> {
    /// Returns the last event that it took, if it did not reach the selection's start.
    fn back(&mut self, mut end: u64, may_pass: bool) -> Result<Option<u64>> {
        let Self { reader, selection, flat, found, rows, damage } = self;
        let (first, none) = (*selection.seqs.start(), Corrections::default());
        let most_rows = if *flat { MOST_FLAT_ROWS } else { MOST_ROWS };
        let landmarks = kind::ALL.iter().chain(&told::ALL).filter(|kind| !kind::is_of_files(kind));
        let landmarks = Filter::of_kinds(&Vec::from_iter(landmarks.copied()));
        // The calls whose children have been seen, and they themselves not yet.
        let mut open = BTreeSet::new();
        loop {
            selection.seqs = first..=end;
            let mut run = 0;
            let stop = selection.visit(Order::NewestFirst, |stored| {
                let linked = match stored {
                    Ok(stored) => stored.linked,
                    Err(error) => {
                        damage.get_or_insert(error.to_string());
                        return ControlFlow::Continue(());
                    }
                };
                if !*flat && is_routine(&linked.event) {
                    return ControlFlow::Continue(());
                }
                let (seq, parent) = (linked.event.seq, linked.origin.parent_seq());
                let is_file = kind::is_of_files(&linked.event.kind);
                let is_ok = linked.event.outcome == Outcome::Ok;
                let is_under_a_call = is_file || linked.event.kind == told::TOOL_RESULT;
                let is_new = match parent.filter(|_| is_under_a_call) {
                    Some(call) => open.insert(call),
                    None => !(open.remove(&seq) || is_file && is_ok),
                };
                // A page ends between steps.
                if found.len() >= MOST_EVENTS || (*rows >= most_rows && (is_new || *flat)) {
                    return ControlFlow::Break((seq, true));
                } else if may_pass && is_file && run >= LONGEST_RUN {
                    return ControlFlow::Break((seq, false));
                }
                *rows += usize::from(is_new || *flat);
                run = if is_file { run + 1 } else { 0 };
                match is_file && !*flat {
                    true => found.push(Found::File(linked)),
                    false => found
                        .extend(Line::of(reader, &linked, &none).map(|it| Found::Line(it, parent))),
                }
                ControlFlow::Continue(())
            });
            match stop {
                None => return Ok(None),
                Some((seq, true)) => return Ok(Some(seq + 1)),
                Some((seq, false)) => {
                    let landmark =
                        reader.scan(&landmarks, first..=seq, Order::NewestFirst).flatten();
                    end = landmark.map(|it| it.linked.event.seq).next().unwrap_or(first - 1);
                    found.push(Found::Passed(end + 1, seq));
                }
            }
        }
    }
}

fn group(reader: &Reader, found: Vec<Found>, mends: &Corrections, flat: bool) -> Result<Vec<Row>> {
    let mut rows = Rows { reader, mends, by_seq: BTreeMap::new(), not_calls: BTreeSet::new() };
    let mut loose = None;
    for found in found.into_iter().rev() {
        match found {
            Found::Passed(first, last) => rows.at(last).passed = Some((first, last)),
            Found::Line(mut line, parent) => {
                let is_mended = !mends.of(reader, line.seq)?.is_empty();
                if let Some(stored) = is_mended.then(|| reader.get(line.seq)).transpose()?.flatten()
                {
                    line = Line::of(reader, &stored.linked, mends)?;
                }
                loose = None;
                let call = rows.call(parent.filter(|_| !flat && line.kind == told::TOOL_RESULT))?;
                let is_own = |call: &Line| call.agent == line.agent;
                match call.filter(|&call| rows.at(call).line.as_ref().is_some_and(is_own)) {
                    Some(call) => rows.at(call).result = Some(line),
                    None => drop(rows.at(line.seq).line.insert(line)),
                }
            }
            Found::File(linked) => {
                let call = rows.call(linked.origin.parent_seq())?;
                let row = rows.at(call.unwrap_or_else(|| *loose.get_or_insert(linked.event.seq)));
                if !row.folder.absorb(&linked) && linked.event.outcome != Outcome::Ok {
                    row.trouble_count += 1;
                    if row.troubles.len() < MOST_TROUBLES {
                        row.troubles.push(Line::of(reader, &linked, mends)?);
                    }
                }
            }
        }
    }
    let finish = |mut row: Row| Row { files: row.folder.finish(), ..row };
    Ok(rows.by_seq.into_values().rev().map(finish).collect())
}

struct Rows<'a> {
    reader: &'a Reader,
    mends: &'a Corrections,
    by_seq: BTreeMap<u64, Row>,
    not_calls: BTreeSet<u64>,
}

impl Rows<'_> {
    fn at(&mut self, seq: u64) -> &mut Row {
        self.by_seq.entry(seq).or_default()
    }

    /// The parent, if it is a tool call. It gets a row even if the filters left it out.
    fn call(&mut self, parent: Option<u64>) -> Result<Option<u64>> {
        let Some(seq) = parent.filter(|seq| !self.not_calls.contains(seq)) else { return Ok(None) };
        if let Some(line) = self.by_seq.get(&seq).and_then(|row| row.line.as_ref()) {
            return Ok((line.kind == told::TOOL_CALL).then_some(seq));
        }
        let stored = self.reader.get(seq).ok().flatten();
        let Some(call) = stored.filter(|it| it.linked.event.kind == told::TOOL_CALL) else {
            self.not_calls.insert(seq);
            return Ok(None);
        };
        self.at(seq).line = Some(Line::of(self.reader, &call.linked, self.mends)?);
        Ok(Some(seq))
    }
}
