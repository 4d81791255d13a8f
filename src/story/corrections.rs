//! Which events were corrected, and by which.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::audit::{Filter, Order, Reader, Stored, told};
use crate::error::Result;

/// Pairs of a corrected event and its correction.
#[derive(Default)]
pub struct Corrections(BTreeSet<(u64, u64)>);

impl Corrections {
    /// Those among `seqs`. A row that cannot be read is for `log` and `verify` to report.
    pub fn among(reader: &Reader, seqs: RangeInclusive<u64>) -> Self {
        let filter = Filter::of_kinds(&[told::CORRECTION]);
        let pair = |Stored { linked, .. }| Some((linked.origin.parent_seq()?, linked.event.seq));
        Self(reader.scan(&filter, seqs, Order::OldestFirst).flatten().filter_map(pair).collect())
    }

    /// Oldest first, with the corrections of corrections.
    pub fn of(&self, reader: &Reader, seq: u64) -> Result<Vec<Stored>> {
        let direct = |seq| self.0.range((seq, seq + 1)..(seq + 1, 0)).map(|&(_, by)| by);
        let (mut pending, mut found) = (BTreeSet::from_iter(direct(seq)), Vec::new());
        while let Some(by) = pending.pop_first() {
            pending.extend(direct(by));
            found.extend(reader.get(by)?);
        }
        Ok(found)
    }
}
