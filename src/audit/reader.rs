//! Reads a record, with or without a daemon that is writing it.
//!
//! Each block is read in a transaction of its own, so a paused reader never keeps the writer's
//! log file from being emptied.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, types::FromSql};

use super::bloom::{Query, block_of};
use super::event::{Hash, Head, Identity};
use super::filter::Filter;
use super::rows::{Decoder, Stored};
use super::schema::{self, classify};
use super::verify::{self, Verdict};
use crate::error::{Context, Result};
use crate::path::RawPath;

/// SQLite's integers are signed.
const MAX_SEQ: u64 = i64::MAX.cast_unsigned();

pub struct Reader {
    pub(super) db: Connection,
    pub(super) path: PathBuf,
    identity: Identity,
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
        Ok(Self { db, path: path.to_owned(), identity })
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
        Scan {
            reader: self,
            filter,
            query: Query::new(filter),
            order,
            unread: 1.max(*seqs.start())..=MAX_SEQ.min(*seqs.end()),
            decoder: Decoder::default(),
            ready: VecDeque::new(),
        }
    }

    /// Checks every event. `expected` is a head that the chain is known to have reached.
    pub fn verify(&self, expected: Option<Head>) -> Result<Verdict> {
        verify::verify(self, expected)
    }

    /// Zeros if the row before is missing or malformed, which reading that row reports.
    pub(super) fn hash_before(&self, seq: u64) -> Result<Hash> {
        let select = "SELECT hash FROM events WHERE seq = ? - 1 AND seq > 0 \
                      AND typeof(hash) = 'blob' AND length(hash) = 32";
        Ok(self.value(select, [seq])?.unwrap_or_default())
    }

    fn nearest_seq(&self, seqs: &RangeInclusive<u64>, order: Order) -> Result<Option<u64>> {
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

/// An iterator over matching events. A row that cannot be read is an error among them.
pub struct Scan<'a> {
    reader: &'a Reader,
    filter: &'a Filter,
    query: Query,
    order: Order,
    unread: RangeInclusive<u64>,
    decoder: Decoder,
    /// The rest of the last block's matches, oldest first.
    ready: VecDeque<Result<Stored>>,
}

impl Iterator for Scan<'_> {
    type Item = Result<Stored>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.unread.is_empty() {
            if let Err(error) = self.advance() {
                self.finish();
                self.ready.push_back(Err(error));
            }
        }
        match self.order {
            Order::OldestFirst => self.ready.pop_front(),
            Order::NewestFirst => self.ready.pop_back(),
        }
    }
}

impl Scan<'_> {
    fn advance(&mut self) -> Result<()> {
        let (start, end) = (*self.unread.start(), *self.unread.end());
        let mut block = block_of(if self.order == Order::OldestFirst { start } else { end });
        let bloom = schema::read_bloom(&self.reader.db, *block.start())?;
        if bloom.is_none() {
            // Past the last event, or in a gap of any size.
            let Some(seq) = self.reader.nearest_seq(&self.unread, self.order)? else {
                self.finish();
                return Ok(());
            };
            block = block_of(seq);
        }
        self.unread = match self.order {
            Order::OldestFirst => block.end() + 1..=end,
            Order::NewestFirst => start..=block.start() - 1,
        };
        if bloom.is_none_or(|bloom| bloom.may_match(&self.query)) {
            self.read(start.max(*block.start())..=end.min(*block.end()))?;
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.unread = RangeInclusive::new(1, 0);
    }

    fn read(&mut self, seqs: RangeInclusive<u64>) -> Result<()> {
        let mut last_hash = self.reader.hash_before(*seqs.start())?;
        self.decoder.read(&self.reader.db, seqs, |seq, linked| {
            match linked.context(|| format!("cannot read event {seq}")) {
                Ok(linked) => {
                    let prev_hash = std::mem::replace(&mut last_hash, linked.hash);
                    if self.filter.matches(&linked) {
                        self.ready.push_back(Ok(Stored { linked, prev_hash }));
                    }
                }
                Err(error) => self.ready.push_back(Err(error.hint("run `wardfs verify`"))),
            }
            Ok(())
        })
    }
}
