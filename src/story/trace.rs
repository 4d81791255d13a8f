//! Why an event happened: its tool call, plan and prompt, and what the agent had read by then.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Corrections, Entry};
use crate::audit::{Encoder, Filter, Linked, Order, Outcome, Reader, Stored, kind, told};
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};

/// From cause to effect. Whatever else happens comes after them all.
const LEVELS: [&str; 3] = [told::PROMPT, told::PLAN, told::MODEL_CALL];
const MOST_LINKS: usize = 200;
const MOST_PROMPTS: usize = 20;
const MOST_READS: usize = 200;
/// How many events the search for reads may decode, at worst.
const READING_BUDGET: u64 = 60_000;
/// How many calls and results are looked through for calls that were still open.
const CALLS_SEARCHED: usize = 32;

#[derive(Clone, Debug, Serialize)]
pub struct Trace {
    pub event: Entry,
    /// From the prompt down to the event's parent.
    pub chain: Vec<Entry>,
    /// Of the tool call that the event is, or is under.
    pub result: Option<Entry>,
    /// Calls that ran beside that one, any of which may be the true cause of a file event.
    pub also_open: Vec<Entry>,
    /// The task's other prompts so far, oldest first.
    pub told: Vec<Entry>,
    /// Each version once, oldest first. Those in `.git` are left out.
    pub reads: Vec<Read>,
    /// Whether earlier reads were left out.
    pub reads_cut: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Read {
    pub seq: u64,
    pub path: RawPath,
    pub content: Option<String>,
    /// The event whose state it was read from, if that was not the live tree.
    pub at: Option<u64>,
    pub step: Option<u64>,
    pub command: Option<String>,
}

/// `name` is a seq or an event id.
pub fn trace(reader: &Reader, name: &str, all_reads: bool) -> Result<Trace> {
    let seq = Encoder::new(reader.identity()).seq_of(name);
    let Some(event) = seq.map(|seq| reader.get(seq)).transpose()?.flatten() else {
        let cause =
            format!("`{}` is no event of {}", Printable(name.as_bytes()), reader.identity().name);
        return Err(Error::new(Reason::UnknownRef, cause)
            .hint("give a seq or an event_id from `wardfs log`"));
    };
    let tracer = Tracer { reader, event: &event.linked };
    let chain = tracer.chain()?;
    let links = || chain.iter().map(|(stored, _)| &stored.linked);
    let call =
        [&event.linked].into_iter().chain(links()).find(|link| link.event.kind == told::TOOL_CALL);
    let prompt = links().find(|link| link.event.kind == told::PROMPT).map(|link| link.event.seq);
    let result = call.map(|call| result_of(reader, call)).transpose()?.flatten();
    let result = result.filter(|result| result.linked.event.seq != event.linked.event.seq);
    let also_open =
        call.map(|call| tracer.open_beside(call.event.seq)).transpose()?.unwrap_or_default();
    // Without a task, only the prompt says where the story begins.
    let has_task = event.linked.origin.task_id.is_some();
    let (reads, reads_cut) = tracer.reads(prompt.filter(|_| !has_task).unwrap_or(1), all_reads)?;
    let mut told = if has_task && prompt.is_some() { tracer.prompts()? } else { Vec::new() };
    told.retain(|told| links().all(|link| link.event.seq != told.linked.event.seq));

    let shown =
        chain.iter().map(|(stored, _)| stored).chain(&told).chain(&also_open).chain([&event]);
    let first = shown.map(|stored| stored.linked.event.seq).min().unwrap_or(1);
    let corrections = Corrections::among(reader, first..=u64::MAX);
    let entry = |stored| Entry::new(reader, stored, &corrections);
    let link = |(stored, inferred)| entry(stored).map(|entry| Entry { inferred, ..entry });
    Ok(Trace {
        chain: chain.into_iter().rev().map(link).collect::<Result<_>>()?,
        result: result.map(entry).transpose()?,
        also_open: also_open.into_iter().rev().map(entry).collect::<Result<_>>()?,
        told: told.into_iter().rev().map(entry).collect::<Result<_>>()?,
        event: entry(event)?,
        reads,
        reads_cut,
    })
}

/// No other agent can answer a call.
pub(super) fn result_of(reader: &Reader, call: &Linked) -> Result<Option<Stored>> {
    let (agents, call) = (vec![call.origin.actor.agent.clone()], call.event.seq);
    let results = Filter { calls: [call].into(), agents, ..Filter::of_kinds(&[told::TOOL_RESULT]) };
    reader.first(&results, call..=u64::MAX, Order::OldestFirst)
}

pub(super) fn is_in_git(path: &RawPath) -> bool {
    path.components().any(|name| name == b".git")
}

struct Tracer<'a> {
    reader: &'a Reader,
    event: &'a Linked,
}

