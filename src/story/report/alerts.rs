//! What in a task deserves a second look.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::Serialize;

use super::Usage;
use crate::audit::Event;

const MANY_DELETIONS: u64 = 20;
const BURST: usize = 10;
const BURST_MICROS: i64 = 60_000_000;
const LOOP: u64 = 3;
const SPIKE: f64 = 5.0;
/// A cost is held against the median of at least so many before it, and at most so many.
const USUAL: [usize; 2] = [3, 50];
const MOST_ALERTS: usize = 50;
const MOST_FAILING_CALLS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    MassDeletion,
    RefusalBurst,
    FailingLoop,
    CostSpike,
}

#[derive(Clone, Debug, Serialize)]
pub struct Alert {
    pub kind: AlertKind,
    /// Where it begins.
    pub seq: u64,
    pub message: String,
}

#[derive(Default)]
pub struct Watch {
    pub alerts: Vec<Alert>,
    deletions: Streak,
    /// The last few, with their times.
    refusals: VecDeque<(u64, i64)>,
    burst: Streak,
    failing: HashMap<u64, Streak>,
    costs: VecDeque<f64>,
    tokens: VecDeque<f64>,
}

#[derive(Clone, Copy, Default)]
struct Streak {
    first_seq: u64,
    count: u64,
}

impl Streak {
    fn add(&mut self, seq: u64) -> Self {
        if self.count == 0 {
            self.first_seq = seq;
        }
        self.count += 1;
        *self
    }
}

impl Watch {
    /// One that goes on replaces what was said of it.
    fn raise(&mut self, kind: AlertKind, seq: u64, message: String) {
        self.alerts.retain(|alert| (alert.kind, alert.seq) != (kind, seq));
        if self.alerts.iter().filter(|alert| alert.kind == kind).count() < MOST_ALERTS {
            self.alerts.push(Alert { kind, seq, message });
        }
    }

    pub fn deletion(&mut self, seq: u64) {
        let Streak { first_seq, count } = self.deletions.add(seq);
        if count >= MANY_DELETIONS {
            let message = format!("{count} files that were there before were deleted");
            self.raise(AlertKind::MassDeletion, first_seq, message);
        }
    }

    pub fn refusal(&mut self, event: &Event) {
        self.refusals.retain(|&(_, micros)| event.micros - micros <= BURST_MICROS);
        self.refusals.push_back((event.seq, event.micros));
        if self.refusals.len() < BURST {
            self.burst = Streak::default();
            return;
        }
        let oldest = self.refusals.pop_front().map_or(event.seq, |(seq, _)| seq);
        let Streak { first_seq, count } = self.burst.add(oldest);
        let message = format!("{} refusals, at {BURST} or more a minute", count + BURST as u64 - 1);
        self.raise(AlertKind::RefusalBurst, first_seq, message);
    }

    /// `likeness` is equal for calls with the same tool and arguments.
    pub fn call_ended(&mut self, seq: u64, likeness: u64, tool: &str, has_failed: bool) {
        if !has_failed {
            self.failing.remove(&likeness);
            return;
        }
        if self.failing.len() >= MOST_FAILING_CALLS {
            self.failing.clear();
        }
        let Streak { first_seq, count } = self.failing.entry(likeness).or_default().add(seq);
        if count >= LOOP {
            self.raise(
                AlertKind::FailingLoop,
                first_seq,
                format!("the same call of {tool} failed {count} times"),
            );
        }
    }

    pub fn spending(&mut self, seq: u64, usage: &Usage) {
        let (earlier, amount, what) = match (usage.cost, usage.tokens) {
            (cost, _) if cost > 0.0 => (&mut self.costs, cost, "a cost of"),
            (_, 0) => return,
            (_, tokens) => (&mut self.tokens, tokens as f64, "a token count of"),
        };
        let mut sorted = Vec::from(earlier.clone());
        sorted.sort_by(f64::total_cmp);
        earlier.push_front(amount);
        earlier.truncate(USUAL[1]);
        let usual = sorted.get(sorted.len() / 2).filter(|_| sorted.len() >= USUAL[0]);
        if let Some(usual) = usual.filter(|&usual| amount >= SPIKE * usual) {
            let message =
                format!("{what} {amount} is {:.0} times the usual {usual}", amount / usual);
            self.raise(AlertKind::CostSpike, seq, message);
        }
    }
}
