//! Every tree's inodes and entries at any seq: the newest from memory, the rest from SQLite.
//!
//! A fork and a base hold only their own changes. For the rest they read through to the state
//! that they began as.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use rusqlite::{Connection, OptionalExtension, params};
use smallvec::SmallVec;

use super::catalog;
use super::database::{Database, from_blob, to_blob};
use super::inode::{IMPORT_SEQ, Ino, Inode, Link, Name, Seq, TreeId};
use super::uses::Uses;
use crate::error::{Error, Reason, Result};

const MOST_BEGINNINGS_KNOWN: usize = 4096;

/// Versions that are not in the database yet.
#[derive(Default)]
pub struct Layer {
    inodes: BTreeMap<(TreeId, Ino, Seq), Inode>,
    entries: BTreeMap<(TreeId, Link, Seq), Option<Ino>>,
    links: BTreeSet<(TreeId, Ino, Link)>,
}

pub type SharedLayer = Arc<RwLock<Layer>>;

impl Layer {
    fn inode(&self, tree: TreeId, ino: Ino, at: Seq) -> Option<Inode> {
        self.inodes.range((tree, ino, 0)..=(tree, ino, at)).next_back().map(|(_, i)| i.clone())
    }

    pub fn save(&self, db: &Connection, uses: &mut Uses) -> Result<()> {
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO inodes VALUES (?, ?, ?, ?)")?;
        for ((tree, ino, seq), inode) in &self.inodes {
            let row = params![tree.0, ino.0, seq, to_blob(inode)?];
            if insert.execute(row)? == 0 {
                take_inode(db, (*tree, *ino, *seq), uses)?;
                insert.execute(row)?;
            }
            uses.add(&inode.content);
        }
        let mut insert = db.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)")?;
        for ((tree, link, seq), ino) in &self.entries {
            insert.execute(params![tree.0, link.dir.0, link.name, seq, ino.map(|ino| ino.0)])?;
        }
        Ok(())
    }
}

/// Deletes a saved version, if it is there.
pub fn take_inode(
    db: &Connection,
    (tree, ino, seq): (TreeId, Ino, Seq),
    uses: &mut Uses,
) -> Result<Option<Inode>> {
    let delete = "DELETE FROM inodes WHERE tree = ? AND ino = ? AND seq = ? RETURNING inode";
    let key = params![tree.0, ino.0, seq];
    let gone = db.prepare_cached(delete)?.query_row(key, |row| from_blob::<Inode>(row, 0));
    Ok(gone.optional()?.inspect(|inode| uses.remove(&inode.content)))
}

pub struct Versions {
    database: Arc<Database>,
    /// Newest first: the one being filled, then the one being saved, if any.
    layers: RwLock<SmallVec<SharedLayer, 2>>,
    beginnings: RwLock<HashMap<TreeId, Option<(TreeId, Seq)>>>,
}

impl Versions {
    pub fn new(database: Arc<Database>) -> Self {
        let layers = RwLock::new([SharedLayer::default()].into());
        Self { database, layers, beginnings: RwLock::default() }
    }

    /// The state of another tree that this one began as.
    pub(super) fn beginning(&self, tree: TreeId) -> Result<Option<(TreeId, Seq)>> {
        if let Some(known) = self.beginnings.read().get(&tree) {
            return Ok(*known);
        }
        let beginning = match self.database.read(|db| catalog::parent(db, tree.workspace()))? {
            Some(parent) if tree.is_base() || parent.is_base => {
                Some((parent.tree.base(), parent.seq))
            }
            Some(parent) => Some((parent.tree, parent.seq)),
            None => tree.is_base().then_some((tree.workspace(), IMPORT_SEQ)),
        };
        let mut known = self.beginnings.write();
        if known.len() >= MOST_BEGINNINGS_KNOWN {
            known.clear();
        }
        known.insert(tree, beginning);
        Ok(beginning)
    }

