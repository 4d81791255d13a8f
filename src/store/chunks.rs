//! Chunks: runs of bytes named by their SHA-256 and stored once for the whole store.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::content::{CHUNK, Digest};
use super::database::Database;
use super::files::Unsynced;
use super::growing::Growing;
use super::packs::{PackWriter, Packs};
use crate::error::{Error, Reason, Result};

/// Where a chunk's bytes are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    pub pack: u32,
    pub offset: u64,
    pub length: u32,
    /// Of the stored bytes: checking it on each read costs far less than the hash would.
    crc: u32,
    encoding: u8,
}

const RAW: u8 = 0;
const LZ4: u8 = 1;

impl Location {
    pub const COLUMNS: &str = "pack, offset, length, crc, encoding";

    pub fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let (pack, offset, length) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Self { pack, offset, length, crc: row.get(3)?, encoding: row.get(4)? })
    }

    fn of(stored: &[u8], encoding: u8, pack: u32, offset: u64) -> Self {
        Self { pack, offset, length: stored.len() as u32, crc: crc32fast::hash(stored), encoding }
    }
}

pub struct Chunks {
    database: Arc<Database>,
    pub(super) packs: Packs,
    pub(super) unsynced: Unsynced,
    writer: Mutex<PackWriter>,
    growing: Mutex<Growing>,
    recent: Mutex<Recent>,
}

#[derive(Default)]
struct Recent {
    /// What the database does not have yet.
    unsaved: HashMap<Digest, Location>,
    /// While garbage is collected: the chunks that were stored, or found to be there, meanwhile.
    wanted: Option<HashSet<Digest>>,
}

impl Chunks {
    pub fn new(database: Arc<Database>, packs: Packs) -> Self {
        let (unsynced, writer, growing, recent) = Default::default();
        Self { database, packs, unsynced, writer, growing, recent }
    }

