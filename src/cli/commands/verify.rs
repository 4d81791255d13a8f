//! `wardfs verify`

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use crate::audit::{Reader, Verdict, verify_file};
use crate::cli::format::count;
use crate::cli::output::{GREEN, RED};
use crate::cli::{Context, Exit, Output};
use crate::error::{Context as _, Error, Reason, Result};
use crate::path::RawPath;

const EXAMPLES: &str = "\
Exits 1 if the chain is broken, and names the first bad event.

Examples:
  wardfs verify                          Check the workspace's record
  wardfs log --json > log.jsonl          Export it
  wardfs verify --file log.jsonl         Check the export, on any machine";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check an export from `wardfs log --json` instead; - is standard input
    #[arg(long, value_name = "LOG.jsonl")]
    file: Option<PathBuf>,
}

pub fn run(Args { file }: Args, context: &mut Context) -> Result<Exit> {
    let verdict = match file {
        Some(path) => check_export(&path)?,
        None => check_record(context)?,
    };
    context.report_check(&verdict, verdict.ok, |out| print(out, &verdict))
}

fn check_record(context: &Context) -> Result<Verdict> {
    let record = context.record(true)?;
    match Reader::open(record.audit_db.as_path()) {
        Ok(reader) => reader.verify(Some(record.head)),
        Err(error) => Verdict::after(0, Err(error)),
    }
}

fn check_export(path: &Path) -> Result<Verdict> {
    if path == "-" {
        return verify_file(io::stdin().lock()).context(|| "cannot read standard input");
    }
    let doing = || format!("cannot read {}", RawPath::from(path));
    let bad_usage = |cause: &str| {
        Error::new(Reason::BadUsage, cause).hint("give a file written by `wardfs log --json`")
    };
    if path.is_dir() {
        return Err(bad_usage("it is a directory")).context(doing);
    }
    let file = File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => bad_usage("there is no such file"),
        _ => error.into(),
    });
    file.and_then(|file| verify_file(BufReader::new(file))).context(doing)
}

fn print(out: &mut Output, verdict: &Verdict) -> Result<()> {
    let events = count(verdict.events, "event");
    let Some((seq, reason)) = verdict.first_bad_seq.zip(verdict.reason.as_ref()) else {
        out.styled(GREEN, "ok")?;
        return out.line(format_args!(": checked {events}"));
    };
    out.styled(RED, format_args!("broken at event {seq}"))?;
    out.line(format_args!(": {reason}"))
}
