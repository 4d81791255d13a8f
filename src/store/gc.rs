//! Frees the contents that nothing holds, while the workspaces go on working.
//!
//! References go before content: versions, then the chunk index, then the packs' bytes. A chunk
//! that anyone stores or finds meanwhile is spared, and only packs that take no more bytes are cut.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rusqlite::Connection;

use super::chunks::{Chunks, Location};
use super::content::{self, Content, Digest};
use super::database::from_blob;
use super::inode::{Inode, TreeId};
use super::prune::{Keep, Surplus};
use super::{Store, catalog, facts, sealer};
use crate::error::{Context, Result};

/// Chunks to a transaction. Each may dirty a page of its own, and the disk may be full.
const BATCH: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Collected {
    pub versions: u64,
    pub chunks: u64,
    pub bytes: u64,
    /// The part of its time that depends on what stays, and not on what is freed.
    pub survey_time: Duration,
}

/// A chunk and its stored length.
type Unused = (Digest, u32);

struct Marks<'a> {
    chunks: &'a Chunks,
    reached: HashSet<Digest>,
    /// The same bytes can be data in one file and a branch in another.
    walked: HashSet<(Digest, u32)>,
}

impl Marks<'_> {
    fn mark(&mut self, content: &Content) -> Result<()> {
        let mut pending = vec![(content.root, content::depth(content.size))];
        while let Some((digest, level)) = pending.pop() {
            self.reached.insert(digest);
            if level > 0 && self.walked.insert((digest, level)) {
                match content::children(self.chunks, &digest) {
                    Ok(children) => pending.extend(children.into_iter().map(|c| (c, level - 1))),
                    Err(_) if self.chunks.locate(&digest)?.is_none() => {}
                    // It may be read again one day, and then what is beneath must still be there.
                    failed => drop(failed.context(|| "nothing was reclaimed")?),
                }
            }
        }
        Ok(())
    }
}

impl Store {
    /// `decide` says what to keep; a tree that it leaves out is kept whole.
    pub fn collect(
        &self,
        dry_run: bool,
        decide: impl FnOnce() -> Result<Vec<Keep>>,
    ) -> Result<Collected> {
        let _alone = self.collecting.write();
        self.may_have_garbage.fetch_and(dry_run, Ordering::Relaxed);
        self.chunks().track_wanted(true);
        let collected = decide().and_then(|keep| self.collect_tracked(dry_run, &keep));
        self.chunks().track_wanted(false);
        self.may_have_garbage.fetch_or(collected.is_err(), Ordering::Relaxed);
        collected
    }

    fn collect_tracked(&self, dry_run: bool, keep: &[Keep]) -> Result<Collected> {
        let (chunks, database) = (self.chunks(), self.database());
        let finished_packs = chunks.packs.numbers()?;
        self.pipeline.finish_pack();
        chunks.finish_pack();
        // After this, the index names every byte of those packs that is in use.
        self.pipeline.backlog.checkpoint_anew()?;

        let began = Instant::now();
        let (surplus, unused) = database.read_together(|db| self.survey(db, keep))?;
        let mut collected = Collected {
            versions: surplus.iter().map(Surplus::count).sum(),
            survey_time: began.elapsed(),
            ..Collected::default()
        };
        if dry_run {
            collected.chunks = unused.len() as u64;
            collected.bytes = unused.iter().map(|(_, length)| u64::from(*length)).sum();
            return Ok(collected);
        }
        let insist = |step: &dyn Fn() -> Result<u64>| {
            self.space().insist(step).or_else(|_| database.trim_log().and_then(|()| step()))
        };
        for tree in &surplus {
            insist(&|| tree.delete(database).map(|()| 0))?;
        }
        for batch in unused.chunks(BATCH) {
            let digests = Vec::from_iter(batch.iter().map(|(digest, _)| *digest));
            collected.chunks += insist(&|| chunks.forget(&digests))?;
        }
        let mut in_use = self.ranges_in_use()?;
        for pack in finished_packs {
            let mut ranges = in_use.remove(&pack).unwrap_or_default();
            ranges.sort_unstable_by_key(|range| range.start);
            collected.bytes += chunks.packs.release_except(pack, &ranges)?;
        }
        self.counters().collections.add(1);
        self.counters().reclaimed_bytes.add(collected.bytes);
        if self.space().is_short() { database.shrink() } else { database.trim_log() }?;
        Ok(collected)
    }

    /// The versions that can go, and the chunks that the others do not reach.
    fn survey(&self, db: &Connection, keep: &[Keep]) -> Result<(Vec<Surplus>, Vec<Unused>)> {
        let (reached, walked) = Default::default();
        let mut marks = Marks { chunks: self.chunks(), reached, walked };
        sealer::unsealed(db)?.iter().try_for_each(|(_, _, file)| marks.mark(&file.content))?;
        facts::for_each_content(db, |content| marks.mark(content))?;
        let mut surplus = Vec::new();
        for keep in keep {
            let mut keep = keep.clone();
            keep.held.extend(catalog::fork_points(db, keep.tree)?);
            keep.held.sort_unstable();
            let base = Keep { tree: keep.tree.base(), orphans: HashSet::default(), ..keep.clone() };
            for keep in [keep, base] {
                let holds = |inode: &Inode| marks.mark(&inode.content);
                surplus.push(Surplus::find(db, &self.data.versions, &keep, holds)?);
            }
        }

        let decided = HashSet::from_iter(keep.iter().map(|keep| keep.tree.0));
        let mut trees = db.prepare("SELECT tree FROM workspaces")?;
        for tree in trees.query_map([], |row| row.get::<_, u32>(0))? {
            let tree = tree?;
            if !decided.contains(&tree) {
                let mut inodes =
                    db.prepare_cached("SELECT inode FROM inodes WHERE tree IN (?, ?)")?;
                for inode in inodes
                    .query_map([tree, TreeId(tree).base().0], |row| from_blob::<Inode>(row, 0))?
                {
                    marks.mark(&inode?.content)?;
                }
            }
        }

        let mut unused = Vec::new();
        let mut query = db.prepare("SELECT digest, length FROM chunks")?;
        for chunk in query.query_map([], |row| Ok((Digest(row.get(0)?), row.get(1)?)))? {
            unused.extend(Some(chunk?).filter(|(digest, _)| !marks.reached.contains(digest)));
        }
        Ok((surplus, unused))
    }

    fn ranges_in_use(&self) -> Result<HashMap<u32, Vec<Range<u64>>>> {
        let mut ranges = HashMap::<u32, Vec<_>>::default();
        let mut add = |at: Location| {
            ranges.entry(at.pack).or_default().push(at.offset..at.offset + u64::from(at.length));
        };
        self.chunks().unsaved().into_iter().for_each(|(_, location)| add(location));
        self.database().read(|db| {
            let mut query = db.prepare(&format!("SELECT {} FROM chunks", Location::COLUMNS))?;
            Ok(query.query_map([], Location::from_row)?.try_for_each(|at| at.map(&mut add))?)
        })?;
        Ok(ranges)
    }
}
