//! Wipes the bytes of packs that the chunk index does not name: those of the chunks that have left
//! it, and whatever was written since the last sweep and never became a chunk.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::{Connection, params};

use super::Store;
use super::chunks::Location;
use super::content::CHUNK;
use crate::error::Result;

/// The end of a pack that takes no more bytes.
const FINISHED: u64 = i64::MAX as u64;
/// A hole frees only whole blocks, so it takes in the unused bytes around it.
const BLOCK: u64 = 4096;

/// By pack, where the bytes end that the index will know of after the next checkpoint.
pub struct Ends(BTreeMap<u32, u64>);

impl Store {
    pub(super) fn pack_ends(&self) -> Result<Ends> {
        let numbers = self.chunks().packs.numbers()?;
        let mut ends = BTreeMap::from_iter(numbers.into_iter().map(|pack| (pack, FINISHED)));
        ends.extend(self.pipeline.pack_ends().into_iter().chain(self.chunks().pack_ends()));
        Ok(Ends(ends))
    }

    /// Returns how much space that gave back.
    pub(super) fn sweep(&self, Ends(ends): &Ends) -> Result<u64> {
        let (database, packs) = (self.database(), &self.chunks().packs);
        let unsaved = self.chunks().unsaved();
        let (mut suspects, last_freed) = database.read_together(|db| suspects(db, ends))?;
        let (mut released, mut removed) = (0, Vec::new());
        for (&pack, regions) in &mut suspects {
            let Some(&end) = ends.get(&pack) else { continue };
            let unsaved = unsaved.iter().map(|(_, at)| at).filter(|at| at.pack == pack);
            let unsaved = Vec::from_iter(unsaved.map(Location::range));
            if end == FINISHED && unsaved.is_empty() && !database.read(|db| is_used(db, pack))? {
                released += packs.remove(pack)?;
                removed.push(pack);
                continue;
            }
            let mut holes = Vec::new();
            for region in merged(std::mem::take(regions), end) {
                let mut used = database.read(|db| used_in(db, pack, &region))?;
                used.extend(unsaved.iter().cloned());
                holes.extend(gaps(region, used));
            }
            released += packs.wipe(pack, &holes)?;
        }
        let note = |db: &Connection| {
            db.prepare_cached("DELETE FROM freed WHERE rowid <= ?")?.execute([last_freed])?;
            for (pack, end) in ends.iter().filter(|(pack, _)| suspects.contains_key(pack)) {
                db.prepare_cached("REPLACE INTO swept VALUES (?, ?)")?
                    .execute(params![pack, end])?;
            }
            for pack in &removed {
                db.prepare_cached("DELETE FROM swept WHERE pack = ?")?.execute([pack])?;
            }
            Ok(())
        };
        self.insist(|| database.write_lazily(note)).map(|()| released)
    }

    /// A new pack may get the number of one that is gone.
    pub(super) fn forget_missing_packs(&self) -> Result<()> {
        let present = self.chunks().packs.numbers()?;
        let mut missing = self.database().read(swept)?;
        missing.retain(|pack, _| present.binary_search(pack).is_err());
        missing.keys().try_for_each(|pack| {
            let delete =
                |db: &Connection| Ok(db.execute("DELETE FROM swept WHERE pack = ?", [pack])?);
            self.insist(|| self.database().write(delete)).map(drop)
        })
    }
}

fn swept(db: &Connection) -> Result<BTreeMap<u32, u64>> {
    let mut query = db.prepare_cached("SELECT pack, until FROM swept")?;
    Ok(query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
}

type Regions = BTreeMap<u32, Vec<Range<u64>>>;

/// Where unused bytes may be, and the last row of `freed` that was read.
fn suspects(db: &Connection, ends: &BTreeMap<u32, u64>) -> Result<(Regions, i64)> {
    let (mut regions, mut last, swept) = (Regions::new(), 0, swept(db)?);
    for (&pack, &end) in ends {
        let start = swept.get(&pack).copied().unwrap_or(0);
        if start < end {
            regions.entry(pack).or_default().push(start..end);
        }
    }
    let mut query =
        db.prepare_cached("SELECT rowid, pack, offset, length FROM freed ORDER BY 1")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (offset, length): (u64, u64) = (row.get(2)?, row.get(3)?);
        regions.entry(row.get(1)?).or_default().push(offset..offset + length);
        last = row.get(0)?;
    }
    Ok((regions, last))
}

pub(super) fn is_used(db: &Connection, pack: u32) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM chunks WHERE pack = ?")?.exists([pack])?)
}

fn used_in(db: &Connection, pack: u32, region: &Range<u64>) -> Result<Vec<Range<u64>>> {
    let query = "SELECT offset, offset + length FROM chunks
        WHERE pack = ? AND offset >= ? AND offset < ?";
    let bounds = params![pack, region.start.saturating_sub(CHUNK as u64), region.end];
    let mut query = db.prepare_cached(query)?;
    Ok(query.query_map(bounds, |row| Ok(row.get(0)?..row.get(1)?))?.collect::<Result<_, _>>()?)
}

/// Widens the regions to whole blocks below `end`, and joins those that meet.
fn merged(mut regions: Vec<Range<u64>>, end: u64) -> Vec<Range<u64>> {
    regions.sort_unstable_by_key(|region| region.start);
    let mut merged = Vec::<Range<u64>>::new();
    for region in regions {
        let region = region.start / BLOCK * BLOCK..region.end.next_multiple_of(BLOCK).min(end);
        match merged.last_mut() {
            Some(last) if region.start <= last.end => last.end = last.end.max(region.end),
            _ if region.is_empty() => {}
            _ => merged.push(region),
        }
    }
    merged
}

/// The parts of a region that nothing uses. Chunks may overlap.
fn gaps(region: Range<u64>, mut used: Vec<Range<u64>>) -> Vec<Range<u64>> {
    used.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut start) = (Vec::new(), region.start);
    for range in used.into_iter().chain(Some(region.end..region.end)) {
        gaps.extend(Some(start..range.start.min(region.end)).filter(|gap| !gap.is_empty()));
        start = start.max(range.end);
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_cover_every_freed_byte_and_no_used_one() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut range = |_| {
                let start = rng.u64(..8 * BLOCK);
                start..start + rng.u64(1..2 * BLOCK)
            };
            let [used, freed] = [(); 2].map(|()| Vec::from_iter((0..3).map(&mut range)));
            let end = rng.u64(..10 * BLOCK);
            let regions = merged(freed.clone(), end).into_iter();
            let holes = Vec::from_iter(regions.flat_map(|region| gaps(region, used.clone())));
            let edges = [&used, &freed, &holes].into_iter().flatten();
            for byte in edges.flat_map(|r| [r.start.saturating_sub(1), r.start, r.end - 1, r.end]) {
                let is_in = |ranges: &[Range<u64>]| ranges.iter().any(|r| r.contains(&byte));
                let must_stay = is_in(&used) || byte >= end;
                assert!(!(must_stay && is_in(&holes)), "seed {seed}: {byte} is lost");
                assert!(must_stay || !is_in(&freed) || is_in(&holes), "seed {seed}: {byte} stays");
            }
        }
    }
}
