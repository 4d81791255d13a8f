//! The form in which a workspace leaves a store, for a bundle and a remote alike: a manifest, and
//! blobs that are named by their SHA-256. `docs/remote.md` describes it.

mod blob;
mod rows;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::blob::{Blob, MAX_BLOB, Pieces, items};
pub use self::rows::{Node, Row, Trees};
use crate::audit::{Head, Identity};
use crate::config::check_name;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::reference::check_label;
use crate::store::catalog::Snapshot;
use crate::store::{Digest, IMPORT_SEQ, Ino, Seq};

pub const FORMAT: u32 = 1;
pub const MAX_MANIFEST: usize = 8 << 20;
/// An event's id has 48 bits for its seq, and inode numbers need room to go on.
const MAX_NUMBER: u64 = 1 << 47;

/// A workspace as it was after one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub identity: Identity,
    /// The id of the workspace that it descends from. On a remote, a family shares its blobs.
    pub family: String,
    pub created_micros: i64,
    pub head: Head,
    pub events: Vec<Stretch>,
    /// The heads of other lines of this workspace that were merged into this one.
    pub merged: Vec<Head>,
    /// None for the record alone.
    pub files: Option<Files>,
}

/// A blob of the events that follow the stretch before it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub blob: Digest,
    pub last: Head,
    /// It ended for its size, and not because the chain did.
    pub is_full: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// The JSON of the part of the configuration that travels.
    pub config: String,
    /// The names of the settings that do not.
    pub left_out: Vec<String>,
    pub is_archived: bool,
    pub next_ino: Ino,
    pub snapshots: Vec<Snapshot>,
    pub layers: Vec<Layer>,
    pub facts: Vec<Digest>,
    /// The paths that are left out of every state, with all beneath them.
    pub withheld: Vec<RawPath>,
    pub has_secrets: bool,
}

/// A blob of [`Row`]s.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layer {
    pub blob: Digest,
    /// The state that its push went on from. Zero is the empty tree.
    pub after: Seq,
}

/// How soon a receiver needs some blobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// It will ask for them, and wants none yet.
    Soon,
    Now,
    /// It will ask for no others.
    Last,
}

/// Where a receiver gets blobs. They may come in any order, and any may be missing or wrong.
pub trait Supply {
    fn fetch(&mut self, digests: &[Digest], need: Need, take: Take) -> Result<()>;
}

pub type Take<'a> = &'a mut dyn FnMut(Blob) -> Result<()>;

/// Says what is wrong with something that has arrived.
pub fn unsound(what: impl std::fmt::Display) -> Error {
    Error::new(Reason::BadTransfer, format!("it is damaged or incomplete: {what}"))
        .hint("nothing has changed, so try again with a good copy")
}

pub fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(unsound(otherwise)) }
}

pub fn check_format(found: u32) -> Result<()> {
    if found == FORMAT {
        return Ok(());
    }
    let cause = format!("it has transfer format {found}, and this wardfs knows only {FORMAT}");
    Err(Error::new(Reason::StoreFormat, cause).hint("install a newer wardfs"))
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(postcard::to_vec(value).map_err(std::io::Error::other)?)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| unsound("a list in it cannot be read"))
}

pub fn is_time(micros: i64) -> bool {
    micros >= 0 && jiff::Timestamp::from_microsecond(micros).is_ok()
}

impl Manifest {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let bytes = encode(&(FORMAT, self))?;
        if bytes.len() > MAX_MANIFEST {
            let cause = format!("the manifest is over the limit of {} MiB", MAX_MANIFEST >> 20);
            let hint = "hide whole directories, or set a key so that nothing is withheld";
            return Err(Error::new(Reason::BadUsage, cause).hint(hint));
        }
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        require(bytes.len() <= MAX_MANIFEST, "its manifest is too large")?;
        check_format(decode(bytes)?)?;
        let (_, manifest): (u32, Self) = decode(bytes)?;
        manifest.check().map(|()| manifest)
    }

    /// Its form in a call.
    pub fn to_hex(&self) -> Result<String> {
        self.to_bytes().map(hex::encode)
    }

    pub fn from_hex(text: &str) -> Result<Self> {
        Self::from_bytes(&hex::decode(text).map_err(unsound)?)
    }

    /// Checks what can be without any blob.
    fn check(&self) -> Result<()> {
        let is_id =
            |id: &str| id.len() == 16 && id.bytes().all(|c| b"0123456789abcdef".contains(&c));
        require(is_id(&self.identity.id) && is_id(&self.family), "an id is malformed")?;
        require(check_name("workspace", &self.identity.name).is_ok(), "its name is malformed")?;
        require(is_time(self.created_micros), "its time is malformed")?;
        let seqs = IMPORT_SEQ..=self.head.seq;
        require(
            (IMPORT_SEQ..MAX_NUMBER).contains(&self.head.seq)
                && self.events.last().is_some_and(|stretch| stretch.last == self.head)
                && self.events.is_sorted_by(|a, b| a.last.seq < b.last.seq),
            "its events are out of order",
        )?;
        let Some(files) = &self.files else { return Ok(()) };
        require(files.next_ino.0 < MAX_NUMBER, "it has too many inodes")?;
        let is_sound = |snapshot: &Snapshot| {
            seqs.contains(&snapshot.seq)
                && is_time(snapshot.micros)
                && snapshot.label.as_deref().is_none_or(|label| check_label(label).is_ok())
        };
        require(
            files.snapshots.iter().all(is_sound)
                && files.snapshots.is_sorted_by(|a, b| a.seq < b.seq),
            "a snapshot is malformed",
        )?;
        files.withheld.iter().try_for_each(rows::check_path)
    }
}
