//! Events that come from another store: staged apart, verified, and only then added to a record.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::OpenFlags;

use super::beside::payloads_dir;
use super::chain::{Chain, Linked};
use super::event::{Event, Head, Identity, Origin};
use super::filter::Filter;
use super::json::Encoder;
use super::keys::PublicKey;
use super::proof::{Anchors, Verdict};
use super::reader::{MAX_SEQ, Order, Reader};
use super::writer::Writer;
use super::{schema, verify};
use crate::durable;
use crate::error::Result;

const BATCH: usize = 16 << 10;

/// A record of its own for the events that follow a head.
pub struct Staging {
    path: PathBuf,
    writer: Writer,
    chain: Chain,
    after: u64,
    waiting: Vec<Linked>,
}

impl Staging {
    pub fn new(path: &Path, identity: &Identity, after: Head) -> Result<Self> {
        let mut writer = Writer::create(path, identity)?;
        if after.seq > 0 {
            writer.stand_in(after.seq, 0, after.hash);
        }
        let chain = Chain::new(identity.clone(), after);
        Ok(Self { path: path.to_owned(), writer, chain, after: after.seq, waiting: Vec::new() })
    }

    /// Returns the new head, whose hash is worked out here.
    pub fn add(&mut self, event: Event, origin: Arc<Origin>) -> Result<Head> {
        self.waiting.push(self.chain.link(event, origin));
        if self.waiting.len() >= BATCH {
            self.save()?;
        }
        Ok(self.chain.head())
    }

    pub fn save(&mut self) -> Result<()> {
        self.writer.append(&std::mem::take(&mut self.waiting))
    }

    /// Reads the events back and checks them, signatures included.
    pub fn finish(mut self) -> Result<Verdict> {
        self.save()?;
        drop(self.writer);
        verify::check_part(&self.path, self.after, self.chain.head().seq, &Anchors::default())
    }
}

impl Reader {
    /// Its hash is zero if there is no such event.
    pub fn head_at(&self, seq: u64) -> Result<Head> {
        Ok(Head { seq, hash: self.hash_before(seq + 1)? })
    }

    /// Whether the chain passes through a head.
    pub fn holds(&self, head: Head) -> Result<bool> {
        let is_possible = (1..MAX_SEQ).contains(&head.seq) && head.hash != [0; 32];
        Ok(is_possible && self.hash_before(head.seq + 1)? == head.hash)
    }
}

/// Appends the staged events after `after` to a record.
pub fn extend_record(record: &Path, staged: &Path, after: u64) -> Result<()> {
    let (mut writer, staged, all) =
        (Writer::open(record)?, Reader::open(staged)?, Filter::default());
    let mut events = staged.scan(&all, after + 1..=staged.last_seq()?, Order::OldestFirst);
    loop {
        let batch = events.by_ref().take(BATCH).map(|stored| Ok(stored?.linked));
        match &batch.collect::<Result<Vec<_>>>()?[..] {
            [] => return Ok(()),
            batch => writer.append(batch)?,
        }
    }
}

/// Takes back an [`extend_record`] that the store has not accepted.
pub fn shorten_record(record: &Path, last: u64) -> Result<()> {
    let (db, _) = schema::open(record, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    Ok(db.execute("DELETE FROM events WHERE seq > ?", [last]).map(drop)?)
}

/// Makes a whole staged chain a workspace's record.
pub fn move_record(staged: &Path, record: &Path) -> Result<()> {
    fs::rename(staged, record)?;
    if payloads_dir(staged).exists() {
        fs::rename(payloads_dir(staged), payloads_dir(record))?;
    }
    Ok(durable::sync_name(record)?)
}

/// Where a record has the events of other machines' lines.
pub fn lines_dir(record: &Path) -> PathBuf {
    record.with_extension("lines")
}

/// Exports the staged events after `after` to a file beside a record whose chain has no place for
/// them, and returns its path.
pub fn keep_line(record: &Path, staged: &Reader, after: u64, head: Head) -> Result<PathBuf> {
    let (dir, encoder, all) =
        (lines_dir(record), Encoder::new(staged.identity()), Filter::default());
    fs::create_dir_all(&dir)?;
    let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(&dir)?);
    for stored in staged.scan(&all, after + 1..=head.seq, Order::OldestFirst) {
        crate::escape::write_json(&mut draft, &encoder.printed(&stored?))?;
        draft.write_all(b"\n")?;
    }
    let path =
        dir.join(format!("{}-{}-{}.jsonl", after + 1, head.seq, hex::encode(&head.hash[..4])));
    let draft = draft.into_inner().map_err(std::io::Error::from)?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map_err(std::io::Error::from)?;
    for dir in path.ancestors().skip(1).take(2) {
        durable::sync_dir(dir)?;
    }
    Ok(path)
}

/// The keys of the other stores that have signed in a record, as they were when it arrived.
pub fn signers(record: &Path) -> Result<Vec<PublicKey>> {
    match fs::read_to_string(record.with_extension("signers")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        text => Ok(PublicKey::all_in(&text?)),
    }
}

pub fn add_signers(record: &Path, keys: &BTreeSet<String>) -> Result<()> {
    let known = BTreeSet::from_iter(signers(record)?.iter().map(ToString::to_string));
    let lines = String::from_iter(keys.difference(&known).map(|key| format!("\n{key}\n")));
    if !lines.is_empty() {
        let path = record.with_extension("signers");
        let mut file = File::options().append(true).create(true).mode(0o600).open(&path)?;
        file.write_all(lines.as_bytes())?;
        file.sync_all()?;
        durable::sync_name(&path)?;
    }
    Ok(())
}
