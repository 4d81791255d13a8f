//! Works out the versions that give a tree another store's paths, with that store's inode numbers.
//!
//! Each name is reached by its path and links are counted here, so whatever is given, the result
//! is a tree or an error.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use foldhash::HashMap;

use super::replay::Paths;
use crate::error::Result;
use crate::merge::{Stored, same};
use crate::path::RawPath;
use crate::store::{Frozen, Ino, Inode, Link, Tree, TreeChanges};
use crate::transfer::{Node, require, unsound};

pub struct Planted {
    pub changes: TreeChanges,
    /// The paths whose files now differ.
    pub differing: Vec<RawPath>,
    /// Those that were not given, and went with their directory.
    pub dropped: Vec<RawPath>,
}

struct Counted {
    inode: Inode,
    names: i64,
    subdirectories: i64,
}

struct Planter<'a> {
    before: Frozen<'a>,
    stored: Stored<'a>,
    inodes: BTreeMap<Ino, Counted>,
    /// What each entry led to, and what it will.
    entries: BTreeMap<Link, [Option<Ino>; 2]>,
    /// The paths that are done, where they were or are directories.
    directories: HashMap<RawPath, Option<Ino>>,
}

pub fn plant(before: Frozen, mut paths: Paths) -> Result<Planted> {
    let (inodes, entries, directories) = Default::default();
    let mut planter = Planter { before, stored: Stored::new(before), inodes, entries, directories };
    let (mut differing, mut dropped) = (Vec::new(), Vec::new());
    // A path sorts before those beneath it.
    while let Some((path, new)) = paths.pop_first() {
        let old = planter.old(&path)?;
        let [old_dir, new_dir] =
            [&old, &new].map(|node| node.as_ref().filter(|it| it.inode.is_dir()).map(|it| it.ino));
        if let Some(dir) = old_dir.filter(|_| old_dir != new_dir) {
            for (name, ino, inode) in before.list(dir)? {
                if let Entry::Vacant(slot) = paths.entry(path.join(&name)) {
                    dropped.extend(new_dir.is_none().then(|| slot.key().clone()));
                    slot.insert(new_dir.map(|_| Node { ino, inode }));
                }
            }
        }
        if !same(old.as_ref().map(|it| &it.inode), new.as_ref().map(|it| &it.inode)) {
            differing.push(path.clone());
        }
        planter.set(&path, old, new)?;
        if old_dir.or(new_dir).is_some() {
            planter.directories.insert(path, new_dir);
        }
    }
    Ok(Planted { changes: planter.finish()?, differing, dropped })
}

impl Planter<'_> {
    fn old(&mut self, path: &RawPath) -> Result<Option<Node>> {
        let Some(ino) = self.stored.resolve(path)? else { return Ok(None) };
        Ok(self.before.find(ino)?.map(|inode| Node { ino, inode }))
    }

    fn set(&mut self, path: &RawPath, old: Option<Node>, new: Option<Node>) -> Result<()> {
        let place = path.split_last();
        if let Some((old, (dir, name))) = old.zip(place.as_ref()) {
            let dir =
                self.stored.resolve(dir)?.ok_or_else(|| unsound("a path has no directory"))?;
            self.count(dir, &old, -1)?;
            self.entries.entry(Link::new(dir, name)).or_default()[0] = Some(old.ino);
        }
        let Some(new) = new else { return Ok(()) };
        let counted = self.counted(new.ino, Some(&new.inode))?;
        require(counted.inode.file_type() == new.inode.file_type(), "an inode has two types")?;
        counted.inode = new.inode.clone();
        let Some((dir, name)) = place else {
            counted.names = 1;
            return Ok(());
        };
        let dir = match self.directories.get(&dir) {
            Some(known) => *known,
            None => self.old(&dir)?.filter(|it| it.inode.is_dir()).map(|it| it.ino),
        };
        let dir = dir.ok_or_else(|| unsound("a path has no directory"))?;
        self.count(dir, &new, 1)?;
        self.entries.entry(Link::new(dir, name)).or_default()[1] = Some(new.ino);
        Ok(())
    }

    fn count(&mut self, dir: Ino, node: &Node, by: i64) -> Result<()> {
        self.counted(node.ino, None)?.names += by;
        if node.inode.is_dir() {
            self.counted(dir, None)?.subdirectories += by;
        }
        Ok(())
    }

    fn counted(&mut self, ino: Ino, new: Option<&Inode>) -> Result<&mut Counted> {
        let slot = match self.inodes.entry(ino) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(slot) => slot,
        };
        let (inode, names, subdirectories) = match (self.before.find(ino)?, new) {
            (Some(dir), _) if dir.is_dir() => (dir.clone(), 1, i64::from(dir.nlink) - 2),
            (Some(file), _) => (file.clone(), file.nlink.into(), 0),
            (None, Some(new)) => (new.clone(), 0, 0),
            (None, None) => (self.before.inode(ino)?, 0, 0),
        };
        Ok(slot.insert(Counted { inode, names, subdirectories }))
    }

    fn finish(self) -> Result<TreeChanges> {
        let mut inodes = Vec::with_capacity(self.inodes.len());
        for (ino, Counted { inode, names, subdirectories }) in self.inodes {
            require(names <= 1 || !inode.is_dir(), "a directory has two names")?;
            let nlink = if inode.is_dir() && names == 1 { 2 + subdirectories } else { names };
            let nlink = nlink.try_into().map_err(|_| unsound("a file has too many names"))?;
            inodes.push((ino, Inode { nlink, ..inode }));
        }
        let changed = self.entries.into_iter().filter(|(_, [old, new])| old != new);
        Ok(TreeChanges { inodes, entries: changed.map(|(link, [_, new])| (link, new)).collect() })
    }
}
