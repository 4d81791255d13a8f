//! The other names that a path's file had, and when.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::audit::{Event, Filter, Order, Outcome, Reader, kind};
use crate::path::RawPath;

pub type Span = (RawPath, RangeInclusive<u64>);

const BIRTHS: [&str; 4] = [kind::CREATE, kind::MKDIR, kind::SYMLINK, kind::LINK];
const DEATHS: [&str; 2] = [kind::UNLINK, kind::RMDIR];

/// Where `path` is after `from` has become `to`, if that moves it.
pub fn moved(path: &RawPath, from: &RawPath, to: &RawPath) -> Option<RawPath> {
    let rest = path.strip_prefix(&from[..]).filter(|_| path.is_within(from))?;
    Some(RawPath([to, rest].concat()))
}

/// The moves that a rename makes, each from and to.
pub fn moves(event: &Event) -> Vec<(&RawPath, &RawPath)> {
    match (&event.payload.path, &event.payload.to) {
        (Some(from), Some(to)) if event.kind == kind::RENAME && from != to => {
            let back = event.payload.is_set("exchange").then_some((to, from));
            [(from, to)].into_iter().chain(back).collect()
        }
        _ => Vec::new(),
    }
}

/// The name that an event makes or removes.
pub fn subject(event: &Event) -> Option<&RawPath> {
    event.payload.to.as_ref().or(event.payload.path.as_ref())
}

/// Follows, in one direction of time, the files that have had one of the chosen paths.
pub struct Follower {
    chosen: Vec<RawPath>,
    order: Order,
    /// Each other name in use, and the event from which it was followed.
    names: BTreeMap<RawPath, u64>,
    pub has_met_rename: bool,
}

impl Follower {
    pub fn new(chosen: &[RawPath], order: Order) -> Self {
        let chosen = chosen.iter().filter(|path| !path.is_empty()).cloned().collect();
        Self { chosen, order, names: BTreeMap::new(), has_met_rename: false }
    }

    /// Goes on through `seqs`. Spans that are still open end at its edge.
    pub fn follow(&mut self, reader: &Reader, seqs: RangeInclusive<u64>) -> Vec<Span> {
        let is_forward = self.order == Order::OldestFirst;
        let (mut spans, mut unread) = (Vec::new(), seqs.clone());
        while !self.chosen.is_empty() {
            let filters = self.filters();
            let mut events = reader.scan_any(&filters, unread.clone(), self.order).flatten();
            let Some(seq) = events.find_map(|stored| self.pass(&stored.linked.event, &mut spans))
            else {
                break;
            };
            unread = if is_forward { seq + 1..=*seqs.end() } else { *seqs.start()..=seq - 1 };
        }
        let edge = if is_forward { *seqs.end() } else { *seqs.start() };
        spans.extend(self.names.iter().map(|(name, &since)| span(name.clone(), since, edge)));
        spans
    }

    fn filters(&self) -> Vec<Filter> {
        let others = Vec::from_iter(self.names.keys().cloned());
        let ok = |kinds| Filter { outcomes: vec![Outcome::Ok], ..Filter::of_kinds(kinds) };
        let renames =
            Filter { covered: [&self.chosen[..], &others].concat(), ..ok(&[kind::RENAME]) };
        let ends = (!others.is_empty()).then(|| Filter { paths: others, ..ok(self.ends()) });
        [renames].into_iter().chain(ends).collect()
    }

    fn ends(&self) -> &'static [&'static str] {
        if self.order == Order::OldestFirst { &DEATHS } else { &BIRTHS }
    }

    /// The event's seq, if it changes the names.
    fn pass(&mut self, event: &Event, spans: &mut Vec<Span>) -> Option<u64> {
        let is_forward = self.order == Order::OldestFirst;
        let moves = moves(event).into_iter().map(|(a, b)| if is_forward { (a, b) } else { (b, a) });
        let moves = Vec::from_iter(moves);
        self.has_met_rename |= !moves.is_empty();
        let next = |name: &RawPath| moves.iter().find_map(|(from, to)| moved(name, from, to));
        let arrived = Vec::from_iter(self.chosen.iter().chain(self.names.keys()).filter_map(next));
        // A name that is renamed over stands for the same file, as `sed -i` and editors mean it.
        let is_replaced = event.payload.is_set("replaced") && !is_forward;
        let ends = |name: &RawPath, _: &mut u64| match moves.is_empty() {
            true => self.ends().contains(&&*event.kind) && subject(event) == Some(name),
            false => next(name).is_some() && !is_replaced,
        };
        let mut names = self.names.clone();
        spans.extend(names.extract_if(.., ends).map(|(name, since)| span(name, since, event.seq)));
        for name in arrived.into_iter().filter(|name| !self.chosen.contains(name)) {
            names.entry(name).or_insert(event.seq);
        }
        (std::mem::replace(&mut self.names, names) != self.names).then_some(event.seq)
    }
}

fn span(name: RawPath, one_end: u64, other_end: u64) -> Span {
    (name, one_end.min(other_end)..=one_end.max(other_end))
}
