//! The trees that a merge reads, by path.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, Ino, Inode, Name, Tree};

pub trait Source {
    /// What stands at a path, following no symlink. A file's content is in the store's chunks.
    fn get(&mut self, path: &RawPath) -> Result<Option<Inode>>;

    /// The names in a directory, in order; none if the path is no directory. It reads no content.
    fn names(&mut self, dir: &RawPath) -> Result<Vec<Name>>;

    /// A number that the hard links to one file share.
    fn identity(&mut self, _path: &RawPath) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// A state of a workspace. Neighbouring paths are cheap, since it remembers the last one's way.
pub struct Stored<'a> {
    tree: Frozen<'a>,
    way: Vec<(Name, Ino)>,
}

impl<'a> Stored<'a> {
    pub fn new(tree: Frozen<'a>) -> Self {
        Self { tree, way: Vec::new() }
    }

    pub fn resolve(&mut self, path: &RawPath) -> Result<Option<Ino>> {
        let mut at = Ino::TOP;
        for (depth, name) in path.components().enumerate() {
            match self.way.get(depth) {
                Some((known, ino)) if **known == *name => at = *ino,
                _ => {
                    let Some(child) = self.tree.child(at, name)? else { return Ok(None) };
                    self.way.truncate(depth);
                    self.way.push((name.into(), child));
                    at = child;
                }
            }
        }
        Ok(Some(at))
    }
}

impl Source for Stored<'_> {
    fn get(&mut self, path: &RawPath) -> Result<Option<Inode>> {
        self.resolve(path)?.map(|ino| self.tree.inode(ino)).transpose()
    }

    fn names(&mut self, dir: &RawPath) -> Result<Vec<Name>> {
        let Some(dir) = self.resolve(dir)? else { return Ok(Vec::new()) };
        Ok(self.tree.list(dir)?.into_iter().map(|(name, ..)| name).collect())
    }

    fn identity(&mut self, path: &RawPath) -> Result<Option<u64>> {
        Ok(self.resolve(path)?.map(|ino| ino.0))
    }
}

/// Another tree, with some of its paths replaced.
pub struct Overlay<S> {
    under: S,
    /// By directory, then name.
    over: BTreeMap<RawPath, BTreeMap<Name, Option<Inode>>>,
    /// For the paths that are known to be hard links, their [`identity`](Source::identity).
    pub links: BTreeMap<RawPath, u64>,
}

impl<S: Source> Overlay<S> {
    pub fn new(under: S) -> Self {
        Self { under, over: BTreeMap::new(), links: BTreeMap::new() }
    }

    /// Replaces one path. What is beneath it must be replaced too, if it is to go.
    pub fn set(&mut self, path: &RawPath, inode: Option<Inode>) {
        if let Some((dir, name)) = path.split_last() {
            self.over.entry(dir).or_default().insert(name.into(), inode);
        }
    }

    /// Puts directories on the way to every replaced path that holds something.
    pub fn make_ways(&mut self) -> Result<()> {
        let holders = self.over.iter().filter_map(|(dir, names)| {
            Some((dir.clone(), names.values().flatten().next()?.directory_for()))
        });
        for (mut dir, model) in Vec::from_iter(holders) {
            while !self.get(&dir)?.is_some_and(|found| found.is_dir()) {
                self.set(&dir, Some(model.clone()));
                dir = dir.split_last().unwrap_or_default().0;
            }
        }
        Ok(())
    }
}

impl<S: Source> Source for Overlay<S> {
    fn get(&mut self, path: &RawPath) -> Result<Option<Inode>> {
        match path.split_last().and_then(|(dir, name)| self.over.get(&dir)?.get(name)) {
            Some(inode) => Ok(inode.clone()),
            None => self.under.get(path),
        }
    }

    fn names(&mut self, dir: &RawPath) -> Result<Vec<Name>> {
        let mut names = BTreeSet::from_iter(self.under.names(dir)?);
        for (name, inode) in self.over.get(dir).into_iter().flatten() {
            if inode.is_some() {
                names.insert(name.clone())
            } else {
                names.remove(name)
            };
        }
        Ok(Vec::from_iter(names))
    }

    fn identity(&mut self, path: &RawPath) -> Result<Option<u64>> {
        Ok(self.links.get(path).copied())
    }
}
