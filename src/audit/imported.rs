//! Reads an export into a temporary database, so that every query works on it too.

use std::io::BufRead;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::canonical::Canonical;
use super::chain::Linked;
use super::event::{Actor, Event, Hash, Identity, Origin, Outcome};
use super::exported::{for_each_line, parse_line};
use super::json::Encoder;
use super::proof::{finding, require};
use super::reader::Reader;
use super::writer::Writer;
use crate::error::{Error, Reason, Result};

/// How many bytes of lines are saved together.
const BATCH_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
struct Line {
    seq: u64,
    event_id: String,
    ts: Timestamp,
    workspace: String,
    task_id: Option<String>,
    step: Option<u64>,
    #[serde(rename = "type")]
    kind: String,
    actor: Actor,
    payload: Value,
    outcome: Outcome,
    parent_event_id: Option<String>,
    metadata: Value,
    #[serde(with = "hex_hash")]
    prev_hash: Hash,
    #[serde(with = "hex_hash")]
    hash: Hash,
}

mod hex_hash {
    use serde::de::{Deserialize, Deserializer, Error};

    pub fn deserialize<'de, D: Deserializer<'de>>(text: D) -> Result<super::Hash, D::Error> {
        hex::FromHex::from_hex(String::deserialize(text)?).map_err(D::Error::custom)
    }
}

/// An export that can be queried. It may be filtered, but its events must be in order.
pub struct Imported {
    pub reader: Reader,
    /// The first event that does not match its hash, or does not follow the one before it.
    pub first_altered: Option<u64>,
    pub first_missing: Option<u64>,
}

struct Import {
    writer: Writer,
    encoder: Encoder,
    waiting: Vec<Linked>,
    waiting_bytes: usize,
    last: (u64, Hash, Arc<Origin>),
    first_altered: Option<u64>,
    first_missing: Option<u64>,
}

impl Imported {
    pub fn read(input: impl BufRead) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let path = directory.path().join("export.db");
        let mut import = None;
        let read = for_each_line(input, |text| {
            let line: Line = parse_line(text)?;
            let import = match &mut import {
                Some(import) => import,
                None => {
                    let (id, name) = (line.event_id.clone(), line.workspace.clone());
                    import.insert(Import::new(Writer::create(&path, &Identity { id, name })?))
                }
            };
            import.add(line, text.len())
        });
        let mut import = read
            .and_then(|()| import.ok_or_else(|| finding("it holds no events")))
            .map_err(|error| match error.reason() {
                Reason::Damaged => Error::new(Reason::BadUsage, error.cause())
                    .hint("give a file written by `wardfs log --json`"),
                _ => error,
            })?;
        import.save()?;
        drop(import.writer);
        let reader = Reader::of_export(&path, directory)?;
        Ok(Self {
            reader,
            first_altered: import.first_altered,
            first_missing: import.first_missing,
        })
    }
}

impl Import {
    fn new(writer: Writer) -> Self {
        let encoder = Encoder::new(writer.identity());
        let (waiting, waiting_bytes, last, first_altered) = Default::default();
        Self { writer, encoder, waiting, waiting_bytes, last, first_altered, first_missing: None }
    }

    fn add(&mut self, line: Line, bytes: usize) -> Result<()> {
        let Line { seq, actor, task_id, step, parent_event_id, prev_hash, hash, .. } = line;
        let (last_seq, last_hash, last_origin) = std::mem::take(&mut self.last);
        require(seq > last_seq && seq < 1 << 48, "it is out of order")?;
        require(
            self.encoder.event_id(seq).to_string() == line.event_id,
            "it is another workspace's",
        )?;
        let origin = Origin { actor, task_id, step, parent_event_id, is_guess: false };
        let origin = if *last_origin == origin { last_origin } else { Arc::new(origin) };
        let event = Event {
            seq,
            micros: line.ts.as_microsecond(),
            kind: line.kind.into(),
            outcome: line.outcome,
            payload: line.payload.into(),
            metadata: Canonical::unless_empty(&line.metadata),
        };
        let follows = seq == last_seq + 1;
        if !follows {
            self.first_missing.get_or_insert(last_seq + 1);
            self.writer.stand_in(seq - 1, event.micros, prev_hash);
        }
        if (follows && prev_hash != last_hash)
            || self.encoder.hash(&event, &origin, &prev_hash) != hash
        {
            self.first_altered.get_or_insert(seq);
        }
        self.last = (seq, hash, origin.clone());
        self.waiting.push(Linked { event, origin, hash });
        self.waiting_bytes += bytes;
        if self.waiting_bytes < BATCH_BYTES { Ok(()) } else { self.save() }
    }

    fn save(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        self.writer.append(&std::mem::take(&mut self.waiting))
    }
}
