//! What a case is made of. Paths are relative to the top, which is the empty path.

use serde::{Deserialize, Serialize};

use super::rules::Rules;

/// One of the few places in which a case keeps an open file.
pub type Slot = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Case {
    pub view: Rules,
    /// Made in the root before it is imported.
    pub root: Vec<Step>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Make(String, Kind),
    /// Creates a file that must not exist, and opens it.
    Create(Slot, String),
    /// `O_TMPFILE` in a directory.
    Unnamed(Slot, String),
    Open(Slot, String, Access),
    Close(Slot),
    Sync(Slot),
    Write(Slot, u64, Data),
    /// With an offset and a length.
    Read(Slot, u64, u64),
    Allocate(Slot, u64, u64, Allocate),
    Change(Target, Change),
    Look(Target),
    Link(Target, String),
    Unlink(String),
    Rmdir(String),
    Rename(String, String, Rename),

    Snapshot,
    /// Remembers the last event, for a rollback to `@SEQ`.
    Mark,
    /// To the state that was remembered `back` states ago. No paths means the whole tree.
    Rollback {
        back: usize,
        paths: Vec<String>,
        touch: bool,
    },
    Checkpoint,
    Gc,
    Restart,
    Crash,
    Compare,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Target {
    Path(String),
    Handle(Slot),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Dir,
    Fifo,
    /// Its target never exists.
    Symlink(String),
}

impl Kind {
    /// Only the owner has permissions, so that no umask matters.
    pub fn first_mode(&self) -> u32 {
        match self {
            Self::File => libc::S_IFREG | 0o600,
            Self::Dir => libc::S_IFDIR | 0o700,
            Self::Fifo => libc::S_IFIFO | 0o600,
            Self::Symlink(_) => libc::S_IFLNK | 0o777,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Read,
    ReadWrite,
    Truncate,
    Append,
}

impl Access {
    pub fn flags(self) -> i32 {
        match self {
            Self::Read => libc::O_RDONLY,
            Self::ReadWrite => libc::O_RDWR,
            Self::Truncate => libc::O_RDWR | libc::O_TRUNC,
            Self::Append => libc::O_RDWR | libc::O_APPEND,
        }
    }
}

/// A seed and a length. Seed 0 gives zeros, and seed 1 gives text that compresses.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Data(pub u64, pub usize);

impl Data {
    pub fn bytes(self) -> Vec<u8> {
        match self {
            Self(0, length) => vec![0; length],
            Self(1, length) => b"text\n".repeat(length.div_ceil(5))[..length].to_vec(),
            Self(seed, length) => crate::harness::noise(seed, length),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Allocate {
    Reserve { extends: bool },
    Zero { extends: bool },
    Punch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Size(u64),
    Mode(u32),
    Owner(u32, u32),
    /// The atime and the mtime, in nanoseconds.
    Times(i64, i64),
    SetXattr(String, Data, Xattr),
    RemoveXattr(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Xattr {
    Set,
    Create,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rename {
    Replace,
    NoReplace,
    Exchange,
}

pub fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.into() } else { format!("{dir}/{name}") }
}

/// A path's directory and its name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The paths that lead to `path`, and then itself. The top is left out.
pub fn prefixes(path: &str) -> impl Iterator<Item = &str> {
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    ends.filter(|&end| end > 0).map(|end| &path[..end])
}

pub fn is_within(path: &str, dir: &str) -> bool {
    dir.is_empty() || path.strip_prefix(dir).is_some_and(|r| r.is_empty() || r.starts_with('/'))
}
