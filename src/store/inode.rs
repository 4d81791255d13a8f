//! What is known of a file, and the ids that name files and trees.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::content::{Content, Digest};
use crate::path::RawPath;

/// An event's place in its workspace's chain, which also dates every version.
pub type Seq = u64;
pub type Name = Arc<[u8]>;

/// Later than any event.
pub const NOW: Seq = i64::MAX as Seq;
/// The first event of every chain, whose versions are the imported tree.
pub const IMPORT_SEQ: Seq = 1;

/// A workspace's key in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TreeId(pub u32);

impl TreeId {
    const BASE: u32 = 1 << 31;

    /// The workspace's second tree: for each path, what it and its root last agreed on.
    pub fn base(self) -> Self {
        Self(self.0 | Self::BASE)
    }

    pub fn is_base(self) -> bool {
        self == self.base()
    }

    /// The workspace's own tree.
    pub fn workspace(self) -> Self {
        Self(self.0 & !Self::BASE)
    }
}

/// An inode number. A workspace never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ino(pub u64);

impl Ino {
    pub const TOP: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// One of an inode's names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Link {
    pub dir: Ino,
    pub name: Name,
}

impl Link {
    pub fn new(dir: Ino, name: &[u8]) -> Self {
        Self { dir, name: name.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    seconds: i64,
    nanos: u32,
}

impl Time {
    /// Clamps to the years that RFC 3339 can spell, which hold all that ext4 can store.
    pub fn new(seconds: i64, nanos: i64) -> Self {
        Self {
            seconds: seconds.clamp(-62_167_219_200, Timestamp::MAX.as_second()),
            nanos: nanos.clamp(0, 999_999_999) as u32,
        }
    }

    pub fn is_in_range(self) -> bool {
        self == Self::new(self.seconds, self.nanos.into())
    }

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn later_by(self, nanos: u64) -> Self {
        (SystemTime::from(self) + Duration::from_nanos(nanos)).into()
    }

    pub fn micros(self) -> i64 {
        self.seconds * 1_000_000 + i64::from(self.nanos / 1000)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::new(self.seconds, self.nanos as i32).unwrap_or_default()
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        const NANOS: i128 = 1_000_000_000;
        let nanos = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        Self::new(nanos.div_euclid(NANOS) as i64, nanos.rem_euclid(NANOS) as i64)
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        let seconds = Duration::from_secs(time.seconds.unsigned_abs());
        let whole = if time.seconds < 0 { UNIX_EPOCH - seconds } else { UNIX_EPOCH + seconds };
        whole + Duration::from_nanos(time.nanos.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inode {
    /// As in `st_mode`, with the file type.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// Zero once the last name is gone.
    pub nlink: u32,
    pub rdev: u32,
    pub atime: Time,
    pub mtime: Time,
    pub ctime: Time,
    pub content: Content,
    /// An estimate of the bytes that are not holes, for `st_blocks`.
    pub allocated: u64,
    pub extra: Option<Arc<Extra>>,
}

/// What few inodes have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub target: RawPath,
    pub xattrs: BTreeMap<RawPath, Vec<u8>>,
}

impl Inode {
    /// An empty inode with one name.
    pub fn new(mode: u32, uid: u32, gid: u32, now: Time) -> Self {
        let nlink = if mode & libc::S_IFMT == libc::S_IFDIR { 2 } else { 1 };
        Self { mode, uid, gid, nlink, atime: now, mtime: now, ctime: now, ..Self::default() }
    }

    pub fn file_type(&self) -> u32 {
        self.mode & libc::S_IFMT
    }

    pub fn is_dir(&self) -> bool {
        self.file_type() == libc::S_IFDIR
    }

    pub fn is_file(&self) -> bool {
        self.file_type() == libc::S_IFREG
    }

    pub fn is_symlink(&self) -> bool {
        self.file_type() == libc::S_IFLNK
    }

    pub fn noun(&self) -> &'static str {
        match self.file_type() {
            libc::S_IFREG => "file",
            libc::S_IFDIR => "directory",
            libc::S_IFLNK => "symlink",
            _ => "special file",
        }
    }

    /// A new directory with this inode's owner.
    pub fn directory_for(&self) -> Self {
        Self::new(libc::S_IFDIR | 0o755, self.uid, self.gid, Time::now())
    }

    pub fn has_other_names(&self) -> bool {
        self.nlink > 1 && !self.is_dir()
    }

    pub fn size(&self) -> u64 {
        match self.file_type() {
            libc::S_IFLNK => self.target().len() as u64,
            libc::S_IFDIR => 4096,
            _ => self.content.size,
        }
    }

    pub fn target(&self) -> &[u8] {
        self.extra.as_ref().map_or(&[], |extra| &extra.target)
    }

    pub fn xattrs(&self) -> &BTreeMap<RawPath, Vec<u8>> {
        static NONE: BTreeMap<RawPath, Vec<u8>> = BTreeMap::new();
        self.extra.as_ref().map_or(&NONE, |extra| &extra.xattrs)
    }

    pub fn edit_extra(&mut self, edit: impl FnOnce(&mut Extra)) {
        let mut extra = self.extra.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        edit(&mut extra);
        self.extra = (extra != Extra::default()).then(|| Arc::new(extra));
    }

    /// Whether reading the two gives the same.
    pub fn same_data(&self, other: &Self) -> bool {
        fn data(inode: &Inode) -> (u32, u64, Digest, &[u8], u32) {
            (inode.file_type(), inode.content.size, inode.content.root, inode.target(), inode.rdev)
        }
        data(self) == data(other)
    }

    /// Whether the two have the same mode, owner and extended attributes.
    pub fn same_access(&self, other: &Self) -> bool {
        (self.mode, self.uid, self.gid, self.xattrs())
            == (other.mode, other.uid, other.gid, other.xattrs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_before_1970_keep_their_nanoseconds() {
        let time = Time::new(-2, 250);
        assert_eq!(Time::from(SystemTime::from(time)), time);
        assert_eq!(time.timestamp().to_string(), "1969-12-31T23:59:58.00000025Z");
    }

    #[test]
    fn extreme_times_are_clamped_to_what_can_be_printed() {
        assert!(Time::new(i64::MIN, 0).timestamp().to_string().starts_with("0000-01-01"));
        assert!(Time::new(i64::MAX, 5).timestamp().to_string().starts_with("9999-12-30"));
    }
}
