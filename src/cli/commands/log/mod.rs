//! `wardfs log`

pub mod agent;
mod csv;
pub mod plain;

use std::ffi::OsString;
use std::thread;
use std::time::{Duration, Instant};

use crate::api::Query;
use crate::audit::{Encoder, Identity, Outcome, Reader, Stored, kind, told};
use crate::cli::source::Source;
use crate::cli::{Context, Exit, Output};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::story::{Corrections, Folder, Selection};
use plain::Lines;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// A match that is this far and this late after the last that was shown is shown at once. Those of
/// a short search wait for each other, and so line up.
const SHOW_AFTER: (u64, Duration) = (50_000, Duration::from_millis(10));

const EXAMPLES: &str = "\
WHEN is a time ('10m ago', 2027-01-02, '2027-01-02 08:30', RFC 3339), an event (@17), or a
snapshot's id or label. An event must pass every filter; a repeated filter offers choices.

Examples:
  wardfs log -n 20                       The last 20 events
  wardfs log --denied                    What the view refused
  wardfs log --path src --type write     Who wrote under src
  wardfs log --task quote-1 --fold       A task, with each step's file events on one line
  wardfs log --tool bash --error         What went wrong in that tool's calls
  wardfs log --since before --follow     Everything since a snapshot, and what comes next
  wardfs log --json > log.jsonl          An export that `wardfs verify --file` checks";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only events on this path or beneath it, under its other names too
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<OsString>,

    /// Only these types, such as write,rename,unlink
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    kinds: Vec<String>,

    /// Only these agents' events
    #[arg(long = "agent", value_name = "AGENT", value_delimiter = ',')]
    agents: Vec<String>,

    /// Only this task's events
    #[arg(long = "task", value_name = "TASK")]
    tasks: Vec<String>,

    /// Only these steps' events
    #[arg(long = "step", value_name = "N", value_delimiter = ',')]
    steps: Vec<u64>,

    /// Only this tool's calls, with their results and file events
    #[arg(long = "tool", value_name = "TOOL")]
    tools: Vec<String>,

    /// Only events from this time on, or after this event or snapshot
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,

    /// Only events up to this time, event or snapshot
    #[arg(long, value_name = "WHEN", conflicts_with = "follow")]
    until: Option<String>,

    /// Only what a view refused
    #[arg(long)]
    denied: bool,

    /// Only what failed; with --denied, both
    #[arg(long)]
    failed: bool,

    /// Only refusals and failures; with TEXT, those whose errno, error or reason holds it
    #[arg(long = "error", value_name = "TEXT", num_args = 0..=1, default_missing_value = "")]
    errors: Vec<String>,

    /// Only the last N events that match
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,

    /// Keep printing events as they happen
    #[arg(short, long, conflicts_with = "file")]
    follow: bool,

    /// Sum each step's ordinary file events up in one line
    #[arg(long)]
    fold: bool,

    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "fold")]
    csv: bool,

    #[command(flatten)]
    source: Source,
}

