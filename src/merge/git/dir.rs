//! Reading one side's copy of a directory.

use std::collections::BTreeMap;

use crate::error::{Error, Reason, Result};
use crate::merge::Source;
use crate::path::RawPath;
use crate::store::{Chunks, Inode};

/// Several times the index of a million files, the largest file that is read whole.
const MAX_READ: u64 = 512 << 20;

/// Its paths start at `top`.
pub struct Dir<'a> {
    pub source: &'a mut dyn Source,
    pub chunks: &'a Chunks,
    pub top: &'a RawPath,
}

impl Dir<'_> {
    pub fn path(&self, name: &[u8]) -> RawPath {
        if name.is_empty() { self.top.clone() } else { self.top.join(name) }
    }

    pub fn get(&mut self, name: &[u8]) -> Result<Option<Inode>> {
        let path = self.path(name);
        self.source.get(&path)
    }

    pub fn file(&mut self, name: &[u8]) -> Result<Option<Inode>> {
        Ok(self.get(name)?.filter(Inode::is_file))
    }

    pub fn is_dir(&mut self, name: &[u8]) -> Result<bool> {
        Ok(self.get(name)?.is_some_and(|inode| inode.is_dir()))
    }

    /// A regular file's bytes.
    pub fn read(&mut self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file(name)? else { return Ok(None) };
        if file.size() > MAX_READ {
            let cause = format!("{} is over {} MiB", self.path(name), MAX_READ >> 20);
            return Err(Error::new(Reason::BadRepository, cause).hint("remove it"));
        }
        file.content.read_all(self.chunks).map(Some)
    }

    pub fn children(&mut self, name: &[u8]) -> Result<Vec<RawPath>> {
        let (path, dir) = (self.path(name), RawPath(name.to_vec()));
        Ok(self.source.names(&path)?.iter().map(|child| dir.join(child)).collect())
    }

    /// All at and beneath `name`. In this order a directory comes before its contents.
    pub fn walk(&mut self, name: &[u8]) -> Result<BTreeMap<RawPath, Inode>> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![RawPath(name.to_vec())]);
        while let Some(name) = pending.pop() {
            let Some(inode) = self.get(&name)? else { continue };
            if inode.is_dir() {
                pending.extend(self.children(&name)?);
            }
            found.insert(name, inode);
        }
        Ok(found)
    }

    pub fn is_repository(&mut self) -> Result<bool> {
        Ok(self.file(b"HEAD")?.is_some())
    }
}

pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}
