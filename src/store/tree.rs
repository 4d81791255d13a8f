//! Reading a tree, whether live or as it was after some event.

use smallvec::SmallVec;

use super::inode::{Ino, Inode, Link, Name, Seq, TreeId};
use super::versions::{Versions, missing};
use crate::error::Result;
use crate::path::RawPath;

/// How many directories may nest.
pub const MAX_DEPTH: usize = 1024;

pub type Links = SmallVec<Link, 1>;

pub trait Tree {
    fn inode(&mut self, ino: Ino) -> Result<Inode>;
    fn child(&mut self, dir: Ino, name: &[u8]) -> Result<Option<Ino>>;
    fn links(&mut self, ino: Ino) -> Result<Links>;

    fn first_link(&mut self, ino: Ino) -> Result<Option<Link>> {
        Ok(self.links(ino)?.into_iter().next())
    }

    /// Where a file that is still in use was before it lost its last name.
    fn last_path(&self, _ino: Ino) -> Option<RawPath> {
        None
    }

    /// By its first name.
    fn path(&mut self, ino: Ino) -> Result<RawPath> {
        if let Some(path) = self.last_path(ino) {
            return Ok(path);
        }
        let mut names = SmallVec::<Name, 16>::new();
        let mut at = ino;
        while at != Ino::TOP {
            // The bound only stops a cycle in a damaged store.
            let link = self.first_link(at)?.filter(|_| names.len() <= 2 * MAX_DEPTH);
            let link = link.ok_or_else(|| missing(at))?;
            at = link.dir;
            names.push(link.name);
        }
        let mut path = RawPath(Vec::with_capacity(names.iter().map(|name| name.len() + 1).sum()));
        names.iter().rev().for_each(|name| path.push(name));
        Ok(path)
    }

    /// Follows no symlink.
    fn resolve(&mut self, path: &RawPath) -> Result<Option<Ino>> {
        let mut at = Ino::TOP;
        for name in path.components() {
            let Some(child) = self.child(at, name)? else { return Ok(None) };
            at = child;
        }
        Ok(Some(at))
    }
}

/// A tree as it was after one event.
#[derive(Clone, Copy)]
pub struct Frozen<'a> {
    pub versions: &'a Versions,
    pub tree: TreeId,
    pub seq: Seq,
}

impl Frozen<'_> {
    pub fn list(&self, dir: Ino) -> Result<Vec<(Name, Ino, Inode)>> {
        self.versions.list(self.tree, dir, self.seq)
    }

    /// The inode, if it had a name then.
    pub fn find(&self, ino: Ino) -> Result<Option<Inode>> {
        Ok(self.versions.inode(self.tree, ino, self.seq)?.filter(|inode| inode.nlink > 0))
    }

    /// Visits everything, parents first and in order of name.
    pub fn walk(
        &mut self,
        mut visit: impl FnMut(&RawPath, Ino, &Inode) -> Result<()>,
    ) -> Result<()> {
        let mut pending = vec![(RawPath::default(), Ino::TOP, self.inode(Ino::TOP)?)];
        while let Some((path, ino, inode)) = pending.pop() {
            visit(&path, ino, &inode)?;
            if inode.is_dir() {
                let entries = self.list(ino)?.into_iter().rev();
                pending.extend(entries.map(|(name, ino, inode)| (path.join(&name), ino, inode)));
            }
        }
        Ok(())
    }
}

impl Tree for Frozen<'_> {
    fn inode(&mut self, ino: Ino) -> Result<Inode> {
        self.versions.inode(self.tree, ino, self.seq)?.ok_or_else(|| missing(ino))
    }

    fn child(&mut self, dir: Ino, name: &[u8]) -> Result<Option<Ino>> {
        self.versions.child(self.tree, &Link::new(dir, name), self.seq)
    }

    fn links(&mut self, ino: Ino) -> Result<Links> {
        let mut links = Links::new();
        for link in self.versions.past_links(self.tree, ino)? {
            if self.versions.child(self.tree, &link, self.seq)? == Some(ino) {
                links.push(link);
            }
        }
        Ok(links)
    }
}
