//! Replays and saves what the last daemon left in the journal.

use std::sync::Arc;

use crate::error::Result;
use crate::store::Data;
use crate::store::committer::{self, Committer};
use crate::store::journal::{self, JournalWriter};
use crate::store::sealer::{Retry, Sealer, Work};

/// Recovery has nobody to wait for, so it reports a failure.
struct SpendReserve<'a>(&'a Data);

impl Retry for SpendReserve<'_> {
    fn retry<T>(&self, step: impl FnMut() -> Result<T>) -> Result<T> {
        self.0.space.insist(step)
    }
}

pub(super) fn recover(
    data: &Arc<Data>,
    sealer: &mut Sealer,
    committer: &mut Committer,
) -> Result<JournalWriter> {
    let (segments, unsynced) = (journal::segments(&data.home), &data.journal_unsynced);
    let policy = SpendReserve(data);
    let was_clean = segments.numbers()?.is_empty();
    let from = data.database.read(committer::checkpointed)?;
    let end = journal::replay(
        &segments,
        from,
        &data.memory.lost,
        &data.chunks.packs,
        unsynced,
        |record, origin, source| {
            sealer.apply(record, Work { origin, source, reader: None }, &policy)
        },
    )?;
    let mut journal = policy.retry(|| JournalWriter::start(segments.clone(), end, unsynced))?;
    if !was_clean {
        tracing::info!("recovering from the journal: {from:?} to {end:?}");
        let batch = sealer.cut(journal.cut(unsynced), &policy)?;
        policy.retry(|| committer.commit(&batch))?;
        journal::trim(&data.home, batch.position)?;
    }
    Ok(journal)
}