    /// A state, and then those that it reads through to.
    pub(super) fn lineage(&self, tree: TreeId, at: Seq) -> Result<SmallVec<(TreeId, Seq), 4>> {
        let (mut lineage, mut next) = (SmallVec::new(), Some((tree, at)));
        while let Some((tree, at)) = next {
            lineage.push((tree, at));
            next = self.beginning(tree)?;
        }
        Ok(lineage)
    }

    /// Taken before the database is asked, so that no version is missed on its way there.
    fn layers(&self) -> SmallVec<SharedLayer, 2> {
        self.layers.read().clone()
    }

    pub fn add(
        &self,
        tree: TreeId,
        seq: Seq,
        inodes: impl IntoIterator<Item = (Ino, Inode)>,
        entries: impl IntoIterator<Item = (Link, Option<Ino>)>,
    ) {
        let layers = self.layers.read();
        let mut layer = layers[0].write();
        layer.inodes.extend(inodes.into_iter().map(|(ino, inode)| ((tree, ino, seq), inode)));
        for (link, ino) in entries {
            layer.links.extend(ino.map(|ino| (tree, ino, link.clone())));
            layer.entries.insert((tree, link, seq), ino);
        }
    }

    /// Starts a new layer, and returns the last for saving.
    pub(super) fn cut(&self) -> SharedLayer {
        let mut layers = self.layers.write();
        layers.insert(0, SharedLayer::default());
        layers[1].clone()
    }

    pub(super) fn saved(&self) {
        self.layers.write().truncate(1);
    }

    pub fn inode(&self, tree: TreeId, ino: Ino, at: Seq) -> Result<Option<Inode>> {
        let layers = self.layers();
        match layers.iter().find_map(|layer| layer.read().inode(tree, ino, at)) {
            Some(inode) => Ok(Some(inode)),
            None => {
                let lineage = self.lineage(tree, at)?;
                self.database.read(|db| find_inode(db, &layers, &lineage, ino))
            }
        }
    }

    pub fn child(&self, tree: TreeId, link: &Link, at: Seq) -> Result<Option<Ino>> {
        for (tree, at) in self.lineage(tree, at)? {
            if let Some(version) = self.own_child(tree, link, at)? {
                return Ok(version);
            }
        }
        Ok(None)
    }

    fn own_child(&self, tree: TreeId, link: &Link, at: Seq) -> Result<Option<Option<Ino>>> {
        for layer in self.layers() {
            let versions = (tree, link.clone(), 0)..=(tree, link.clone(), at);
            if let Some((_, ino)) = layer.read().entries.range(versions).next_back() {
                return Ok(Some(*ino));
            }
        }
        const QUERY: &str = "SELECT ino FROM entries
            WHERE tree = ? AND dir = ? AND name = ? AND seq <= ? ORDER BY seq DESC LIMIT 1";
        self.database.read(|db| {
            let key = params![tree.0, link.dir.0, link.name, at];
            let ino = db.prepare_cached(QUERY)?.query_row(key, |row| row.get::<_, Option<u64>>(0));
            Ok(ino.optional()?.map(|ino| ino.map(Ino)))
        })
    }

    /// A directory's entries, sorted by name.
    pub fn list(&self, tree: TreeId, dir: Ino, at: Seq) -> Result<Vec<(Name, Ino, Inode)>> {
        const QUERY: &str = "SELECT name, ino FROM entries
            WHERE tree = ? AND dir = ? AND seq <= ? ORDER BY name, seq";
        let (layers, lineage) = (self.layers(), self.lineage(tree, at)?);
        self.database.read_together(|db| {
            let mut names = BTreeMap::<Name, Option<Ino>>::new();
            for &(tree, at) in lineage.iter().rev() {
                let mut query = db.prepare_cached(QUERY)?;
                let mut rows = query.query(params![tree.0, dir.0, at])?;
                while let Some(row) = rows.next()? {
                    names.insert(row.get(0)?, row.get::<_, Option<u64>>(1)?.map(Ino));
                }
                for layer in layers.iter().rev() {
                    let first = |dir| (tree, Link::new(dir, b""), 0);
                    let layer = layer.read();
                    let versions = layer.entries.range(first(dir)..first(Ino(dir.0 + 1)));
                    let in_force = versions.filter(|((_, _, seq), _)| *seq <= at);
                    names.extend(in_force.map(|((_, link, _), ino)| (link.name.clone(), *ino)));
                }
            }
            let present = names.into_iter().filter_map(|(name, ino)| Some((name, ino?)));
            let with_inode = |(name, ino)| {
                Ok((
                    name,
                    ino,
                    find_inode(db, &layers, &lineage, ino)?.ok_or_else(|| missing(ino))?,
                ))
            };
            present.map(with_inode).collect()
        })
    }

