//! What has happened to an agent's files that its model cannot tell by itself.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Workspace;
use super::state::State;
use crate::audit::{Filter, Order, Origin, Outcome, Payload, kind};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::Seq;

const MOST_KEPT: usize = 256;
const MOST_PATHS: usize = 32;
/// How many turns and reversals are looked through for a session's last turn.
const MOST_SEARCHED: usize = 1000;
const REVERSALS: [&str; 3] = [kind::ROLLBACK, kind::UNDO, kind::REDO];

#[derive(Clone)]
pub struct Refusal {
    pub seq: Seq,
    /// The event that its step began with.
    pub within: Option<Seq>,
    pub payload: Payload,
}

#[derive(Clone)]
pub struct Reversal {
    pub seq: Seq,
    /// Empty if it may be any path.
    pub paths: Vec<RawPath>,
}

/// The latest of each, oldest first.
#[derive(Clone, Default)]
pub struct News {
    pub refusals: VecDeque<Refusal>,
    pub reversals: VecDeque<Reversal>,
}

impl Reversal {
    fn of(seq: Seq, kind: &str, payload: &Payload) -> Option<Self> {
        (REVERSALS.contains(&kind) && payload.number("changes") != Some(0)).then(|| {
            let paths = Vec::from_iter(payload.listed().take(MOST_PATHS + 1));
            Self { seq, paths: if paths.len() > MOST_PATHS { Vec::new() } else { paths } }
        })
    }
}

fn keep<T>(all: &mut VecDeque<T>, new: Option<T>) {
    all.extend(new);
    all.drain(..all.len().saturating_sub(MOST_KEPT));
}

impl State {
    /// What is news of the next event. A hidden file must seem to be missing, so its lookup is not.
    pub(super) fn news_of(
        &self,
        kind: &str,
        outcome: Outcome,
        payload: &Payload,
        origin: &Origin,
    ) -> (Option<Refusal>, Option<Reversal>) {
        let seq = self.head + 1;
        let is_told = outcome == Outcome::Denied
            && payload.path.is_some()
            && payload.text("errno") != Some("ENOENT");
        let refusal = || Refusal { seq, within: origin.parent_seq(), payload: payload.clone() };
        (is_told.then(refusal), Reversal::of(seq, kind, payload))
    }
}

impl News {
    pub(super) fn add(&mut self, (refusal, reversal): (Option<Refusal>, Option<Reversal>)) {
        keep(&mut self.refusals, refusal);
        keep(&mut self.reversals, reversal);
    }
}

impl Workspace {
    /// What came after an event, and the last event.
    pub fn news_after(&self, seq: Seq) -> (News, Seq) {
        let state = self.state.lock();
        let refusals = state.news.refusals.iter().filter(|it| it.seq > seq).cloned().collect();
        let reversals = state.news.reversals.iter().filter(|it| it.seq > seq).cloned().collect();
        (News { refusals, reversals }, state.head)
    }

    /// Those since a harness's session was last heard of, by an event of one of these types.
    pub fn reversals_behind(&self, session: &str, kinds: &[&str]) -> Result<Vec<Reversal>> {
        self.store.checkpoint()?;
        let record = self.store.read_record(&self.identity.id)?;
        let (filter, mut found) = (Filter::of_kinds(&[kinds, &REVERSALS].concat()), Vec::new());
        for stored in record.scan(&filter, 1..=Seq::MAX, Order::NewestFirst).take(MOST_SEARCHED) {
            let event = stored?.linked.event;
            if event.metadata()["session"] == session {
                return Ok(found);
            }
            found.extend(Reversal::of(event.seq, &event.kind, &event.payload));
        }
        Ok(Vec::new())
    }

    pub fn snapshot_if_changed(&self, origin: &Arc<Origin>) -> Result<Seq> {
        self.settled(|state| state.snapshot_if_changed(origin))
    }
}
