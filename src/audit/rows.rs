//! Turns rows back into events, trusting nothing about them.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Row as Columns};
use serde_json::Value;

use super::beside::Beside;
use super::canonical::Canonical;
use super::chain::Linked;
use super::event::{ContentId, Event, Hash, Origin, Payload};
use super::exported::Unambiguous;
use super::filter::Filter;
use super::kind;
use super::reader::Reader;
use super::schema::{OUTCOMES, classify};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

const SELECT: &str = "SELECT seq, ts, type, outcome, origin, dir, name, to_dir, to_name, bytes, \
                      content, more, hash FROM events WHERE seq BETWEEN ? AND ?";

/// An event as the record holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub linked: Linked,
    pub prev_hash: Hash,
}

/// What an event has besides its columns.
#[derive(Clone)]
enum Rest {
    Here(Payload, Option<Canonical>),
    Beside(Hash),
}

impl Rest {
    fn parse(text: &[u8]) -> Option<Self> {
        let (payload, metadata) = match serde_json::from_slice::<Unambiguous>(text).ok()?.0 {
            Value::String(hash) => return hex::FromHex::from_hex(hash).ok().map(Self::Beside),
            Value::Array(both) => {
                let [payload, metadata] = both.try_into().ok()?;
                (Payload::from(payload), Canonical::unless_empty(&metadata))
            }
            payload => (Payload::from(payload), None),
        };
        // Moved in here, a column's value would hash alike, yet hide from a query in SQL.
        matches!(payload, Payload { path: None, to: None, bytes: None, content: None, .. })
            .then_some(Self::Here(payload, metadata))
    }
}

/// An event whose payload may still be in its file.
pub(super) struct Row {
    stored: Stored,
    beside: Option<Hash>,
}

impl Row {
    pub fn may_match(&self, filter: &Filter) -> bool {
        match self.beside {
            Some(_) => filter.matches_but_for_payload(&self.stored.linked),
            None => filter.matches(&self.stored.linked),
        }
    }

    pub fn load(mut self, beside: &Beside) -> Result<Stored> {
        if let Some(hash) = self.beside.take() {
            let rest =
                Rest::parse(&beside.get(&hash)?).filter(|rest| matches!(rest, Rest::Here(..)));
            self.complete(rest.ok_or_else(bad_payload)?)?;
        }
        Ok(self.stored)
    }

    fn complete(&mut self, rest: Rest) -> Result<()> {
        let Event { payload, metadata, .. } = &mut self.stored.linked.event;
        match rest {
            Rest::Beside(hash) => self.beside = Some(hash),
            // The hash would not cover the columns.
            Rest::Here(rest, _) if rest.whole.is_some() && *payload != Payload::default() => {
                return Err(bad_payload());
            }
            Rest::Here(rest, given) => {
                let (path, to) = (payload.path.take(), payload.to.take());
                let (bytes, content) = (payload.bytes, payload.content);
                (*payload, *metadata) = (Payload { path, to, bytes, content, ..rest }, given);
            }
        }
        Ok(())
    }
}

fn bad_payload() -> Error {
    Error::new(Reason::Damaged, "its payload is malformed")
}

#[derive(Default)]
pub(super) struct Decoder {
    kinds: Cache<Cow<'static, str>>,
    origins: Cache<Arc<Origin>>,
    dirs: Cache<String>,
    rests: Cache<Rest>,
}

impl Decoder {
    /// Visits the rows among `seqs` that no glance rules out for all `filters`, in order, each with
    /// its seq and its event or what is wrong with it.
    pub fn read(
        &mut self,
        reader: &Reader,
        seqs: RangeInclusive<u64>,
        filters: &[Filter],
        mut visit: impl FnMut(u64, Result<Row>) -> Result<()>,
    ) -> Result<()> {
        let (db, mut last_hash) = (&reader.db, reader.hash_before(*seqs.start())?);
        let mut select = db.prepare_cached(SELECT).map_err(classify)?;
        let mut rows = select.query([seqs.start(), seqs.end()])?;
        let wants = |kind: &str| filters.iter().any(|filter| filter.allows_kind(kind));
        let is_by_tool = filters.iter().all(Filter::names_tools);
        while let Some(row) = rows.next()? {
            let prev_hash = std::mem::replace(&mut last_hash, column(row, 12).unwrap_or_default());
            let kind = match self.kinds.get(db, row, 2, |text| Some(shared_kind(text))) {
                Ok(Some(kind)) if !wants(kind) => continue,
                // It stands for an event that an export left out.
                Ok(None) if reader.temporary.is_some() => continue,
                kind => kind.and_then(|kind| kind.cloned().ok_or_else(|| malformed(row, 2))),
            };
            if is_by_tool && kind.is_ok() && self.is_of_another_tool(db, row, filters) {
                continue;
            }
            let seq = row.get(0)?;
            visit(seq, kind.and_then(|kind| self.decode(db, row, seq, kind, prev_hash)))?;
        }
        Ok(())
    }

