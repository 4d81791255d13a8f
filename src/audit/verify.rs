//! Checks the chain in a record's database.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use serde::{Deserialize, Serialize};

use super::bloom::{BLOCK_EVENTS, Bloom, block_of};
use super::chain::Linked;
use super::event::Head;
use super::json::Encoder;
use super::reader::Reader;
use super::rows::Decoder;
use super::schema;
use crate::error::{Error, Reason, Result};

const MAX_THREADS: usize = 4;

pub(super) const MISSING: &str = "it is missing or out of place";
pub(super) const ALTERED: &str = "it does not match its hash";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub ok: bool,
    /// How many events passed: all of them, or those before the first bad one.
    pub events: u64,
    pub first_bad_seq: Option<u64>,
    /// What is wrong with that event.
    pub reason: Option<String>,
}

impl Verdict {
    /// The verdict on a check that ended as `result` after `events` good ones. Damage is a
    /// finding about the next event; any other error means that the check could not be made.
    pub fn after(events: u64, result: Result<()>) -> Result<Self> {
        let reason = match result {
            Ok(()) => None,
            Err(error) if error.reason() == Reason::Damaged => Some(error.cause().to_owned()),
            Err(error) => return Err(error),
        };
        let ok = reason.is_none();
        Ok(Self { ok, events, first_bad_seq: (!ok).then_some(events + 1), reason })
    }
}

/// Fails with a finding unless `holds`.
pub(super) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(Reason::Damaged, otherwise)) }
}

pub(super) fn verify(reader: &Reader, expected: Option<Head>) -> Result<Verdict> {
    let expected = expected.unwrap_or_default();
    let last = match extent(reader) {
        Ok(last) => last,
        Err(error) => return Verdict::after(0, Err(error)),
    };
    // Each part starts from the stored hash before it, which the part before it checks.
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let part = last.div_ceil(threads as u64).max(1).next_multiple_of(BLOCK_EVENTS);
    let path = &reader.path;
    let verdicts = thread::scope(|scope| {
        let starts = (0..threads as u64).map(|index| index * part).filter(|&after| after < last);
        let spawn = |after| {
            let check = move || check_part(path, after, last.min(after + part), expected);
            thread::Builder::new().spawn_scoped(scope, check)
        };
        let running = starts.map(spawn).collect::<Result<Vec<_>, _>>()?;
        let finished = running.into_iter().map(|part| part.join());
        finished
            .map(|part| part.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect::<Result<Vec<_>>>()
    })?;
    verdicts.into_iter().find(|verdict| !verdict.ok).map(Ok).unwrap_or_else(|| {
        let cut = format!("it is missing: the chain had reached event {}", expected.seq);
        Verdict::after(last, require(last >= expected.seq, &cut))
    })
}

/// The last seq.
fn extent(reader: &Reader) -> Result<u64> {
    let stray = reader.value::<i64>("SELECT seq FROM events WHERE seq < 1", [])?;
    require(stray.is_none(), "a row was put before it")?;
    reader.last_seq()
}

fn check_part(path: &Path, after: u64, last: u64, expected: Head) -> Result<Verdict> {
    let reader = Reader::open(path)?;
    let good = Head { seq: after, ..Head::default() };
    let mut check = Check { encoder: Encoder::new(reader.identity()), good, expected };
    let result = check.up_to(&reader, last);
    Verdict::after(check.good.seq, result)
}

struct Check {
    encoder: Encoder,
    good: Head,
    expected: Head,
}

impl Check {
    fn up_to(&mut self, reader: &Reader, last: u64) -> Result<()> {
        let mut decoder = Decoder::default();
        self.good.hash = reader.hash_before(self.good.seq + 1)?;
        while self.good.seq < last {
            let block = block_of(self.good.seq + 1);
            let end = last.min(*block.end());
            let bloom = schema::read_bloom(&reader.db, *block.start())?.unwrap_or(Bloom::EMPTY);
            decoder.read(&reader.db, *block.start()..=end, |seq, linked| {
                require(seq == self.good.seq + 1, MISSING)?;
                self.one(&linked?, &bloom)
            })?;
            require(self.good.seq == end, MISSING)?;
        }
        Ok(())
    }

    fn one(&mut self, linked: &Linked, bloom: &Bloom) -> Result<()> {
        let hash = self.encoder.hash(&linked.event, &linked.origin, &self.good.hash);
        let head = Head { seq: linked.event.seq, hash };
        require(hash == linked.hash, ALTERED)?;
        require(
            head.seq != self.expected.seq || head == self.expected,
            "its hash is not the one that the store knows: the chain was rewritten here or earlier",
        )?;
        require(
            bloom.covers(linked),
            "its block's filter was altered, which hides it from searches",
        )?;
        self.good = head;
        Ok(())
    }
}
