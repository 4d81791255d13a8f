//! Counts the uses of each chunk, in the transactions that add and drop them, so that finding
//! garbage costs what is freed and not what the store holds.
//!
//! A use is a version, an unsealed file, a fact, or a place in a branch that is itself in use.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, params};

use super::chunks::Chunks;
use super::content::{self, Content, Digest};
use super::database::from_blob;
use super::inode::Inode;
use super::{facts, sealer};
use crate::error::{Reason, Result};

const LEVELS: usize = 5;
/// Reading a branch takes about as long as changing this many counts.
const ROWS_A_BRANCH_COSTS: i64 = 32;

/// Changes to the counts, by level. The same bytes can be data in one file and a branch in another.
#[derive(Default)]
pub struct Uses([BTreeMap<Digest, i64>; LEVELS]);

/// A branch's count, and whether it counts as a use of its own bytes and its children.
fn branch(db: &Connection, digest: &Digest, level: usize) -> Result<(i64, bool)> {
    let query = "SELECT uses, is_open FROM branches WHERE digest = ? AND level = ?";
    let row = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?));
    let found = db.prepare_cached(query)?.query_row(params![digest.0, level], row);
    Ok(found.optional()?.unwrap_or_default())
}

fn unused_branches(db: &Connection, limit: i64) -> Result<Vec<(Digest, usize)>> {
    let mut query =
        db.prepare_cached("SELECT digest, level FROM branches WHERE uses = 0 LIMIT ?")?;
    let rows = query.query_map([limit], |row| Ok((Digest(row.get(0)?), row.get(1)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

impl Uses {
    pub fn add(&mut self, content: &Content) {
        self.change(content.root, content::depth(content.size) as usize, 1);
    }

    pub fn remove(&mut self, content: &Content) {
        self.change(content.root, content::depth(content.size) as usize, -1);
    }

    fn change(&mut self, digest: Digest, level: usize, by: i64) {
        if let Some(changes) = self.0.get_mut(level).filter(|_| digest != Digest::HOLE) {
            *changes.entry(digest).or_default() += by;
        }
    }

    /// Changes the counts of a branch's bytes and children. False if damage hides the children.
    fn pass_on(&mut self, chunks: &Chunks, digest: Digest, level: usize, by: i64) -> Result<bool> {
        let children = match content::children(chunks, &digest) {
            Err(error) if error.reason() == Reason::Damaged => return Ok(false),
            children => children?,
        };
        self.change(digest, 0, by);
        children.into_iter().for_each(|child| self.change(child, level.saturating_sub(1), by));
        Ok(true)
    }

    /// Saves the branches' counts, and returns the changes to the chunks'. A branch that loses its
    /// last use is left for [`release_branches`], since what lies beneath may be vast.
    pub fn save_branches(
        mut self,
        db: &Connection,
        chunks: &Chunks,
    ) -> Result<BTreeMap<Digest, i64>> {
        let mut save = db.prepare_cached("REPLACE INTO branches VALUES (?, ?, ?, ?)")?;
        for level in (1..LEVELS).rev() {
            for (digest, by) in std::mem::take(&mut self.0[level]) {
                let (uses, was_open) = branch(db, &digest, level)?;
                let is_open = was_open || (by > 0 && self.pass_on(chunks, digest, level, 1)?);
                if by != 0 {
                    save.execute(params![digest.0, level, (uses + by).max(0), is_open])?;
                }
            }
        }
        Ok(std::mem::take(&mut self.0[0]))
    }

    pub fn save(self, db: &Connection, chunks: &Chunks) -> Result<()> {
        Chunks::save(db, &[], self.save_branches(db, chunks)?)
    }

    /// How many chunks and stored bytes would be unused after these changes.
    pub fn would_free(mut self, db: &Connection, chunks: &Chunks) -> Result<(u64, u64)> {
        unused_branches(db, -1)?.into_iter().for_each(|(digest, at)| self.change(digest, at, 0));
        for level in (1..LEVELS).rev() {
            for (digest, by) in std::mem::take(&mut self.0[level]) {
                let (uses, is_open) = branch(db, &digest, level)?;
                if is_open && uses + by <= 0 {
                    self.pass_on(chunks, digest, level, -1)?;
                }
            }
        }
        Chunks::unused(db, &Digest::HOLE, -1)?.into_iter().for_each(|d| self.change(d, 0, 0));
        let mut query =
            db.prepare("SELECT length FROM chunks WHERE digest = ? AND uses + ? <= 0")?;
        let (mut count, mut bytes) = (0, 0);
        for (digest, by) in &self.0[0] {
            let length = query.query_row(params![digest.0, by], |row| row.get::<_, u64>(0));
            if let Some(length) = length.optional()? {
                (count, bytes) = (count + 1, bytes + length);
            }
        }
        Ok((count, bytes))
    }
}

/// Lets unused branches go of what they list, until about `rows` counts have changed. False if
/// there was none. The versions of one file list mostly the same chunks, so many go at once.
pub fn release_branches(db: &Connection, chunks: &Chunks, rows: i64) -> Result<bool> {
    let (unused, mut uses) = (unused_branches(db, rows / ROWS_A_BRANCH_COSTS)?, Uses::default());
    for &(digest, level) in &unused {
        // The children of a damaged one stay for good, which loses nothing.
        if branch(db, &digest, level)?.1 && !uses.pass_on(chunks, digest, level, -1)? {
            uses.change(digest, 0, -1);
        }
        let delete = "DELETE FROM branches WHERE digest = ? AND level = ?";
        db.prepare_cached(delete)?.execute(params![digest.0, level])?;
        if uses.0.iter().map(BTreeMap::len).sum::<usize>() as i64 >= rows {
            break;
        }
    }
    uses.save(db, chunks).map(|()| !unused.is_empty())
}

/// Counts everything afresh, and returns how many stored counts are too low or too high.
pub fn miscounted(db: &Connection, chunks: &Chunks) -> Result<u64> {
    let mut uses = Uses::default();
    for inode in db.prepare("SELECT inode FROM inodes")?.query_map([], |row| from_blob(row, 0))? {
        let inode: Inode = inode?;
        uses.add(&inode.content);
    }
    sealer::unsealed(db)?.iter().for_each(|(_, _, file)| uses.add(&file.content));
    facts::for_each_content(db, |content| uses.add(content))?;

    let mut wrong = 0;
    let mut stored = db.prepare("SELECT digest, uses, is_open FROM branches WHERE level = ?")?;
    for level in (1..LEVELS).rev() {
        let mut counted = std::mem::take(&mut uses.0[level]);
        let mut rows = stored.query([level])?;
        while let Some(row) = rows.next()? {
            let digest = Digest(row.get(0)?);
            wrong += u64::from(counted.remove(&digest).unwrap_or(0) != row.get::<_, i64>(1)?);
            if row.get(2)? && !uses.pass_on(chunks, digest, level, 1)? {
                // The check of contents reports it, and the counts beneath cannot be known.
                return Ok(0);
            }
        }
        wrong += counted.len() as u64;
    }
    let mut stored = db.prepare("SELECT digest, uses FROM chunks")?;
    for row in stored.query_map([], |row| Ok((Digest(row.get(0)?), row.get::<_, i64>(1)?)))? {
        let (digest, count) = row?;
        wrong += u64::from(uses.0[0].get(&digest).copied().unwrap_or(0) != count);
    }
    Ok(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::Home;
    use crate::store::packs::Packs;
    use crate::store::{CHUNK, Database};

    /// Drops files whose pieces are the given numbers, and says how many steps free their chunks.
    fn steps_to_release(files: impl Iterator<Item = Vec<u32>>, rows: i64) -> usize {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::new(dir.path());
        std::fs::create_dir(home.packs()).unwrap();
        let database = std::sync::Arc::new(Database::open(&home.database()).unwrap());
        let chunks = Chunks::new(database.clone(), Packs::open(&home).unwrap());
        let (mut added, mut removed) = (Uses::default(), Uses::default());
        for pieces in files {
            let size = (pieces.len() * CHUNK) as u64;
            let digests = pieces.iter().map(|piece| chunks.put(&piece.to_le_bytes()).unwrap());
            let content = Content::from_pieces(&chunks, size, (0..).zip(digests).collect());
            added.add(content.as_ref().unwrap());
            removed.remove(&content.unwrap());
        }
        let stored = chunks.unsaved();
        database.write(|db| Chunks::save(db, &stored, added.save_branches(db, &chunks)?)).unwrap();
        database.write(|db| removed.save(db, &chunks)).unwrap();

        let step = || database.write_lazily(|db| release_branches(db, &chunks, rows)).unwrap();
        let steps = std::iter::repeat_with(step).take_while(|found| *found).count();
        let unused = database.read(|db| Chunks::unused(db, &Digest::HOLE, -1)).unwrap();
        assert_eq!(unused.len(), stored.len());
        steps
    }

    #[test]
    fn a_step_takes_as_many_branches_as_its_rows_allow() {
        let versions = (0..16).map(|edit| (0..99).chain([100 + edit]).collect());
        assert_eq!(steps_to_release(versions, 512), 1);
        let strangers = (0..16).map(|file| (file * 200..(file + 1) * 200).collect());
        assert_eq!(steps_to_release(strangers, 512), 6);
    }
}
