//! Appends linked events to a record's database.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use rusqlite::{CachedStatement, Connection, OpenFlags, Statement, TransactionBehavior};

use super::beside::{Beside, LARGE};
use super::bloom::{Bloom, block_of};
use super::chain::Linked;
use super::event::{ContentId, Event, Hash, Identity, Origin};
use super::json::Json;
use super::kind;
use super::recent::Recent;
use super::schema::{self, OUTCOMES};
use crate::error::{Context, Result};
use crate::path::RawPath;

const COLUMNS: usize = 13;
const ROWS_PER_INSERT: usize = 16;

/// Appends touch only the last pages of each table, so a small page cache does. The log file
/// shrinks back after a large batch or a slow reader has stretched it.
const SETTINGS: &str =
    "PRAGMA synchronous = FULL; PRAGMA cache_size = -128; PRAGMA journal_size_limit = 8388608";

pub struct Writer {
    db: Connection,
    identity: Identity,
    texts: Texts,
    stand_ins: Vec<(u64, i64, Hash)>,
}

impl Writer {
    /// Opens the record, after creating it if it does not exist.
    pub fn create(path: &Path, identity: &Identity) -> Result<Self> {
        let doing = || format!("cannot create the record {}", RawPath::from(path));
        if !path.try_exists().context(doing)? {
            schema::create(path, identity).context(doing)?;
        }
        let writer = Self::open(path)?;
        if writer.identity.id != identity.id {
            return Err(schema::damaged("another workspace's is in its place")).context(doing);
        }
        Ok(writer)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let doing = || format!("cannot open the record {}", RawPath::from(path));
        let (db, identity) =
            schema::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE).context(doing)?;
        db.execute_batch(SETTINGS).map_err(schema::classify).context(doing)?;
        let texts = Texts { beside: Beside::new(path), ..Texts::default() };
        Ok(Self { db, identity, texts, stand_ins: Vec::new() })
    }

    pub(super) fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Has the next append keep the hash of an event that an export left out.
    pub(super) fn stand_in(&mut self, seq: u64, micros: i64, hash: Hash) {
        self.stand_ins.push((seq, micros, hash));
    }

    /// Stores all of the events durably, or none. Those that are stored already are skipped.
    pub fn append(&mut self, events: &[Linked]) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        self.commit(events)
            // The ids of new texts were rolled back with them.
            .inspect_err(|_| {
                self.texts =
                    Texts { beside: std::mem::take(&mut self.texts.beside), ..Texts::default() };
            })
            .context(|| "cannot append to the record")
    }

    pub fn trim_log(&self) -> Result<()> {
        schema::trim_log(&self.db)
    }

    fn commit(&mut self, events: &[Linked]) -> Result<()> {
        let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (groups, rest) = events.split_at(events.len() - events.len() % ROWS_PER_INSERT);
        insert_events(&db, &mut self.texts, groups, ROWS_PER_INSERT)?;
        insert_events(&db, &mut self.texts, rest, 1)?;
        update_blooms(&db, events)?;
        for row in self.stand_ins.drain(..) {
            prepare(&db, "INSERT INTO events (seq, ts, hash) VALUES (?, ?, ?)")?.execute(row)?;
        }
        self.texts.beside.sync()?;
        Ok(db.commit()?)
    }
}

fn prepare<'a>(db: &'a Connection, sql: &str) -> Result<CachedStatement<'a>> {
    db.prepare_cached(sql).map_err(schema::classify)
}

fn insert_events(db: &Connection, texts: &mut Texts, events: &[Linked], rows: usize) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let values = vec![format!("({})", ["?"; COLUMNS].join(",")); rows].join(",");
    let mut insert = prepare(db, &format!("INSERT OR IGNORE INTO events VALUES {values}"))?;
    for group in events.chunks(rows) {
        for (row, linked) in group.iter().enumerate() {
            bind_event(&mut insert, row * COLUMNS, linked, db, texts)?;
        }
        insert.raw_execute()?;
    }
    Ok(())
}

