//! What the store has done since it was opened.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::audit::Outcome;

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Counters {
    ok: Counter,
    denied: Counter,
    failed: Counter,
    pub written_bytes: Counter,
    pub collections: Counter,
    pub reclaimed_bytes: Counter,
}

impl Counters {
    pub fn of(&self, outcome: Outcome) -> &Counter {
        match outcome {
            Outcome::Ok => &self.ok,
            Outcome::Denied => &self.denied,
            Outcome::Failed => &self.failed,
        }
    }

    /// By the outcome's name.
    pub fn events(&self) -> [(&'static str, u64); 3] {
        [Outcome::Ok, Outcome::Denied, Outcome::Failed].map(|o| (o.name(), self.of(o).get()))
    }
}
