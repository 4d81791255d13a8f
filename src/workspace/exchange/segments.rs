//! Separates some of a workspace's changes from the others that they are interleaved with.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::timeline::{Timeline, of_kinds};
use crate::audit::{Linked, Order, kind};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{IMPORT_SEQ, Seq};
use crate::workspace::state::State;

/// Two states between which only the wanted changes were made, at least at `paths`.
#[derive(Debug, PartialEq)]
pub struct Segment {
    pub from: Seq,
    pub to: Seq,
    /// None means everywhere.
    pub paths: Vec<RawPath>,
}

/// The states that can be read.
pub struct Kept {
    horizon: Seq,
    before_horizon: BTreeSet<Seq>,
}

impl Kept {
    pub fn of(state: &State) -> Self {
        let snapshots = state.snapshots.range(..state.horizon).map(|(seq, _)| *seq);
        Self { horizon: state.horizon, before_horizon: snapshots.chain([IMPORT_SEQ]).collect() }
    }

    /// The closest of them before and after an event.
    fn around(&self, seq: Seq) -> (Seq, Seq) {
        if seq > self.horizon {
            return (seq.saturating_sub(1).max(IMPORT_SEQ), seq);
        }
        let before = self.before_horizon.range(..seq).next_back().unwrap_or(&IMPORT_SEQ);
        (*before, *self.before_horizon.range(seq..).next().unwrap_or(&self.horizon))
    }
}

/// The changes between two neighbouring states: the paths of the wanted ones, and of the others.
#[derive(Default)]
struct Cell {
    ends: (Seq, Seq),
    paths: [BTreeSet<RawPath>; 2],
}

/// Oldest first.
pub fn find(
    timeline: &Timeline,
    kept: &Kept,
    among: RangeInclusive<Seq>,
    is_wanted: impl Fn(&Linked) -> bool,
) -> Result<Vec<Segment>> {
    let filter = of_kinds(&[&kind::CHANGES[..], &kind::REWRITES].concat());
    let seqs = kept.around(*among.start()).0 + 1..=kept.around(*among.end()).1;
    let (mut segments, mut cell, mut may_extend) = (Vec::new(), Cell::default(), false);
    for stored in timeline.record.scan(&filter, seqs, Order::OldestFirst) {
        let linked = stored?.linked;
        let ends = kept.around(linked.event.seq);
        if ends != cell.ends {
            let done = std::mem::replace(&mut cell, Cell { ends, ..Cell::default() });
            done.add_to(&mut segments, &mut may_extend)?;
        }
        let is_other = !(among.contains(&linked.event.seq) && is_wanted(&linked));
        let paths = &mut cell.paths[usize::from(is_other)];
        paths.extend(linked.event.payload.paths().cloned());
        paths.extend(linked.event.payload.path.is_none().then(RawPath::default));
    }
    cell.add_to(&mut segments, &mut may_extend)?;
    Ok(segments)
}

impl Cell {
    fn add_to(self, segments: &mut Vec<Segment>, may_extend: &mut bool) -> Result<()> {
        let ((from, to), [wanted, others]) = (self.ends, self.paths);
        let (extends, is_pure) = (*may_extend, others.is_empty());
        *may_extend = is_pure && !wanted.is_empty();
        if wanted.is_empty() {
            return Ok(());
        }
        let beneath = |paths: &BTreeSet<RawPath>, tops: &BTreeSet<RawPath>| {
            let is_beneath =
                |path: &&RawPath| path.as_path().ancestors().any(|top| tops.contains(&top.into()));
            paths.iter().find(is_beneath).cloned()
        };
        if let Some(path) = beneath(&wanted, &others).or_else(|| beneath(&others, &wanted)) {
            let cause = format!(
                "other work also changed {path} between @{from} and @{to}, and the versions between those were reclaimed"
            );
            return Err(Error::new(Reason::UnknownRef, cause)
                .hint(format!("`wardfs rollback @{from} PATH…` restores chosen paths")));
        }
        match segments.last_mut() {
            Some(last) if extends && is_pure => last.to = to,
            _ => segments.push(Segment {
                from,
                to,
                paths: wanted.into_iter().filter(|_| !is_pure).collect(),
            }),
        }
        Ok(())
    }
}
