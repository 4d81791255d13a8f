//! Frees the contents that nothing holds, while the workspaces go on working.
//!
//! References go before content: versions, then the chunk index, then the packs' bytes. A chunk
//! that anyone stores or finds meanwhile is spared.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::catalog::Phase;
use super::chunks::Chunks;
use super::content::Digest;
use super::inode::IMPORT_SEQ;
use super::prune::{Keep, Surplus};
use super::uses::{self, Uses};
use super::{Store, catalog, committer, journal};
use crate::error::Result;

/// Chunks to a transaction. Each may dirty a page of its own, and the disk may be full.
const BATCH: i64 = 256;
/// With room to spare, batches are this many times larger. Each waits for a checkpoint to end, so
/// small ones would fall behind a busy writer.
const ROOMY: i64 = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct Collected {
    pub versions: u64,
    pub chunks: u64,
    pub bytes: u64,
    /// The part of its time that depends on what stays, and not on what is freed.
    pub survey_time: Duration,
}

impl std::ops::AddAssign for Collected {
    fn add_assign(&mut self, more: Self) {
        self.versions += more.versions;
        self.chunks += more.chunks;
        self.bytes += more.bytes;
        self.survey_time += more.survey_time;
    }
}

impl Store {
    /// Drops what the given workspaces no longer need, and looks at no other. With `scrub`,
    /// no trace of that is left in the journal or the database's log either.
    pub fn collect(&self, keep: &[Keep], scrub: bool) -> Result<Collected> {
        let _alone = self.collecting.write();
        self.chunks().track_wanted(true);
        let collected = self.collect_tracked(keep, scrub);
        self.chunks().track_wanted(false);
        collected.inspect_err(|_| self.note_garbage())
    }

    fn collect_tracked(&self, keep: &[Keep], scrub: bool) -> Result<Collected> {
        let (chunks, database) = (self.chunks(), self.database());
        let last_segment = scrub.then(|| self.pipeline.end_segment());
        let ends = self.pack_ends()?;
        // After this, every use is counted, and the index names every needed byte before the ends.
        self.pipeline.backlog.checkpoint_anew()?;

        let mut collected = Collected::default();
        keep.iter().try_for_each(|keep| self.prune(keep, &mut collected))?;
        let scale = if self.space().is_tight() { 1 } else { ROOMY };
        let release =
            || database.write_lazily(|db| uses::release_branches(db, chunks, 3 * BATCH * scale));
        while self.insist(release)? {}
        let mut last = Digest::HOLE;
        while let unused @ [.., end] =
            &database.read(|db| Chunks::unused(db, &last, BATCH * scale))?[..]
        {
            collected.chunks += self.insist(|| chunks.forget(unused))?;
            last = *end;
        }
        collected.bytes = self.sweep(&ends)?;
        self.counters().collections.add(1);
        self.counters().reclaimed_bytes.add(collected.bytes);

        if let Some(segment) = last_segment {
            self.drop_journal_through(segment)?;
            database.empty_log()?;
        } else if collected.bytes > 0 {
            database.trim_log()?;
        }
        self.release_memory()?;
        if self.space().is_short() {
            database.shrink()?;
        }
        Ok(collected)
    }

    /// What [`collect`](Self::collect) would free.
    pub fn estimate(&self, keep: &[Keep]) -> Result<Collected> {
        let _steady = self.pause_collection();
        self.checkpoint()?;
        let (mut collected, mut uses) = (Collected::default(), Uses::default());
        for keep in keep {
            for surplus in self.survey(keep)? {
                collected.versions += surplus.count();
                surplus.contents().for_each(|content| uses.remove(content));
            }
        }
        (collected.chunks, collected.bytes) =
            self.database().read_together(|db| uses.would_free(db, self.chunks()))?;
        Ok(collected)
    }

    pub(super) fn prune(&self, keep: &Keep, collected: &mut Collected) -> Result<()> {
        let began = Instant::now();
        let surplus = self.survey(keep)?;
        collected.survey_time += began.elapsed();
        for surplus in surplus {
            surplus.delete(self)?;
            collected.versions += surplus.count();
        }
        if keep.is_destroyed {
            let listed = self.database().read(|db| catalog::by_tree(db, keep.tree))?;
            if let Some(purged) = listed.filter(|listed| listed.phase == Phase::Purged) {
                self.remove_record(&purged.identity.id)?;
            }
            let empty = |db: &_| catalog::empty(db, keep.tree)?.save(db, self.chunks());
            self.insist(|| self.database().write_lazily(empty))?;
        }
        Ok(())
    }

    /// The versions that can go, of a workspace and of its base.
    fn survey(&self, keep: &Keep) -> Result<[Surplus; 2]> {
        self.database().read_together(|db| {
            let (mut keep, fork_points) = (keep.clone(), catalog::fork_points(db, keep.tree)?);
            // The base that a fork reads through to reads through to the import.
            keep.held.extend(fork_points.first().map(|_| IMPORT_SEQ));
            keep.held.extend(fork_points);
            keep.held.sort_unstable();
            let base = Keep { tree: keep.tree.base(), orphans: HashSet::default(), ..keep.clone() };
            let find = |keep| Surplus::find(db, &self.data.versions, keep);
            Ok([find(&keep)?, find(&base)?])
        })
    }

    fn drop_journal_through(&self, segment: u32) -> Result<()> {
        let checkpointed = || self.database().read(committer::checkpointed);
        if checkpointed()?.segment <= segment {
            // The disk had no room for a new segment before.
            self.pipeline.end_segment();
            self.pipeline.backlog.checkpoint_anew()?;
        }
        journal::trim(self.home(), checkpointed()?)
    }

    /// Runs a step of freeing space, which itself takes a little.
    pub fn insist<T>(&self, step: impl Fn() -> Result<T>) -> Result<T> {
        self.space().insist(&step).or_else(|_| self.database().trim_log().and_then(|()| step()))
    }
}
