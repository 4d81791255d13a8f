//! Chunks: runs of bytes named by their SHA-256 and stored once for the whole store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::content::{CHUNK, Digest};
use super::database::Database;
use super::files::Unsynced;
use super::growing::Growing;
use super::packs::{Medium, PackWriter, Packs};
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
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + u64::from(self.length)
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let (pack, offset, length) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Self { pack, offset, length, crc: row.get(3)?, encoding: row.get(4)? })
    }

    fn of(stored: &[u8], encoding: u8, pack: u32, offset: u64) -> Self {
        Self { pack, offset, length: stored.len() as u32, crc: crc32fast::hash(stored), encoding }
    }
}

/// A handle that reads every chunk, and stores new ones on one medium.
#[derive(Clone)]
pub struct Chunks {
    medium: Medium,
    database: Arc<Database>,
    pub(super) packs: Arc<Packs>,
    pub(super) unsynced: Arc<Unsynced>,
    shared: Arc<Shared>,
}

struct Shared {
    /// By medium.
    writers: [Mutex<PackWriter>; 2],
    growing: [Mutex<Growing>; 2],
    /// What the database does not have yet.
    unsaved: Mutex<HashMap<Digest, Location>>,
    /// While garbage is collected: the chunks that were stored, or found to be there, meanwhile.
    wanted: Mutex<Option<HashSet<Digest>>>,
}

impl Chunks {
    pub fn new(database: Arc<Database>, packs: Packs) -> Self {
        let (unsynced, unsaved, wanted) = Default::default();
        let writers = Medium::ALL.map(|medium| PackWriter::new(medium).into());
        let growing = Medium::ALL.map(|medium| Growing::new(medium).into());
        let shared = Arc::new(Shared { writers, growing, unsaved, wanted });
        Self { medium: Medium::Disk, database, packs: packs.into(), unsynced, shared }
    }

    pub(super) fn on(&self, medium: Medium) -> Self {
        Self { medium, ..self.clone() }
    }

