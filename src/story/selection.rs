//! The filters of `log`, as a user gives them, and the events that they select.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, RangeInclusive};

use super::bounds;
use super::renames::{Follower, Span};
use crate::api::{Place, Query};
use crate::audit::{Filter, Order, Outcome, Reader, Stored, kind, told};
use crate::error::Result;
use crate::path::RawPath;

pub struct Selection<'a> {
    reader: &'a Reader,
    filter: Filter,
    onward: Follower,
    /// Runs of events, oldest first, each with the other names that the paths had then.
    runs: Vec<(RangeInclusive<u64>, Vec<RawPath>)>,
    pub seqs: RangeInclusive<u64>,
}

impl<'a> Selection<'a> {
    pub fn new(reader: &'a Reader, query: &Query, place: &Place) -> Result<Self> {
        let seqs = bounds::between(reader, query.since.as_deref(), query.until.as_deref())?;
        let mut selection = Self::among(reader, query, place, seqs)?;
        selection.learn_calls(1);
        if let Some(count) = query.last {
            selection.keep_last(count, |_| true);
        }
        Ok(selection)
    }

    /// For a page that ends at event `last`. With tools, it spans only their latest calls, so as
    /// not to read them all, and also says whether it thus starts late.
    pub fn latest(reader: &'a Reader, query: &Query, last: u64) -> Result<(Self, bool)> {
        const CALLS: usize = 60;
        // These began earlier, and may have been open still.
        const BEFORE: usize = 20;
        let seqs = bounds::between(reader, query.since.as_deref(), query.until.as_deref())?;
        let (start, end) = (*seqs.start(), last.min(*seqs.end()));
        let calls = Filter { tasks: query.tasks.clone(), ..calls_of(&query.tools) };
        let most = if query.tools.is_empty() { 0 } else { CALLS + BEFORE };
        let calls = reader.scan(&calls, 1..=end, Order::NewestFirst).flatten().take(most);
        let calls = Vec::from_iter(calls.map(|call| call.linked.event.seq));
        let first = calls.get(CALLS).map_or(start, |&call| call.max(start));
        let mut selection = Self::among(reader, query, &Place::default(), first..=end)?;
        selection.filter.calls.extend(calls);
        Ok((selection, first > start))
    }

    fn among(
        reader: &'a Reader,
        query: &Query,
        place: &Place,
        seqs: RangeInclusive<u64>,
    ) -> Result<Self> {
        let Query { kinds, mut outcomes, agents, tasks, steps, tools, mut errors, .. } =
            query.clone();
        if !errors.is_empty() && outcomes.is_empty() {
            outcomes = vec![Outcome::Denied, Outcome::Failed];
        }
        if errors.iter().any(String::is_empty) {
            errors.clear();
        }
        let paths =
            query.paths.iter().map(|path| place.resolve(path)).collect::<Result<Vec<_>>>()?;
        let mut back = Follower::new(&paths, Order::NewestFirst);
        let mut spans = back.follow(reader, *seqs.start()..=reader.last_seq()?);
        let mut onward = Follower::new(&paths, Order::OldestFirst);
        // Most paths were never renamed, which one pass shows.
        let unseen = if back.has_met_rename { *seqs.end() } else { seqs.start() - 1 };
        spans.extend(onward.follow(reader, 1..=unseen));
        let filter = Filter {
            paths,
            kinds,
            outcomes,
            agents,
            tasks,
            steps,
            tools,
            errors,
            ..Filter::default()
        };
        Ok(Self { reader, filter, onward, runs: runs(&spans), seqs })
    }

    /// Moves on to the events that have come since.
    pub fn advance(&mut self) -> Result<()> {
        let start = self.seqs.end() + 1;
        self.seqs = start..=self.reader.last_seq()?.max(start - 1);
        self.runs = runs(&self.onward.follow(self.reader, self.seqs.clone()));
        self.learn_calls(start);
        Ok(())
    }

