//! Drops the versions that no held state needs.

use foldhash::HashSet;
use rusqlite::{Connection, params};

use super::database::{Database, from_blob};
use super::inode::{Ino, Inode, Name, Seq, TreeId};
use super::tree::{Frozen, Tree};
use super::versions::Versions;
use crate::error::Result;

/// Rows to a transaction, so that checkpoints get their turn and the log stays small.
const BATCH: usize = 1000;

/// What one workspace needs kept.
#[derive(Clone, Debug)]
pub struct Keep {
    pub tree: TreeId,
    /// The state after this event stays, and every later one.
    pub horizon: Seq,
    /// The earlier states that stay, ascending.
    pub held: Vec<Seq>,
    /// Files that have no name but may still be open.
    pub orphans: HashSet<Ino>,
}

impl Keep {
    /// Whether a version that was in force from `from` until `until` is part of a kept state.
    fn needs(&self, from: Seq, until: Option<Seq>) -> bool {
        until.is_none_or(|until| {
            let first_held = self.held.get(self.held.partition_point(|&held| held < from));
            until > self.horizon || first_held.is_some_and(|&held| held < until)
        })
    }

    pub fn needs_content(&self, ino: Ino, seq: Seq, inode: &Inode) -> bool {
        inode.nlink > 0 || seq > self.horizon || self.orphans.contains(&ino)
    }
}

struct Version<K, V> {
    key: K,
    seq: Seq,
    /// It only says that its key is gone, which matters only over a version that stays.
    is_absence: bool,
    value: V,
}

/// Sorts versions, given in order of key and seq, into those that stay and those that go.
fn sift<K: PartialEq, V>(
    keep: &Keep,
    versions: impl Iterator<Item = rusqlite::Result<Version<K, V>>>,
    is_inherited: impl Fn(&K) -> Result<bool>,
    mut stays: impl FnMut(Version<K, V>) -> Result<()>,
) -> Result<Vec<(K, Seq)>> {
    let mut versions = versions.peekable();
    let mut dropped = Vec::new();
    let mut key_has_stayed = false;
    while let Some(version) = versions.next().transpose()? {
        let next = match versions.peek() {
            Some(Ok(next)) if next.key == version.key => Some(next.seq),
            _ => None,
        };
        let is_needed = version.seq > keep.horizon
            || (keep.needs(version.seq, next)
                && (key_has_stayed || !version.is_absence || is_inherited(&version.key)?));
        key_has_stayed = next.is_some() && (key_has_stayed || is_needed);
        if is_needed { stays(version)? } else { dropped.push((version.key, version.seq)) }
    }
    Ok(dropped)
}

/// The versions of one tree that can go.
pub struct Surplus {
    tree: TreeId,
    horizon: Seq,
    inodes: Vec<(Ino, Seq)>,
    entries: Vec<((Ino, Name), Seq)>,
}

impl Surplus {
    /// Calls `holds` with each inode whose content stays.
    pub fn find(
        db: &Connection,
        versions: &Versions,
        keep: &Keep,
        mut holds: impl FnMut(&Inode) -> Result<()>,
    ) -> Result<Self> {
        let beginning =
            versions.beginning(keep.tree)?.map(|(tree, seq)| Frozen { versions, tree, seq });
        let has_inode =
            |ino: &Ino| beginning.map_or(Ok(false), |tree| Ok(tree.find(*ino)?.is_some()));
        let has_entry = |(dir, name): &(Ino, Name)| {
            beginning.map_or(Ok(false), |mut tree| Ok(tree.child(*dir, name)?.is_some()))
        };

        let mut query =
            db.prepare("SELECT ino, seq, inode FROM inodes WHERE tree = ? ORDER BY 1, 2")?;
        let versions = query.query_map([keep.tree.0], |row| {
            let (key, seq, value) = (Ino(row.get(0)?), row.get(1)?, from_blob(row, 2)?);
            Ok(Version { key, seq, is_absence: !keep.needs_content(key, seq, &value), value })
        })?;
        let inodes =
            sift(
                keep,
                versions,
                has_inode,
                |v| if v.is_absence { Ok(()) } else { holds(&v.value) },
            )?;

        let mut query = db.prepare(
            "SELECT dir, name, seq, ino IS NULL FROM entries WHERE tree = ? ORDER BY 1, 2, 3",
        )?;
        let versions = query.query_map([keep.tree.0], |row| {
            let key = (Ino(row.get(0)?), row.get::<_, Name>(1)?);
            Ok(Version { key, seq: row.get(2)?, is_absence: row.get(3)?, value: () })
        })?;
        let entries = sift(keep, versions, has_entry, |_| Ok(()))?;
        Ok(Self { tree: keep.tree, horizon: keep.horizon, inodes, entries })
    }