    /// Every name that an inode has ever had, and in a fork perhaps some that it never had.
    pub fn past_links(&self, tree: TreeId, ino: Ino) -> Result<BTreeSet<Link>> {
        const QUERY: &str =
            "SELECT dir, name FROM entries INDEXED BY entries_by_ino WHERE tree = ? AND ino = ?";
        let mut links = BTreeSet::new();
        for (tree, _) in self.lineage(tree, 0)? {
            for layer in self.layers() {
                let first = |ino| (tree, ino, Link::new(Ino(0), b""));
                let layer = layer.read();
                let own = layer.links.range(first(ino)..first(Ino(ino.0 + 1)));
                links.extend(own.map(|(_, _, link)| link.clone()));
            }
            self.database.read(|db| {
                let link =
                    |row: &rusqlite::Row| Ok(Link { dir: Ino(row.get(0)?), name: row.get(1)? });
                for link in db.prepare_cached(QUERY)?.query_map(params![tree.0, ino.0], link)? {
                    links.insert(link?);
                }
                Ok(())
            })?;
        }
        Ok(links)
    }

    /// The inodes with a version after `after`, up to `until`. A change to an entry always gives
    /// the inodes that it names a version too.
    pub fn changed(&self, tree: TreeId, after: Seq, until: Seq) -> Result<BTreeSet<Ino>> {
        let mut changed = BTreeSet::new();
        for layer in self.layers() {
            let layer = layer.read();
            let keys = layer.inodes.range((tree, Ino(0), 0)..(tree, Ino(u64::MAX), 0)).map(|v| v.0);
            changed.extend(keys.filter(|key| after < key.2 && key.2 <= until).map(|key| key.1));
        }
        const QUERY: &str = "SELECT ino FROM inodes INDEXED BY inodes_by_seq
            WHERE tree = ? AND seq > ? AND seq <= ? AND seq > 1";
        self.database.read(|db| {
            let mut query = db.prepare_cached(QUERY)?;
            for ino in query.query_map(params![tree.0, after, until], |row| row.get(0))? {
                changed.insert(Ino(ino?));
            }
            Ok(changed)
        })
    }
}

fn find_inode(
    db: &Connection,
    layers: &[SharedLayer],
    lineage: &[(TreeId, Seq)],
    ino: Ino,
) -> Result<Option<Inode>> {
    const QUERY: &str = "SELECT inode FROM inodes
        WHERE tree = ? AND ino = ? AND seq <= ? ORDER BY seq DESC LIMIT 1";
    for &(tree, at) in lineage {
        if let Some(inode) = layers.iter().find_map(|layer| layer.read().inode(tree, ino, at)) {
            return Ok(Some(inode));
        }
        let mut query = db.prepare_cached(QUERY)?;
        let saved = query.query_row(params![tree.0, ino.0, at], |row| from_blob(row, 0));
        if let Some(inode) = saved.optional()? {
            return Ok(Some(inode));
        }
    }
    Ok(None)
}

pub fn missing(ino: Ino) -> Error {
    Error::new(Reason::Damaged, format!("the store has lost track of inode {}", ino.0))
        .hint("run `wardfs fsck`")
}
