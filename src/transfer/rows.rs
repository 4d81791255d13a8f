//! A workspace's states, each as the paths that differ from the one before.

use libc::{S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFMT, S_IFREG, S_IFSOCK};
use serde::{Deserialize, Serialize};

use super::require;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Content, Ino, Inode, MAX_DEPTH, MAX_FILE_SIZE, Seq};

const MAX_NAME: usize = 255;
const MAX_TARGET: usize = 4095;
const MAX_XATTR_VALUE: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Row {
    /// None removes the path.
    Set { trees: Trees, path: RawPath, node: Option<Node> },
    /// The rows so far give the state after this event.
    State(Seq),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trees {
    Own,
    Base,
    Both,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub ino: Ino,
    pub inode: Inode,
}

pub(super) fn check_path(path: &RawPath) -> Result<()> {
    let mut names = path.split(|&byte| byte == b'/');
    let is_shallow = names.clone().count() <= MAX_DEPTH + 1;
    let is_name = |name: &[u8]| {
        !matches!(name, b"" | b"." | b"..") && name.len() <= MAX_NAME && !name.contains(&0)
    };
    require(path.is_empty() || (is_shallow && names.all(is_name)), "a path in it is not allowed")
}

impl Row {
    /// Checks that a mount could have made it. Link counts are not checked, but counted anew.
    pub fn check(&self, next_ino: Ino) -> Result<()> {
        let Self::Set { path, node, .. } = self else { return Ok(()) };
        check_path(path)?;
        let is_top = node.as_ref().is_some_and(|node| node.ino == Ino::TOP && node.inode.is_dir());
        require(path.is_empty() == is_top, "its top is not a directory of its own")?;
        let Some(Node { ino, inode }) = node else { return Ok(()) };
        require(is_top || (Ino::TOP < *ino && *ino < next_ino), "an inode number is out of range")?;
        require(is_possible(inode), "a file's attributes are impossible")
    }
}

fn is_possible(inode: &Inode) -> bool {
    const TYPES: [u32; 7] = [S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK];
    let is_xattr = |(name, value): (&RawPath, &Vec<u8>)| {
        name.strip_prefix(b"user.").is_some_and(|rest| !rest.is_empty() && !rest.contains(&0))
            && name.len() <= MAX_NAME
            && value.len() <= MAX_XATTR_VALUE
    };
    let target = inode.target();
    TYPES.contains(&inode.file_type())
        && inode.mode & !(S_IFMT | 0o7777) == 0
        && [inode.atime, inode.mtime, inode.ctime].iter().all(|time| time.is_in_range())
        && inode.content.size.max(inode.allocated / 2) <= MAX_FILE_SIZE
        && (inode.is_file() || inode.content == Content::default())
        && inode.is_symlink() != target.is_empty()
        && target.len() <= MAX_TARGET
        && !target.contains(&0)
        && inode.xattrs().iter().all(is_xattr)
}
