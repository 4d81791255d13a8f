//! Checks the chain in a record's database.

use std::path::Path;

use super::bloom::{BLOCK_EVENTS, Bloom, block_of};
use super::chain::Linked;
use super::event::Head;
use super::filter::Filter;
use super::json::Encoder;
use super::kind;
use super::proof::{Anchors, Judge, Verdict, require};
use super::reader::Reader;
use super::rows::Decoder;
use super::schema;
use crate::error::Result;
use crate::threads;

const MAX_THREADS: usize = 4;

pub(super) const MISSING: &str = "it is missing or out of place";
pub(super) const ALTERED: &str = "it does not match its hash";

pub(super) fn verify(reader: &Reader, anchors: &Anchors) -> Result<Verdict> {
    let last = match extent(reader) {
        Ok(last) => last,
        Err(error) => return Verdict::unreadable(error),
    };
    // Each part starts from the stored hash before it, which the part before it checks.
    let parts = threads::cores().min(MAX_THREADS);
    let part = last.div_ceil(parts as u64).max(1).next_multiple_of(BLOCK_EVENTS);
    let starts = (0..parts as u64).map(|index| index * part).filter(|&after| after < last);
    let (path, starts) = (&reader.path, Vec::from_iter(starts));
    let check = |&after: &u64| check_part(path, after, last.min(after + part), anchors);
    let verdicts = threads::map_in_parallel(&starts, starts.len(), check)?;
    let empty = Verdict { ok: true, ..Verdict::default() };
    Ok(verdicts.into_iter().fold(empty, Verdict::then).ended(anchors))
}

/// The last seq.
fn extent(reader: &Reader) -> Result<u64> {
    let stray = reader.value::<i64>("SELECT seq FROM events WHERE seq < 1", [])?;
    require(stray.is_none(), "a row was put before it")?;
    reader.last_seq()
}

pub(super) fn check_part(path: &Path, after: u64, last: u64, anchors: &Anchors) -> Result<Verdict> {
    let reader = Reader::open(path)?;
    let judge = Judge::new(anchors, Head { seq: after, ..Head::default() });
    let mut check = Check { encoder: Encoder::new(reader.identity()), judge };
    let result = check.up_to(&reader, last);
    check.judge.verdict(result)
}

struct Check<'a> {
    encoder: Encoder,
    judge: Judge<'a>,
}

impl Check<'_> {
    fn up_to(&mut self, reader: &Reader, last: u64) -> Result<()> {
        let mut decoder = Decoder::default();
        self.judge.good.hash = reader.hash_before(self.judge.good.seq + 1)?;
        while self.judge.good.seq < last {
            let block = block_of(self.judge.good.seq + 1);
            let end = last.min(*block.end());
            let bloom = schema::read_bloom(&reader.db, *block.start())?.unwrap_or(Bloom::EMPTY);
            decoder.read(
                reader,
                self.judge.good.seq + 1..=end,
                &[Filter::default()],
                |seq, row| {
                    require(seq == self.judge.good.seq + 1, MISSING)?;
                    self.one(row?.load(&reader.beside)?.linked, &bloom)
                },
            )?;
            require(self.judge.good.seq == end, MISSING)?;
        }
        Ok(())
    }

    fn one(&mut self, linked: Linked, bloom: &Bloom) -> Result<()> {
        let prev_hash = self.judge.good.hash;
        let hash = self.encoder.hash(&linked.event, &linked.origin, &prev_hash);
        require(hash == linked.hash, ALTERED)?;
        require(
            bloom.covers(&linked),
            "its block's filter was altered, which hides it from searches",
        )?;
        let Linked { mut event, origin, .. } = linked;
        let signed = kind::is_signed(&event.kind).then(|| {
            let metadata = event.metadata.take().map(|metadata| metadata.value());
            (metadata.unwrap_or_default(), self.encoder.hash(&event, &origin, &prev_hash))
        });
        self.judge.accept(Head { seq: event.seq, hash }, signed)
    }
}
