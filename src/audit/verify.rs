//! Checks the chain in a record's database.

use serde::{Deserialize, Serialize};

use super::bloom::{Bloom, block_of};
use super::chain::Linked;
use super::event::Head;
use super::json::Encoder;
use super::reader::Reader;
use super::rows::Decoder;
use super::schema;
use crate::error::{Error, Reason, Result};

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
    let encoder = Encoder::new(reader.identity());
    let mut check =
        Check { encoder, good: Head::default(), expected: expected.unwrap_or_default() };
    let result = check.all(reader);
    Verdict::after(check.good.seq, result)
}

struct Check {
    encoder: Encoder,
    good: Head,
    expected: Head,
}

impl Check {
    fn all(&mut self, reader: &Reader) -> Result<()> {
        let mut decoder = Decoder::default();
        let last = reader.last_seq()?;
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
        let cut = format!("it is missing: the chain had reached event {}", self.expected.seq);
        require(last >= self.expected.seq, &cut)?;
        if reader.value::<i64>("SELECT seq FROM events WHERE seq < 1", [])?.is_some() {
            self.good = Head::default();
            return require(false, "a row was put before it");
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
