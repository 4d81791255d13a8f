//! Works out the entries and inodes that give some paths of a tree new versions.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use foldhash::HashMap;

use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, Ino, Inode, Item, Link, Time, Tree, TreeChanges};

/// Far above every real inode number, for scions that are only to be linked to each other.
pub const FIRST_LINK_NUMBER: u64 = 1 << 62;

/// What a path is to hold.
#[derive(Clone, Debug)]
pub struct Scion {
    pub path: RawPath,
    /// None removes the path, unless it is a directory in which something stays.
    pub inode: Option<Inode>,
    /// The number that it takes if that is free. Equal files with one number are hard links.
    pub ino: Option<Ino>,
}

impl Scion {
    pub fn of(path: RawPath, item: Option<Item>) -> Self {
        Self { path, ino: item.as_ref().map(|item| item.ino), inode: item.map(|item| item.inode) }
    }
}

impl From<(RawPath, Option<Inode>)> for Scion {
    fn from((path, inode): (RawPath, Option<Inode>)) -> Self {
        Self { path, inode, ino: None }
    }
}

pub struct Graft<'a> {
    tree: Frozen<'a>,
    first_new: Ino,
    next_ino: Ino,
    /// What changes gets this ctime, and a changed listing this mtime too.
    stamp: Option<Time>,
    inodes: BTreeMap<Ino, Inode>,
    /// What each entry leads to now, and what it will.
    entries: BTreeMap<Link, [Option<Ino>; 2]>,
    /// The stand-ins for numbers that were not free.
    renumbered: HashMap<Ino, Ino>,
}

impl<'a> Graft<'a> {
    pub fn new(tree: Frozen<'a>, next_ino: Ino, stamp: Option<Time>) -> Self {
        let (inodes, entries, renumbered) = Default::default();
        Self { tree, first_new: next_ino, next_ino, stamp, inodes, entries, renumbered }
    }

