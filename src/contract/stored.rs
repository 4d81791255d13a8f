//! A state of a workspace, or one that a merge would leave.

use std::io::{self, Read};

use super::files::{Entry, Files, Visit};
use crate::error::Result;
use crate::merge::Source;
use crate::path::RawPath;
use crate::store::{Chunks, Content, Inode};

pub struct StoredFiles<'a> {
    pub source: &'a mut dyn Source,
    pub chunks: &'a Chunks,
    /// Counts a directory's files, from what is known of an earlier state.
    pub count: &'a mut dyn FnMut(&RawPath) -> Result<u64>,
}

/// Whether it is an entry of an index or a cache.
pub fn counts(inode: &Inode) -> bool {
    inode.is_file() && inode.size() > 0
}

impl Files for StoredFiles<'_> {
    fn entry(&mut self, path: &RawPath) -> Result<Option<Entry>> {
        let entry =
            |i: Inode| Entry { mode: i.mode, size: i.size(), target: RawPath(i.target().into()) };
        Ok(self.source.get(path)?.map(entry))
    }

    fn walk(&mut self, dir: &RawPath, visit: Visit) -> Result<()> {
        let mut pending = vec![dir.clone()];
        while let Some(dir) = pending.pop() {
            for path in self.source.names(&dir)?.iter().map(|name| dir.join(name)) {
                let Some(inode) = self.source.get(&path)? else { continue };
                if inode.is_dir() {
                    pending.push(path);
                } else if counts(&inode) && visit(path, inode.size()).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, file: &RawPath) -> Result<Box<dyn Read + '_>> {
        let content = self.source.get(file)?.unwrap_or_default().content;
        Ok(Box::new(Reader { content, chunks: self.chunks, offset: 0 }))
    }

    fn content(&mut self, file: &RawPath) -> Option<Content> {
        Some(self.source.get(file).ok()??.content)
    }

    fn count(&mut self, dir: &RawPath, _enough: u64) -> Result<u64> {
        (self.count)(dir)
    }
}

struct Reader<'a> {
    content: Content,
    chunks: &'a Chunks,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.content.size - self.offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..length];
        buffer.fill(0);
        self.content.fill(self.chunks, self.offset, buffer).map_err(io::Error::other)?;
        self.offset += length as u64;
        Ok(length)
    }
}