impl Args {
    fn query(&self) -> Query {
        let outcomes =
            [self.denied.then_some(Outcome::Denied), self.failed.then_some(Outcome::Failed)];
        Query {
            paths: self.paths.iter().map(RawPath::from).collect(),
            kinds: self.kinds.iter().map(|kind| kind.trim().to_owned()).collect(),
            outcomes: outcomes.into_iter().flatten().collect(),
            agents: self.agents.clone(),
            tasks: self.tasks.clone(),
            steps: self.steps.clone(),
            tools: self.tools.clone(),
            errors: self.errors.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            last: self.last,
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    if args.csv && context.json {
        return Err(Error::new(Reason::BadUsage, "give --csv or --json, not both"));
    }
    if args.source.file.is_none() && crate::sandbox::agent_socket().is_some() {
        return agent::run(&args, context);
    }
    let ((reader, place), query) = (args.source.open(context)?, args.query());
    let mut selection = Selection::new(&reader, &query, &place)?;
    let mut log = Log::new(reader.identity(), Some(&reader), &args, context.json);
    match log.format {
        Format::Csv => context.out.line(csv::HEADING)?,
        Format::Plain => {
            log.corrections = Corrections::among(&reader, *selection.seqs.start()..=u64::MAX)
        }
        Format::Json => {}
    }
    log.print(&mut context.out, &selection)?;
    if !log.matched && args.last != Some(0) {
        let mut hints = query.kinds.iter().filter_map(|typed| near_miss(typed));
        hints.try_for_each(|hint| context.out.note(hint))?;
    }
    if !args.follow {
        return Ok(log.exit);
    }

    // The name or the directory could come to mean another workspace.
    context.workspace = Some(reader.identity().id.clone());
    loop {
        context.out.flush()?;
        thread::sleep(FOLLOW_INTERVAL);
        match context.record(false) {
            Err(error) if error.reason() != Reason::DaemonUnavailable => return Err(error),
            // A daemon that is stopping or starting is asked again next time.
            _ => {}
        }
        selection.advance()?;
        log.print(&mut context.out, &selection)?;
    }
}

#[derive(Clone, Copy)]
enum Format {
    Plain,
    Json,
    Csv,
}

struct Log<'a> {
    identity: &'a Identity,
    reader: Option<&'a Reader>,
    format: Format,
    encoder: Encoder,
    folder: Option<Folder>,
    corrections: Corrections,
    lines: Lines,
    matched: bool,
    exit: Exit,
}

impl<'a> Log<'a> {
    fn new(identity: &'a Identity, reader: Option<&'a Reader>, args: &Args, json: bool) -> Self {
        let format = match (json, args.csv) {
            (true, _) => Format::Json,
            (_, true) => Format::Csv,
            _ => Format::Plain,
        };
        let (encoder, folder) = (Encoder::new(identity), args.fold.then(Folder::default));
        let (corrections, lines, matched) = Default::default();
        Self {
            identity,
            reader,
            format,
            encoder,
            folder,
            corrections,
            lines,
            matched,
            exit: Exit::Done,
        }
    }

    fn print(&mut self, out: &mut Output, selection: &Selection) -> Result<()> {
        let due_after =
            |seq: u64| (seq.saturating_add(SHOW_AFTER.0), Instant::now() + SHOW_AFTER.1);
        let mut due = due_after(*selection.seqs.start());
        selection.for_each(|stored| match stored {
            Ok(stored) if stored.linked.event.seq >= due.0 && Instant::now() >= due.1 => {
                due = due_after(stored.linked.event.seq);
                self.event(out, &stored)?;
                self.lines.flush(out).and_then(|()| out.flush())
            }
            Ok(stored) => self.event(out, &stored),
            // One damaged row must not hide the events after it.
            Err(error) if error.reason() == Reason::Damaged => {
                self.exit = Exit::Finding;
                self.lines.flush(out)?;
                out.warn(error)
            }
            Err(error) => Err(error),
        })?;
        self.folds(out)?;
        self.lines.flush(out)
    }

    fn event(&mut self, out: &mut Output, stored: &Stored) -> Result<()> {
        self.matched = true;
        if self.folder.as_mut().is_some_and(|folder| folder.absorb(&stored.linked)) {
            return Ok(());
        }
        self.folds(out)?;
        match self.format {
            Format::Json => out.json(&self.encoder.printed(stored)),
            Format::Csv => out.line(csv::row(&self.encoder, &self.identity.name, stored)),
            Format::Plain => {
                self.lines.push(out, &stored.linked)?;
                let Some(reader) = self.reader else { return Ok(()) };
                let corrections = self.corrections.of(reader, stored.linked.event.seq)?;
                corrections.iter().try_for_each(|by| self.lines.push_correction(out, &by.linked))
            }
        }
    }

    fn folds(&mut self, out: &mut Output) -> Result<()> {
        let folds = self.folder.as_mut().map(Folder::finish).unwrap_or_default();
        folds.iter().try_for_each(|fold| match self.format {
            Format::Json => out.json(fold),
            _ => self.lines.push_fold(out, fold),
        })
    }
}

/// Callers may record types of their own, so an unknown one is no error.
pub fn near_miss(typed: &str) -> Option<String> {
    let known = || kind::ALL.iter().copied().chain(told::ALL);
    if known().any(|kind| kind == typed) {
        return None;
    }
    let lower = typed.to_lowercase();
    let nearest = known().map(|kind| (strsim::osa_distance(kind, &lower), kind)).min();
    Some(match nearest {
        Some((..=2, kind)) => format!("wardfs records no type '{typed}'; did you mean '{kind}'?"),
        _ => format!("wardfs records no type '{typed}'; its types are {}", kind::ALL.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_type_gets_the_nearest_or_the_list() {
        assert_eq!(near_miss("write"), None);
        assert!(near_miss("WRTIE").unwrap().ends_with("did you mean 'write'?"));
        assert!(near_miss("removal").unwrap().contains("rmdir, unlink"));
    }
}
