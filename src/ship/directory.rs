//! A directory with each workspace's events as `log --json` prints them, and its last checkpoint.
//!
//! `verify --file` takes no event twice, so a file's own last line says where to go on.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{BufWriter, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Sink;
use super::batch::{Entry, Part};
use super::report::Reporter;
use crate::audit::{Head, Identity};
use crate::client::enclosing_mount;
use crate::error::{Context, Error, Reason, Result};
use crate::path::RawPath;

pub struct Directory(pub PathBuf);

pub fn stem(Identity { name, id }: &Identity) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "-_".contains(c) { c } else { '_' };
    format!("{}-{id}", String::from_iter(name.chars().take(48).map(plain)))
}

pub fn check_place(dir: &Path) -> Result<()> {
    let cause = match enclosing_mount(dir)? {
        // Shipping there would make events without end.
        Some(mount) => format!("is inside the wardfs mount {mount}"),
        None if dir.ancestors().any(Path::is_file) => "is not a directory".into(),
        None => return Ok(()),
    };
    Err(Error::new(Reason::BadUsage, format!("{} {cause}", RawPath::from(dir)))
        .hint("choose another directory"))
}

fn options() -> OpenOptions {
    File::options().read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).clone()
}

impl Directory {
    fn file(&self, workspace: &Identity, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", stem(workspace)))
    }

    fn append(&self, Part { workspace, after, entries, .. }: &Part) -> Result<u64> {
        let Some((checkpoint, events)) = entries.split_last() else { return Ok(0) };
        let file = options().append(true).create(true).open(self.file(workspace, "jsonl"))?;
        if mend(&file)? != *after {
            return Err(
                Error::new(Reason::Io, "something else has changed it meanwhile").hint("try again")
            );
        }
        let mut out = BufWriter::with_capacity(256 << 10, &file);
        events.iter().try_for_each(|event| out.write_all(&event.text))?;
        out.flush()?;
        file.sync_data()?;

        let draft = self.file(workspace, "new");
        let mut note = options().create(true).truncate(true).open(&draft)?;
        note.write_all(&checkpoint.text)?;
        note.sync_data()?;
        fs::rename(draft, self.file(workspace, "checkpoint"))?;
        Ok(events.len() as u64)
    }
}

impl Sink for Directory {
    fn encode(&self, _: &Entry, line: &str) -> Result<Vec<u8>> {
        Ok([line.as_bytes(), b"\n"].concat())
    }

    fn position(&self, workspace: &Identity) -> Result<Option<Head>> {
        let path = self.file(workspace, "jsonl");
        let last = match options().open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Head::default()),
            file => file.map_err(Error::from).and_then(|file| mend(&file)),
        };
        last.map(Some).context(|| RawPath::from(&path))
    }

    fn has_lost_checkpoint(&self, workspace: &Identity) -> bool {
        !self.file(workspace, "checkpoint").exists()
    }

    fn deliver(&self, parts: Vec<Part>, reporter: &Reporter) -> Result<()> {
        // A mount may have come since the start.
        check_place(&self.0)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        for part in parts {
            let name = || format!("{}.jsonl", stem(&part.workspace));
            let (events, mut tally) = (self.append(&part).context(name)?, reporter.tally());
            tally.events += events;
            tally.checkpoints += 1;
        }
        Ok(File::open(&self.0)?.sync_all()?)
    }
}

/// Locks a file against another store's shipper, cuts a torn line off, and returns its last event.
fn mend(file: &File) -> Result<Head> {
    file.lock()?;
    let length = file.metadata()?.len();
    let (end, mut last) = (line_start(file, length)?, Head::default());
    if end > 0 {
        let start = line_start(file, end - 1)?;
        let mut line = vec![0; (end - start) as usize];
        file.read_exact_at(&mut line, start)?;
        last = head_of(&line).ok_or_else(foreign)?;
    }
    if end < length {
        let next = format!(r#"{{"seq":{},"#, last.seq.saturating_add(1));
        let mut torn = vec![0; (length - end).min(next.len() as u64) as usize];
        file.read_exact_at(&mut torn, end)?;
        // A power cut can leave zeros.
        if !torn.iter().zip(next.bytes()).all(|(&found, due)| found == due || found == 0) {
            return Err(foreign());
        }
        file.set_len(end)?;
    }
    Ok(last)
}

fn foreign() -> Error {
    Error::new(Reason::Damaged, "its last line is no event")
        .hint("move the file away, and it is written anew")
}

fn head_of(line: &[u8]) -> Option<Head> {
    #[derive(Deserialize)]
    struct Line<'a> {
        seq: u64,
        hash: &'a str,
    }
    let Line { seq, hash } = serde_json::from_slice(line).ok()?;
    (seq > 0).then_some(Head { seq, hash: hex::FromHex::from_hex(hash).ok()? })
}

/// The offset after the last newline before `end`.
fn line_start(file: &File, mut end: u64) -> Result<u64> {
    let mut buffer = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(buffer.len() as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(at) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
