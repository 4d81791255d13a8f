//! A record as the file that `log --json` would print. It is made piece by piece as it is read.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::audit::{Encoder, Filter, Order, Reader};
use crate::error::{Error, Reason, Result};
use crate::store::Seq;

const PIECE_BYTES: usize = 256 << 10;

/// Where an event's line begins.
#[derive(Clone, Copy, PartialEq)]
struct Mark {
    offset: u64,
    seq: Seq,
}

const START: Mark = Mark { offset: 0, seq: 1 };

/// Where each piece that has been made ends, in order. The last may yet grow. All readers share it.
#[derive(Default)]
pub struct Pieces(Mutex<Vec<Mark>>);

impl Pieces {
    /// The last known start of a piece, at or before an offset.
    fn before(&self, offset: u64) -> Mark {
        let ends = self.0.lock();
        let passed = ends.partition_point(|end| end.offset <= offset);
        passed.checked_sub(1).and_then(|last| ends.get(last).copied()).unwrap_or(START)
    }

    fn after(&self, offset: u64) -> Option<Mark> {
        let ends = self.0.lock();
        ends.get(ends.partition_point(|end| end.offset <= offset)).copied()
    }

    /// Joins short pieces, or following a growing log would leave a mark for each event.
    fn note(&self, end: Mark) {
        let mut ends = self.0.lock();
        if ends.last().unwrap_or(&START).seq >= end.seq {
            return;
        }
        if matches!(ends[..], [.., start, last] if last.offset - start.offset < PIECE_BYTES as u64)
        {
            ends.pop();
        }
        ends.push(end);
    }
}

pub struct Cursor {
    reader: Reader,
    pieces: Arc<Pieces>,
    /// The last piece that was made, and its offset.
    piece: (u64, Vec<u8>),
}

impl Cursor {
    pub fn new(reader: Reader, pieces: Arc<Pieces>) -> Self {
        Self { reader, pieces, piece: Default::default() }
    }

    /// It makes the pieces that nobody has read yet, because `tar` and `rsync` go by the size.
    pub fn size(&mut self) -> Result<u64> {
        let last = self.reader.last_seq()?;
        loop {
            let end = self.pieces.before(u64::MAX);
            if end.seq > last || !self.make(end)? {
                return Ok(end.offset);
            }
        }
    }

    /// Short only at the end, or before an event that cannot be read.
    pub fn read(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let at = offset.saturating_add(bytes.len() as u64);
            let rest = at.checked_sub(self.piece.0).and_then(|at| self.piece.1.get(at as usize..));
            if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                bytes.extend(rest.iter().take(length - bytes.len()));
                continue;
            }
            match self.make(self.pieces.before(at)) {
                Ok(true) => {}
                Err(error) if bytes.is_empty() => return Err(error),
                _ => break,
            }
        }
        Ok(bytes)
    }

    /// Makes the piece that starts at a mark. False at the record's end.
    fn make(&mut self, start: Mark) -> Result<bool> {
        let known_end = self.pieces.after(start.offset);
        let (encoder, all) = (Encoder::new(self.reader.identity()), Filter::default());
        let (mut text, mut seq) = (Vec::new(), start.seq);
        let last = known_end.map_or(u64::MAX, |end| end.seq - 1);
        for stored in self.reader.scan(&all, start.seq..=last, Order::OldestFirst) {
            let stored = match stored {
                Err(_) if !text.is_empty() => break,
                stored => stored?,
            };
            crate::escape::write_json(&mut text, &encoder.printed(&stored))?;
            text.push(b'\n');
            seq = stored.linked.event.seq + 1;
            if known_end.is_none() && text.len() >= PIECE_BYTES {
                break;
            }
        }
        let end = Mark { offset: start.offset + text.len() as u64, seq };
        if known_end.is_some_and(|known| known != end) {
            return Err(Error::new(Reason::Damaged, "a record changed while it was browsed"));
        }
        self.pieces.note(end);
        self.piece = (start.offset, text);
        Ok(end != start)
    }
}
