//! Turns rows back into events, trusting nothing about them.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Row};
use serde_json::{Map, Value};

use super::chain::Linked;
use super::event::{ContentId, Event, Field, Hash, Origin, Payload, kind};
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

type More = Vec<(Cow<'static, str>, Field)>;

#[derive(Default)]
pub(super) struct Decoder {
    kinds: Cache<Cow<'static, str>>,
    origins: Cache<Arc<Origin>>,
    dirs: Cache<String>,
    more: Cache<More>,
}

impl Decoder {
    /// Visits the rows among `seqs` in order, each with its seq and its event or what is wrong
    /// with it.
    pub fn read(
        &mut self,
        db: &Connection,
        seqs: RangeInclusive<u64>,
        mut visit: impl FnMut(u64, Result<Linked>) -> Result<()>,
    ) -> Result<()> {
        let mut select = db.prepare_cached(SELECT).map_err(classify)?;
        let mut rows = select.query([seqs.start(), seqs.end()])?;
        while let Some(row) = rows.next()? {
            let seq = row.get(0)?;
            visit(seq, self.decode(db, seq, row))?;
        }
        Ok(())
    }

    fn decode(&mut self, db: &Connection, seq: u64, row: &Row) -> Result<Linked> {
        let micros = column(row, 1)?;
        Timestamp::from_microsecond(micros).map_err(|_| malformed(row, 1))?;
        let kind = self.kinds.get(db, row, 2, |text| Some(shared_kind(text)))?.cloned();
        let outcome = OUTCOMES.get(column::<usize>(row, 3)?).ok_or_else(|| malformed(row, 3))?;
        let origin = self.origins.get(db, row, 4, |text| serde_json::from_str(&text).ok())?;
        let origin = origin.cloned().ok_or_else(|| malformed(row, 4))?;
        let payload = Payload {
            path: self.path(db, row, 5)?,
            to: self.path(db, row, 7)?,
            bytes: column::<Option<i64>>(row, 9)?.map(i64::cast_unsigned),
            content: content(row, 10)?,
            more: self.more.get(db, row, 11, parse_more)?.cloned().unwrap_or_default(),
        };
        let kind = kind.ok_or_else(|| malformed(row, 2))?;
        let event = Event { seq, micros, kind, outcome: *outcome, payload };
        Ok(Linked { event, origin, hash: column(row, 12)? })
    }

    /// Joins the directory at `index` with the name in the next column.
    fn path(&mut self, db: &Connection, row: &Row, index: usize) -> Result<Option<RawPath>> {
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

fn column<T: FromSql>(row: &Row, index: usize) -> Result<T> {
    T::column_result(row.get_ref(index)?).map_err(|_| malformed(row, index))
}

fn malformed(row: &Row, index: usize) -> Error {
    let name = row.as_ref().column_name(index).unwrap_or("row");
    Error::new(Reason::Damaged, format!("its {name} is missing or malformed"))
}

fn shared_kind(text: String) -> Cow<'static, str> {
    kind::ALL.iter().copied().find(|&kind| kind == text).map_or(text.into(), Cow::Borrowed)
}

fn content(row: &Row, index: usize) -> Result<Option<ContentId>> {
    let blob = row.get_ref(index)?.as_blob_or_null().map_err(|_| malformed(row, index))?;
    match blob.map(<[u8]>::split_first_chunk) {
        None => Ok(None),
        Some(Some((hash, []))) => Ok(Some(ContentId::Sha256(*hash))),
        Some(Some((hash, [0]))) => Ok(Some(ContentId::Chunks(*hash))),
        Some(_) => Err(malformed(row, index)),
    }
}

fn parse_more(text: String) -> Option<More> {
    let members: Map<String, Value> = serde_json::from_str(&text).ok()?;
    let member = |(key, value): (String, Value)| {
        // Moved in here, a path would hash alike, yet hide from filters.
        if matches!(&*key, "path" | "to") {
            return None;
        }
        let field = match value {
            Value::Bool(flag) => Field::Flag(flag),
            Value::Number(number) => Field::Number(number.as_u64()?),
            Value::String(text) => Field::Text(text.into()),
            other => Field::Texts(serde_json::from_value(other).ok()?),
        };
        Some((key.into(), field))
    };
    members.into_iter().map(member).collect()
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
        row: &Row,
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
