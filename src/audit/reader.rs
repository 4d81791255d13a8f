//! Reads a record, with or without a daemon that is writing it.
//!
//! Each block is read in a transaction of its own, so a paused reader never keeps the writer's
//! log file from being emptied.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, types::FromSql};

use super::beside::Beside;
use super::event::{Hash, Head, Identity};
use super::filter::Filter;
use super::proof::{Anchors, Verdict};
use super::rows::Stored;
use super::scan::Scan;
use super::schema::{self, classify};
use super::verify;
use crate::error::{Context, Result};
use crate::path::RawPath;

/// SQLite's integers are signed.
pub(super) const MAX_SEQ: u64 = i64::MAX.cast_unsigned();

pub struct Reader {
    pub(super) db: Connection,
    pub(super) path: PathBuf,
    pub(super) beside: Beside,
    identity: Identity,
    /// Holds the database that was made of an export.
    pub(super) temporary: Option<tempfile::TempDir>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let (db, identity) = schema::open(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .context(|| format!("cannot read the record {}", RawPath::from(path)))?;
        Ok(Self { db, path: path.to_owned(), beside: Beside::new(path), identity, temporary: None })
    }

    pub(super) fn of_export(path: &Path, directory: tempfile::TempDir) -> Result<Self> {
        Ok(Self { temporary: Some(directory), ..Self::open(path)? })
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Zero if there are no events.
    pub fn last_seq(&self) -> Result<u64> {
        Ok(self.nearest_seq(&(1..=MAX_SEQ), Order::NewestFirst)?.unwrap_or(0))
    }

    /// The last event at or before a time.
    pub fn seq_at(&self, micros: i64) -> Result<Option<u64>> {
        let (mut low, mut high, mut found) = (1, self.last_seq()?, None);
        while low <= high {
            let middle = low.midpoint(high);
            let next = self.nearest_seq(&(middle..=high), Order::OldestFirst)?;
            match self.value::<i64>("SELECT ts FROM events WHERE seq = ?", [next])?.zip(next) {
                Some((ts, seq)) if ts <= micros => (low, found) = (seq + 1, next),
                _ => high = middle - 1,
            }
        }
        Ok(found)
    }

    /// The events among `seqs` that match, read as they are asked for.
    pub fn scan<'a>(
        &'a self,
        filter: &'a Filter,
        seqs: RangeInclusive<u64>,
        order: Order,
    ) -> Scan<'a> {
        self.scan_any(std::slice::from_ref(filter), seqs, order)
    }

    /// The events that match at least one of the filters.
    pub fn scan_any<'a>(
        &'a self,
        filters: &'a [Filter],
        seqs: RangeInclusive<u64>,
        order: Order,
    ) -> Scan<'a> {
        Scan::new(self, filters, seqs, order)
    }

    pub fn get(&self, seq: u64) -> Result<Option<Stored>> {
        self.first(&Filter::default(), seq..=seq, Order::OldestFirst)
    }

    pub fn first(
        &self,
        filter: &Filter,
        seqs: RangeInclusive<u64>,
        order: Order,
    ) -> Result<Option<Stored>> {
        self.scan(filter, seqs, order).next().transpose()
    }

    /// Those of `count` events from `first` on, with zeros for one that is missing.
    pub fn hashes(&self, first: u64, count: usize) -> Result<Vec<Hash>> {
        let select = "SELECT seq - ?1, hash FROM events WHERE seq >= ?1 AND seq < ?1 + ?2";
        let (mut select, mut hashes) =
            (self.db.prepare(select).map_err(classify)?, vec![Hash::default(); count]);
        let mut rows = select.query((first, count))?;
        while let Some(row) = rows.next()? {
            if let Some(hash) = hashes.get_mut(row.get::<_, usize>(0)?) {
                *hash = row.get(1).unwrap_or_default();
            }
        }
        Ok(hashes)
    }

    /// Checks every event. `expected` is a head that the chain is known to have reached.
    pub fn verify(&self, expected: Option<Head>) -> Result<Verdict> {
        self.verify_against(&Anchors { stored: expected, ..Anchors::default() })
    }

    pub fn verify_against(&self, anchors: &Anchors) -> Result<Verdict> {
        verify::verify(self, anchors)
    }

    /// Zeros if the row before is missing or malformed, which reading that row reports.
    pub(super) fn hash_before(&self, seq: u64) -> Result<Hash> {
        let select = "SELECT hash FROM events WHERE seq = ? - 1 AND seq > 0 \
                      AND typeof(hash) = 'blob' AND length(hash) = 32";
        Ok(self.value(select, [seq])?.unwrap_or_default())
    }

    pub(super) fn nearest_seq(
        &self,
        seqs: &RangeInclusive<u64>,
        order: Order,
    ) -> Result<Option<u64>> {
        let select = match order {
            Order::OldestFirst => "SELECT min(seq) FROM events WHERE seq BETWEEN ? AND ?",
            Order::NewestFirst => "SELECT max(seq) FROM events WHERE seq BETWEEN ? AND ?",
        };
        Ok(self.value(select, [seqs.start(), seqs.end()])?.flatten())
    }

    pub(super) fn value<T: FromSql>(&self, select: &str, params: impl Params) -> Result<Option<T>> {
        let mut select = self.db.prepare_cached(select).map_err(classify)?;
        Ok(select.query_row(params, |row| row.get(0)).optional()?)
    }
}
