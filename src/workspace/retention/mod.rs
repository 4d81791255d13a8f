//! Retention: snapshots expire, and the versions between them are reclaimed, without being asked.

mod claims;
mod plan;
mod policy;
mod schedule;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub(super) use self::plan::Reach;
pub use self::policy::{MOST_IN_A_ROW, Squeeze};
pub(super) use self::schedule::Remedy;

use self::policy::{Kept, judge};
use super::state::{Commit, State};
use super::{Workspace, describe_snapshot};
use crate::api::SnapshotInfo;
use crate::audit::{Field, Payload, kind};
use crate::error::Result;
use crate::process;
use crate::reference::snapshot_id;
use crate::store::catalog::{Phase, Snapshot};
use crate::store::{Effects, Seq};

/// So that no event is large.
const MOST_IN_AN_EVENT: usize = 500;

struct Review {
    expired: Vec<Seq>,
    /// When time next ends a reason to stay.
    next: Option<i64>,
}

impl State {
    /// Newest first. Time stands still in an archive.
    fn verdicts(&mut self, squeeze: Squeeze) -> Result<Vec<(&Snapshot, Option<Kept>)>> {
        let is_archived = self.phase == Phase::Archived;
        let now = if is_archived { self.phase_micros } else { self.store.now() };
        let claims = self.claims(now)?;
        let rules = &self.policy.config.lifecycle;
        let mut verdicts = judge(self.snapshots.values().rev(), &claims, rules, squeeze, now);
        for kept in
            verdicts.iter_mut().filter(|_| is_archived).filter_map(|(_, kept)| kept.as_mut())
        {
            kept.until = None;
        }
        Ok(verdicts)
    }

    fn review(&mut self, squeeze: Squeeze) -> Result<Review> {
        let verdicts = self.verdicts(squeeze)?;
        let expired = verdicts.iter().rev().filter(|(_, kept)| kept.is_none());
        let next = verdicts.iter().filter_map(|(_, kept)| kept.as_ref()?.until).min();
        Ok(Review { expired: expired.map(|(snapshot, _)| snapshot.seq).collect(), next })
    }

    /// Keeps a flood of snapshots from outrunning upkeep.
    pub(super) fn thin_snapshots(&mut self) -> Result<()> {
        if self.snapshots.len() < self.thin_at {
            return Ok(());
        }
        let Review { expired, .. } = self.review(Squeeze::None)?;
        self.expire(&expired, Reach::Routine)
    }

    /// Records that the snapshots go, and drops the facts that are no use without them.
    fn expire(&mut self, snapshots: &[Seq], reach: Reach) -> Result<()> {
        let record = |state: &mut Self, payload: Payload, effects| {
            let (payload, origin) = (payload.with("reason", reach.reason()), process::own());
            state.commit(Commit { effects, ..Commit::new(kind::EXPIRE, payload, &origin) })
        };
        for seqs in snapshots.chunks(MOST_IN_AN_EVENT) {
            let ids = Field::Texts(seqs.iter().map(|seq| snapshot_id(*seq)).collect());
            let effects = Effects { expired: seqs.to_vec(), ..Effects::default() };
            record(self, Payload::default().with("snapshots", ids), effects)?;
        }
        let facts = self.outlived_facts(self.store.now())?;
        if !facts.is_empty() {
            let payload = Payload::default().with("notes", facts.len() as u64);
            record(self, payload, Effects { facts, ..Effects::default() })?;
        }
        self.thin_at = self.snapshots.len() + MOST_IN_A_ROW.max(self.snapshots.len() / 8);
        Ok(())
    }
}

impl Workspace {
    /// Oldest first, each with why it is kept.
    pub fn explain_snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        let explain = |(snapshot, kept): (&Snapshot, Option<Kept>)| {
            let Kept { why, until } = kept.unwrap_or(Kept::always("about to expire"));
            let until = until.and_then(|micros| Timestamp::from_microsecond(micros).ok());
            SnapshotInfo { kept: why.to_owned(), until, ..describe_snapshot(snapshot) }
        };
        Ok(self.state.lock().verdicts(Squeeze::None)?.into_iter().rev().map(explain).collect())
    }
}
