//! Drops the versions that no held state needs.

use foldhash::HashSet;
use rusqlite::{Connection, params};

use super::Store;
use super::content::Content;
use super::database::{from_blob, to_blob};
use super::inode::{Ino, Inode, NOW, Name, Seq, TreeId};
use super::tree::{Frozen, Tree};
use super::uses::Uses;
use super::versions::{Versions, take_inode};
use crate::error::Result;

/// Rows to a transaction, so that checkpoints get their turn and the log stays small.
const BATCH: usize = 500;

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
    /// Not even the present stays.
    pub is_destroyed: bool,
}

impl Keep {
    /// Only what the workspace's forks need.
    pub fn nothing(tree: TreeId) -> Self {
        let (held, orphans) = Default::default();
        Self { tree, horizon: NOW, held, orphans, is_destroyed: true }
    }

    /// Whether a version that was in force from `from` until `until` is part of a kept state.
    pub(super) fn needs(&self, from: Seq, until: Option<Seq>) -> bool {
        let until = until.unwrap_or(NOW);
        let first_held = self.held.get(self.held.partition_point(|&held| held < from));
        until > self.horizon || first_held.is_some_and(|&held| held < until)
    }

    fn needs_content(&self, ino: Ino, seq: Seq, inode: &Inode) -> bool {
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
) -> Result<Vec<Version<K, V>>> {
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
        if is_needed { stays(version)? } else { dropped.push(version) }
    }
    Ok(dropped)
}

/// The versions of one tree that can go.
pub struct Surplus {
    tree: TreeId,
    horizon: Seq,
    inodes: Vec<Version<Ino, Content>>,
    /// They stay to say that a file is gone, but need its bytes no longer.
    emptied: Vec<Version<Ino, Content>>,
    entries: Vec<Version<(Ino, Name), ()>>,
}

impl Surplus {
    pub fn find(db: &Connection, versions: &Versions, keep: &Keep) -> Result<Self> {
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
            let (key, seq, inode): (_, _, Inode) =
                (Ino(row.get(0)?), row.get(1)?, from_blob(row, 2)?);
            Ok(Version {
                key,
                seq,
                is_absence: !keep.needs_content(key, seq, &inode),
                value: inode.content,
            })
        })?;
        let mut emptied = Vec::new();
        let inodes = sift(keep, versions, has_inode, |version| {
            emptied.extend(Some(version).filter(|v| v.is_absence && v.value != Content::default()));
            Ok(())
        })?;

        let mut query = db.prepare(
            "SELECT dir, name, seq, ino IS NULL FROM entries WHERE tree = ? ORDER BY 1, 2, 3",
        )?;
        let versions = query.query_map([keep.tree.0], |row| {
            let key = (Ino(row.get(0)?), row.get::<_, Name>(1)?);
            Ok(Version { key, seq: row.get(2)?, is_absence: row.get(3)?, value: () })
        })?;
        let entries = sift(keep, versions, has_entry, |_| Ok(()))?;
        Ok(Self { tree: keep.tree, horizon: keep.horizon, inodes, emptied, entries })
    }

    pub fn count(&self) -> u64 {
        (self.inodes.len() + self.entries.len()) as u64
    }

    pub fn contents(&self) -> impl Iterator<Item = &Content> {
        self.inodes.iter().chain(&self.emptied).map(|version| &version.value)
    }

    /// Each key's oldest go first, so that a version never outlives the one that ended it.
    pub fn delete(&self, store: &Store) -> Result<()> {
        let tree = self.tree;
        if self.count() == 0 && self.emptied.is_empty() {
            return Ok(());
        }
        in_batches(store, &[self.horizon], |db, horizon, _| {
            let update = "UPDATE workspaces SET horizon = max(horizon, ?) WHERE tree = ?";
            Ok(db.execute(update, params![horizon, tree.workspace().0]).map(drop)?)
        })?;
        in_batches(store, &self.entries, |db, Version { key: (dir, name), seq, .. }, _| {
            let delete = "DELETE FROM entries WHERE tree = ? AND dir = ? AND name = ? AND seq = ?";
            Ok(db.prepare_cached(delete)?.execute(params![tree.0, dir.0, name, seq]).map(drop)?)
        })?;
        in_batches(store, &self.inodes, |db, version, uses| {
            take_inode(db, (tree, version.key, version.seq), uses).map(drop)
        })?;
        in_batches(store, &self.emptied, |db, Version { key, seq, .. }, uses| {
            let Some(inode) = take_inode(db, (tree, *key, *seq), uses)? else { return Ok(()) };
            let inode = to_blob(&Inode { content: Content::default(), extra: None, ..inode })?;
            let mut insert = db.prepare_cached("INSERT INTO inodes VALUES (?, ?, ?, ?)")?;
            Ok(insert.execute(params![tree.0, key.0, seq, inode]).map(drop)?)
        })
    }
}

fn in_batches<T>(
    store: &Store,
    rows: &[T],
    change: impl Fn(&Connection, &T, &mut Uses) -> Result<()>,
) -> Result<()> {
    rows.chunks(BATCH).try_for_each(|batch| {
        let transaction = |db: &Connection| {
            let mut uses = Uses::default();
            batch.iter().try_for_each(|row| change(db, row, &mut uses))?;
            uses.save(db, store.chunks())
        };
        store.insist(|| store.database().write_lazily(transaction))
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
            let keep = Keep { tree: TreeId(1), horizon, held, orphans, is_destroyed: false };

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
            for gone in dropped.unwrap().into_iter().map(|gone| (gone.key, gone.seq)) {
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
