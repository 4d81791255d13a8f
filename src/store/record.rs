//! What the journal holds: each record is one acknowledged step of one workspace.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::catalog::Snapshot;
use super::inode::{Ino, Inode, Link, Time, TreeId};
use crate::audit::Event;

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
    /// New, or replacing the one of its seq.
    pub snapshot: Option<Snapshot>,
    /// The file whose content the event names, where that is still to be hashed.
    pub names_content_of: Option<Ino>,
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
