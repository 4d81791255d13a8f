//! Counts what a shipper has done, and says what did not go as it should.

use std::fmt::Display;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    /// All that were sent, so also the late, the abridged and the rejected.
    pub events: u64,
    pub checkpoints: u64,
    /// Whole, but filed under the time of sending.
    pub late: u64,
    /// Refused, and accepted without their payloads.
    pub abridged: u64,
    /// Dropped by a collector that does not say which.
    pub rejected: u64,
    /// Missing or damaged in the record.
    pub unreadable: u64,
    /// Workspaces whose record no longer holds what was shipped.
    pub rewritten: u64,
    /// Workspaces whose record was deleted before its end was shipped.
    pub purged: u64,
}

impl Tally {
    pub fn has_findings(&self) -> bool {
        self.abridged + self.rejected + self.unreadable + self.rewritten + self.purged > 0
    }
}

pub(super) struct Reporter {
    tally: Mutex<Tally>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

impl Reporter {
    pub fn new(warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { tally: Mutex::default(), warn: Box::new(warn) }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock()
    }

    pub fn warn(&self, text: impl Display) {
        (self.warn)(&text.to_string());
    }
}
