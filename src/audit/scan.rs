//! Walks a record in either direction, and reads only the blocks that may hold a match.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::bloom::{BLOCK_EVENTS, Query, block_of, may_match};
use super::filter::Filter;
use super::reader::{MAX_SEQ, Order, Reader};
use super::rows::{Decoder, Row, Stored};
use super::schema::classify;
use crate::error::{Context, Result};

/// An iterator over matching events. A row that cannot be read is an error among them.
pub struct Scan<'a> {
    reader: &'a Reader,
    filters: &'a [Filter],
    queries: Vec<Query>,
    order: Order,
    unread: RangeInclusive<u64>,
    /// How many events the next read takes. It starts small, since many scans want only one.
    stride: u64,
    decoder: Decoder,
    /// The rest of the last block, oldest first. Large payloads are loaded one at a time.
    ready: VecDeque<(u64, Result<Row>)>,
}

impl Iterator for Scan<'_> {
    type Item = Result<Stored>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let next = match self.order {
                Order::OldestFirst => self.ready.pop_front(),
                Order::NewestFirst => self.ready.pop_back(),
            };
            match next.map(|(seq, row)| (seq, row.and_then(|row| row.load(&self.reader.beside)))) {
                Some((_, Ok(stored)))
                    if !self.filters.iter().any(|f| f.matches(&stored.linked)) => {}
                Some((seq, stored)) => {
                    let stored = stored.context(|| format!("cannot read event {seq}"));
                    return Some(stored.map_err(|error| error.hint("run `wardfs verify`")));
                }
                None if self.unread.is_empty() => return None,
                None => {
                    if let Err(error) = self.advance() {
                        self.finish();
                        return Some(Err(error));
                    }
                }
            }
        }
    }
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        reader: &'a Reader,
        filters: &'a [Filter],
        seqs: RangeInclusive<u64>,
        order: Order,
    ) -> Self {
        let queries = filters.iter().map(Query::new).collect();
        let unread = 1.max(*seqs.start())..=MAX_SEQ.min(*seqs.end());
        let (decoder, ready) = Default::default();
        Self { reader, filters, queries, order, unread, stride: 16, decoder, ready }
    }

    fn advance(&mut self) -> Result<()> {
        self.skip_blocks()?;
        // Past the last event, or in a gap of any size, there are no filters.
        let Some(seq) = self.reader.nearest_seq(&self.unread, self.order)? else {
            self.finish();
            return Ok(());
        };
        let block = block_of(seq);
        let seqs = match self.order {
            Order::OldestFirst => {
                seq..=(seq + self.stride).min(*block.end()).min(*self.unread.end())
            }
            Order::NewestFirst => {
                seq.saturating_sub(self.stride).max(*block.start()).max(*self.unread.start())..=seq
            }
        };
        self.stride = BLOCK_EVENTS.min(self.stride * 2);
        self.pass(&seqs);
        let Self { reader, filters, decoder, ready, .. } = self;
        decoder.read(reader, seqs, filters, |seq, row| {
            if row.as_ref().map_or(true, |row| filters.iter().any(|f| row.may_match(f))) {
                ready.push_back((seq, row));
            }
            Ok(())
        })
    }

    /// Passes the next blocks for as long as their filters rule a match out.
    fn skip_blocks(&mut self) -> Result<()> {
        let select = match self.order {
            Order::OldestFirst => "SELECT * FROM blocks WHERE first_seq >= ? ORDER BY 1",
            Order::NewestFirst => "SELECT * FROM blocks WHERE first_seq <= ? ORDER BY 1 DESC",
        };
        let reader = self.reader;
        let mut select = reader.db.prepare_cached(select).map_err(classify)?;
        let mut rows = select.query([self.next_block().start()])?;
        while let Some(row) = rows.next()?.filter(|_| !self.unread.is_empty()) {
            let block = self.next_block();
            let bloom = row.get_ref(1)?.as_blob().ok().and_then(|blob| blob.try_into().ok());
            let is_next = row.get(0).ok() == Some(*block.start());
            if !is_next || bloom.is_none_or(|b| self.queries.iter().any(|q| may_match(b, q))) {
                break;
            }
            self.pass(&block);
        }
        Ok(())
    }

    fn next_block(&self) -> RangeInclusive<u64> {
        block_of(match self.order {
            Order::OldestFirst => *self.unread.start(),
            Order::NewestFirst => *self.unread.end(),
        })
    }

    fn pass(&mut self, done: &RangeInclusive<u64>) {
        self.unread = match self.order {
            Order::OldestFirst => done.end() + 1..=*self.unread.end(),
            Order::NewestFirst => *self.unread.start()..=done.start() - 1,
        };
    }

    fn finish(&mut self) {
        self.unread = RangeInclusive::new(1, 0);
    }
}