    fn learn_calls(&mut self, from: u64) {
        let unseen = from..=*self.seqs.end();
        if !self.filter.tools.is_empty() {
            let calls = calls_of(&self.filter.tools);
            let calls = self.reader.scan(&calls, unseen, Order::OldestFirst).flatten();
            self.filter.calls.extend(calls.map(|call| call.linked.event.seq));
        }
    }

    /// Narrows the selection to the last `count` of its events that also `fit`.
    pub fn keep_last(&mut self, count: usize, fits: impl Fn(&Stored) -> bool) {
        let (end, mut left) = (*self.seqs.end(), count);
        // Errors come up again when the selection is read.
        let first = self.visit(Order::NewestFirst, |stored| match stored {
            _ if left == 0 => ControlFlow::Break(end + 1),
            Ok(stored) if fits(&stored) => {
                left -= 1;
                if left == 0 {
                    ControlFlow::Break(stored.linked.event.seq)
                } else {
                    ControlFlow::Continue(())
                }
            }
            _ => ControlFlow::Continue(()),
        });
        self.seqs = first.unwrap_or(*self.seqs.start())..=end;
    }

    /// Hands over each event, oldest first. A row that cannot be read is an error among them.
    pub fn for_each(&self, mut take: impl FnMut(Result<Stored>) -> Result<()>) -> Result<()> {
        let take = |stored| take(stored).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        self.visit(Order::OldestFirst, take).map_or(Ok(()), Err)
    }

    pub fn visit<T>(
        &self,
        order: Order,
        mut take: impl FnMut(Result<Stored>) -> ControlFlow<T>,
    ) -> Option<T> {
        let (mut runs, mut filter) = (self.runs.iter(), self.filter.clone());
        loop {
            let (run, names) =
                if order == Order::OldestFirst { runs.next() } else { runs.next_back() }?;
            let seqs = *run.start().max(self.seqs.start())..=*run.end().min(self.seqs.end());
            filter.paths = [&self.filter.paths[..], names].concat();
            let filters = Vec::from_iter([filter.clone()].into_iter().chain(unlisted(&filter)));
            if let ControlFlow::Break(found) =
                self.reader.scan_any(&filters, seqs, order).try_for_each(&mut take)
            {
                return Some(found);
            }
        }
    }
}

/// The commands that may have changed the filter's paths without naming them.
fn unlisted(filter: &Filter) -> Option<Filter> {
    let mut kinds = Filter::of_kinds(&kind::REWRITES).kinds;
    kinds.retain(|kind| filter.kinds.is_empty() || filter.kinds.contains(kind));
    let mut filter = Filter { kinds, ..filter.clone() };
    filter.covered = std::mem::take(&mut filter.paths);
    (!filter.kinds.is_empty() && !filter.covered.is_empty()).then_some(filter)
}

fn calls_of(tools: &[String]) -> Filter {
    Filter { tools: tools.to_vec(), ..Filter::of_kinds(&[told::TOOL_CALL]) }
}

/// Cuts all of time wherever a span begins or ends.
fn runs(spans: &[Span]) -> Vec<(RangeInclusive<u64>, Vec<RawPath>)> {
    let mut edges = BTreeMap::<u64, Vec<usize>>::from([(u64::MAX, Vec::new())]);
    for (index, (_, seqs)) in spans.iter().enumerate() {
        edges.entry(*seqs.start()).or_default().push(index);
        edges.entry(seqs.end() + 1).or_default().push(index);
    }
    let (mut runs, mut start, mut open) = (Vec::new(), 0, BTreeSet::<usize>::new());
    for (edge, toggled) in edges {
        let names = open.iter().filter_map(|&index| Some(spans.get(index)?.0.clone()));
        runs.push((start..=edge.saturating_sub(1), names.collect()));
        open = &open ^ &BTreeSet::from_iter(toggled);
        start = edge;
    }
    runs
}
