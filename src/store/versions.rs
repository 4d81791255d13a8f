//! Every tree's inodes and entries at any seq: the newest from memory, the rest from SQLite.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::RwLock;
use rusqlite::{Connection, OptionalExtension, params};
use smallvec::SmallVec;

use super::database::{Database, from_blob, to_blob};
use super::inode::{Ino, Inode, Link, Name, Seq, TreeId};
use crate::error::{Error, Reason, Result};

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

    pub fn save(&self, db: &Connection) -> Result<()> {
        let mut insert = db.prepare_cached("REPLACE INTO inodes VALUES (?, ?, ?, ?)")?;
        for ((tree, ino, seq), inode) in &self.inodes {
            insert.execute(params![tree.0, ino.0, seq, to_blob(inode)?])?;
        }
        let mut insert = db.prepare_cached("REPLACE INTO entries VALUES (?, ?, ?, ?, ?)")?;
        for ((tree, link, seq), ino) in &self.entries {
            insert.execute(params![tree.0, link.dir.0, link.name, seq, ino.map(|ino| ino.0)])?;
        }
        Ok(())
    }
}

pub struct Versions {
    database: Arc<Database>,
    /// Newest first: the one being filled, then the one being saved, if any.
    layers: RwLock<SmallVec<[SharedLayer; 2]>>,
}

impl Versions {
    pub fn new(database: Arc<Database>) -> Self {
        Self { database, layers: RwLock::new(SmallVec::from_elem(SharedLayer::default(), 1)) }
    }

    /// Taken before the database is asked, so that no version is missed on its way there.
    fn layers(&self) -> SmallVec<[SharedLayer; 2]> {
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
        match self.layers().iter().find_map(|layer| layer.read().inode(tree, ino, at)) {
            Some(inode) => Ok(Some(inode)),
            None => self.database.read(|db| saved_inode(db, tree, ino, at)),
        }
    }

    pub fn child(&self, tree: TreeId, link: &Link, at: Seq) -> Result<Option<Ino>> {
        for layer in self.layers() {
            let versions = (tree, link.clone(), 0)..=(tree, link.clone(), at);
            if let Some((_, ino)) = layer.read().entries.range(versions).next_back() {
                return Ok(*ino);
            }
        }
        const QUERY: &str = "SELECT ino FROM entries
            WHERE tree = ? AND dir = ? AND name = ? AND seq <= ? ORDER BY seq DESC LIMIT 1";
        self.database.read(|db| {
            let key = params![tree.0, link.dir.0, link.name, at];
            let ino = db.prepare_cached(QUERY)?.query_row(key, |row| row.get::<_, Option<u64>>(0));
            Ok(ino.optional()?.flatten().map(Ino))
        })
    }

    /// A directory's entries, sorted by name.
    pub fn list(&self, tree: TreeId, dir: Ino, at: Seq) -> Result<Vec<(Name, Ino, Inode)>> {
        const QUERY: &str = "SELECT name, ino FROM entries
            WHERE tree = ? AND dir = ? AND seq <= ? ORDER BY name, seq";
        let layers = self.layers();
        self.database.read_together(|db| {
            let mut names = BTreeMap::<Name, Option<Ino>>::new();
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
            let present = names.into_iter().filter_map(|(name, ino)| Some((name, ino?)));
            let with_inode = |(name, ino)| {
                let inode = match layers.iter().find_map(|layer| layer.read().inode(tree, ino, at))
                {
                    Some(inode) => inode,
                    None => saved_inode(db, tree, ino, at)?.ok_or_else(|| missing(ino))?,
                };
                Ok((name, ino, inode))
            };
            present.map(with_inode).collect()
        })
    }

    /// Every name that an inode has ever had.
    pub fn past_links(&self, tree: TreeId, ino: Ino) -> Result<BTreeSet<Link>> {
        let mut links = BTreeSet::new();
        for layer in self.layers() {
            let first = |ino| (tree, ino, Link::new(Ino(0), b""));
            let layer = layer.read();
            links.extend(layer.links.range(first(ino)..first(Ino(ino.0 + 1))).map(|l| l.2.clone()));
        }
        const QUERY: &str =
            "SELECT dir, name FROM entries INDEXED BY entries_by_ino WHERE tree = ? AND ino = ?";
        self.database.read(|db| {
            let link = |row: &rusqlite::Row| Ok(Link { dir: Ino(row.get(0)?), name: row.get(1)? });
            for link in db.prepare_cached(QUERY)?.query_map(params![tree.0, ino.0], link)? {
                links.insert(link?);
            }
            Ok(links)
        })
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

fn saved_inode(db: &Connection, tree: TreeId, ino: Ino, at: Seq) -> Result<Option<Inode>> {
    const QUERY: &str = "SELECT inode FROM inodes WHERE tree = ? AND ino = ? AND seq <= ? ORDER BY seq DESC LIMIT 1";
    let mut query = db.prepare_cached(QUERY)?;
    Ok(query.query_row(params![tree.0, ino.0, at], |row| from_blob(row, 0)).optional()?)
}

pub fn missing(ino: Ino) -> Error {
    Error::new(Reason::Damaged, format!("the store has lost track of inode {}", ino.0))
        .hint("run `wardfs fsck`")
}