    pub(super) fn locate(&self, digest: &Digest) -> Result<Option<Location>> {
        if let Some(location) = self.recent.lock().unsaved.get(digest) {
            return Ok(Some(*location));
        }
        const QUERY: &str =
            "SELECT pack, offset, length, crc, encoding FROM chunks WHERE digest = ?";
        let found = self.database.read(|db| {
            Ok(db.prepare_cached(QUERY)?.query_row([digest.0], Location::from_row).optional()?)
        });
        // SQLite calls a failed read corruption. It must not pass for damage to this one chunk,
        // whose bytes an edit or `gc` would then give up.
        found.map_err(|error| match error.reason() {
            Reason::Damaged => Error::new(Reason::Io, error.to_string()),
            _ => error,
        })
    }

    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        let location = self.locate(digest)?.ok_or_else(|| damaged("is missing"))?;
        decode(self.read_stored(&location)?, location.encoding)
    }

    /// Checks that a pack reaches as far as the chunk, without reading it.
    pub fn check_is_present(&self, digest: &Digest) -> Result<()> {
        let at = self.locate(digest)?.ok_or_else(|| damaged("is missing"))?;
        if self.packs.get(at.pack)?.file.metadata()?.len() < at.offset + u64::from(at.length) {
            return Err(damaged(&format!("is past the end of pack {}", at.pack)));
        }
        Ok(())
    }

    fn read_stored(&self, location: &Location) -> Result<Vec<u8>> {
        let mut stored = vec![0; (location.length as usize).min(CHUNK)];
        self.packs.get(location.pack)?.read(location.offset, &mut stored)?;
        if crc32fast::hash(&stored) != location.crc {
            return Err(damaged(&format!("in pack {} fails its checksum", location.pack)));
        }
        Ok(stored)
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Digest> {
        self.put_with(bytes, |_| {
            let compressed = lz4_flex::block::compress(bytes);
            let worth_it = compressed.len() < bytes.len() - bytes.len() / 8;
            let (stored, encoding) = if worth_it { (&compressed[..], LZ4) } else { (bytes, RAW) };
            let (pack, offset) = self.writer.lock().append(&self.packs, stored, &self.unsynced)?;
            Ok(Location::of(stored, encoding, pack.number, offset))
        })
    }

    /// Names bytes that a pack holds already, so that large writes reach the disk only once.
    pub fn adopt(&self, bytes: &[u8], pack: u32, offset: u64) -> Result<Digest> {
        self.put_with(bytes, |_| Ok(Location::of(bytes, RAW, pack, offset)))
    }

    /// Stores a chunk that came of appending to `shorter`, and is likely to be appended to again.
    pub fn put_longer(&self, shorter: &Digest, bytes: &[u8]) -> Result<Digest> {
        self.put_with(bytes, |digest| {
            let slot =
                self.growing.lock().store(&self.packs, &self.unsynced, shorter, digest, bytes)?;
            Ok(Location::of(bytes, RAW, slot.pack.number, slot.offset))
        })
    }

    fn put_with(
        &self,
        bytes: &[u8],
        store: impl FnOnce(Digest) -> Result<Location>,
    ) -> Result<Digest> {
        let digest = Digest::of(bytes);
        if let Some(wanted) = &mut self.recent.lock().wanted {
            wanted.insert(digest);
        }
        // A damaged copy is no reason to drop good bytes; storing them heals all that share it.
        if self.locate(&digest)?.is_none_or(|known| self.read_stored(&known).is_err()) {
            let location = store(digest)?;
            self.recent.lock().unsaved.insert(digest, location);
        }
        Ok(digest)
    }

    /// The chunks that the next commit must save, in the index's order.
    pub(super) fn unsaved(&self) -> Vec<(Digest, Location)> {
        let mut unsaved = Vec::from_iter(self.recent.lock().unsaved.iter().map(|(d, l)| (*d, *l)));
        unsaved.sort_unstable_by_key(|(digest, _)| *digest);
        unsaved
    }

    pub(super) fn save(db: &Connection, chunks: &[(Digest, Location)]) -> Result<()> {
        let mut insert = db.prepare_cached("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?)")?;
        for (digest, at) in chunks {
            insert.execute(params![
                digest.0,
                at.pack,
                at.offset,
                at.length,
                at.crc,
                at.encoding
            ])?;
        }
        Ok(())
    }

    pub(super) fn saved(&self, chunks: &[(Digest, Location)]) {
        let unsaved = &mut self.recent.lock().unsaved;
        for (digest, location) in chunks {
            if unsaved.get(digest) == Some(location) {
                unsaved.remove(digest);
            }
        }
        unsaved.shrink_to(1024);
    }

    pub(super) fn finish_pack(&self) {
        self.writer.lock().finish();
        *self.growing.lock() = Growing::default();
    }

    pub(super) fn track_wanted(&self, on: bool) {
        self.recent.lock().wanted = on.then(HashSet::default);
    }

    /// Takes chunks out of the index, except those that were wanted since tracking began.
    pub(super) fn forget(&self, digests: &[Digest]) -> Result<u64> {
        self.database.lock_writer(|db| {
            // Held until the commit, so that nobody finds a chunk that is on its way out.
            let recent = self.recent.lock();
            let transaction = db.transaction()?;
            let mut forgotten = 0;
            for digest in digests {
                if !recent.wanted.as_ref().is_some_and(|wanted| wanted.contains(digest)) {
                    let delete = "DELETE FROM chunks WHERE digest = ?";
                    forgotten += transaction.prepare_cached(delete)?.execute([digest.0])? as u64;
                }
            }
            transaction.commit()?;
            Ok(forgotten)
        })
    }
}

pub(super) fn decode(stored: Vec<u8>, encoding: u8) -> Result<Vec<u8>> {
    match encoding {
        RAW => Ok(stored),
        LZ4 => {
            lz4_flex::block::decompress(&stored, CHUNK).map_err(|_| damaged("cannot be unpacked"))
        }
        _ => Err(damaged("has an unknown encoding")),
    }
}

fn damaged(how: &str) -> Error {
    Error::new(Reason::Damaged, format!("a stored chunk {how}"))
        .hint("`wardfs fsck --full` names the files that are hit")
}
