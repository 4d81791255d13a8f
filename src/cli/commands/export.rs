//! `wardfs export`

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use serde_json::{Map, json};

use crate::api::Export;
use crate::cli::format::{Extended, count};
use crate::cli::unpack::Unpacker;
use crate::cli::{Context, Exit};
use crate::client;
use crate::error::{Context as _, Error, Reason, Result};
use crate::path::RawPath;

const WARNINGS_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Hidden files are exported too.

Examples:
  wardfs export /tmp/now
  wardfs export /tmp/before --at before-send"))]
pub struct Args {
    /// A missing or empty directory
    dir: PathBuf,

    /// The state to write [default: the present]
    #[arg(long, value_name = "REF")]
    at: Option<String>,
}

pub fn run(Args { dir, at }: Args, context: &mut Context) -> Result<Exit> {
    check_vacant(&dir)?;
    check_outside_mounts(&dir)?;
    // Made at the first node, so that a refused request leaves no directory behind.
    let mut unpacker: Option<Unpacker> = None;
    let call = Export { target: context.target(), at };
    let summary = context.client()?.stream(call, |part| match &mut unpacker {
        Some(unpacker) => unpacker.take(part),
        None => unpacker.insert(Unpacker::new(&dir)?).take(part),
    })?;
    let warnings = unpacker.map(Unpacker::finish).transpose()?.unwrap_or_default();

    warnings.iter().take(WARNINGS_SHOWN).try_for_each(|warning| context.out.warn(warning))?;
    if warnings.len() > WARNINGS_SHOWN {
        let rest = warnings.len() - WARNINGS_SHOWN;
        context.out.warn(format_args!("and {rest} more, which --json lists"))?;
    }
    let path = RawPath::from(&std::path::absolute(&dir)?);
    let more = Map::from_iter([("path".into(), json!(path)), ("warnings".into(), json!(warnings))]);
    context.report(&Extended { reply: &summary, more }, |out| {
        let (files, size) = (count(summary.files, "file"), HumanBytes(summary.bytes));
        out.line(format_args!("Exported {files} ({size}) as of @{} to {path}.", summary.seq))
    })
}

/// An export has the hidden files too, under paths that no rule hides.
fn check_outside_mounts(dir: &Path) -> Result<()> {
    let Some(mount) = client::enclosing_mount(&std::path::absolute(dir)?)? else { return Ok(()) };
    let cause = format!(
        "{} is inside the mount {mount}, where an agent could read the hidden files",
        RawPath::from(dir)
    );
    Err(Error::new(Reason::BadUsage, cause)
        .hint("export elsewhere, or copy from `.snapshots` in the mount"))
}

fn check_vacant(dir: &Path) -> Result<()> {
    let fault = match fs::read_dir(dir).map(|mut entries| entries.next()) {
        Ok(None) => return Ok(()),
        Ok(Some(_)) => "is not empty",
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) if error.kind() == ErrorKind::NotADirectory => "is not a directory",
        Err(error) => return Err(error).context(|| format!("cannot read {}", RawPath::from(dir))),
    };
    Err(Error::new(Reason::BadUsage, format!("{} {fault}", RawPath::from(dir)))
        .hint("export to a new or empty directory"))
}
