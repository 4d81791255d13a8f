//! Builds a report in one pass over a task's events.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use super::alerts::Watch;
use super::changes::Changes;
use super::{Group, Note, Report, StepReport, Usage};
use crate::audit::{Event, Filter, Linked, Order, Outcome, Reader, kind, told};
use crate::error::{Error, Reason, Result};
use crate::path::Printable;
use crate::story::words::said;
use crate::story::{Corrections, credited, describe};
use crate::text::clip;

const MOST_STEPS: usize = 5000;
const MOST_LISTED: usize = 1000;
const MOST_NAMES: usize = 100;
const MOST_TRACKED_PATHS: usize = 200_000;
const MOST_CHARACTERS: usize = 1000;

/// Without a task, it takes the last.
pub fn report(reader: &Reader, task: Option<&str>) -> Result<Report> {
    let task_id =
        task.map(str::to_owned).map_or_else(|| last_task(reader), |task| Ok(Some(task)))?;
    let filter = Filter { tasks: Vec::from_iter(task_id.clone()), ..Filter::default() };
    let workspace = reader.identity().name.clone();
    let mut gatherer = Gatherer {
        reader,
        corrections: Corrections::among(reader, 1..=u64::MAX),
        report: Report { workspace, task_id, ..Report::default() },
        watch: Watch::default(),
        changes: Changes::new(MOST_TRACKED_PATHS),
        steps: BTreeMap::new(),
        open_calls: BTreeMap::new(),
    };
    reader
        .scan(&filter, 1..=u64::MAX, Order::OldestFirst)
        .try_for_each(|stored| gatherer.add(&stored?.linked))?;
    if gatherer.report.events == 0 {
        let task = Printable(task.unwrap_or_default().as_bytes());
        return Err(Error::new(Reason::UnknownRef, format!("the record has no task `{task}`"))
            .hint("`wardfs log --type task_start --json` shows the tasks"));
    }
    gatherer.finish()
}

fn last_task(reader: &Reader) -> Result<Option<String>> {
    let marks = Filter::of_kinds(&[&told::ALL[..], &[kind::TASK_START, kind::TASK_END]].concat());
    let mut events = reader.scan(&marks, 1..=u64::MAX, Order::NewestFirst);
    events
        .find_map(|stored| stored.map(|s| s.linked.origin.task_id.clone()).transpose())
        .transpose()
}

struct Gatherer<'a> {
    reader: &'a Reader,
    corrections: Corrections,
    report: Report,
    watch: Watch,
    changes: Changes,
    /// By the seq of their calls, as are the next.
    steps: BTreeMap<u64, (StepReport, Changes)>,
    /// Each one's tool, and a hash of that with its arguments.
    open_calls: BTreeMap<u64, (String, u64)>,
}

