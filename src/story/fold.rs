//! Sums a step's ordinary file events up, so that what is left of a log tells the story.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::audit::{Linked, Outcome, kind};
use crate::path::RawPath;

const MOST_PATHS: usize = 3;
const MOST_OPEN: usize = 64;

#[derive(Clone, Debug, Serialize)]
pub struct Fold {
    pub first_seq: u64,
    pub last_seq: u64,
    pub ts: Timestamp,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub agent: String,
    /// How many events of each type.
    pub folded: BTreeMap<String, u64>,
    /// The last few paths that were changed and are still there.
    pub paths: Vec<RawPath>,
}

impl Fold {
    /// `2 open, 1 write: a.md`.
    pub fn describe(&self) -> String {
        let counts =
            Vec::from_iter(self.folded.iter().map(|(kind, count)| format!("{count} {kind}")));
        let paths = Vec::from_iter(self.paths.iter().map(ToString::to_string)).join(", ");
        format!("{}{}{paths}", counts.join(", "), if paths.is_empty() { "" } else { ": " })
    }
}

/// Holds one fold for each of the steps that are under way.
#[derive(Default)]
pub struct Folder(Vec<Fold>);

impl Folder {
    /// False for an event that must be shown, after what [`finish`](Self::finish) gives.
    pub fn absorb(&mut self, Linked { event, origin, .. }: &Linked) -> bool {
        let is_change = kind::CHANGES.contains(&&*event.kind);
        if event.outcome != Outcome::Ok
            || !(is_change || [kind::OPEN, kind::LIST].contains(&&*event.kind))
        {
            return false;
        }
        let key = (&origin.task_id, origin.step, &origin.actor.agent);
        let is_its = |fold: &Fold| (&fold.task_id, fold.step, &fold.agent) == key;
        if self.0.len() < MOST_OPEN && !self.0.iter().any(is_its) {
            let (task_id, step, agent) = (key.0.clone(), key.1, key.2.clone());
            let (first_seq, ts, (last_seq, folded, paths)) =
                (event.seq, event.time(), Default::default());
            self.0.push(Fold { first_seq, last_seq, ts, task_id, step, agent, folded, paths });
        }
        let Some(fold) = self.0.iter_mut().find(|fold| is_its(fold)) else { return false };
        fold.last_seq = event.seq;
        *fold.folded.entry(event.kind.to_string()).or_default() += 1;
        if is_change {
            fold.paths.retain(|known| event.payload.paths().all(|path| path != known));
            let is_gone = [kind::UNLINK, kind::RMDIR].contains(&&*event.kind);
            fold.paths.extend(event.payload.paths().last().filter(|_| !is_gone).cloned());
            fold.paths.drain(..fold.paths.len().saturating_sub(MOST_PATHS));
        }
        true
    }

    pub fn finish(&mut self) -> Vec<Fold> {
        std::mem::take(&mut self.0)
    }
}