    /// Each call is one more key for a block's filter, so many blocks are read in vain.
    fn is_of_another_tool(&mut self, db: &Connection, row: &Columns, filters: &[Filter]) -> bool {
        let origin = self.origins.get(db, row, 4, parse_origin);
        let payload = match self.rests.get(db, row, 11, parse_rest) {
            Ok(Some(Rest::Here(payload, _))) => payload,
            Ok(None) => &Payload::default(),
            Ok(Some(Rest::Beside(_))) | Err(_) => return false,
        };
        matches!(origin, Ok(Some(origin)) if !filters.iter().any(|f| f.allows_tool(origin, payload)))
    }

    fn decode(
        &mut self,
        db: &Connection,
        row: &Columns,
        seq: u64,
        kind: Cow<'static, str>,
        prev_hash: Hash,
    ) -> Result<Row> {
        let micros = column(row, 1)?;
        Timestamp::from_microsecond(micros).map_err(|_| malformed(row, 1))?;
        let outcome = OUTCOMES.get(column::<usize>(row, 3)?).ok_or_else(|| malformed(row, 3))?;
        let origin = self.origins.get(db, row, 4, parse_origin)?;
        let origin = origin.cloned().ok_or_else(|| malformed(row, 4))?;
        let payload = Payload {
            path: self.path(db, row, 5)?,
            to: self.path(db, row, 7)?,
            bytes: column::<Option<i64>>(row, 9)?.map(i64::cast_unsigned),
            content: content(row, 10)?,
            ..Payload::default()
        };
        let event = Event { seq, micros, kind, outcome: *outcome, payload, metadata: None };
        let linked = Linked { event, origin, hash: column(row, 12)? };
        let mut decoded = Row { stored: Stored { linked, prev_hash }, beside: None };
        if let Some(rest) = self.rests.get(db, row, 11, parse_rest)? {
            decoded.complete(rest.clone())?;
        }
        Ok(decoded)
    }

    /// Joins the directory at `index` with the name in the next column.
    fn path(&mut self, db: &Connection, row: &Columns, index: usize) -> Result<Option<RawPath>> {
        let bad_name = || malformed(row, index + 1);
        let name = row.get_ref(index + 1)?.as_str_or_null().map_err(|_| bad_name())?;
        let encoded = match (self.dirs.get(db, row, index, Some)?, name) {
            (None, None) => return Ok(None),
            (None, Some(name)) if !name.is_empty() => name.to_owned(),
            (Some(dir), Some(name)) => [dir, "/", name].concat(),
            _ => return Err(bad_name()),
        };
        if encoded != "." && !encoded.contains('%') {
            return Ok(Some(RawPath(encoded.into_bytes())));
        }
        // Another spelling of the same path would hash alike, yet hide from a query in SQL.
        let path = RawPath::decode(&encoded);
        if path.encoded() == encoded { Ok(Some(path)) } else { Err(bad_name()) }
    }
}

fn column<T: FromSql>(row: &Columns, index: usize) -> Result<T> {
    T::column_result(row.get_ref(index)?).map_err(|_| malformed(row, index))
}

fn malformed(row: &Columns, index: usize) -> Error {
    let name = row.as_ref().column_name(index).unwrap_or("row");
    Error::new(Reason::Damaged, format!("its {name} is missing or malformed"))
}

fn parse_origin(text: String) -> Option<Arc<Origin>> {
    serde_json::from_str(&text).ok()
}

fn parse_rest(text: String) -> Option<Rest> {
    Rest::parse(text.as_bytes())
}

fn shared_kind(text: String) -> Cow<'static, str> {
    kind::ALL.iter().copied().find(|&kind| kind == text).map_or(text.into(), Cow::Borrowed)
}

fn content(row: &Columns, index: usize) -> Result<Option<ContentId>> {
    let blob = row.get_ref(index)?.as_blob_or_null().map_err(|_| malformed(row, index))?;
    match blob.map(<[u8]>::split_first_chunk) {
        None => Ok(None),
        Some(Some((hash, []))) => Ok(Some(ContentId::Sha256(*hash))),
        Some(Some((hash, [0]))) => Ok(Some(ContentId::Chunks(*hash))),
        Some(_) => Err(malformed(row, index)),
    }
}

/// Parsed rows of `texts`, all forgotten when they take too much room.
struct Cache<T> {
    values: HashMap<i64, T>,
    bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { values: HashMap::default(), bytes: 0 }
    }
}

impl<T> Cache<T> {
    const MAX_BYTES: usize = 2 << 20;
    const ENTRY_BYTES: usize = 128;

    /// The text that a column refers to, unless it is null.
    fn get(
        &mut self,
        db: &Connection,
        row: &Columns,
        index: usize,
        parse: impl FnOnce(String) -> Option<T>,
    ) -> Result<Option<&T>> {
        let Some(id) = column(row, index)? else { return Ok(None) };
        if !self.values.contains_key(&id) {
            let mut select =
                db.prepare_cached("SELECT text FROM texts WHERE id = ?").map_err(classify)?;
            let text = select.query_row([id], |row| Ok(row.get::<_, String>(0).ok())).optional()?;
            let text = text.flatten().ok_or_else(|| malformed(row, index))?;
            if self.bytes > Self::MAX_BYTES {
                *self = Self::default();
            }
            self.bytes += text.len() + Self::ENTRY_BYTES;
            self.values.insert(id, parse(text).ok_or_else(|| malformed(row, index))?);
        }
        Ok(self.values.get(&id))
    }
}
