//! Where a command reads its events from: the workspace's record, or an export.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::Context;
use crate::api::Place;
use crate::audit::{Imported, Reader};
use crate::error::{Context as _, Error, Reason, Result};
use crate::path::RawPath;

#[derive(clap::Args)]
pub struct Source {
    /// Read an export from `wardfs log --json` instead; - is standard input
    #[arg(long, value_name = "LOG.jsonl")]
    pub file: Option<PathBuf>,
}

impl Source {
    pub fn open(&self, context: &mut Context) -> Result<(Reader, Place)> {
        let Some(path) = &self.file else {
            let record = context.record(true)?;
            return Ok((Reader::open(record.audit_db.as_path())?, record.place));
        };
        Ok((import(path, context)?.reader, Place::default()))
    }

    /// For an answer that a missing event can make wrong.
    pub fn open_whole(&self, context: &mut Context) -> Result<Reader> {
        let Some(path) = &self.file else { return Ok(self.open(context)?.0) };
        let Imported { reader, first_missing, .. } = import(path, context)?;
        if let Some(seq) = first_missing {
            context.out.warn(format_args!(
                "the export leaves out event {seq} and perhaps more, so this may be incomplete"
            ))?;
        }
        Ok(reader)
    }
}

fn import(path: &Path, context: &mut Context) -> Result<Imported> {
    let imported = read_file(path, Imported::read)?;
    if let Some(seq) = imported.first_altered {
        context.out.warn(format_args!(
            "the export was altered at event {seq}; see `wardfs verify --file`"
        ))?;
    }
    Ok(imported)
}

/// Reads a file that the user named, or standard input for `-`.
pub fn read_file<T>(path: &Path, read: impl FnOnce(Box<dyn BufRead>) -> Result<T>) -> Result<T> {
    if path == "-" {
        return read(Box::new(io::stdin().lock())).context(|| "cannot read standard input");
    }
    let bad_usage = |cause: &str| Error::new(Reason::BadUsage, cause).hint("check the file's name");
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(bad_usage("there is no such file"))
        }
        Ok(_) if path.is_dir() => Err(bad_usage("it is a directory")),
        file => file.map_err(Error::from),
    };
    file.and_then(|file| read(Box::new(BufReader::new(file))))
        .context(|| format!("cannot read {}", RawPath::from(path)))
}

/// All of an input, unless it has more than `limit` bytes.
pub fn read_at_most(input: impl io::Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if io::Read::read_to_end(&mut input.take(limit as u64 + 1), &mut bytes)? > limit {
        return Err(Error::new(Reason::BadUsage, format!("it is over {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
