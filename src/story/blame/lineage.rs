//! Walks back through the events that made a file: across renames, rollbacks and forks.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Past, Stay};
use crate::audit::{ContentId, Filter, Linked, Order, Outcome, Reader, kind};
use crate::error::Result;
use crate::path::RawPath;
use crate::story::renames::{moved, moves, subject};

const WRITES: [&str; 6] =
    [kind::WRITE, kind::TRUNCATE, kind::CREATE, kind::UNLINK, kind::LINK, kind::SYMLINK];

/// A file as it was after an event.
#[derive(Clone)]
pub struct Point {
    pub record: Rc<Reader>,
    pub path: RawPath,
    pub seq: u64,
}

/// An event that gave the file its contents.
pub struct Revision {
    pub at: Point,
    pub linked: Linked,
    pub left: Left,
    /// Where and when the file had those contents, newest first.
    pub stays: Vec<Stay>,
    /// What the last `open` during those found.
    pub opened: Option<ContentId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Left {
    /// An empty file, or none.
    Nothing,
    Content(ContentId),
    /// The event does not say.
    Unnamed,
}

pub struct Lineage<'a> {
    past: &'a dyn Past,
    next: Option<Point>,
    /// The files that this one was renamed over. It goes on as the last of them once it is new.
    replaced: Vec<Point>,
    seen: BTreeSet<(String, u64, RawPath)>,
}

impl<'a> Lineage<'a> {
    pub fn new(past: &'a dyn Past, from: Point) -> Self {
        Self { past, next: Some(from), replaced: Vec::new(), seen: BTreeSet::new() }
    }

    pub fn next(&mut self) -> Result<Option<Revision>> {
        let (mut stays, mut opened) = (Vec::new(), None);
        while let Some(point) = self.next.take() {
            let Some(linked) = last_to_touch(&point, &mut opened)? else { break };
            let (event, workspace) = (&linked.event, point.record.identity().id.clone());
            if !self.seen.insert((workspace.clone(), event.seq, point.path.clone())) {
                (self.next, stays, opened) = (self.replaced.pop(), Vec::new(), None);
                continue;
            }
            stays.push(Stay { workspace, path: point.path.clone(), seqs: event.seq..=point.seq });
            let at = Point { seq: event.seq, ..point };
            if let Some(left) = self.step_back(&at, &linked) {
                return Ok(Some(Revision { at, linked, left, stays, opened }));
            }
            if event.kind == kind::CREATE {
                (stays, opened) = (Vec::new(), None);
            }
        }
        Ok(None)
    }

    /// Moves to before the event. None if it only moved the contents, or brought them back.
    fn step_back(&mut self, at: &Point, Linked { event, .. }: &Linked) -> Option<Left> {
        let (payload, before) = (&event.payload, Point { seq: at.seq - 1, ..at.clone() });
        let came_from = match &*event.kind {
            kind::RENAME => {
                moves(event).into_iter().find_map(|(from, to)| moved(&at.path, to, from))
            }
            kind::LINK => payload.path.clone(),
            _ => None,
        };
        let earlier = match &*event.kind {
            kind::CREATE => self.replaced.pop(),
            // `base` is a tree of its own, which no event's state need equal.
            kind::ROLLBACK if payload.text("ref") != Some("base") => payload
                .number("to_seq")
                .filter(|&seq| seq < at.seq)
                .map(|seq| Point { seq, ..at.clone() }),
            kind::FORK => {
                at.in_other(self.past, payload.text("parent_id"), payload.number("parent_seq"))
            }
            _ => came_from.map(|path| Point { path, ..before.clone() }),
        };
        if earlier.is_some() {
            self.replaced.extend(payload.is_set("replaced").then_some(before));
            self.next = earlier;
            return None;
        }
        self.next = Some(before);
        Some(match &*event.kind {
            kind::TRUNCATE if payload.number("size") == Some(0) => Left::Nothing,
            kind::CREATE | kind::UNLINK | kind::SYMLINK | kind::RENAME => Left::Nothing,
            _ => payload.content.map_or(Left::Unnamed, Left::Content),
        })
    }
}

impl Point {
    /// For a sync: the state that an apply took this file from, if a rollback has since taken that
    /// apply's work out of the workspace and no sync has brought it back.
    pub fn applied_and_rolled_back(&self) -> Result<Option<Self>> {
        let kinds = Filter::of_kinds(&[kind::APPLY, kind::ROLLBACK, kind::SYNC]);
        let filter = Filter { covered: vec![self.path.clone()], ..kinds };
        let mut kept_until = self.seq;
        for stored in self.record.scan(&filter, 1..=self.seq - 1, Order::NewestFirst) {
            let event = stored?.linked.event;
            let (payload, stands) = (&event.payload, event.seq <= kept_until);
            match &*event.kind {
                kind::ROLLBACK if stands => {
                    kept_until = payload.number("to_seq").unwrap_or(kept_until)
                }
                kind::SYNC if stands => break,
                kind::APPLY if !stands => {
                    let applied = payload.number("at").filter(|&seq| seq < event.seq);
                    return Ok(applied.map(|seq| Self { seq, ..self.clone() }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The same path in another workspace, if its record is still there.
    pub fn in_other(&self, past: &dyn Past, id: Option<&str>, seq: Option<u64>) -> Option<Self> {
        Some(Self { record: Rc::new(past.record(id?).ok()?), path: self.path.clone(), seq: seq? })
    }
}

/// The chain's first event, an import or a fork, touches everything. On the way back it fills in
/// `opened`, if that is empty.
fn last_to_touch(point: &Point, opened: &mut Option<ContentId>) -> Result<Option<Linked>> {
    let Point { record, path, seq } = point;
    let ok = |kinds: &[&str]| Filter { outcomes: vec![Outcome::Ok], ..Filter::of_kinds(kinds) };
    let mut filters = vec![
        Filter { paths: vec![path.clone()], ..ok(&WRITES) },
        Filter {
            covered: vec![path.clone()],
            ..ok(&[&kind::REWRITES[..], &[kind::CACHE, kind::RENAME]].concat())
        },
    ];
    filters.extend(
        opened.is_none().then(|| Filter { paths: vec![path.clone()], ..ok(&[kind::OPEN]) }),
    );
    for stored in record.scan_any(&filters, 2..=*seq, Order::NewestFirst) {
        let linked = stored?.linked;
        let event = &linked.event;
        let touches = match &*event.kind {
            kind::OPEN => {
                let payload = &event.payload;
                let is_live = payload.get("at").is_none() && !payload.is_set("unlinked");
                *opened = payload.content.filter(|_| is_live && subject(event) == Some(path));
                if opened.is_some() {
                    return last_to_touch(&Point { seq: event.seq - 1, ..point.clone() }, opened);
                }
                false
            }
            kind::RENAME => !moves(event).is_empty(),
            kind if WRITES.contains(&kind) => {
                subject(event) == Some(path) && !event.payload.is_set("unlinked")
            }
            _ => true,
        };
        if touches {
            return Ok(Some(linked));
        }
    }
    Ok(record.get(1)?.filter(|_| *seq > 0).map(|first| first.linked))
}