    pub fn count(&self) -> u64 {
        (self.inodes.len() + self.entries.len()) as u64
    }

    /// Each key's oldest go first, so that a version never outlives the one that ended it.
    pub fn delete(&self, database: &Database) -> Result<()> {
        if self.count() == 0 {
            return Ok(());
        }
        let tree = self.tree.0;
        let update = "UPDATE workspaces SET horizon = max(horizon, ?) WHERE tree = ?";
        database
            .write(|db| Ok(db.execute(update, params![self.horizon, self.tree.workspace().0])?))?;
        let delete = "DELETE FROM entries WHERE tree = ? AND dir = ? AND name = ? AND seq = ?";
        in_batches(database, &self.entries, |db, ((dir, name), seq)| {
            db.prepare_cached(delete)?.execute(params![tree, dir.0, name, seq])
        })?;
        let delete = "DELETE FROM inodes WHERE tree = ? AND ino = ? AND seq = ?";
        in_batches(database, &self.inodes, |db, (ino, seq)| {
            db.prepare_cached(delete)?.execute(params![tree, ino.0, seq])
        })
    }
}

fn in_batches<T>(
    database: &Database,
    rows: &[T],
    delete: impl Fn(&Connection, &T) -> rusqlite::Result<usize>,
) -> Result<()> {
    rows.chunks(BATCH).try_for_each(|batch| {
        database.write(|db| Ok(batch.iter().try_for_each(|row| delete(db, row).map(drop))?))
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const LAST: Seq = 12;

    /// A key, a seq, and whether the version is an absence.
    type Row = (u8, Seq, bool);

    /// The seq of the version that a key has after an event, unless it is absent.
    fn in_force(rows: &[Row], key: u8, at: Seq) -> Option<Seq> {
        let row = rows.iter().rfind(|row| row.0 == key && row.1 <= at);
        row.filter(|row| !row.2).map(|row| row.1)
    }

    #[test]
    fn sifting_keeps_every_held_state_and_no_content_besides() {
        for seed in 0..1000 {
            let mut rng = Rng::with_seed(seed);
            let all = (0..3).flat_map(|key| (1..=LAST).map(move |seq| (key, seq)));
            let rows = all.filter_map(|(key, seq)| {
                rng.choice([None, Some((key, seq, false)), Some((key, seq, true))])?
            });
            let rows = Vec::from_iter(rows);
            let (horizon, orphans) = (rng.u64(..=LAST), HashSet::default());
            let held = Vec::from_iter((1..=LAST).filter(|_| rng.u8(..4) == 0));
            let states = Vec::from_iter(held.iter().copied().chain(horizon..=LAST));
            let keep = Keep { tree: TreeId(1), horizon, held, orphans };

            let mut stayed = Vec::new();
            let version = |&(key, seq, is_absence)| Ok(Version { key, seq, is_absence, value: () });
            let dropped = sift(
                &keep,
                rows.iter().map(version),
                |_| Ok(false),
                |version| {
                    stayed.push((version.key, version.seq, version.is_absence));
                    Ok(())
                },
            );

            // Deleting may stop after any row.
            let mut left = rows.clone();
            for gone in dropped.unwrap() {
                left.retain(|row| (row.0, row.1) != gone);
                for &at in &states {
                    let before = in_force(&rows, gone.0, at);
                    assert_eq!(in_force(&left, gone.0, at), before, "seed {seed}");
                }
            }
            assert_eq!(left, stayed, "seed {seed}");
            for &(key, seq, is_absence) in stayed.iter().filter(|row| row.1 <= horizon) {
                let has_use = match is_absence {
                    true => stayed.iter().any(|row| row.0 == key && row.1 < seq),
                    false => states.iter().any(|&at| in_force(&rows, key, at) == Some(seq)),
                };
                assert!(has_use, "seed {seed}: {key} at {seq}");
            }
        }
    }
}