impl Gatherer<'_> {
    fn note(&self, linked: &Linked) -> Result<Note> {
        let event = &linked.event;
        let is_own = kind::ALL.contains(&&*event.kind) || event.kind == told::CORRECTION;
        let text = if is_own { describe(linked) } else { clip(&said(event), MOST_CHARACTERS) };
        let corrections = self.corrections.of(self.reader, event.seq)?;
        let agent = &linked.origin.actor.agent;
        let corrected = corrections
            .iter()
            .map(|by| credited(clip(&said(&by.linked.event), MOST_CHARACTERS), &by.linked, agent));
        Ok(Note {
            seq: event.seq,
            ts: event.time(),
            kind: event.kind.to_string(),
            agent: agent.clone(),
            text,
            corrected: corrected.collect(),
        })
    }

    fn list(
        &mut self,
        name: &'static str,
        list: fn(&mut Report) -> &mut Vec<Note>,
        linked: &Linked,
    ) -> Result<()> {
        if list(&mut self.report).len() == MOST_LISTED {
            self.report.cut.insert(name);
            return Ok(());
        }
        self.note(linked).map(|note| list(&mut self.report).push(note))
    }

    fn add(&mut self, linked: &Linked) -> Result<()> {
        let (Linked { event, origin, .. }, report) = (linked, &mut self.report);
        if report.events == 0 {
            (report.first_seq, report.began) = (event.seq, event.time());
        }
        (report.last_seq, report.ended, report.events) =
            (event.seq, event.time(), report.events + 1);
        if report.agents.len() < MOST_NAMES && !report.agents.contains(&origin.actor.agent) {
            report.agents.insert(origin.actor.agent.clone());
        }
        match &*event.kind {
            kind::TASK_START => report.state = Some("open"),
            kind::TASK_END => {
                report.state = Some(if event.payload.is_set("failed") { "failed" } else { "done" })
            }
            told::PROMPT | told::PLAN => {
                self.list("prompts", |report| &mut report.prompts, linked)?
            }
            told::CORRECTION => {
                self.list("corrections", |report| &mut report.corrections, linked)?
            }
            told::TOOL_CALL => self.call(linked)?,
            told::TOOL_RESULT => self.result(linked)?,
            _ => {}
        }
        if self.changes.add(event) {
            self.watch.deletion(event.seq);
        }
        if event.outcome != Outcome::Ok {
            self.trouble(linked)?;
        }
        let usage = self.spend(linked);
        let call =
            if event.kind == told::TOOL_CALL { Some(event.seq) } else { origin.parent_seq() };
        if let Some((step, changes)) = call.and_then(|call| self.steps.get_mut(&call)) {
            changes.add(event);
            step.usage.add(usage);
            step.refusals += u64::from(event.outcome == Outcome::Denied);
            let is_read = event.kind == kind::OPEN && event.payload.text("access") != Some("write");
            step.reads += u64::from(is_read && event.outcome == Outcome::Ok);
        }
        Ok(())
    }

    fn call(&mut self, linked: &Linked) -> Result<()> {
        let Linked { event, origin, .. } = linked;
        let tool = clip(event.payload.text("tool").unwrap_or("?"), MOST_NAMES);
        let likeness = foldhash::quality::FixedState::default().hash_one((&tool, said(event)));
        self.open_calls.insert(event.seq, (tool.clone(), likeness));
        if self.open_calls.len() > MOST_STEPS {
            self.open_calls.pop_first();
        }
        if self.steps.len() == MOST_STEPS {
            self.report.cut.insert("steps");
            return Ok(());
        }
        let (result, outcome, duration_ms, reads, refusals, changes, changes_cut, usage) =
            Default::default();
        let (step, agent, call) = (origin.step, origin.actor.agent.clone(), self.note(linked)?);
        let step = StepReport {
            step,
            agent,
            tool,
            call,
            result,
            outcome,
            duration_ms,
            reads,
            refusals,
            changes,
            changes_cut,
            usage,
        };
        self.steps.insert(event.seq, (step, Changes::new(MOST_NAMES)));
        Ok(())
    }

    fn result(&mut self, linked: &Linked) -> Result<()> {
        let (event, call) = (&linked.event, linked.origin.parent_seq().unwrap_or(0));
        if self.steps.get(&call).is_some_and(|(step, _)| step.agent != linked.origin.actor.agent) {
            return Ok(());
        }
        if let Some((tool, likeness)) = self.open_calls.remove(&call) {
            self.watch.call_ended(call, likeness, &tool, event.outcome != Outcome::Ok);
        }
        let note = self.note(linked)?;
        if let Some((step, _)) = self.steps.get_mut(&call) {
            let measured = (event.micros - step.call.ts.as_microsecond()) as f64 / 1000.0;
            step.duration_ms =
                Some(event.metadata()["latency_ms"].as_f64().unwrap_or(measured) as u64);
            (step.result, step.outcome) = (Some(note), Some(event.outcome));
        }
        Ok(())
    }

    fn trouble(&mut self, linked: &Linked) -> Result<()> {
        let (event, is_refusal) = (&linked.event, linked.event.outcome == Outcome::Denied);
        if is_refusal {
            self.watch.refusal(event);
        }
        let cause =
            event.payload.text("rule").map(str::to_owned).or(event.causes().into_iter().next());
        let cause = clip(&cause.unwrap_or_else(|| "not given".into()), MOST_NAMES);
        let first = self.note(linked)?;
        let Report { refusals, failures, cut, .. } = &mut self.report;
        let (name, groups) =
            if is_refusal { ("refusals", refusals) } else { ("failures", failures) };
        let is_full = groups.len() == MOST_NAMES;
        match groups.iter_mut().find(|group| group.cause == cause) {
            Some(group) => group.count += 1,
            None if is_full => cut.extend([name]),
            None => groups.push(Group { cause, count: 1, first }),
        }
        Ok(())
    }

    /// A correction's figures mend others, and add nothing.
    fn spend(&mut self, Linked { event, .. }: &Linked) -> Usage {
        let Some(metadata) = event.metadata.as_ref().filter(|_| event.kind != told::CORRECTION)
        else {
            return Usage::default();
        };
        let (metadata, models) = (metadata.value(), &mut self.report.models);
        let usage = Usage::of(&metadata);
        let model = metadata["model"].as_str().map(|model| clip(model, MOST_NAMES));
        if let Some(model) =
            model.filter(|model| models.len() < MOST_NAMES || models.contains_key(model))
        {
            models.entry(model).or_default().add(usage);
        }
        self.report.usage.add(usage);
        self.watch.spending(event.seq, &usage);
        usage
    }

    fn follow_contract(&mut self, event: &Event) {
        // These checks are of the root or of a fork.
        let is_own = !matches!(event.payload.text("when"), Some("sync" | "fork_end"));
        let status = match &*event.kind {
            kind::CHECK | kind::RECOVER if is_own => event.payload.text("status"),
            kind::DRIFT => Some("red"),
            _ => return,
        };
        self.report.contract = status.map(str::to_owned);
        self.report.drifts += u64::from(event.kind == kind::DRIFT);
    }

    fn finish(mut self) -> Result<Report> {
        let routine =
            [kind::OPEN, kind::LIST, kind::LOOKUP, kind::SNAPSHOT, kind::MOUNT, kind::UNMOUNT];
        let is_notable = |kind: &&str| !routine.contains(kind) && !kind::CHANGES.contains(kind);
        let notable =
            Filter::of_kinds(&Vec::from_iter(kind::ALL.iter().copied().filter(is_notable)));
        let seqs = self.report.first_seq..=self.report.last_seq;
        for stored in self.reader.scan(&notable, seqs, Order::OldestFirst) {
            let linked = stored?.linked;
            let task = &linked.origin.task_id;
            if task.is_none() || *task == self.report.task_id {
                self.follow_contract(&linked.event);
                self.list("notes", |report| &mut report.notes, &linked)?;
            }
        }

        let Self { mut report, watch, changes, steps, .. } = self;
        let (changes, is_cut) = changes.list(MOST_LISTED);
        report.cut.extend(is_cut.then_some("changes"));
        let step = |(step, changes): (StepReport, Changes)| {
            let (changes, changes_cut) = changes.list(10);
            StepReport { changes, changes_cut, ..step }
        };
        for groups in [&mut report.refusals, &mut report.failures] {
            groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        }
        let mut alerts = watch.alerts;
        alerts.sort_by_key(|alert| alert.seq);
        Ok(Report { changes, alerts, steps: steps.into_values().map(step).collect(), ..report })
    }
}
