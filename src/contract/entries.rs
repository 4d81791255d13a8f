//! Counts an index's entries: its files, its lines or the rows of a table.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, RecvTimeoutError};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::files::{Entry, Files};
use super::memo::recall;
use crate::config::contract::{Count, FileKind};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::CHUNK;

/// For reading one file or counting one table. An agent can make either endless.
const PATIENCE: Duration = Duration::from_secs(60);

/// It may stop at `enough`.
pub fn count(
    files: &mut dyn Files,
    path: &RawPath,
    entry: &Entry,
    how: &Count,
    enough: u64,
) -> Result<u64> {
    match (how, entry.kind()) {
        _ if enough == 0 => Ok(0),
        (Count::Files, FileKind::Directory) => files.count(path, enough),
        (Count::Files, FileKind::File) => Ok(u64::from(entry.size > 0)),
        (Count::Lines, FileKind::Directory) => {
            let mut parts = Vec::new();
            files.walk(path, &mut |part, _| {
                parts.push(part);
                ControlFlow::Continue(())
            })?;
            parts.iter().try_fold(0, |sum, part| match enough.saturating_sub(sum) {
                0 => Ok(sum),
                lacking => Ok(sum + lines(files, part, lacking)?),
            })
        }
        (Count::Lines, FileKind::File) => lines(files, path, enough),
        (Count::Rows(table), FileKind::File) => rows(files, path, table, enough),
        (_, kind) => Err(Error::new(Reason::Io, kind.to_string())),
    }
}

pub fn read_blocks(
    files: &mut dyn Files,
    path: &RawPath,
    mut take: impl FnMut(&[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let (mut file, mut block, began) = (files.open(path)?, vec![0; CHUNK], Instant::now());
    while began.elapsed() < PATIENCE {
        let length = file.read(&mut block)?;
        if length == 0 || take(&block[..length])?.is_break() {
            return Ok(());
        }
    }
    Err(Error::new(Reason::Io, format!("{path} takes more than {PATIENCE:?} to read")))
}

/// Blank ones are no entries.
fn lines(files: &mut dyn Files, path: &RawPath, enough: u64) -> Result<u64> {
    let (mut count, mut is_counted, mut start) = (0, false, "\u{FEFF}".as_bytes());
    read_blocks(files, path, |block| {
        for &byte in block.trim_prefix(std::mem::take(&mut start)) {
            let has_text = byte != 0 && !byte.is_ascii_whitespace();
            count += u64::from(has_text && !is_counted);
            is_counted = byte != b'\n' && (is_counted || has_text);
        }
        Ok(if count < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(count)
}

/// The files that hold a database's unfinished work.
pub fn beside_database(path: &RawPath) -> [RawPath; 2] {
    ["-wal", "-journal"].map(|ending| RawPath([path, ending.as_bytes()].concat()))
}

fn rows(files: &mut dyn Files, path: &RawPath, table: &str, enough: u64) -> Result<u64> {
    let mut parts = vec![path.clone()];
    for part in beside_database(path) {
        let entry = files.entry(&part)?;
        parts.extend(entry.filter(|e| e.kind() == FileKind::File && e.size > 0).map(|_| part));
    }
    let counted = recall(files, &parts, format!("{enough} rows {table}"), |files| {
        Ok(read_rows(files, path, &parts, table, enough)?.to_string())
    });
    Ok(counted?.parse().unwrap_or_default())
}

/// Opening a database can write beside it, so one that is in use is read from a copy.
fn read_rows(
    files: &mut dyn Files,
    path: &RawPath,
    parts: &[RawPath],
    table: &str,
    enough: u64,
) -> Result<u64> {
    let (_scratch, address) = match files.on_host(path).filter(|_| parts.len() == 1) {
        Some(file) => (None, uri(&file) + "?immutable=1&mode=ro"),
        None => {
            let scratch = private_directory()?;
            let copy_of = |part: &RawPath| {
                scratch.path().join(part.as_path().file_name().unwrap_or_default())
            };
            parts.iter().try_for_each(|part| copy(files, part, &copy_of(part)))?;
            let address = uri(&copy_of(path));
            (Some(scratch), address)
        }
    };
    query(&address, table, enough).map_err(|error| Error::new(Reason::Io, error.to_string()))
}

fn private_directory() -> Result<tempfile::TempDir> {
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix("wardfs-").permissions(mode).tempdir()?)
}

fn uri(file: &Path) -> String {
    format!("file:{}", percent_encode(&RawPath::from(file), NON_ALPHANUMERIC))
}

/// Holes stay holes.
fn copy(files: &mut dyn Files, from: &RawPath, to: &Path) -> Result<()> {
    let mut copy = File::create_new(to)?;
    read_blocks(files, from, |block| {
        match block.iter().all(|byte| *byte == 0) {
            true => drop(copy.seek(SeekFrom::Current(block.len() as i64))?),
            false => copy.write_all(block)?,
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let length = copy.stream_position()?;
    Ok(copy.set_len(length)?)
}

fn query(address: &str, table: &str, enough: u64) -> rusqlite::Result<u64> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI;
    let db = Connection::open_with_flags(address, flags)?;
    let (interrupt, (_running, ended)) = (db.get_interrupt_handle(), channel::bounded::<()>(0));
    drop(crate::threads::spawn("patience", move || {
        if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            interrupt.interrupt();
        }
    }));
    db.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")?;
    let query =
        format!("SELECT count(*) FROM (SELECT 1 FROM \"{}\" LIMIT ?)", table.replace('"', "\"\""));
    db.query_row(&query, [enough.min(i64::MAX as u64)], |row| row.get(0))
}
