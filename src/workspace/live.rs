//! The live tree in memory. Whatever changes is loaded first and stays loaded, so what is not in
//! memory is up to date in the store.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::directory::{Cookie, Directory};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{self, Effects, Ino, Inode, Links, NOW, Name, Store, Tree, TreeId};
use crate::view::{Standing, ViewId};

/// What a version takes in the database.
const VERSION_BYTES: u64 = 128;

pub struct Node {
    /// While the file has a draft, only the size of its content is current.
    pub inode: Inode,
    pub links: Links,
    /// The kernel's lookups and open handles, which keep a node that has lost its names.
    uses: u32,
    /// Whether the kernel was handed the file's bytes, and has not forgotten the file since.
    pub is_preloaded: bool,
    /// The view and the tree's era in which all of its names were found writable, which spares
    /// weighing each of many hard links for each of them.
    pub only_writable_names_in: (ViewId, u32),
}

impl Node {
    fn new(inode: Inode, links: Links) -> Box<Self> {
        Box::new(Self {
            inode,
            links,
            uses: 0,
            is_preloaded: false,
            only_writable_names_in: Default::default(),
        })
    }
}

/// The paths and standings of directories in recent use.
pub type PlacedDirs = HashMap<(ViewId, Ino), (RawPath, Standing)>;

pub struct LiveTree {
    store: Arc<Store>,
    id: TreeId,
    nodes: HashMap<Ino, Box<Node>>,
    directories: HashMap<Ino, Directory>,
    /// The nodes without a name, and the last that each had.
    orphans: HashMap<Ino, RawPath>,
    /// Emptied whenever a directory moves.
    pub placed_dirs: PlacedDirs,
    /// Counts the times that it was emptied.
    pub era: u32,
    next_ino: Ino,
}

impl LiveTree {
    pub fn new(store: Arc<Store>, id: TreeId, next_ino: Ino) -> Self {
        let (nodes, directories, orphans, placed_dirs) = Default::default();
        Self { store, id, nodes, directories, orphans, placed_dirs, era: 0, next_ino }
    }

    /// For a change that can alter how files stand without touching them.
    pub fn forget_standings(&mut self) {
        self.placed_dirs.clear();
        self.era = self.era.wrapping_add(1);
    }

    /// The first number that no inode has had.
    pub fn next_ino(&self) -> Ino {
        self.next_ino
    }

