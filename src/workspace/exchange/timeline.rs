//! Which of a workspace's events stand: those that no rollback or undo has taken back.

use std::ops::RangeInclusive;

use crate::audit::{self, Field, Filter, Linked, Order, Payload, kind};
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::Workspace;

pub struct Timeline {
    pub record: audit::Reader,
    pub head: Seq,
    /// The stretches that lead to the present tree, newest first.
    stretches: Vec<RangeInclusive<Seq>>,
    /// Those that were not redone, newest first.
    pub undos: Vec<Linked>,
    merges: Vec<Linked>,
}

pub fn number(payload: &Payload, key: &str) -> Option<u64> {
    match payload.get(key)? {
        Field::Number(number) => Some(*number),
        _ => None,
    }
}

pub fn text<'a>(payload: &'a Payload, key: &str) -> Option<&'a str> {
    match payload.get(key)? {
        Field::Text(text) => Some(text),
        _ => None,
    }
}

pub fn of_kinds(kinds: &[&str]) -> Filter {
    let kinds = kinds.iter().map(|&kind| kind.to_owned()).collect();
    Filter { kinds, outcomes: vec![audit::Outcome::Ok], ..Filter::default() }
}

impl Workspace {
    pub(super) fn timeline(&self) -> Result<Timeline> {
        let head = self.settle()?;
        self.store.checkpoint()?;
        let record = self.store.read_record(&self.identity.id)?;
        let (mut stretches, mut undos, mut merges, mut redone) = (vec![], vec![], vec![], vec![]);
        let (filter, mut until) =
            (of_kinds(&[kind::ROLLBACK, kind::UNDO, kind::REDO, kind::MERGE]), head);
        for linked in record.scan(&filter, 1..=head, Order::NewestFirst) {
            let linked = linked?.linked;
            let (seq, payload) = (linked.event.seq, &linked.event.payload);
            match &*linked.event.kind {
                _ if seq > until => {}
                kind::ROLLBACK if payload.get("paths").is_none() => {
                    stretches.push(seq..=until);
                    let is_to_base = text(payload, "ref") == Some("base");
                    until = number(payload, "to_seq").filter(|_| !is_to_base).unwrap_or(0);
                }
                kind::REDO => redone.extend(number(payload, "takes_back")),
                kind::UNDO if !redone.contains(&seq) => undos.push(linked),
                kind::MERGE => merges.push(linked),
                _ => {}
            }
        }
        stretches.push(1..=until);
        Ok(Timeline { record, head, stretches, undos, merges })
    }
}

impl Timeline {
    /// Whether a change is still part of the tree's history.
    pub fn has(&self, Linked { event, origin, .. }: &Linked) -> bool {
        let takes_back = |undo: &Linked| {
            let undone = &undo.event.payload;
            match number(undone, "step") {
                Some(step) => {
                    (origin.step, origin.task_id.as_deref()) == (Some(step), text(undone, "task"))
                        && number(undone, "began").is_some_and(|began| began <= event.seq)
                }
                None => text(undone, "agent") == Some(&origin.actor.agent),
            }
        };
        self.stretches.iter().any(|stretch| stretch.contains(&event.seq))
            && !self.undos.iter().take_while(|undo| undo.event.seq > event.seq).any(takes_back)
    }

    /// The states of a fork that were merged, newest first.
    pub fn merged_from(&self, fork_id: &str) -> impl Iterator<Item = Seq> {
        let payloads = self.merges.iter().map(|merge| &merge.event.payload);
        let own = payloads.filter(move |payload| text(payload, "fork_id") == Some(fork_id));
        own.filter_map(|payload| number(payload, "fork_seq"))
    }
}