fn bind_event(
    insert: &mut Statement,
    offset: usize,
    Linked { event, origin, hash }: &Linked,
    db: &Connection,
    texts: &mut Texts,
) -> Result<()> {
    let payload = &event.payload;
    insert.raw_bind_parameter(offset + 1, event.seq)?;
    insert.raw_bind_parameter(offset + 2, event.micros)?;
    insert.raw_bind_parameter(offset + 3, texts.kinds.id(db, &event.kind)?)?;
    insert.raw_bind_parameter(offset + 4, OUTCOMES.iter().position(|&o| o == event.outcome))?;
    insert.raw_bind_parameter(offset + 5, texts.origin(db, origin)?)?;
    for (column, path) in [(6, &payload.path), (8, &payload.to)] {
        let path = path.as_ref().map(RawPath::encoded);
        let (dir, name) = match path.as_deref().and_then(|path| path.rsplit_once('/')) {
            Some((dir, name)) => (Some(texts.others.id(db, dir)?), Some(name)),
            None => (None, path.as_deref()),
        };
        insert.raw_bind_parameter(offset + column, dir)?;
        insert.raw_bind_parameter(offset + column + 1, name)?;
    }
    insert.raw_bind_parameter(offset + 10, payload.bytes.map(u64::cast_signed))?;
    match &payload.content {
        None => insert.raw_bind_parameter(offset + 11, rusqlite::types::Null)?,
        Some(ContentId::Sha256(id)) => insert.raw_bind_parameter(offset + 11, id)?,
        Some(ContentId::Chunks(id)) => {
            insert.raw_bind_parameter(offset + 11, [&id[..], &[0]].concat())?;
        }
    }
    insert.raw_bind_parameter(offset + 12, texts.rest(db, event)?)?;
    Ok(insert.raw_bind_parameter(offset + 13, hash)?)
}

fn update_blooms(db: &Connection, events: &[Linked]) -> Result<()> {
    let mut replace = prepare(db, "INSERT OR REPLACE INTO blocks VALUES (?, ?)")?;
    let first_seq = |linked: &Linked| *block_of(linked.event.seq).start();
    for run in events.chunk_by(|a, b| first_seq(a) == first_seq(b)) {
        let first_seq = run.first().map_or(1, first_seq);
        let mut bloom = schema::read_bloom(db, first_seq)?.unwrap_or(Bloom::EMPTY);
        run.iter().for_each(|linked| bloom.add(linked));
        replace.execute((first_seq, &bloom.0))?;
    }
    Ok(())
}

/// The ids of texts that were stored lately.
#[derive(Default)]
struct Texts {
    /// Types and `more` have few values. Apart, they are seldom forgotten and keep their short ids.
    kinds: Interner,
    more: Interner,
    /// The payloads of callers, which seldom repeat.
    given: Interner,
    others: Interner,
    beside: Beside,
    origins: Recent<i64>,
    json: Json,
}

impl Texts {
    fn origin(&mut self, db: &Connection, origin: &Arc<Origin>) -> Result<i64> {
        if let Some(&id) = self.origins.get(origin) {
            return Ok(id);
        }
        let id = self.others.id(db, &self.json.restart().value(origin).text())?;
        self.origins.insert(origin, id);
        Ok(id)
    }

    fn rest(&mut self, db: &Connection, event: &Event) -> Result<Option<i64>> {
        let is_plain = event.metadata.is_none() && event.payload.whole.is_none();
        if is_plain && event.payload.more.is_empty() {
            return Ok(None);
        }
        let json = self.json.restart().rest(event);
        if json.bytes().len() > LARGE {
            let hash = self.beside.put(json.bytes())?;
            self.json = Json::default();
            self.json.value(&hex::encode(hash));
        }
        let is_own = is_plain && kind::ALL.contains(&&*event.kind);
        let interner = if is_own { &mut self.more } else { &mut self.given };
        interner.id(db, &self.json.text()).map(Some)
    }
}

/// Forgets everything when it is full. A text is then stored again, which is cheaper than an index.
#[derive(Default)]
struct Interner {
    ids: HashMap<Box<str>, i64>,
    bytes: usize,
}

impl Interner {
    const MAX_BYTES: usize = 256 << 10;
    const ENTRY_BYTES: usize = 48;

    fn id(&mut self, db: &Connection, text: &str) -> Result<i64> {
        if let Some(&id) = self.ids.get(text) {
            return Ok(id);
        }
        let id = prepare(db, "INSERT INTO texts (text) VALUES (?)")?.insert([text])?;
        if self.bytes > Self::MAX_BYTES {
            self.ids.clear();
            self.bytes = 0;
        }
        self.bytes += text.len() + Self::ENTRY_BYTES;
        self.ids.insert(text.into(), id);
        Ok(id)
    }
}