    pub(super) fn locate(&self, digest: &Digest) -> Result<Option<Location>> {
        if let Some(location) = self.shared.unsaved.lock().get(digest) {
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

    /// The stored length of those that the index has.
    pub(super) fn saved_bytes(db: &Connection, digests: &[Digest]) -> Result<u64> {
        let mut query = db.prepare_cached("SELECT length FROM chunks WHERE digest = ?")?;
        digests.iter().try_fold(0, |sum, digest| {
            let length = query.query_row([digest.0], |row| row.get(0)).optional()?;
            Ok(sum + length.unwrap_or(0))
        })
    }

    pub fn get(&self, digest: &Digest) -> Result<Vec<u8>> {
        self.get_encoded(digest).and_then(|(stored, encoding)| decode(stored, encoding))
    }

    /// None unless it is on disk.
    pub fn get_lasting(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let location = self.locate(digest)?.filter(|at| Medium::of(at.pack) == Medium::Disk);
        location.map(|_| self.get(digest)).transpose()
    }

    /// The bytes as a pack has them, and whether they are an LZ4 block.
    pub fn get_stored(&self, digest: &Digest) -> Result<(Vec<u8>, bool)> {
        self.get_encoded(digest).map(|(stored, encoding)| (stored, encoding == LZ4))
    }

    fn get_encoded(&self, digest: &Digest) -> Result<(Vec<u8>, u8)> {
        let location = self.locate(digest)?.ok_or_else(|| damaged("is missing"))?;
        match self.read_stored(&location) {
            // It was stored anew just now, and its old place wiped.
            Err(_) if self.locate(digest)?.is_some_and(|now| now != location) => {
                self.get_encoded(digest)
            }
            stored => Ok((stored?, location.encoding)),
        }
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
        self.put_with(Digest::of(bytes), || {
            let compressed = lz4_flex::block::compress(bytes);
            let worth_it = compressed.len() < bytes.len() - bytes.len() / 8;
            let (stored, encoding) = if worth_it { (&compressed[..], LZ4) } else { (bytes, RAW) };
            let (pack, offset) = self.shared.writers[self.medium as usize].lock().append(
                &self.packs,
                stored,
                &self.unsynced,
            )?;
            Ok(Location::of(stored, encoding, pack.number, offset))
        })
    }

    /// Names bytes that a pack holds already, so that large writes reach the disk only once.
    pub fn adopt(&self, bytes: &[u8], pack: u32, offset: u64) -> Result<Digest> {
        self.put_with(Digest::of(bytes), || Ok(Location::of(bytes, RAW, pack, offset)))
    }

    /// Stores a chunk that came of appending to `shorter`, and is likely to be appended to again.
    pub fn put_longer(&self, shorter: &Digest, bytes: &[u8]) -> Result<Digest> {
        let mut growing = self.shared.growing[self.medium as usize].lock();
        let longer = growing.lengthen(shorter, bytes);
        self.put_with(longer.digest, || {
            let (pack, offset) = growing.store(&self.packs, &self.unsynced, longer)?;
            Ok(Location::of(bytes, RAW, pack, offset))
        })
    }

    fn put_with(&self, digest: Digest, store: impl FnOnce() -> Result<Location>) -> Result<Digest> {
        if let Some(wanted) = &mut *self.shared.wanted.lock() {
            wanted.insert(digest);
        }
        // A damaged copy is no reason to drop good bytes; storing them heals all that share it.
        let serves = |known: Location| {
            let lasts = Medium::of(known.pack) == Medium::Disk || self.medium == Medium::Memory;
            lasts && self.read_stored(&known).is_ok()
        };
        if !self.locate(&digest)?.is_some_and(serves) {
            let location = store()?;
            self.shared.unsaved.lock().insert(digest, location);
        }
        Ok(digest)
    }

    /// The chunks that the next commit must save, in the index's order.
    pub(super) fn unsaved(&self) -> Vec<(Digest, Location)> {
        let mut unsaved = Vec::from_iter(self.shared.unsaved.lock().iter().map(|(d, l)| (*d, *l)));
        unsaved.sort_unstable_by_key(|(digest, _)| *digest);
        unsaved
    }

    /// Adds chunks to the index or moves them, and changes the counts of their uses.
    pub(super) fn save(
        db: &Connection,
        chunks: &[(Digest, Location)],
        mut uses: BTreeMap<Digest, i64>,
    ) -> Result<()> {
        let mut insert =
            db.prepare_cached("INSERT OR IGNORE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for (digest, at) in chunks {
            let by = uses.remove(digest).unwrap_or(0);
            let row = |uses| (digest.0, at.pack, at.offset, at.length, at.crc, at.encoding, uses);
            if insert.execute(row(by.max(0)))? == 0 {
                let before = Self::take_out(db, digest, i64::MAX)?.unwrap_or(0);
                insert.execute(row((before + by).max(0)))?;
            }
        }
        let mut count =
            db.prepare_cached("UPDATE chunks SET uses = max(uses + ?, 0) WHERE digest = ?")?;
        for (digest, by) in uses.into_iter().filter(|(_, by)| *by != 0) {
            count.execute(params![by, digest.0])?;
        }
        Ok(())
    }

    /// Removes a chunk's row unless it has too many uses, and returns how many it had.
    fn take_out(db: &Connection, digest: &Digest, most_uses: i64) -> Result<Option<i64>> {
        let delete = "DELETE FROM chunks WHERE digest = ? AND uses <= ?
            RETURNING pack, offset, length, uses";
        let row = |row: &Row| <(u32, u64, u32, i64)>::try_from(row);
        let gone = db.prepare_cached(delete)?.query_row(params![digest.0, most_uses], row);
        let Some((pack, offset, length, uses)) = gone.optional()? else { return Ok(None) };
        db.prepare_cached("INSERT INTO freed VALUES (?, ?, ?)")?.execute((pack, offset, length))?;
        Ok(Some(uses))
    }

    /// The next chunks after a digest that nothing uses. A negative limit is none.
    pub(super) fn unused(db: &Connection, after: &Digest, limit: i64) -> Result<Vec<Digest>> {
        let query = "SELECT digest FROM chunks INDEXED BY chunks_unused
            WHERE uses = 0 AND digest > ? ORDER BY digest LIMIT ?";
        let mut query = db.prepare_cached(query)?;
        let rows = query.query_map(params![after.0, limit], |row| row.get(0).map(Digest))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub(super) fn saved(&self, chunks: &[(Digest, Location)]) {
        let unsaved = &mut self.shared.unsaved.lock();
        for (digest, location) in chunks {
            if unsaved.get(digest) == Some(location) {
                unsaved.remove(digest);
            }
        }
        unsaved.shrink_to(1024);
    }

    /// See [`PackWriter::end`].
    pub(super) fn pack_ends(&self) -> Vec<(u32, u64)> {
        let growing = self.shared.growing.iter().map(|growing| growing.lock().abandon().end());
        let writers = self.shared.writers.iter().map(|writer| writer.lock().end());
        writers.chain(growing).flatten().collect()
    }

    pub(super) fn finish_memory_packs(&self) {
        self.shared.writers[Medium::Memory as usize].lock().finish();
        self.shared.growing[Medium::Memory as usize].lock().abandon().finish();
    }

    pub(super) fn track_wanted(&self, on: bool) {
        *self.shared.wanted.lock() = on.then(HashSet::default);
    }

    /// Takes unused chunks out of the index, except those that were wanted since tracking began.
    pub(super) fn forget(&self, digests: &[Digest]) -> Result<u64> {
        self.database.lock_writer(|db| {
            // Held until the commit, so that nobody finds a chunk that is on its way out.
            let wanted = self.shared.wanted.lock();
            let transaction = db.transaction()?;
            let mut forgotten = 0;
            for digest in digests {
                if !wanted.as_ref().is_some_and(|wanted| wanted.contains(digest)) {
                    forgotten += u64::from(Self::take_out(&transaction, digest, 0)?.is_some());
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