    /// Called once.
    pub fn set(&mut self, scions: Vec<Scion>) -> Result<()> {
        let scions = BTreeMap::from_iter(scions.into_iter().map(|s| (s.path, (s.inode, s.ino))));
        // All removals come first, so that a moved file finds its number free.
        for (path, (inode, _)) in scions.iter().rev() {
            self.clear(path, inode.as_ref())?;
        }
        for (path, (inode, ino)) in scions {
            inode.map(|inode| self.place(&path, inode, ino)).transpose()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<TreeChanges> {
        let mut entries = Vec::new();
        for (link, [old, new]) in std::mem::take(&mut self.entries) {
            if old != new {
                let stamp = self.stamp;
                let dir = self.inode(link.dir)?;
                dir.mtime = stamp.unwrap_or(dir.mtime);
                entries.push((link, new));
            }
        }
        for inode in self.inodes.values_mut() {
            inode.ctime = self.stamp.unwrap_or(inode.ctime);
        }
        Ok(TreeChanges { inodes: Vec::from_iter(self.inodes), entries })
    }

    fn clear(&mut self, path: &RawPath, next: Option<&Inode>) -> Result<()> {
        let Some((dir, name)) = path.split_last() else { return Ok(()) };
        let Some(link) = self.resolve(&dir)?.map(|dir| Link::new(dir, name)) else { return Ok(()) };
        let Some(ino) = self.child(&link)? else { return Ok(()) };
        let stays = self.find(ino)?.is_some_and(|inode| inode.is_dir())
            && match next {
                Some(next) => next.is_dir(),
                None => !self.children(ino)?.is_empty(),
            };
        let mut doomed = Vec::from_iter((!stays).then_some((link, ino)));
        let mut next = 0;
        while let Some(&(_, ino)) = doomed.get(next) {
            if self.inode(ino)?.is_dir() {
                doomed.extend(self.children(ino)?);
            }
            next += 1;
        }
        doomed.into_iter().rev().try_for_each(|(link, ino)| self.unlink(link, ino))
    }

    fn unlink(&mut self, link: Link, ino: Ino) -> Result<()> {
        let inode = self.inode(ino)?;
        if inode.is_dir() {
            inode.nlink = 0;
            let dir = self.inode(link.dir)?;
            dir.nlink = dir.nlink.saturating_sub(1);
        } else {
            inode.nlink = inode.nlink.saturating_sub(1);
        }
        self.entries.entry(link).or_insert([Some(ino); 2])[1] = None;
        Ok(())
    }

    fn place(&mut self, path: &RawPath, inode: Inode, wanted: Option<Ino>) -> Result<()> {
        let (mut dir, mut names) = (Ino::TOP, path.components().peekable());
        while let Some(name) = names.next() {
            let (link, is_last) = (Link::new(dir, name), names.peek().is_none());
            let found = self.child(&link)?;
            match found {
                Some(ino) if self.find(ino)?.is_some_and(|found| found.is_dir()) => dir = ino,
                _ => {
                    found.map(|ino| self.unlink(link.clone(), ino)).transpose()?;
                    if is_last {
                        return self.link(link, inode, wanted).map(drop);
                    }
                    dir = self.link(link, inode.directory_for(), None)?;
                }
            }
        }
        let dir = self.inode(dir)?;
        *dir = Inode { nlink: dir.nlink, ..inode };
        Ok(())
    }

    fn link(&mut self, link: Link, inode: Inode, wanted: Option<Ino>) -> Result<Ino> {
        let (ino, names) = self.number(&inode, wanted)?;
        let is_dir = inode.is_dir();
        self.inodes.insert(ino, Inode { nlink: if is_dir { 2 } else { names + 1 }, ..inode });
        self.inode(link.dir)?.nlink += u32::from(is_dir);
        self.entries.entry(link).or_default()[1] = Some(ino);
        Ok(ino)
    }

    /// A number for the inode, and how many names that has already.
    fn number(&mut self, inode: &Inode, wanted: Option<Ino>) -> Result<(Ino, u32)> {
        let stand_in = wanted.and_then(|wanted| self.renumbered.get(&wanted).copied());
        for ino in stand_in.into_iter().chain(wanted) {
            match self.find(ino)? {
                None if ino < self.first_new => return Ok((ino, 0)),
                Some(twin) if !twin.is_dir() && crate::merge::same(Some(&twin), Some(inode)) => {
                    return Ok((ino, twin.nlink));
                }
                _ => {}
            }
        }
        let ino = self.next_ino;
        self.next_ino = ino.next();
        self.renumbered.extend(wanted.map(|wanted| (wanted, ino)));
        Ok((ino, 0))
    }

    pub fn resolve(&mut self, path: &RawPath) -> Result<Option<Ino>> {
        let mut at = Some(Ino::TOP);
        for name in path.components() {
            at = at.map(|dir| self.child(&Link::new(dir, name))).transpose()?.flatten();
        }
        Ok(at)
    }

    fn child(&mut self, link: &Link) -> Result<Option<Ino>> {
        Ok(match self.entries.entry(link.clone()) {
            Entry::Occupied(known) => known.get()[1],
            Entry::Vacant(slot) => slot.insert([self.tree.child(link.dir, &link.name)?; 2])[1],
        })
    }

    /// Only before anything is placed.
    fn children(&mut self, dir: Ino) -> Result<Vec<(Link, Ino)>> {
        let listed =
            self.tree.list(dir)?.into_iter().map(|(name, ino, _)| (Link { dir, name }, ino));
        let is_there = |link: &Link| self.entries.get(link).is_none_or(|entry| entry[1].is_some());
        Ok(listed.filter(|(link, _)| is_there(link)).collect())
    }

    /// The inode, if it has a name.
    fn find(&self, ino: Ino) -> Result<Option<Inode>> {
        match self.inodes.get(&ino) {
            Some(planned) => Ok(Some(planned.clone()).filter(|inode| inode.nlink > 0)),
            None => self.tree.find(ino),
        }
    }

    fn inode(&mut self, ino: Ino) -> Result<&mut Inode> {
        Ok(match self.inodes.entry(ino) {
            Entry::Occupied(planned) => planned.into_mut(),
            Entry::Vacant(slot) => slot.insert(self.tree.inode(ino)?),
        })
    }
}
