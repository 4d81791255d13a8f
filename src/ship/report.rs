//! Counts what a shipper has done, and says what did not go as it should.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;

use super::batch::{Entry, describe};
use crate::text::count;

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
    /// When the collector was first asked for something, since it last took anything.
    asked: Mutex<Option<Instant>>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
}

impl Reporter {
    pub fn new(warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { tally: Mutex::default(), asked: Mutex::default(), warn: Box::new(warn) }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock()
    }

    pub fn warn(&self, text: impl Display) {
        (self.warn)(&text.to_string());
    }

    pub fn note_request(&self) {
        self.asked.lock().get_or_insert_with(Instant::now);
    }

    pub fn stalled_for(&self) -> Duration {
        self.asked.lock().map_or(Duration::ZERO, |asked| asked.elapsed())
    }

    /// `rejected` of the entries were dropped, and are not to be sent again.
    pub fn note_taken(&self, entries: &[Entry], rejected: u64, remark: &str) {
        if entries.is_empty() {
            return;
        }
        *self.asked.lock() = None;
        let rejected = rejected.min(entries.len() as u64);
        if rejected > 0 {
            let (lost, among) = (count(rejected, "record"), describe(entries));
            self.warn(format_args!("the collector rejected {lost} among {among}: {remark}"));
        } else if !remark.is_empty() {
            self.warn(format_args!("the collector remarks: {remark}"));
        }
        let abridged = || entries.iter().filter(|entry| entry.abridged.is_some());
        if let Some(why) = abridged().find_map(|entry| entry.abridged.as_ref()) {
            let events = describe(abridged());
            self.warn(format_args!("the collector took {events} only abridged, after {why}"));
        }
        let late = || entries.iter().filter(|entry| entry.is_late);
        if late().next().is_some() {
            let events = describe(late());
            self.warn(format_args!("the collector took {events} only under the present time"));
        }
        let (events, mut tally) = (entries.iter().filter_map(Entry::stored).count(), self.tally());
        tally.events += events as u64;
        tally.rejected += rejected;
        tally.checkpoints += (entries.len() - events) as u64;
        tally.abridged += abridged().count() as u64;
        tally.late += late().count() as u64;
    }
}
