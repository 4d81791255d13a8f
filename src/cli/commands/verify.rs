//! `wardfs verify`

use std::path::{Path, PathBuf};

use crate::audit::{PublicKey, SignedHead, Verdict};
use crate::cli::format::count;
use crate::cli::output::{GREEN, RED};
use crate::cli::source::{Source, read_at_most, read_file};
use crate::cli::{Context, Exit, Output};
use crate::error::{Error, Reason, Result};
use crate::story::Evidence;

const EXAMPLES: &str = "\
Exits 1 if the chain is broken, and names the first bad event.

Examples:
  wardfs verify                                    Check the workspace's record
  wardfs checkpoint > head.txt                     Sign its head, to keep elsewhere
  wardfs verify --checkpoint head.txt              Check that the record still holds that head
  wardfs log --json > log.jsonl                    Export it
  wardfs verify --file log.jsonl --key head.txt    Check the export, on any machine";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,

    /// Require the head that `wardfs checkpoint` wrote to this file
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,

    /// Accept only this public key's signatures: the key, or a file that holds it
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let checkpoint = args.checkpoint.map(|path| read_text(&path, SignedHead::parse)).transpose()?;
    let keys = args.keys.iter().map(|typed| keys_in(typed)).collect::<Result<Vec<_>>>()?.concat();
    let evidence = Evidence { checkpoint, keys };
    let verdict = match &args.source.file {
        Some(path) => read_file(path, |input| evidence.check_export(input))?,
        None => evidence.check_record(&context.home()?, &context.record(true)?)?,
    };
    let is_unproved = args.source.file.is_some() && evidence.is_empty() && !verdict.keys.is_empty();
    context.report_check(&verdict, verdict.ok, |out| {
        print(out, &verdict)?;
        let keys = Vec::from_iter(verdict.keys.iter().cloned()).join(", ");
        match is_unproved && verdict.ok {
            true => out
                .note(format_args!("signed by {keys}; give --key to require a key that you trust")),
            false => Ok(()),
        }
    })
}

fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    read_file(path, |input| parse(&String::from_utf8_lossy(&read_at_most(input, 1 << 20)?)))
}

fn keys_in(typed: &str) -> Result<Vec<PublicKey>> {
    let parse = |text: &str| {
        Some(PublicKey::all_in(text)).filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Error::new(Reason::BadUsage, "--key holds no public key")
                .hint("give the `key` that `wardfs checkpoint` prints, or a file that holds it")
        })
    };
    if typed.starts_with("wardfs+") { parse(typed) } else { read_text(Path::new(typed), parse) }
}

fn print(out: &mut Output, verdict: &Verdict) -> Result<()> {
    if let Some(reason) = &verdict.reason {
        let place = verdict.first_bad_seq.map(|seq| format!(" at event {seq}")).unwrap_or_default();
        out.styled(RED, format_args!("broken{place}"))?;
        return out.line(format_args!(": {reason}"));
    }
    out.styled(GREEN, "ok")?;
    let signed = match (verdict.signed_seq, verdict.unsigned_tail) {
        (None, _) => "all unsigned".into(),
        (Some(_), 0) => "signed to the end".into(),
        (Some(seq), tail) => format!("signed up to event {seq}, then {tail} unsigned"),
    };
    out.line(format_args!(": checked {}, {signed}", count(verdict.events, "event")))
}
