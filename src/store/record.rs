//! What the journal holds: each record is one acknowledged step of one workspace.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::catalog::{Phase, Snapshot};
use super::content::{CHUNK, Content, Digest, FANOUT, depth};
use super::facts::FactChange;
use super::inode::{Ino, Inode, Link, Seq, Time, TreeId};
use crate::audit::{Event, Origin};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub tree: TreeId,
    /// Applied first.
    pub edit: Option<Edit>,
    pub transaction: Option<Transaction>,
}

/// A change to a file's bytes. It becomes a version when a transaction seals the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub ino: Ino,
    /// Replaced by the record's data, or by zeros if it has none.
    pub range: Range<u64>,
    pub size: u64,
    pub allocated: u64,
    pub time: Time,
    /// Stored content that becomes the whole file.
    pub copy_of: Option<Content>,
}

impl Edit {
    /// What its chunks may take, beyond the `written` bytes in the journal or a pack: a chunk that
    /// it changes in part is stored again, and so are the branches above.
    pub(super) fn bytes_to_seal(&self, written: u64) -> u64 {
        let (chunk, Range { start, end }) = (CHUNK as u64, self.range.clone());
        let unchanged = match start < end {
            true => start % chunk + self.size.min(end.next_multiple_of(chunk)).saturating_sub(end),
            false => self.size.min(chunk),
        };
        let branch = self.size.div_ceil(chunk).min(FANOUT as u64) * size_of::<Digest>() as u64;
        written.min(2 * chunk) + unchanged + branch * u64::from(depth(self.size))
    }
}

/// An event with all that it changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transaction {
    pub event: Event,
    pub effects: Effects,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effects {
    pub inodes: Vec<InodeVersion>,
    pub entries: Vec<(Link, Option<Ino>)>,
    /// The changes to the base tree.
    pub base: Option<Box<TreeChanges>>,
    /// New, or replacing the one of its seq.
    pub snapshot: Option<Snapshot>,
    /// The snapshots that go.
    pub expired: Vec<Seq>,
    pub phase: Option<Phase>,
    pub facts: Vec<FactChange>,
    /// The JSON that replaces the workspace's stored configuration.
    pub config: Option<Box<str>>,
    /// The file whose content the event names, where that is still to be hashed.
    pub names_content_of: Option<Ino>,
    /// The rest of a caller's batch: events of the same time that change nothing.
    pub following: Vec<(Arc<Origin>, Event)>,
}

impl Effects {
    /// How many rows of the usual size they take in the database.
    pub(super) fn rows(&self) -> u64 {
        let facts =
            self.facts.iter().map(|fact| 1 + fact.json.as_deref().map_or(0, str::len) / 256);
        let base = self.base.as_ref().map_or(0, |base| base.inodes.len() + base.entries.len());
        let config = self.config.as_deref().map_or(0, str::len) / 256;
        (config
            + self.inodes.len()
            + self.entries.len()
            + self.following.len()
            + base
            + facts.sum::<usize>()) as u64
    }
}

/// Versions whose contents are stored already.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TreeChanges {
    pub inodes: Vec<(Ino, Inode)>,
    pub entries: Vec<(Link, Option<Ino>)>,
}

impl TreeChanges {
    /// The first number above those of its inodes.
    pub fn next_ino(&self) -> Ino {
        Ino(self.inodes.iter().map(|(ino, _)| ino.0 + 1).max().unwrap_or(0))
    }
}

impl From<TreeChanges> for Effects {
    fn from(TreeChanges { inodes, entries }: TreeChanges) -> Self {
        let version = |(ino, inode)| InodeVersion { ino, inode, content: ContentIs::Given };
        Self { inodes: inodes.into_iter().map(version).collect(), entries, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InodeVersion {
    pub ino: Ino,
    pub inode: Inode,
    pub content: ContentIs,
}

/// Hashing happens after the reply, so a version may only say where its content comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContentIs {
    Given,
    AsInLastVersion,
    AsEdited,
}