impl Tracer<'_> {
    /// Events of these types in the task of `of`, or else by its agent, and the ends of tasks.
    fn scope(of: &Linked, kinds: &[&str]) -> Filter {
        let filter = Filter::of_kinds(&[kinds, &[kind::TASK_END]].concat());
        match &of.origin.task_id {
            Some(task) => Filter { tasks: vec![task.clone()], ..filter },
            None => Filter { agents: vec![of.origin.actor.agent.clone()], ..filter },
        }
    }

    /// Newest first, and not past the end of an earlier task.
    fn before<'a>(
        &'a self,
        filter: &'a Filter,
        first: u64,
        seq: u64,
    ) -> impl Iterator<Item = Result<Stored>> {
        let events = self.reader.scan(filter, first..=seq - 1, Order::NewestFirst);
        events
            .take_while(|stored| !matches!(stored, Ok(s) if s.linked.event.kind == kind::TASK_END))
    }

    /// Upwards, each with whether it was inferred.
    fn chain(&self) -> Result<Vec<(Stored, bool)>> {
        let (mut chain, mut task_start) = (Vec::<(Stored, bool)>::new(), None);
        while chain.len() < MOST_LINKS {
            let last = chain.last().map_or(self.event, |(stored, _)| &stored.linked);
            let named = last.origin.parent_seq().filter(|&parent| parent < last.event.seq);
            match named.map(|parent| self.reader.get(parent)).transpose()?.flatten() {
                Some(start) if start.linked.event.kind == kind::TASK_START => {
                    task_start = Some(start)
                }
                Some(parent) => {
                    chain.push((parent, false));
                    continue;
                }
                None => {}
            }
            let causes =
                Vec::from_iter(LEVELS.into_iter().take_while(|level| *level != last.event.kind));
            if causes.is_empty() {
                break;
            }
            let filter = Self::scope(last, &causes);
            let Some(nearest) = self.before(&filter, 1, last.event.seq).next() else { break };
            chain.push((nearest?, true));
        }
        chain.extend(task_start.map(|start| (start, false)));
        chain.sort_by_key(|(stored, _)| std::cmp::Reverse(stored.linked.event.seq));
        Ok(chain)
    }

    fn open_beside(&self, call: u64) -> Result<Vec<Stored>> {
        let (mut answered, mut open) = (BTreeSet::from([call]), Vec::new());
        if !kind::ALL.contains(&&*self.event.event.kind) {
            return Ok(open);
        }
        let mut filter =
            Self::scope(self.event, &[told::TOOL_CALL, told::TOOL_RESULT, told::PROMPT]);
        filter.agents = vec![self.event.origin.actor.agent.clone()];
        for stored in self.before(&filter, 1, self.event.event.seq).take(CALLS_SEARCHED) {
            let stored = stored?;
            match &*stored.linked.event.kind {
                told::PROMPT => break,
                told::TOOL_RESULT => answered.extend(stored.linked.origin.parent_seq()),
                _ if answered.contains(&stored.linked.event.seq) => {}
                _ => open.push(stored),
            }
        }
        Ok(open)
    }

    fn prompts(&self) -> Result<Vec<Stored>> {
        let filter = Self::scope(self.event, &[told::PROMPT]);
        self.before(&filter, 1, self.event.event.seq).take(MOST_PROMPTS).collect()
    }

    fn reads(&self, first: u64, all: bool) -> Result<(Vec<Read>, bool)> {
        let filter =
            Filter { outcomes: vec![Outcome::Ok], ..Self::scope(self.event, &[kind::OPEN]) };
        let (mut reads, mut seen, mut is_cut) = (Vec::new(), BTreeSet::new(), false);
        let (mut last, mut spent) = (self.event.event.seq, 0);
        for stored in self.before(&filter, first, last) {
            let Linked { event, origin, .. } = stored?.linked;
            // A long gap costs one block, since the blocks within it are skipped.
            spent += (std::mem::replace(&mut last, event.seq) - event.seq).min(1024);
            is_cut = !all && (reads.len() == MOST_READS || spent > READING_BUDGET);
            if is_cut {
                break;
            }
            let is_read = event.payload.text("access") != Some("write");
            let content = event.payload.content.map(|id| id.to_string());
            let at = event.payload.number("at");
            let Some(path) = event.payload.path.filter(|path| is_read && !is_in_git(path)) else {
                continue;
            };
            if seen.insert((path.clone(), content.clone())) {
                let (step, command) = (origin.step, origin.actor.command.clone());
                reads.push(Read { seq: event.seq, path, content, at, step, command });
            }
        }
        reads.reverse();
        Ok((reads, is_cut))
    }
}