    pub fn node(&mut self, ino: Ino) -> Result<&mut Node> {
        Ok(match self.nodes.entry(ino) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(slot) => {
                let mut stored = self.store.frozen(self.id, NOW);
                let (inode, links) = (stored.inode(ino)?, stored.links(ino)?);
                slot.insert(Node::new(inode, links))
            }
        })
    }

    pub fn loaded(&mut self, ino: Ino) -> Option<&mut Node> {
        self.nodes.get_mut(&ino).map(|node| &mut **node)
    }

    pub fn directory(&mut self, dir: Ino) -> Result<&Directory> {
        if !self.directories.contains_key(&dir) {
            let mut stored = self.store.frozen(self.id, NOW);
            let mut entries = Vec::new();
            for (name, ino, inode) in stored.list(dir)? {
                if let Entry::Vacant(slot) = self.nodes.entry(ino) {
                    let only = || [store::Link { dir, name: name.clone() }].into();
                    let links = if inode.has_other_names() { stored.links(ino)? } else { only() };
                    slot.insert(Node::new(inode, links));
                }
                entries.push((name, ino));
            }
            self.directories.insert(dir, entries.into_iter().collect());
        }
        Ok(self.directories.entry(dir).or_default())
    }

    pub fn entry_after(&mut self, dir: Ino, cookie: Cookie) -> Result<Option<(Cookie, Name, Ino)>> {
        let next = self.directory(dir)?.after(cookie).next();
        Ok(next.map(|(cookie, name, ino)| (cookie, name.clone(), ino)))
    }

    /// Loads and returns all that is beneath a node.
    pub fn descendants(&mut self, top: Ino) -> Result<HashSet<Ino>> {
        let (mut found, mut pending) = (HashSet::default(), vec![top]);
        while let Some(ino) = pending.pop() {
            if self.node(ino)?.inode.is_dir() {
                let children = self.directory(ino)?.after(0).map(|(.., child)| child);
                pending.extend(children.filter(|child| found.insert(*child)));
            }
        }
        Ok(found)
    }

    pub fn is_in_use(&self, ino: Ino) -> bool {
        ino == Ino::TOP || self.nodes.get(&ino).is_some_and(|node| node.uses > 0)
    }

    pub fn add_use(&mut self, ino: Ino) {
        if let Some(node) = self.loaded(ino) {
            node.uses = node.uses.saturating_add(1);
        }
    }

    pub fn drop_uses(&mut self, ino: Ino, count: u64) {
        let Some(node) = self.loaded(ino) else { return };
        // A count that has overflowed is unknown, so it stays.
        if node.uses < u32::MAX {
            node.uses = node.uses.saturating_sub(count.try_into().unwrap_or(u32::MAX));
        }
        node.is_preloaded &= node.uses > 0;
    }

    /// Returns whether that was the end of the node.
    pub fn drop_if_gone(&mut self, ino: Ino) -> bool {
        let is_gone = self.nodes.get(&ino).is_some_and(|n| n.inode.nlink == 0 && n.uses == 0);
        if is_gone {
            self.nodes.remove(&ino);
            self.directories.remove(&ino);
            self.orphans.remove(&ino);
        }
        is_gone
    }

    pub fn orphans(&self) -> impl Iterator<Item = Ino> {
        self.orphans.keys().copied()
    }

    pub fn name_orphan(&mut self, ino: Ino, path: RawPath) {
        self.orphans.insert(ino, path);
    }

    /// Loads what the effects touch, so that applying them cannot fail. Returns the paths of the
    /// nodes that will outlive their last name.
    pub fn prepare(&mut self, effects: &Effects) -> Result<Vec<(Ino, RawPath)>> {
        for (link, _) in &effects.entries {
            if link.dir < self.next_ino {
                self.directory(link.dir)?;
            }
        }
        let mut orphaned = Vec::new();
        for version in &effects.inodes {
            if version.ino < self.next_ino {
                let node = self.node(version.ino)?;
                if version.inode.nlink == 0 && node.inode.nlink > 0 && node.uses > 0 {
                    orphaned.push((version.ino, self.path(version.ino)?));
                }
            }
        }
        Ok(orphaned)
    }

    /// Roughly how many stored bytes only history would hold after these effects.
    pub fn superseded_by(&self, effects: &Effects) -> u64 {
        let superseded = |version: &store::InodeVersion| {
            let old = &self.nodes.get(&version.ino)?.inode;
            let kept = if version.inode.nlink > 0 { version.inode.allocated } else { 0 };
            Some(VERSION_BYTES + old.allocated.saturating_sub(kept))
        };
        effects.inodes.iter().filter_map(superseded).sum()
    }

    pub fn apply(&mut self, effects: &Effects, orphaned: Vec<(Ino, RawPath)>) {
        self.orphans.extend(orphaned);
        for store::InodeVersion { ino, inode, .. } in &effects.inodes {
            if let Some(node) = self.nodes.get_mut(ino) {
                if node.inode.nlink == 0 && inode.nlink > 0 {
                    self.orphans.remove(ino);
                }
                node.inode = inode.clone();
            } else {
                self.nodes.insert(*ino, Node::new(inode.clone(), Links::new()));
                self.directories.extend(inode.is_dir().then(|| (*ino, Directory::default())));
                self.next_ino = self.next_ino.max(Ino(ino.0 + 1));
            }
        }
        self.next_ino =
            effects.base.iter().map(|base| base.next_ino()).fold(self.next_ino, Ord::max);
        for (link, ino) in &effects.entries {
            let old = self.directories.get_mut(&link.dir).and_then(|d| d.set(&link.name, *ino));
            if let Some(node) = old.and_then(|old| self.loaded(old)) {
                node.links.retain(|known| known != link);
                if node.inode.is_dir() && node.inode.nlink > 0 {
                    self.forget_standings();
                }
            }
            if let Some(node) = ino.and_then(|ino| self.loaded(ino)) {
                node.links.insert(0, link.clone());
            }
        }
    }
}

impl Tree for LiveTree {
    fn inode(&mut self, ino: Ino) -> Result<Inode> {
        Ok(self.node(ino)?.inode.clone())
    }

    fn child(&mut self, dir: Ino, name: &[u8]) -> Result<Option<Ino>> {
        Ok(self.directory(dir)?.get(name))
    }

    fn links(&mut self, ino: Ino) -> Result<Links> {
        Ok(self.node(ino)?.links.clone())
    }

    fn first_link(&mut self, ino: Ino) -> Result<Option<store::Link>> {
        Ok(self.node(ino)?.links.first().cloned())
    }

    fn last_path(&self, ino: Ino) -> Option<RawPath> {
        self.orphans.get(&ino).cloned()
    }
}
