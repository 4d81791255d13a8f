//! The trees that a check reads.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::PathBuf;

use crate::config::contract::FileKind;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::Content;

#[derive(Clone, Debug)]
pub struct Entry {
    /// As in `st_mode`, with the file type.
    pub mode: u32,
    pub size: u64,
    /// Of a symlink.
    pub target: RawPath,
}

impl Entry {
    pub fn kind(&self) -> FileKind {
        match self.mode & libc::S_IFMT {
            libc::S_IFREG => FileKind::File,
            libc::S_IFDIR => FileKind::Directory,
            libc::S_IFLNK => FileKind::Symlink,
            libc::S_IFSOCK => FileKind::Socket,
            libc::S_IFIFO => FileKind::Fifo,
            _ => FileKind::Device,
        }
    }
}

/// Is given a file's path and size.
pub type Visit<'a> = &'a mut dyn FnMut(RawPath, u64) -> ControlFlow<()>;

/// No path given to it leads through a symlink, and it follows none.
pub trait Files {
    fn entry(&mut self, path: &RawPath) -> Result<Option<Entry>>;

    /// Visits the non-empty regular files beneath a directory.
    fn walk(&mut self, dir: &RawPath, visit: Visit) -> Result<()>;

    fn open(&mut self, file: &RawPath) -> Result<Box<dyn Read + '_>>;

    /// How many files [`walk`](Self::walk) would visit. It may stop at `enough`.
    fn count(&mut self, dir: &RawPath, enough: u64) -> Result<u64> {
        let mut count = 0;
        self.walk(dir, &mut |_, _| {
            count += 1;
            if count < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(count)
    }

    /// What names a stored file's bytes.
    fn content(&mut self, _file: &RawPath) -> Option<Content> {
        None
    }

    /// Where a library could open the file itself.
    fn on_host(&self, _file: &RawPath) -> Option<PathBuf> {
        None
    }
}
